"""How well critics foresee the final reward: the rank correlation within each prompt's candidates, by step.

Every critic judges the same unguided candidates, as it would in a search. Gaps are paired against `listen`.
"""

import argparse
import json
import time
from dataclasses import replace

import numpy as np
import torch
from searches import interval

import plancritic
from plancritic.critics.job import Job
from plancritic.search.guide import Guidance
from plancritic.training.validation import within_prompt_spearman


def judge(job: Job, rows: int, steps: list[int], guides: list[Guidance]) -> tuple[np.ndarray, np.ndarray]:
    """Correlations [critics, prompts, steps], and each critic's seconds."""
    candidates = job.start(rows)
    critics = [guide.make_critic(job) for guide in guides]
    values, seconds = torch.zeros(len(critics), len(job.prompts), rows, len(steps)), np.zeros(len(critics))
    for place, step in enumerate(steps):
        candidates.advance(step)
        for number, critic in enumerate(critics):
            started = time.perf_counter()
            values[number, ..., place] = critic.values(candidates).view(-1, rows)
            seconds[number] += time.perf_counter() - started
    candidates.advance(job.steps)
    assert job.reward
    rate, batches = job.generator.sample_rate, job.decode(candidates.codes())
    rewards = torch.cat([job.reward.score(job.prompts[index], audio, rate, job.duration) for index, audio in batches])
    return np.stack([within_prompt_spearman(own.numpy(), rewards.view(-1, rows).numpy()) for own in values]), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("prompts", help="a file of prompts that no critic was trained on")
    parser.add_argument("critics", nargs="+", help="trained for one model and reward")
    parser.add_argument("--first", type=int, help="use only this many prompts")
    parser.add_argument("--candidates", type=int, default=8)
    parser.add_argument("--every", type=int, default=32)
    arguments = parser.parse_args()
    prompts, names = plancritic.read_prompts(arguments.prompts)[: arguments.first], ["listen", *arguments.critics]
    loaded, options = plancritic.load(critic=names[1]), plancritic.Options(f"beam:2/1@{arguments.every}")
    laid_out = [plancritic.Pipeline(loaded.generator, loaded.reward, name).lay_out(options) for name in names]
    job, guides = laid_out[0][0], [guide for _, guide in laid_out]
    steps, results = [stage.end for stage in guides[0].plan.stages[:-1]], []
    for first in range(0, len(prompts), 8):
        seeds = range(len(prompts))[first : first + 8]
        batch = replace(job, prompts=prompts[first : first + 8], seeds=seeds)
        results.append(judge(batch, arguments.candidates, steps, guides))
    correlations, seconds = np.concatenate([part for part, _ in results], 1), np.sum([part for _, part in results], 0)
    for guide, own, spent in zip(guides, correlations, seconds, strict=True):
        figures = {step: round(float(mean), 2) for step, mean in zip(steps, own.mean(0), strict=True)}
        gaps = dict(zip(steps, map(interval, (own - correlations[0]).T), strict=True))
        print(json.dumps({"critic": guide.critic, "seconds": round(spent, 1), "spearman": figures, "gap": gaps}))


if __name__ == "__main__":
    main()
