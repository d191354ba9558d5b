"""The prompts of a CSV, TSV or xlsx file."""

import csv
import io
import itertools
import re
import warnings
import zipfile
from collections.abc import Iterator
from typing import Any, NamedTuple

from plancritic.errors import PlancriticError
from plancritic.limits import MOST_FILE_BYTES
from plancritic.text.columns import Caption, besides_prompt, known_names, prompt_places, unclear

_SEPARATORS = ",;\t|"
_TOP_LINES = 20  # among which the header is looked for
_NO_VALUE = "a formula that was never worked out"
_ERROR_CELL = re.compile(rf"#(?:N/A|NAME\?|[A-Z/0]+!)|{_NO_VALUE}")
_VGGSOUND_ROW = re.compile(r'\s*"?[\w-]{11}_\d{6}\.mp4"? *([,;\t|])', re.IGNORECASE)


class _Header(NamedTuple):
    known: int  # of its names
    filled: int
    width: int
    line: int
    separator: str
    names: list[str]


def _find_header(lines: list[str], column: str | None) -> _Header | None:
    """Whatever the separator, and whatever lies above: a title may read "Prompts" too."""
    found = [
        _Header(
            known_names(names, column), sum(bool(name.strip()) for name in names), len(names), line, separator, names
        )
        for line, text in enumerate(lines)
        for separator in _SEPARATORS
        if prompt_places(names := next(csv.reader([text], delimiter=separator, skipinitialspace=True), []), column)
    ]
    best = None
    for header in found:
        follows = best and best.line < header.line and not re.search(r"\w", "".join(lines[best.line + 1 : header.line]))
        if not best or header[:3] > best[:3] or (follows and header[:2] == best[:2]):
            best = header
    return best


def _add_vggsound_header(lines: list[str]) -> bool:
    """That file is published with none."""
    for number, line in enumerate(lines):
        if row := _VGGSOUND_ROW.match(line):
            lines.insert(number, f"clip{row[1]}caption\n")
            return True
    return False


def from_table(text: str, column: str | None, is_sheet: bool = False) -> Iterator[Caption]:
    lines = list(itertools.islice(below := io.StringIO(text, newline=""), _TOP_LINES))
    added = not _find_header(lines, column) and _add_vggsound_header(lines)
    if not (header := _find_header(lines, column)):
        rows = [next(csv.reader([line], delimiter=separator), []) for line in lines[:5] for separator in _SEPARATORS]
        raise unclear(max(rows, key=len)) if text.strip() else PlancriticError("it is empty")
    _, _, width, above, separator, names = header
    places = prompt_places(names, column)
    if len({names[place].strip().casefold() for place in places}) < len(places):
        raise PlancriticError(f"it has two columns named {names[places[0]]!r}")
    # A single column needs no quotes around its commas, and people leave them out.
    separator = separator if width > 1 or is_sheet else "\0"
    reader = csv.reader(
        itertools.chain(lines[above + 1 :], below), delimiter=separator, skipinitialspace=True, strict=True
    )
    for row in reader:
        line = f"{'row' if is_sheet else 'line'} {reader.line_num + 1 + above - added}"
        row = row[:width] if is_sheet else row  # There a cell beyond the header is a note, not the rest of a prompt.
        if any(cell.strip() for cell in row[width:]):
            raise PlancriticError(f"{line} has more cells than the header; quote a prompt that holds '{separator}'")
        cells = row + [""] * (width - len(row))
        if any(cell.strip() for cell in row) and not any(cells[place].strip() for place in places):
            raise PlancriticError(f"{line} has no prompt")
        if fault := next((cells[place] for place in places if _ERROR_CELL.fullmatch(cells[place])), None):
            raise PlancriticError(f"{line} has {fault} for its prompt")
        if row != names:
            rest = besides_prompt(names, cells, line)
            yield from (rest._replace(prompt=cells[place]) for place in places)


def from_workbook(content: bytes, column: str | None) -> Iterator[Caption]:
    """From the one visible sheet that has a prompt column."""
    sheets = _sheets_as_csv(content)
    with_prompts = [
        name for name, text in sheets.items() if _find_header(text.split("\n", _TOP_LINES)[:_TOP_LINES], column)
    ]
    if len(with_prompts) > 1:
        raise PlancriticError(f"its sheets {' and '.join(map(repr, with_prompts[:2]))} both have prompts; hide one")
    return from_table(sheets[with_prompts[0]] if with_prompts else next(iter(sheets.values()), ""), column, True)


def _sheets_as_csv(content: bytes) -> dict[str, str]:
    import openpyxl

    try:
        if sum(part.file_size for part in zipfile.ZipFile(io.BytesIO(content)).infolist()) > MOST_FILE_BYTES:
            raise PlancriticError(f"unpacked, it is over the limit of {MOST_FILE_BYTES // 10**6} MB")
        with warnings.catch_warnings(action="ignore"):  # It remarks on styles and such, which do not matter here.
            values, formulas = (
                openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=only) for only in (True, False)
            )
            visible = (sheet for sheet in values.worksheets if sheet.sheet_state == "visible")
            return {sheet.title: _as_csv(sheet, formulas[sheet.title]) for sheet in visible}
    except (zipfile.BadZipFile, LookupError, OSError, SyntaxError, TypeError, ValueError) as error:
        raise PlancriticError("it is damaged, has a password, or is no xlsx workbook") from error


def _as_csv(sheet: Any, formulas: Any) -> str:
    """A line for each row, so that a message can name the row."""
    for view in (sheet, formulas):
        view.reset_dimensions()  # Some programs state a wrong size.
    writer = csv.writer(text := io.StringIO(), quoting=csv.QUOTE_ALL, lineterminator="\n")
    for row, written in zip(sheet.iter_rows(), formulas.iter_rows(), strict=True):
        writer.writerow(map(_cell_text, row, written))
        if text.tell() > MOST_FILE_BYTES:
            raise PlancriticError(f"its cells are over the limit of {MOST_FILE_BYTES // 10**6} MB")
    return text.getvalue()


def _cell_text(cell: Any, written: Any) -> str:
    if cell.value is None:  # A formula that gave empty text is marked as a string.
        return _NO_VALUE * (written.data_type == "f" and cell.data_type == "n")
    return " ".join(str(cell.value).splitlines())
