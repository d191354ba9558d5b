"""Text as the tokens of a pretrained encoder."""

from typing import Any

import torch
from torch import Tensor

from plancritic.errors import PlancriticError


def tokenise(tokenizer: Any, text: str, limit: int) -> Tensor:
    """Token ids [1, L] of one text, unpadded, by a tokenizer of transformers."""
    return within_limit(tokenizer(text, verbose=False)["input_ids"], limit)


def roberta_limit(config: Any) -> int:
    """Its positions start after its pad token."""
    return config.max_position_embeddings - 2


def within_limit(ids: list[int], limit: int) -> Tensor:
    """A text that is too long is refused, never cut."""
    if len(ids) > limit:
        raise PlancriticError(f"The prompt is {len(ids)} tokens long, and the text encoder reads {limit}. Shorten it.")
    return torch.tensor([ids])
