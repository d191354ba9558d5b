"""The choice of a critic by name."""

import os
from collections.abc import Callable

from plancritic import builtin
from plancritic.critics.controls import LikelihoodCritic, RandomCritic
from plancritic.critics.folder import CONFIG, NETWORKS, TrainedCritic
from plancritic.critics.interface import Critic
from plancritic.critics.job import Job
from plancritic.critics.listen import ListenCritic
from plancritic.errors import PlancriticError
from plancritic.files import user_path

UNTRAINED: dict[str, Callable[[Job], Critic]] = {
    "listen": ListenCritic,
    "random": RandomCritic,
    "likelihood": LikelihoodCritic,
}


def find_default(model: str) -> tuple[str, TrainedCritic | None]:
    return ("state", _shipped("state")) if model == builtin.NAME else ("listen", None)


def _shipped(kind: str) -> TrainedCritic:
    return TrainedCritic(os.fspath(builtin.FOLDER / "critics" / kind))


def find_trained(name: str) -> TrainedCritic | None:
    """None for a critic that needs no training. A kind's name stands for the built-in model's critic of that kind."""
    if name in UNTRAINED:
        return None
    if name in NETWORKS:
        if os.path.exists(user_path(name) / CONFIG):
            raise PlancriticError(
                f"'{name}' names both a built-in critic and a folder here. Write ./{name} for the folder, or rename it."
            )
        return _shipped(name)
    if "/" not in name and not (name and os.path.isdir(user_path(name))):
        raise PlancriticError(
            f"Unknown critic '{name}'. Choose {', '.join([*UNTRAINED, *NETWORKS])}, a folder or a hub id."
        )
    return TrainedCritic(name)
