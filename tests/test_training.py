import errno
import itertools
import json
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from conftest import PROMPTS
from killing import killed_at
from safetensors.torch import load_file
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import plancritic
from plancritic import PlancriticError
from plancritic.search.strategies import plan_search
from plancritic.training.batches import Split, make_batch
from plancritic.training.store import Store
from plancritic.training.trial import choose_winner, contenders

SHORT = {"steps": 20, "batch_size": 4, "interval": 16, "noise": 0.1, "device": "cpu"}


def logged(folder, tag):
    return [(event.step, event.value) for event in EventAccumulator(str(folder / "training")).Reload().Scalars(tag)]


@pytest.mark.parametrize("kind", ["state", "transformer"])
def test_training_lowers_the_loss_and_keeps_the_best_checkpoint(critics, kind):
    losses = [value for _, value in logged(critics[kind], "training/value_loss")]
    assert np.mean(losses[-5:]) < np.mean(losses[:5])
    by_step = [logged(critics[kind], f"validation/spearman_{step:04}") for step in (16, 32, 38)]
    validation = json.loads((critics[kind] / "config.json").read_text())["validation"]
    assert validation["mean"] == pytest.approx(np.mean(by_step, 0)[:, 1].max(), abs=1e-3)


def test_killed_runs_end_with_the_same_critic_and_log_each_step_once(store, tmp_path):
    whole, broken = tmp_path / "whole", tmp_path / "broken"
    plancritic.train(store, whole, **SHORT)
    for rename in (1, 3, 5, 3):
        killed_at(rename, "train", store, broken, **SHORT)
    plancritic.train(store, broken, **SHORT)
    torch.testing.assert_close(*(load_file(folder / "model.safetensors") for folder in (whole, broken)))
    np.testing.assert_allclose(*(logged(folder, "training/value_loss") for folder in (whole, broken)), rtol=1e-3)
    assert not list(broken.rglob("*.part"))


def test_two_processes_under_torchrun_train_as_one_does(store, tiny, tmp_path):
    plancritic.train(store, tmp_path / "one", kind="transformer", **SHORT)
    options = [f"--{name.replace('_', '-')}={value}" for name, value in SHORT.items()]
    launch = "-m torch.distributed.run --nproc-per-node=2 --rdzv-backend=c10d --rdzv-endpoint=127.0.0.1:0"
    command = f"{launch} --local-addr=127.0.0.1 -m plancritic train --kind=transformer -o two"
    subprocess.run([sys.executable, *command.split(), store, *options], cwd=tmp_path, check=True, timeout=200)
    one, two = (torch.load(tmp_path / name / "training/checkpoint.pt")["network"] for name in ("one", "two"))
    start = tiny.generator.trunk(1)[0].blocks[0].ffn_up.weight
    one, two = (weights["trunk.blocks.0.ffn_up.weight"] - start for weights in (one, two))
    assert (one - two).norm() < 0.2 * one.norm()  # Mixed precision rounds a split batch otherwise.
    assert (tmp_path / "two/config.json").exists()


def test_a_full_disk_stops_training_with_a_message_and_other_settings_can_then_start(store, tmp_path, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patched, pytest.raises(PlancriticError, match="No space left"):
        patched.setattr("tensorboardX.record_writer.RecordWriter.flush", full)
        plancritic.train(store, tmp_path, steps=5)
    assert plancritic.train(store, tmp_path, steps=2).training["steps"] == 2


def test_a_pass_gives_each_training_prompt_once_and_goes_on_from_any_place(store):
    rollouts = Store(store)
    split = Split(rollouts, rollouts.finished())
    unseen = {prompt for prompt, _ in split.validation_groups([])}

    def stream(skip, count):
        return [prompt for prompt, _ in itertools.islice(split.training_groups([], 0, skip), count)]

    size = len(PROMPTS) - len(unseen)
    first, second = stream(0, size), stream(size, size)
    assert unseen and set(first) == set(second) == set(PROMPTS) - unseen
    assert first != second
    assert stream(3, size) == (first + second)[3 : 3 + size]


def test_a_rollout_without_a_reward_ranks_last():
    rewards = np.float32([[0.5, np.nan, 0.2], [np.nan, np.inf, np.nan]])
    batch = make_batch([("", {"reward": row}) for row in rewards], torch.device("cpu"))
    torch.testing.assert_close(batch.rewards, torch.tensor([[0.5, 0.2, 0.2], [0, 0, 0]]))


def test_other_settings_and_other_folders_are_refused(store, critics, mono, stereo, tmp_path):
    with pytest.raises(PlancriticError, match=r"was begun with .*steps 40, not 41"):
        plancritic.train(store, critics["state"], steps=41)
    with pytest.raises(PlancriticError, match="already holds a model"):
        plancritic.train(store, shutil.copytree(mono, tmp_path / "model"))
    with pytest.raises(PlancriticError, match="were made with the model"):
        plancritic.train(store, tmp_path / "new", model=stereo)
    with pytest.raises(PlancriticError, match="holds no rollouts"):
        plancritic.train(tmp_path, tmp_path / "new")
    with pytest.raises(PlancriticError, match="multiple of 16"):
        plancritic.train(store, tmp_path / "new", interval=20)


def test_fit_goes_from_nothing_to_a_critic_that_generate_uses(command, mono, clap, tmp_path):
    fit = ["fit", "--model", mono, "--reward", clap, "-o", "runs/mg", "--hours", 0.001, "--duration", 0.7]
    fit += ["--per-prompt", 2, "--budget", 140]
    assert "needs at least 70" in command(*fit, "--budget", 16)[2]
    status, out, err = command(*fit)
    assert status == 0
    assert "MB" in err and "auto means" in out
    config = json.loads((tmp_path / "runs/mg/config.json").read_text())
    assert config["auto"]["search"] in [row["search"] for row in config["auto"]["trial"]]
    clip = json.loads(command("generate", "jazz", "--critic", "runs/mg", "--duration", 0.7, "--json")[1])
    assert (clip["model"], clip["search"]) == (str(mono), config["auto"]["search"])
    assert clip["critic"] == ("listen" if config["auto"]["listen"] else "runs/mg")
    assert command(*fit)[:2] == (0, out)
    assert "hours 0.001, not 2.0" in command(*fit, "--hours", 2)[2]


def test_the_trial_takes_the_best_or_with_enough_prompts_the_fastest_that_is_as_good():
    noise = np.random.default_rng(0).normal(size=(3, 40))
    scores = noise - noise.mean(1, keepdims=True) + [[1], [0.99], [-1]]
    assert choose_winner(scores, np.array([3, 2, 1]))[0] == 1
    assert choose_winner(np.array([[1, 2], [2, 0.9], [np.nan, 2]]), np.array([3, 2, 1]))[0] == 0


@pytest.mark.parametrize(("frames", "interval"), [(288, 16), (288, 32), (35, 16), (10, 16), (1500, 32)])
@pytest.mark.parametrize("clips", [2, 3, 5, 16, 64])
def test_every_contender_keeps_to_any_budget_and_to_the_critics_interval(frames, interval, clips):
    for contender in contenders(frames, interval, clips):
        stages = plan_search(contender.sized, frames, 3, clips * frames).stages
        assert contender.listen or not any(stage.end % interval for stage in stages if stage.end < frames + 3)
