"""`train()`: runs a learner over a store, keeps its best network, and goes on after a stop."""

import io
import os
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch

from plancritic.critics.folder import CONFIG, CriticConfig, weights_file
from plancritic.critics.interface import Job
from plancritic.critics.setup import Setup
from plancritic.errors import PlancriticError
from plancritic.files import Name, claim, user_path, write_whole
from plancritic.fingerprint import prompt_key
from plancritic.options import Options
from plancritic.pipeline import load
from plancritic.terminal import progress_bar, say
from plancritic.training.batches import Split, batched
from plancritic.training.learner import Learner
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
    model: Name | None = None,
    reward: Name | None = None,
    device: str = "auto",
    progress: bool = True,
    **settings: Any,
) -> CriticConfig:
    """Train a critic on a store, into the folder `output`. The settings are those of `plancritic train`.

    The store names its model and reward; `model` and `reward` say where they are now, if they have moved.
    """
    chosen, store, folder = choose_settings(**settings), Store(user_path(rollouts)), user_path(output)
    setup = store.manifest.setup
    with join_processes(str(device)) as processes, ExitStack() as stack:
        if processes.rank == 0:
            stack.enter_context(claim(folder))
        pipeline = load(
            os.fspath(model or setup.model),
            reward=reward or setup.reward,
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
    seconds: float = 0.0
    progress: float = 0.0
    validated_step: int = 0


def train_critic(
    job: Job, store: Store, folder: Path, settings: Settings, processes: Processes, progress: bool
) -> CriticConfig:
    settings = replace(settings, batch_size=-(-settings.batch_size // processes.count) * processes.count)
    run = _Run(job, store, folder, settings, processes)
    with progress_bar(progress and processes.rank == 0, "Training") as show:
        run.finish(show)
    processes.gather(None)  # The first process has then written the folder.
    return CriticConfig.read(folder)


class _Run:
    def __init__(self, job: Job, store: Store, folder: Path, settings: Settings, processes: Processes) -> None:
        self._job, self._store, self._folder = job, store, folder
        self._settings, self._processes = settings, processes
        saved = self._read_checkpoint()
        # Every process trains on the shards that the first one sees, whatever arrives later.
        self._place = _Place(**saved["place"]) if saved else _Place(processes.gather(store.finished())[0])
        if len(self._place.shards) < len(store.shards) and processes.rank == 0:
            say(f"This run uses {len(self._place.shards)} of {len(store.shards)} shards: those finished at its start.")
        self._split = Split(store, self._place.shards)
        self._learner = Learner(job, store, self._split, settings, processes)
        if saved:
            self._learner.restore(saved)
        elif processes.rank == 0:
            self._save()  # It marks the folder as this run's.

    def finish(self, show: Callable[[float], None]) -> None:
        from tensorboardX import SummaryWriter

        place, settings, first = self._place, self._settings, self._processes.rank == 0
        if place.progress >= 1:
            return
        steps = settings.total_steps(len(self._split.training))
        groups = self._split.training_groups(
            self._learner.network.columns, settings.seed, place.step * settings.batch_size
        )
        saved = time.monotonic()
        started = saved - place.seconds
        # What a stopped run logged after its last checkpoint is replaced.
        with SummaryWriter(str(self._folder / "training"), purge_step=place.step + 1, write_to_disk=first) as log:
            for batch in batched(groups, settings.batch_size):
                place.step += 1
                for name, value in self._learner.step(batch, place.step, place.progress).items():
                    log.add_scalar(f"training/{name}", value, place.step)
                before, place.seconds = place.progress, self._processes.gather(time.monotonic() - started)[0]
                place.progress = min(max(place.step / steps, place.seconds / 3600 / (settings.hours or np.inf)), 1)
                if validating := self._validation_is_due(before):
                    place.validated_step = place.step
                    spearman = self._learner.validate()
                    for step, value in spearman.items():
                        log.add_scalar(f"validation/spearman_{step:04}", value, place.step)
                    if first:
                        self._keep_if_best(spearman)
                if first and (validating or time.monotonic() - saved > _SAVE_SECONDS):
                    log.flush()
                    self._save()
                    saved = time.monotonic()
                show(place.progress)
                if place.progress >= 1:
                    return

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

    def _identity(self) -> dict[str, Any]:
        manifest = self._store.manifest
        nameless = replace(manifest, setup=replace(manifest.setup, model="", reward=""))
        return asdict(self._settings) | {"rollouts": asdict(nameless)}

    def _save(self) -> None:
        header = {"version": _CHECKPOINT_VERSION, "run": self._identity(), "place": asdict(self._place)}
        torch.save(header | self._learner.state(), content := io.BytesIO())
        write_whole({self._folder / _CHECKPOINT: content.getvalue()})

    def _read_checkpoint(self) -> dict[str, Any] | None:
        path = self._folder / _CHECKPOINT
        if not self._processes.gather(path.exists())[0]:
            if any((self._folder / name).exists() for name in (CONFIG, "model.safetensors")):
                raise PlancriticError(f"{self._folder} already holds a model. Choose another folder.")
            return None
        try:
            saved: dict[str, Any] = torch.load(path, map_location="cpu", weights_only=True)
        except Exception as error:  # torch raises many kinds for a damaged file.
            raise PlancriticError(f"Cannot read {path}: it is damaged. Train into another folder.") from error
        if saved.get("version") != _CHECKPOINT_VERSION:
            raise PlancriticError(f"{path} is from a newer release. Upgrade plancritic.")
        changed = [
            "other rollouts" if name == "rollouts" else f"{name} {saved['run'][name]}, not {value}"
            for name, value in self._identity().items()
            if saved["run"][name] != value
        ]
        if changed:
            raise PlancriticError(
                f"The critic in {self._folder} was begun with {'; '.join(changed)}. "
                "Repeat its settings, or choose another folder."
            )
        return saved
