import base64
import io
import json
import os
import re

import numpy as np
import pytest
import soundfile

import plancritic
from plancritic import Clip, Options, PlancriticError

QUICK = {"search": "sample", "duration": 0.3}


def test_a_string_is_one_prompt_and_a_list_is_several(tiny):
    assert isinstance(tiny.generate("rain", **QUICK), Clip)
    assert [clip.prompt for clip in tiny.generate(["rain"], **QUICK)] == ["rain"]
    takes = tiny.generate("rain", takes=2, seed=5, **QUICK)
    assert not np.array_equal(takes[0].codes, takes[1].codes)
    assert np.array_equal(takes[1].audio, tiny.generate("rain", seed=takes[1].seed, **QUICK).audio)


def test_seeds_are_drawn_afresh(tiny):
    assert len({tiny.generate("rain", **QUICK).seed for _ in range(3)}) > 1


@pytest.mark.parametrize(("duration", "samples"), [(0.1, 3200), (0.33, 10560), (1.1, 35200)])
def test_a_duration_is_exact(tiny, duration, samples):
    clip = tiny.generate("rain", duration=duration, search="beam:3/1@8")
    assert (clip.audio.shape, clip.audio.dtype, clip.codes.shape[1]) == ((samples,), np.float32, -(-samples // 640))


def test_the_score_is_the_rewards_for_the_clip(tiny, clap, tmp_path):
    clip = tiny.generate("rain", duration=0.5, search="best-of:3", normalize="none")
    soundfile.write(tmp_path / "raw.wav", clip.audio, clip.sample_rate, "FLOAT")
    assert plancritic.score(tmp_path / "raw.wav", "rain", reward=clap).score == pytest.approx(clip.score, abs=1e-5)


@pytest.mark.parametrize("precision", ["bf16", "fp16"])
def test_half_precision_gives_finite_audio(precision):
    clip = plancritic.load(precision=precision).generate("rain", temperature=0, **QUICK)
    assert clip.settings["precision"] == precision
    assert np.isfinite(clip.audio).all()


def test_every_prompt_is_checked_before_the_first_clip(tiny):
    with pytest.raises(PlancriticError, match="Prompt 2: The prompt is empty"):
        tiny.stream(["rain", ""], Options())


def test_progress_rises_to_one(tiny):
    shares = []
    list(tiny.stream(["rain", "a dog"], Options(search="prune:4@6,2", duration=0.3), shares.append))
    assert shares == sorted(set(shares))
    assert shares[-1] == 1


def test_a_notebook_plays_the_clip_and_shows_the_prompt_as_text(tiny):
    page = tiny.generate("<script>rain", **QUICK)._repr_html_()
    assert "<script>" not in page
    assert soundfile.info(io.BytesIO(base64.b64decode(re.search(r'base64,(.*?)"', page)[1]))).duration == 0.3


def test_a_record_repeats_its_clip(tiny, tmp_path):
    tiny.generate("rain", duration=np.float32(0.5), top_k=np.int64(9), budget=80).save(tmp_path / "a.wav")
    record = json.loads((tmp_path / "a.wav.json").read_text())
    settings = {name: value for name, value in record["settings"].items() if name not in ("device", "precision")}
    assert (
        tiny.generate("rain", seed=record["seed"], search=record["search"], **settings).codes.tolist()
        == record["codes"]
    )


def test_a_full_disk_leaves_the_old_clip_and_no_litter(tiny, tmp_path, monkeypatch):
    tiny.generate("rain", **QUICK).save(tmp_path / "a.wav")
    before, synced = {path: path.read_bytes() for path in tmp_path.iterdir()}, []

    def fill_up(file):
        synced.append(file)
        if len(synced) == 2:
            raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", fill_up)
    with pytest.raises(PlancriticError, match="No space left"):
        tiny.generate("rain", **QUICK).save(tmp_path / "a.wav")
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}
