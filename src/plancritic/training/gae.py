"""The targets of generalised advantage estimation, for a reward that comes only at the end."""

import torch
from torch import Tensor


def checkpoints(interval: int, steps: int) -> list[int]:
    """The steps at which a critic is trained: every `interval`, and the last."""
    return [*range(interval, steps, interval), steps]


def gae_targets(values: Tensor, rewards: Tensor, gamma: float, gae_lambda: float) -> Tensor:
    """[rows, checkpoints] from the values there and the rewards [rows].

    The paper's equation 4 stops one step short of the reward; here the last target is the reward.
    """
    targets = [rewards]
    for following in reversed(values.detach()[:, 1:].unbind(1)):
        targets.append(gamma * torch.lerp(following, targets[-1], gae_lambda))
    return torch.stack(targets[::-1], 1)
