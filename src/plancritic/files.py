"""Writing files whole or not at all, and the versioned JSON that describes a folder."""

import itertools
import json
import os
import re
import secrets
import shutil
import unicodedata
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from plancritic.errors import PlancriticError

Name = str | os.PathLike[str]
_SLUG_CHARACTERS, _NAME_BYTES = 48, 200


def user_path(name: Name) -> Path:
    return Path(os.path.expanduser(name))


def listed(names: Name | Iterable[Name] | None) -> list[str]:
    """One name stands for a list of one."""
    return [os.fspath(name) for name in ([names] if isinstance(names, str | os.PathLike) else names or [])]


def slug(text: str) -> str:
    """A short name for a file, from any text."""
    return safe_name("-".join(re.findall(r"[^\W_]+", text.lower()))[:_SLUG_CHARACTERS]) or "clip"


def safe_name(name: str) -> str:
    """As near to the name as stays inside a folder on every system. It may be empty."""
    letters = unicodedata.normalize("NFC", name)
    name = "".join(c if unicodedata.category(c)[0] in "LMN" or c in " _.,()+&'-" else "-" for c in letters)
    name = name.encode()[:_NAME_BYTES].decode(errors="ignore").strip(" .-")
    return f"_{name}" if re.match(r"(?:con|prn|aux|nul|com\d|lpt\d) *(?:\.|$)", name, re.IGNORECASE) else name


def numbered(folder: Path, stem: str, suffix: str) -> Iterator[Path]:
    """a.wav, a_2.wav, a_3.wav and so on."""
    return (folder / f"{stem}{f'_{copy}' * (copy > 1)}.{suffix}" for copy in itertools.count(1))


def draft_path(folder: Path) -> Path:
    return folder / f".{secrets.token_hex(8)}.part"


@contextmanager
def claim(folder: Path, *subfolders: str) -> Iterator[None]:
    """Make the folder, and keep other runs out of it. The system lifts the lock of a run that is killed.

    Such a run's drafts are cleared from the folder, and from the `subfolders`, which are patterns.
    """
    from filelock import FileLock, Timeout

    lock = FileLock(folder / ".lock", timeout=0)
    with writing(folder):
        was_there = folder.exists()
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout as error:
            raise PlancriticError(f"Another run is writing to {folder}.") from error
    try:
        for place in (".", *subfolders):
            for draft in folder.glob(f"{place}/.{'[0-9a-f]' * 16}.part"):
                draft.unlink()
        yield
    finally:
        if not was_there and _is_empty(folder):
            shutil.rmtree(folder, ignore_errors=True)
        lock.release()


def check_unused(folder: Path, work: str) -> None:
    """Refuse to begin such work among other files."""
    if not _is_empty(folder):
        raise PlancriticError(f"{folder} is in use, and holds no {work}. Choose an empty or a new folder.")


def _is_empty(folder: Path) -> bool:
    return not any(folder.glob("[!.]*"))


@contextmanager
def reading(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise PlancriticError(f"Cannot read {path}: {error.strerror}.") from error


@contextmanager
def writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise PlancriticError(f"Cannot write {path}: {error.strerror}.") from error


def check_writable(folder: Path, named: Path) -> None:
    """Refuse now, before long work, a folder that cannot be made or written to."""
    with writing(named):
        nearest = next(parent for parent in (folder, *folder.absolute().parents) if parent.exists())
        probe = draft_path(nearest)
        probe.touch(exist_ok=False)
        probe.unlink()


def write_whole(files: Mapping[Path, bytes]) -> None:
    """No file takes its name until all are on the disk, so a full disk or a crash leaves nothing half done."""
    drafts = {path: draft_path(path.parent) for path in files}
    try:
        for path, content in files.items():
            with writing(path):
                path.parent.mkdir(parents=True, exist_ok=True)
                with drafts[path].open("wb") as file:
                    file.write(content)
                    file.flush()
                    os.fsync(file.fileno())
        for path, draft in drafts.items():
            with writing(path):
                draft.replace(path)
    finally:
        for draft in filter(os.path.exists, drafts.values()):
            draft.unlink()


class NewerFormat(PlancriticError):
    pass


class Format:
    """A JSON object that starts with its format's name and version."""

    def __init__(self, name: str, version: int, most_bytes: int | None = None) -> None:
        self.name, self.version, self._most_bytes = name, version, most_bytes

    def encode(self, fields: Mapping[str, Any]) -> bytes:
        """One field a line, which keeps long lists of numbers short."""
        header = {"format": self.name, "version": self.version, "plancritic": version("plancritic")}
        lines = ",\n".join(
            f"  {json.dumps(key)}: {json.dumps(value)}" for key, value in (header | dict(fields)).items()
        )
        return f"{{\n{lines}\n}}\n".encode()

    def read(self, path: Path) -> dict[str, Any]:
        """The fields after the header."""
        try:
            with reading(path):
                if self._most_bytes and path.stat().st_size > self._most_bytes:
                    raise PlancriticError(
                        f"Cannot read {path}: it is over the limit of {self._most_bytes // 10**6} MB."
                    )
                fields = json.loads(path.read_bytes())
        except (ValueError, RecursionError) as error:
            raise PlancriticError(f"Cannot read {path}: it is damaged, or is not JSON.") from error
        if not isinstance(fields, dict) or fields.pop("format", None) != self.name:
            raise PlancriticError(f"Cannot read {path}: its format is not {self.name}.")
        if not isinstance(found := fields.pop("version", None), int):
            raise PlancriticError(f"Cannot read {path}: it is damaged, and states no version.")
        if found != self.version:
            raise NewerFormat(
                f"{path} has format version {found}, and this release reads version {self.version}. Upgrade plancritic."
            )
        fields.pop("plancritic", None)
        return fields

    @contextmanager
    def unpacking(self, path: Path) -> Iterator[dict[str, Any]]:
        """As `read`, for a block in which a missing or misshapen field means that the file is damaged."""
        fields = self.read(path)
        try:
            yield fields
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise PlancriticError(f"Cannot read {path}: it is damaged ({error}).") from error
