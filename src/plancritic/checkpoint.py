"""Reads a model in transformers' format."""

import copy
import json
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from plancritic.hub import Repository
from plancritic.weights import Weights

# A repository often holds the same weights in several forms; only the first one found is fetched.
_WEIGHT_FILES = [
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
]
_VOCABULARIES = ["tokenizer.json", "spiece.model", "vocab.json", "vocab.txt"]


class Checkpoint(Repository):
    def __init__(self, name: str, role: str, tokenizer: bool = True) -> None:
        super().__init__(name, role, partial(is_whole, tokenizer=tokenizer))
        if not self.has("config.json"):
            raise self.error("has no config.json" + ", so it is not in transformers' format" * tokenizer)
        with self.reading():
            self.config: dict[str, Any] = dict(json.loads((self.folder / "config.json").read_bytes()))
        # Without one, transformers silently builds a tokenizer that reads every prompt alike.
        self._lacks_vocabulary = tokenizer and not any(map(self.has, _VOCABULARIES))

    def require(self, *model_types: str) -> "Checkpoint":
        """Refuse another kind of model, or one with no tokenizer, before its weights are fetched."""
        if (found := self.config.get("model_type")) not in model_types:
            raise self.error(f"is of type '{found}'; only '{model_types[0]}' is supported")
        if self._lacks_vocabulary:
            raise self.error("has no tokenizer files; save its processor in the same folder")
        return self

    @cached_property
    def weights(self) -> Weights:
        with self.reading():
            if not (names := _weight_files(self.folder, self.has)):
                raise self.error("has no model.safetensors or pytorch_model.bin")
            self.fetch(*names)
            return Weights([self.folder / name for name in names])

    def config_as(self, kind: Any) -> Any:
        with self.reading(), _quiet_transformers():
            return kind.from_dict(copy.deepcopy(self.config))

    def tokenizer(self) -> Any:
        from transformers import AutoTokenizer

        with self.reading(), _quiet_transformers():
            return AutoTokenizer.from_pretrained(self.folder, trust_remote_code=False)

    def module(self, kind: Any, config: Any, prefix: str = "", skip: tuple[str, ...] = ()) -> Any:
        """A transformers model of class `kind`, from the weights under `prefix` but not under any of `skip`."""
        keys = (key for key in self.weights if key.startswith(prefix) and not key.startswith(skip))
        return build_module(self, kind, config, {key.removeprefix(prefix): self.weights[key] for key in keys}, prefix)


def build_module(source: Repository, kind: Any, config: Any, state: Mapping[str, Tensor], prefix: str = "") -> Any:
    """A transformers model in fp32."""
    with source.reading(), _quiet_transformers():
        model, report = kind.from_pretrained(
            None, config=config, state_dict=state, dtype=torch.float32, output_loading_info=True
        )
    if report["missing_keys"]:
        raise source.error(f"lacks the weight {prefix}{min(report['missing_keys'])}")
    return model.eval().requires_grad_(False)


def has_weights(repository: Repository) -> bool:
    return repository.has("config.json") and any(map(repository.has, _WEIGHT_FILES))


def is_whole(folder: Path, tokenizer: bool = True) -> bool:
    def has(name: str) -> bool:
        return (folder / name).exists()

    names = _weight_files(folder, has)
    return bool(names) and all(map(has, names)) and (not tokenizer or any(map(has, _VOCABULARIES)))


def _weight_files(folder: Path, has: Callable[[str], bool]) -> list[str]:
    for name in _WEIGHT_FILES:
        if has(name):
            if name.endswith(".json"):
                return sorted(
                    {Path(shard).name for shard in json.loads((folder / name).read_bytes())["weight_map"].values()}
                )
            return [name]
    return []


@contextmanager
def _quiet_transformers() -> Iterator[None]:
    from transformers.utils import logging

    verbosity, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(verbosity)
        if bars:
            logging.enable_progress_bar()
