"""Rewards in two halves: embed windows of the audio, then combine them with the prompt."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional as F

from plancritic.audio.resample import resample
from plancritic.errors import PlancriticError
from plancritic.rewards.interface import Scorer, Windows

DEFAULT_CLAP = "laion/clap-htsat-unfused"
_WINDOWS_AT_ONCE = 64
# Enough for training on the paper's 5,000 prompts to embed each of their events once.
TEXTS_KEPT = 32_768


class EmbeddingReward(ABC):
    part_names: tuple[str, ...] = ()

    def __init__(self, kind: str, scorer: Scorer, windows: Windows) -> None:
        self.name, self.scorer, self.windows = f"{kind}:{scorer.name}", scorer, windows
        self.fingerprint = f"{kind}:{scorer.fingerprint}"
        self.embed_text = lru_cache(maxsize=TEXTS_KEPT)(scorer.embed_text)
        self.part_weights = torch.ones(len(self.part_names)) / len(self.part_names)

    @abstractmethod
    def parts(self, prompt: str, windows: Tensor, heard: float, duration: float) -> Tensor:
        """[rows, parts] from embeddings [rows, W, D] of the first `heard` seconds of `duration`."""

    def combine(self, prompt: str, windows: Tensor, heard: float, duration: float) -> Tensor:
        """The reward, [rows]."""
        return self.total(self.parts(prompt, windows, heard, duration))

    def total(self, parts: Tensor) -> Tensor:
        return (parts * self.part_weights.to(parts.device)).sum(-1)

    def check(self, prompt: str) -> None:
        if not self.embed_text(prompt).any():
            raise PlancriticError(
                f'The {self.scorer.name} scorer knows no sound in "{prompt}". Use --reward {DEFAULT_CLAP}.'
            )

    def embed(self, audio: Tensor, sample_rate: int, spans: Sequence[tuple[int, int]]) -> Tensor:
        """[rows, len(spans), D] for spans, in samples, of audio [rows, channels, samples]."""
        scale = self.scorer.sample_rate / sample_rate
        mono = torch.from_numpy(resample(audio.mean(1).T.numpy(), sample_rate, self.scorer.sample_rate)).T
        length = min(round((spans[0][1] - spans[0][0]) * scale), mono.shape[1])
        starts = [min(round(start * scale), mono.shape[1] - length) for start, _ in spans]
        waves = [row[start : start + length] for row in mono for start in starts]
        batches = (waves[first : first + _WINDOWS_AT_ONCE] for first in range(0, len(waves), _WINDOWS_AT_ONCE))
        return torch.cat([self.scorer.embed_audio(torch.stack(batch)) for batch in batches]).view(
            len(audio), len(spans), -1
        )

    def score(self, prompt: str, audio: Tensor, sample_rate: int, duration: float) -> Tensor:
        windows = self.embed(audio, sample_rate, self.windows.spans(audio.shape[-1], sample_rate))
        return self.combine(prompt, windows, audio.shape[-1] / sample_rate, duration)


class CosineReward(EmbeddingReward):
    """The paper's metric. A clip too long for the scorer is the mean of windows that cover it."""

    part_names = ("cosine",)

    def __init__(self, scorer: Scorer) -> None:
        super().__init__("cosine", scorer, scorer.clip_windows)

    def parts(self, prompt: str, windows: Tensor, heard: float, duration: float) -> Tensor:
        return F.normalize(windows.mean(1), dim=-1) @ self.embed_text(prompt)[:, None]
