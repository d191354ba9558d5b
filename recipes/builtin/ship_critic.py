"""Copies a trained critic into the package, in fp16 and without its training state. It can run its trial first."""

import argparse
import math
from dataclasses import replace
from pathlib import Path

from safetensors.torch import load_file, save

import plancritic
from plancritic import builtin
from plancritic.critics.folder import CriticConfig
from plancritic.files import write_whole
from plancritic.training.trial import run_trial


def ship(source: Path, trial_prompts: list[str]) -> None:
    config = CriticConfig.read(source)
    folder, weights = builtin.FOLDER / "critics" / config.kind, load_file(source / "model.safetensors")
    weights |= {name: weight.half() for name, weight in weights.items() if weight.is_floating_point() and weight.ndim}
    write_whole({folder / "model.safetensors": save(weights)} | config.files(folder))
    if trial_prompts:
        pipeline, options = plancritic.load(critic=folder), plancritic.Options()
        auto = run_trial(pipeline, config.interval, trial_prompts, options, math.inf, lambda _: None)
        write_whole((config := replace(config, auto=auto)).files(folder))
    print("\n".join(config.describe()))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("critic", type=Path)
    parser.add_argument("--trial", type=plancritic.read_prompts, default=[], metavar="PROMPTS")
    arguments = parser.parse_args()
    ship(arguments.critic, arguments.trial)
