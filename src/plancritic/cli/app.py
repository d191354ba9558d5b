"""The `plancritic` command."""

import sys
from importlib.metadata import version
from typing import Annotated

import typer

import plancritic
from plancritic.cli.evaluate import evaluate
from plancritic.cli.generate import generate
from plancritic.cli.page import serve, votes
from plancritic.cli.probe import probe
from plancritic.cli.score import score
from plancritic.cli.training import fit, prompts, rollouts, train
from plancritic.errors import PlancriticError
from plancritic.terminal import say

app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
for command in (generate, score, fit, prompts, rollouts, train, evaluate, probe, serve, votes):
    app.command()(command)


@app.command()
def sounds() -> None:
    """List the sounds that the built-in model knows."""
    print("\n".join(plancritic.sounds()))


def _show_version(asked: bool) -> None:
    if asked:
        print(version("plancritic"))
        raise typer.Exit


@app.callback()
def _root(
    _: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Make text-to-audio models follow their prompts."""


def main() -> None:
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    try:
        app(prog_name="plancritic")
    except PlancriticError as error:
        say(f"plancritic: {error}")
        sys.exit(2)
