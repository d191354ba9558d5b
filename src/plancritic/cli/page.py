"""`plancritic serve` and `votes`."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import plancritic
from plancritic.cli.shared import MODELS, Critic, Device, Precision, Reward
from plancritic.terminal import printable, say


def serve(
    port: int = 7860,
    host: Annotated[str, Option(help="0.0.0.0 lets other machines in, with no password.")] = "127.0.0.1",
    study: Annotated[Path | None, Option(help="An evaluation's folder, to serve as a blind study instead.")] = None,
    model: Annotated[str | None, Option(help=MODELS)] = None,
    reward: Reward = None,
    critic: Critic = None,
    device: Device = "auto",
    precision: Precision = "auto",
) -> None:
    """Start the web page."""
    plancritic.serve(**locals())


def votes(
    study: Annotated[Path, Argument(help="The folder that 'serve --study' was given.")],
    as_json: Annotated[bool, Option("--json", help="Print one JSON object a rate.")] = False,
) -> None:
    """Show a listening study's win rates, with 95% intervals."""
    rates, title = plancritic.votes(study), None
    for rate in rates:
        if as_json:
            print(json.dumps(asdict(rate)))
            continue
        if title != (title := f"{rate.system} against {rate.against}"):
            print(printable(title))
        figures = f"{rate.rate:4.0%} ({rate.low:.0%} to {rate.high:.0%})"
        print(f"  {rate.question:<8} {rate.prompts:<8} {figures:<20} votes: {rate.votes}, listeners: {rate.listeners}")
    if not rates:
        say(f"{study} has no votes yet. Collect some with 'plancritic serve --study'.")
