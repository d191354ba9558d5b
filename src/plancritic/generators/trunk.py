"""What every family's plain, differentiable stack of blocks has in common."""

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

    @property
    def embeddings(self) -> int:
        """One table holds each codebook's rows, and after them its pad token, which also starts a clip."""
        return self.codebooks * (self.codebook_size + 1)

    def first_embeddings(self, device: torch.device) -> Tensor:
        return torch.arange(0, self.embeddings, self.codebook_size + 1, device=device)


class CausalTrunk(nn.Module):
    """A block takes states, text, the text's mask and its past keys and values, and gives states, keys and values."""

    shape: DecoderShape
    blocks: nn.ModuleList

    def embed(self, indices: Tensor, first_step: int) -> Tensor:
        """[B, S, width] for rows [B, S, K] of the embedding table."""
        raise NotImplementedError

    def forward(
        self, tokens: Tensor, text: Tensor, text_mask: Tensor | None = None, past: list[Tensor] | None = None
    ) -> Tensor:
        """[B, S + 1, width]: the states after 0 to S steps of tokens [B, K, S].

        A `past` list, empty at first, keeps the keys and values, so that a later call gives only the new states.
        """
        known = past[0].shape[1] if past else 0
        previous = F.pad(tokens, (1, 0), value=self.shape.codebook_size).mT[:, known:]
        x = self.embed(previous + self.shape.first_embeddings(tokens.device), known)
        mask = None if text_mask is None else text_mask[:, None, None]
        for layer, block in enumerate(self.blocks):
            x, key_value = block(x, text, mask, past[layer] if past and known else None)
            if past is not None:
                past[layer : layer + 1] = [key_value]
        return x
