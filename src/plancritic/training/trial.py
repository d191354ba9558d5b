"""A trial of searches and critics on unseen prompts, at one budget, which settles what `auto` means."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from plancritic.critics.folder import ENOUGH_TRIAL_PROMPTS
from plancritic.options import Options
from plancritic.pipeline import Pipeline
from plancritic.search.strategies import DEFAULT_CLIPS, default_search, scale_search


def contenders(frames: int, interval: int) -> list[tuple[str, bool]]:
    """Each search at the default budget, and whether `listen` judges it instead of the trained critic."""
    untrained = [(f"best-of:{DEFAULT_CLIPS}", True), (default_search(frames), True)]
    every = interval * math.ceil(frames / 18 / interval)
    if every >= frames:
        return untrained
    first = interval * max(round(frames / 9 / interval), 1)
    widest = (DEFAULT_CLIPS * frames - 2 * (frames - first)) // first
    trained = [f"beam:16/4@{every},4", f"beam:16/2@{every},4", f"beam:16/4@{2 * every}", f"prune:{widest}@{first},2"]
    return untrained + [(search, False) for search in trained]


def run_trial(
    trained: Pipeline,
    interval: int,
    prompts: Sequence[str],
    options: Options,
    seconds: float,
    show: Callable[[float], None],
) -> dict[str, Any]:
    """A critic's `auto`. Every contender gets the same prompts and seeds, for as long as the time lasts."""
    listening, frames = Pipeline(trained.generator, trained.reward, "listen"), trained.lay_out(options)[0].frames
    field, clips = contenders(frames, interval), options.budget // frames if options.budget else DEFAULT_CLIPS
    rounds: list[list[tuple[float, float]]] = []
    started = time.monotonic()
    for done, prompt in enumerate(prompts, 1):
        rounds.append([])
        for search, listens in field:
            sized = replace(options, search=scale_search(search, frames, clips), seed=done)
            (clip,) = (listening if listens else trained).stream(prompt, sized)
            rounds[-1].append((math.nan if clip.score is None else clip.score, clip.seconds))
        spent = time.monotonic() - started
        show(max(done / len(prompts), spent / seconds))
        if spent * (done + 1) / done > seconds:
            break
    scores, times = np.array(rounds).T
    winner, gaps = choose_winner(scores, times.mean(1))
    figures = [
        {"search": search, "listen": listens, "score": score, "error": error, "seconds": round(spent, 2)}
        for (search, listens), (score, error), spent in zip(field, gaps, times.mean(1).tolist(), strict=True)
    ]
    return {"search": field[winner][0], "listen": field[winner][1], "prompts": len(rounds), "trial": figures}


def choose_winner(scores: np.ndarray, seconds: np.ndarray) -> tuple[int, list[list[float]]]:
    """From scores [contenders, prompts]: the fastest of those within one standard error of the best.

    Also gives each one's mean score, and the standard error of its gap to the best.
    """
    scores = np.nan_to_num(scores, nan=np.nanmin(scores, initial=0))
    means, count = scores.mean(1), scores.shape[1]
    errors = (scores - scores[means.argmax()]).std(1) / math.sqrt(max(count - 1, 1))
    level = np.flatnonzero(means + errors * (count >= ENOUGH_TRIAL_PROMPTS) >= means.max())
    return int(level[seconds[level].argmin()]), np.stack([means, errors], 1).round(4).tolist()
