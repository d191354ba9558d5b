"""Drawing tokens from logits."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from plancritic.engine import machine


@dataclass(frozen=True)
class Sampling:
    """Guidance applies first, then temperature, top-k and top-p. 1, 1, 0 and 1 turn them off."""

    guidance: float = 3.0
    temperature: float = 1.0
    top_k: int = 250
    top_p: float = 1.0


def draw(logits: Tensor, uniform: Tensor, sampling: Sampling) -> Tensor:
    """Tokens [..., 1] from logits [..., V], by inverting the distribution at `uniform` [..., 1].

    The caller owns the randomness, so a row's token does not depend on its neighbours.
    """
    if sampling.temperature == 0:
        return logits.argmax(-1, keepdim=True)
    weights = (logits - logits.amax(-1, keepdim=True)).div_(max(sampling.temperature, 1e-30)).exp_()
    if 0 < sampling.top_k < logits.shape[-1]:
        weights *= logits >= _kth_highest(logits, sampling.top_k)
    if sampling.top_p < 1:
        ranked = weights.sort(descending=True).values
        mass = ranked.cumsum(-1)
        weights *= weights >= ranked.gather(-1, (mass < sampling.top_p * mass[..., -1:]).sum(-1, keepdim=True))
    mass = weights.cumsum(-1)
    # 1 - uniform lies in (0, 1], so the first token to reach it never has weight zero.
    return torch.searchsorted(mass, (1 - uniform) * mass[..., -1:]).clamp_(max=logits.shape[-1] - 1)


def _kth_highest(logits: Tensor, k: int) -> Tensor:
    if machine.is_x86(logits.device):  # NumPy's selection is vectorised, and several times as fast.
        return torch.from_numpy(np.partition(logits.numpy(), -k)[..., -k, None])
    return logits.topk(k, sorted=False).values.amin(-1, keepdim=True)
