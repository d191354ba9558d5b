"""What a visitor asks for, within the page's limits, as the options of `generate`."""

from dataclasses import dataclass, replace
from typing import Any

from plancritic.clip import Clip
from plancritic.errors import PlancriticError
from plancritic.layout import new_frames
from plancritic.limits import SHORTEST_SECONDS
from plancritic.options import Options, check_number
from plancritic.pipeline import Pipeline

LONGEST_SECONDS, MOST_EFFORT = 60, 64


@dataclass(frozen=True)
class Request:
    prompt: str
    duration: float
    effort: int  # the budget, in whole clips
    seed: str
    search: str
    avoid: str
    temperature: float
    top_k: int
    top_p: float
    guidance: float

    def options(self, pipeline: Pipeline, extended: Clip | None = None) -> Options:
        """To extend a take, the duration is what is added."""
        added = check_number("The duration", self.duration, float, SHORTEST_SECONDS, LONGEST_SECONDS)
        if (duration := added + (extended.duration if extended else 0)) > LONGEST_SECONDS:
            raise PlancriticError(
                f"The page makes clips of up to {LONGEST_SECONDS} s, and this would last {duration:g}."
            )
        seed: Any = self.seed.strip() or None
        options = Options(
            duration=duration,
            seed=int(seed) if seed and seed.isdecimal() and len(seed) < 20 else seed,
            avoid=self.avoid.strip() or (),
            continue_from=extended,
            **{name: getattr(self, name) for name in ("temperature", "top_k", "top_p", "guidance")},
        )
        effort, search = check_number("The effort", self.effort, int, 1, MOST_EFFORT), self.search.strip() or "auto"
        given = 0 if extended is None else extended.codes.shape[-1]
        # The effort also caps a search that is typed in.
        return replace(options, search=search, budget=effort * new_frames(pipeline.generator, duration, given))
