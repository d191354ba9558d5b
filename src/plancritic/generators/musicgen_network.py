"""MusicGen's decoder as a plain, differentiable module. `musicgen_step` is its fast, cached twin."""

import math

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from plancritic.engine.attention import attend, attend_to_past
from plancritic.generators.trunk import CausalTrunk, DecoderShape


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
        mixed, key_value = attend_to_past(self.self_qkv(self.self_norm(x)), self.heads, past)
        x = x + self.self_out(mixed)
        x = x + self.cross_out(attend(self.cross_query(self.cross_norm(x)), self.cross_kv(text), self.heads, text_mask))
        return x + self.ffn_down(F.gelu(self.ffn_up(self.ffn_norm(x)))), key_value


class Trunk(CausalTrunk):
    """The embedding and the blocks. Text states of all zeros give the unconditional branch: attention has no biases."""

    def __init__(self, shape: DecoderShape) -> None:
        super().__init__()
        self.shape = shape
        self.embedding = nn.Embedding(shape.embeddings, shape.width)
        self.blocks = nn.ModuleList(Block(shape) for _ in range(shape.layers))

    def embed(self, indices: Tensor, first_step: int) -> Tensor:
        x = F.embedding_bag(indices.flatten(0, 1), self.embedding.weight, mode="sum").view(*indices.shape[:2], -1)
        return x + positions(first_step + x.shape[1], self.shape.width)[first_step:].to(x)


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


def weight_names(shape: DecoderShape) -> dict[str, torch.Size]:
    with torch.device("meta"):
        return {name: weight.shape for name, weight in Decoder(shape).state_dict().items()}
