"""What the search needs from a critic."""

from typing import Protocol

from torch import Tensor

from plancritic.generators.interface import Candidates


class Critic(Protocol):
    """Estimates the final reward of a job's unfinished candidates. One is made for each job."""

    def values(self, candidates: Candidates) -> Tensor:
        """[rows] on the CPU."""

    def select(self, parents: Tensor) -> None:
        """Apply the candidates' `select` to whatever is cached for them."""
