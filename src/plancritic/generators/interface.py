"""What the search needs from a generator. docs/extending.md shows how to write one."""

import sys
from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import torch
from torch import Tensor, nn

from plancritic.engine.backend import Backend
from plancritic.engine.sampling import Sampling
from plancritic.errors import PlancriticError
from plancritic.text.events import Reading, events_due

POOLED_STEPS = 16


class Candidates(Protocol):
    """Unfinished clips. Each prompt has the same number of rows, and its rows lie together."""

    def advance(self, step: int, on_step: Callable[[], None] | None = None) -> None:
        """Go on until `step` steps have been taken in all."""

    def select(self, parents: Tensor) -> None:
        """Row i goes on from row parents[i] of the same prompt. This both prunes and forks."""

    def codes(self) -> Tensor:
        """The whole frames so far, [rows, K, T]."""


@runtime_checkable
class ShowsLikelihood(Protocol):
    """Candidates that the `likelihood` control can judge."""

    def log_likelihood(self) -> Tensor:
        """Each row's mean log-probability a token, [rows]."""


def log_likelihood_of(candidates: Candidates) -> Tensor:
    if not isinstance(candidates, ShowsLikelihood):
        raise PlancriticError("The critic 'likelihood' needs candidates that have a log_likelihood().")
    return candidates.log_likelihood()


@runtime_checkable
class ShowsStates(Protocol):
    """Candidates that a `state` critic can judge."""

    def pooled_states(self) -> Tensor:
        """The hidden states' mean over each POOLED_STEPS steps so far, [rows, pools, width], in fp16 on the CPU."""


@runtime_checkable
class ShowsTokens(Protocol):
    """Candidates that a `transformer` critic can judge."""

    def tokens(self) -> Tensor:
        """What each step so far has drawn, [rows, K, S]."""


class Generator(Protocol):
    """A subclass needs only its two rates, `start` and `decode`."""

    sample_rate: int
    frame_rate: float
    name: str = ""
    licence: str = "unknown"
    backend: Backend = Backend(torch.device("cpu"), "fp32")
    sampling: Sampling = Sampling(guidance=1.0, top_k=0)  # the defaults
    has_guidance: bool = False
    reading: Reading = "sounds"  # how a prompt is shared among the windows of a long clip
    max_frames: int = sys.maxsize  # its window
    extra_steps: int = 0  # T frames take T + extra_steps steps
    # After this many frames, a slice of codes decodes about as it does within the whole; None if never.
    context_frames: int | None = None
    runs_in_chunks: bool = False  # whether it takes more candidates than `cache_bytes` says would fit
    samples_at_once: int = 400_000  # the most that `decode` is asked for, unless one row has more

    def check(self, prompt: str) -> list[str]:
        """Notes on what it cannot do for this prompt. Raises PlancriticError if it can do nothing."""
        return []

    def cache_bytes(self, rows: int, steps: int, sampling: Sampling) -> int:
        """The memory that so many candidates take by that step."""
        return 0

    @abstractmethod
    def start(
        self, prompts: Sequence[str], seeds: Sequence[int], rows: int, frames: int, sampling: Sampling
    ) -> Candidates:
        """`rows` candidates for each prompt, drawing from a random stream of the prompt's own."""

    @abstractmethod
    def decode(self, codes: Tensor, draft: bool = False) -> Tensor:
        """Audio [rows, channels, samples] on the CPU. A draft need only be good enough to judge."""


def samples_per_frame(generator: Generator) -> int:
    return round(generator.sample_rate / generator.frame_rate)


@dataclass(frozen=True)
class Window:
    """A stretch of a longer clip, which may begin with frames that are already made."""

    frames: int  # with the given ones
    given: Tensor | None  # [prompts or all rows, K, T]
    # The prompt describes `span` frames. This window starts `offset` frames into those, or before them if negative.
    offset: int
    span: int

    @property
    def given_frames(self) -> int:
        return 0 if self.given is None else self.given.shape[-1]

    def prompt(self, whole: str, reading: Reading = "sounds") -> str:
        """The part of the prompt that its new frames should follow."""
        start, stop = self.offset + self.given_frames, self.offset + self.frames
        return events_due(whole, start / self.span, stop / self.span, reading)


@runtime_checkable
class Resumes(Protocol):
    """A generator that can go on from given codes, and so continue a clip, or slide past its window."""

    def resume(
        self, prompts: Sequence[str], seeds: Sequence[int], rows: int, window: Window, sampling: Sampling
    ) -> Candidates:
        """As `start`, but a step is already taken for each given frame, and `codes` begins with those."""


class AudioStream(Protocol):
    def audio(self, codes: Tensor, since: int) -> Tensor:
        """`decode(codes)` from frame `since` on. From call to call the codes only grow, and `since` never falls."""

    def select(self, parents: Tensor) -> None:
        """Follow the candidates' `select`."""


@runtime_checkable
class Streams(Protocol):
    """A generator whose codec need not decode again what `listen` has heard."""

    def audio_stream(self) -> AudioStream: ...


@runtime_checkable
class Encodes(Protocol):
    """A generator that can continue an audio file."""

    channels: int

    def encode(self, audio: Tensor) -> Tensor:
        """Codes [K, T] on the CPU for whole frames of audio [channels, samples]."""


@runtime_checkable
class LendsLayers(Protocol):
    """A generator that a `transformer` critic can start from."""

    layers: int

    def trunk(self, layers: int) -> tuple[nn.Module, int]:
        """A trainable copy of its first layers, to be called like `trunk.CausalTrunk`, and their width."""

    def text_states(self, prompt: str, frames: int) -> Tensor:
        """What those layers attend to, [L, text width]."""

    def tokens(self, codes: Tensor) -> Tensor:
        """A finished clip's codes [rows, K, T] as the steps that drew them, [rows, K, S]."""
