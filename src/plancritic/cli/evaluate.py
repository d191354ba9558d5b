"""`plancritic evaluate`."""

from pathlib import Path
from typing import Annotated

from typer import Option

import plancritic
from plancritic.cli.shared import (
    MODELS,
    Budget,
    Column,
    Device,
    Folder,
    Guidance,
    LlmModel,
    Precision,
    Ray,
    Reward,
    Select,
    SkipMissing,
    Temperature,
    TopK,
    TopP,
    Workers,
)
from plancritic.evaluation.wording import summary_lines
from plancritic.options import DURATION, Options
from plancritic.terminal import printable

Weights = Annotated[str | None, Option(help="Its weights, for --reference: download (the default), a file, or none.")]


def evaluate(
    prompts: Annotated[Path, Option(help="A file of prompts; of a clip's captions, the first is used.")],
    output: Folder,
    search: Annotated[list[str] | None, Option(help="Repeatable; by default sample, best-of:16 and auto.")] = None,
    critic: Annotated[list[str] | None, Option(help="Repeatable; each search runs with each.")] = None,
    audio: Annotated[list[Path] | None, Option(help="A folder of another system's clips. Repeatable.")] = None,
    model: Annotated[str | None, Option(help=MODELS)] = None,
    reward: Reward = None,
    judge: Annotated[str | None, Option(help="A second scorer, named as a reward is, that no search uses.")] = None,
    reference: Annotated[Path | None, Option(help="A folder of real audio, for FAD, FD, IS and KL.")] = None,
    vggish: Weights = None,
    cnn14: Weights = None,
    baseline: Annotated[str | None, Option(help="The system that others are compared with; else the first.")] = None,
    skip_missing: SkipMissing = False,
    column: Column = None,
    first: Annotated[int | None, Option(help="Use only this many prompts.")] = None,
    llm: Annotated[str | None, Option(metavar="URL", help="An OpenAI-compatible API to count events.")] = None,
    llm_model: LlmModel = None,
    seed: int = 0,
    budget: Budget = None,
    select: Select = Options.select,
    duration: Annotated[float | None, Option(help=f"Seconds; by default {DURATION}.")] = None,
    temperature: Temperature = None,
    top_k: TopK = None,
    top_p: TopP = None,
    guidance: Guidance = None,
    device: Device = "auto",
    precision: Precision = "auto",
    ray: Ray = None,
    workers: Workers = None,
) -> None:
    """Compare searches, critics and folders of audio on the same prompts, in one report."""
    results = plancritic.evaluate(**locals())
    print("\n".join(map(printable, [str(output / "report.html"), *summary_lines(results)])))
