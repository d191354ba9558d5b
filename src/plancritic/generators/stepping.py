"""What the shared candidates need from a family's packed decoder."""

from collections.abc import Callable, Sequence
from typing import Protocol

from torch import Tensor

from plancritic.engine.backend import Backend
from plancritic.engine.cache import KVCache
from plancritic.generators.trunk import CausalTrunk, DecoderShape

# Gives a tensor by its name in the family's plain network.
ReadWeight = Callable[[str], Tensor]
# Gives tokens [rows, k] for fp32 logits [rows, k, V] of a slice of the codebooks.
Choose = Callable[[Tensor, slice], Tensor]


def branches(guidance: float) -> int:
    return 1 if guidance == 1 else 2


class Stepper(Protocol):
    """A batch part-way through decoding. Its caller reserves the cache, and moves it on after each step."""

    cache: KVCache

    def select(self, parents: Tensor) -> None: ...

    def step(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """After tokens [rows, S, K]: what `draw` needs, and the penultimate fp32 states [rows, branches, width].

        Only the first call may take more than one step.
        """

    def draw(self, outlook: Tensor, choose: Choose) -> None:
        """Have every codebook's next token chosen."""


class Packed(Protocol):
    """The weights, which any number of steppers share."""

    backend: Backend
    fingerprint: str
    read: ReadWeight
    caches: int  # of `shape.layers` layers each

    @property
    def shape(self) -> DecoderShape: ...

    def stepper(self, texts: Sequence[Tensor], rows: int, guidance: float, steps: int) -> Stepper:
        """With `rows` for each text, for up to so many steps."""

    def empty_trunk(self, layers: int) -> CausalTrunk:
        """Its first layers as a plain network, whose weights `read` gives."""
