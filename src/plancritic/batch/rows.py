"""A prompt file's rows, each with the settings of its own."""

import re
from dataclasses import dataclass, replace

from plancritic.errors import PlancriticError, naming
from plancritic.files import Name
from plancritic.options import SEEDS, Options
from plancritic.text.columns import Caption
from plancritic.text.prompts import check_prompt, read_captions

MOST_CLIPS = 100_000
_SECONDS = re.compile(r"(\d*[.,]?\d+(?:e[+-]?\d+)?)\s*(?:s|secs?|seconds?)?", re.IGNORECASE)
# Spreadsheets write 7 as 7.0, but 7.000 or 7,000 may be thousands.
_WHOLE = re.compile(r"(\d{1,18})(?:[.,]00?)?")


@dataclass(frozen=True)
class Row:
    number: int  # among the prompts, from 1
    place: str
    prompt: str
    name: str | None
    given_seed: tuple[int | None, int | None]  # the run's and its own, neither of which moves with the row
    options: Options  # with the seed of its first take, if any is asked for


def read_rows(file: Name, column: str | None, options: Options) -> list[Row]:
    """A row's own cell wins over the option of that name."""
    rows, clips = [], 0
    for number, caption in enumerate(read_captions(file, column, first=MOST_CLIPS + 1), 1):
        with naming(place := f"{file}, {caption.place}"):
            check_prompt(caption.prompt)
            cells, seed = _cells(caption), None if options.seed is None else (options.seed + clips) % SEEDS
            name = cells.pop("name", None)
            own = replace(options, **{"seed": seed} | {key: _number(key, cell) for key, cell in cells.items()})  # type: ignore[arg-type]
        if (clips := clips + own.takes) > MOST_CLIPS:
            raise PlancriticError(f"{file} asks for more than the limit of {MOST_CLIPS:,} clips in a batch.")
        rows.append(
            Row(number, place, caption.prompt, name, (None, own.seed) if "seed" in cells else (options.seed, None), own)
        )
    return rows


def _cells(caption: Caption) -> dict[str, str]:
    cells: dict[str, str] = {}
    for column, cell in caption.settings:
        if column != "duration" and column.startswith("duration"):
            raise PlancriticError(f"the column '{column}' must be in seconds.")
        if cells.setdefault(column, cell) != cell:
            raise PlancriticError(f"two columns give its {column}.")
    return cells


def _number(column: str, cell: str) -> float:
    if not (found := (_SECONDS if column == "duration" else _WHOLE).fullmatch(cell)):
        wanted = "a number of seconds, such as 2.5" if column == "duration" else "a whole number, in plain digits"
        raise PlancriticError(f"{column} must be {wanted}, not '{cell[:40]}'.")
    return float(found[1].replace(",", ".")) if column == "duration" else int(found[1])
