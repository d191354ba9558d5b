"""What all generators on the engine share. Siren's delays are all zero."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

from plancritic.engine.sampling import Sampling, draw
from plancritic.errors import PlancriticError
from plancritic.generators.delay import DelayPattern
from plancritic.generators.interface import POOLED_STEPS, Generator, Window
from plancritic.generators.stepping import Packed, branches
from plancritic.generators.trunk import CausalTrunk

_HALF_MAX = torch.finfo(torch.float16).max
_FREE = -1


class DelayedCandidates:
    @torch.inference_mode()
    def __init__(
        self,
        decoder: Packed,
        pattern: DelayPattern,
        texts: Sequence[Tensor],
        seeds: Sequence[int],
        rows: int,
        window: Window,
        sampling: Sampling,
    ) -> None:
        device, shape = decoder.backend.device, decoder.shape
        given = torch.zeros(len(texts), shape.codebooks, 0, dtype=torch.long) if window.given is None else window.given
        self._state = decoder.stepper(texts, len(given) // len(texts), sampling.guidance)
        self._pattern, self._sampling, self._step = pattern, sampling, window.given_frames
        self._streams = [torch.Generator().manual_seed(seed) for seed in seeds]
        tokens = pattern.apply(F.pad(given, (0, window.frames - self._step), value=_FREE)).to(device)
        self._is_free, pools = tokens[0].T.eq(_FREE), -(-tokens.shape[-1] // POOLED_STEPS)
        # Column 0 is the start token; step s fills column s + 1.
        self._tokens = F.pad(tokens, (1, 0), value=pattern.pad).mT.contiguous()
        self._log_likelihood = torch.zeros(len(given), shape.codebooks, device=device)
        self._state_sums = torch.zeros(len(given), pools, branches(sampling.guidance), shape.width, device=device)
        self._state.reserve(self._step + 1)
        self._outlook: Tensor | None = self._state.step(self._tokens[:, : self._step + 1], self._state_sum())
        # Rows that are alike until their first draw have come this far as one.
        self.select(torch.arange(len(given)).repeat_interleave(len(texts) * rows // len(given)))

    @torch.inference_mode()
    def advance(self, step: int, on_step: Callable[[], None] | None = None) -> None:
        if step == self._step:
            return
        self._state.reserve(step)
        rows, _, codebooks = self._tokens.shape
        shape = (step - self._step, rows // len(self._streams), codebooks, 1)
        # Drawn on the CPU, so that a seed means the same on every device.
        uniforms = torch.cat([torch.rand(shape, generator=stream) for stream in self._streams], 1)
        for uniform in uniforms.to(self._tokens.device):
            outlook, self._outlook = self._outlook, None
            if outlook is None:
                outlook = self._state.step(self._tokens[:, self._step], self._state_sum())
            self._state.draw(outlook, partial(self._choose, uniform))
            self._step += 1
            if on_step:
                on_step()

    def _state_sum(self) -> Tensor:
        return self._state_sums[:, self._step // POOLED_STEPS]

    def _choose(self, uniform: Tensor, logits: Tensor, codebooks: slice) -> Tensor:
        drawn, is_free = draw(logits, uniform[:, codebooks], self._sampling), self._is_free[self._step, codebooks]
        self._log_likelihood[:, codebooks] += logits.log_softmax(-1).gather(-1, drawn)[..., 0].where(is_free, 0)
        column = self._tokens[:, self._step + 1, codebooks]
        return column.copy_(drawn[..., 0].where(is_free, column))

    @torch.inference_mode()
    def select(self, parents: Tensor) -> None:
        parents = parents.to(self._tokens.device)
        self._state.select(parents)
        self._tokens, self._log_likelihood = self._tokens[parents], self._log_likelihood[parents]
        self._state_sums = self._state_sums[parents]
        self._outlook = None if self._outlook is None else self._outlook[parents]

    def tokens(self) -> Tensor:
        return self._tokens[:, 1 : self._step + 1].mT

    def codes(self) -> Tensor:
        return self._pattern.revert(self.tokens()).cpu()

    def pooled_states(self) -> Tensor:
        counts = (self._step - torch.arange(0, self._step, POOLED_STEPS)).clamp(max=POOLED_STEPS)
        means = self._state_sums[:, : len(counts)].flatten(2).cpu() / counts[:, None]
        return means.clamp(-_HALF_MAX, _HALF_MAX).half()

    def log_likelihood(self) -> Tensor:
        return (self._log_likelihood.sum(1) / self._is_free[: self._step].sum()).cpu()


class DelayedGenerator(Generator):
    """A family adds its text encoder and its codec."""

    def __init__(self, decoder: Packed, delays: Sequence[int]) -> None:
        self.decoder, self.backend, self.fingerprint = decoder, decoder.backend, decoder.fingerprint
        self.pattern = DelayPattern(tuple(delays), pad=decoder.shape.codebook_size)
        self.extra_steps, self.layers = self.pattern.extra_steps, decoder.shape.layers

    @abstractmethod
    def window_states(self, prompt: str, window: Window) -> Tensor:
        """What the decoder attends to, [L, text width]."""

    def text_states(self, prompt: str, frames: int) -> Tensor:
        return self.window_states(prompt, Window(frames, None, 0, frames))

    def tokens(self, codes: Tensor) -> Tensor:
        return self.pattern.apply(codes)

    def trunk(self, layers: int) -> tuple[CausalTrunk, int]:
        with torch.device("meta"):
            trunk = self.decoder.empty_trunk(layers)
        weights = {name: self.decoder.read(name).to(torch.float32, copy=True) for name in trunk.state_dict()}
        trunk.load_state_dict(weights, assign=True)
        return trunk, trunk.shape.width

    def cache_bytes(self, rows: int, steps: int, sampling: Sampling) -> int:
        numbers = 2 * self.decoder.caches * self.layers * self.decoder.shape.width
        return branches(sampling.guidance) * rows * steps * numbers * self.backend.cache_dtype.itemsize

    def start(
        self, prompts: Sequence[str], seeds: Sequence[int], rows: int, frames: int, sampling: Sampling
    ) -> DelayedCandidates:
        return self.resume(prompts, seeds, rows, Window(frames, None, 0, frames), sampling)

    @torch.inference_mode()
    def resume(
        self, prompts: Sequence[str], seeds: Sequence[int], rows: int, window: Window, sampling: Sampling
    ) -> DelayedCandidates:
        shape, given = self.decoder.shape, window.given
        if given is not None and (given.shape[1] != shape.codebooks or given.max() >= shape.codebook_size):
            raise PlancriticError(f"The codes to continue are not those of the model '{self.name}'.")
        texts = [self.window_states(prompt, window) for prompt in prompts]
        return DelayedCandidates(self.decoder, self.pattern, texts, seeds, rows, window, sampling)
