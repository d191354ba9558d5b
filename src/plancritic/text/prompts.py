"""Prompts, and files of them: text, CSV, TSV, xlsx, JSON and JSON Lines."""

import csv
import io
import json
import os
from collections.abc import Iterable, Iterator
from typing import Any

from plancritic.errors import PlancriticError
from plancritic.files import Name, user_path
from plancritic.limits import MOST_CHARACTERS, MOST_FILE_BYTES
from plancritic.text.columns import Caption, besides_prompt, prompt_places, unclear
from plancritic.text.prompt_tables import from_table, from_workbook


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
        if suffix in (".xls", ".ods", ".numbers"):
            raise PlancriticError("save it as xlsx, or as CSV UTF-8")
        with path.open("rb") as file:
            if len(content := file.read(MOST_FILE_BYTES + 1)) > MOST_FILE_BYTES:
                raise PlancriticError(f"it is over the limit of {MOST_FILE_BYTES // 10**6} MB")
        cells = from_workbook(content, column) if suffix in (".xlsx", ".xlsm") else _from_text(content, suffix, column)
        tidy = (_tidy(caption, path.name) for caption in cells)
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


def _from_text(content: bytes, suffix: str, column: str | None) -> Iterator[Caption]:
    if "\0" in (text := content.decode("utf-8-sig")):
        raise UnicodeError
    if suffix in (".csv", ".tsv"):
        return from_table(text, column)
    if suffix in (".json", ".jsonl", ".ndjson"):
        return _from_json(text, column, one_a_line=suffix != ".json")
    if column:
        raise PlancriticError("only tables and JSON files have columns")
    return (Caption(line, place=f"line {number}") for number, line in enumerate(text.splitlines(), 1) if line)


def _tidy(caption: Caption, file_name: str) -> Caption:
    # A clip's number means nothing outside its own file.
    clip = f"{file_name}:{caption.clip}" if caption.clip and caption.clip.isdecimal() else caption.clip
    return caption._replace(prompt=caption.prompt.replace("\N{NO-BREAK SPACE}", " ").strip(), clip=clip)


def _from_json(text: str, column: str | None, one_a_line: bool) -> Iterator[Caption]:
    items: list[Any] = []
    for number, part in enumerate(io.StringIO(text, newline=None) if one_a_line else [text]):
        try:
            items += [json.loads(part)] if part.strip() else []
        except json.JSONDecodeError as error:
            raise PlancriticError(f"line {number + error.lineno} is not JSON ({error.msg})") from error
    for number, item in enumerate(items, 1):
        yield from _json_prompts(item, column, number)


def _has_prompt(item: Any, column: str | None) -> bool:
    return isinstance(item, dict) and bool(prompt_places(list(item), column))


def _json_prompts(item: Any, column: str | None, number: int) -> Iterator[Caption]:
    if isinstance(item, str) and item.strip():
        yield Caption(item, place=f"entry {number}")
    elif isinstance(item, list):
        for position, entry in enumerate(item, 1):
            yield from _json_prompts(entry, column, position)
    elif isinstance(item, dict) and item:
        names, values = list(item), list(item.values())
        lists = [place for place, value in enumerate(values) if value and isinstance(value, list)]
        # An object around the list of prompts may describe the set, and `column` then means the entries' key.
        own = [place for place in prompt_places(names, column) if names[place].strip().casefold() != "description"]
        if not own and (wrapped := [place for place in lists if _has_prompt(values[place][0], column)]):
            if len(wrapped) > 1:
                raise unclear(names)
            places = wrapped
        elif not (places := prompt_places(names, column)) or len({names[p].strip().casefold() for p in places}) < len(
            places
        ):
            raise unclear(names)
        outer = besides_prompt(names, values, f"entry {number}")
        for place in places:
            # The name beside a list of prompts is the list's own.
            settings = (
                outer.settings if isinstance(values[place], str) else [s for s in outer.settings if s[0] != "name"]
            )
            for inner in _json_prompts(values[place], column, number):
                merged = tuple((dict(settings) | dict(inner.settings)).items())
                yield inner._replace(clip=inner.clip or outer.clip, settings=merged)
    else:
        raise PlancriticError(f"entry {number} has no prompt")
