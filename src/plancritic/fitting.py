"""`fit()`: prompts, rollouts, training and the trial of searches, in order and within a given time."""

import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from plancritic import builtin
from plancritic.critics.folder import CriticConfig
from plancritic.files import Name, check_unused, claim, user_path, write_whole
from plancritic.fingerprint import fingerprint
from plancritic.formats import Format
from plancritic.generators.find import Model
from plancritic.options import DURATION, Options, check_number, check_unchanged
from plancritic.pipeline import Pipeline
from plancritic.rewards.find import AnyReward
from plancritic.search.strategies import MOST_ROWS
from plancritic.terminal import progress_bar, say
from plancritic.text.prompts import captions_of
from plancritic.training.collection import fill_store, open_collector
from plancritic.training.collector import Collector, Source
from plancritic.training.processes import Processes
from plancritic.training.settings import choose_settings
from plancritic.training.sizing import TRAINING, TRIAL, Request, size_fit
from plancritic.training.trainer import train_critic
from plancritic.training.trial import run_trial, whole_clips
from plancritic.training.workers import Here

_FORMAT = Format("plancritic-fit", 1)
_PLAN = "fit.json"


def fit(
    output: Name,
    *,
    model: Model = builtin.NAME,
    reward: AnyReward | None = None,
    hours: float = 1.0,
    kind: str = "state",
    prompts: Name | Iterable[str] | None = None,
    column: str | None = None,
    per_prompt: int = 8,
    budget: int | None = None,
    duration: float = DURATION,
    seed: int = 0,
    temperature: float | None = None,
    top_k: int | None = None,
    top_p: float | None = None,
    guidance: float | None = None,
    device: str = "auto",
    precision: str = "auto",
    ray: str | None = None,
    workers: int | None = None,
    progress: bool = True,
) -> CriticConfig:
    """Train a critic for a model into the folder `output`, and find its best search. A rerun goes on."""
    hours = check_number("hours", hours, float, 0.001, 10_000)
    per_prompt = check_number("per_prompt", per_prompt, int, 2, MOST_ROWS)
    settings = choose_settings(kind, hours=hours * TRAINING, seed=seed)
    options = Options(
        budget=budget, duration=duration, temperature=temperature, top_k=top_k, top_p=top_p, guidance=guidance
    )
    source = Source.of(model, reward, device, precision, options)
    captions = None if prompts is None else captions_of(prompts, column)
    asked = {"hours": hours, "kind": kind, "per_prompt": per_prompt, "seed": settings.seed}
    asked["prompts"] = captions and fingerprint(repr(caption.prompt).encode() for caption in captions)
    with claim(folder := user_path(output), "rollouts", "rollouts/shards", "training"):
        plan = _earlier_plan(folder, asked)
        with open_collector(source, ray, workers) as collector:
            clips = whole_clips(collector.once("facts").frames, options.budget)
            if plan is None:
                request = Request(
                    source.model if isinstance(source.model, str) else None,
                    captions,
                    kind,
                    hours,
                    per_prompt,
                    clips,
                    settings.seed,
                )
                training, held_out, forecast = size_fit(request, collector, folder)
                plan = {"asked": asked, "training": training, "held_out": held_out}
                write_whole({folder / _PLAN: _FORMAT.encode(plan)})
                if progress:
                    say(forecast)
            store = fill_store(folder / "rollouts", collector, plan["training"], per_prompt, settings.seed, progress)
        pipeline = (collector.held if isinstance(collector, Here) else Collector(source)).pipeline
        job, _ = pipeline.lay_out(source.options)
        config = train_critic(job, store, folder, settings, Processes(job.generator.backend.device), progress)
        if config.auto is None:
            trained = Pipeline(pipeline.generator, pipeline.reward, os.fspath(folder.absolute()))
            with progress_bar(progress, "Trial") as show:
                auto = run_trial(trained, config.interval, plan["held_out"], options, 3600 * hours * TRIAL, show)
            write_whole((config := replace(config, auto=auto)).files(folder))
    return config


def _earlier_plan(folder: Path, asked: dict[str, Any]) -> dict[str, Any] | None:
    if not (folder / _PLAN).exists():
        check_unused(folder, "fit")
        return None
    with _FORMAT.unpacking(folder / _PLAN) as plan:
        check_unchanged(f"The fit in {folder}", plan["asked"], asked)
        return {name: plan[name] for name in ("training", "held_out")}
