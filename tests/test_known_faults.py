"""Faults that users of similar tools have reported, each tried wherever it could arise."""

import json
import math
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
from conftest import HOSTILE
from own_generator import Tunes
from own_reward import brightness

import plancritic
from plancritic import PlancriticError

PROMPT = "a dog barks, then rain falls"


def patchy(prompt, audio, sample_rate):
    return math.nan if (value := brightness(prompt, audio, sample_rate)) * 1e4 % 1 < 0.5 else value


def deaf(prompt, audio, sample_rate):
    return math.nan


def strict_json(text):
    return json.loads(text, parse_constant=lambda word: pytest.fail(f"{word} is not JSON."))


@pytest.fixture(scope="module")
def sound(builtin):
    return builtin.generate(PROMPT, duration=2.5, search="sample", seed=0).audio


@pytest.mark.parametrize("function", ["rollouts", "evaluate", "fit"])
def test_where_a_string_names_a_prompt_file_it_is_not_taken_letter_by_letter(tmp_path, function):
    with pytest.raises(PlancriticError, match="Cannot read rain falls: No such file"):
        getattr(plancritic, function)(prompts="rain falls", output=tmp_path)


def test_the_first_and_the_last_seed_both_run_and_repeat(builtin):
    first, last, first_again, last_again = (
        builtin.generate("rain", seed=seed, search="importance:3@8", duration=0.4) for seed in [0, 2**32 - 1] * 2
    )
    assert (first.seed, last.seed, np.array_equal(first.codes, last.codes)) == (0, 2**32 - 1, False)
    assert np.array_equal(first.audio, first_again.audio) and np.array_equal(last.audio, last_again.audio)


@pytest.mark.parametrize("seed", [0, 2**32 - 1])
def test_they_also_repeat_from_prompts_to_a_critic(collecting, tmp_path, seed):
    def run(folder):
        prompts = plancritic.prompts(count=3, held_out=0, seed=seed).training
        store = plancritic.rollouts(prompts, folder / "store", seed=seed, **collecting | {"duration": 0.3})
        plancritic.train(store, folder / "critic", steps=2, seed=seed, device="cpu")
        return (folder / "critic/model.safetensors").read_bytes()

    assert run(tmp_path / "a") == run(tmp_path / "b")


@pytest.mark.parametrize(
    "prompt", ["../../a/b", "/", "..", "🐕", "[bold]a[/red] :dog:", "C:\\a\\..\\b", "é" * 900, "NUL"], ids=range(8)
)
def test_any_prompt_gets_a_file_inside_the_folder_and_is_printed_as_typed(command, monkeypatch, prompt):
    monkeypatch.setenv("FORCE_COLOR", "1")
    Path("p.json").write_text(json.dumps([prompt, {"prompt": prompt, "name": prompt}]))
    options = ("-o", "x/y/out", "--model", "own_generator:Tunes", "--reward", "none", "--duration", 0.2)
    for asked, times in (([prompt], 1), (["--prompts", "p.json"], 2)):
        status, out, _ = command("generate", *asked, *options)
        assert (status, out.splitlines().count(f"  {prompt}")) == (0, times)
    assert [path.parent for path in Path().rglob("*.wav")] == [Path("x/y/out")] * 3


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_musicgen_in_half_precision_gives_finite_audio_greedy_or_not(mono, precision):
    pipeline = plancritic.load(mono, reward="none", precision=precision)
    for temperature in (0, 1):
        audio = pipeline.generate("rain", temperature=temperature, guidance=100, duration=0.2).audio
        assert np.isfinite(audio).all() and audio.any()


def test_a_clip_that_a_users_reward_cannot_score_loses():
    clip = plancritic.load(Tunes(), reward=patchy).generate("a tune", search="best-of:8", duration=1, seed=0)
    scores = clip.history[-1].values
    assert (np.isnan(scores).any(), clip.score) == (True, np.nanmax(scores))


def test_a_reward_of_nothing_but_nan_gives_finite_audio_and_valid_json(command):
    reward = ("--reward", f"{__name__}:deaf")
    asked = ("--model", "own_generator:Tunes", "--search", "importance:3@4", "--duration", 1, *reward)
    Path("p.txt").write_text("a tune\nanother")
    assert strict_json(command("generate", "a tune", "-o", "a.wav", "--json", *asked)[1])["score"] is None
    assert soundfile.read("a.wav")[0].any()
    assert strict_json(command("score", "a.wav", "--prompt", "a tune", "--json", *reward)[1])["score"] is None
    assert command("evaluate", "--prompts", "p.txt", "-o", "out", *asked)[0] == 0
    assert strict_json(Path("out/results.json").read_text())["systems"][0]["figures"]["reward"]["value"] is None


@pytest.mark.parametrize("model", ["builtin", "tiny"])
def test_a_25_s_file_has_one_score_alone_and_among_others(request, sound, tmp_path, model):
    reward, long, other = request.getfixturevalue(model).reward, tmp_path / "long.wav", tmp_path / "other.wav"
    soundfile.write(long, np.tile(sound, 10) * np.linspace(0.1, 1, 400_000), 16000)
    soundfile.write(other, sound[::-1], 16000)
    alone = [plancritic.score(long, PROMPT, reward=reward) for _ in range(3)]
    among = plancritic.score([long, other, long], PROMPT, reward=reward)
    assert len({scored.score for scored in alone + among[::2]} - {among[1].score}) == 1


@pytest.mark.parametrize("model", ["builtin", "tiny"])
def test_a_clip_and_its_48_khz_copy_score_nearly_the_same(request, sound, tmp_path, model):
    files = {rate: tmp_path / f"{rate}.wav" for rate in (16000, 48000)}
    for rate, path in files.items():
        soundfile.write(path, soxr.resample(sound, 16000, rate, "VHQ"), rate)
    low, high = plancritic.score(files.values(), PROMPT, reward=request.getfixturevalue(model).reward)
    assert high.score == pytest.approx(low.score, abs=0.01)


def restate_version(path, version):
    path.write_text(json.dumps(json.loads(path.read_text()) | {"version": version}))


def test_a_newer_record_or_evaluation_says_to_upgrade_wherever_it_is_read(command, evaluated, evaluating):
    clips = next(shutil.copytree(evaluated, Path("old")).glob("clips/*"))
    restate_version(record := clips / "00001.wav.json", 2)
    restate_version(Path("old/evaluation.json"), 2)
    for arguments in (("generate", "--continue", record), ("votes", "old")):
        status, _, err = command(*arguments)
        assert (status, "Upgrade plancritic" in err) == (2, True)
    for output, audio in (("old", None), ("new", clips)):
        with pytest.raises(PlancriticError, match="Upgrade plancritic"):
            plancritic.evaluate(HOSTILE, output, audio=audio, **evaluating)
    restate_version(record, None)
    assert "damaged" in command("generate", "--continue", record)[2]


@pytest.mark.parametrize(
    ("fields", "message"),
    [({"version": 2}, "Upgrade plancritic"), ({"version": 1}, "damaged"), (None, "is in use, and holds no fit")],
)
def test_a_fit_leaves_alone_a_folder_that_it_cannot_go_on_with(tmp_path, fields, message):
    path = tmp_path / ("fit.json" if fields else "mine.json")
    path.write_text(content := json.dumps({"format": "plancritic-fit"} | (fields or {})))
    with pytest.raises(PlancriticError, match=message):
        plancritic.fit(tmp_path)
    assert [path.read_text() for path in tmp_path.glob("[!.]*")] == [content]
