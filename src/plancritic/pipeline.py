"""`load()`, and the pipeline that generates."""

import itertools
import math
import os
import secrets
import time
import warnings
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, replace
from functools import partial
from typing import Any, Literal, overload

import torch
from torch import Tensor

from plancritic import builtin
from plancritic.audio.loudness import normalise
from plancritic.audio.resample import resample
from plancritic.clip import Clip
from plancritic.critics.find import find_trained
from plancritic.critics.interface import Job
from plancritic.critics.setup import Setup, model_fingerprint
from plancritic.engine.backend import choose_device
from plancritic.engine.sampling import Sampling
from plancritic.errors import PlancriticError
from plancritic.files import Name
from plancritic.fingerprint import fingerprint
from plancritic.generators.find import Model, find_generator
from plancritic.generators.interface import Generator, Resumes
from plancritic.limits import LONGEST_SECONDS, SHORTEST_SECONDS
from plancritic.opening import Opening, read_opening
from plancritic.options import DURATION, SEEDS, Options
from plancritic.rewards.find import AnyReward, find_reward
from plancritic.rewards.interface import Reward
from plancritic.rewards.sums import avoiding, first_embedding
from plancritic.rewards.timeline import find_events
from plancritic.search.guide import Guidance, Guide
from plancritic.search.loop import run_search
from plancritic.terminal import progress_bar
from plancritic.text.events import turn_texts
from plancritic.text.prompts import check_prompt


def load(
    model: Model | None = None,
    *,
    reward: AnyReward | None = None,
    critic: Name | None = None,
    device: str = "auto",
    precision: str = "auto",
) -> "Pipeline":
    """Load a model, its reward and its critic, each by hub id or folder. All names are checked first.

    The model and the reward may also be your own; docs/extending.md shows how.

    Those left out are the built-in model's or, given a trained critic, the ones that it was trained with.
    """
    critic = None if critic is None else os.fspath(critic)
    model, reward = with_defaults(model, reward, critic)
    chosen_device = choose_device(str(device))
    load_generator = find_generator(model, chosen_device, precision)
    load_reward = None if reward == "none" else find_reward(reward, model == builtin.NAME, chosen_device)
    return Pipeline(load_generator(), load_reward() if load_reward else None, critic)


def with_defaults(model: Model | None, reward: AnyReward | None, critic: str | None) -> tuple[Model, AnyReward | None]:
    if critic is not None and (trained := find_trained(critic)):
        setup, holder = trained.config.setup, f"The critic '{critic}'"
        model = setup.model_to_load(holder) if model is None else model
        reward = setup.reward_to_load(holder) if reward is None else reward
    return builtin.NAME if model is None else model, reward


