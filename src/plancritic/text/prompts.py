"""Prompts, and files of them: text, CSV, TSV, JSON and JSON Lines."""

import csv
import io
import json
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from plancritic.errors import PlancriticError
from plancritic.files import Name, user_path

MOST_CHARACTERS = 2000
MOST_FILE_BYTES = 50_000_000
_COLUMNS = ("prompt", "prompts", "caption", "captions", "text", "description")
_CLIP_COLUMNS = ("clip", "clipid", "youtubeid", "ytid", "videoid", "audioid", "filename", "file", "audio", "path", "id")
_SEPARATORS = ",;\t|"
_VGGSOUND_ROW = re.compile(r'\s*"?[\w-]{11}_\d{6}\.mp4"? *([,;\t|])', re.IGNORECASE)


class Caption(NamedTuple):
    prompt: str
    clip: str | None = None  # the recording that it describes, where the file names one

    @property
    def own_id(self) -> str | None:
        """The clip's id as its file has it."""
        return self.clip and re.sub(r"^.*:(?=\d+$)", "", self.clip)


def check_prompt(prompt: object) -> None:
    if not isinstance(prompt, str):
        raise PlancriticError(f"A prompt must be text, not {type(prompt).__name__}.")
    if not prompt.strip():
        raise PlancriticError("The prompt is empty. Describe a sound, such as 'a dog barks, then rain falls'.")
    if len(prompt) > MOST_CHARACTERS:
        raise PlancriticError(f"The prompt has {len(prompt)} characters; the limit is {MOST_CHARACTERS}.")
    if any("\ud800" <= character <= "\udfff" for character in prompt):
        raise PlancriticError("The prompt is not valid UTF-8.")


def read_prompts(path: Name, column: str | None = None) -> list[str]:
    """A file's prompts, in order. A table's come from `column`, or the one named like a prompt."""
    return [caption.prompt for caption in read_captions(path, column)]


def captions_of(source: Name | Iterable[str], column: str | None = None) -> list[Caption]:
    """From a file's name, or a list of prompts."""
    if isinstance(source, str | os.PathLike):
        return read_captions(source, column)
    if not (captions := [Caption(prompt) for prompt in source]):
        raise PlancriticError("The list of prompts is empty.")
    return captions


def read_captions(name: Name, column: str | None = None) -> list[Caption]:
    path = user_path(name)
    suffix = path.suffix.lower()
    try:
        if suffix in (".xlsx", ".xls", ".ods"):
            raise PlancriticError("it is a spreadsheet; save it as CSV UTF-8")
        with path.open("rb") as file:
            if len(content := file.read(MOST_FILE_BYTES + 1)) > MOST_FILE_BYTES:
                raise PlancriticError(f"it is over the limit of {MOST_FILE_BYTES // 10**6} MB")
        text = content.decode("utf-8-sig")
        if "\0" in text:
            raise UnicodeError
        if suffix in (".csv", ".tsv"):
            cells = _from_table(text, column)
        elif suffix in (".json", ".jsonl", ".ndjson"):
            cells = _from_json(text, column, one_a_line=suffix != ".json")
        elif column:
            raise PlancriticError("only CSV, TSV and JSON files have columns")
        else:
            cells = map(Caption, text.splitlines())
        # A clip's number means nothing outside its own file.
        named = ((cell, f"{path.name}:{clip}" if clip and clip.isdecimal() else clip) for cell, clip in cells)
        tidy = (Caption(cell.replace("\N{NO-BREAK SPACE}", " ").strip(), clip) for cell, clip in named)
        if not (captions := [caption for caption in tidy if caption.prompt]):
            raise PlancriticError("it holds no prompts")
    except OSError as error:
        raise PlancriticError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeError as error:
        raise PlancriticError(f"Cannot read {path}: it is not UTF-8 text; save it as UTF-8.") from error
    except csv.Error as error:
        raise PlancriticError(f"Cannot read {path}: a quotation mark is stray or never closed.") from error
    except (PlancriticError, RecursionError) as error:
        raise PlancriticError(f"Cannot read {path}: {error}.") from error
    return captions


def _matches(names: list[str], column: str | None) -> list[int]:
    """Where the prompts may be: in the best of the usual columns, unless one is asked for."""
    # Clotho numbers its columns, caption_1 to caption_5.
    numbered = [index for index, name in enumerate(names) if re.fullmatch(r"caption[_ ]?\d+", name.strip().casefold())]
    return _named(names, [column.strip().casefold()]) if column else _named(names, _COLUMNS) or numbered


