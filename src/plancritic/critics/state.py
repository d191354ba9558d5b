"""The `state` critic: a small network over the hidden states that the generator has computed anyway.

It predicts what the reward would hear, applies the reward's own formula, and adds what is still to come.
"""

import math
from collections.abc import Mapping, Sequence

import torch
from torch import Tensor, nn

from plancritic.critics.job import Job
from plancritic.critics.network import Estimate, ValueNetwork, mlp, value_head
from plancritic.generators.interface import POOLED_STEPS, Candidates, ShowsStates
from plancritic.rewards.embedding import EmbeddingReward

_WIDTH, _OUTLOOK, _WHEN = 384, 64, 16
_EMBEDDING_WEIGHT = 10
_LEAST_ROOT = 1e-5

# A window's index, and the pools of it that have been heard, from the first up to the last.
Reading = tuple[int, int, int]


class StateNetwork(ValueNetwork):
    """With `roots`, each embedding is the square root of a distribution, and is predicted through its logits."""

    def __init__(
        self, job: Job, state_width: int, embedding_width: int = 0, roots: bool = False, width: int = _WIDTH
    ) -> None:
        super().__init__()
        self.shape = {"state_width": state_width, "embedding_width": embedding_width, "roots": roots, "width": width}
        self.columns = ("states", "windows") if embedding_width else ("states",)
        self._job, self._pools = job, math.ceil(job.steps / POOLED_STEPS)
        self._reward = job.reward if isinstance(job.reward, EmbeddingReward) else None
        self.features = nn.Sequential(nn.LayerNorm(state_width), mlp(state_width, width, width), nn.GELU())
        self.when = nn.Embedding(self._pools + 1, _WHEN)
        self.outlook = nn.Sequential(nn.Dropout(0.2), nn.Linear(2 * width, _OUTLOOK))
        self.head = value_head(_OUTLOOK + _WHEN + (len(self._reward.part_names) if self._reward else 0), 2 * _OUTLOOK)
        if self._reward:
            self._spans = self._spans_in_pools(self._reward)
            self.hearing = mlp(2 * width, width, embedding_width)

    def _spans_in_pools(self, reward: EmbeddingReward) -> list[tuple[int, int]]:
        job, size = self._job, self._job.samples_per_frame * POOLED_STEPS
        spans = reward.windows.spans(job.samples, job.generator.sample_rate)
        return [(start // size, math.ceil(stop / size) if stop < job.samples else self._pools) for start, stop in spans]

    def forward(self, prompts: Sequence[str], rollouts: Mapping[str, Tensor], steps: Sequence[int]) -> Estimate:
        pools = [math.ceil(step / POOLED_STEPS) for step in steps]
        features = self.features(rollouts["states"].float())
        means = features.cumsum(1) / torch.arange(1, features.shape[1] + 1, device=features.device)[:, None]
        outlook = self.outlook(torch.cat([features, means], -1)[:, [count - 1 for count in pools]])
        inputs = [outlook, self.when.weight[pools].expand(len(features), -1, -1)]
        so_far, side_loss = self.reward_mean, features.new_zeros(())
        if self._reward:
            parts, side_loss = self._parts(self._reward, prompts, features, steps, rollouts.get("windows"))
            inputs.append((parts - self.reward_mean) / self.reward_spread)
            so_far = self._reward.total(parts)
        return Estimate(so_far + self.reward_spread * self.head(torch.cat(inputs, -1))[..., 0], side_loss)

    def _parts(
        self,
        reward: EmbeddingReward,
        prompts: Sequence[str],
        features: Tensor,
        steps: Sequence[int],
        true_windows: Tensor | None,
    ) -> tuple[Tensor, Tensor]:
        """The reward's parts [rows, steps, parts] on the predicted windows, and the predictions' loss."""
        heard = [self._readings(math.ceil(step / POOLED_STEPS)) for step in steps]
        readings = sorted({reading for at_step in heard for reading in at_step})
        spans = [features[:, first:last] for _, first, last in readings]
        pooled = torch.stack([torch.cat([span.mean(1), span.amax(1)], 1) for span in spans], 1)
        outputs = self.hearing(pooled)
        windows = (outputs.log_softmax(-1) / 2).exp() if self.shape["roots"] else outputs / outputs.shape[-1] ** 0.5
        loss = features.new_zeros(())
        if true_windows is not None:
            targets = true_windows[:, [index for index, _, _ in readings]].float().nan_to_num()
            loss = (windows - targets).square().sum(-1).mean()
            if self.shape["roots"]:  # The faint axes say much about the sound, and count for nothing above.
                loss = loss + (outputs - 2 * targets.clamp(min=_LEAST_ROOT).log()).var(-1).mean()
        job, windows, parts = self._job, windows.detach().cpu(), []
        for step, at_step in zip(steps, heard, strict=True):
            seconds = min((step - job.generator.extra_steps) / job.generator.frame_rate, job.duration)
            groups = windows[:, [readings.index(reading) for reading in at_step]].chunk(len(prompts))
            scored = zip(prompts, groups, strict=True)
            parts.append(torch.cat([reward.parts(prompt, group, seconds, job.duration) for prompt, group in scored]))
        return torch.stack(parts, 1).to(features.device), _EMBEDDING_WEIGHT * loss

    def _readings(self, pools: int) -> list[Reading]:
        """The windows that are over and, if they leave something out, the one under way."""
        over = [(index, first, last) for index, (first, last) in enumerate(self._spans) if last <= pools]
        if over and over[-1][2] == pools:
            return over
        return [*over, (len(over), self._spans[len(over)][0], pools)]

    def critic(self, job: Job) -> "StateCritic":
        return StateCritic(self, job)


class StateCritic:
    def __init__(self, network: StateNetwork, job: Job) -> None:
        self._network, self._job = network, job

    @torch.inference_mode()
    def values(self, candidates: Candidates) -> Tensor:
        assert isinstance(candidates, ShowsStates)
        step = candidates.codes().shape[-1] + self._job.generator.extra_steps
        states = candidates.pooled_states().to(self._network.reward_mean.device)
        return self._network(self._job.prompts, {"states": states}, [step]).values[:, 0].cpu()

    def select(self, parents: Tensor) -> None:
        pass
