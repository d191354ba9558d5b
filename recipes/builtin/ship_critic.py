"""Copies a trained critic into the package, in fp16 and without its training state."""

import argparse
from pathlib import Path

from safetensors.torch import load_file, save

from plancritic import builtin
from plancritic.critics.folder import CriticConfig
from plancritic.files import write_whole


def ship(source: Path) -> None:
    config = CriticConfig.read(source)
    folder = builtin.FOLDER / "critics" / config.kind
    weights = load_file(source / "model.safetensors")
    halved = {
        name: weight.half() if weight.is_floating_point() and weight.ndim else weight
        for name, weight in weights.items()
    }
    write_whole({folder / "model.safetensors": save(halved)} | config.files(folder))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("critic", type=Path)
    ship(parser.parse_args().critic)
