"""Sizes a fit to its hours from a measured rate, and says what it will take."""

import random
import shutil
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from plancritic.errors import PlancriticError
from plancritic.text.columns import Caption
from plancritic.training import synthesis
from plancritic.training.holdout import distinct, hold_out
from plancritic.training.screening import usable_prompts
from plancritic.training.workers import Workers

ROLLOUTS, TRAINING, TRIAL = 0.6, 0.2, 0.2  # shares of the time
_FEWEST_PROMPTS, _MOST_PROMPTS, _MOST_TRIAL_PROMPTS = 4, 50_000, 200
_CONTENDERS = 6


@dataclass(frozen=True)
class Request:
    model: str | None  # whose grammar is used; a generator that is passed as an object has none
    captions: list[Caption] | None
    kind: str
    hours: float
    per_prompt: int
    clips: int  # the trial's budget
    seed: int


def size_fit(request: Request, collector: Workers, folder: Path) -> tuple[list[str], list[str], str]:
    """The prompts to train on, those of the trial, and the forecast in words."""

    def usable(count: int) -> list[Caption]:
        captions = request.captions or _written(request, count)
        accepted = set(usable_prompts([caption.prompt for caption in captions], partial(collector.once, "refusals")))
        return distinct(caption for caption in captions if caption.prompt in accepted)

    captions, total = usable(64), 3600 * request.hours
    collector.once("check_kind", request.kind, captions[0].prompt)
    alone, size = collector.once("measure", [caption.prompt for caption in captions], request.per_prompt)
    seconds = alone / collector.workers
    if not request.captions:
        count = min(max(int(total * ROLLOUTS / (seconds * request.per_prompt)), _FEWEST_PROMPTS), _MOST_PROMPTS)
        captions = usable(count + _trial_prompts(count))
    training, held = hold_out(captions, _trial_prompts(len(captions)), random.Random(request.seed))
    if len(training) < 2:
        raise PlancriticError("A fit needs at least 3 different prompts: to train, to validate and for the trial.")
    rollouts, free = len(training) * request.per_prompt, shutil.disk_usage(folder).free
    if rollouts * size > free:
        raise PlancriticError(f"The rollouts need {rollouts * size / 1e9:.1f} GB, and {free / 1e9:.1f} GB is free.")
    times = [rollouts * seconds, total * TRAINING, max(total * TRIAL, _CONTENDERS * request.clips * alone)]
    forecast = (
        f"A rollout takes {seconds:.3g} s here. {len(training)} prompts of {request.per_prompt} rollouts will take "
        f"about {_span(times[0])} and {rollouts * size / 1e6:,.1f} MB; training up to {_span(times[1])}; "
        f"the trial up to {_span(times[2])}. In all: about {_span(sum(times))}."
    )
    return [caption.prompt for caption in training], [caption.prompt for caption in held], forecast


def _written(request: Request, count: int) -> list[Caption]:
    grammar: dict[str, Any] = {"model": request.model} if request.model else {"grammar": "sounds"}
    sets = synthesis.prompts(**grammar, count=count, held_out=0, seed=request.seed, progress=False)
    return [Caption(prompt) for prompt in sets.training]


def _trial_prompts(count: int) -> int:
    return min(max(count // 10, 1), _MOST_TRIAL_PROMPTS)


def _span(seconds: float) -> str:
    if seconds < 90:
        return f"{seconds:.0f} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
