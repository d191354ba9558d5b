"""What the search and its critics know of the clips being made."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from torch import Tensor

from plancritic.engine.sampling import Sampling
from plancritic.generators.interface import Candidates, Generator, samples_per_frame
from plancritic.generators.sliding import SlidingCandidates
from plancritic.rewards.interface import Reward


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
    opening: Tensor | None = None  # codes [K, T] that the clips go on from; the frames and samples are the new ones

    @property
    def slides(self) -> bool:
        """Whether the clips are anything but one window from its start."""
        return self.opening is not None or self.frames > self.generator.max_frames

    @property
    def duration(self) -> float:
        return self.samples / self.generator.sample_rate

    @property
    def steps(self) -> int:
        return self.frames + self.generator.extra_steps

    @property
    def samples_per_frame(self) -> int:
        return samples_per_frame(self.generator)

    def start(self, rows: int) -> Candidates:
        asked = (self.prompts, self.seeds, rows, self.frames, self.sampling)
        return SlidingCandidates(self.generator, *asked, self.opening) if self.slides else self.generator.start(*asked)

    def cache_bytes(self, rows: int, step: int) -> int:
        generator, given = self.generator, 0 if self.opening is None else self.opening.shape[-1]
        return generator.cache_bytes(
            rows, min(given + step, generator.max_frames + generator.extra_steps), self.sampling
        )

    def decode(self, codes: Tensor, draft: bool = False) -> Iterator[tuple[int, Tensor]]:
        """The audio of every row in order, in small batches, each after the index of its prompt."""
        for prompt, batch in self.batches(codes, codes.shape[-1] * self.samples_per_frame):
            yield prompt, self.generator.decode(batch, draft)[..., : self.samples]

    def batches(self, rows: Tensor, samples: int) -> Iterator[tuple[int, Tensor]]:
        """Rows that stand for so many samples each, a few at a time."""
        for prompt, group in enumerate(rows.chunk(len(self.prompts))):
            for batch in group.split(max(1, self.generator.samples_at_once // samples)):
                yield prompt, batch
