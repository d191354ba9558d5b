"""Times the built-in model through the command and through Python. page.py does the page."""

import argparse
import random
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from itertools import islice
from pathlib import Path

from stock import seconds

import plancritic

_REPEATS, _PER_PROMPT = 5, 8


def _command(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "plancritic", *map(str, arguments)], check=True, capture_output=True)


def _show(name: str, times: list[float]) -> None:
    print(f"{name}: {statistics.median(times):.2f} s ({min(times):.2f} to {max(times):.2f})", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompts", help="200 or more")
    prompts = plancritic.read_prompts(parser.parse_args().prompts)
    random.Random(0).shuffle(prompts)
    with tempfile.TemporaryDirectory() as folder:
        _command("generate", prompts[0], "-o", folder)  # Downloads and compiles, the first time.
        _show("--help", [seconds(_command, "--help") for _ in range(_REPEATS)])
        _show("generate", [seconds(_command, "generate", prompt, "-o", folder) for prompt in prompts[:_REPEATS]])
        generate = partial(plancritic.load().generate, progress=False)
        generate(prompts[0])
        fresh = iter(prompts[1:])  # so that no text embedding is reused
        for search in ("sample", "best-of:16", "auto"):
            _show(search, [seconds(partial(generate, search=search), prompt) for prompt in islice(fresh, 16)])
            print(f"  in a batch: {seconds(partial(generate, search=search), [*islice(fresh, 16)]) / 16:.2f} s a clip")
        taken = seconds(
            partial(plancritic.rollouts, per_prompt=_PER_PROMPT), [*islice(fresh, 100)], Path(folder) / "store"
        )
        print(f"rollouts: {100 * _PER_PROMPT / taken:.1f} a second, with loading and storing")


if __name__ == "__main__":
    main()
