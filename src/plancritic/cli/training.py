"""`plancritic prompts`, `rollouts`, `train` and `fit`."""

import os
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import plancritic
from plancritic import builtin
from plancritic.cli.shared import (
    Budget,
    Column,
    Device,
    Duration,
    Folder,
    Guidance,
    LlmModel,
    Model,
    Precision,
    Ray,
    Reward,
    Temperature,
    TopK,
    TopP,
    Workers,
    numbers,
)
from plancritic.options import DURATION
from plancritic.terminal import printable

if TYPE_CHECKING:
    from plancritic.critics.folder import CriticConfig

PerPrompt = Annotated[int, Option(help="Rollouts for each prompt.")]


def prompts(
    output: Annotated[Path, Option("--output", "-o", metavar="FILE.jsonl", help="The held-out set goes beside it.")],
    model: Annotated[str, Option(help="The model whose grammar is used.")] = builtin.NAME,
    count: Annotated[int, Option(help="Captions to write, besides those of --captions.")] = 5000,
    events: Annotated[str, Option(help="The shares of captions with 1, 2, 3... events.")] = "1,1,1,1,1",
    grammar: Annotated[str | None, Option(help="builtin, sounds or music; by default the model's.")] = None,
    llm: Annotated[
        str | None, Option(metavar="URL", help="An OpenAI-compatible API to write them. Key: PLANCRITIC_LLM_KEY.")
    ] = None,
    llm_model: LlmModel = None,
    seed_phrases: Annotated[Path | None, Option(help="A file of sounds for the LLM to build on.")] = None,
    captions: Annotated[list[Path] | None, Option(help="A file of real captions to mix in. Repeatable.")] = None,
    column: Column = None,
    exclude: Annotated[list[Path] | None, Option(help="A file of prompts to keep out. Repeatable.")] = None,
    held_out: Annotated[float, Option(help="The share that is kept apart.")] = 0.1,
    seed: int = 0,
) -> None:
    """Write prompts to train a critic on."""
    given: dict[str, Any] = dict(locals(), captions=captions or [], exclude=exclude or [])
    given["events"] = numbers("--events", events, float)
    sets = plancritic.prompts(**given)
    print(printable(f"{output}  {len(sets.training)} prompts, and {len(sets.held_out)} held out beside it"))


def rollouts(
    prompts: Annotated[Path, Option(help="A file of prompts.")],
    output: Folder,
    column: Column = None,
    model: Model = builtin.NAME,
    reward: Reward = None,
    per_prompt: PerPrompt = 8,
    shard_size: Annotated[int | None, Option(help="Rollouts a file, and at most a batch; 512 on a GPU.")] = None,
    duration: Duration = DURATION,
    seed: int = 0,
    temperature: Temperature = None,
    top_k: TopK = None,
    top_p: TopP = None,
    guidance: Guidance = None,
    device: Device = "auto",
    precision: Precision = "auto",
    ray: Ray = None,
    workers: Workers = None,
) -> None:
    """Sample and score clips for each prompt, and store them as Parquet."""
    print(printable(str(plancritic.rollouts(**locals()))))


def train(
    rollouts: Annotated[Path, Argument(help="The folder that 'plancritic rollouts' filled.")],
    output: Folder,
    kind: Annotated[str | None, Option(help="state (the default) or transformer.")] = None,
    paper: Annotated[bool, Option("--paper", help="Start from the paper's critic and settings.")] = False,
    steps: Annotated[int | None, Option(help="By default, a number of passes over the rollouts.")] = None,
    hours: Annotated[float | None, Option(help="Finish sooner, if the steps would take longer.")] = None,
    batch_size: Annotated[int | None, Option(help="Prompts a step, each with all of its rollouts.")] = None,
    learning_rate: float | None = None,
    interval: Annotated[int | None, Option(help="Steps between the values that are trained.")] = None,
    targets: Annotated[str | None, Option(help="gae, or flat for the final reward at every step.")] = None,
    gamma: float | None = None,
    gae_lambda: float | None = None,
    noise: Annotated[float | None, Option(help="On the rewards, in their standard deviations.")] = None,
    between_weight: Annotated[float | None, Option(help="Of the error that a prompt's rollouts share.")] = None,
    layers: Annotated[int | None, Option(help="How many of the generator's a transformer critic copies.")] = None,
    seed: int = 0,
    model: Annotated[str | None, Option(help="Where the rollouts' model is now, if it has moved.")] = None,
    reward: Annotated[str | None, Option(help="The same for their reward.")] = None,
    device: Device = "auto",
) -> None:
    """Train a critic on rollouts. docs/training.md gives the defaults."""
    config = plancritic.train(**locals())
    if os.environ.get("RANK", "0") == "0":  # Under torchrun, one process speaks.
        _report(output, config)


def fit(
    output: Folder,
    model: Model = builtin.NAME,
    reward: Reward = None,
    hours: Annotated[float, Option(help="The time to spend in all.")] = 1.0,
    kind: Annotated[str, Option(help="state or transformer.")] = "state",
    prompts: Annotated[Path | None, Option(help="A file of prompts, all of which are used.")] = None,
    column: Column = None,
    per_prompt: PerPrompt = 8,
    budget: Budget = None,
    duration: Duration = DURATION,
    seed: int = 0,
    temperature: Temperature = None,
    top_k: TopK = None,
    top_p: TopP = None,
    guidance: Guidance = None,
    device: Device = "auto",
    precision: Precision = "auto",
    ray: Ray = None,
    workers: Workers = None,
) -> None:
    """Go from nothing to a critic for a model, and find the search that suits it."""
    _report(output, plancritic.fit(**locals()))


def _report(folder: Path, config: "CriticConfig") -> None:
    print(printable(str(folder)))
    print("\n".join(config.describe()))
