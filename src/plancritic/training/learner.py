"""A critic's network with its loss, its optimiser and its validation."""

import itertools
from typing import Any

import numpy as np
import torch
from torch import Tensor

from plancritic.critics.job import Job
from plancritic.critics.network import ValueNetwork
from plancritic.critics.state import StateNetwork
from plancritic.critics.transformer import TransformerNetwork
from plancritic.errors import PlancriticError
from plancritic.training.batches import Batch, Group, Split, batched, make_batch
from plancritic.training.gae import checkpoints, gae_targets
from plancritic.training.processes import Processes
from plancritic.training.settings import Settings
from plancritic.training.store import Store
from plancritic.training.validation import within_prompt_spearman

_STARTING_ROLLOUTS = 512
_WARM_UP, _COOL_DOWN = 0.02, 0.5  # shares of the run


def value_loss(values: Tensor, rewards: Tensor, settings: Settings) -> Tensor:
    """For values [prompts, rollouts, checkpoints] and rewards [prompts, rollouts].

    The error that a prompt's rollouts share changes no ranking, so it counts by `between_weight`.
    At 1 this is the paper's squared error.
    """
    targets = rewards[..., None]
    if settings.targets == "gae":
        targets = gae_targets(values.flatten(0, 1), rewards.flatten(), settings.gamma, settings.gae_lambda).view_as(
            values
        )
    errors = values - targets
    shared = errors.mean(1, keepdim=True)
    return ((errors - shared).square().mean() + settings.between_weight * shared.square().mean()) / 2


class Learner:
    def __init__(self, job: Job, store: Store, split: Split, settings: Settings, processes: Processes) -> None:
        self._split, self._settings, self._processes = split, settings, processes
        self._steps = checkpoints(settings.interval, job.steps)
        torch.manual_seed(settings.seed)
        groups = split.training_groups(store.columns(), settings.seed)
        count = min(max(_STARTING_ROLLOUTS // store.manifest.per_prompt, 1), len(split.training))
        sample = make_batch(list(itertools.islice(groups, count)), processes.device)
        self.network = _new_network(job, sample.rollouts, settings).to(processes.device)
        self.network.reward_mean.copy_(sample.rewards.mean())
        self.network.reward_spread.copy_(sample.rewards.std().clamp(min=1e-6))
        self._shared = processes.wrap(self.network)
        self._optimiser = torch.optim.AdamW(self.network.parameters(), betas=(0.9, 0.98), weight_decay=0.05, fused=True)

    def step(self, groups: list[Group], number: int, progress: float) -> dict[str, float]:
        """One update, for which this process takes its share of the groups."""
        settings, processes, spread = self._settings, self._processes, self.network.reward_spread
        mine = slice(processes.rank, None, processes.count)
        batch = make_batch(groups[mine], processes.device)
        rng = np.random.default_rng([settings.seed, number, *b"step"])
        noise = torch.from_numpy(rng.standard_normal((len(groups), batch.rewards.shape[1]), np.float32))[mine]
        torch.manual_seed(int(rng.integers(2**62)) + processes.rank)
        values, side_loss = self._shared(batch.prompts, batch.rollouts, self._steps)
        rewards = batch.rewards / spread + settings.noise * noise.to(processes.device)
        loss = value_loss(values.view(*rewards.shape, -1) / spread, rewards, settings)
        (loss + side_loss).backward()
        if not torch.nn.utils.clip_grad_norm_(self.network.parameters(), 1.0).isfinite():
            raise PlancriticError(f"Training diverged at step {number}. Try a lower learning rate, in a new folder.")
        rate = settings.learning_rate * min(0.05 + progress / _WARM_UP, 1, (1 - progress) / _COOL_DOWN)
        self._optimiser.param_groups[0]["lr"] = rate
        self._optimiser.step()
        self._optimiser.zero_grad()
        return {"value_loss": loss.item(), "embedding_loss": side_loss.item(), "learning_rate": rate}

    def validate(self) -> dict[int, float]:
        """The mean correlation with the final reward within unseen prompts, by step."""
        processes = self._processes
        groups = itertools.islice(
            self._split.validation_groups(self.network.columns), processes.rank, None, processes.count
        )
        self.network.eval()
        batches = batched(groups, self._settings.batch_size // processes.count)
        mine = [self._correlations(make_batch(batch, processes.device)) for batch in batches]
        self.network.train()
        means = np.concatenate([part for parts in processes.gather(mine) for part in parts]).mean(0)
        return dict(zip(self._steps, means.round(4).tolist(), strict=True))

    @torch.no_grad()
    def _correlations(self, batch: Batch) -> np.ndarray:
        values = self.network(batch.prompts, batch.rollouts, self._steps).values.view(*batch.rewards.shape, -1)
        return within_prompt_spearman(values.cpu().numpy(), batch.rewards.cpu().numpy())

    def state(self) -> dict[str, Any]:
        return {"network": self.network.state_dict(), "optimiser": self._optimiser.state_dict()}

    def restore(self, state: dict[str, Any]) -> None:
        self.network.load_state_dict(state["network"])
        self._optimiser.load_state_dict(state["optimiser"])


def _new_network(job: Job, sample: dict[str, Tensor], settings: Settings) -> ValueNetwork:
    if settings.kind == "transformer":
        return TransformerNetwork(job, settings.layers)
    if "states" not in sample:
        raise PlancriticError(f"The model '{job.generator.name}' shows no hidden states, which a state critic reads.")
    if (windows := sample.get("windows")) is None:
        return StateNetwork(job, sample["states"].shape[-1])
    return StateNetwork(job, sample["states"].shape[-1], windows.shape[-1], roots=bool((windows >= 0).all()))
