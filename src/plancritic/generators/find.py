"""The choice of a generator by name."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

import torch

from plancritic import builtin, checkpoint
from plancritic.checkpoint import Checkpoint
from plancritic.engine.backend import choose_backend
from plancritic.engine.machine import is_x86
from plancritic.files import Name, user_path
from plancritic.generators import audiocraft, siren_manifest
from plancritic.generators.builtin import BuiltinGenerator
from plancritic.generators.interface import Generator
from plancritic.generators.musicgen import load_musicgen
from plancritic.generators.own import own_generator
from plancritic.generators.siren import load_siren
from plancritic.generators.siren_manifest import Manifest
from plancritic.hub import Repository
from plancritic.plugins import import_part, is_code

Model = Name | Generator


def find_generator(model: Model, device: torch.device, precision: str) -> Callable[[], Generator]:
    """Check the name now, and give a function that loads the weights, which takes longer."""
    if not isinstance(model, str | os.PathLike):
        return partial(own_generator, model)
    if (name := os.fspath(model)) == builtin.NAME:
        # Its weights are stored in fp16, and are too few to gain from a narrower type elsewhere.
        fastest = "fp16" if is_x86(device) else "fp32"
        return partial(BuiltinGenerator, choose_backend(device, fastest if precision == "auto" else precision))
    if is_code(name):
        return partial(own_generator, import_part(name, "model"), name)
    backend, found = choose_backend(device, precision), _open(name)
    if isinstance(found, Manifest):
        return partial(load_siren, found, backend)
    if isinstance(found, Checkpoint):
        return partial(load_musicgen, found.require("musicgen"), backend)
    return partial(audiocraft.load_audiocraft, found, backend)


def makes_music(name: str) -> bool:
    if is_code(name) or isinstance(found := _open(name), Manifest):
        return False
    return isinstance(found, Checkpoint) or audiocraft.makes_music(found)


def _open(name: str) -> Manifest | Checkpoint | Repository:
    """Siren's manifest, a checkpoint in transformers' format, or one in audiocraft's."""
    if (path := user_path(name)).suffix == ".json" and path.is_file():
        source = Repository(str(path.parent), "model", _is_whole)
        source.name = name
        return Manifest(source, path.name)
    source = Repository(name, "model", _is_whole)
    # Meta's MusicGen repositories hold both formats, and transformers' needs no other download.
    if not checkpoint.has_weights(source):
        if source.has(audiocraft.DECODER_FILE):
            return source
        if source.has(siren_manifest.MANIFEST):
            return Manifest(source)
    if not source.has("config.json"):
        raise source.error("has no config.json (transformers), state_dict.bin (audiocraft) or manifest.json (Siren)")
    return Checkpoint(name, "model")


def _is_whole(folder: Path) -> bool:
    return any(form.is_whole(folder) for form in (checkpoint, audiocraft, siren_manifest))
