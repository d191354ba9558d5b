"""Finds checkpoints, by folder or hub id, and reads their files."""

import copy
import errno
import json
import os
import pickle
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from huggingface_hub import HfApi, ModelCard, snapshot_download
from huggingface_hub.errors import GatedRepoError, HFValidationError, LocalEntryNotFoundError, StrictDataclassError
from huggingface_hub.utils import disable_progress_bars
from safetensors import SafetensorError, safe_open
from torch import Tensor

from plancritic.errors import PlancriticError

_SMALL_FILES = ["config.json", "*_config.json", "*.index.json", "*token*.json", "vocab.*", "merges.txt", "*.model"]
_SMALL_FILES += ["README.md"]
# A repository often holds the same weights in several forms; only the first one found is fetched.
_WEIGHT_FILES = [
    "model.safetensors",
    "model.safetensors.index.json",
    "pytorch_model.bin",
    "pytorch_model.bin.index.json",
]
_VOCABULARIES = ["tokenizer.json", "spiece.model", "vocab.json", "vocab.txt"]
_PATIENCE_SECONDS = 10


class Checkpoint:
    """A model in transformers' format. Opening one fetches only its small files.

    What is already in the hub's cache is used without asking the network.
    """

    def __init__(self, name: str, role: str, tokenizer: bool = True) -> None:
        self.name, self._role, self._needs_vocabulary = name, role, tokenizer
        self._remote_files: list[str] = []
        self.folder = self._locate()
        if not (self.folder / "config.json").is_file():
            raise self.error("has no config.json" + ", so it is not in transformers' format" * tokenizer)
        with self.reading():
            self.config: dict[str, Any] = dict(json.loads((self.folder / "config.json").read_bytes()))
        # Without one, transformers silently builds a tokenizer that reads every prompt alike.
        self._has_vocabulary = _has_any(self.folder, _VOCABULARIES)

    def error(self, problem: str) -> PlancriticError:
        return PlancriticError(f"The {self._role} '{self.name}' {problem}.")

    def require(self, model_type: str) -> None:
        """Refuse another kind of model, or one with no tokenizer, before its weights are fetched."""
        if (found := self.config.get("model_type")) != model_type:
            raise self.error(f"is of type '{found}'; only '{model_type}' is supported")
        if not self._has_vocabulary:
            raise self.error("has no tokenizer files; save its processor in the same folder")

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Turns the errors of a damaged or incomplete checkpoint into one message."""
        try:
            yield
        except pickle.UnpicklingError as error:
            raise self.error("has a weights file that holds more than tensors, which is unsafe to open") from error
        except (OSError, ValueError, KeyError, TypeError, RuntimeError, SafetensorError, StrictDataclassError) as error:
            raise self.error(f"cannot be read: {_first_line(error)}") from error

    @property
    def licence(self) -> str | None:
        """The licence that the model card states."""
        with suppress(Exception):  # No fault in a card should keep a model from running.
            return str(ModelCard((self.folder / "README.md").read_text(encoding="utf-8")).data["license"] or "") or None
        return None

    @cached_property
    def weights(self) -> "Weights":
        names = _weight_files(self.folder, self._remote_files)
        if not names:
            raise self.error("has no model.safetensors or pytorch_model.bin")
        if self._remote_files:
            self._download(names)
        with self.reading():
            return Weights([self.folder / name for name in names])

    def config_as(self, kind: Any) -> Any:
        with self.reading(), _quiet_transformers():
            return kind.from_dict(copy.deepcopy(self.config))

    def tokenizer(self) -> Any:
        from transformers import AutoTokenizer

        with self.reading(), _quiet_transformers():
            return AutoTokenizer.from_pretrained(self.folder, trust_remote_code=False)

    def module(self, kind: Any, config: Any, prefix: str = "") -> Any:
        """A transformers model of class `kind`, in fp32, from the weights under `prefix`."""
        state = {key.removeprefix(prefix): self.weights[key] for key in self.weights if key.startswith(prefix)}
        with self.reading(), _quiet_transformers():
            model, report = kind.from_pretrained(
                None, config=config, state_dict=state, dtype=torch.float32, output_loading_info=True
            )
        if report["missing_keys"]:
            raise self.error(f"lacks the weight {prefix}{min(report['missing_keys'])}")
        return model.eval().requires_grad_(False)

    def _locate(self) -> Path:
        if self.name and os.path.isdir(folder := Path(os.path.expanduser(self.name))):
            return folder
        with self._asking_hub():
            with suppress(LocalEntryNotFoundError):
                cached = Path(snapshot_download(self.name, allow_patterns="config.json", local_files_only=True))
                names = _weight_files(cached, [])
                readable = not self._needs_vocabulary or _has_any(cached, _VOCABULARIES)
                if names and all((cached / name).exists() for name in names) and readable:
                    return cached
            info = HfApi().model_info(self.name, timeout=_PATIENCE_SECONDS)
        self._remote_files = [file.rfilename for file in info.siblings or []]
        with disable_progress_bars():
            return self._download(_SMALL_FILES)

    def _download(self, patterns: list[str]) -> Path:
        with self._asking_hub():
            return Path(snapshot_download(self.name, allow_patterns=patterns, ignore_patterns="*/*"))

    @contextmanager
    def _asking_hub(self) -> Iterator[None]:
        try:
            yield
        except GatedRepoError as error:
            raise self.error("is gated: accept its terms on the hub, then run 'hf auth login'") from error
        except Exception as error:  # The hub's HTTP library, and so its errors, differ between releases.
            status = getattr(getattr(error, "response", None), "status_code", None)
            if isinstance(error, HFValidationError) or status in (401, 403, 404):
                own = "'builtin', " * (self._role != "critic")
                problem = f"is not {own}a folder, or a repository on the Hugging Face hub that you can read"
            elif isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EACCES, errno.EROFS):
                problem = f"cannot be stored in the hub's cache ({error.strerror}); HF_HOME moves that"
            else:
                problem = f"must be downloaded once, but the Hugging Face hub cannot be reached ({_first_line(error)})"
            raise self.error(problem) from error


class Weights(Mapping[str, Tensor]):
    """A checkpoint's tensors, read one at a time so that the whole is never in memory twice."""

    def __init__(self, files: list[Path]) -> None:
        self._places: dict[str, Path | Tensor] = {}
        for file in files:
            if file.suffix == ".safetensors":
                with safe_open(file, "pt") as tensors:
                    self._places.update(dict.fromkeys(tensors.keys(), file))
            elif not zipfile.is_zipfile(file):
                raise ValueError(f"{file.name} is missing, cut short or only a Git LFS pointer")
            else:
                self._places.update(torch.load(file, map_location="cpu", weights_only=True, mmap=True))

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


def _weight_files(folder: Path, remote_files: list[str]) -> list[str]:
    for name in _WEIGHT_FILES:
        if name in remote_files or (folder / name).exists():
            if name.endswith(".json"):
                return sorted(
                    {Path(shard).name for shard in json.loads((folder / name).read_bytes())["weight_map"].values()}
                )
            return [name]
    return []


def _has_any(folder: Path, names: list[str]) -> bool:
    return any((folder / name).exists() for name in names)


def _first_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")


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
