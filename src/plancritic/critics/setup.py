"""What rollouts are made with, and so what a critic trained on them is valid for."""

import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from plancritic import builtin
from plancritic.critics.job import Job
from plancritic.engine.sampling import Sampling
from plancritic.generators.interface import Generator
from plancritic.plugins import is_code, stored_name
from plancritic.rewards.interface import reward_fingerprint
from plancritic.rewards.names import names_code, parse_reward, spell_reward


@dataclass(frozen=True)
class Setup:
    """The names say where to find the model and the reward. The fingerprints say which they are."""

    model: str
    model_fingerprint: str
    reward: str
    reward_fingerprint: str
    sampling: Sampling
    duration: float

    @classmethod
    def of(cls, job: Job) -> "Setup":
        model, reward = anchored(job.generator.name), anchored_reward(job.reward.name if job.reward else "none")
        return cls(
            model,
            model_fingerprint(job.generator),
            reward,
            reward_fingerprint(job.reward) if job.reward else reward,
            job.sampling,
            job.duration,
        )

    @classmethod
    def from_fields(cls, fields: dict[str, Any]) -> "Setup":
        return cls(sampling=Sampling(**fields.pop("sampling")), **fields)

    def model_to_load(self, holder: str) -> str:
        return stored_name(self.model, is_code(self.model), holder, "model")

    def reward_to_load(self, holder: str) -> str:
        return stored_name(self.reward, names_code(self.reward), holder, "reward")

    def differences(self, other: "Setup") -> list[str]:
        """Each as "guidance 3, not 5", with this one's value first."""
        found = [
            f"the {part} '{name}', not " + ("other weights of that name" if name == theirs else f"'{theirs}'")
            for part, name, theirs in (("model", self.model, other.model), ("reward", self.reward, other.reward))
            if getattr(self, f"{part}_fingerprint") != getattr(other, f"{part}_fingerprint")
        ]
        ours, others = (asdict(setup.sampling) | {"duration": setup.duration} for setup in (self, other))
        return found + [
            f"{name} {value:g}, not {others[name]:g}" for name, value in ours.items() if value != others[name]
        ]


def model_fingerprint(generator: Generator) -> str:
    """A generator that cannot fingerprint its weights is known by its name."""
    return getattr(generator, "fingerprint", anchored(generator.name))


def anchored(name: str) -> str:
    """A folder's or a file's name, made good for any working directory."""
    folder = os.path.expanduser(name)
    return str(Path(folder).absolute()) if name != builtin.NAME and os.path.exists(folder) else name


def anchored_reward(name: str) -> str:
    return spell_reward([term._replace(source=anchored(term.source)) for term in parse_reward(name)])
