"""Samples and scores the rollouts of a shard."""

import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from plancritic import capacity
from plancritic.critics.job import Job
from plancritic.critics.setup import Setup
from plancritic.errors import PlancriticError
from plancritic.generators.find import Model
from plancritic.generators.interface import LendsLayers, ShowsStates
from plancritic.options import Options
from plancritic.pipeline import load
from plancritic.rewards.embedding import DEFAULT_CLAP, EmbeddingReward
from plancritic.rewards.find import AnyReward
from plancritic.rewards.sums import first_embedding
from plancritic.search.strategies import plan_search
from plancritic.training.store import Store
from plancritic.training.workers import portable

# A machine that takes this long over one prompt is not asked to time a whole batch.
_SLOW_SECONDS, _MEASURED_PROMPTS = 20, 32
_UNRELATED_TEXTS = ("a dog barks", "heavy rain falls on a tin roof", "church bells", "an old diesel engine idles")
# Working CLAP checkpoints give under 0.3; laion/larger_clap_music, which is broken, gives 0.999.
_ALIKE = 0.998


@dataclass(frozen=True)
class Source:
    """What a collector loads, by name, so that it can do so on another machine."""

    model: Model
    reward: AnyReward | None
    device: str
    precision: str
    options: Options

    @classmethod
    def of(cls, model: Model, reward: AnyReward | None, device: str, precision: str, options: Options) -> "Source":
        if reward == "none":
            raise PlancriticError("Rollouts need a reward: it is what a critic learns to foresee.")
        if options.temperature == 0 or options.top_k == 1:
            raise PlancriticError("Greedy rollouts of a prompt are all alike, which leaves a critic nothing to rank.")
        return cls(*portable(model, reward), str(device), precision, replace(options, search="sample", budget=None))


class Facts(NamedTuple):
    setup: Setup
    frames: int
    on_cpu: bool


class Collector:
    def __init__(self, source: Source) -> None:
        self.pipeline = load(
            source.model, reward=source.reward, critic="listen", device=source.device, precision=source.precision
        )
        self._job, _ = self.pipeline.lay_out(source.options)
        if self._job.slides:
            window = self._job.generator.max_frames / self._job.generator.frame_rate
            raise PlancriticError(f"A critic learns from clips that fit the model's window of {window:g} s.")
        if listener := first_embedding(self.pipeline.reward):
            _check_text_tower(listener)

    def facts(self) -> Facts:
        return Facts(Setup.of(self._job), self._job.frames, self._job.generator.backend.device.type == "cpu")

    def refusals(self, prompts: Sequence[str]) -> dict[int, str]:
        return self.pipeline.refusals(prompts)

    def check_kind(self, kind: str, prompt: str) -> None:
        """Refuse a kind of critic that could not learn from these rollouts."""
        generator = self._job.generator
        candidates = replace(self._job, prompts=[prompt], seeds=[0]).start(1)
        if not (isinstance(candidates, ShowsStates) if kind == "state" else isinstance(generator, LendsLayers)):
            lacks = "hidden states" if kind == "state" else "layers"
            raise PlancriticError(f"The model '{generator.name}' shows no {lacks}, which a {kind} critic needs.")

    def measure(self, prompts: Sequence[str], per_prompt: int) -> tuple[float, float]:
        """The seconds and the bytes that a rollout takes, from a batch of the first prompts."""
        for count in (1, min(prompts_at_once(self._job, per_prompt), _MEASURED_PROMPTS, len(prompts))):
            started = time.perf_counter()
            columns = collect(replace(self._job, prompts=prompts[:count], seeds=range(count)), per_prompt)
            if (seconds := time.perf_counter() - started) > _SLOW_SECONDS:
                break
        return seconds / (count * per_prompt), sum(column[0].nbytes for column in columns.values())

    def fill(self, store: Store, shard: int) -> bytes:
        """A prompt's rollouts are the candidates of a `best-of` search with its seed."""
        if differences := store.manifest.setup.differences(self.facts().setup):
            raise PlancriticError(f"A worker differs from the rest: the store has {'; '.join(differences)}.")
        indices, per_prompt, batches = store.indices(shard), store.manifest.per_prompt, []
        size = prompts_at_once(self._job, per_prompt)
        for first in range(0, len(indices), size):
            batch = indices[first : first + size]
            prompts, seeds = [store.prompts[index] for index in batch], [store.seed(index) for index in batch]
            batches.append(collect(replace(self._job, prompts=prompts, seeds=seeds), per_prompt))
        return store.encode(shard, {name: np.concatenate([batch[name] for batch in batches]) for name in batches[0]})


def _check_text_tower(reward: EmbeddingReward) -> None:
    texts = torch.stack([reward.embed_text(text) for text in _UNRELATED_TEXTS])
    if (similarity := 1 - float(torch.pdist(texts).square().mean()) / 2) > _ALIKE:
        raise PlancriticError(
            f"The reward '{reward.name}' embeds all texts alike (unrelated ones have similarity {similarity:.4f}), "
            f"so it cannot tell whether a clip follows its prompt. Use another, such as {DEFAULT_CLAP}."
        )


def prompts_at_once(job: Job, per_prompt: int) -> int:
    plan = plan_search(f"best-of:{per_prompt}", job.frames, job.generator.extra_steps)
    capacity.check_memory(job, plan)
    return capacity.prompts_at_once(job, plan)


@torch.no_grad()
def collect(job: Job, rows: int) -> dict[str, np.ndarray]:
    """The columns of `rows` rollouts for each of the job's prompts."""
    candidates = job.start(rows)
    candidates.advance(job.steps)
    codes = candidates.codes()
    columns = defaultdict(list, codes=[codes.to(torch.int16 if codes.max() < 2**15 else torch.int32)])
    if isinstance(candidates, ShowsStates):
        columns["states"] = [candidates.pooled_states()]
    del candidates  # Frees the cache for the codec.
    for index, audio in job.decode(codes):
        for name, values in _score(job, job.prompts[index], audio):
            columns[name].append(values)
    return {name: torch.cat(parts).numpy() for name, parts in columns.items()}


def _score(job: Job, prompt: str, audio: Tensor) -> Iterator[tuple[str, Tensor]]:
    reward, rate = job.reward, job.generator.sample_rate
    if isinstance(reward, EmbeddingReward):
        windows = reward.embed(audio, rate, reward.windows.spans(job.samples, rate))
        parts = reward.parts(prompt, windows, job.duration, job.duration)
        yield "reward", reward.total(parts)
        yield from zip((f"reward_{name}" for name in reward.part_names), parts.T, strict=True)
        yield "windows", windows.half()
    elif reward:
        yield "reward", reward.score(prompt, audio, rate, job.duration).float()
