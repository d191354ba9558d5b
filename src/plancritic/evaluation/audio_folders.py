"""Finds each prompt's clip in a folder of audio from elsewhere."""

import itertools
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

import soundfile

from plancritic.audio.files import read_audio
from plancritic.clip import read_take, record_path
from plancritic.errors import PlancriticError
from plancritic.evaluation.items import Item
from plancritic.formats import NewerFormat

_MOST_NAMED = 10
_SUFFIXES = {f".{name.lower()}" for name in soundfile.available_formats()} | {".opus", ".oga", ".aif"}
# Tools that fetch AudioSet's clips write Y before the id, and its start and end after it.
_TIMES = re.compile(r"_\d+(?:\.\d+)?$")
_MEDIA_SUFFIX = re.compile(r"\.(?:mp4|wav|flac|mp3|ogg|opus|m4a|webm)$", re.IGNORECASE)


def match_files(
    folder: Path, items: Sequence[Item], first: int | None = None
) -> tuple[dict[int, Path], dict[int, str]]:
    """By row: the `first` clips that are there and whole, and what is wrong with the others."""
    if not folder.is_dir():
        raise PlancriticError(f"There is no folder {folder}.")
    files = sorted(path for path in folder.rglob("[!.]*") if path.suffix.lower() in _SUFFIXES)
    matches = _by_id(files, items)
    if not any(matches.values()):
        matches = _by_number(files, items, folder)
    if not any(matches.values()):
        raise PlancriticError(f"No audio file in {folder} is named for a clip's id or a prompt's number, as 1.wav is.")
    faults = {item.row: fault for item in items[:first] if (fault := _fault(item, matches[item.row], folder))}
    return {item.row: matches[item.row][0] for item in items[:first] if item.row not in faults}, faults


def require_files(
    folder: Path, items: Sequence[Item], first: int | None, skip_missing: bool
) -> tuple[dict[int, Path], dict[int, str]]:
    files, faults = match_files(folder, items, first)
    if faults and not skip_missing:
        named = " ".join(itertools.islice(faults.values(), _MOST_NAMED))
        more = f" {len(faults) - _MOST_NAMED} more are at fault." * (len(faults) > _MOST_NAMED)
        raise PlancriticError(f"{named}{more} --skip-missing leaves those prompts out for every system.")
    return files, faults


def _by_id(files: Sequence[Path], items: Sequence[Item]) -> dict[int, list[Path]]:
    exact, loose = defaultdict(list), defaultdict(list)
    for path in files:
        exact[path.stem].append(path)
        stems = {path.stem, shorter := _TIMES.sub("", path.stem), _TIMES.sub("", shorter)}
        for stem in stems | {stem.removeprefix("Y") for stem in stems}:
            loose[stem].append(path)
    ids = {item.row: _MEDIA_SUFFIX.sub("", PureWindowsPath(item.clip or "").name) for item in items}
    return {row: (exact[name] or loose[name]) if name else [] for row, name in ids.items()}


def _by_number(files: Sequence[Path], items: Sequence[Item], folder: Path) -> dict[int, list[Path]]:
    """As `generate --prompts` names them, or by the number alone. They count from 0 if there is a 0."""
    numbered = defaultdict(list)
    for path in files:
        if number := re.match(r"\d{1,9}(?=$|[-_ ])", path.stem):
            numbered[int(number[0])].append(path)
    if numbered and not all(_made_for(paths[0]) for paths in numbered.values()):
        if items[-1].row != len(items):
            raise PlancriticError(
                f"The files in {folder} are numbered, and with several captions to a clip a number could mean either. "
                f"Name them by the clips' ids, such as {items[0].clip}."
            )
        if 0 not in numbered and max(numbered) == len(items) - 1 > 1:
            raise PlancriticError(
                f"{folder} lacks either number 0 or number {len(items)}, so its numbering is unclear."
            )
    return {item.row: numbered.get(item.row - (0 in numbered), []) for item in items}


def _made_for(path: Path) -> str | None:
    """The prompt in the clip's record, if it has one of ours."""
    try:
        return take.prompt if (take := read_take(record_path(path))) else None
    except NewerFormat:
        raise
    except PlancriticError:
        return None


def _fault(item: Item, paths: Sequence[Path], folder: Path) -> str | None:
    if not paths:
        return f"{folder} has no audio for {item.label}."
    if len(paths) > 1:
        return f"Both {paths[0]} and {paths[1]} could be the audio for {item.label}."
    try:
        read_audio(path := paths[0])
        if _made_for(path) not in (None, item.prompt):
            return f"{path} was made for another prompt than {item.label}'s."
    except PlancriticError as error:
        return str(error)
    return None
