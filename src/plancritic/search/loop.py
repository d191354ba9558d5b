"""The stage loop behind every search: advance, judge, choose survivors, fork."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from plancritic.critics.interface import Critic, Job
from plancritic.critics.listen import ListenCritic
from plancritic.search.strategies import Stage


@dataclass(frozen=True)
class Winner:
    codes: Tensor  # [K, T]
    audio: Tensor  # [channels, samples]
    score: float | None


@dataclass(frozen=True)
class Outcome:
    winners: list[Winner]  # one for each prompt
    tokens: int  # candidate steps taken for each prompt
    decode_seconds: float  # the token loop alone


def run_search(job: Job, stages: Sequence[Stage], critic: Critic, on_tokens: Callable[[int], None]) -> Outcome:
    prompts = len(job.prompts)
    streams = [np.random.default_rng([seed, *b"search"]) for seed in job.seeds]
    listener = critic if isinstance(critic, ListenCritic) else ListenCritic(job)
    previous = torch.zeros(prompts, stages[0].rows)
    candidates = job.start(stages[0].rows)
    tokens, step, decode_seconds = 0, 0, 0.0
    for stage, following in zip(stages, [*stages[1:], None], strict=True):
        started = time.perf_counter()
        if stage.end > step:
            candidates.advance(stage.end, partial(on_tokens, stage.rows))
        codes = candidates.codes()  # Waits for the device, which the timing needs.
        decode_seconds += time.perf_counter() - started
        tokens, step = tokens + stage.rows * (stage.end - step), stage.end
        judge = listener if stage.listens else critic
        if following:
            values = _nan_last(judge.values(candidates)).view(prompts, -1)
            if stage.tau is None:
                parents = _best(values, stage.keep, following.rows)
            else:
                parents = _resample((values - previous) / stage.tau, streams)
            previous, rows = values.gather(1, parents), _flat(parents, stage.rows)
            candidates.select(rows)
            critic.select(rows)
            if listener is not critic:
                listener.select(rows)
    if (last := stages[-1]).keep < last.rows:
        values = _nan_last(judge.values(candidates)).view(prompts, -1)
        codes = codes[_flat(_best(values, last.keep, last.keep), last.rows)]
    del candidates  # Frees the cache for the codec.
    return Outcome(_rank(job, codes), tokens, decode_seconds)


def _nan_last(values: Tensor) -> Tensor:
    return values.float().nan_to_num(-1e30, posinf=1e30, neginf=-1e30)


def _flat(parents: Tensor, rows: int) -> Tensor:
    return (parents + rows * torch.arange(len(parents))[:, None]).flatten()


def _best(values: Tensor, keep: int, rows: int) -> Tensor:
    """The best `keep` of each prompt, repeated in turn until there are `rows`."""
    return values.argsort(dim=1, descending=True, stable=True)[:, torch.arange(rows) % keep]


def _resample(log_weights: Tensor, streams: Sequence[np.random.Generator]) -> Tensor:
    """Systematic resampling: each row's children are its expected number, rounded up or down."""
    rows = log_weights.shape[1]
    marks = (torch.arange(1, rows + 1) - torch.tensor([[stream.random()] for stream in streams])) / rows
    mass = _nan_last(log_weights).softmax(1).cumsum(1)
    return torch.searchsorted(mass, marks * mass[:, -1:])


def _rank(job: Job, codes: Tensor) -> list[Winner]:
    """Each prompt's best completed clip by the reward, holding only the best audio so far."""
    best: dict[int, tuple[float, Winner]] = {}
    row = 0
    for index, audio in job.decode(codes):
        scores = torch.full((len(audio),), torch.nan)
        if job.reward:
            scores = job.reward.score(job.prompts[index], audio, job.generator.sample_rate, job.duration)
        value, top = _nan_last(scores).max(0)
        if index not in best or value > best[index][0]:
            score = float(scores[top]) if scores[top].isfinite() else None
            best[index] = float(value), Winner(codes[row + int(top)].clone(), audio[top].clone(), score)
        row += len(audio)
    return [winner for _, winner in best.values()]
