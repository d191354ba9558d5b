"""Attention to the prompt, with everything that depends on the prompt alone done once."""

from collections.abc import Callable, Sequence
from functools import cached_property

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from plancritic.engine.backend import Backend
from plancritic.engine.linear import Linear

# Adds the sublayer's output to a residual [rows, width], given its normalised copy. A prompt's rows lie together.
AddAttention = Callable[[Tensor, Tensor], None]


class CrossAttention:
    """One cross-attention sublayer. `biases`, if it has any, are those of its three weights."""

    def __init__(
        self, query: Tensor, key_value: Tensor, out: Tensor, heads: int, backend: Backend, biases: Sequence[Tensor] = ()
    ) -> None:
        self._query, self._out = (weight.to(backend.device, backend.weight_dtype) for weight in (query, out))
        self._key_value = backend.linear(key_value, rounds=False)
        self._biases = [bias.to(backend.device, backend.dtype) for bias in biases]
        self._heads, self._backend = heads, backend

    def bind(self, texts: Sequence[Tensor]) -> AddAttention:
        """For each prompt's states [L, text width], on the device."""
        if not self._backend.runs_loops:
            return self._plain(texts)
        if max(map(len, texts)) * self._heads <= len(self._query) // 2:
            return self._folded(texts)
        if len(texts) == 1:
            return self._plain(texts)
        # One by one, so that each prompt is rounded just as it would be alone.
        each = [self.bind([text]) for text in texts]

        def add(residual: Tensor, x: Tensor) -> None:
            for own, *rows in zip(each, residual.chunk(len(each)), x.chunk(len(each)), strict=True):
                own(*rows)

        return add

    def _project(self, text: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Scaled keys and values, each [L, heads, head width], and what a score has from the prompt alone."""
        projected = self._key_value(text) + (self._biases[1] if self._biases else 0)
        keys, values = projected.view(len(text), 2, self._heads, -1).unbind(1)
        keys = keys * keys.shape[-1] ** -0.5
        return keys, values, (keys * (self._biases[0].view(self._heads, -1) if self._biases else 0)).sum(-1)

    @cached_property
    def _projections(self) -> list[Linear]:
        return [self._backend.linear(weight) for weight in (self._query, self._out)]

    def _plain(self, texts: Sequence[Tensor]) -> AddAttention:
        (query, out), prompts, dtype = self._projections, len(texts), self._backend.attention_dtype
        key, value, mask = (
            pad_sequence(list(own), batch_first=True, padding_value=padding).to(dtype).transpose(1, 2).contiguous()
            for own, padding in zip(zip(*map(self._project, texts), strict=True), (0, 0, -torch.inf), strict=True)
        )

        def add(residual: Tensor, x: Tensor) -> None:
            # A prompt's rows are the queries of one attention, so its keys are read once.
            queries = query(x).to(dtype).view(prompts, -1, self._heads, key.shape[-1]).transpose(1, 2)
            mixed = F.scaled_dot_product_attention(queries, key, value, mask[:, :, None], scale=1)
            out.add_to(residual, mixed.transpose(1, 2).reshape(x.shape).to(x.dtype))
            if self._biases:
                residual += self._biases[2]

        return add

    def _folded(self, texts: Sequence[Tensor]) -> AddAttention:
        """Multiply the two projections into a short prompt's keys and values, which are smaller."""
        from plancritic.engine.loops import folded_attention

        keys, values, offsets = zip(*map(self._project, texts), strict=True)
        query, out = (
            weight.to(self._backend.dtype).unflatten(0, (self._heads, -1)) for weight in (self._query, self._out.T)
        )
        # Each head's weights sum to one, so a share of the bias can ride on every token.
        share = self._biases[2] / self._heads if self._biases else 0
        to_scores = torch.cat([own.transpose(0, 1) @ query for own in keys], 1)
        to_output = torch.cat([own.transpose(0, 1) @ out + share for own in values], 1)
        dtype, lengths = self._backend.cache_dtype, [len(text) for text in texts]
        return folded_attention(to_scores.to(dtype), to_output.to(dtype), torch.cat(offsets).float(), lengths)
