"""The prompts of a CSV, TSV or xlsx file."""

import csv
import io
import re
import warnings
import zipfile
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from plancritic.errors import PlancriticError
from plancritic.limits import MOST_FILE_BYTES
from plancritic.text.columns import Caption, besides_prompt, prompt_places, unclear

_SEPARATORS = ",;\t|"
_VGGSOUND_ROW = re.compile(r'\s*"?[\w-]{11}_\d{6}\.mp4"? *([,;\t|])', re.IGNORECASE)


def _headers(lines: list[str], column: str | None) -> list[tuple[int, int, str, list[str]]]:
    """The rows that name the column, whatever the separator and whatever lies above."""
    return [
        (len(names), -number, separator, names)
        for number, line in enumerate(lines[:20])
        for separator in _SEPARATORS
        if prompt_places(names := next(csv.reader([line], delimiter=separator, skipinitialspace=True), []), column)
    ]


def _add_vggsound_header(lines: list[str]) -> bool:
    """That file is published with none."""
    for number, line in enumerate(lines[:20]):
        if row := _VGGSOUND_ROW.match(line):
            lines.insert(number, f"clip{row[1]}caption\n")
            return True
    return False


def from_table(text: str, column: str | None, unit: str = "line") -> Iterator[Caption]:
    lines = io.StringIO(text, newline="").readlines()
    added = not _headers(lines, column) and _add_vggsound_header(lines)
    headers = _headers(lines, column)
    if not headers:
        rows = [next(csv.reader([line], delimiter=separator), []) for line in lines[:5] for separator in _SEPARATORS]
        raise unclear(max(rows, key=len)) if text.strip() else PlancriticError("it is empty")
    width, above, separator, names = max(headers, key=lambda header: header[:2])
    places = prompt_places(names, column)
    if len({names[place].strip().casefold() for place in places}) < len(places):
        raise PlancriticError(f"it has two columns named {names[places[0]]!r}")
    # A single column needs no quotes around its commas, and people leave them out.
    separator = separator if width > 1 else "\0"
    reader = csv.reader(lines[1 - above :], delimiter=separator, skipinitialspace=True, strict=True)
    for row in reader:
        line = f"{unit} {reader.line_num + 1 - above - added}"
        if any(cell.strip() for cell in row[width:]):
            raise PlancriticError(f"{line} has more cells than the header; quote a prompt that holds '{separator}'")
        cells = row + [""] * (width - len(row))
        if any(cell.strip() for cell in row) and not any(cells[place].strip() for place in places):
            raise PlancriticError(f"{line} has no prompt")
        if row != names:
            rest = besides_prompt(names, cells, line)
            yield from (rest._replace(prompt=cells[place]) for place in places)


def from_workbook(content: bytes, column: str | None) -> Iterator[Caption]:
    """From the one visible sheet that has a prompt column."""
    sheets = _sheets_as_csv(content)
    with_prompts = [name for name, text in sheets.items() if _headers(text.split("\n", 20)[:20], column)]
    if len(with_prompts) > 1:
        raise PlancriticError(f"its sheets {' and '.join(map(repr, with_prompts[:2]))} both have prompts; hide one")
    return from_table(sheets[with_prompts[0]] if with_prompts else next(iter(sheets.values()), ""), column, "row")


def _sheets_as_csv(content: bytes) -> dict[str, str]:
    import openpyxl

    try:
        if sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(content)).infolist()) > MOST_FILE_BYTES:
            raise PlancriticError(f"unpacked, it is over the limit of {MOST_FILE_BYTES // 10**6} MB")
        with warnings.catch_warnings(action="ignore"):  # It remarks on styles and such, which do not matter here.
            opened = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            with closing(opened):
                return {sheet.title: _as_csv(sheet) for sheet in opened.worksheets if sheet.sheet_state == "visible"}
    except (zipfile.BadZipFile, LookupError, OSError, SyntaxError, TypeError, ValueError) as error:
        raise PlancriticError("it is damaged, has a password, or is no xlsx workbook") from error


def _as_csv(sheet: Any) -> str:
    """A line for each row, so that a message can name the row."""
    sheet.reset_dimensions()  # Some programs state a wrong size.
    writer = csv.writer(text := io.StringIO(), quoting=csv.QUOTE_ALL, lineterminator="\n")
    for row in sheet.iter_rows(values_only=True):
        writer.writerow("" if cell is None else " ".join(str(cell).splitlines()) for cell in row)
        if text.tell() > MOST_FILE_BYTES:
            raise PlancriticError(f"its cells are over the limit of {MOST_FILE_BYTES // 10**6} MB")
    return text.getvalue()
