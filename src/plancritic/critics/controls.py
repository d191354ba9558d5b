"""The paper's controls: critics that know nothing of the reward."""

import numpy as np
import torch
from torch import Tensor

from plancritic.critics.job import Job
from plancritic.generators.interface import Candidates, log_likelihood_of


class RandomCritic:
    def __init__(self, job: Job) -> None:
        self._streams = [np.random.default_rng([seed, *b"critic"]) for seed in job.seeds]

    def values(self, candidates: Candidates) -> Tensor:
        rows = len(candidates.codes()) // len(self._streams)
        return torch.from_numpy(np.concatenate([stream.random(rows, np.float32) for stream in self._streams]))

    def select(self, parents: Tensor) -> None:
        pass


class LikelihoodCritic:
    def __init__(self, job: Job) -> None:
        pass

    def values(self, candidates: Candidates) -> Tensor:
        return log_likelihood_of(candidates)

    def select(self, parents: Tensor) -> None:
        pass
