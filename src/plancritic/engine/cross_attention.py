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
    """One cross-attention sublayer. `biases`, if it has any, are those of its three weights."""

    def __init__(
        self, query: Tensor, key_value: Tensor, out: Tensor, heads: int, backend: Backend, biases: Sequence[Tensor] = ()
    ) -> None:
        self._query, self._out = (weight.to(backend.device, backend.weight_dtype) for weight in (query, out))
        self._key_value = backend.linear(key_value)
        self._biases = [bias.to(backend.device, backend.dtype) for bias in biases]
        self._heads, self._backend = heads, backend

    def bind(self, text: Tensor, mask: Tensor) -> Attend:
        """For text states [prompts, L, text width], of which `mask` marks the real ones."""
        (prompts, length), width = mask.shape, len(self._query)
        projected = self._key_value(text.flatten(0, 1)) + (self._biases[1] if self._biases else 0)
        keys, values = projected.view(prompts, length, 2, self._heads, -1).permute(2, 0, 3, 1, 4)
        # What a score has from the prompt alone, [prompts, heads, 1, L].
        offsets = torch.zeros_like(keys[..., :1].mT).masked_fill(~mask[:, None, None], -torch.inf)
        if self._biases:
            offsets += self._biases[0].view(self._heads, 1, -1) @ keys.mT * keys.shape[-1] ** -0.5
        attend = (self._folded if prompts * length * self._heads <= width else self._plain)(keys, values, offsets)
        return (lambda x: attend(x).add_(self._biases[2])) if self._biases else attend

    def _plain(self, keys: Tensor, values: Tensor, offsets: Tensor) -> Attend:
        query, out = (self._backend.linear(weight) for weight in (self._query, self._out))

        def attend(x: Tensor) -> Tensor:
            # A prompt's rows are the queries of one attention, so its keys are read once.
            queries = query(x.flatten(0, 1)).view(*x.shape[:2], self._heads, -1).transpose(1, 2)
            mixed = F.scaled_dot_product_attention(queries, keys, values, offsets)
            return out(mixed.transpose(1, 2).reshape(-1, x.shape[2])).view_as(x)

        return attend

    def _folded(self, keys: Tensor, values: Tensor, offsets: Tensor) -> Attend:
        """Multiply the two projections into a short prompt's keys and values, which are smaller."""
        prompts, heads, length, head_width = keys.shape
        to_scores = (keys * head_width**-0.5) @ self._query.to(keys.dtype).view(heads, head_width, -1)
        to_output = values @ self._out.to(keys.dtype).T.reshape(heads, head_width, -1)
        to_scores, to_output = to_scores.flatten(1, 2).mT.contiguous(), to_output.flatten(1, 2)
        offsets = offsets.reshape(prompts, 1, -1)

        def attend(x: Tensor) -> Tensor:
            weights = torch.baddbmm(offsets, x, to_scores).view(-1, length).softmax(-1)
            return torch.bmm(weights.view(*x.shape[:2], -1), to_output)

        return attend
