"""What the search needs from a generator."""

from collections.abc import Callable, Sequence
from typing import Protocol, runtime_checkable

from torch import Tensor, nn

from plancritic.engine.backend import Backend
from plancritic.engine.sampling import Sampling

POOLED_STEPS = 16


class Candidates(Protocol):
    """Unfinished clips. Each prompt has the same number of rows, and its rows lie together."""

    def advance(self, step: int, on_step: Callable[[], None] | None = None) -> None:
        """Go on until `step` steps have been taken in all."""

    def select(self, parents: Tensor) -> None:
        """Row i goes on from row parents[i] of the same prompt. This both prunes and forks."""

    def codes(self) -> Tensor:
        """The whole frames so far, [rows, K, T]."""

    def log_likelihood(self) -> Tensor:
        """Each row's mean log-probability a token, [rows]."""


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
    name: str
    licence: str
    backend: Backend
    sampling: Sampling  # the defaults
    sample_rate: int
    frame_rate: float
    max_frames: int
    extra_steps: int  # T frames take T + extra_steps steps
    # After this many frames, a slice of codes decodes as it does within the whole; None if never.
    context_frames: int | None

    def check(self, prompt: str) -> list[str]:
        """Notes on what it cannot do for this prompt. Raises PlancriticError if it can do nothing."""

    def cache_bytes(self, rows: int, steps: int, sampling: Sampling) -> int:
        """The memory that so many candidates take by that step."""

    def start(
        self, prompts: Sequence[str], seeds: Sequence[int], rows: int, frames: int, sampling: Sampling
    ) -> Candidates:
        """`rows` candidates for each prompt, drawing from a random stream of the prompt's own."""

    def decode(self, codes: Tensor, draft: bool = False) -> Tensor:
        """Audio [rows, channels, samples] on the CPU. A draft need only be good enough to judge."""


@runtime_checkable
class LendsLayers(Protocol):
    """A generator that a `transformer` critic can start from."""

    layers: int

    def trunk(self, layers: int) -> tuple[nn.Module, int]:
        """A trainable copy of its first layers, to be called like `musicgen_network.Trunk`, and their width."""

    def text_states(self, prompt: str, frames: int) -> Tensor:
        """What those layers attend to, [L, width]."""

    def tokens(self, codes: Tensor) -> Tensor:
        """A finished clip's codes [rows, K, T] as the steps that drew them, [rows, K, S]."""
