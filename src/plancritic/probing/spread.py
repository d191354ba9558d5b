"""How much of a clip's score its prefix settles: the spread between prefixes against that within them."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from plancritic.critics.job import Job
from plancritic.evaluation.figures import bootstrap
from plancritic.options import SEEDS
from plancritic.rewards.embedding import CosineReward

PREFIXES_A_PROMPT = 4


@torch.no_grad()
def complete_prefixes(
    job: Job,
    cosine: CosineReward,
    prompts: Sequence[str],
    seed: int,
    prefix: int,
    completions: int,
    show: Callable[[float], None],
) -> dict[str, np.ndarray]:
    """Scores [prompts, prefixes, completions], of the whole clip and of what comes after the prefix."""
    rate, scores, total = job.generator.sample_rate, [], len(prompts) * PREFIXES_A_PROMPT
    for number in range(total):
        one = replace(job, prompts=[prompt := prompts[number // PREFIXES_A_PROMPT]], seeds=[(seed + number) % SEEDS])
        candidates = one.start(1)
        candidates.advance(prefix)
        candidates.select(torch.zeros(completions, dtype=torch.long))
        candidates.advance(job.steps)
        codes = candidates.codes()
        del candidates  # Frees the cache for the codec.
        for _, audio in one.decode(codes):
            parts = (audio, audio[..., prefix * job.samples_per_frame :])
            scores.append(torch.stack([cosine.score(prompt, part, rate, part.shape[-1] / rate) for part in parts]))
        show((number + 1) / total)
    whole, rest = 100 * torch.cat(scores, 1).view(2, len(prompts), PREFIXES_A_PROMPT, completions).numpy()
    return {"whole": whole, "rest": rest}


def split_variance(scores: np.ndarray) -> dict[str, Any]:
    """Standard deviations, and the prefixes' share of the variance within a prompt."""
    within = scores.var(2, ddof=1).mean(1)
    # Even prefixes that settle nothing have means that differ by chance.
    between = scores.mean(2).var(1, ddof=1) - within / scores.shape[2]

    def share(between: np.ndarray, within: np.ndarray) -> float:
        settled = max(between.mean(), 0)
        return float(settled / (settled + within.mean() or 1))

    return {
        "between_prompts": float(scores.mean((1, 2)).std()),
        "between_prefixes": float(max(between.mean(), 0) ** 0.5),
        "within_prefixes": float(within.mean() ** 0.5),
        "share": bootstrap(share, between, within),
    }
