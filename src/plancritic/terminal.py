"""Showing things in a terminal or a notebook."""

import sys
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import contextmanager


def printable(text: str) -> str:
    """Text with its control characters spelled out, so that a prompt cannot drive the terminal."""
    return "".join(ascii(letter)[1:-1] if unicodedata.category(letter) in ("Cc", "Cs") else letter for letter in text)


def say(message: str) -> None:
    """Tell the user something, on standard error."""
    print(printable(message), file=sys.stderr, flush=True)


@contextmanager
def progress_bar(shown: bool = True, label: str = "Generating") -> Iterator[Callable[[float], None]]:
    """A bar with the time left, on standard error. Gives a function that takes the share done."""
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TimeRemainingColumn

    console = Console(stderr=True)
    columns = (label, BarColumn(), TaskProgressColumn(), TimeRemainingColumn(), "left")
    with Progress(
        *columns,
        console=console,
        transient=True,
        # Results may print above the bar, but never leave a redirected standard output for it.
        redirect_stdout=sys.stdout.isatty(),
        refresh_per_second=4,
        speed_estimate_period=600,
        disable=not (shown and (console.is_terminal or console.is_jupyter)),
    ) as progress:
        task = progress.add_task("", total=1)
        yield lambda share: progress.update(task, completed=share)
