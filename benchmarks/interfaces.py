"""Times the built-in model through the command and through Python. page.py does the page."""

import argparse
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from stock import seconds

import plancritic
from plancritic.text.prompts import read_captions

_REPEATS, _PER_PROMPT = 5, 8


def _command(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "plancritic", *map(str, arguments)], check=True, capture_output=True)


def _show(name: str, times: list[float]) -> None:
    print(f"{name}: {statistics.median(times):.2f} s ({min(times):.2f} to {max(times):.2f})", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompts")
    prompts = [caption.prompt for caption in read_captions(parser.parse_args().prompts)]
    with tempfile.TemporaryDirectory() as folder:
        _command("generate", prompts[0], "-o", folder)  # Downloads and compiles, the first time.
        _show("--help", [seconds(_command, "--help") for _ in range(_REPEATS)])
        _show("generate", [seconds(_command, "generate", prompt, "-o", folder) for prompt in prompts[:_REPEATS]])
        generate = partial(plancritic.load().generate, progress=False)
        generate(prompts[0])
        for search in ("sample", "best-of:16", "auto"):
            _show(search, [seconds(partial(generate, search=search), prompt) for prompt in prompts[:16]])
            print(f"  in a batch: {seconds(partial(generate, search=search), prompts[:16]) / 16:.2f} s a clip")
        taken = seconds(partial(plancritic.rollouts, per_prompt=_PER_PROMPT), prompts[:64], Path(folder) / "store")
        print(f"rollouts: {len(prompts[:64]) * _PER_PROMPT / taken:.1f} a second, with loading and storing")


if __name__ == "__main__":
    main()
