"""Reads weight files: safetensors, and what `torch.save` wrote."""

import zipfile
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from safetensors import safe_open
from torch import Tensor


def read_pickled(file: Path) -> Any:
    """What `torch.save` wrote, if it is only tensors and plain data. The tensors stay on the disk until used."""
    if not zipfile.is_zipfile(file):
        raise ValueError(f"{file.name} is missing, cut short or only a Git LFS pointer")
    return torch.load(file, map_location="cpu", weights_only=True, mmap=True)


class Weights(Mapping[str, Tensor]):
    """A checkpoint's tensors, read one at a time so that the whole is never in memory twice."""

    def __init__(self, files: list[Path]) -> None:
        self._places: dict[str, Path | Tensor] = {}
        for file in files:
            if file.suffix == ".safetensors":
                with safe_open(file, "pt") as tensors:
                    self._places.update(dict.fromkeys(tensors.keys(), file))
            else:
                self._places.update(read_pickled(file))

    def __getitem__(self, key: str) -> Tensor:
        place = self._places[key]
        if isinstance(place, Tensor):
            return place.clone()
        with safe_open(place, "pt") as tensors:
            return tensors.get_tensor(key).clone()

    def __iter__(self) -> Iterator[str]:
        return iter(self._places)

    def __len__(self) -> int:
        return len(self._places)


def shaped(weight: Tensor, name: str, shape: Sequence[int]) -> Tensor:
    if weight.shape != tuple(shape):
        raise ValueError(f"{name} has the shape {[*weight.shape]}, and its settings say otherwise")
    return weight
