"""Prompts, and files of them: text, CSV, TSV, xlsx, JSON and JSON Lines."""

import csv
import io
import itertools
import os
from collections.abc import Iterable, Iterator

from plancritic.errors import PlancriticError
from plancritic.files import Name, user_path
from plancritic.limits import MOST_CHARACTERS, MOST_FILE_BYTES
from plancritic.text.columns import Caption
from plancritic.text.prompt_json import from_json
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


def read_captions(name: Name, column: str | None = None, first: int | None = None) -> list[Caption]:
    """All of a file's, or only the `first` so many."""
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
        if not (captions := list(itertools.islice((caption for caption in tidy if caption.prompt), first))):
            raise PlancriticError("it holds no prompts")
    except OSError as error:
        raise PlancriticError(f"Cannot read {path}: {error.strerror}.") from error
    except UnicodeError as error:
        raise PlancriticError(f"Cannot read {path}: it is not UTF-8 text; save it as UTF-8.") from error
    except csv.Error as error:
        too_long = f"a prompt is far over the limit of {MOST_CHARACTERS} characters, or " * ("limit" in str(error))
        raise PlancriticError(f"Cannot read {path}: {too_long}a quotation mark is stray or never closed.") from error
    except (PlancriticError, RecursionError) as error:
        raise PlancriticError(f"Cannot read {path}: {error}.") from error
    return captions


def _from_text(content: bytes, suffix: str, column: str | None) -> Iterator[Caption]:
    if "\0" in (text := content.decode("utf-8-sig")):
        raise UnicodeError
    if suffix in (".csv", ".tsv"):
        return from_table(text, column)
    if suffix in (".json", ".jsonl", ".ndjson"):
        return from_json(text, column, one_a_line=suffix != ".json")
    if column:
        raise PlancriticError("only tables and JSON files have columns")
    lines = itertools.chain.from_iterable(map(str.splitlines, io.StringIO(text, newline="")))
    return (Caption(line, place=f"line {number}") for number, line in enumerate(lines, 1) if line)


def _tidy(caption: Caption, file_name: str) -> Caption:
    # A clip's number means nothing outside its own file.
    clip = f"{file_name}:{caption.clip}" if caption.clip and caption.clip.isdecimal() else caption.clip
    return caption._replace(prompt=caption.prompt.replace("\N{NO-BREAK SPACE}", " ").strip(), clip=clip)
