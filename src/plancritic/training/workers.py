"""Calls on an object that holds a model, in this process or on Ray."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any, Protocol

from plancritic.critics.setup import anchored, anchored_reward
from plancritic.errors import PlancriticError
from plancritic.generators.find import Model
from plancritic.rewards.find import AnyReward
from plancritic.training.cluster import cluster

Call = tuple[Any, ...]  # the name of a method, and its arguments


class Workers(Protocol):
    workers: int

    def once(self, *call: Any) -> Any: ...

    def run(self, calls: Sequence[Call]) -> Iterator[tuple[Call, Any]]:
        """Each call with its result, in any order."""

    def share(self, argument: Any) -> Any: ...


class Here:
    workers = 1

    def __init__(self, held: Any) -> None:
        self.held = held

    def once(self, *call: Any) -> Any:
        return getattr(self.held, call[0])(*call[1:])

    def run(self, calls: Sequence[Call]) -> Iterator[tuple[Call, Any]]:
        return ((call, self.once(*call)) for call in calls)

    def share(self, argument: Any) -> Any:
        return argument


def open_workers(
    make: Callable[[], object], device: str, ray: str | None, workers: int | None
) -> AbstractContextManager[Workers]:
    if ray:
        return cluster(make, device, ray, workers)
    if workers is not None:
        raise PlancriticError("--workers needs --ray, as 'local' or a cluster's address.")
    return nullcontext(Here(make()))


def portable(model: Model, reward: AnyReward | None) -> tuple[Model, AnyReward | None]:
    """With their folders named so that a worker finds them from any working directory."""
    model = anchored(os.fspath(model)) if isinstance(model, str | os.PathLike) else model
    return model, anchored_reward(os.fspath(reward)) if isinstance(reward, str | os.PathLike) else reward
