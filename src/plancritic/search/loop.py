"""The stage loop behind every search: advance, judge, choose survivors, fork."""

import math
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import torch
from torch import Tensor

from plancritic.critics.interface import Critic
from plancritic.critics.job import Job
from plancritic.critics.listen import ListenCritic
from plancritic.search.strategies import Stage

_WORST = 1e30


@dataclass(frozen=True)
class Cut:
    """One judgement of a prompt's candidates. The next one's candidate i descends from this one's `parents[i]`."""

    step: int
    values: list[float]
    parents: list[int]


@dataclass(frozen=True)
class Winner:
    codes: Tensor  # [K, T]
    audio: Tensor  # [channels, samples]
    score: float | None
    history: list[Cut]  # The last is the reward's, whose one parent is the winner.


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
    histories: list[list[Cut]] = [[] for _ in job.prompts]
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
            _note(histories, step, values, parents)
            previous, rows = values.gather(1, parents), _flat(parents, stage.rows)
            candidates.select(rows)
            critic.select(rows)
            if listener is not critic:
                listener.select(rows)
    if (last := stages[-1]).keep < last.rows:
        values = _nan_last(judge.values(candidates)).view(prompts, -1)
        _note(histories, step, values, finalists := _best(values, last.keep, last.keep))
        codes = codes[_flat(finalists, last.rows)]
    del candidates  # Frees the cache for the codec.
    return Outcome(_rank(job, codes, histories), tokens, decode_seconds)


def _note(histories: list[list[Cut]], step: int, values: Tensor, parents: Tensor) -> None:
    for history, own, chosen in zip(histories, values.where(values.abs() < _WORST, torch.nan), parents, strict=True):
        history.append(Cut(step, own.tolist(), chosen.tolist()))


def _nan_last(values: Tensor) -> Tensor:
    return values.float().nan_to_num(-_WORST, posinf=-_WORST, neginf=-_WORST)


def _flat(parents: Tensor, rows: int) -> Tensor:
    return (parents + rows * torch.arange(len(parents))[:, None]).flatten()


def _best(values: Tensor, keep: int, rows: int) -> Tensor:
    """The best `keep` of each prompt, repeated in turn until there are `rows`."""
    return values.argsort(dim=1, descending=True, stable=True)[:, torch.arange(rows) % keep]


def _resample(log_weights: Tensor, streams: Sequence[np.random.Generator]) -> Tensor:
    """Systematic resampling: each row's children are its expected number, rounded up or down."""
    rows = log_weights.shape[1]
    marks = (torch.arange(1, rows + 1) - torch.tensor([[stream.random()] for stream in streams])) / rows
    mass = log_weights.nan_to_num(-_WORST, _WORST, -_WORST).softmax(1).cumsum(1)
    return torch.searchsorted(mass, marks * mass[:, -1:])


def _rank(job: Job, codes: Tensor, histories: list[list[Cut]]) -> list[Winner]:
    """Each prompt's best completed clip by the reward, holding only the best audio so far."""
    scores, best_audio = [torch.empty(0) for _ in histories], {}
    for index, audio in job.decode(codes):
        new = torch.full((len(audio),), torch.nan)
        if job.reward:
            new = job.reward.score(job.prompts[index], audio, job.generator.sample_rate, job.duration)
        scores[index] = torch.cat([scores[index], new])
        if (top := int(_nan_last(scores[index]).argmax()) - len(scores[index]) + len(new)) >= 0:
            best_audio[index] = audio[top].clone()
    values = _nan_last(torch.stack(scores))
    _note(histories, job.steps, values, tops := values.argmax(1, keepdim=True))
    return [
        Winner(codes[row].clone(), best_audio[index], _finite(history[-1].values[history[-1].parents[0]]), history)
        for index, (row, history) in enumerate(zip(_flat(tops, values.shape[1]), histories, strict=True))
    ]


def _finite(value: float) -> float | None:
    return None if math.isnan(value) else value
