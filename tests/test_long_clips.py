"""Clips past a model's window, and clips that go on from another."""

import json
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
import torch
from conftest import exact
from hypothesis import given
from hypothesis import strategies as st

import plancritic
from plancritic import Options, Pipeline, PlancriticError
from plancritic.text.events import events_due, turn_texts

PROMPT = "a dog barks, then rain falls"


@pytest.fixture(scope="module")
def short(audiogen, clap):
    """Its window is one second."""
    return exact(audiogen, clap)


def spy(monkeypatch, owner, method):
    calls, original = [], getattr(owner, method)
    monkeypatch.setattr(owner, method, lambda *arguments: calls.append(arguments) or original(*arguments))
    return calls


@pytest.mark.parametrize(("duration", "samples"), [(2, 64_000), (0.3, 9600), (60, 1_920_000)])
def test_a_duration_is_exact_within_the_window_and_past_it(tiny, duration, samples):
    assert tiny.generate("rain", duration=duration, budget=max(int(50 * duration), 200)).audio.shape == (samples,)


@pytest.mark.parametrize("critic", ["listen", "likelihood"])
@pytest.mark.parametrize("search", ["beam:3/1@25", "prune:3@53,2@54,1"])
def test_a_long_search_takes_the_tokens_that_it_counts(short, critic, search):
    shares = []
    (clip,) = Pipeline(short.generator, short.reward, critic).stream(
        "rain", Options(search, duration=2.5), shares.append
    )
    assert (clip.codes.shape, clip.codes.max() < 64, shares[-1]) == ((4, 125), True, 1)


def test_each_row_keeps_its_own_past_across_windows_prunes_and_forks(short, monkeypatch):
    job, _ = short.lay_out(Options(duration=3))
    windows = spy(monkeypatch, short.generator, "resume")
    candidates, before = replace(job, prompts=["rain", "dog"], seeds=[1, 2]).start(2), torch.empty(4, 4, 0)
    for step in (20, 53, 54, 120, 153):
        candidates.advance(step)
        assert torch.equal(candidates.codes()[..., : before.shape[-1]], before.long())
        assert candidates.codes().shape[-1] == step - 3
        candidates.select(parents := torch.tensor([1, 0, 3, 3]))
        before = candidates.codes()
    assert [(call[3].offset, call[3].given_frames) for call in windows] == [
        (0, 0),
        (30, 20),
        (60, 20),
        (90, 20),
        (120, 20),
    ]
    assert len({call[1][0] for call in windows}) == len(windows)
    assert torch.equal(windows[-1][3].given[parents], before[..., 120:140])


def test_a_new_window_is_asked_only_for_what_is_due(short, monkeypatch):
    texts = spy(monkeypatch, short.generator._text, "states")
    short.generate(PROMPT, search="sample", duration=4)
    assert [text for (text,), _ in groupby(texts)] == ["a dog barks", PROMPT, "rain falls"]
    texts.clear()
    short.generate("warm jazz, piano, soft drums", search="sample", duration=3)
    assert set(texts) == {("warm jazz, piano, soft drums",)}


@pytest.mark.parametrize(
    ("reading", "prompt", "turns"),
    [
        ("music", "warm jazz, piano, no drums, and then a sax solo.", ["warm jazz, piano, no drums", "a sax solo"]),
        ("music", "lo-fi; calm. For resting after a long day", None),
        ("music", "First a harp -> drums", ["a harp", "drums"]),
        ("sounds", "heavy rain, distant, field recording", None),
        ("sounds", "crickets before sunrise", None),
        ("sounds", "a dog barks; rain falls. Bells ring", ["a dog barks", "rain falls", "Bells ring"]),
        ("sounds", "thunder after wind, then rain, distant", ["wind", "thunder", "rain, distant"]),
        ("lists", "a dog barks, rain falls", ["a dog barks", "rain falls"]),
    ],
)
def test_a_prompt_is_parted_only_where_it_gives_an_order(reading, prompt, turns):
    assert turn_texts(prompt, reading) == (turns or [prompt])


@given(st.integers(2, 8), st.lists(st.integers(1, 50), min_size=1, max_size=12))
def test_windows_ask_for_every_turn_in_order_and_never_go_back(turns, lengths):
    prompt, edges = ", then ".join(f"sound {n}" for n in range(turns)), np.cumsum([0, *lengths]) / sum(lengths)
    asked = [events_due(prompt, *edges[place : place + 2]) for place in range(len(lengths))]
    assert [text for text, _ in groupby(", then ".join(asked).split(", then "))] == prompt.split(", then ")


