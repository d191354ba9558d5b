"""Which of a table's columns, or of an object's keys, holds what."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from plancritic.errors import PlancriticError

_COLUMNS = ("prompt", "prompts", "caption", "captions", "text", "description")
_CLIP_COLUMNS = ("clip", "clipid", "youtubeid", "ytid", "videoid", "audioid", "filename", "file", "audio", "path", "id")
_SETTINGS = ("name", "duration", "seed", "takes")


class Caption(NamedTuple):
    prompt: str
    clip: str | None = None  # the recording that it describes, where the file names one
    place: str = ""  # such as "line 3"
    settings: tuple[tuple[str, str], ...] = ()  # the cells of its own that `generate` reads, by column

    @property
    def own_id(self) -> str | None:
        """The clip's id as its file has it."""
        return self.clip and re.sub(r"^.*:(?=\d+$)", "", self.clip)


def prompt_places(names: list[str], column: str | None) -> list[int]:
    """Where the prompts may be: in the best of the usual columns, unless one is asked for."""
    # Clotho numbers its columns, caption_1 to caption_5.
    numbered = [index for index, name in enumerate(names) if re.fullmatch(r"caption[_ ]?\d+", name.strip().casefold())]
    return _named(names, [column.strip().casefold()]) if column else _named(names, _COLUMNS) or numbered


def _named(names: list[str], choices: Sequence[str]) -> list[int]:
    tidy = [name.strip().casefold() for name in names]
    wanted = next((name for name in choices if name in tidy), None)
    return [index for index, name in enumerate(tidy) if name == wanted]


def besides_prompt(names: list[str], values: Sequence[Any], place: str) -> Caption:
    """What a row says besides its prompts."""
    cells = ["" if value is None else str(value).strip() for value in values]
    pairs = zip(map(_setting, names), cells, strict=False)
    settings = tuple((name, cell) for name, cell in pairs if name and cell)
    return Caption("", next((cells[index] or None for index in _clip_places(names)), None), place, settings)


def known_names(names: list[str], column: str | None) -> int:
    return len(prompt_places(names, column)) + len(_clip_places(names)) + sum(bool(_setting(name)) for name in names)


def _setting(name: str) -> str | None:
    """A duration in another unit than seconds keeps its whole name, for `generate` to refuse."""
    tidy = re.sub(r"(?<=^duration)[ _]*[(\[]?(?:s|secs?|seconds)[)\]]?$", "", name.strip().casefold())
    return tidy if tidy in _SETTINGS or re.match(r"duration *[(\[]", tidy) else None


def _clip_places(names: list[str]) -> list[int]:
    return _named([re.sub(r"[ _-]", "", name) for name in names], _CLIP_COLUMNS)


def unclear(names: list[str]) -> PlancriticError:
    listed = ", ".join(repr(name) for name in names[:20])
    return PlancriticError(f"its prompt column is unclear; name one of {listed} with --column")
