"""The choice of a reward: by name, as a user's own object, or as a weighted sum of those."""

import math
import os
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial
from numbers import Real
from typing import Any

import torch

from plancritic import builtin
from plancritic.checkpoint import Checkpoint
from plancritic.errors import PlancriticError
from plancritic.files import Name
from plancritic.plugins import import_part, name_of
from plancritic.rewards.builtin import BuiltinScorer
from plancritic.rewards.clap import Clap
from plancritic.rewards.embedding import DEFAULT_CLAP, CosineReward
from plancritic.rewards.events import EventReward
from plancritic.rewards.interface import Reward, Scorer
from plancritic.rewards.names import Term, parse_reward
from plancritic.rewards.own import Function, OwnReward
from plancritic.rewards.sums import weighted_sum

AnyReward = Name | Function | Reward | Mapping[Any, float]


def find_reward(reward: AnyReward | None, for_builtin: bool, device: torch.device) -> Callable[[], Reward]:
    """Check every name now, and give a function that loads the reward.

    What a name leaves out is the default for the built-in model, or for any other.
    """

    @cache
    def scorer(name: str) -> Callable[[], Scorer]:
        if name == builtin.NAME:
            return cache(partial(BuiltinScorer, device))
        return cache(partial(Clap, Checkpoint(name, "reward").require("clap"), device))

    def named(term: Term) -> Callable[[], Reward]:
        if term.is_code:
            return partial(_own, import_part(term.source, "reward"), term.source)
        source = term.source or (builtin.NAME if for_builtin else DEFAULT_CLAP)
        kind, load = term.kind or ("events" if source == builtin.NAME else "cosine"), scorer(source)
        return lambda: EventReward(load()) if kind == "events" else CosineReward(load())

    def terms(part: AnyReward | None, weight: float) -> Iterator[tuple[float, Callable[[], Reward]]]:
        if isinstance(part, Mapping):
            for inner, share in part.items():
                if not (isinstance(share, Real) and math.isfinite(share)):
                    raise PlancriticError(f"A reward's weight must be a number, not {share!r}.")
                yield from terms(inner, weight * float(share))
        elif part is None or isinstance(part, str | os.PathLike):
            parsed = parse_reward(os.fspath(part)) if part else [Term(1, "", "")]
            yield from ((weight * term.weight, named(term)) for term in parsed)
        else:
            yield weight, partial(_own, part, name_of(part))

    found = list(terms(reward or None, 1))
    return lambda: weighted_sum([(weight, load()) for weight, load in found])


def _own(part: Any, name: str) -> Reward:
    is_loaded = isinstance(part, Reward) and type(part).__module__.startswith("plancritic.")
    return part if is_loaded else OwnReward(part, name)
