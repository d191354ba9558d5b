"""Measures one system's clips, holding one at a time."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from plancritic.audio.files import read_audio
from plancritic.clip import RECORD, record_path
from plancritic.evaluation.embedders import Embedder
from plancritic.evaluation.items import Item
from plancritic.evaluation.metrics import Moments, frechet, inception_score, paired_kl
from plancritic.rewards.embedding import CosineReward
from plancritic.rewards.interface import Reward
from plancritic.rewards.sums import first_embedding
from plancritic.rewards.timeline import HeardEvent, find_events
from plancritic.text.events import split_events

_CLIPS_FOR_IS = 1000  # It cannot exceed the clips in one of its ten splits.


@dataclass(frozen=True)
class Realism:
    """An embedder, and what its figures are called. Only the standard networks' have the standard names."""

    embedder: Embedder
    frechet: str
    inception: str = ""
    kl: str = ""


class Hearing:
    """A reward's figures for a clip: its own value, and by its scorer the plain cosine, recall and order."""

    def __init__(self, reward: Reward, prefix: str = "") -> None:
        self.reward, self._prefix, self._listener = reward, prefix, first_embedding(reward)
        self._cosine = self._listener and CosineReward(self._listener.scorer)

    def figures(self, prompt: str, audio: Tensor, rate: int) -> dict[str, float]:
        asked, figures = (prompt, audio[None], rate, audio.shape[-1] / rate), {}
        if self._cosine and self._listener:
            figures["score"] = 100 * float(self._cosine.score(*asked))
            figures |= _recall_and_order(prompt, find_events(self._listener, prompt, audio, rate))
        if not isinstance(self.reward, CosineReward):
            figures["reward"] = float(self.reward.score(*asked))
        return {self._prefix + name: value for name, value in figures.items()}


def _recall_and_order(prompt: str, events: Sequence[HeardEvent]) -> dict[str, float]:
    """NaN where the scorer knows none of the events, or hears no two in different turns."""
    known = [event.heard for event in events if event.presence is not None]
    heard = [
        (asked.turn, event.start + event.end)
        for asked, event in zip(split_events(prompt), events, strict=True)
        if event.start is not None and event.end is not None
    ]
    ordered = [time < later for (turn, time), (next_turn, later) in pairwise(heard) if turn < next_turn]
    return {name: sum(hits) / len(hits) if hits else math.nan for name, hits in (("recall", known), ("order", ordered))}


class _Sets:
    """One embedder's view of a system's clips and of their references."""

    def __init__(self, realism: Realism) -> None:
        self._realism, self._made, self._real = realism, Moments(), Moments()
        self._logits: list[np.ndarray] = []

    def add(self, made: tuple[np.ndarray, int], real: tuple[np.ndarray, int]) -> dict[str, float]:
        ours, theirs = self._realism.embedder.embed(*made), self._realism.embedder.embed(*real)
        self._made.add(ours.rows)
        self._real.add(theirs.rows)
        if ours.logits is None or theirs.logits is None:
            return {}
        self._logits.append(ours.logits.copy())
        return {self._realism.kl: float(paired_kl(theirs.logits[None], ours.logits[None])[0])}

    def figures(self) -> Iterator[tuple[str, dict[str, Any]]]:
        count, width = min(self._made.count, self._real.count), self._made.width
        few = f"too few clips: {count} samples for {width} dimensions" if count <= width else None
        yield self._realism.frechet, {"value": frechet(self._made, self._real) if count > 1 else None, "note": few}
        if clips := len(self._logits):
            few = f"too few clips: {clips}, under {_CLIPS_FOR_IS}" if clips < _CLIPS_FOR_IS else None
            mean, spread = inception_score(np.stack(self._logits))
            yield self._realism.inception, {"value": mean, "std": spread, "note": few}


@dataclass(frozen=True)
class Meters:
    hearings: Sequence[Hearing]
    realisms: Sequence[Realism]
    references: Mapping[int, Path]  # by row
    longest: float  # seconds of a clip and of its reference that are compared

    def measure(self, clips: Sequence[tuple[Item, Path]], is_ours: bool, on_clip: Callable[[], None]) -> dict[str, Any]:
        """Under "each", a list of every figure that a clip has; under "whole", those of the set."""
        each: dict[str, list[float | None]] = defaultdict(list)
        sets = [_Sets(realism) for realism in self.realisms]
        for item, path in clips:
            samples, rate = read_audio(path, None)
            figures: dict[str, float] = {}
            for hearing in self.hearings:
                figures |= hearing.figures(item.prompt, torch.from_numpy(samples.T), rate)
            if sets:
                real, real_rate = read_audio(self.references[item.row])
                seconds = min(len(samples) / rate, len(real) / real_rate, self.longest)
                pair = [
                    (wave[: round(seconds * hertz)].mean(1), hertz)
                    for wave, hertz in ((samples, rate), (real, real_rate))
                ]
                for own in sets:
                    figures |= own.add(*pair)
            if is_ours:
                record = RECORD.read(record_path(path))
                figures |= {name: record[name] for name in ("tokens", "seconds")}
            for name, value in figures.items():
                each[name].append(value if math.isfinite(value) else None)
            on_clip()
        return {"each": dict(each), "whole": dict(figure for own in sets for figure in own.figures())}
