"""Users' paths, and writing to them whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path

from plancritic.errors import PlancriticError

Name = str | os.PathLike[str]


def user_path(name: Name) -> Path:
    return Path(os.path.expanduser(name))


def listed(names: Name | Iterable[Name] | None) -> list[str]:
    """One name stands for a list of one."""
    return [os.fspath(name) for name in ([names] if isinstance(names, str | os.PathLike) else names or [])]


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
