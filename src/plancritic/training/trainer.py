"""`train()`: runs a learner over a store, keeps its best network, and goes on after a stop."""

import io
import math
import time
from collections.abc import Callable
from contextlib import ExitStack, closing, nullcontext
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from plancritic.critics.folder import CONFIG, CriticConfig, weights_file
from plancritic.critics.job import Job
from plancritic.critics.setup import Setup
from plancritic.errors import PlancriticError
from plancritic.files import Name, claim, user_path, write_whole
from plancritic.fingerprint import prompt_key
from plancritic.generators.find import Model
from plancritic.options import Options, check_unchanged
from plancritic.pipeline import load
from plancritic.rewards.find import AnyReward
from plancritic.terminal import progress_bar, say
from plancritic.training.batches import Split, batched
from plancritic.training.learner import Learner
from plancritic.training.log import Log
from plancritic.training.processes import Processes, join_processes
from plancritic.training.settings import Settings, choose_settings
from plancritic.training.store import Store

_CHECKPOINT, _CHECKPOINT_VERSION = "training/checkpoint.pt", 1
_VALIDATIONS = 10
_SAVE_SECONDS = 120


def train(
    rollouts: Name,
    output: Name,
    *,
    model: Model | None = None,
    reward: AnyReward | None = None,
    device: str = "auto",
    progress: bool = True,
    **settings: Any,
) -> CriticConfig:
    """Train a critic on a store, into the folder `output`. The settings are those of `plancritic train`.

    The store names its model and reward; `model` and `reward` say where they are now, if they have moved.
    """
    chosen, store, folder = choose_settings(**settings), Store(user_path(rollouts)), user_path(output)
    setup, holder = store.manifest.setup, f"The store {store.folder}"
    with join_processes(str(device)) as processes, ExitStack() as stack:
        if processes.rank == 0:
            stack.enter_context(claim(folder, "training"))
        pipeline = load(
            model or setup.model_to_load(holder),
            reward=reward or setup.reward_to_load(holder),
            critic="listen",
            device=str(processes.device),
        )
        job, _ = pipeline.lay_out(Options("sample", duration=setup.duration, **asdict(setup.sampling)))
        if differences := setup.differences(Setup.of(job)):
            raise PlancriticError(f"The rollouts in {store.folder} were made with {'; '.join(differences)}.")
        return train_critic(job, store, folder, chosen, processes, progress)


@dataclass
class _Place:
    """How far a run has come."""

    shards: list[int]
    step: int = 0
    prompts_seen: int = 0
    seconds: float = 0.0
    progress: float = 0.0
    validated_step: int = 0


def train_critic(
    job: Job, store: Store, folder: Path, settings: Settings, processes: Processes, progress: bool
) -> CriticConfig:
    run = _Run(job, store, folder, settings, processes)
    with progress_bar(progress and processes.rank == 0, "Training") as show:
        run.finish(show)
    return processes.from_first(lambda: CriticConfig.read(folder))


