"""Which of a prompt's events a clip holds, and when."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from plancritic.rewards.embedding import EmbeddingReward
from plancritic.text.events import split_events

_SAME_SOUND = 0.97  # the similarity of two texts that ask for one sound


@dataclass(frozen=True)
class HeardEvent:
    """`presence` is the similarity to the event's best window, or None if the scorer does not know it."""

    text: str
    heard: bool
    presence: float | None
    start: float | None = None
    end: float | None = None


def find_events(
    reward: EmbeddingReward, prompt: str, audio: Tensor, sample_rate: int, onset: float = 0
) -> list[HeardEvent]:
    """For audio [channels, samples] that starts at second `onset`. An event is looked for everywhere in it."""
    spans, threshold = reward.scorer.event_windows.spans(audio.shape[-1], sample_rate), reward.scorer.heard_above
    windows = reward.embed(audio[None], sample_rate, spans)[0]
    # Windows overlap, so each stands for the time that is nearer to its centre than to another.
    centres = np.mean(spans, 1)
    edges = (np.array([0, *(centres[1:] + centres[:-1]) / 2, audio.shape[-1]]) / sample_rate + onset).round(2).tolist()
    events, found = split_events(prompt), []
    for event in events:
        text = reward.embed_text(event.text)
        similarity = (windows @ text).numpy()
        presence = round(float(similarity.max()), 3) if text.any() else None
        present = np.flatnonzero(similarity > max((similarity.max() + threshold) / 2, threshold))
        turns = [other.turn for other in events if torch.dot(reward.embed_text(other.text), text) > _SAME_SOUND]
        if presence is not None and len(own := _own_windows(present, turns, event.turn)):
            found.append(HeardEvent(event.text, True, presence, edges[own[0]], edges[own[-1] + 1]))
        else:
            found.append(HeardEvent(event.text, False, presence))
    return found


def _own_windows(present: np.ndarray, turns: list[int], turn: int) -> np.ndarray:
    """In "A, B, then A again", the widest gap in the windows that hold A parts the two."""
    returns = sorted({later for later in turns[1:] if later > turns[0] and later - 1 not in turns})
    gaps = np.diff(present)
    cuts = sorted(index + 1 for index in np.argsort(-gaps, kind="stable")[: len(returns)] if gaps[index] > 1)
    parts, ordinal = np.split(present, cuts), sum(later <= turn for later in returns)
    return parts[ordinal] if ordinal < len(parts) else present[:0]
