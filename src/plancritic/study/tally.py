"""`votes()`: a listening study's win rates."""

import math
from collections import defaultdict
from dataclasses import dataclass

from plancritic.evaluation.folder import Evaluation
from plancritic.files import Name, user_path
from plancritic.study.store import CHOICES, QUESTIONS, VoteStore

COMPLEX_FROM = 3  # events
_GROUPS = ("all", "simple", "complex")
_Z = 1.959964


@dataclass(frozen=True)
class WinRate:
    """Of `system` over `against`, with a tie as half a win, and its 95% Wilson interval."""

    system: str
    against: str
    question: str  # "follows" or "natural"
    prompts: str  # "all", "simple" or "complex"
    rate: float
    low: float
    high: float
    votes: int
    listeners: int


def votes(study: Name) -> list[WinRate]:
    """For each two systems of an evaluation's folder that have been heard together, the later against the earlier."""
    evaluation = Evaluation.read(folder := user_path(study))
    place = {system.key: number for number, system in enumerate(evaluation.systems)}
    events = {item.row: item.events for item in evaluation.items}
    wins: dict[tuple[int, int, str, int], list[tuple[str, float]]] = defaultdict(list)
    for vote in VoteStore(folder).read():
        left, right = place[vote.left], place[vote.right]
        for question in QUESTIONS:
            for_right = CHOICES.index(getattr(vote, question)) / 2
            for group in (0, 1 + (events[vote.row] >= COMPLEX_FROM)):
                win = for_right if right > left else 1 - for_right
                wins[max(left, right), min(left, right), question, group].append((vote.listener, win))
    return [
        WinRate(
            evaluation.systems[later].name,
            evaluation.systems[earlier].name,
            question,
            _GROUPS[group],
            *wilson(sum(win for _, win in cast), len(cast)),
            votes=len(cast),
            listeners=len({listener for listener, _ in cast}),
        )
        for (later, earlier, question, group), cast in sorted(wins.items())
    ]


def wilson(wins: float, count: int) -> tuple[float, float, float]:
    """The rate, and the two ends of its interval."""
    centre, reach = wins + _Z**2 / 2, _Z * math.sqrt(wins * (count - wins) / count + _Z**2 / 4)
    return wins / count, max((centre - reach) / (count + _Z**2), 0), min((centre + reach) / (count + _Z**2), 1)
