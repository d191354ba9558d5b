"""A pretrained text encoder's token states."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from plancritic.text.tokens import tokenise

T5_TOKENS = 512


class TextEncoder:
    """Encodes each prompt alone, as the libraries disagree on padding. A `projection` is a weight and a bias."""

    def __init__(
        self, tokenizer: Any, model: Any, most_tokens: int, device: torch.device, projection: Sequence[Tensor] = ()
    ) -> None:
        self._tokenizer, self._model, self._most_tokens, self._device = tokenizer, model.to(device), most_tokens, device
        self._projection = [part.to(device, torch.float32, copy=True) for part in projection]
        self.states = lru_cache(maxsize=64)(self._states)

    def ids(self, prompt: str) -> Tensor:
        return tokenise(self._tokenizer, prompt, self._most_tokens)

    @torch.no_grad()
    def _states(self, prompt: str) -> Tensor:
        states = self._model(input_ids=self.ids(prompt).to(self._device)).last_hidden_state[0]
        return F.linear(states, *self._projection) if self._projection else states
