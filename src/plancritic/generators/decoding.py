"""Takes the steps of as many candidates as one cache holds."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from plancritic.engine.graphs import Replayer
from plancritic.engine.sampling import Sampling, draw
from plancritic.generators.interface import POOLED_STEPS
from plancritic.generators.stepping import Packed

FREE = -1


class Progress(NamedTuple):
    """What each row has so far. Unlike its cache, this is small."""

    tokens: Tensor  # [rows, 1 + S, K]: the start token, then each step's; FREE where one is still to be drawn
    log_likelihood: Tensor  # [rows, K]
    state_sums: Tensor  # [rows, pools, branches, width]

    def of(self, rows: Tensor | slice) -> "Progress":
        return Progress(*(part[rows] for part in self))


class Decoding:
    """Begins by reading the rows' first `step` steps into a cache: once for each prompt, if its rows are `alike`.

    A step writes to `progress`, and works only through tensors that stay in place, so that a graph can replay it.
    """

    def __init__(
        self, decoder: Packed, texts: Sequence[Tensor], progress: Progress, sampling: Sampling, step: int, alike: bool
    ) -> None:
        (rows, columns, codebooks), device = progress.tokens.shape, decoder.backend.device
        self.progress, self._sampling, self._replayer = progress, sampling, Replayer(device)
        self._step, self._uniform = torch.tensor([step], device=device), torch.empty(rows, codebooks, 1, device=device)
        children = rows // len(texts) if alike else 1
        self._stepper = stepper = decoder.stepper(texts, rows // len(texts) // children, sampling.guidance, columns)
        stepper.cache.reserve(step + 1)
        first = stepper.step(progress.tokens[::children, : step + 1])
        stepper.cache.move_on(step + 1)
        stepper.select(parents := torch.arange(rows, device=device) // children)
        self._first = [part[parents] for part in first]

    def select(self, parents: Tensor, progress: Progress) -> None:
        """Go on from these rows, whose progress this now is."""
        self._stepper.select(parents)
        if len(parents) == len(self._uniform):
            for own, new in zip(self.progress, progress, strict=True):
                own.copy_(new)
        else:
            self.progress, self._uniform = progress, self._uniform[parents]

    def advance(self, step: int, uniforms: Tensor, on_step: Callable[[], None]) -> None:
        """Go on to `step`, taking one for each of the random numbers [steps, rows, K, 1]."""
        cache = self._stepper.cache
        cache.reserve(step)
        for uniform in uniforms:
            self._uniform.copy_(uniform)
            if self._first:
                self._draw(*self._first)
                self._first = []
            else:
                self._replayer.run(self._take_step, cache.layout)
                cache.move_on()
            on_step()

    def _take_step(self) -> None:
        self._draw(*self._stepper.step(self.progress.tokens.index_select(1, self._step)))

    def _draw(self, outlook: Tensor, states: Tensor) -> None:
        tokens, log_likelihood, state_sums = self.progress
        state_sums.index_add_(1, self._step // POOLED_STEPS, states[:, None])
        self._step += 1
        column = tokens.index_select(1, self._step)

        def choose(logits: Tensor, codebooks: slice) -> Tensor:
            drawn, own = draw(logits, self._uniform[:, codebooks], self._sampling), column[:, 0, codebooks]
            is_free = own == FREE
            log_likelihood[:, codebooks].add_(logits.log_softmax(-1).gather(-1, drawn)[..., 0].where(is_free, 0))
            return own.copy_(drawn[..., 0].where(is_free, own))

        self._stepper.draw(outlook, choose)
        tokens.index_copy_(1, self._step, column)
