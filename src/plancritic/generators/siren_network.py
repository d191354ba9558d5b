"""One Siren expert's temporal stack as a plain, differentiable module. `siren_step` is its fast, cached twin."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from plancritic.engine.attention import attend, attend_to_past
from plancritic.generators.trunk import CausalTrunk, DecoderShape


@dataclass(frozen=True)
class SirenShape(DecoderShape):
    depth_layers: int
    text_width: int
    code_width: int  # a code's own vector, a 1 that brings in its bias, and a 1 that marks the start token
    eps: float


def positions(count: int, width: int) -> Tensor:
    """[count, width] sinusoids: sines at the even places, cosines at the odd."""
    angles = torch.arange(count)[:, None] * torch.exp(torch.arange(0, width, 2) * -(math.log(10_000) / width))
    return torch.stack([angles.sin(), angles.cos()], -1).flatten(1)[:, :width]


def gated(x: Tensor) -> Tensor:
    gate, value = x.chunk(2, -1)
    return F.silu(gate) * value


class Block(nn.Module):
    def __init__(self, shape: SirenShape) -> None:
        super().__init__()
        width, self.heads = shape.width, shape.heads
        self.cross_norm, self.self_norm, self.ffn_norm = (nn.RMSNorm(width, shape.eps) for _ in range(3))
        self.cross_query, self.cross_out = nn.Linear(width, width), nn.Linear(width, width)
        self.cross_kv = nn.Linear(shape.text_width, 2 * width)
        self.self_qkv, self.self_out = nn.Linear(width, 3 * width, bias=False), nn.Linear(width, width, bias=False)
        self.ffn_up = nn.Linear(width, 2 * shape.ffn, bias=False)
        self.ffn_down = nn.Linear(shape.ffn, width, bias=False)

    def forward(self, x: Tensor, text: Tensor, text_mask: Tensor | None, past: Tensor | None) -> tuple[Tensor, Tensor]:
        known = 0 if past is None else past.shape[1]
        x = x + positions(known + x.shape[1], x.shape[2])[known:].to(x.device)
        x = x + self.cross_out(attend(self.cross_query(self.cross_norm(x)), self.cross_kv(text), self.heads, text_mask))
        mixed, key_value = attend_to_past(self.self_qkv(self.self_norm(x)), self.heads, past)
        x = x + self.self_out(mixed)
        return x + self.ffn_down(gated(self.ffn_up(self.ffn_norm(x)))), key_value


class Trunk(CausalTrunk):
    """A code's embedding is linear in its short vector, so one product sums a frame's twelve."""

    def __init__(self, shape: SirenShape) -> None:
        super().__init__()
        self.shape = shape
        self.vectors = nn.Embedding(shape.embeddings, shape.code_width)
        self.mixing = nn.Linear(shape.codebooks * shape.code_width, shape.width, bias=False)
        self.blocks = nn.ModuleList(Block(shape) for _ in range(shape.layers))

    def embed(self, indices: Tensor, first_step: int) -> Tensor:
        return self.mixing(self.vectors(indices).flatten(2))
