"""The self-attention cache. It holds just the present stage's rows and steps, and is laid out anew between stages."""

from abc import ABC, abstractmethod

import torch
from torch import Tensor
from torch.nn import functional as F

from plancritic.engine.attention import attend_to_past
from plancritic.engine.backend import Backend
from plancritic.engine.kernels import large_empty, release_freed_memory, weighted_sums

_LARGE_BYTES = 200_000_000
_PAGE = 32  # steps


class KVCache(ABC):
    def __init__(self, layers: int, heads: int, empty: Tensor) -> None:
        self.length, self._heads = 0, heads
        self._layers = [empty] * layers
        self._parents: Tensor | None = None

    def select(self, parents: Tensor) -> None:
        """Row i goes on from row parents[i]. The copy waits for `reserve`, which needs one anyway."""
        self._parents = parents if self._parents is None else self._parents[parents]

    def reserve(self, steps: int) -> None:
        """Make room up to `steps`, a layer at a time, so that the cache is never held twice."""
        if sum(layer.nbytes for layer in self._layers) > _LARGE_BYTES:
            release_freed_memory()
        self._lay_out(steps, self._parents)
        self._parents = None

    def attend(self, layer: int, qkv: Tensor, steps: int = 1) -> Tensor:
        """Store the keys and values of qkv [rows * steps, 3 * width], and attend over the past.

        Only an empty cache takes several steps at once.
        """
        if steps == 1:
            return self._step(layer, qkv)
        mixed, key_value = attend_to_past(qkv.unflatten(0, (-1, steps)), self._heads)
        self._fill(layer, key_value.unflatten(-1, (2, self._heads, -1)))
        return mixed.flatten(0, 1)

    @abstractmethod
    def _lay_out(self, steps: int, parents: Tensor | None) -> None: ...

    @abstractmethod
    def _step(self, layer: int, qkv: Tensor) -> Tensor: ...

    @abstractmethod
    def _fill(self, layer: int, key_value: Tensor) -> None:
        """Store the first steps, [rows, steps, 2, heads, head width]."""


class DenseCache(KVCache):
    """Each layer is [2, rows, heads, steps, head width], for torch's fused attention."""

    def __init__(self, layers: int, rows: int, heads: int, head_width: int, backend: Backend) -> None:
        empty = torch.empty(2, rows, heads, 0, head_width, dtype=backend.dtype, device=backend.device)
        super().__init__(layers, heads, empty)

    def _lay_out(self, steps: int, parents: Tensor | None) -> None:
        for index, old in enumerate(self._layers):
            kept = old[:, :, :, : self.length]
            kept = kept if parents is None else kept.index_select(1, parents)
            self._layers[index] = new = large_empty((*kept.shape[:3], steps, kept.shape[4]), like=old)
            new[:, :, :, : self.length] = kept

    def _fill(self, layer: int, key_value: Tensor) -> None:
        self._layers[layer][:, :, :, : key_value.shape[1]] = key_value.permute(2, 0, 3, 1, 4)

    def _step(self, layer: int, qkv: Tensor) -> Tensor:
        stored = self._layers[layer]
        rows, heads = stored.shape[1:3]
        qkv = qkv.view(rows, 3, heads, 1, -1)
        stored.narrow(3, self.length, 1).copy_(qkv[:, 1:].transpose(0, 1))
        keys, values = stored.narrow(3, 0, self.length + 1)
        return F.scaled_dot_product_attention(qkv[:, 0], keys, values).reshape(rows, -1)


class PagedCache(KVCache):
    """Each layer is [2, pages, heads, steps of a page * head width]. Forks share their full pages.

    With a page's keys stored transposed, both of attention's products are weighted sums of table
    rows. On x86 that kernel is two to three times as fast as torch's attention for a single query.
    """

    def __init__(self, layers: int, rows: int, heads: int, head_width: int, backend: Backend) -> None:
        super().__init__(layers, heads, torch.empty(2, 0, heads, _PAGE * head_width, dtype=backend.cache_dtype))
        self._head_width = head_width
        self._pages = torch.empty(rows, 0, dtype=torch.int32)

    def _lay_out(self, steps: int, parents: Tensor | None) -> None:
        pages = self._pages if parents is None else self._pages[parents]
        full, begun, needed = self.length // _PAGE, -(-self.length // _PAGE), -(-steps // _PAGE)
        shared, places = pages[:, :full].unique(return_inverse=True)
        # The rows' own pages lie side by side, so that a step writes to one slice.
        own = len(shared) + torch.arange((needed - full) * len(pages)).view(-1, len(pages)).T
        kept = torch.cat([shared, pages[:, full:begun].flatten()])
        for index, old in enumerate(self._layers):
            self._layers[index] = new = large_empty((2, len(shared) + own.numel(), *old.shape[2:]), like=old)
            for half in range(2):
                torch.index_select(old[half], 0, kept, out=new[half, : len(kept)])
        self._pages = torch.cat([places, own], 1).int()
        self._open_page = self._indexed_length = -1

    def _fill(self, layer: int, key_value: Tensor) -> None:
        rows, (keys, values) = len(key_value), self._layers[layer]
        for page, part in enumerate(key_value.split(_PAGE, 1)):
            (key, value), own = part.permute(2, 0, 3, 1, 4), slice(page * rows, (page + 1) * rows)
            keys[own].view(rows, self._heads, -1, _PAGE)[..., : part.shape[1]] = key.mT
            values[own].view(rows, self._heads, _PAGE, -1)[:, :, : part.shape[1]] = value

    def _step(self, layer: int, qkv: Tensor) -> Tensor:
        if self._indexed_length != self.length:
            self._index()
        rows, width, (page, slot) = len(qkv), self._head_width, divmod(self.length, _PAGE)
        keys, values = self._layers[layer]
        query, key, value = qkv.view(rows, 3, self._heads, width).unbind(1)
        keys[self._written].view(rows, -1, width, _PAGE)[..., slot] = key
        values[self._written].view(rows, -1, _PAGE, width)[:, :, slot] = value
        query = (query * width**-0.5).to(keys.dtype)[:, :, None].expand(-1, -1, page + 1, -1)
        scores = weighted_sums(keys.view(-1, _PAGE), self._key_rows, query)
        weights = scores.view(rows * self._heads, -1)[:, : self.length + 1].softmax(-1)
        return weighted_sums(values.view(-1, width), self._value_rows, weights).view(rows, -1).to(qkv.dtype)

    def _index(self) -> None:
        """Which rows of its two tables each head reads at this step. All layers share them."""
        if (page := self.length // _PAGE) != self._open_page:
            heads, parts, slots = (torch.arange(n, dtype=torch.int32) for n in (self._heads, self._head_width, _PAGE))
            blocks = (self._pages[:, None, : page + 1] * self._heads + heads[:, None])[..., None]
            self._key_rows = (blocks * self._head_width + parts).flatten(0, 2)
            self._page_value_rows = (blocks * _PAGE + slots).view(-1, (page + 1) * _PAGE)
            self._written = slice(first := int(self._pages[0, page]), first + len(self._pages))
            self._open_page = page
        self._value_rows = self._page_value_rows[:, : self.length + 1].contiguous()
        self._indexed_length = self.length


def new_cache(layers: int, rows: int, heads: int, head_width: int, backend: Backend) -> KVCache:
    return (PagedCache if backend.is_x86 else DenseCache)(layers, rows, heads, head_width, backend)
