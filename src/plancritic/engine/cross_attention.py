"""Attention to the prompt, with everything that depends on the prompt alone done once."""

from collections.abc import Callable, Sequence

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.utils.rnn import pad_sequence

from plancritic.engine.backend import Backend

# Normalised states [prompts, rows, width] -> the sublayer's output, of the same shape.
Attend = Callable[[Tensor], Tensor]


def pad_texts(texts: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """States [prompts, L, width], and a mask [prompts, L] of the real ones."""
    text = pad_sequence(list(texts), batch_first=True)
    return text, (torch.arange(text.shape[1]) < torch.tensor([len(states) for states in texts])[:, None]).to(
        text.device
    )


class CrossAttention:
    """One bias-free cross-attention sublayer."""

    def __init__(self, query: Tensor, key_value: Tensor, out: Tensor, heads: int, backend: Backend) -> None:
        self._query, self._out = (weight.to(backend.device, backend.weight_dtype) for weight in (query, out))
        self._key_value = backend.linear(key_value)
        self._heads, self._backend = heads, backend

    def bind(self, text: Tensor, mask: Tensor) -> Attend:
        """For text states [prompts, L, width], of which `mask` marks the real ones."""
        prompts, length, width = text.shape
        projected = self._key_value(text.flatten(0, 1)).view(prompts, length, 2, self._heads, -1)
        keys, values = projected.permute(2, 0, 3, 1, 4)
        if prompts * length * self._heads <= width:
            return self._folded(keys, values, mask)
        query, out = (self._backend.linear(weight) for weight in (self._query, self._out))

        def attend(x: Tensor) -> Tensor:
            # A prompt's rows are the queries of one attention, so its keys are read once.
            queries = query(x.flatten(0, 1)).view(*x.shape[:2], self._heads, -1).transpose(1, 2)
            mixed = F.scaled_dot_product_attention(queries, keys, values, mask[:, None, None])
            return out(mixed.transpose(1, 2).reshape(-1, width)).view_as(x)

        return attend

    def _folded(self, keys: Tensor, values: Tensor, mask: Tensor) -> Attend:
        """Multiply the two projections into a short prompt's keys and values, which are smaller."""
        heads, length, head_width = keys.shape[1:]
        to_scores = (keys * head_width**-0.5) @ self._query.to(keys.dtype).view(heads, head_width, -1)
        to_output = values @ self._out.to(keys.dtype).T.reshape(heads, head_width, -1)
        to_scores, to_output = to_scores.flatten(1, 2).mT.contiguous(), to_output.flatten(1, 2)
        padding = torch.zeros_like(mask, dtype=keys.dtype).masked_fill(~mask, -torch.inf).repeat(1, heads)[:, None]

        def attend(x: Tensor) -> Tensor:
            weights = torch.baddbmm(padding, x, to_scores).view(-1, length).softmax(-1)
            return torch.bmm(weights.view(*x.shape[:2], -1), to_output)

        return attend
