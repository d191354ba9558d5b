"""Weighted sums of rewards, and the penalty for sounds to avoid."""

from collections.abc import Sequence

import torch
from torch import Tensor

from plancritic.errors import PlancriticError
from plancritic.rewards.embedding import EmbeddingReward
from plancritic.rewards.interface import Reward, reward_fingerprint
from plancritic.rewards.names import Term, spell_reward
from plancritic.text.events import split_events

Terms = Sequence[tuple[float, Reward]]


class _Sum:
    def __init__(self, terms: Terms) -> None:
        self.terms = terms
        self.name = spell_reward([Term(weight, "", reward.name) for weight, reward in terms])
        self.fingerprint = repr([(float(weight), reward_fingerprint(reward)) for weight, reward in terms])

    def check(self, prompt: str) -> None:
        for _, reward in self.terms:
            reward.check(prompt)


class _ScoreSum(_Sum):
    def score(self, prompt: str, audio: Tensor, sample_rate: int, duration: float) -> Tensor:
        scores = [weight * reward.score(prompt, audio, sample_rate, duration) for weight, reward in self.terms]
        return torch.stack(scores).sum(0)


class _EmbeddingSum(_Sum, EmbeddingReward):
    """Of rewards that read the same windows of one scorer, which are then embedded once."""

    def __init__(self, terms: Sequence[tuple[float, EmbeddingReward]]) -> None:
        EmbeddingReward.__init__(self, "", terms[0][1].scorer, terms[0][1].windows)
        _Sum.__init__(self, terms)
        self._rewards = [reward for _, reward in terms]
        self.part_names = tuple(f"{n}_{name}" for n, own in enumerate(self._rewards, 1) for name in own.part_names)
        self.part_weights = torch.cat([weight * reward.part_weights for weight, reward in terms])

    def parts(self, prompt: str, windows: Tensor, heard: float, duration: float) -> Tensor:
        return torch.cat([reward.parts(prompt, windows, heard, duration) for reward in self._rewards], 1)


class _Presence(EmbeddingReward):
    """How clearly any window holds any of some sounds, whatever the prompt."""

    part_names = ("avoided",)

    def __init__(self, like: EmbeddingReward, texts: Sequence[str]) -> None:
        super().__init__("avoid", like.scorer, like.windows)
        self.fingerprint += repr(texts)
        sounds = [sound for text in texts for sound in [event.text for event in split_events(text)] or [text]]
        for sound in sounds:
            super().check(sound)
        self._sounds = torch.stack([self.embed_text(sound) for sound in sounds])

    def check(self, prompt: str) -> None:
        pass

    def parts(self, prompt: str, windows: Tensor, heard: float, duration: float) -> Tensor:
        return (windows @ self._sounds.T).amax((1, 2)).clamp(min=0)[:, None]


def weighted_sum(terms: Terms) -> Reward:
    if len(terms) == 1 and terms[0][0] == 1:
        return terms[0][1]
    embedding = [(weight, reward) for weight, reward in terms if isinstance(reward, EmbeddingReward)]
    if len(embedding) == len(terms) and len({(reward.scorer, reward.windows) for _, reward in embedding}) == 1:
        return _EmbeddingSum(embedding)
    return _ScoreSum(terms)


def first_embedding(reward: Reward | None) -> EmbeddingReward | None:
    """The reward itself, or its first term that has a scorer."""
    if isinstance(reward, _ScoreSum):
        return next(filter(None, (first_embedding(term) for _, term in reward.terms)), None)
    return reward if isinstance(reward, EmbeddingReward) else None


def scorers_of(reward: Reward) -> set[str]:
    """The fingerprints of all that it listens with."""
    if isinstance(reward, _ScoreSum):
        return {scorer for _, term in reward.terms for scorer in scorers_of(term)}
    return {reward.scorer.fingerprint if isinstance(reward, EmbeddingReward) else reward_fingerprint(reward)}


def avoiding(reward: Reward, texts: Sequence[str]) -> Reward:
    if not texts:
        return reward
    if not (like := first_embedding(reward)):
        raise PlancriticError("avoid needs a reward with a scorer, to hear the sounds by.")
    return weighted_sum([(1, reward), (-1, _Presence(like, texts))])
