"""What the trainer and a critic's folder need from a trainable critic."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from plancritic.critics.interface import Critic
from plancritic.critics.job import Job


class Estimate(NamedTuple):
    values: Tensor  # [rows, steps], in the reward's units
    side_loss: Tensor  # of whatever else the network learns


class ValueNetwork(nn.Module, ABC):
    """Made from a job without prompts, which gives it the generator and the reward, and from its `shape`."""

    columns: tuple[str, ...]  # of the rollouts that it reads
    shape: dict[str, Any]
    reward_mean: Tensor
    reward_spread: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("reward_mean", torch.zeros(()))
        self.register_buffer("reward_spread", torch.ones(()))

    @abstractmethod
    def forward(self, prompts: Sequence[str], rollouts: Mapping[str, Tensor], steps: Sequence[int]) -> Estimate:
        """The values after each of `steps`. Each prompt has the same number of rows, which lie together."""

    @property
    def step_bytes(self) -> int:
        """What its critic keeps for each step of each candidate."""
        return 0

    @abstractmethod
    def critic(self, job: Job) -> Critic:
        """A critic for one search, whose values are those of `forward`."""


def mlp(inputs: int, hidden: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(nn.Linear(inputs, hidden), nn.GELU(), nn.Linear(hidden, outputs))


def value_head(inputs: int, hidden: int) -> nn.Sequential:
    """It starts at zero, so that the first targets are not bootstrapped from noise."""
    head = mlp(inputs, hidden, 1)
    for weight in head[-1].parameters():
        nn.init.zeros_(weight)
    return head
