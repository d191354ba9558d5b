"""Reads `-o`, and names the files of one prompt's takes."""

import os
from pathlib import Path

from plancritic.audio.files import FORMATS, check_format
from plancritic.clip import check_replaceable, free_path
from plancritic.errors import PlancriticError
from plancritic.file_names import slug
from plancritic.files import check_writable, user_path


class Destination:
    """Only a file that the user named is ever replaced; every other name is one that is free."""

    def __init__(
        self, output: str, file_format: str | None, sample_rate: int | None, is_batch: bool, takes: int
    ) -> None:
        path = user_path(output)
        suffix, asked = path.suffix.lower().removeprefix("."), file_format and file_format.lower().removeprefix(".")
        looks_like_file = suffix in FORMATS or (bool(suffix) and not is_batch)
        is_file = looks_like_file and not (os.path.isdir(path) or output.endswith(("/", os.sep)))
        if is_file and is_batch:
            raise PlancriticError(f"With --prompts, -o must be a folder, not {path}.")
        if is_file and asked not in (None, suffix):
            raise PlancriticError(f"--format {asked} contradicts the name {path}.")
        self._file, self._takes = path if is_file else None, takes
        self.folder, self.format = (path.parent, suffix) if is_file else (path, asked or "wav")
        check_format(self.format, sample_rate)
        check_writable(self.folder, path)
        if is_file and takes == 1:
            check_replaceable(path)

    def path(self, take: int, prompt: str) -> Path:
        if self._file and self._takes == 1:
            return self._file
        stem = self._file.stem if self._file else slug(prompt)
        return free_path(self.folder, stem + f"-{take}" * (self._takes > 1), self.format)
