"""Deals a listener blind pairs from an evaluation's folder."""

import itertools
import random
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from plancritic.audio.files import encode, read_audio
from plancritic.audio.loudness import level_pair
from plancritic.audio.resample import resample
from plancritic.errors import PlancriticError
from plancritic.evaluation.folder import Evaluation, System
from plancritic.evaluation.items import Item
from plancritic.study.store import Vote, VoteStore
from plancritic.terminal import say

_RATE = 48_000


@dataclass(frozen=True)
class Pair:
    item: Item
    left: System
    right: System


class Study:
    def __init__(self, folder: Path) -> None:
        self._evaluation, self.votes = Evaluation.read(folder), VoteStore(folder)
        self._pairs = [
            Pair(item, one, other)
            for one, other in itertools.combinations(self._evaluation.finished(), 2)
            for item in self._evaluation.items
            if item.row not in one.left_out and item.row not in other.left_out
        ]
        if not self._pairs:
            raise PlancriticError(f"A study compares two systems or more, and {folder} has fewer that are finished.")
        self.votes.prepare()

    def deal(self, listener: str) -> tuple[Pair | None, int]:
        """One of the least heard pairs that are new to this listener, in random order; and their votes so far."""
        votes, chance = self.votes.read(), random.SystemRandom()
        heard = Counter(_key(vote.row, vote.left, vote.right) for vote in votes)
        own = {_key(vote.row, vote.left, vote.right) for vote in votes if vote.listener == listener}
        keyed = ((_key(pair.item.row, pair.left.key, pair.right.key), pair) for pair in self._pairs)
        if not (new := [(heard[key], pair) for key, pair in keyed if key not in own]):
            return None, len(own)
        least = min(count for count, _ in new)
        pair = chance.choice([pair for count, pair in new if count == least])
        return Pair(pair.item, *chance.sample([pair.left, pair.right], 2)), len(own)

    def sounds(self, pair: Pair) -> list[bytes]:
        """Two wav files of one length, loudness, rate and channel count, any of which could give a system away."""
        clips = [read_audio(self._evaluation.audio(system, pair.item)) for system in (pair.left, pair.right)]
        waves = [resample(samples[:, 0], rate, _RATE) for samples, rate in clips]
        shortest = min(map(len, waves))
        return [encode(wave, _RATE, "wav") for wave in level_pair([wave[:shortest] for wave in waves], _RATE)]

    def deal_sounds(self, listener: str) -> tuple[Pair | None, int, list[bytes]]:
        """As `deal`, with the sounds. A pair that cannot be read is dropped, or it would stay the least heard."""
        while pair := (dealt := self.deal(listener))[0]:
            try:
                return *dealt, self.sounds(pair)
            except PlancriticError as error:
                say(f"{error} Its pair is left out of the study.")
                self._pairs = [
                    kept for kept in self._pairs if kept not in (pair, Pair(pair.item, pair.right, pair.left))
                ]
        return *dealt, []

    def vote(self, listener: str, pair: Pair, follows: str, natural: str) -> None:
        self.votes.add(Vote(listener, pair.item.row, pair.left.key, pair.right.key, follows, natural))


def _key(row: int, *systems: str) -> tuple[int, frozenset[str]]:
    return row, frozenset(systems)
