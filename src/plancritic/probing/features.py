"""Samples clips for a probe, and keeps only what each of its predictors reads."""

import base64
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from plancritic.audio.files import encode, read_audio
from plancritic.critics.job import Job
from plancritic.errors import PlancriticError
from plancritic.generators.interface import POOLED_STEPS, LendsLayers, ShowsStates
from plancritic.opening import encode_file
from plancritic.options import SEEDS
from plancritic.rewards.embedding import EmbeddingReward
from plancritic.rewards.timeline import find_events
from plancritic.text.events import split_events
from plancritic.training.chat import Chat
from plancritic.training.collector import prompts_at_once

Arrays = dict[str, np.ndarray]
_QUESTION = "How many distinct sound events does this audio hold? Reply with one number alone."
_MOST_ASKED = 8


class Sampler:
    def __init__(self, job: Job, listener: EmbeddingReward, prefix: int, chat: Chat | None) -> None:
        if not isinstance(generator := job.generator, LendsLayers):
            raise PlancriticError(f"The model '{generator.name}' shows no layers for a probe to read.")
        self._job, self._layers, self._listener, self._prefix, self._chat = job, generator, listener, prefix, chat

    @torch.no_grad()
    def sample(self, prompts: Sequence[str], seed: int, labelled: bool, show: Callable[[float], None]) -> Arrays:
        """A row for each prompt. Without labels, only the prefixes are made."""
        columns, size = defaultdict(list), prompts_at_once(self._job, 1)
        for first in range(0, len(prompts), size):
            batch = prompts[first : first + size]
            job = replace(self._job, prompts=batch, seeds=[(seed + first + n) % SEEDS for n in range(len(batch))])
            for name, value in self._batch(job, labelled):
                columns[name].append(np.asarray(value))
            show((first + len(batch)) / len(prompts))
        return {name: np.stack(values) for name, values in columns.items()}

    def _batch(self, job: Job, labelled: bool) -> Iterator[tuple[str, Tensor | int]]:
        candidates, rate = job.start(1), job.generator.sample_rate
        if not isinstance(candidates, ShowsStates):
            raise PlancriticError(f"The model '{job.generator.name}' shows no hidden states for a probe to read.")
        candidates.advance(self._prefix)
        yield from (("states", row.flatten()) for row in candidates.pooled_states())
        yield from (("prompt", self._prompt_features(prompt)) for prompt in job.prompts)
        for _, audio in job.decode(candidates.codes()):
            yield "audio", self._listener.embed(audio, rate, [(0, audio.shape[-1])])[0, 0]
        if labelled:
            candidates.advance(job.steps)
            codes = candidates.codes()
            del candidates  # Frees the cache for the codec.
            yield from (("codes", row[:, : self._prefix]) for row in codes)
            yield from (("count", self._count(job.prompts[n], audio[0], rate)) for n, audio in job.decode(codes))

    def _prompt_features(self, prompt: str) -> Tensor:
        """All that the generator is told, and the number of events asked for: the control must be a strong one."""
        states = self._layers.text_states(prompt, self._job.frames).float().cpu()
        asked = torch.arange(_MOST_ASKED) < len(split_events(prompt))
        return torch.cat([states.mean(0), states.amax(0), states[0], asked]).half()

    def _count(self, prompt: str, audio: Tensor, rate: int) -> int:
        if not self._chat:
            return sum(event.heard for event in find_events(self._listener, prompt, audio, rate))
        sound = {"data": base64.b64encode(encode(audio.mean(0).numpy(), rate, "wav")).decode(), "format": "wav"}
        content = [{"type": "input_audio", "input_audio": sound}, {"type": "text", "text": _QUESTION}]
        return self._chat.ask_count([{"role": "user", "content": content}], "a clip")

    def read_real(self, clips: Sequence[tuple[str, Path]], show: Callable[[float], None]) -> Arrays:
        """The first codes of each recording, and its count within the probe's duration."""
        codes, counts = [], []
        for done, (caption, path) in enumerate(clips, 1):
            codes.append(encode_file(path, self._job.generator, self._job.duration)[:, : self._prefix].numpy())
            if codes[-1].shape[1] < self._prefix:
                raise PlancriticError(f"{path} is shorter than the prefix.")
            samples, rate = read_audio(path)
            counts.append(self._count(caption, torch.from_numpy(samples[: round(self._job.duration * rate)].T), rate))
            show(done / len(clips))
        return {"codes": np.stack(codes), "count": np.array(counts)}

    @torch.no_grad()
    def unprompted_states(self, *sets: np.ndarray) -> list[np.ndarray]:
        """For each set of codes [N, K, T], the generator's penultimate states when it reads them unprompted."""
        device = self._job.generator.backend.device
        trunk = self._layers.trunk(max(self._layers.layers - 1, 1))[0].to(device)
        nothing = torch.zeros_like(self._layers.text_states("a dog barks", self._job.frames)[:1], device=device).float()

        def pooled(codes: Tensor) -> Tensor:
            tokens = self._layers.tokens(codes.long())[..., : self._prefix - 1].to(device)
            return (
                trunk(tokens, nothing.expand(len(codes), -1, -1))
                .unflatten(1, (-1, POOLED_STEPS))
                .mean(2)
                .flatten(1)
                .cpu()
            )

        return [torch.cat(list(map(pooled, torch.from_numpy(codes).split(32)))).numpy() for codes in sets]
