"""MusicGen's decoder as a plain, differentiable module. `musicgen_step` is its fast, cached twin."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F


@dataclass(frozen=True)
class DecoderShape:
    width: int
    layers: int
    heads: int
    ffn: int
    codebooks: int
    codebook_size: int


def positions(count: int, width: int) -> Tensor:
    """[count, width] sinusoids: all cosines, then all sines."""
    half = width // 2
    rates = torch.exp(torch.arange(half) * -(math.log(10_000) / (half - 1)))
    angles = torch.arange(count)[:, None] * rates
    return torch.cat([angles.cos(), angles.sin()], 1)


class Block(nn.Module):
    def __init__(self, shape: DecoderShape) -> None:
        super().__init__()
        width, self.heads = shape.width, shape.heads
        self.self_norm = nn.LayerNorm(width)
        self.self_qkv = nn.Linear(width, 3 * width, bias=False)
        self.self_out = nn.Linear(width, width, bias=False)
        self.cross_norm = nn.LayerNorm(width)
        self.cross_query = nn.Linear(width, width, bias=False)
        self.cross_kv = nn.Linear(width, 2 * width, bias=False)
        self.cross_out = nn.Linear(width, width, bias=False)
        self.ffn_norm = nn.LayerNorm(width)
        self.ffn_up = nn.Linear(width, shape.ffn, bias=False)
        self.ffn_down = nn.Linear(shape.ffn, width, bias=False)

    def forward(self, x: Tensor, text: Tensor, text_mask: Tensor | None, past: Tensor | None) -> tuple[Tensor, Tensor]:
        """The new states, and the keys and values [B, S, 2 * width] of the `past` and of these steps."""
        query, key_value = self.self_qkv(self.self_norm(x)).tensor_split([x.shape[-1]], -1)
        mask = None
        if past is not None:
            key_value = torch.cat([past, key_value], 1)
            mask = x.new_ones(x.shape[1], key_value.shape[1], dtype=torch.bool).tril(past.shape[1])
        key, value = key_value.chunk(2, -1)
        x = x + self.self_out(self._attend(query, key, value, mask, causal=past is None))
        query, (key, value) = self.cross_query(self.cross_norm(x)), self.cross_kv(text).chunk(2, -1)
        mask = None if text_mask is None else text_mask[:, None, None]
        x = x + self.cross_out(self._attend(query, key, value, mask))
        return x + self.ffn_down(F.gelu(self.ffn_up(self.ffn_norm(x)))), key_value

    def _attend(self, query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, causal: bool = False) -> Tensor:
        query, key, value = (part.unflatten(-1, (self.heads, -1)).transpose(1, 2) for part in (query, key, value))
        return F.scaled_dot_product_attention(query, key, value, mask, is_causal=causal).transpose(1, 2).flatten(2)


class Trunk(nn.Module):
    """The embedding and the blocks. Text states of all zeros give the unconditional branch: attention has no biases."""

    def __init__(self, shape: DecoderShape) -> None:
        super().__init__()
        self.shape = shape
        # Each codebook's rows, then its pad token.
        self.embedding = nn.Embedding(shape.codebooks * (shape.codebook_size + 1), shape.width)
        self.blocks = nn.ModuleList(Block(shape) for _ in range(shape.layers))

    def forward(
        self, tokens: Tensor, text: Tensor, text_mask: Tensor | None = None, past: list[Tensor] | None = None
    ) -> Tensor:
        """[B, S + 1, width]: the states after 0 to S steps of tokens [B, K, S].

        A `past` list, empty at first, keeps the keys and values, so that a later call gives only the new states.
        """
        known, codebooks = past[0].shape[1] if past else 0, self.shape.codebooks
        previous = F.pad(tokens, (1, 0), value=self.shape.codebook_size).mT[:, known:]
        indices = previous + torch.arange(codebooks, device=tokens.device) * (self.shape.codebook_size + 1)
        x = F.embedding_bag(indices.flatten(0, 1), self.embedding.weight, mode="sum").view(*indices.shape[:2], -1)
        x = x + positions(tokens.shape[-1] + 1, self.shape.width)[known:].to(x)
        for layer, block in enumerate(self.blocks):
            x, key_value = block(x, text, text_mask, past[layer] if past and known else None)
            if past is not None:
                past[layer : layer + 1] = [key_value]
        return x


class Decoder(Trunk):
    def __init__(self, shape: DecoderShape) -> None:
        super().__init__(shape)
        self.norm = nn.LayerNorm(shape.width)
        self.heads = nn.Linear(shape.width, shape.codebooks * shape.codebook_size, bias=False)

    def states(self, tokens: Tensor, text: Tensor, text_mask: Tensor | None = None) -> Tensor:
        """[B, S, width]: the state from which step s of tokens [B, K, S] is drawn."""
        return self.norm(self(tokens[..., :-1], text, text_mask))

    def logits(self, tokens: Tensor, text: Tensor, text_mask: Tensor | None = None) -> Tensor:
        """[B, S, K, codebook_size]."""
        return self.heads(self.states(tokens, text, text_mask)).unflatten(-1, (self.shape.codebooks, -1))
