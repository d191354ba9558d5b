"""Chooses and loads what an evaluation measures with. Its folder remembers the choice."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import torch

from plancritic.critics.setup import anchored, anchored_reward
from plancritic.errors import PlancriticError
from plancritic.evaluation.embedders import DOWNLOAD, Embedder, ScorerEmbedder, Unreachable, load_cnn14, load_vggish
from plancritic.evaluation.folder import Evaluation
from plancritic.evaluation.measures import Hearing, Meters, Realism
from plancritic.files import Name, user_path
from plancritic.options import DURATION
from plancritic.rewards.find import AnyReward, find_reward
from plancritic.rewards.names import names_code
from plancritic.rewards.sums import scorers_of
from plancritic.terminal import say


@dataclass(frozen=True)
class MeterChoice:
    reward: AnyReward | None
    judge: AnyReward | None
    reference: Name | None
    vggish: Name | None
    cnn14: Name | None
    duration: float | None

    def over(self, earlier: Mapping[str, Any], searches: bool) -> "MeterChoice":
        """What is not named is as in the earlier run. But a search is scored by its own reward."""
        kept = {name: value for name, value in earlier.items() if getattr(self, name, "") is None}
        for name in ("reward", "judge"):
            if name in kept and (names_code(kept[name]) or (searches and name == "reward")):
                del kept[name]  # Only the user may ask for code to be run.
        choice = replace(self, **kept)
        choice = replace(choice, **{name: None for name in ("judge", "reference") if getattr(choice, name) == "none"})
        for name in ("reference", "vggish", "cnn14") if choice.reference else ():
            if (path := getattr(choice, name)) not in (None, "none", DOWNLOAD) and not user_path(path).exists():
                earlier_run = f", which an earlier run named. Give another, or --{name} none" * (name in kept)
                raise PlancriticError(f"There is no {name} at {path}{earlier_run}.")
        return choice

    def stored(self) -> dict[str, Any]:
        given = {field.name: getattr(self, field.name) for field in fields(self)}
        names = {name: os.fspath(value) for name, value in given.items() if isinstance(value, str | os.PathLike)}
        kept = {name: (anchored_reward if name in ("reward", "judge") else anchored)(names[name]) for name in names}
        return kept | {"duration": float(self.duration or DURATION)}

    def hearings(self, for_builtin: bool, device: torch.device) -> list[Hearing]:
        """The reward's, and the judge's if there is one. One that is already loaded is used as it is."""
        load_reward = find_reward(self.reward, for_builtin, device)
        judges = [Hearing(find_reward(self.judge, for_builtin, device)(), "judge ")] if self.judge else []
        return [Hearing(load_reward()), *judges]

    def load(self, for_builtin: bool, device: torch.device, references: Mapping[int, Path]) -> Meters:
        realisms = self._realisms(device) if self.reference else []
        return Meters(self.hearings(for_builtin, device), realisms, references, float(self.duration or DURATION))

    def _realisms(self, device: torch.device) -> list[Realism]:
        """The built-in scorer stands in for a network that is absent."""

        def load(loader: Callable[[str, torch.device], Embedder], source: Name | None) -> Embedder | None:
            try:
                return None if source == "none" else loader(os.fspath(source or DOWNLOAD), device)
            except Unreachable as error:
                say(f"{error} The built-in scorer stands in.")
                return None

        wanted = [(load(load_vggish, self.vggish), ("FAD",)), (load(load_cnn14, self.cnn14), ("FD", "IS", "KL"))]
        realisms = [Realism(embedder, *names) for embedder, names in wanted if embedder]
        if len(realisms) < len(wanted):
            realisms.append(Realism(ScorerEmbedder(device), "builtin Fréchet", "builtin IS", "builtin KL"))
        return realisms


def check_hearings(hearings: Sequence[Hearing], evaluation: Evaluation) -> dict[int, str]:
    """Refuses a judge that has guided a search. Gives, by row, why a prompt cannot be scored."""
    reward, *judges = (hearing.reward for hearing in hearings)
    users = {f"the reward '{reward.name}'": scorers_of(reward)}
    users |= {f"the search '{system.name}'": set(system.scorers) for system in evaluation.systems}
    for judge in judges:
        if user := next((name for name, scorers in users.items() if scorers & scorers_of(judge)), None):
            raise PlancriticError(f"The judge '{judge.name}' is no second opinion: {user} uses it too.")
    refusals = {}
    for item in evaluation.items:
        try:
            for hearing in hearings:
                hearing.reward.check(item.prompt)
        except PlancriticError as error:
            refusals[item.row] = str(error)
    return refusals
