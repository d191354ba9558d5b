"""Finds a model's files, in a folder or on the Hugging Face hub."""

import errno
import os
import pickle
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from huggingface_hub import HfApi, ModelCard, snapshot_download
from huggingface_hub.errors import GatedRepoError, HFValidationError, LocalEntryNotFoundError, StrictDataclassError
from huggingface_hub.utils import disable_progress_bars, filter_repo_objects
from safetensors import SafetensorError

from plancritic.errors import PlancriticError

_SMALL_FILES = ["config.json", "*_config.json", "*.index.json", "*token*.json", "vocab.*", "merges.txt", "*.model"]
_SMALL_FILES += ["README.md", "manifest.json"]
_PATIENCE_SECONDS = 10


class Repository:
    """Opening one fetches only its small files. A copy in the hub's cache that `is_whole` needs no network."""

    def __init__(self, name: str, role: str, is_whole: Callable[[Path], bool]) -> None:
        self.name, self._role = name, role
        self._remote_files: list[str] = []
        self.is_folder = bool(name) and os.path.isdir(os.path.expanduser(name))
        self.folder = Path(os.path.expanduser(name)) if self.is_folder else self._snapshot(is_whole)

    def has(self, file: str) -> bool:
        return file in self._remote_files or (self.folder / file).is_file()

    def fetch(self, *patterns: str) -> None:
        wanted = filter_repo_objects(self._remote_files, allow_patterns=list(patterns))
        if files := [file for file in wanted if not (self.folder / file).exists()]:
            with self._asking_hub():
                snapshot_download(self.name, allow_patterns=files)

    def part(self, subfolder: str, otherwise: str) -> str:
        """The name of a model that this one needs. A copy in its own subfolder comes first."""
        self.fetch(f"{subfolder}/*")
        return str(self.folder / subfolder) if (self.folder / subfolder).is_dir() else otherwise

    def error(self, problem: str) -> PlancriticError:
        return PlancriticError(f"The {self._role} '{self.name}' {problem}.")

    def require_setting(self, setting: str, found: object, supported: object) -> None:
        if found != supported:
            raise self.error(f"has {setting} = {found}; only {supported} is supported")

    def require_keys(self, stored: Collection[str], expected: Collection[str]) -> None:
        if missing := set(expected) - set(stored):
            raise self.error(f"lacks the weight {min(missing)}")
        if extra := set(stored) - set(expected):
            raise self.error(f"has a weight that its settings do not call for, {min(extra)}")

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Turns the errors of a damaged or incomplete checkpoint into one message."""
        try:
            yield
        except pickle.UnpicklingError as error:
            raise self.error("has a weights file that holds more than tensors, which is unsafe to open") from error
        except (
            OSError,
            ValueError,
            LookupError,
            TypeError,
            AttributeError,
            ArithmeticError,
            RuntimeError,
            SafetensorError,
            StrictDataclassError,
        ) as error:
            cause = f"it lacks {error}" if isinstance(error, KeyError) else _first_line(error)
            raise self.error(f"cannot be read: {cause}") from error

    @property
    def licence(self) -> str:
        """The one that the model card states. Meta's are known without a card."""
        with suppress(Exception):  # No fault in a card should keep a model from running.
            if stated := ModelCard((self.folder / "README.md").read_text(encoding="utf-8")).data["license"]:
                return str(stated)
        return "cc-by-nc-4.0" if self.name.startswith(("facebook/musicgen-", "facebook/audiogen-")) else "unknown"

    def _snapshot(self, is_whole: Callable[[Path], bool]) -> Path:
        if os.path.isfile(os.path.expanduser(self.name)):
            raise self.error("is a file; name the folder that holds it")
        with self._asking_hub():
            with suppress(LocalEntryNotFoundError):
                cached = Path(snapshot_download(self.name, allow_patterns="config.json", local_files_only=True))
                if is_whole(cached):
                    return cached
            info = HfApi().model_info(self.name, timeout=_PATIENCE_SECONDS)
            self._remote_files = [file.rfilename for file in info.siblings or []]
            with disable_progress_bars():
                return Path(snapshot_download(self.name, allow_patterns=_SMALL_FILES, ignore_patterns="*/*"))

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


def _first_line(error: Exception) -> str:
    return (str(error).strip() or type(error).__name__).splitlines()[0].rstrip(".")
