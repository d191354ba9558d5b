"""Which of the built-in model's sounds a phrase names, read by MiniLM and a small trained head."""

from functools import cache, lru_cache
from typing import NamedTuple

import torch
from torch import Tensor, nn

from plancritic import builtin
from plancritic.text.minilm import MiniLM
from plancritic.text.tokens import within_limit

_WIDTH = 384
_MOST_TOKENS = 256
# Chosen on benchmarks/prompts/range.jsonl. A sound needs more evidence beside something foreign.
_KNOWN, _KNOWN_BESIDE_FOREIGN, _FOREIGN = 0.15, 0.7, 0.9


class NamingHead(nn.Module):
    """A logit for each sound, and a last one for any other, from a phrase's token states."""

    def __init__(self, sounds: int) -> None:
        super().__init__()
        self.word = nn.Sequential(nn.Dropout(0.2), nn.Linear(_WIDTH, 256), nn.GELU(), nn.Linear(256, sounds + 1))
        self.phrase = nn.Sequential(nn.Dropout(0.2), nn.Linear(_WIDTH, sounds + 1))

    def forward(self, states: Tensor, mask: Tensor) -> Tensor:
        mask = mask[..., None]
        mean = nn.functional.normalize((states * mask).sum(1), dim=-1) * _WIDTH**0.5
        return self.word(states).masked_fill(~mask, -1e4).amax(1) + self.phrase(mean)


class Naming(NamedTuple):
    shares: Tensor  # [sounds], summing to 1, or all zero for a phrase that names none
    foreign: bool  # whether the phrase asks for something that is not among the sounds


@cache
def load_text_encoder() -> MiniLM:
    return MiniLM()


@cache
def _head() -> NamingHead:
    head = NamingHead(len(builtin.sounds()))
    head.load_state_dict(builtin.weights("naming"))
    return head.eval()


@lru_cache(maxsize=32_768)
@torch.inference_mode()
def name_sounds(phrase: str) -> Naming:
    encoder = load_text_encoder()
    ids = within_limit(encoder.ids(phrase), _MOST_TOKENS)
    chances = _head()(encoder.states(ids), torch.ones_like(ids, dtype=torch.bool))[0].sigmoid()
    known, foreign = chances[:-1], bool(chances[-1] > _FOREIGN)
    if known.max() < (_KNOWN_BESIDE_FOREIGN if foreign else _KNOWN):
        return Naming(torch.zeros_like(known), foreign=True)
    return Naming(known**3 / (known**3).sum(), foreign)
