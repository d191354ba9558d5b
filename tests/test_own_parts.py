"""Sums of rewards, sounds to avoid, and users' own rewards and generators."""

import json
import shlex
import shutil
import sys
from functools import partial
from pathlib import Path

import numpy as np
import own_generator
import own_reward
import pytest
import soundfile
from conftest import PROMPTS
from own_reward import brightness

import plancritic
from plancritic import PlancriticError
from plancritic.rewards.names import parse_reward, spell_reward

PROMPT = "a dog barks, then rain falls"


@pytest.fixture(scope="module")
def sound(builtin, tmp_path_factory):
    return builtin.generate(PROMPT, duration=3, search="best-of:2", seed=0).save(tmp_path_factory.mktemp("a") / "a.wav")


@pytest.fixture
def modules(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    sys.modules.pop("mine", None)


@pytest.mark.parametrize(
    ("name", "spelled"),
    [
        ("0.5*events+.25 * cosine:acme/clap-htsat", "0.5*events + 0.25*cosine:acme/clap-htsat"),
        ("events - mine:hiss - 2*dir/mine.py:hum", "events + -1*mine:hiss + -2*dir/mine.py:hum"),
        ("1e-7*cosine", "1e-07*cosine"),
        ('events -2*cosine:"My work - a+b/clap"', 'events + -2*"cosine:My work - a+b/clap"'),
    ],
)
def test_a_sum_is_read_and_spelled_so_that_it_reads_the_same(name, spelled):
    assert (spell_reward(parse_reward(name)), parse_reward(spelled)) == (spelled, parse_reward(name))


@pytest.mark.parametrize("name", ["events +", "events*2", "x*events", "0.5*"])
def test_a_malformed_sum_is_refused(name):
    with pytest.raises(PlancriticError, match="Write a sum like"):
        parse_reward(name)


def test_a_sum_scores_the_weighted_sum_of_its_terms(sound, clap, tmp_path):
    odd = shutil.copytree(clap, tmp_path / "c++ - a*b")
    events, cosine, other = (plancritic.score(sound, PROMPT, reward=name).score for name in ("events", "cosine", odd))
    bright = brightness(PROMPT, *soundfile.read(sound))
    for reward, expected in [
        ("2*events - 0.5*cosine", 2 * events - cosine / 2),
        (f"events + 3*{clap} + own_reward:brightness", events + 3 * other + bright),
        ({"cosine": 0.5, brightness: -1}, cosine / 2 - bright),
    ]:
        scored = plancritic.score(sound, PROMPT, reward=reward)
        assert (scored.score, len(scored.events)) == (pytest.approx(expected, abs=1e-5), 2)


def test_avoiding_costs_the_presence_of_the_clearest_avoided_sound(sound):
    plain = plancritic.score(sound, PROMPT)
    assert plancritic.score(sound, PROMPT, avoid="church bells").score == pytest.approx(plain.score, abs=0.15)
    for avoid in ("a dog barks", ["church bells", "a dog barks"], "church bells and a dog barks"):
        penalty = plain.score - plancritic.score(sound, PROMPT, avoid=avoid).score
        assert penalty == pytest.approx(plain.events[0].presence, abs=1e-3)


def test_a_search_steers_clear_of_what_is_avoided(builtin, tmp_path):
    presences = []
    for avoid in ([], ["rain falls"]):
        clip = builtin.generate("rain falls and a dog barks", avoid=avoid, duration=2, search="beam:6/2@32", seed=0)
        presences.append(clip.events[0].presence)
    assert presences[1] < presences[0] - 0.1
    assert (clip.reward, clip.settings["avoid"]) == ("events:builtin", ["rain falls"])


def test_a_trained_critic_does_not_judge_for_a_penalty_that_it_never_saw(builtin):
    assert builtin.lay_out(plancritic.Options(avoid="rain"))[1].critic == "listen"


@pytest.mark.parametrize("example", [own_reward, own_generator])
def test_the_examples_run_as_written(command, example):
    arguments = shlex.split(
        example.__doc__.strip().splitlines()[-1].replace("examples/", f"{Path(example.__file__).parent}/")
    )
    status, out, _ = command(*arguments[1:], "--json", "--duration", 1, "--budget", 100)
    assert (status, "own_reward.py:brightness" in json.loads(out)["reward"]) == (0, True)


def test_own_objects_guide_a_search_and_a_function_cannot_change_the_clip():
    def meddling(prompt, audio, sample_rate):
        value, audio[:] = brightness(prompt, audio, sample_rate), 0
        return value

    pipeline = plancritic.load(own_generator.Tunes(), reward=meddling)
    guided, unguided = (
        pipeline.generate("a tune", seed=0),
        pipeline.generate("a tune", search="sample", takes=8, seed=0),
    )
    assert guided.codes.mean() > np.mean([clip.codes for clip in unguided]) + 5
    assert (guided.model, np.abs(guided.audio).max() > 0.1) == ("own_generator:Tunes", True)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--reward", "absent:f"], "no module 'absent'"),
        (["--reward", "mine:absent"], "'mine' has no 'absent'"),
        (["--reward", "mine:lonely"], "callable as (prompt, audio, sample_rate)"),
        (["--reward", "mine:wordy"], "must return one number"),
        (["--reward", "json.py:loads"], "another module is called 'json'"),
        (["--model", "mine:nothing", "--reward", "none"], "is no plancritic.Generator"),
        (["--model", "mine:lonely", "--reward", "none"], "cannot be made without arguments"),
        (["--reward", "mine:wordy", "--avoid", "rain"], "needs a reward with a scorer"),
        (["--reward", "own_reward:brightness", "--critic", "likelihood"], "log_likelihood()"),
        (["--reward", "none", "--continue", "mine.py"], "cannot continue"),
    ],
)
def test_a_part_that_cannot_work_gets_one_message(command, modules, arguments, message):
    Path("mine.py").write_text("def lonely(audio): ...\ndef wordy(*_): return 'good'\ndef nothing(): ...")
    status, _, err = command("generate", "a tune", "--model", "own_generator:Tunes", *arguments)
    assert (status, err.count("\n"), message in err) == (2, 1, True)


