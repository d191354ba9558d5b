"""`fit()`: prompts, rollouts, training and the trial of searches, in order and within a given time."""

import os
import random
import shutil
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from plancritic import builtin
from plancritic.critics.folder import CriticConfig
from plancritic.errors import PlancriticError
from plancritic.files import Format, Name, claim, user_path, write_whole
from plancritic.fingerprint import fingerprint, prompt_key
from plancritic.options import Options, check_number
from plancritic.pipeline import Pipeline
from plancritic.search.strategies import DEFAULT_CLIPS, MOST_ROWS
from plancritic.terminal import progress_bar, say
from plancritic.text.prompts import prompts_of
from plancritic.training import synthesis
from plancritic.training.collection import fill_store, open_collector, usable_prompts
from plancritic.training.collector import Collecting, Collector, Source
from plancritic.training.processes import Processes
from plancritic.training.settings import choose_settings
from plancritic.training.trainer import train_critic
from plancritic.training.trial import run_trial

_FORMAT = Format("plancritic-fit", 1)
_PLAN = "fit.json"
_ROLLOUTS, _TRAINING, _TRIAL = 0.6, 0.2, 0.2  # shares of the time
_FEWEST_PROMPTS, _MOST_PROMPTS, _MOST_TRIAL_PROMPTS = 4, 50_000, 200
_CONTENDERS = 6


def fit(
    output: Name,
    *,
    model: Name = builtin.NAME,
    reward: Name | None = None,
    hours: float = 1.0,
    kind: str = "state",
    prompts: Name | Iterable[str] | None = None,
    column: str | None = None,
    per_prompt: int = 8,
    budget: int | None = None,
    duration: float = Options.duration,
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
    settings = choose_settings(kind, hours=hours * _TRAINING, seed=seed)
    options = Options(
        budget=budget, duration=duration, temperature=temperature, top_k=top_k, top_p=top_p, guidance=guidance
    )
    source = Source.of(model, reward, device, precision, options)
    given = None if prompts is None else prompts_of(prompts, column)
    asked = {"hours": hours, "kind": kind, "per_prompt": per_prompt, "seed": settings.seed, "budget": options.budget}
    asked["prompts"] = given and fingerprint(f"{prompt!r}".encode() for prompt in given)
    folder, tell = user_path(output), say if progress else lambda _: None
    with claim(folder):
        plan = _earlier_plan(folder, asked)
        with open_collector(source, ray, workers) as collector:
            if plan is None:
                plan = {"asked": asked} | _plan(folder, collector, source, given, asked, tell)
                write_whole({folder / _PLAN: _FORMAT.encode(plan)})
            store = fill_store(folder / "rollouts", collector, plan["training"], per_prompt, settings.seed, progress)
        pipeline = (collector if isinstance(collector, Collector) else Collector(source)).pipeline
        job, _ = pipeline.lay_out(source.options)
        config = train_critic(job, store, folder, settings, Processes(job.generator.backend.device), progress)
        if config.auto is None:
            trained = Pipeline(pipeline.generator, pipeline.reward, os.fspath(folder.absolute()))
            with progress_bar(progress, "Trial") as show:
                auto = run_trial(trained, config.interval, plan["held_out"], options, 3600 * hours * _TRIAL, show)
            write_whole((config := replace(config, auto=auto)).files(folder))
    return config


def _earlier_plan(folder: Path, asked: dict[str, Any]) -> dict[str, Any] | None:
    if not (folder / _PLAN).exists():
        if any(folder.glob("[!.]*")):
            raise PlancriticError(f"{folder} is in use. Choose an empty or a new folder.")
        return None
    plan = _FORMAT.read(folder / _PLAN)
    changed = [
        "other prompts" if name == "prompts" else f"{name} {plan['asked'][name]}, not {value}"
        for name, value in asked.items()
        if plan["asked"][name] != value
    ]
    if changed:
        raise PlancriticError(
            f"The fit in {folder} was begun with {'; '.join(changed)}. Repeat its settings, or choose another folder."
        )
    return plan


def _plan(
    folder: Path,
    collector: Collecting,
    source: Source,
    given: list[str] | None,
    asked: dict[str, Any],
    tell: Callable[[str], None],
) -> dict[str, list[str]]:
    """The prompts to train on and those of the trial: the given ones, or as many as the measured rate allows."""

    def written(count: int) -> list[str]:
        return synthesis.prompts(
            model=source.model, count=count, held_out=0, seed=asked["seed"], progress=False
        ).training

    per_prompt, total = asked["per_prompt"], 3600 * asked["hours"]
    prompts = usable_prompts(collector, given or written(64))
    seconds, size = collector.measure(prompts, per_prompt)
    if not given:
        count = min(max(int(total * _ROLLOUTS / (seconds * per_prompt)), _FEWEST_PROMPTS), _MOST_PROMPTS)
        prompts = usable_prompts(collector, written(count + min(max(count // 9, 1), _MOST_TRIAL_PROMPTS)))
    prompts = list({prompt_key(prompt): prompt for prompt in prompts}.values())
    if len(prompts) < 3:
        raise PlancriticError("A fit needs at least 3 different prompts: to train, to validate and for the trial.")
    random.Random(asked["seed"]).shuffle(prompts)
    held = min(max(len(prompts) // 10, 1), _MOST_TRIAL_PROMPTS)
    rollouts, free = (len(prompts) - held) * per_prompt, shutil.disk_usage(folder).free
    if rollouts * size > free:
        raise PlancriticError(
            f"The rollouts need {rollouts * size / 1e9:.1f} GB in {folder}; {free / 1e9:.1f} GB is free."
        )
    one_round = _CONTENDERS * DEFAULT_CLIPS * seconds * (asked["budget"] is None)
    times = [rollouts * seconds, total * _TRAINING, max(total * _TRIAL, one_round)]
    tell(
        f"A rollout takes {seconds:.3g} s here. {len(prompts) - held} prompts of {per_prompt} rollouts will take about "
        f"{_span(times[0])} and {rollouts * size / 1e6:,.0f} MB; training up to {_span(times[1])}; "
        f"the trial up to {_span(times[2])}. In all: about {_span(sum(times))}."
    )
    return {"training": prompts[held:], "held_out": prompts[:held]}


def _span(seconds: float) -> str:
    return (
        f"{seconds:.0f} s"
        if seconds < 90
        else f"{seconds / 60:.0f} min"
        if seconds < 5400
        else f"{seconds / 3600:.1f} h"
    )
