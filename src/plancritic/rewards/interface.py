"""What the search needs from a reward, and what an embedding reward needs from a scorer."""

from dataclasses import dataclass
from typing import Protocol, runtime_checkable

from torch import Tensor


@runtime_checkable
class Reward(Protocol):
    name: str

    def check(self, prompt: str) -> None:
        """Raises PlancriticError if it cannot judge this prompt."""

    def score(self, prompt: str, audio: Tensor, sample_rate: int, duration: float) -> Tensor:
        """[rows], higher is better, for audio [rows, channels, samples] of clips that will last `duration` s."""


def reward_fingerprint(reward: Reward) -> str:
    """A reward that cannot fingerprint its weights is known by its name."""
    return getattr(reward, "fingerprint", reward.name)


@dataclass(frozen=True)
class Windows:
    """Windows of `seconds` that start every `hop`, and one more, flush with the end, if needed."""

    seconds: float
    hop: float

    def spans(self, samples: int, sample_rate: int) -> list[tuple[int, int]]:
        length = min(round(self.seconds * sample_rate), samples)
        starts = [*range(0, samples - length, round(self.hop * sample_rate)), samples - length]
        return [(start, start + length) for start in starts]


class Scorer(Protocol):
    """Embeds text and audio as unit vectors in one space."""

    name: str
    fingerprint: str  # of its weights
    sample_rate: int
    clip_windows: Windows  # as long as it can hear at once
    event_windows: Windows  # as short as it can name a sound from
    heard_above: float  # the similarity at which an event counts as heard

    def embed_text(self, text: str) -> Tensor:
        """[D] on the CPU; all zero for a text that is outside its range."""

    def embed_audio(self, waves: Tensor) -> Tensor:
        """[N, D] on the CPU, for mono windows [N, samples]."""
