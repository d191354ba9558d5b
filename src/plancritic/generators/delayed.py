"""What all generators with MusicGen's decoder and a delay pattern share."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import replace

import torch
from torch import Tensor

from plancritic.engine.sampling import Sampling, draw
from plancritic.generators.delay import DelayPattern
from plancritic.generators.interface import POOLED_STEPS
from plancritic.generators.musicgen_network import Trunk
from plancritic.generators.musicgen_step import DecoderState, PackedDecoder, branches

_HALF_MAX = torch.finfo(torch.float16).max


class DelayedCandidates:
    @torch.inference_mode()
    def __init__(
        self,
        decoder: PackedDecoder,
        pattern: DelayPattern,
        texts: Sequence[Tensor],
        seeds: Sequence[int],
        rows: int,
        frames: int,
        sampling: Sampling,
    ) -> None:
        device, codebooks = decoder.backend.device, decoder.shape.codebooks
        self._state = DecoderState(decoder, texts, 1, sampling.guidance)
        self._pattern, self._sampling, self._step = pattern, sampling, 0
        self._streams = [torch.Generator().manual_seed(seed) for seed in seeds]
        self._forced = pattern.apply(torch.full((1, codebooks, frames), -1))[0].T.eq(pattern.pad).to(device)
        # Column 0 is the start token; step s fills column s + 1.
        self._tokens = torch.full((len(texts) * rows, len(self._forced) + 1, codebooks), pattern.pad, device=device)
        self._log_likelihood = torch.zeros(len(self._tokens), codebooks, device=device)
        # A prompt's rows are all alike until their first draw, so one row takes that step for them.
        prompt_of_row = torch.arange(len(texts), device=device).repeat_interleave(rows)
        self._state.reserve(1)
        pools = -(-len(self._forced) // POOLED_STEPS)
        sums = torch.zeros(len(texts), pools, branches(sampling.guidance), decoder.shape.width, device=device)
        self._first_logits = self._state.step(self._tokens[::rows, 0], sums[:, 0])[prompt_of_row]
        self._state_sums = sums[prompt_of_row]
        self._state.select(prompt_of_row)

    @torch.inference_mode()
    def advance(self, step: int, on_step: Callable[[], None] | None = None) -> None:
        self._state.reserve(step)
        rows, _, codebooks = self._tokens.shape
        shape = (step - self._step, rows // len(self._streams), codebooks, 1)
        # Drawn on the CPU, so that a seed means the same on every device.
        uniforms = torch.cat([torch.rand(shape, generator=stream) for stream in self._streams], 1)
        for uniform in uniforms.to(self._tokens.device):
            state_sum = self._state_sums[:, self._step // POOLED_STEPS]
            logits = self._state.step(self._tokens[:, self._step], state_sum) if self._step else self._first_logits
            tokens, forced = draw(logits, uniform, self._sampling), self._forced[self._step]
            self._log_likelihood += logits.log_softmax(-1).gather(-1, tokens)[..., 0].masked_fill_(forced, 0)
            self._step += 1
            self._tokens[:, self._step] = tokens[..., 0].masked_fill_(forced, self._pattern.pad)
            if on_step:
                on_step()

    @torch.inference_mode()
    def select(self, parents: Tensor) -> None:
        parents = parents.to(self._tokens.device)
        self._state.select(parents)
        self._tokens, self._log_likelihood = self._tokens[parents], self._log_likelihood[parents]
        self._state_sums = self._state_sums[parents]

    def tokens(self) -> Tensor:
        return self._tokens[:, 1 : self._step + 1].mT

    def codes(self) -> Tensor:
        return self._pattern.revert(self.tokens()).cpu()

    def pooled_states(self) -> Tensor:
        counts = (self._step - torch.arange(0, self._step, POOLED_STEPS)).clamp(max=POOLED_STEPS)
        means = self._state_sums[:, : len(counts)].flatten(2).cpu() / counts[:, None]
        return means.clamp(-_HALF_MAX, _HALF_MAX).half()

    def log_likelihood(self) -> Tensor:
        return (self._log_likelihood.sum(1) / (~self._forced[: self._step]).sum()).cpu()


class DelayedGenerator(ABC):
    """A family adds its text encoder and its codec."""

    def __init__(self, decoder: PackedDecoder, delays: Sequence[int]) -> None:
        self.decoder, self.backend, self.fingerprint = decoder, decoder.backend, decoder.fingerprint
        self.pattern = DelayPattern(tuple(delays), pad=decoder.shape.codebook_size)
        self.extra_steps, self.layers = self.pattern.extra_steps, decoder.shape.layers

    @abstractmethod
    def text_states(self, prompt: str, frames: int) -> Tensor:
        """What the decoder attends to, [L, width]."""

    def tokens(self, codes: Tensor) -> Tensor:
        return self.pattern.apply(codes)

    def trunk(self, layers: int) -> tuple[Trunk, int]:
        with torch.device("meta"):
            trunk = Trunk(replace(self.decoder.shape, layers=layers))
        weights = {name: self.decoder.read(name).to(torch.float32, copy=True) for name in trunk.state_dict()}
        trunk.load_state_dict(weights, assign=True)
        return trunk, trunk.shape.width

    def cache_bytes(self, rows: int, steps: int, sampling: Sampling) -> int:
        return self.decoder.cache_bytes(rows, steps, sampling.guidance)

    @torch.inference_mode()
    def start(
        self, prompts: Sequence[str], seeds: Sequence[int], rows: int, frames: int, sampling: Sampling
    ) -> DelayedCandidates:
        texts = [self.text_states(prompt, frames) for prompt in prompts]
        return DelayedCandidates(self.decoder, self.pattern, texts, seeds, rows, frames, sampling)
