"""What all generators on the engine share. Siren's delays are all zero."""

import itertools
from abc import abstractmethod
from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional as F

from plancritic.engine.cache import steps_held
from plancritic.engine.sampling import Sampling
from plancritic.errors import PlancriticError
from plancritic.generators.decoding import FREE, Decoding, Progress
from plancritic.generators.delay import DelayPattern
from plancritic.generators.interface import POOLED_STEPS, Generator, Window
from plancritic.generators.stepping import Packed, branches
from plancritic.generators.trunk import CausalTrunk

_HALF_MAX = torch.finfo(torch.float16).max


class DelayedCandidates:
    """Rows whose cache would not fit run in chunks, each of which reads its past in again at every `advance`."""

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
        device, shape, total = decoder.backend.device, decoder.shape, len(texts) * rows
        given = torch.zeros(len(texts), shape.codebooks, 0, dtype=torch.long) if window.given is None else window.given
        self._decoder, self._pattern, self._texts, self._sampling = decoder, pattern, texts, sampling
        self._step, self._alike = window.given_frames, len(given) == len(texts)
        self._streams = [torch.Generator().manual_seed(seed) for seed in seeds]
        tokens = pattern.apply(F.pad(given, (0, window.frames - self._step), value=FREE))
        self._is_free, pools = tokens[0].T.eq(FREE), -(-tokens.shape[-1] // POOLED_STEPS)
        self._progress = Progress(
            F.pad(tokens, (1, 0), value=pattern.pad)
            .mT.repeat_interleave(total // len(given), 0)
            .contiguous()
            .to(device),
            torch.zeros(total, shape.codebooks, device=device),
            torch.zeros(total, pools, branches(sampling.guidance), shape.width, device=device),
        )
        self._room = decoder.backend.cache_room()
        self._decoding: Decoding | None = None
        self._parents: Tensor | None = None  # of the selections that `_decoding` has not seen

    @torch.inference_mode()
    def advance(self, step: int, on_step: Callable[[], None] | None = None) -> None:
        if step == self._step:
            return
        rows, _, codebooks = self._progress.tokens.shape
        shape = (step - self._step, rows // len(self._streams), codebooks, 1)
        # Drawn on the CPU, so that a seed means the same on every device.
        uniforms = torch.cat([torch.rand(shape, generator=stream) for stream in self._streams], 1)
        uniforms, on_step = uniforms.to(self._decoder.backend.device), on_step or (lambda: None)
        held = _row_bytes(self._decoder, step, self._sampling)
        fitting = max(self._room // (held + self._reading_bytes()), 1)
        if rows > (self._room // held if self._decoding else fitting):
            self._decoding = None
            self._advance_in_chunks(step, uniforms, fitting, on_step)
        else:
            if self._decoding is None:
                self._decoding = self._begin(self._texts, self._progress)
            elif self._parents is not None:
                self._decoding.select(self._parents, self._progress)
            self._decoding.advance(step, uniforms, on_step)
            self._progress = self._decoding.progress
        self._step, self._alike, self._parents = step, False, None

    def _reading_bytes(self) -> int:
        """A row's fp32 activations while its past is read in."""
        shape, steps = self._decoder.shape, 0 if self._alike else self._step
        return branches(self._sampling.guidance) * steps * (3 * shape.ffn + 6 * shape.width) * 4

    def _begin(self, texts: Sequence[Tensor], progress: Progress) -> Decoding:
        return Decoding(self._decoder, texts, progress, self._sampling, self._step, self._alike)

    def _advance_in_chunks(self, step: int, uniforms: Tensor, fitting: int, on_step: Callable[[], None]) -> None:
        each = uniforms.shape[1] // len(self._texts)
        parts, taken = -(-each // fitting), itertools.count(1)

        def on_chunk_step() -> None:
            if next(taken) % (parts * len(self._texts)) == 0:
                on_step()

        for (prompt, text), part in itertools.product(enumerate(self._texts), range(parts)):
            rows = slice(*(prompt * each + each * edge // parts for edge in (part, part + 1)))
            self._begin([text], self._progress.of(rows)).advance(step, uniforms[:, rows], on_chunk_step)

    @torch.inference_mode()
    def select(self, parents: Tensor) -> None:
        parents = parents.to(self._decoder.backend.device)
        self._progress = self._progress.of(parents)
        self._parents = parents if self._parents is None else self._parents[parents]

    def tokens(self) -> Tensor:
        return self._progress.tokens[:, 1 : self._step + 1].mT

    def codes(self) -> Tensor:
        return self._pattern.revert(self.tokens()).cpu()

    def pooled_states(self) -> Tensor:
        counts = (self._step - torch.arange(0, self._step, POOLED_STEPS)).clamp(max=POOLED_STEPS)
        means = self._progress.state_sums[:, : len(counts)].flatten(2).cpu() / counts[:, None]
        return means.clamp(-_HALF_MAX, _HALF_MAX).half()

    def log_likelihood(self) -> Tensor:
        return self._progress.log_likelihood.sum(1).cpu() / self._is_free[: self._step].sum()


def _row_bytes(decoder: Packed, steps: int, sampling: Sampling) -> int:
    numbers = 2 * decoder.caches * decoder.shape.layers * decoder.shape.width * steps_held(steps, decoder.backend)
    return branches(sampling.guidance) * numbers * decoder.backend.cache_dtype.itemsize


class DelayedGenerator(Generator):
    """A family adds its text encoder and its codec."""

    runs_in_chunks = True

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
        return rows * _row_bytes(self.decoder, steps, sampling)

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
