"""Chooses and loads what an evaluation measures with."""

from collections.abc import Callable, Sequence

import torch

from plancritic.errors import PlancriticError
from plancritic.evaluation.embedders import Embedder, ScorerEmbedder, Unreachable, load_cnn14, load_vggish
from plancritic.evaluation.measures import Hearing, Realism
from plancritic.rewards.interface import Reward
from plancritic.rewards.sums import scorers_of
from plancritic.terminal import say


def load_hearings(reward: Reward, judge: Reward | None) -> list[Hearing]:
    if judge and (judge.name == reward.name or scorers_of(judge) & scorers_of(reward)):
        raise PlancriticError(f"The judge '{judge.name}' is no second opinion: the reward '{reward.name}' uses it too.")
    return [Hearing(reward), *([Hearing(judge, "judge ")] if judge else [])]


def load_realisms(vggish: str, cnn14: str, device: torch.device) -> Sequence[Realism]:
    """The built-in scorer stands in for a network that is absent."""

    def load(loader: Callable[[str, torch.device], Embedder], source: str) -> Embedder | None:
        try:
            return None if source == "none" else loader(source, device)
        except Unreachable as error:
            say(f"{error} The built-in scorer stands in.")
            return None

    wanted = [(load(load_vggish, vggish), ("FAD",)), (load(load_cnn14, cnn14), ("FD", "IS", "KL"))]
    realisms = [Realism(embedder, *names) for embedder, names in wanted if embedder]
    if len(realisms) < len(wanted):
        realisms.append(Realism(ScorerEmbedder(device), "builtin Fréchet", "builtin IS", "builtin KL"))
    return realisms
