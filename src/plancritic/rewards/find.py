"""The choice of a reward by name."""

from collections.abc import Callable

import torch

from plancritic import builtin
from plancritic.hub import Checkpoint
from plancritic.rewards.builtin import BuiltinScorer
from plancritic.rewards.clap import Clap
from plancritic.rewards.embedding import DEFAULT_CLAP, CosineReward, EmbeddingReward
from plancritic.rewards.events import EventReward

_KINDS: dict[str, type[CosineReward | EventReward]] = {"cosine": CosineReward, "events": EventReward}


def split_reward(name: str) -> tuple[str, str]:
    """The kind and the scorer of a name; either may be empty."""
    kind, _, scorer = name.partition(":")
    return (kind, scorer) if kind in _KINDS else ("", name)


def find_reward(name: str | None, model: str, device: torch.device) -> Callable[[], EmbeddingReward]:
    """Check a name of the form [KIND:]SCORER or KIND, and give a function that loads the reward.

    What the name leaves out is the default for `model`.
    """
    kind, scorer = split_reward(name or "")
    scorer = scorer or (builtin.NAME if model == builtin.NAME else DEFAULT_CLAP)
    if scorer == builtin.NAME:
        return lambda: _KINDS[kind or "events"](BuiltinScorer(device))
    checkpoint = Checkpoint(scorer, "reward")
    checkpoint.require("clap")
    return lambda: _KINDS[kind or "cosine"](Clap(checkpoint, device))
