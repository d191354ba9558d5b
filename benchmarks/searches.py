"""Compares searches on the same prompts and seeds, with paired bootstrap intervals against the first.

Prompts are JSON Lines with "prompt" and "events". Beside each search's clips goes a manifest,
clips.jsonl, for an outside judge; --judge names a Python file with read(), heard() and summary().
"""

import argparse
import json
import runpy
from pathlib import Path
from typing import Any

import numpy as np

import plancritic


def interval(values: np.ndarray) -> str:
    """The mean, and its 95% bootstrap interval."""
    means = np.random.default_rng(0).choice(values, (10_000, len(values))).mean(1)
    low, high = np.quantile(means, [0.025, 0.975])
    return f"{values.mean():.3f} ({low:.3f} to {high:.3f})"


def _generate(
    pipeline: plancritic.Pipeline, rows: list[dict[str, Any]], options: plancritic.Options, folder: Path
) -> None:
    """Writes the clips and their manifest. A prompt that the model refuses has no audio."""
    folder.mkdir(parents=True, exist_ok=True)
    refused = pipeline.refusals(row["prompt"] for row in rows)
    for reason in refused.values():
        print(reason)
    usable = [index for index in range(len(rows)) if index not in refused]
    seeds = [(options.seed or 0) + index for index in usable]
    lines = [row | {"audio": None, "score": 0, "tokens": 0, "seconds": 0} for row in rows]
    for index, clip in zip(
        usable, pipeline.stream([rows[n]["prompt"] for n in usable], options, seeds=seeds), strict=True
    ):
        audio = clip.save(folder / f"{index:03}.wav").name
        lines[index] |= {"audio": audio, "score": clip.score, "tokens": clip.tokens, "seconds": clip.seconds}
    (folder / "clips.jsonl").write_text("".join(json.dumps(line) + "\n" for line in lines))


def _measure(folder: Path, count: int, judge: dict[str, Any] | None) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Figures for each clip, and figures for the whole."""
    clips = [json.loads(line) for line in (folder / "clips.jsonl").read_text().splitlines()[:count]]
    each = {"score": np.array([clip["score"] for clip in clips])}
    whole = {
        "tokens": max(clip["tokens"] for clip in clips),
        "seconds": round(np.mean([c["seconds"] for c in clips]), 2),
    }
    if judge:
        found: list[dict[str, float]] = [
            judge["heard"](judge["read"](folder / clip["audio"])) if clip["audio"] else {} for clip in clips
        ]
        each["recall"] = np.array([np.mean([e in f for e in c["events"]]) for f, c in zip(found, clips, strict=True)])
        whole |= {name: judge["summary"](found, clips)[name] for name in ("chance", "order")}
    return each, whole


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompts", type=Path)
    parser.add_argument("output", type=Path, help="searches that are already here are not run again")
    parser.add_argument("searches", nargs="+", metavar="SEARCH[+CRITIC]")
    parser.add_argument("--judge", type=Path)
    parser.add_argument("--first", type=int, help="use only this many prompts")
    parser.add_argument("--reward")
    parser.add_argument("--precision", default="auto")
    parser.add_argument("--options", type=json.loads, default={}, help='more options, such as {"guidance": 2}')
    arguments = parser.parse_args()
    rows = [json.loads(line) for line in arguments.prompts.read_text().splitlines()][: arguments.first]
    loaded = plancritic.load(reward=arguments.reward, precision=arguments.precision)
    baseline: dict[str, np.ndarray] = {}
    judge = runpy.run_path(str(arguments.judge)) if arguments.judge else None
    for name in arguments.searches:
        search, _, critic = name.partition("+")
        folder = arguments.output / name.replace("/", "-").replace(":", "-")
        if not (folder / "clips.jsonl").exists():
            pipeline = plancritic.Pipeline(loaded.generator, loaded.reward, critic or None)
            _generate(pipeline, rows, plancritic.Options(search=search, **arguments.options), folder)
        each, whole = _measure(folder, len(rows), judge)
        whole |= {figure: interval(values) for figure, values in each.items()}
        whole |= {f"{figure} gain": interval(each[figure] - values) for figure, values in baseline.items()}
        baseline = baseline or each
        print(json.dumps({"search": name} | whole), flush=True)


if __name__ == "__main__":
    main()
