"""`plancritic generate`."""

import os
from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import plancritic
from plancritic import builtin
from plancritic.cli.shared import (
    MODELS,
    Avoid,
    Budget,
    Column,
    Critic,
    Device,
    Guidance,
    Json,
    Precision,
    Reward,
    Select,
    Temperature,
    TopK,
    TopP,
    report,
)
from plancritic.errors import PlancriticError
from plancritic.files import user_path
from plancritic.options import DURATION, Options
from plancritic.plugins import is_code, stored_name
from plancritic.terminal import progress_bar, say
from plancritic.text.prompts import check_prompt


def generate(
    prompt: Annotated[str | None, Argument(help="What should be heard.")] = None,
    prompts: Annotated[Path | None, Option(help="A file of prompts: txt, csv, tsv, xlsx, json or jsonl.")] = None,
    column: Column = None,
    output: Annotated[str, Option("--output", "-o", metavar="PATH", help="An audio file, or a folder.")] = ".",
    file_format: Annotated[str | None, Option("--format", help="For a folder: wav, flac, ogg or mp3.")] = None,
    model: Annotated[str | None, Option(help=MODELS)] = None,
    reward: Reward = None,
    critic: Critic = None,
    search: Annotated[
        str,
        Option(
            help="auto, sample, best-of:16, paper, prune:128@32,16@64,2, beam:16/4@32, "
            "beam:16/8/4@32,2, importance:16@32 or tree."
        ),
    ] = Options.search,
    budget: Budget = None,
    select: Select = Options.select,
    duration: Annotated[float | None, Option(help=f"Seconds in all; by default {DURATION}, after any opening.")] = None,
    continue_from: Annotated[
        Path | None,
        Option("--continue", "--continue-from", help="An audio file to go on from, or a clip's record to extend."),
    ] = None,
    avoid: Avoid = None,
    seed: Annotated[int | None, Option(help="The first clip's; by default one is drawn and recorded.")] = None,
    takes: Annotated[int, Option(help="Clips for each prompt.")] = Options.takes,
    temperature: Temperature = None,
    top_k: TopK = None,
    top_p: TopP = None,
    guidance: Guidance = None,
    sample_rate: Annotated[int | None, Option(help="In Hz; by default the model's.")] = None,
    normalize: Annotated[str, Option(help="loudness, peak or none.")] = Options.normalize,
    plot: Annotated[bool, Option("--plot", help="Draw the search, as CLIP.search.png beside the clip.")] = False,
    device: Device = "auto",
    precision: Precision = "auto",
    as_json: Json = False,
) -> None:
    """Make a clip for a prompt, or for each prompt in a file."""
    from plancritic.cli.destination import Destination
    from plancritic.clip import read_take

    if continue_from and not user_path(continue_from).exists():
        raise PlancriticError(f"There is no file {continue_from}.")
    if take := continue_from and read_take(continue_from):
        prompt = take.prompt if prompt is None and prompts is None else prompt
        model = model or _model_of(take.model, continue_from)
    if (prompt is None) == (prompts is None):
        raise PlancriticError("Give either a prompt, in quotes, or --prompts FILE.")
    if prompt is not None:
        check_prompt(prompt)
    options = Options(
        search=search,
        budget=budget,
        select=select,
        duration=duration,
        seed=seed,
        takes=takes,
        temperature=temperature,
        top_k=top_k,
        top_p=top_p,
        guidance=guidance,
        sample_rate=sample_rate,
        normalize=normalize,
        avoid=avoid or (),
        continue_from=continue_from,
    )
    destination = Destination(output, file_format, sample_rate, prompts is not None, takes)
    batch = prompts and plancritic.Batch(
        prompts, destination.folder, options, column=column, file_format=destination.format, plot=plot
    )
    pipeline = plancritic.load(model, reward=reward, critic=critic, device=device, precision=precision)
    with progress_bar() as show:
        if batch:
            _report_all(batch.run(pipeline, show), as_json)
        else:
            clips = enumerate(pipeline.stream(str(prompt), options, show), 1)
            saved = (
                {"audio": str(clip.save(destination.path(n, clip.prompt), plot))} | clip.summary() for n, clip in clips
            )
            _report_all(saved, as_json)


def _report_all(clips: Generator[dict[str, Any], None, None], as_json: bool) -> None:
    said: set[str] = set()
    with closing(clips):
        for clip in clips:
            cost = [f"{clip['tokens']} tokens", f"{clip['seconds']:.1f} s"]
            report(clip, [f"seed {clip['seed']}", clip["search"], f"critic {clip['critic']}", *cost], as_json)
            for note in (note for note in clip["notes"] if note not in said):
                say(note)
                said.add(note)


def _model_of(recorded: str, record: Path) -> str:
    """A record names a folder as it was typed, which may have been from the record's own folder or one above."""
    stored_name(recorded, is_code(recorded), str(record), "model")
    if recorded == builtin.NAME or os.path.exists(recorded):
        return recorded
    places = (folder / recorded for folder in user_path(record).resolve().parents)
    return next((str(place) for place in places if place.exists()), recorded)
