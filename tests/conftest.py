import os
import sys

import hypothesis
import pytest
import torch
from random_checkpoints import (
    AUDIOGEN_TINY,
    CLAP_TINY,
    MUSICGEN_TINY,
    SIREN_TINY,
    save_audiogen,
    save_clap,
    save_musicgen,
    save_siren,
)

import plancritic
from plancritic.cli.app import main

PROMPTS = [
    f"{first}, then {last}" for first in ("rain", "a dog barks", "wind") for last in ("bells", "a cat", "a cow", "rain")
]

HOSTILE = ["<script>alert(1)</script> $x^$ rain", "=1+1, then a dog", "rain, then wind, then a cat"]

# Tests run side by side, on models too small to share out. A seed repeats only at the same thread count.
os.environ["OMP_NUM_THREADS"] = "1"
torch.set_num_threads(1)
hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
hypothesis.settings.load_profile("seeded")


def exact(model, reward="none"):
    return plancritic.load(model, reward=reward, device="cpu", precision="fp32")


@pytest.fixture(scope="session")
def mono(tmp_path_factory):
    return save_musicgen(tmp_path_factory.mktemp("mono"), MUSICGEN_TINY)


@pytest.fixture(scope="session")
def stereo(tmp_path_factory):
    return save_musicgen(tmp_path_factory.mktemp("stereo"), MUSICGEN_TINY, channels=2)


@pytest.fixture(scope="session")
def audiogen(tmp_path_factory):
    return save_audiogen(tmp_path_factory.mktemp("audiogen"), AUDIOGEN_TINY)


@pytest.fixture(scope="session")
def siren(tmp_path_factory):
    return save_siren(tmp_path_factory.mktemp("siren"), SIREN_TINY)


@pytest.fixture(scope="session")
def clap(tmp_path_factory):
    return save_clap(tmp_path_factory.mktemp("clap"), CLAP_TINY)


@pytest.fixture(scope="session")
def tiny(mono, clap):
    return exact(mono, clap)


@pytest.fixture(scope="session")
def builtin():
    return plancritic.load(device="cpu")


@pytest.fixture(scope="session")
def collecting(mono, clap):
    return {
        "model": mono,
        "reward": clap,
        "per_prompt": 3,
        "shard_size": 3,
        "duration": 0.7,
        "device": "cpu",
        "precision": "fp32",
    }


@pytest.fixture(scope="session")
def store(tmp_path_factory, collecting):
    return plancritic.rollouts(PROMPTS, tmp_path_factory.mktemp("store"), **collecting)


@pytest.fixture(scope="session")
def critics(tmp_path_factory, store):
    folders = {kind: tmp_path_factory.mktemp(kind) for kind in ("state", "transformer")}
    for kind, folder in folders.items():
        plancritic.train(store, folder, kind=kind, steps=40, interval=16, learning_rate=3e-3, device="cpu")
    return folders


@pytest.fixture(scope="session")
def evaluating(mono, clap):
    return {"model": mono, "reward": clap, "duration": 0.5, "device": "cpu", "precision": "fp32"}


@pytest.fixture(scope="session")
def evaluated(tmp_path_factory, evaluating):
    """Two searches on three prompts. Copy it before changing it."""
    folder = tmp_path_factory.mktemp("evaluated")
    plancritic.evaluate(HOSTILE, folder, search=["sample", "best-of:4"], **evaluating)
    return folder


@pytest.fixture
def command(monkeypatch, capsys, tmp_path):
    """Runs the command in this process, in an empty folder, and gives (status, stdout, stderr)."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["plancritic", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stopped:
            main()
        return (stopped.value.code or 0, *capsys.readouterr())

    return run
