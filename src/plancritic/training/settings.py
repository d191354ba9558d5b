"""How a critic is trained. docs/training.md describes each setting."""

import math
from dataclasses import dataclass, replace
from typing import Any

from plancritic.errors import PlancriticError
from plancritic.generators.interface import POOLED_STEPS
from plancritic.options import SEEDS, check_choice, check_number

_RANGES = {
    "steps": (int, 1, 10**8),
    "hours": (float, 1e-4, 10**4),
    "batch_size": (int, 1, 4096),
    "learning_rate": (float, 1e-8, 1),
    "interval": (int, 1, 10**5),
    "gamma": (float, 0.01, 1),
    "gae_lambda": (float, 0, 1),
    "noise": (float, 0, 100),
    "between_weight": (float, 0, 100),
    "layers": (int, 1, 1000),
    "seed": (int, 0, SEEDS - 1),
}


@dataclass(frozen=True)
class Settings:
    kind: str
    batch_size: int
    learning_rate: float
    interval: int
    gae_lambda: float
    noise: float
    between_weight: float
    gamma: float = 1.0
    targets: str = "gae"
    steps: int | None = None
    hours: float | None = None
    layers: int | None = None
    seed: int = 0

    def total_steps(self, prompts: int) -> int:
        return self.steps or max(math.ceil(_PASSES[self.kind] * prompts / self.batch_size), _FEWEST_STEPS)


_DEFAULTS = {
    "state": Settings("state", 8, 2e-3, 16, gae_lambda=0.8, noise=0, between_weight=0.1),
    "transformer": Settings("transformer", 4, 3e-4, 32, gae_lambda=0.9, noise=0.1, between_weight=0.1),
}
_PAPER = replace(_DEFAULTS["transformer"], learning_rate=1e-4, steps=40_000, between_weight=1)
_PASSES, _FEWEST_STEPS = {"state": 8, "transformer": 4}, 100


def choose_settings(kind: str | None = None, paper: bool = False, **given: Any) -> Settings:
    """The defaults of the kind, or the paper's, under whatever is given and not None."""
    check_choice("kind", kind := kind or ("transformer" if paper else "state"), _DEFAULTS)
    given = {name: value for name, value in given.items() if value is not None}
    for name in given.keys() & _RANGES:
        given[name] = check_number(name, given[name], *_RANGES[name])
    settings = replace(_PAPER if paper else _DEFAULTS[kind], kind=kind, **given)
    check_choice("targets", settings.targets, ("gae", "flat"))
    if kind == "state" and settings.layers:
        raise PlancriticError("layers is a setting of the transformer critic only.")
    if kind == "state" and settings.interval % POOLED_STEPS:
        raise PlancriticError(
            f"A state critic's interval must be a multiple of {POOLED_STEPS}, the steps that it pools."
        )
    return settings
