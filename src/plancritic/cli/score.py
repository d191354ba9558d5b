"""`plancritic score`."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import plancritic
from plancritic.cli.shared import Avoid, Device, Json, Reward, report


def score(
    audio: Annotated[list[Path], Argument(help="Audio files.")],
    prompt: Annotated[str, Option(help="What should be heard.")],
    reward: Reward = None,
    avoid: Avoid = None,
    device: Device = "auto",
    as_json: Json = False,
) -> None:
    """Score audio against a prompt, and say which events are heard, and when."""
    for scored in plancritic.score(audio, prompt, reward=reward, avoid=avoid, device=device):
        report(asdict(scored), [], as_json)
