"""The critic that needs no training: decode what there is so far, and ask the reward."""

from collections.abc import Iterable

import torch
from torch import Tensor

from plancritic.critics.job import Job
from plancritic.generators.interface import Candidates, Streams
from plancritic.rewards.embedding import EmbeddingReward

# Of all rows together. Past it, audio is decoded again instead.
_MOST_SAMPLES_KEPT = 25_000_000


class ListenCritic:
    def __init__(self, job: Job) -> None:
        self._job = job
        self._spans: list[tuple[int, int]] = []
        self._windows: Tensor | None = None
        self._stream = job.generator.audio_stream() if isinstance(job.generator, Streams) else None

    def values(self, candidates: Candidates) -> Tensor:
        job, codes = self._job, candidates.codes()
        rate, reward = job.generator.sample_rate, job.reward
        if reward is None or not codes.shape[-1]:
            return torch.zeros(len(codes))
        window = reward.windows.seconds if isinstance(reward, EmbeddingReward) else job.duration
        if len(codes) * min(window * rate, codes.shape[-1] * job.samples_per_frame) > _MOST_SAMPLES_KEPT:
            self._stream = None
        if not isinstance(reward, EmbeddingReward):
            batches = self._hear(codes, 0)
            return torch.cat([reward.score(job.prompts[index], audio, rate, job.duration) for index, audio in batches])
        samples = min(codes.shape[-1] * job.samples_per_frame, job.samples)
        groups = zip(job.prompts, self._embed(reward, codes, samples).chunk(len(job.prompts)), strict=True)
        return torch.cat([reward.combine(prompt, windows, samples / rate, job.duration) for prompt, windows in groups])

    def select(self, parents: Tensor) -> None:
        if self._windows is not None:
            self._windows = self._windows[parents]
        if self._stream:
            self._stream.select(parents)

    def _hear(self, codes: Tensor, since: int) -> Iterable[tuple[int, Tensor]]:
        """The audio from that frame on, in batches as `Job.decode` gives them."""
        job = self._job
        if not self._stream:
            return job.decode(codes[..., since:], draft=True)
        audio = self._stream.audio(codes, since)[..., : job.samples - since * job.samples_per_frame]
        return job.batches(audio, audio.shape[-1])

    def _embed(self, reward: EmbeddingReward, codes: Tensor, samples: int) -> Tensor:
        """Every window's embedding. Those that an earlier stage heard are not decoded again."""
        job, context = self._job, 0 if self._stream else self._job.generator.context_frames
        spans = reward.windows.spans(samples, job.generator.sample_rate)
        known = sum(old == new for old, new in zip(self._spans, spans[:-1], strict=False))
        first_frame = 0 if context is None else max(spans[known][0] // job.samples_per_frame - context, 0)
        offset = first_frame * job.samples_per_frame
        fresh = [(start - offset, stop - offset) for start, stop in spans[known:]]
        batches = self._hear(codes, first_frame)
        windows = torch.cat([reward.embed(audio, job.generator.sample_rate, fresh) for _, audio in batches])
        self._spans = spans
        self._windows = windows if self._windows is None else torch.cat([self._windows[:, :known], windows], 1)
        return self._windows