class _Run:
    """Only the first process touches the folder."""

    def __init__(self, job: Job, store: Store, folder: Path, settings: Settings, processes: Processes) -> None:
        self._job, self._store, self._folder, self._processes = job, store, folder, processes
        nameless = replace(store.manifest, setup=replace(store.manifest.setup, model="", reward=""))
        self._identity = asdict(settings) | {"rollouts": asdict(nameless)}
        self._settings = replace(
            settings, batch_size=math.ceil(settings.batch_size / processes.count) * processes.count
        )
        saved = processes.from_first(self._read_checkpoint)
        # Every process trains on the shards that the first one sees, whatever arrives later.
        self._place = _Place(**saved["place"]) if saved else _Place(processes.from_first(store.finished))
        if len(self._place.shards) < len(store.shards) and processes.rank == 0:
            say(f"This run uses {len(self._place.shards)} of {len(store.shards)} shards: those finished at its start.")
        self._split = Split(store, self._place.shards)
        self._learner = Learner(job, store, self._split, self._settings, processes)
        if saved:
            self._learner.restore(saved)
        elif processes.rank == 0:
            self._save()  # It marks the folder as a run's.

    def finish(self, show: Callable[[float], None]) -> None:
        place, settings, first = self._place, self._settings, self._processes.rank == 0
        if place.progress >= 1:
            return
        steps = settings.total_steps(len(self._split.training))
        groups = self._split.training_groups(self._learner.network.columns, settings.seed, place.prompts_seen)
        batches, saved = batched(groups, settings.batch_size), time.monotonic()
        started = saved - place.seconds
        with closing(Log(self._folder / "training", place.step + 1)) if first else nullcontext() as log:
            while place.progress < 1:
                place.step, place.prompts_seen = place.step + 1, place.prompts_seen + settings.batch_size
                losses = self._learner.step(next(batches), place.step, place.progress)
                before, place.seconds = place.progress, self._processes.from_first(lambda: time.monotonic() - started)
                place.progress = min(max(place.step / steps, place.seconds / 3600 / (settings.hours or np.inf)), 1)
                if spearman := self._learner.validate() if self._validation_is_due(before) else {}:
                    place.validated_step = place.step
                if log:
                    log.add(place.step, {f"training/{name}": value for name, value in losses.items()})
                    log.add(place.step, {f"validation/spearman_{step:04}": value for step, value in spearman.items()})
                    if spearman:
                        self._keep_if_best(spearman)
                    if spearman or time.monotonic() - saved > _SAVE_SECONDS:
                        self._save()
                        saved = time.monotonic()
                show(place.progress)

    def _validation_is_due(self, progress_before: float) -> bool:
        """At the end, and at each tenth of a run that is long enough to afford it."""
        place = self._place
        trained = (place.step - place.validated_step) * self._settings.batch_size
        at_mark = int(place.progress * _VALIDATIONS) > int(progress_before * _VALIDATIONS)
        return place.progress >= 1 or (at_mark and trained >= 5 * len(self._split.validation))

    def _keep_if_best(self, spearman: dict[int, float]) -> None:
        mean, network = round(float(np.mean(list(spearman.values()))), 4), self._learner.network
        if (self._folder / CONFIG).exists() and CriticConfig.read(self._folder).validation["mean"] >= mean:
            return
        split, settings = self._split, self._settings
        training = asdict(settings) | {"prompts": len(split.training), "per_prompt": self._store.manifest.per_prompt}
        validation = {"prompts": len(split.validation), "step": self._place.step, "mean": mean, "spearman": spearman}
        config = CriticConfig(
            settings.kind, Setup.of(self._job), settings.interval, network.shape, training, validation
        )
        keys = [prompt_key(self._store.prompts[index]) for index in split.training + split.validation]
        write_whole(weights_file(self._folder, network.state_dict(), keys) | config.files(self._folder))

    def _save(self) -> None:
        header = {"version": _CHECKPOINT_VERSION, "run": self._identity, "place": asdict(self._place)}
        torch.save(header | self._learner.state(), content := io.BytesIO())
        write_whole({self._folder / _CHECKPOINT: content.getvalue()})

    def _read_checkpoint(self) -> dict[str, Any] | None:
        path = self._folder / _CHECKPOINT
        if not path.exists():
            if any((self._folder / name).exists() for name in (CONFIG, "model.safetensors")):
                raise PlancriticError(f"{self._folder} already holds a model. Choose another folder.")
            return None
        try:
            saved: dict[str, Any] = torch.load(path, map_location="cpu", weights_only=True)
        except Exception as error:  # torch raises many kinds for a damaged file.
            raise PlancriticError(f"Cannot read {path}: it is damaged. Train into another folder.") from error
        if saved.get("version") != _CHECKPOINT_VERSION:
            raise PlancriticError(f"{path} is from a newer release. Upgrade plancritic.")
        if not saved["place"]["step"] and not (self._folder / CONFIG).exists():
            return None  # It holds no work, so a run that failed at once can start again with other settings.
        check_unchanged(f"The critic in {self._folder}", saved["run"], self._identity)
        return saved
