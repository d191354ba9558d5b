"""Runs a function of plancritic in another process, which SIGKILL stops in the middle of a write."""

import itertools
import multiprocessing
import os
import signal
from pathlib import Path

import plancritic

_CONTEXT = multiprocessing.get_context("forkserver")
# Imported once, for every process.
_CONTEXT.set_forkserver_preload(
    ["plancritic.fitting", *(f"transformers.models.{name}.modeling_{name}" for name in ("musicgen", "clap", "t5"))]
)


def _run(function, arguments, options, last_rename):
    renames, rename = itertools.count(1), Path.replace

    def fatal(draft, path):
        if next(renames) == last_rename:
            os.kill(os.getpid(), signal.SIGKILL)
        return rename(draft, path)

    Path.replace = fatal
    getattr(plancritic, function)(*arguments, **options)


def killed_at(rename, function, *arguments, **options):
    """Kill it just before its n-th file takes its name."""
    process = _CONTEXT.Process(target=_run, args=(function, arguments, options, rename))
    process.start()
    process.join()
    assert process.exitcode == -signal.SIGKILL
