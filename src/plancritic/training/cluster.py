"""Workers on Ray. Results come back to the process that asked, so the machines need share no disk."""

import logging
import os
import secrets
import site
import tempfile
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any
from unittest.mock import patch

import torch

from plancritic.errors import PlancriticError
from plancritic.extras import import_extra
from plancritic.options import check_number
from plancritic.terminal import say

_QUIET_SECONDS = 120
_LOSSES_IN_A_ROW = 3  # for each worker
# A cluster that we start sends no reports, keeps to loopback and admits only this process.
_PRIVATE = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
_PRIVATE |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}


class _Worker:
    def load(self, make: Callable[[], object], threads: int) -> None:
        torch.set_num_threads(threads)
        self._held = make()

    def call(self, method: str, *arguments: Any) -> Any:
        return getattr(self._held, method)(*arguments)


class Cluster:
    """Each worker holds an object from `make`. A call is the name of one of its methods, and the arguments.

    Work goes only to a worker that has loaded, so a machine that never returns holds nothing up.
    """

    def __init__(self, ray: Any, make: Callable[[], object], device: str, workers: int | None) -> None:
        resources = [node["Resources"] for node in ray.nodes() if node["Alive"] and node["Resources"].get("CPU")]
        gpus = 0 if device == "cpu" else int(sum(node.get("GPU", 0) for node in resources))
        cores = [int(node["CPU"]) for node in resources if node.get("GPU") or not gpus]
        if not cores:
            raise PlancriticError("The Ray cluster has no machine that can take work yet.")
        self.workers = check_number("workers", workers or gpus or len(cores), int, 1, gpus or sum(cores))
        self._threads = max(min(cores) // -(-self.workers // len(cores)), 1)
        self._worker = ray.remote(num_cpus=1 if gpus else self._threads, num_gpus=min(gpus, 1))(_Worker)
        self._ray, self._make, self._losses = ray, make, 0
        self._idle: list[Any] = []
        self._loading: dict[Any, Any] = {}
        for _ in range(self.workers):
            self._add_worker()

    def once(self, *call: Any) -> Any:
        ((_, result),) = self.run([call])
        return result

    def share(self, argument: Any) -> Any:
        """A large argument of many calls, to be sent once."""
        return self._ray.put(argument)

    def _add_worker(self) -> None:
        worker = self._worker.remote()
        self._loading[worker.load.remote(self._make, self._threads)] = worker

    def run(self, calls: Sequence[tuple[Any, ...]]) -> Iterator[tuple[tuple[Any, ...], Any]]:
        waiting, errors = deque(calls), self._ray.exceptions
        running: dict[Any, tuple[Any, tuple[Any, ...]]] = {}
        while waiting or running:
            while waiting and self._idle:
                worker, call = self._idle.pop(), waiting.popleft()
                running[worker.call.remote(*call)] = worker, call
            finished, _ = self._ray.wait([*running, *self._loading], timeout=None if running else _QUIET_SECONDS)
            if not finished:
                say("No Ray worker is ready yet. It may be loading the model, or waiting for a free GPU or cores.")
                continue
            (ready,) = finished
            worker, call = running.pop(ready) if ready in running else (self._loading.pop(ready), ())
            try:
                result = self._ray.get(ready)
            except errors.RayTaskError as error:
                raise error.cause if isinstance(error.cause, PlancriticError) else error from None
            except errors.RayError as error:
                waiting.extendleft([call] if call else [])
                self._ray.kill(worker)  # It may still hold its GPU.
                self._replace_worker(type(error).__name__)
                continue
            self._idle.append(worker)
            if call:
                self._losses = 0
                yield call, result

    def _replace_worker(self, cause: str) -> None:
        self._losses += 1
        if self._losses > _LOSSES_IN_A_ROW * self.workers:
            raise PlancriticError(
                f"Ray's workers keep dying ({cause}). They may be short of memory, or lack this release of plancritic."
            )
        say(f"A worker was lost ({cause}). Its work goes to another.")
        self._add_worker()


@contextmanager
def cluster(make: Callable[[], object], device: str, address: str, workers: int | None) -> Iterator[Cluster]:
    """`address` is "local" for a new cluster on this machine, or whatever `ray.init` takes."""
    with ExitStack() as stack:
        if address == "local":
            stack.enter_context(patch.dict(os.environ, _PRIVATE))
        ray = import_extra("ray", "ray", "--ray")
        if not ray.is_initialized():
            stack.callback(ray.shutdown)
            try:
                if address == "local":
                    _start_here(ray, Path(stack.enter_context(tempfile.TemporaryDirectory())))
                else:
                    ray.init(address, logging_level=logging.ERROR)
            except (ConnectionError, ValueError, ray.exceptions.RayError) as error:
                raise PlancriticError(f"Cannot join a Ray cluster at '{address}': {error}") from error
        yield Cluster(ray, make, device, workers)


def _start_here(ray: Any, home: Path) -> None:
    # Without this file in its home, Ray asks the clouds' metadata services where it runs, even with reports off.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    for_workers = {"env_vars": {"HOME": str(Path.home())}}
    with patch.dict(os.environ, HOME=str(home), PYTHONUSERBASE=site.getuserbase()):
        ray.init("local", include_dashboard=False, logging_level=logging.ERROR, runtime_env=for_workers)
