"""The self-attention cache. It holds just the present stage's rows and steps."""

from abc import ABC, abstractmethod
from collections.abc import Hashable

import torch
from torch import Tensor
from torch.nn import functional as F

from plancritic.engine.attention import attend_to_past
from plancritic.engine.backend import Backend
from plancritic.engine.memory import large_empty, release_freed_memory

_LARGE_BYTES = 200_000_000
# In steps. On CUDA each bucket costs a capture, so long ones pay.
_BUCKET, _CUDA_BUCKET = 32, 128


class KVCache(ABC):
    """A step calls `attend` for each layer. Only an empty cache takes several steps at once."""

    def __init__(self, layers: int, heads: int, empty: Tensor) -> None:
        self.length, self._heads = 0, heads
        self._layers = [empty] * layers
        self._parents: Tensor | None = None

    def select(self, parents: Tensor) -> None:
        """Row i goes on from row parents[i]. It takes effect at the next `reserve`."""
        self._parents = parents if self._parents is None else self._parents[parents]

    def reserve(self, steps: int) -> None:
        """Make room up to `steps`, a layer at a time, so that the cache is never held twice."""
        if sum(layer.nbytes for layer in self._layers) > _LARGE_BYTES:
            release_freed_memory()
        self._lay_out(steps, self._parents)
        self._parents = None

    def attend(self, layer: int, qkv: Tensor, steps: int = 1) -> Tensor:
        """Store the keys and values of qkv [rows * steps, 3 * width], and attend over the past."""
        if steps == 1:
            return self._step(layer, qkv)
        mixed, key_value = attend_to_past(qkv.unflatten(0, (-1, steps)), self._heads)
        self._fill(layer, key_value.unflatten(-1, (2, self._heads, -1)))
        return mixed.flatten(0, 1)

    def move_on(self, steps: int = 1) -> None:
        """Count the steps that every layer has stored."""
        self.length += steps

    def now(self, table: Tensor, steps: int = 1) -> Tensor:
        """The rows of a table by step that belong to the steps being taken."""
        return table[self.length : self.length + steps]

    @property
    def layout(self) -> Hashable:
        """While this stays the same, one step is the same operators on the same memory as the next."""
        return self.length

    @abstractmethod
    def _lay_out(self, steps: int, parents: Tensor | None) -> None: ...

    @abstractmethod
    def _step(self, layer: int, qkv: Tensor) -> Tensor: ...

    @abstractmethod
    def _fill(self, layer: int, key_value: Tensor) -> None:
        """Store the first steps, [rows, steps, 2, heads, head width]."""


class DenseCache(KVCache):
    """Each layer is [2, rows, heads, steps, head width], for torch's fused attention.

    A step learns its place from tensors, and attends to a whole bucket under a mask, so that a graph can replay it.
    """

    def __init__(self, layers: int, rows: int, heads: int, head_width: int, backend: Backend) -> None:
        empty = torch.empty(2, rows, heads, 0, head_width, dtype=backend.cache_dtype, device=backend.device)
        super().__init__(layers, heads, empty)
        self._place, self._mask, self._moves = empty.new_zeros(1, dtype=torch.long), empty.new_empty(1, 1, 1, 0), 0

    def move_on(self, steps: int = 1) -> None:
        super().move_on(steps)
        self._place += steps
        self._mask[..., : self.length + 1] = 0

    def now(self, table: Tensor, steps: int = 1) -> Tensor:
        return table[:steps] if steps > 1 else table.index_select(0, self._place)

    @property
    def layout(self) -> Hashable:
        return self._moves, self._span

    @property
    def _span(self) -> int:
        return min(_round_up(self.length + 1, _bucket(self._mask.device)), self._mask.shape[-1])

    def _lay_out(self, steps: int, parents: Tensor | None) -> None:
        _, had_rows, heads, had_steps, width = self._layers[0].shape
        rows, room = had_rows if parents is None else len(parents), _dense_steps(steps, self._mask.device)
        stays = (rows, room) == (had_rows, had_steps)
        if stays and parents is None:
            return
        for index, old in enumerate(self._layers):
            kept = old[:, :, :, : self.length]
            if not stays:  # Zeros, as a mask does not hide a NaN.
                self._layers[index] = old.new_zeros(2, rows, heads, room, width)
            self._layers[index][:, :, :, : self.length] = kept if parents is None else kept.index_select(1, parents)
        if not stays:
            self._mask, self._moves = self._mask.new_full((1, 1, 1, room), -torch.inf), self._moves + 1
            self.move_on(0)

    def _fill(self, layer: int, key_value: Tensor) -> None:
        self._layers[layer][:, :, :, : key_value.shape[1]] = key_value.permute(2, 0, 3, 1, 4)

    def _step(self, layer: int, qkv: Tensor) -> Tensor:
        stored, span = self._layers[layer], self._span
        rows, heads = stored.shape[1:3]
        qkv = qkv.view(rows, 3, heads, 1, -1)
        stored.index_copy_(3, self._place, qkv[:, 1:].transpose(0, 1))
        keys, values = stored[:, :, :, :span]
        return F.scaled_dot_product_attention(qkv[:, 0], keys, values, self._mask[..., :span]).reshape(rows, -1)


class SharedCache(KVCache):
    """Each layer is [2, heads, slots, head width], and each row lists its steps' slots. Forks share their past."""

    def __init__(self, layers: int, rows: int, heads: int, head_width: int, backend: Backend) -> None:
        from plancritic.engine import loops  # Numba takes a while to import.

        super().__init__(layers, heads, torch.empty(2, heads, 0, head_width, dtype=backend.cache_dtype))
        self._slots, self._loops = torch.empty(rows, 0, dtype=torch.long), loops

    def _lay_out(self, steps: int, parents: Tensor | None) -> None:
        slots = self._slots if parents is None else self._slots[parents]
        kept, places = slots[:, : self.length].unique(return_inverse=True)
        fresh = len(kept) + torch.arange(len(slots) * (steps - self.length)).view(len(slots), -1)
        for index, old in enumerate(self._layers):
            shape = (2, self._heads, len(kept) + fresh.numel(), old.shape[-1])
            self._layers[index] = new = large_empty(shape, old.dtype)
            self._loops.copy_slots(old, kept, new)
        self._slots = torch.cat([places, fresh], 1)

    def _fill(self, layer: int, key_value: Tensor) -> None:
        rows, steps = key_value.shape[:2]
        self._layers[layer].unflatten(2, (rows, -1))[:, :, :, :steps] = key_value.permute(2, 3, 0, 1, 4)

    def _step(self, layer: int, qkv: Tensor) -> Tensor:
        return self._loops.attend_to_slots(qkv, self._layers[layer], self._slots, self.length)


def _round_up(number: int, unit: int) -> int:
    return -(-number // unit) * unit


def _bucket(device: torch.device) -> int:
    return _CUDA_BUCKET if device.type == "cuda" else _BUCKET


def _dense_steps(steps: int, device: torch.device) -> int:
    """An early stage is often a wide one, and cannot afford a long bucket."""
    return _round_up(steps, _bucket(device) if steps > 2 * _BUCKET else _BUCKET)


def steps_held(steps: int, backend: Backend) -> int:
    """The most that a row takes when so many are reserved."""
    return steps if backend.runs_loops else _dense_steps(steps, backend.device)


def new_cache(layers: int, rows: int, heads: int, head_width: int, backend: Backend) -> KVCache:
    return (SharedCache if backend.runs_loops else DenseCache)(layers, rows, heads, head_width, backend)
