"""`load()`, and the pipeline that generates."""

import os
import secrets
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import nullcontext, suppress
from dataclasses import replace
from functools import partial
from typing import Any, Literal, overload

from torch import Tensor

from plancritic import builtin
from plancritic.capacity import clips_at_once
from plancritic.clip import Clip
from plancritic.critics.find import find_trained
from plancritic.critics.job import Job
from plancritic.critics.setup import Setup
from plancritic.engine.backend import choose_device
from plancritic.errors import PlancriticError, naming
from plancritic.files import Name
from plancritic.fingerprint import fingerprint
from plancritic.generators.find import Model, find_generator
from plancritic.generators.interface import Generator
from plancritic.layout import lay_out
from plancritic.making import make_clips
from plancritic.opening import Opening, read_opening
from plancritic.options import SEEDS, Options, check_number
from plancritic.rewards.find import AnyReward, find_reward
from plancritic.rewards.interface import Reward
from plancritic.search.guide import Guidance, Guide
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


def _several(prompts: str | Iterable[str]) -> list[str]:
    return list(prompts) if isinstance(prompts, Iterable) and not isinstance(prompts, str) else [prompts]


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
        self,
        prompt: str | Iterable[str],
        options: Options,
        on_progress: Callable[[float], None] | None = None,
        seeds: Sequence[int | None] | None = None,
    ) -> Iterator[Clip]:
        """Check every prompt, then give the clips as they are finished, a batch at a time.

        Clip i has the seed `seeds[i]` if that is given, and otherwise `seed + i`.
        """
        prompts = _several(prompt)
        opening, job, guidance = self._prepare(options)
        notes = self._check_all(prompts)
        texts = [text for text in prompts for _ in range(options.takes)]
        first_seed = secrets.randbelow(SEEDS) if options.seed is None else options.seed
        if len(seeds := [None] * len(texts) if seeds is None else seeds) != len(texts):
            raise PlancriticError(f"There are {len(seeds)} seeds for {len(texts)} clips.")
        chosen = [
            (first_seed + index) % SEEDS if seed is None else check_number("Each seed", seed, int, 0, SEEDS - 1)
            for index, seed in enumerate(seeds)
        ]
        size, done = clips_at_once(job, guidance), 0

        def count(clips: int, tokens: int) -> None:
            nonlocal done
            done += clips * tokens
            if on_progress:
                on_progress(done / (len(texts) * guidance.plan.tokens))

        def make(batch: slice) -> list[Clip]:
            own = replace(
                job, prompts=[self._still_to_come(text, opening) for text in texts[batch]], seeds=chosen[batch]
            )
            return make_clips(own, texts[batch], self.reward, guidance, options, notes, partial(count, len(own.seeds)))

        return (clip for first in range(0, len(texts), size) for clip in make(slice(first, first + size)))

    def _prepare(self, options: Options) -> tuple[Opening | None, Job, Guidance]:
        opening = None if options.continue_from is None else read_opening(options.continue_from, self.generator)
        return opening, *self.lay_out(options, opening.codes if opening else None)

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
        for index, prompt in enumerate(_several(prompts)):
            try:
                self.check(prompt)
            except PlancriticError as error:
                refusals[index] = str(error)
        return refusals

    def _check_all(self, prompts: list[str]) -> dict[str, list[str]]:
        notes: dict[str, list[str]] = {}
        for number, prompt in enumerate(prompts, 1):
            with naming(f"Prompt {number}") if len(prompts) > 1 else nullcontext():
                notes[prompt] = self.check(prompt)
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
        return lay_out(self.generator, self.reward, self._guide, options, opening)

    def identity(self, options: Options) -> str:
        """A hash of all that decides a clip, but its prompt and its seed."""
        opening, job, guidance = self._prepare(options)
        setup = replace(Setup.of(job), model="", reward="")
        made_by = (setup, guidance.plan.name, guidance.critic_identity, self.generator.backend.precision)
        finish = (options.select, options.sample_rate, options.normalize)
        return fingerprint([repr((made_by, finish, opening and (opening.prompt, opening.codes.tolist()))).encode()])