def test_a_critic_learns_a_function_but_no_stored_name_ever_runs_code(command, modules, mono):
    Path("mine.py").write_text("def level(prompt, audio, sample_rate):\n    return audio.std()\n")
    plancritic.rollouts(PROMPTS[:4], "store", model=mono, reward="mine:level", per_prompt=2, duration=0.4)
    plancritic.train("store", "critic", reward="mine:level", steps=2)
    quick = ("generate", "rain", "--critic", "critic", "--duration", 0.4, "--search", "beam:2/1@16", "--json")
    assert json.loads(command(*quick, "--reward", "mine:level")[1])["critic"] == "critic"
    command("generate", "rain", "--model", "own_generator:Tunes", "--reward", "none", "-o", "a.wav")
    del sys.modules["mine"]
    for arguments in (quick, ("train", "store", "-o", "other"), ("generate", "--continue", "a.wav.json")):
        status, _, err = command(*arguments)
        assert (status, "is Python code" in err, "mine" in sys.modules) == (2, True, False)


class Tilt:
    """A batch reward, with a name that no `--reward` could be, and values in NumPy."""

    name = "tilt*2"

    def __init__(self, sign=1):
        self.sign = sign

    def score(self, prompt, audio, sample_rate, duration):
        return self.sign * audio.std((1, 2)).numpy()


def signed(prompt, audio, sample_rate, sign):
    return sign * audio.std()


@pytest.mark.parametrize(
    "make", [Tilt, lambda sign: partial(signed, sign=sign), lambda sign: lambda *clip: signed(*clip, sign)]
)
def test_a_store_tells_a_retuned_reward_from_its_own(make, tmp_path):
    collect = partial(plancritic.rollouts, ["a tune"], tmp_path, model=own_generator.Tunes, per_prompt=2, duration=1)
    assert collect(reward=make(1)) == collect(reward=make(1))
    with pytest.raises(PlancriticError, match="were made with the reward"):
        collect(reward=make(-1))


def test_fit_refuses_a_critic_that_the_generator_cannot_have_before_any_rollout(tmp_path):
    with pytest.raises(PlancriticError, match="shows no hidden states"):
        plancritic.fit(tmp_path / "fit", model=own_generator.Tunes, reward=brightness)
    assert not (tmp_path / "fit").exists()
