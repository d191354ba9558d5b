"""The choice of a generator by name."""

from collections.abc import Callable
from functools import partial

import torch

from plancritic import builtin
from plancritic.engine.backend import choose_backend
from plancritic.engine.kernels import is_x86
from plancritic.generators.builtin import BuiltinGenerator
from plancritic.generators.interface import Generator
from plancritic.generators.musicgen import MusicGen
from plancritic.hub import Checkpoint


def find_generator(name: str, device: torch.device, precision: str) -> Callable[[], Generator]:
    """Check the name now, and give a function that loads the weights, which takes longer."""
    if name == builtin.NAME:
        # Its weights are stored in fp16, and are too few to gain from a narrower type elsewhere.
        fastest = "fp16" if is_x86(device) else "fp32"
        return partial(BuiltinGenerator, choose_backend(device, fastest if precision == "auto" else precision))
    backend, checkpoint = choose_backend(device, precision), Checkpoint(name, "model")
    checkpoint.require("musicgen")
    return partial(MusicGen, checkpoint, backend)


def makes_music(name: str) -> bool:
    return Checkpoint(name, "model").config.get("model_type") == "musicgen"
