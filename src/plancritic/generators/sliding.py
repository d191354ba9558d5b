"""Candidates that go on from an opening, or past a generator's window, a window at a time."""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from plancritic.engine.sampling import Sampling
from plancritic.generators.interface import Candidates, Generator, Resumes, ShowsLikelihood, Window, log_likelihood_of

# The share of a window that the next one hears again: audiocraft's 12 s of MusicGen's 30.
_OVERLAP = 0.4


class SlidingCandidates:
    """Their steps and codes are those of the new frames alone, so a search sees an ordinary clip."""

    def __init__(
        self,
        generator: Generator,
        prompts: Sequence[str],
        seeds: Sequence[int],
        rows: int,
        frames: int,
        sampling: Sampling,
        opening: Tensor | None,
    ) -> None:
        self._generator, self._prompts, self._seeds = generator, prompts, seeds
        self._frames, self._sampling = frames, sampling
        self._opening = 0 if opening is None else opening.shape[-1]
        self._likelihood_sum = torch.zeros(len(prompts) * rows)
        self._earlier: Tensor | None = None  # the codes before the present window
        self._open(None if opening is None else opening.expand(len(prompts), -1, -1), rows)

    def advance(self, step: int, on_step: Callable[[], None] | None = None) -> None:
        extra = self._generator.extra_steps
        while step > self._window.offset + self._window.frames + extra:
            self._inner.advance(self._window.frames + extra, on_step)
            made = self._all_codes()
            if isinstance(self._inner, ShowsLikelihood):
                self._likelihood_sum = self._summed_likelihood()
            del self._inner  # Frees its cache for the next.
            self._open(made, len(made) // len(self._prompts))
            # The delay's steps, which the last window has counted.
            self._inner.advance(self._window.given_frames + extra)
        self._inner.advance(step - self._window.offset, on_step)

    def select(self, parents: Tensor) -> None:
        self._inner.select(parents)
        self._likelihood_sum = self._likelihood_sum[parents]
        self._earlier = None if self._earlier is None else self._earlier[parents]

    def codes(self) -> Tensor:
        return self._all_codes()[..., self._opening :]

    def log_likelihood(self) -> Tensor:
        return self._summed_likelihood() / max(self.codes().shape[-1], 1)

    def _summed_likelihood(self) -> Tensor:
        frames = max(self._inner.codes().shape[-1] - self._window.given_frames, 1)
        return self._likelihood_sum + log_likelihood_of(self._inner) * frames

    def _all_codes(self) -> Tensor:
        codes = self._inner.codes()
        return codes if self._earlier is None else torch.cat([self._earlier, codes], -1)

    def _open(self, made: Tensor | None, rows: int) -> None:
        """Start the window after the codes `made` so far, the opening's among them."""
        generator, total, done = self._generator, self._opening + self._frames, 0 if made is None else made.shape[-1]
        assert isinstance(generator, Resumes)
        first = max(done - int(_OVERLAP * generator.max_frames), 0)
        if done == self._opening:  # It is read once for all rows, so they may as well hear as much as fits.
            first = max(min(first, total - generator.max_frames), 0)
        self._earlier, given, seeds = None, None, self._seeds
        if made is not None:
            given = made[..., first:]
            self._earlier = made[..., :first].repeat_interleave(rows * len(self._prompts) // len(made), 0)
            seeds = [int(np.random.SeedSequence([seed, done]).generate_state(1)[0]) for seed in seeds]
        self._window = Window(min(total - first, generator.max_frames), given, first - self._opening, self._frames)
        self._inner: Candidates = generator.resume(self._prompts, seeds, rows, self._window, self._sampling)
