"""A batch's folder: the clips that earlier runs left there, and the index of them all."""

import os
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from plancritic.clip import RECORD
from plancritic.errors import PlancriticError
from plancritic.file_names import numbered
from plancritic.files import write_whole
from plancritic.formats import NewerFormat
from plancritic.text.tables import csv_bytes

Summary = dict[str, Any]  # a line of `generate --json`
_COLUMNS = ("row", "take", "audio", "prompt", "seed", "duration", "score", "search", "critic", "tokens", "seconds")


def earlier_clips(folder: Path) -> dict[str, list[Summary]]:
    """By what was asked for. The records are the proof, because an index may not have outlived a kill."""
    found = defaultdict(list)
    for path in sorted(folder.glob("*.*.json")):
        try:
            record = RECORD.read(path)
            if (audio := path.with_suffix("")).stat().st_size:
                del record["codes"]
                found[record.pop("request")].append(record | {"audio": str(audio)})
        except NewerFormat:
            raise
        except (PlancriticError, KeyError, TypeError, OSError):
            pass  # It is no clip of a batch's, or has lost its audio.
    return dict(found)


def write_index(folder: Path, clips: Sequence[tuple[int | None, int | None, Summary]], source: Path) -> None:
    """For each clip's row, take and summary. It replaces only an index of ours that has gained no column."""
    header = csv_bytes([dict.fromkeys(_COLUMNS)]).splitlines(keepends=True)[0]
    path = next(path for path in numbered(folder, "index", "csv") if _is_free(path, header, source))
    write_whole({path: csv_bytes(list(_lines(clips)))})


def _lines(clips: Sequence[tuple[int | None, int | None, Summary]]) -> Iterator[Mapping[str, Any]]:
    for row, take, clip in clips:
        own = {"row": row, "take": take, "audio": Path(clip["audio"]).name, "duration": clip["settings"]["duration"]}
        yield {column: (clip | own)[column] for column in _COLUMNS}


def _is_free(path: Path, header: bytes, source: Path) -> bool:
    if not os.path.lexists(path):
        return True
    with suppress(OSError), path.open("rb") as file:
        return file.read(len(header)) == header and not path.samefile(source)
    return False
