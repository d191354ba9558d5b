"""Reads a `--search`, and lays it out as the stages that the one loop runs."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import pairwise

from plancritic.errors import PlancriticError

MOST_ROWS = 4096
DEFAULT_CLIPS = 16  # the default budget, in whole clips
DEFAULT_TAU = 0.02
_FORMS = "auto, sample, best-of:16, paper, prune:128@32,16@64,2, beam:16/4@32, importance:16@32 or tree"
_PRESETS = {"sample": "best-of:1", "paper": "prune:128@32,2"}
_N = r"([1-9][0-9]{0,8})"
_STAGES = {"auto": 9, "tree": 4}
_SHORTEST_STAGE = 16


@dataclass(frozen=True)
class Stage:
    """`rows` candidates advance to step `end`. The next stage's rows then descend from the best
    `keep` of them or, given a `tau`, from a draw in proportion to exp(gain in value / tau).
    At the last stage, the reward chooses among the critic's best `keep`."""

    rows: int
    end: int
    keep: int
    tau: float | None = None
    listens: bool = False  # whether `listen` judges this stage, in place of the critic


@dataclass(frozen=True)
class Plan:
    name: str  # as a `--search` that lays out the same stages
    stages: tuple[Stage, ...]
    is_auto: bool = False

    @property
    def needs_critic(self) -> bool:
        return len(self.stages) > 1 or self.stages[0].keep < self.stages[0].rows

    def chosen_by_critic(self) -> "Plan":
        """The same, with the critic in place of the reward to pick among the completed clips."""
        *stages, last = self.stages[:-1] if self.stages[-1].listens else self.stages
        return replace(self, stages=(*stages, replace(last, keep=1)))

    @property
    def tokens(self) -> int:
        """Candidate steps for one prompt."""
        starts = [0, *(stage.end for stage in self.stages)]
        return sum(stage.rows * (stage.end - start) for stage, start in zip(self.stages, starts, strict=False))


def check_search(search: str) -> None:
    """Refuse a malformed search, before the clip's length is known."""
    if _tidy(search) not in _STAGES:
        _lay_out(_tidy(search), steps=1)


def plan_search(
    search: str,
    frames: int,
    extra_steps: int,
    budget: int | None = None,
    auto: str | None = None,
    interval: int = 1,
    window: int | None = None,
) -> Plan:
    """The budget sizes `auto` and `tree`, and caps the others. A delay's extra steps come on top.

    A trained critic may say what `auto` is at the default budget, and can judge only every `interval` steps.
    Given the generator's `window`, `auto` cuts as often in each window of a longer clip as in a clip of that length.
    """
    name, clips = _tidy(search), DEFAULT_CLIPS if budget is None else budget // frames
    if (is_auto := name == "auto") and auto:
        name = scale_search(auto, frames, clips, interval)
    elif name in _STAGES:
        name = default_search(min(frames, window) if window and is_auto else frames, clips, interval, _STAGES[name])
    plan = Plan(name, tuple(_lay_out(name, frames + extra_steps)), is_auto)
    needed = plan.tokens - next(stage.rows for stage in plan.stages if stage.end == frames + extra_steps) * extra_steps
    if budget is not None and needed > budget:
        raise PlancriticError(f"The search '{name}' takes {needed} candidate steps, over the budget of {budget}.")
    return plan


def _tidy(search: str) -> str:
    return "".join(search.lower().split())


def default_search(frames: int, clips: int = DEFAULT_CLIPS, interval: int = 1, stages: int = _STAGES["auto"]) -> str:
    """For a budget of so many whole clips."""
    if clips < 2:
        return "sample"
    every = max(math.ceil(frames / stages), _SHORTEST_STAGE)
    return f"beam:{clips}/{max(clips // 4, 1)}@{interval * math.ceil(every / interval)}"


def scale_search(search: str, frames: int, clips: int, interval: int = 1) -> str:
    """A search that suits the default budget, with its numbers of candidates scaled to another."""
    if clips == DEFAULT_CLIPS:
        return search
    scaled = re.sub(
        r"(?<=[:,])\d+|(?<=/)\d+(?=[/@])", lambda n: str(max(int(n[0]) * clips // DEFAULT_CLIPS, 1)), search
    )
    with suppress(PlancriticError):  # With very few candidates its stages may no longer differ, or fit.
        return plan_search(scaled, frames, 0, clips * frames).name if clips > 1 else "sample"
    return default_search(frames, clips, interval)


def _lay_out(name: str, steps: int) -> list[Stage]:
    spelled = _PRESETS.get(name, name)
    numbers = [int(number) for number in re.findall(r"[0-9]{1,9}", spelled)]

    def require(holds: bool, rule: str) -> None:
        if not holds:
            raise PlancriticError(f"Cannot run the search '{name}': {rule}.")

    if re.fullmatch(rf"best-of:{_N}", spelled):
        stages = [Stage(numbers[0], steps, numbers[0])]
    elif re.fullmatch(rf"prune:(?:{_N}@{_N},)+{_N}", spelled):
        rows, ends = numbers[::2], numbers[1::2]
        require(all(a > b for a, b in pairwise(rows)), "each stage must keep fewer candidates than the last")
        require(all(a < b for a, b in pairwise(ends)), "its steps must rise")
        stages = [Stage(rows[cut], end, rows[cut + 1]) for cut, end in enumerate(ends) if end < steps]
        stages.append(Stage(rows[len(stages)], steps, rows[len(stages)]))
    elif match := re.fullmatch(rf"beam:{_N}(?:/{_N})?/{_N}@{_N}(?:,{_N})?", spelled):
        width, heard, keep, interval, finalists = (int(number or 0) for number in match.groups())
        require(heard < width and keep < (heard or width), "it must keep fewer candidates than it runs")
        require(finalists <= (heard or width), "it cannot have more finalists than candidates")
        stages = _every(interval, steps, rows=width, keep=keep)
        stages[-1] = replace(stages[-1], keep=finalists or heard or width)
        if heard:
            pairs = ((replace(stage, keep=heard), replace(stage, rows=heard, listens=True)) for stage in stages)
            stages = [stage for pair in pairs for stage in pair]
    elif match := re.fullmatch(rf"importance:{_N}@{_N}(?:/([0-9]*\.?[0-9]+))?", spelled):
        tau = float(match[3] or DEFAULT_TAU)
        require(tau > 0, "tau must be above 0")
        stages = _every(numbers[1], steps, rows=numbers[0], keep=numbers[0], tau=tau)
    else:
        raise PlancriticError(f"Unknown search '{name}'. Write it like {_FORMS}.")
    require(stages[0].rows <= MOST_ROWS, f"the limit is {MOST_ROWS} candidates")
    return stages


def _every(interval: int, steps: int, rows: int, keep: int, tau: float | None = None) -> list[Stage]:
    # A fork just before the end would only make near copies for the reward to rank.
    ends = range(interval, steps - interval // 2, interval)
    return [*(Stage(rows, end, keep, tau) for end in ends), Stage(rows, steps, rows)]
