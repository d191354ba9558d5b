"""A finished clip and its record."""

import base64
import html
import os
from contextlib import suppress
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from plancritic.audio.files import encode
from plancritic.errors import PlancriticError
from plancritic.file_names import numbered
from plancritic.files import Name, user_path, write_whole, writing
from plancritic.formats import Format
from plancritic.limits import MOST_FILE_BYTES

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from plancritic.rewards.timeline import HeardEvent
    from plancritic.search.loop import Cut

RECORD = Format("plancritic-clip", 1, MOST_FILE_BYTES)


@dataclass(frozen=True, eq=False)
class Clip:
    """docs/formats.md describes the fields. `audio` is float32, [samples] or [samples, 2]."""

    prompt: str
    audio: np.ndarray = field(repr=False)
    sample_rate: int
    score: float | None
    events: "list[HeardEvent]"
    notes: list[str]
    seed: int
    model: str
    model_fingerprint: str
    licence: str
    reward: str
    critic: str
    search: str
    settings: dict[str, Any]
    tokens: int
    seconds: float
    decode_seconds: float
    codes: np.ndarray = field(repr=False)
    history: "list[Cut]" = field(repr=False)
    request: str | None = field(default=None, repr=False)  # by which a batch knows it again

    @property
    def duration(self) -> float:
        return len(self.audio) / self.sample_rate

    def summary(self) -> dict[str, Any]:
        """Everything but the audio, the codes and the history, fit for JSON."""
        summary = {part.name: getattr(self, part.name) for part in fields(self) if part.repr}
        return summary | {"events": [asdict(event) for event in self.events]}

    def plot(self) -> "Figure":
        """A picture of its search."""
        from plancritic.drawing.search import draw_search

        return draw_search(self.history, self.settings.get("continued_at", 0), self.duration, self.search, self.critic)

    def save(self, path: Name, plot: bool = False) -> Path:
        """Write the audio, in the format that the suffix names, and beside it the record and, if asked, the plot."""
        path = user_path(path)
        audio = encode(self.audio, self.sample_rate, path.suffix.lower().removeprefix("."))
        check_replaceable(path)
        record = {"audio": path.name} | self.summary() | ({"request": self.request} if self.request else {})
        record["codes"] = self.codes.tolist()
        files = {record_path(path): RECORD.encode(record), path: audio}
        if plot:
            from plancritic.drawing.canvas import render

            files[path.with_name(f"{path.name}.search.png")] = render(self.plot())
        write_whole(files)
        return path

    def _repr_html_(self) -> str:
        data = base64.b64encode(encode(self.audio, self.sample_rate, "wav")).decode()
        caption = html.escape(self.prompt) + ("" if self.score is None else f" (score {self.score:.3f})")
        player = f'<audio controls src="data:audio/wav;base64,{data}"></audio>'
        return f"<figure>{player}<figcaption>{caption}</figcaption></figure>"


@dataclass(frozen=True)
class Take:
    """What it takes to extend a clip exactly."""

    prompt: str
    model: str
    model_fingerprint: str | None  # Records of 0.1.0 have none.
    codes: np.ndarray


def read_take(source: Name | Clip) -> Take | None:
    """From a clip or the path of its record; None for any other path."""
    if isinstance(source, Clip):
        return Take(source.prompt, source.model, source.model_fingerprint, source.codes)
    if not isinstance(source, str | os.PathLike):
        raise PlancriticError(f"continue_from takes one Clip or a path, not {type(source).__name__}.")
    if (path := user_path(source)).suffix.lower() != ".json":
        return None
    record = RECORD.read(path)
    with suppress(KeyError, ValueError):
        take = Take(record["prompt"], record["model"], record.get("model_fingerprint"), np.array(record["codes"]))
        are_codes = take.codes.ndim == 2 and take.codes.dtype.kind == "i" and take.codes.min() >= 0
        if are_codes and isinstance(take.prompt, str) and isinstance(take.model, str):
            return take
    raise PlancriticError(f"Cannot read {path}: its prompt, model or codes are missing or damaged.")


def record_path(audio_path: Path) -> Path:
    return audio_path.with_name(f"{audio_path.name}.json")


def free_path(folder: Path, stem: str, suffix: str) -> Path:
    """Where neither a file nor a record is in a clip's way."""
    paths = numbered(folder, stem, suffix)
    return next(path for path in paths if not (os.path.lexists(path) or os.path.lexists(record_path(path))))


def check_replaceable(path: Path) -> None:
    """Naming a clip allows replacing it and its record, but no other file in the record's place."""
    record = record_path(path)
    with writing(path):
        if path.exists() and not (path.is_file() and os.access(path, os.W_OK)):
            raise PlancriticError(f"Cannot write {path}: it is not a file that you may change.")
        if record.exists():
            with record.open("rb") as file:
                if f'"{RECORD.name}"'.encode() not in file.read(200):
                    raise PlancriticError(f"Cannot write {path}: {record} is in the way, and is not a clip's record.")