class Pipeline:
    def __init__(self, generator: Generator, reward: Reward | None, critic: str | None = None) -> None:
        self._guide = Guide(generator, critic)
        self.generator, self.reward, self.critic = generator, reward, self._guide.name

    @overload
    def generate(self, prompt: str, *, takes: Literal[1] = 1, **options: Any) -> Clip: ...  # type: ignore[overload-overlap]
    @overload
    def generate(self, prompt: str | Iterable[str], **options: Any) -> list[Clip]: ...
    def generate(self, prompt: str | Iterable[str], *, progress: bool = True, **options: Any) -> Clip | list[Clip]:
        """A `Clip`; or, for several prompts or takes, a list of them in prompt order.

        The options are the fields of `plancritic.Options`.
        """
        with progress_bar(progress) as show:
            clips = list(self.stream(prompt, Options(**options), show))
        for note in dict.fromkeys(note for clip in clips for note in clip.notes):
            warnings.warn(note, stacklevel=2)
        return clips[0] if isinstance(prompt, str) and len(clips) == 1 else clips

    def stream(
        self, prompt: str | Iterable[str], options: Options, on_progress: Callable[[float], None] | None = None
    ) -> Iterator[Clip]:
        """Check every prompt, then give each clip as it is finished. Clip i has seed `seed + i`."""
        prompts = [prompt] if isinstance(prompt, str) else list(prompt)
        opening = None if options.continue_from is None else read_opening(options.continue_from, self.generator)
        job, guidance = self.lay_out(options, opening.codes if opening else None)
        notes = self._check_all(prompts)
        first_seed = secrets.randbelow(SEEDS) if options.seed is None else options.seed
        total, done = len(prompts) * options.takes * guidance.plan.tokens, 0

        def count(tokens: int) -> None:
            nonlocal done
            done += tokens
            if on_progress:
                on_progress(done / total)

        make = partial(self._make, guidance=guidance, options=options, on_tokens=count)
        return (
            make(
                replace(job, prompts=[self._still_to_come(text, opening)], seeds=[(first_seed + index) % SEEDS]),
                prompt=text,
                notes=notes[text],
            )
            for index, (text, _) in enumerate(itertools.product(prompts, range(options.takes)))
        )

    def check(self, prompt: str) -> list[str]:
        """Notes on what cannot be done for this prompt. Raises PlancriticError if nothing can."""
        check_prompt(prompt)
        notes = self.generator.check(prompt)
        if self.reward:
            self.reward.check(prompt)
        return notes

    def refusals(self, prompts: Iterable[str]) -> dict[int, str]:
        """Why each prompt that cannot be used cannot, by its index."""
        refusals = {}
        for index, prompt in enumerate(prompts):
            try:
                self.check(prompt)
            except PlancriticError as error:
                refusals[index] = str(error)
        return refusals

    def _check_all(self, prompts: list[str]) -> dict[str, list[str]]:
        notes: dict[str, list[str]] = {}
        for number, prompt in enumerate(prompts, 1):
            try:
                notes[prompt] = self.check(prompt)
            except PlancriticError as error:
                raise PlancriticError(f"Prompt {number}: {error}" if len(prompts) > 1 else str(error)) from None
        return notes

    def _still_to_come(self, prompt: str, opening: Opening | None) -> str:
        """A take that is extended under its own prompt has had its events, and goes on with the last."""
        if opening and opening.prompt == prompt:
            for turn in reversed(turn_texts(prompt, self.generator.reading)):
                with suppress(PlancriticError):
                    self.check(turn)
                    return turn
        return prompt

    def lay_out(self, options: Options, opening: Tensor | None = None) -> tuple[Job, Guidance]:
        """What every clip has in common; a job's prompts and seeds are filled in for each."""
        generator = self.generator
        length = (options.duration, 0 if opening is None else opening.shape[-1])
        samples, frames = self._new_samples(*length), self.new_frames(*length)
        if options.avoid and not self.reward:
            raise PlancriticError("avoid is a penalty in the reward, and the reward is 'none'.")
        reward = self.reward and avoiding(self.reward, options.avoid)
        job = Job(generator, reward, [], [], frames, samples, self._sampling(options), opening)
        if job.slides and not isinstance(generator, Resumes):
            longest = generator.max_frames / generator.frame_rate
            raise PlancriticError(
                f"The model '{generator.name}' makes clips of up to {longest:g} s, not {job.duration:g}."
            )
        search = "sample" if self.reward is None and options.search == "auto" else options.search
        guidance = self._guide.lay_out(job, search, options.budget, options.select == "critic")
        if self.reward is None and guidance.plan.stages[0].rows > 1:
            raise PlancriticError(f"The search '{search}' needs a reward. With the reward 'none', use 'sample'.")
        needed = max(job.cache_bytes(stage.rows, stage.end) for stage in guidance.plan.stages)
        if needed > (free := generator.backend.free_bytes()):
            raise PlancriticError(
                f"The search '{guidance.plan.name}' needs {needed / 1e9:.1f} GB for its cache, and "
                f"{free / 1e9:.1f} GB is free. Use fewer candidates, a smaller budget or a shorter duration."
            )
        return job, guidance

    def identity(self, options: Options) -> str:
        """A hash of all that decides a clip, but its prompt and its seed."""
        opening = None if options.continue_from is None else read_opening(options.continue_from, self.generator)
        job, guidance = self.lay_out(options, opening.codes if opening else None)
        setup = replace(Setup.of(job), model="", reward="")
        made_by = (setup, guidance.plan.name, guidance.critic_identity, self.generator.backend.precision)
        finish = (options.select, options.sample_rate, options.normalize)
        return fingerprint([repr((made_by, finish, opening and (opening.prompt, opening.codes.tolist()))).encode()])

    def new_frames(self, duration: float | None, given_frames: int = 0) -> int:
        """How many it takes to reach a duration, which is what a budget is counted against."""
        samples = self._new_samples(duration, given_frames)
        return math.ceil(round(samples * self.generator.frame_rate / self.generator.sample_rate, 6))

    def _new_samples(self, duration: float | None, given_frames: int) -> int:
        generator, given = self.generator, given_frames / self.generator.frame_rate
        duration = duration or min(given + DURATION, LONGEST_SECONDS)
        if round(duration - given, 6) < SHORTEST_SECONDS:
            raise PlancriticError(
                f"The clip to continue lasts {given:g} s. The duration counts that too, so {duration:g} s leaves "
                f"less than {SHORTEST_SECONDS} s to add."
            )
        return round(duration * generator.sample_rate) - round(given * generator.sample_rate)

    def _sampling(self, options: Options) -> Sampling:
        generator = self.generator
        if options.guidance not in (None, 1) and not generator.has_guidance:
            raise PlancriticError(f"The model '{generator.name}' has no guidance branch. Leave out --guidance.")
        given = {name: value for name in asdict(generator.sampling) if (value := getattr(options, name)) is not None}
        return replace(generator.sampling, **given)

    @torch.no_grad()
    def _make(
        self,
        job: Job,
        prompt: str,
        guidance: Guidance,
        options: Options,
        notes: list[str],
        on_tokens: Callable[[int], None],
    ) -> Clip:
        started, generator = time.perf_counter(), self.generator
        outcome = run_search(job, guidance.plan.stages, guidance.make_critic(job), on_tokens)
        (searched,), (seed,), (winner,) = job.prompts, job.seeds, outcome.winners
        codes, whole, given = winner.codes, winner.audio, 0
        if job.opening is not None:
            codes, given = torch.cat([job.opening, codes], 1), job.opening.shape[1] * job.samples_per_frame
            whole = generator.decode(codes[None])[0, :, : given + job.samples]
        events, onset = [], given / generator.sample_rate
        if listener := first_embedding(self.reward):
            events = find_events(listener, searched, winner.audio, generator.sample_rate, onset)
        rate = options.sample_rate or generator.sample_rate
        audio = resample(whole.T.squeeze(1).contiguous().numpy(), generator.sample_rate, rate)
        return Clip(
            prompt=prompt,
            audio=normalise(audio, rate, options.normalize),
            sample_rate=rate,
            score=winner.score,
            events=events,
            notes=[*notes, *guidance.notes],
            seed=seed,
            model=generator.name,
            model_fingerprint=model_fingerprint(generator),
            licence=generator.licence,
            reward=self.reward.name if self.reward else "none",
            critic=guidance.critic,
            search=guidance.plan.name,
            settings={
                **asdict(job.sampling),
                "duration": options.duration or (given + job.samples) / generator.sample_rate,
                "select": options.select,
                "normalize": options.normalize,
                **({"avoid": list(options.avoid)} if options.avoid else {}),
                **({"turns": turn_texts(searched, generator.reading)} if job.slides else {}),
                **({"continued_at": onset} if given else {}),
                "device": str(generator.backend.device),
                "precision": generator.backend.precision,
            },
            tokens=outcome.tokens,
            seconds=time.perf_counter() - started,
            decode_seconds=outcome.decode_seconds,
            codes=codes.numpy(),
            history=winner.history,
        )