def test_work_grows_linearly_past_the_window(builtin, monkeypatch):
    decoded, work = spy(monkeypatch, builtin.generator, "decode"), []
    for duration in (8, 16):
        clip = builtin.generate(PROMPT, duration=duration, budget=100 * duration, seed=0)
        work.append(sum(codes[:, 0].numel() for codes, _ in decoded))
        decoded.clear()
    assert (clip.search, clip.critic) == ("beam:2/1@32", "listen")
    assert work[1] < 2.2 * work[0]
    dog, rain = clip.events
    assert dog.start < 3 and 5 < dog.end < 9 and 7 < rain.start < 11 and rain.end > 13


def test_extending_a_take_keeps_its_tokens_and_goes_on_with_its_last_event(command):
    command("generate", PROMPT, "-o", "a.wav", "--duration", 2, "--search", "best-of:2", "--seed", 0)
    extend = ("--continue", "a.wav.json", "--duration", 8, "--search", "best-of:2", "--seed", 0)
    assert command("generate", "-o", "b.wav", *extend)[0] == 0
    first, second = (json.loads(Path(f"{name}.wav.json").read_text()) for name in "ab")
    assert [row[:100] for row in second["codes"]] == first["codes"]
    assert (second["prompt"], second["settings"]["continued_at"], soundfile.info("b.wav").duration) == (PROMPT, 2, 8)
    assert [(event["text"], event["start"] >= 2) for event in second["events"]] == [("rain falls", True)]


@pytest.mark.parametrize("family", ["stereo", "audiogen", "siren"])
def test_every_family_continues_a_clip_longer_than_its_window_and_a_file(request, family, tmp_path):
    pipeline = exact(request.getfixturevalue(family))
    take = pipeline.generate("rain", duration=1.1)
    longer = pipeline.generate("a dog", continue_from=take, duration=1.33)
    assert (longer.duration, longer.codes[:, :55].tolist()) == (1.33, take.codes.tolist())
    soundfile.write(tmp_path / "a.wav", take.audio, take.sample_rate, "FLOAT")
    encoded = pipeline.generator.encode(torch.from_numpy(take.audio.reshape(len(take.audio), -1).T.copy()))
    assert (
        pipeline.generate("a dog", continue_from=tmp_path / "a.wav", duration=1.3).codes[:, :55].tolist()
        == encoded.tolist()
    )


def test_a_file_of_any_rate_is_followed_by_the_prompt(builtin, tmp_path):
    bells = builtin.generate("church bells", duration=2, search="best-of:2", seed=0)
    soundfile.write(tmp_path / "a.flac", soxr.resample(bells.audio, 16000, 44100)[:, None].repeat(2, 1), 44100)
    clip = builtin.generate("rain falls", continue_from=tmp_path / "a.flac", search="best-of:2", seed=0)
    bells, rain = plancritic.score(clip.save(tmp_path / "b.wav"), "church bells, then rain falls").events
    assert (clip.duration, bells.end < 3, rain.start > 1.5) == (7.76, True, True)


def test_a_record_of_the_first_release_is_extended(tiny, tmp_path):
    take = tiny.generate("rain", duration=0.2, search="sample")
    path = take.save(tmp_path / "a.wav").with_suffix(".wav.json")
    path.write_text(json.dumps({k: v for k, v in json.loads(path.read_text()).items() if k != "model_fingerprint"}))
    assert (tiny.generate("rain", continue_from=path, duration=0.4, budget=10).codes[:, :10] == take.codes).all()


def test_what_cannot_be_continued_is_refused(tiny, short, tmp_path):
    take = tiny.generate("rain", duration=0.5, search="sample")
    path = take.save(tmp_path / "a.wav").with_suffix(".wav.json")
    with pytest.raises(PlancriticError, match="was made by the model"):
        short.generate("rain", continue_from=path)
    with pytest.raises(PlancriticError, match=r"lasts 0\.5 s"):
        tiny.generate("rain", continue_from=path, duration=0.5)
    for codes in ([[1, 2], [3]], [[64]] * 4, [[-1]] * 4, [[0.5]] * 4, [[1]] * 3, []):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"codes": codes}))
        with pytest.raises(PlancriticError, match="codes"):
            tiny.generate("rain", continue_from=path, search="sample")


def test_rollouts_past_the_window_are_refused(audiogen, clap, tmp_path):
    with pytest.raises(PlancriticError, match="window of 1 s"):
        plancritic.rollouts(["rain"], tmp_path / "store", model=audiogen, reward=clap, duration=2)
