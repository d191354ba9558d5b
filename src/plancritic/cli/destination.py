"""Names the files that `generate` writes."""

import itertools
import os
from pathlib import Path

from plancritic.audio.files import FORMATS, check_format
from plancritic.clip import check_replaceable, record_path
from plancritic.errors import PlancriticError
from plancritic.files import check_writable, slug, user_path


class Destination:
    """Only a file that the user named is ever replaced; every other name is one that is free.

    `rows` is the number of prompts in a file, or None for a prompt given on the command line.
    """

    def __init__(
        self, output: str, file_format: str | None, sample_rate: int | None, rows: int | None, takes: int
    ) -> None:
        path = user_path(output)
        suffix, asked = path.suffix.lower().removeprefix("."), file_format and file_format.lower().removeprefix(".")
        looks_like_file = suffix in FORMATS or (bool(suffix) and rows is None)
        is_file = looks_like_file and not (os.path.isdir(path) or output.endswith(("/", os.sep)))
        if is_file and rows is not None:
            raise PlancriticError(f"With --prompts, -o must be a folder, not {path}.")
        if is_file and asked not in (None, suffix):
            raise PlancriticError(f"--format {asked} contradicts the name {path}.")
        self._file = path if is_file else None
        self._folder = path.parent if is_file else path
        self._format, self._rows, self._takes = suffix if is_file else asked or "wav", rows, takes
        check_format(self._format, sample_rate)
        check_writable(self._folder, path)
        if is_file and takes == 1:
            check_replaceable(path)

    def path(self, index: int, prompt: str) -> Path:
        if self._file and self._takes == 1:
            return self._file
        row, take = divmod(index, self._takes)
        parts = [f"{row + 1:0{max(len(str(self._rows)), 3)}}"] if self._rows else []
        parts.append(self._file.stem if self._file else slug(prompt))
        parts += [str(take + 1)] if self._takes > 1 else []
        copies = itertools.chain([""], (f"_{copy}" for copy in itertools.count(2)))
        paths = (self._folder / f"{'-'.join(parts)}{copy}.{self._format}" for copy in copies)
        return next(path for path in paths if not (os.path.lexists(path) or os.path.lexists(record_path(path))))
