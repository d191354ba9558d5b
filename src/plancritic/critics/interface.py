"""What the search needs from a critic, and what both know of the clips being made."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

from torch import Tensor

from plancritic.engine.sampling import Sampling
from plancritic.generators.interface import Candidates, Generator
from plancritic.rewards.interface import Reward

# Codecs take far more memory a sample than anything else, so rows are decoded a few at a time.
_SAMPLES_AT_ONCE = 400_000


@dataclass(frozen=True)
class Job:
    """One clip for each prompt, each with its own seed."""

    generator: Generator
    reward: Reward | None
    prompts: Sequence[str]
    seeds: Sequence[int]
    frames: int
    samples: int  # the last frame may run past the duration asked for
    sampling: Sampling

    @property
    def duration(self) -> float:
        return self.samples / self.generator.sample_rate

    @property
    def steps(self) -> int:
        return self.frames + self.generator.extra_steps

    @property
    def samples_per_frame(self) -> int:
        return round(self.generator.sample_rate / self.generator.frame_rate)

    def decode(self, codes: Tensor, draft: bool = False) -> Iterator[tuple[int, Tensor]]:
        """The audio of every row in order, in small batches, each after the index of its prompt."""
        rows = max(1, _SAMPLES_AT_ONCE // (codes.shape[-1] * self.samples_per_frame))
        for prompt, group in enumerate(codes.chunk(len(self.prompts))):
            for batch in group.split(rows):
                yield prompt, self.generator.decode(batch, draft)[..., : self.samples]


class Critic(Protocol):
    """Estimates the final reward of a job's unfinished candidates. One is made for each job."""

    def values(self, candidates: Candidates) -> Tensor:
        """[rows] on the CPU."""

    def select(self, parents: Tensor) -> None:
        """Apply the candidates' `select` to whatever is cached for them."""
