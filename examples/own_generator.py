"""A generator of your own, whose melodies are random walks:

plancritic generate "a tune" --model examples/own_generator.py:Tunes --reward examples/own_reward.py:brightness -o a.wav
"""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor

import plancritic


class Walks(plancritic.Candidates):
    def __init__(self, seeds: Sequence[int], rows: int) -> None:
        self.streams = [torch.Generator().manual_seed(seed) for seed in seeds]
        self.notes = torch.full((len(seeds) * rows, 1, 1), 69)  # MIDI notes, after a starting one

    def advance(self, step: int, on_step: Callable[[], None] | None = None) -> None:
        shape = (len(self.notes) // len(self.streams), 1, 1)
        while self.notes.shape[-1] <= step:
            moves = torch.cat([torch.randint(-2, 3, shape, generator=stream) for stream in self.streams])
            self.notes = torch.cat([self.notes, (self.notes[..., -1:] + moves).clamp(36, 100)], -1)
            if on_step:
                on_step()

    def select(self, parents: Tensor) -> None:
        self.notes = self.notes[parents]

    def codes(self) -> Tensor:
        return self.notes[..., 1:]


class Tunes(plancritic.Generator):
    sample_rate, frame_rate = 16_000, 10

    def start(
        self, prompts: Sequence[str], seeds: Sequence[int], rows: int, frames: int, sampling: plancritic.Sampling
    ) -> Walks:
        return Walks(seeds, rows)

    def decode(self, codes: Tensor, draft: bool = False) -> Tensor:
        hertz = 440 * 2 ** ((codes.double() - 69) / 12).repeat_interleave(1600, -1)
        return 0.3 * (2 * torch.pi * hertz.cumsum(-1) / self.sample_rate).sin().float()
