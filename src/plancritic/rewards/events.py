"""The event-aware reward: is each event there, and are they in order?"""

from functools import lru_cache

import torch
from torch import Tensor
from torch.nn import functional as F

from plancritic.errors import PlancriticError
from plancritic.rewards.embedding import TEXTS_KEPT, EmbeddingReward
from plancritic.rewards.interface import Scorer
from plancritic.text.events import split_events

# A turn is due once it has had this many seconds of its equal share of the clip, or half of it.
_GRACE = 0.5


class EventReward(EmbeddingReward):
    """The mean of overall similarity, the weakest event's presence, and the fit to the order."""

    part_names = ("overall", "weakest", "order")

    def __init__(self, scorer: Scorer) -> None:
        super().__init__("events", scorer, scorer.event_windows)
        self._turns = lru_cache(maxsize=TEXTS_KEPT)(self._embed_turns)

    def parts(self, prompt: str, windows: Tensor, heard: float, duration: float) -> Tensor:
        turns = self._turns(prompt)
        share = duration / len(turns)
        due = turns[: max(1, int((heard - min(_GRACE, share / 2)) / share) + 1)]
        mixes = F.normalize(torch.stack([texts.sum(0) for texts in due]), dim=-1)
        overall = F.normalize(windows.mean(1), dim=-1) @ F.normalize(mixes.sum(0), dim=0)
        # An event that shares its turn need only be as present as it is in an even mix.
        presences = [(windows @ texts.T).amax(1) / (texts @ mix) for texts, mix in zip(due, mixes, strict=True)]
        weakest = torch.cat(presences, 1).amin(1).clamp(max=1)
        return torch.stack([overall, weakest, _ordered_fit((windows @ mixes.T).movedim(-1, 0))], 1)

    def check(self, prompt: str) -> None:
        super().check(prompt)
        if not self._turns(prompt):
            raise PlancriticError(f'"{prompt}" asks for no sound to be heard.')

    def _embed_turns(self, prompt: str) -> list[Tensor]:
        """Each turn's text embeddings [events, D], without the events that the scorer does not know."""
        turns: dict[int, list[Tensor]] = {}
        for event in split_events(prompt):
            if (embedding := self.embed_text(event.text)).any():
                turns.setdefault(event.turn, []).append(embedding)
        return [torch.stack(embeddings) for embeddings in turns.values()]


def _ordered_fit(similarity: Tensor) -> Tensor:
    """[rows] from [turns, rows, W]: the best mean similarity when each turn in order takes a run of windows.

    Half of it comes from the runs, which favours clips with nothing else in them, and half from
    one window a turn, in which a short event counts as much as a long one.
    """
    turns, _, windows = similarity.shape
    peaks, runs = similarity[0].cummax(-1).values, similarity[0].cumsum(-1)
    # With too few windows to go round, neighbouring turns may share one.
    shift = int(windows >= turns)
    for turn in similarity[1:]:
        peaks, runs = (F.pad(best, (shift, -shift), value=-torch.inf) for best in (peaks, runs))
        peaks = (peaks + turn).cummax(-1).values
        total = turn.cumsum(-1)
        runs = total + (runs - total + shift * turn).cummax(-1).values
    return (peaks[:, -1] / turns + runs[:, -1] / windows) / 2
