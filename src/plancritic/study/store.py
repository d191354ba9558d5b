"""A listening study's votes, in SQLite. docs/formats.md describes the table."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from plancritic.errors import PlancriticError

CHOICES = ("left", "tie", "right")
QUESTIONS = ("follows", "natural")
_VERSION = 1
_TABLE = """
create table if not exists votes (
    listener text not null,
    row integer not null,
    left_system text not null,
    right_system text not null,
    follows text not null check (follows in ('left', 'tie', 'right')),
    "natural" text not null check ("natural" in ('left', 'tie', 'right')),
    time text not null default current_timestamp,
    unique (listener, row, left_system, right_system)
)"""


class Vote(NamedTuple):
    listener: str
    row: int
    left: str  # the systems' keys
    right: str
    follows: str
    natural: str


class VoteStore:
    def __init__(self, folder: Path) -> None:
        self._path = folder / "votes.sqlite"

    def prepare(self) -> None:
        """Fails now, not at a listener's first vote, if votes cannot be stored."""
        with self._open() as database:
            database.execute(_TABLE)
            database.execute(f"pragma user_version = {_VERSION}")

    def add(self, vote: Vote) -> None:
        """It is on the disk when this returns. A vote that is sent twice counts once."""
        with self._open() as database:
            database.execute("insert into votes values (?, ?, ?, ?, ?, ?, datetime()) on conflict do nothing", vote)

    def read(self) -> list[Vote]:
        if not self._path.exists():
            return []
        columns = 'listener, row, left_system, right_system, follows, "natural"'
        with self._open() as database:
            return [Vote(*row) for row in database.execute(f"select {columns} from votes")]

    @contextmanager
    def _open(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self._path, timeout=30)) as database, database:
                if database.execute("pragma user_version").fetchone()[0] > _VERSION:
                    raise PlancriticError(f"{self._path} is from a newer release. Upgrade plancritic.")
                yield database
        except sqlite3.Error as error:
            raise PlancriticError(f"Cannot use {self._path}: {error}.") from error
