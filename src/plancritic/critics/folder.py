"""A trained critic as it is stored: config.json and model.safetensors. docs/formats.md describes them."""

from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from plancritic.checkpoint import Checkpoint
from plancritic.critics.job import Job
from plancritic.critics.network import ValueNetwork
from plancritic.critics.setup import Setup
from plancritic.critics.state import StateNetwork
from plancritic.critics.transformer import TransformerNetwork
from plancritic.formats import Format

NETWORKS: dict[str, type[StateNetwork | TransformerNetwork]] = {
    "state": StateNetwork,
    "transformer": TransformerNetwork,
}
# With fewer, almost any search would be as good as the best within the error.
ENOUGH_TRIAL_PROMPTS = 20
CONFIG = "config.json"
_FORMAT = Format("plancritic-critic", 1)
_WEIGHTS, _PROMPT_KEYS = "model.safetensors", "prompt_keys"


@dataclass(frozen=True)
class CriticConfig:
    kind: str
    setup: Setup
    interval: int
    network: dict[str, Any]
    training: dict[str, Any]
    validation: dict[str, Any]
    # What a trial found: {"search": ..., "listen": whether `listen` judges it, "trial": the figures}.
    auto: dict[str, Any] | None = None

    @classmethod
    def read(cls, folder: Path) -> "CriticConfig":
        with _FORMAT.unpacking(folder / CONFIG) as fields:
            config = cls(setup=Setup.from_fields(fields.pop("setup")), **fields)
            if config.kind not in NETWORKS or config.interval < 1:
                raise KeyError(config.kind)
        return config

    def describe(self) -> list[str]:
        """Its validation and its trial, in words."""
        by_step = list(self.validation["spearman"].items())
        shown = dict([*by_step[:: len(by_step) // 6 + 1], by_step[-1]])
        lines = [
            f"Rank correlation with the final reward, within {self.validation['prompts']} unseen prompts, by step:",
            "  " + ", ".join(f"{step}: {value:.2f}" for step, value in shown.items()),
        ]
        if auto := self.auto:
            lines.append(f"Trial on {auto['prompts']} more: mean reward, standard error of the gap to the best, time")
            for row in auto["trial"]:
                name = f"{row['search']:<18} {_judge(row):<12}"
                lines.append(f"  {name} {row['score']:7.4f} {row['error']:7.4f} {row['seconds']:7.1f} s")
            verdict = "The trained critic lost: auto" if auto["listen"] else "auto"
            lines.append(f"{verdict} means {auto['search']}, judged by {_judge(auto)}.")
            if auto["prompts"] < ENOUGH_TRIAL_PROMPTS:
                lines.append(
                    "That is too few prompts to be sure. More --hours give a better critic and a longer trial."
                )
        return lines

    def files(self, folder: Path) -> dict[Path, bytes]:
        return {folder / CONFIG: _FORMAT.encode(asdict(self))}


def _judge(contender: dict[str, Any]) -> str:
    return (
        "the reward"
        if contender["search"].startswith("best-of")
        else "listen"
        if contender["listen"]
        else "this critic"
    )


def weights_file(folder: Path, weights: dict[str, Tensor], prompt_keys: list[int]) -> dict[Path, bytes]:
    """`prompt_keys` stand for the prompts that it has seen, which a fair evaluation must leave out."""
    tensors = {name: weight.cpu().contiguous() for name, weight in weights.items()}
    return {folder / _WEIGHTS: safetensors.torch.save(tensors | {_PROMPT_KEYS: torch.tensor(sorted(prompt_keys))})}


class TrainedCritic:
    """Opening one reads only its config."""

    def __init__(self, name: str) -> None:
        self._checkpoint = Checkpoint(name, "critic", tokenizer=False)
        self.config = CriticConfig.read(self._checkpoint.folder)
        self._network: ValueNetwork | None = None

    def network(self, job: Job) -> ValueNetwork:
        """For a job with the setup that it was trained on."""
        if self._network is None:
            stored = self._checkpoint.weights
            with self._checkpoint.reading():
                network = NETWORKS[self.config.kind](job, **self.config.network)
                network.load_state_dict({name: stored[name] for name in stored if name != _PROMPT_KEYS})
            self._network = network.eval().requires_grad_(False).to(job.generator.backend.device)
        return self._network

    def prompt_keys(self) -> set[int]:
        return set(self._checkpoint.weights[_PROMPT_KEYS].tolist())
