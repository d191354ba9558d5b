"""The errors that users see."""

from collections.abc import Iterator
from contextlib import contextmanager


class PlancriticError(Exception):
    """Something the user can put right. The message says what, in plain words."""


@contextmanager
def naming(place: str) -> Iterator[None]:
    """Says where in the user's input a mistake lies."""
    try:
        yield
    except PlancriticError as error:
        raise PlancriticError(f"{place}: {error}") from None
