"""Makes the clips of an evaluation's searches, here or on Ray."""

import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, replace
from typing import Any

import psutil
import torch

from plancritic.capacity import clips_at_once
from plancritic.clip import Clip
from plancritic.critics.setup import Setup
from plancritic.engine.memory import release_freed_memory
from plancritic.errors import PlancriticError
from plancritic.evaluation.comparison import choose_baseline
from plancritic.evaluation.folder import Evaluation, System
from plancritic.evaluation.items import Item
from plancritic.fingerprint import prompt_key
from plancritic.generators.find import Model
from plancritic.options import SEEDS, Options
from plancritic.pipeline import Pipeline, load
from plancritic.rewards.find import AnyReward
from plancritic.rewards.sums import scorers_of
from plancritic.terminal import say
from plancritic.training.workers import Workers

_POLL_SECONDS, _WARM_UP_SECONDS = 0.01, 0.2


class Maker:
    """What each worker holds. A critic is named by its place among the `critics`."""

    def __init__(
        self, model: Model, reward: AnyReward | None, critics: Sequence[str | None], device: str, precision: str
    ) -> None:
        self._loaded = loaded = load(model, reward=reward, critic="listen", device=device, precision=precision)
        self._pipelines = [Pipeline(loaded.generator, loaded.reward, name) for name in critics]
        self._is_warm = False

    def refusals(self, prompts: Sequence[str]) -> dict[int, str]:
        return self._loaded.refusals(prompts)

    def describe(self, critic: int, options: Options, prompts: Sequence[str]) -> System:
        job, guidance = self._pipelines[critic].lay_out(options)
        assert job.reward
        for note in guidance.notes:
            say(note)
        setup, plan = Setup.of(job), guidance.plan
        judged_by = guidance.critic if plan.needs_critic else None
        if judged_by and (trained := guidance.trained):
            known = trained.prompt_keys()
            if seen := [prompt for prompt in prompts if prompt_key(prompt) in known]:
                raise PlancriticError(
                    f"The critic '{judged_by}' was trained on {len(seen)} of these prompts, such as \"{seen[0]}\". "
                    "Evaluate it on others."
                )
        settings: dict[str, Any] = {"model": setup.model, "reward": setup.reward, "search": plan.name}
        settings |= {
            "critic": judged_by,
            "select": options.select,
            "duration": setup.duration,
            **asdict(setup.sampling),
        }
        settings["precision"] = job.generator.backend.precision
        name = options.search + (f" ({judged_by})" if judged_by else "")
        return System(self._pipelines[critic].identity(options), name, settings, scorers=sorted(scorers_of(job.reward)))

    def clips_at_once(self, critic: int, options: Options) -> int:
        return clips_at_once(*self._pipelines[critic].lay_out(options))

    def make(
        self, critic: int, options: Options, prompts: Sequence[str], seeds: Sequence[int]
    ) -> tuple[list[Clip], int]:
        """The clips, and the most memory in use while they were made."""
        if not self._is_warm:  # Imports and first calls would count against whichever search came first.
            list(self._loaded.stream(prompts[0], Options("sample", duration=_WARM_UP_SECONDS)))
            self._is_warm = True
        with _peak_memory(self._loaded.generator.backend.device) as peak:
            clips = list(self._pipelines[critic].stream(prompts, options, seeds=seeds))
        return clips, peak()


@contextmanager
def _peak_memory(device: torch.device) -> Iterator[Callable[[], int]]:
    if device.type == "cuda":
        torch.cuda.reset_peak_memory_stats(device)
        yield lambda: torch.cuda.max_memory_allocated(device)
        return
    release_freed_memory()  # Or a search would answer for the one before it.
    process, done = psutil.Process(), threading.Event()
    most = process.memory_info().rss

    def watch() -> None:
        nonlocal most
        while not done.wait(_POLL_SECONDS):
            most = max(most, process.memory_info().rss)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield lambda: most
    finally:
        done.set()


def make_clips(
    evaluation: Evaluation,
    workers: Workers,
    runs: Sequence[tuple[int, Options]],
    baseline: str | None,
    show: Callable[[float], None],
) -> list[System]:
    """Add a system for each critic and options, and make the clips that it lacks. Row r has seed `seed + r - 1`."""
    prompts = [item.prompt for item in evaluation.items]
    refused = {evaluation.items[index].row: why for index, why in workers.once("refusals", prompts).items()}
    if len(refused) == len(prompts):
        raise PlancriticError(f"None of the prompts can be used. {next(iter(refused.values()))}")
    described = [replace(workers.once("describe", *run, prompts), left_out=refused) for run in runs]
    systems = {system.key: (evaluation.add(system), run) for system, run in zip(described, runs, strict=True)}
    choose_baseline(evaluation.systems, baseline)  # A typo should not wait for the clips.
    evaluation.save()
    batches: list[tuple[list[Item], System, tuple[int, Options]]] = []
    for system, run in systems.values():
        items, size = list(evaluation.to_make(system)), workers.once("clips_at_once", *run)
        batches += [(items[first : first + size], system, run) for first in range(0, len(items), size)]
    calls = {}
    # In the order of the prompts, so that a machine's changing speed falls on all searches alike.
    for items, system, run in sorted(batches, key=lambda batch: batch[0][0].row):
        seeds = tuple((evaluation.seed + item.row - 1) % SEEDS for item in items)
        calls["make", *run, tuple(item.prompt for item in items), seeds] = system, items
    for done, (call, (clips, peak)) in enumerate(workers.run(list(calls)), 1):
        system, items = calls[call]
        if peak > (system.peak_bytes or 0):
            system.peak_bytes = peak
            evaluation.save()
        for item, clip in zip(items, clips, strict=True):
            clip.save(evaluation.audio(system, item))
        show(done / len(calls))
    return [system for system, _ in systems.values()]
