"""A trial of searches and critics on unseen prompts, at one budget, which settles what `auto` means."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from plancritic.critics.folder import ENOUGH_TRIAL_PROMPTS
from plancritic.errors import PlancriticError
from plancritic.options import Options
from plancritic.pipeline import Pipeline
from plancritic.search.strategies import DEFAULT_CLIPS, default_search, scale_search
from plancritic.terminal import say


@dataclass(frozen=True)
class Contender:
    search: str  # at the default budget
    listen: bool  # whether `listen` judges it, and not the trained critic
    sized: str  # at the trial's budget


def whole_clips(frames: int, budget: int | None) -> int:
    clips = DEFAULT_CLIPS if budget is None else budget // frames
    if clips < 2:
        raise PlancriticError(f"A budget counts candidate steps, and a search needs at least {2 * frames}.")
    return clips


def contenders(frames: int, interval: int, clips: int) -> list[Contender]:
    untrained = [f"best-of:{DEFAULT_CLIPS}", default_search(frames)]
    often, ninth = (interval * math.ceil(frames / stages / interval) for stages in (18, 9))
    widest = (DEFAULT_CLIPS * frames - 2 * (frames - ninth)) // ninth
    trained = [f"beam:16/4@{often},8", f"beam:16/8/4@{ninth},4", f"beam:16/8/2@{ninth},4", f"prune:{widest}@{ninth},2"]
    return [Contender(search, True, scale_search(search, frames, clips)) for search in untrained] + [
        Contender(search, False, scale_search(search, frames, clips, interval)) for search in trained if ninth < frames
    ]


def run_trial(
    trained: Pipeline,
    interval: int,
    prompts: Sequence[str],
    options: Options,
    seconds: float,
    show: Callable[[float], None],
) -> dict[str, Any]:
    """A critic's `auto`. Every contender gets the same prompts and seeds, for as long as the time lasts."""
    listening = Pipeline(trained.generator, trained.reward, "listen")
    job, _ = listening.lay_out(replace(options, search="sample"))
    field = contenders(job.frames, interval, whole_clips(job.frames, options.budget))
    field = [contender for contender in field if _fits(listening, replace(options, search=contender.sized))]
    if not field:
        raise PlancriticError("No search fits in memory. Run it again with a smaller --budget.")
    rounds: list[list[tuple[float, float]]] = []
    started = time.monotonic()
    for done, prompt in enumerate(prompts, 1):
        rounds.append([])
        for contender in field:
            pipeline = listening if contender.listen else trained
            (clip,) = pipeline.stream(prompt, replace(options, search=contender.sized, seed=done))
            rounds[-1].append((math.nan if clip.score is None else clip.score, clip.seconds))
        spent = time.monotonic() - started
        show(max(done / len(prompts), spent / seconds))
        if spent * (done + 1) / done > seconds:
            break
    scores, times = np.array(rounds).T
    winner, gaps = choose_winner(scores, times.mean(1))
    figures = [
        {"search": one.search, "listen": one.listen, "score": score, "error": error, "seconds": round(spent, 2)}
        for one, (score, error), spent in zip(field, gaps, times.mean(1).tolist(), strict=True)
    ]
    return {"search": field[winner].search, "listen": field[winner].listen, "prompts": len(rounds), "trial": figures}


def _fits(pipeline: Pipeline, options: Options) -> bool:
    try:
        pipeline.lay_out(options)
    except PlancriticError as error:
        say(f"Left out of the trial: {error}")
        return False
    return True


def choose_winner(scores: np.ndarray, seconds: np.ndarray) -> tuple[int, list[list[float]]]:
    """From scores [contenders, prompts]: the fastest of those within one standard error of the best.

    Also gives each one's mean score, and the standard error of its gap to the best.
    """
    scores = np.nan_to_num(scores, nan=np.nanmin(scores, initial=0))
    means, count = scores.mean(1), scores.shape[1]
    errors = (scores - scores[means.argmax()]).std(1) / math.sqrt(max(count - 1, 1))
    level = np.flatnonzero(means + errors * (count >= ENOUGH_TRIAL_PROMPTS) >= means.max())
    return int(level[seconds[level].argmin()]), np.stack([means, errors], 1).round(4).tolist()