def _named(names: list[str], choices: Sequence[str]) -> list[int]:
    tidy = [name.strip().casefold() for name in names]
    wanted = next((name for name in choices if name in tidy), None)
    return [index for index, name in enumerate(tidy) if name == wanted]


def _clip_places(names: list[str]) -> list[int]:
    return _named([re.sub(r"[ _-]", "", name) for name in names], _CLIP_COLUMNS)


def _unclear(names: list[str]) -> PlancriticError:
    listed = ", ".join(repr(name) for name in names[:20])
    return PlancriticError(f"its prompt column is unclear; name one of {listed} with --column")


def _headers(lines: list[str], column: str | None) -> list[tuple[int, int, str, list[str]]]:
    """The rows that name the column, whatever the separator and whatever lies above."""
    return [
        (len(names), -number, separator, names)
        for number, line in enumerate(lines[:20])
        for separator in _SEPARATORS
        if _matches(names := next(csv.reader([line], delimiter=separator, skipinitialspace=True), []), column)
    ]


def _add_vggsound_header(lines: list[str]) -> bool:
    """That file is published with none."""
    for number, line in enumerate(lines[:20]):
        if row := _VGGSOUND_ROW.match(line):
            lines.insert(number, f"clip{row[1]}caption\n")
            return True
    return False


def _from_table(text: str, column: str | None) -> Iterator[Caption]:
    lines = io.StringIO(text, newline="").readlines()
    added = not _headers(lines, column) and _add_vggsound_header(lines)
    headers = _headers(lines, column)
    if not headers:
        rows = [next(csv.reader([line], delimiter=separator), []) for line in lines[:5] for separator in _SEPARATORS]
        raise _unclear(max(rows, key=len)) if text.strip() else PlancriticError("it is empty")
    width, above, separator, names = max(headers, key=lambda header: header[:2])
    places, clip_places = _matches(names, column), _clip_places(names)
    if len({names[place].strip().casefold() for place in places}) < len(places):
        raise PlancriticError(f"it has two columns named {names[places[0]]!r}")
    # A single column needs no quotes around its commas, and people leave them out.
    separator = separator if width > 1 else "\0"
    reader = csv.reader(lines[1 - above :], delimiter=separator, skipinitialspace=True, strict=True)
    for row in reader:
        line = reader.line_num + 1 - above - added
        if any(cell.strip() for cell in row[width:]):
            raise PlancriticError(
                f"line {line} has more cells than the header; quote a prompt that holds '{separator}'"
            )
        cells = row + [""] * (width - len(row))
        if any(cell.strip() for cell in row) and not any(cells[place].strip() for place in places):
            raise PlancriticError(f"line {line} has no prompt")
        if row != names:
            yield from (Caption(cells[place], _clip(cells, clip_places)) for place in places)


def _clip(values: Sequence[Any], places: list[int]) -> str | None:
    return str(values[places[0]]).strip() or None if places and values[places[0]] is not None else None


def _from_json(text: str, column: str | None, one_a_line: bool) -> Iterator[Caption]:
    items: list[Any] = []
    for number, part in enumerate(io.StringIO(text, newline=None) if one_a_line else [text]):
        try:
            items += [json.loads(part)] if part.strip() else []
        except json.JSONDecodeError as error:
            raise PlancriticError(f"line {number + error.lineno} is not JSON ({error.msg})") from error
    for number, item in enumerate(items, 1):
        yield from _json_prompts(item, column, number)


def _json_prompts(item: Any, column: str | None, number: int) -> Iterator[Caption]:
    if isinstance(item, str) and item.strip():
        yield Caption(item)
    elif isinstance(item, list):
        for position, entry in enumerate(item, 1):
            yield from _json_prompts(entry, column, position)
    elif isinstance(item, dict) and item:
        names, values = list(item), list(item.values())
        if not (places := _matches(names, column)) or len({names[p].strip().casefold() for p in places}) < len(places):
            raise _unclear(names)
        clip = _clip(values, _clip_places(names))
        for place in places:
            yield from (Caption(prompt, own or clip) for prompt, own in _json_prompts(values[place], column, number))
    else:
        raise PlancriticError(f"entry {number} has no prompt")
