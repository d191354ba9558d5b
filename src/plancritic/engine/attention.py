"""Attention over several steps at once: for training, for a prefill, and for Siren's few slots a frame."""

import torch
from torch import Tensor
from torch.nn import functional as F


def attend(query: Tensor, key_value: Tensor, heads: int, mask: Tensor | None = None, causal: bool = False) -> Tensor:
    """[B, S, width] for queries of that shape, over keys and values [B, L, 2 * width]."""
    query, key, value = (part.unflatten(-1, (heads, -1)).transpose(1, 2) for part in (query, *key_value.chunk(2, -1)))
    return F.scaled_dot_product_attention(query, key, value, mask, is_causal=causal).transpose(1, 2).flatten(2)


def attend_to_past(qkv: Tensor, heads: int, past: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Causal self-attention for qkv [B, S, 3 * width], and the keys and values of the `past` and of these steps."""
    query, key_value = qkv.tensor_split([qkv.shape[-1] // 3], -1)
    if past is None:
        return attend(query, key_value, heads, causal=True), key_value
    key_value = torch.cat([past, key_value], 1)
    mask = qkv.new_ones(qkv.shape[1], key_value.shape[1], dtype=torch.bool).tril(past.shape[1])
    return attend(query, key_value, heads, mask), key_value
