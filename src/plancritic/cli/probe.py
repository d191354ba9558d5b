"""`plancritic probe`."""

from pathlib import Path
from typing import Annotated, Any

from typer import Option

import plancritic
from plancritic import builtin
from plancritic.cli.shared import (
    Device,
    Duration,
    Folder,
    Guidance,
    LlmModel,
    Model,
    Precision,
    Reward,
    SkipMissing,
    Temperature,
    TopK,
    TopP,
    numbers,
)
from plancritic.options import DURATION
from plancritic.terminal import printable


def probe(
    output: Folder,
    model: Model = builtin.NAME,
    reward: Reward = None,
    count: Annotated[int, Option(help="Clips whose number of events is predicted.")] = 1000,
    per_object: Annotated[int, Option(help="Prompts for each of ten objects.")] = 50,
    prefix: Annotated[int, Option(help="The steps whose states are read.")] = 32,
    prefixes: Annotated[int, Option(help="Prefixes whose completions are scored, four to a prompt.")] = 80,
    completions: Annotated[int, Option(help="Of each prefix.")] = 4,
    lengths: Annotated[str, Option(help="Other lengths of prefix, for the spread of scores.")] = "16,64,128",
    real: Annotated[Path | None, Option(help="A folder of recordings, for the control on real audio.")] = None,
    real_prompts: Annotated[Path | None, Option(help="Their captions.")] = None,
    skip_missing: SkipMissing = False,
    llm: Annotated[
        str | None, Option(metavar="URL", help="An OpenAI-compatible API that hears, to count events.")
    ] = None,
    llm_model: LlmModel = None,
    duration: Duration = DURATION,
    seed: int = 0,
    temperature: Temperature = None,
    top_k: TopK = None,
    top_p: TopP = None,
    guidance: Guidance = None,
    device: Device = "auto",
    precision: Precision = "auto",
) -> None:
    """Find out how far a generator plans ahead."""
    given: dict[str, Any] = dict(locals(), lengths=numbers("--lengths", lengths, int))
    print("\n".join(map(printable, [str(output / "report.html"), *plancritic.probe(**given)["verdict"]])))
