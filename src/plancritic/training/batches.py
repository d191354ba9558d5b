"""Streams a store's prompts, each with all of its rollouts, holding one shard at a time."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from plancritic.errors import PlancriticError
from plancritic.training.store import Store

_MOST_VALIDATION_PROMPTS = 200

Group = tuple[str, dict[str, np.ndarray]]  # a prompt, and its columns as [per_prompt, ...]


class Batch(NamedTuple):
    prompts: list[str]
    rollouts: dict[str, Tensor]  # [rows, ...]
    rewards: Tensor  # [prompts, per_prompt]


def make_batch(groups: Sequence[Group], device: torch.device) -> Batch:
    columns = {
        name: torch.from_numpy(np.concatenate([group[name] for _, group in groups])).to(device) for name in groups[0][1]
    }
    rewards = columns.pop("reward").view(len(groups), -1)
    # As in a search, a rollout that the reward could not score ranks last.
    lowest = rewards.nan_to_num(torch.inf, torch.inf, torch.inf).amin(1, keepdim=True).nan_to_num(posinf=0)
    return Batch([prompt for prompt, _ in groups], columns, torch.where(rewards.isfinite(), rewards, lowest))


def batched(groups: Iterable[Group], size: int) -> Iterator[list[Group]]:
    remaining = iter(groups)
    while batch := list(itertools.islice(remaining, size)):
        yield batch


class Split:
    """The first tenth of the shards' prompts, up to 200, validate; the rest train."""

    def __init__(self, store: Store, shards: Sequence[int]) -> None:
        self._store = store
        indices = [index for shard in shards for index in store.indices(shard)]
        if len(indices) < 2:
            raise PlancriticError(
                f"Training needs the rollouts of at least 2 prompts; {store.folder} has {len(indices)}."
            )
        count = min(max(len(indices) // 10, 1), _MOST_VALIDATION_PROMPTS)
        self.validation, self.training = indices[:count], indices[count:]

    def validation_groups(self, columns: Sequence[str]) -> Iterator[Group]:
        return self._read(self.validation, columns)

    def training_groups(self, columns: Sequence[str], seed: int, skip: int = 0) -> Iterator[Group]:
        """Pass after pass, in an order that depends on the seed alone, so that a run can go on from any place."""
        first_pass, skip = divmod(skip, len(self.training))
        by_shard = [list(indices) for _, indices in itertools.groupby(self.training, self._shard)]
        for number in itertools.count(first_pass):
            rng = np.random.default_rng([seed, number])
            order = np.concatenate([rng.permutation(by_shard[place]) for place in rng.permutation(len(by_shard))])
            yield from self._read(order[skip:].tolist(), columns)
            skip = 0

    def _shard(self, index: int) -> int:
        return index // self._store.manifest.prompts_per_shard

    def _read(self, indices: Sequence[int], columns: Sequence[str]) -> Iterator[Group]:
        for shard, in_shard in itertools.groupby(indices, self._shard):
            arrays, first = self._store.read(shard, ["reward", *columns]), self._store.indices(shard).start
            for index in in_shard:
                yield self._store.prompts[index], {name: array[index - first].copy() for name, array in arrays.items()}
