import csv
import json
import math
import shutil
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
import soundfile
import soxr
from conftest import HOSTILE, PROMPTS
from own_reward import brightness
from test_synthesis import llm, reply  # noqa: F401

import plancritic
from plancritic import PlancriticError
from plancritic.evaluation import comparison, searches
from plancritic.evaluation.audio_folders import match_files
from plancritic.evaluation.figures import mean_figure
from plancritic.evaluation.items import choose_items
from plancritic.rewards.clap import Clap
from plancritic.text.prompts import read_captions

SCENES = {"aaaaaaaaaaa": "a dog barks, then rain falls", "-bbbbbbbbbb": "church bells, then a cat meows"}
NO_NETWORKS = {"vggish": "none", "cnn14": "none"}


@pytest.fixture
def unreported(monkeypatch):
    """Drawing takes most of a small evaluation's time."""
    monkeypatch.setattr("plancritic.evaluation.report._page", lambda *_: b"")


def table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def values(results, name):
    return [system["figures"][name]["value"] for system in results["systems"]]


def test_the_figures_are_those_of_the_clips_that_generate_makes(evaluated, tiny):
    results, clips = json.loads((evaluated / "results.json").read_text()), table(evaluated / "clips.csv")
    alone = tiny.generate(HOSTILE[2], search="best-of:4", duration=0.5, seed=2)
    assert json.loads(Path(clips[5]["audio"] + ".json").read_text())["codes"] == alone.codes.tolist()
    scored = plancritic.score(clips[5]["audio"], HOSTILE[2], reward=tiny.reward)
    assert float(clips[5]["score"]) == pytest.approx(100 * scored.score)
    scores, best = np.array([float(clip["score"]) for clip in clips]).reshape(2, 3), results["systems"][1]
    assert (values(results, "score"), values(results, "tokens")) == (pytest.approx(scores.mean(1)), [28, 112])
    assert best["differences"]["score"]["value"] == pytest.approx((scores[1] - scores[0]).mean())
    assert (best["by_events"]["3"]["value"], best["by_events"]["5+"]["value"]) == (pytest.approx(scores[1, 2]), None)
    assert best["peak_bytes"] > 10**8


def test_an_interval_is_as_wide_as_the_standard_error_says():
    figure = mean_figure(np.append(sample := np.random.default_rng(0).normal(size=400), np.nan))
    assert (figure["clips"], figure["high"] - figure["low"]) == (400, pytest.approx(3.92 * sample.std() / 20, rel=0.1))


def test_prompts_stay_text_in_a_report_that_needs_no_other_file(evaluated):
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag, parser.handle_data = lambda tag, fields: tags.append((tag, dict(fields))), texts.append
    parser.feed((evaluated / "report.html").read_text(encoding="utf-8"))
    assert set(HOSTILE) <= set(texts)
    assert "script" not in dict(tags)
    assert [fields["src"][:10] for tag, fields in tags if tag == "audio"] == ["data:audio"] * 6
    assert all(fields["src"].startswith("data:") for _, fields in tags if "src" in fields)
    assert [clip["prompt"] for clip in table(evaluated / "clips.csv")[:2]] == [HOSTILE[0], "'" + HOSTILE[1]]


def test_a_rerun_makes_only_what_is_missing_and_other_searches_survive(
    evaluated, evaluating, tmp_path, monkeypatch, unreported
):
    folder, made, make = shutil.copytree(evaluated, tmp_path / "copy"), [], searches.Maker.make
    monkeypatch.setattr(
        searches.Maker, "make", lambda *call: made.extend(call[2].search for _ in call[3]) or make(*call)
    )
    before = {path: path.read_bytes() for path in folder.glob("clips/*/*.wav")}
    for path in folder.glob("clips/*/00002.wav"):
        path.rename(path.with_name(f".{'0' * 16}.part"))  # As a kill leaves it.
    results = plancritic.evaluate(HOSTILE, folder, search="sample", **evaluating)
    assert (made, results["unfinished"], list(folder.rglob("*.part"))) == (["sample"], ["best-of:4"], [])
    plancritic.evaluate(HOSTILE, folder, search=["best-of:4", "beam:3/1@8"], critic=["listen", "random"], **evaluating)
    results = plancritic.evaluate(HOSTILE, folder, search="sample", top_k=5, baseline="beam:3/1@8", **evaluating)
    names = ["sample", "best-of:4", "beam:3/1@8 (listen)", "beam:3/1@8 (random)", "sample, top_k 5"]
    assert ([system["name"] for system in results["systems"]], results["baseline"], len(made)) == (names, names[2], 11)
    assert before == {path: path.read_bytes() for path in before}
    monkeypatch.setattr(comparison.Meters, "measure", None)
    assert (
        plancritic.evaluate(HOSTILE, folder, search="sample", baseline=names[2], **evaluating)["systems"]
        == results["systems"]
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [({"seed": 1}, "seed 0, not 1"), ({"first": 2}, "other prompts"), ({"baseline": "best"}, "is none of")],
)
def test_a_mistake_changes_nothing(evaluated, evaluating, change, message):
    before = (evaluated / "evaluation.json").read_bytes()
    with pytest.raises(PlancriticError, match=message):
        plancritic.evaluate(HOSTILE, evaluated, search="best-of:2", **evaluating | change)
    assert (evaluated / "evaluation.json").read_bytes() == before


def test_prompts_that_the_critic_has_seen_and_a_judge_that_the_search_has_are_refused(critics, clap, tmp_path):
    asked = {"search": "beam:2/1@16", "critic": critics["state"], "duration": 0.7}
    with pytest.raises(PlancriticError, match="trained on 1 of these prompts"):
        plancritic.evaluate(["a horse", PROMPTS[3].upper()], tmp_path / "a", **asked)
    with pytest.raises(PlancriticError, match="no second opinion"):
        plancritic.evaluate(["a horse"], tmp_path / "a", judge=f"events:{clap}", **asked)


def test_the_reward_is_loaded_once_and_remembered_by_name(evaluating, clap, tmp_path, monkeypatch, unreported):
    loads, load = [], Clap.__init__
    monkeypatch.setattr(Clap, "__init__", lambda *call: loads.append(call) or load(*call))
    plancritic.evaluate(["rain"], tmp_path, search="best-of:2", **evaluating)
    assert (len(loads), json.loads((tmp_path / "evaluation.json").read_text())["meters"]["reward"]) == (1, str(clap))


def test_ray_makes_the_same_clips(evaluated, evaluating, tmp_path, unreported):
    plancritic.evaluate(HOSTILE, tmp_path, search="best-of:4", ray="local", **evaluating)
    records = {path.relative_to(tmp_path): json.loads(path.read_text()) for path in tmp_path.glob("clips/*/*.json")}
    assert len(records) == 3
    assert all(
        record["codes"] == json.loads((evaluated / name).read_text())["codes"] for name, record in records.items()
    )


@pytest.fixture(scope="module")
def scenes(builtin, tmp_path_factory):
    """An AudioCaps file, and its clips: as made, in 44.1 kHz stereo, with their halves swapped, and with more."""
    folder = tmp_path_factory.mktemp("scenes")
    rows = [
        f'{n},{clip},30,"{caption}"'
        for n, pair in enumerate(SCENES.items())
        for clip, caption in (pair, (pair[0], "x"))
    ]
    (folder / "captions.csv").write_text("\n".join(["audiocap_id,youtube_id,start_time,caption", *rows]))
    for name in ("clean", "stereo", "swapped", "longer"):
        (folder / name).mkdir()
    for clip, prompt in SCENES.items():
        audio = builtin.generate(prompt, duration=4, search="best-of:3", seed=0).audio
        soundfile.write(folder / "clean" / f"{clip}.wav", audio, 16000)
        wide = soxr.resample(audio, 16000, 44100, "VHQ")[:, None] * [0.8, 0.6]
        soundfile.write(folder / "stereo" / f"Y{clip}.FLAC", wide, 44100)
        soundfile.write(folder / "swapped" / f"{clip}_30.wav", np.roll(audio, 32000), 16000)
        soundfile.write(folder / "longer" / f"Y{clip}_30.000_40.000.wav", np.append(audio, audio[::-1]), 16000)
    return folder


def test_folders_of_audio_are_paired_by_clip_and_cropped_alike(scenes, tmp_path):
    folders = [scenes / name for name in ("clean", "stereo", "swapped")]
    asked = {"audio": folders, "reference": scenes / "longer", "judge": brightness, **NO_NETWORKS}
    results = plancritic.evaluate(scenes / "captions.csv", tmp_path, **asked)
    (clean, stereo, _), figures = values(results, "score"), results["systems"][0]["figures"]
    assert (results["prompts"], stereo) == (2, pytest.approx(clean, abs=1))
    assert (values(results, "recall"), values(results, "order")) == ([1, 1, 1], [1, 1, 0])
    assert (figures["builtin Fréchet"]["value"], figures["builtin KL"]["value"]) == (0, pytest.approx(0, abs=1e-9))
    assert values(results, "builtin Fréchet")[2] > 0
    assert not {"FAD", "FD", "IS", "KL", "tokens"} & set(figures)
    assert math.isfinite(figures["judge reward"]["value"])
    assert "too few clips: 8 samples" in (tmp_path / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (Path.unlink, "no audio for clip aaaaaaaaaaa"),
        (lambda path: path.write_bytes(b""), "aaaaaaaaaaa.wav as audio"),
        (lambda path: path.write_bytes(path.read_bytes()[:9000]), "aaaaaaaaaaa.wav is cut short"),
        (lambda path: soundfile.write(path, np.zeros(0), 16000), "aaaaaaaaaaa.wav holds no usable audio"),
        (lambda path: shutil.copy(path, path.with_suffix(".flac")), "Both"),
    ],
)
def test_a_bad_clip_is_named_and_left_out_only_on_request(scenes, tmp_path, damage, message, unreported):
    damage(shutil.copytree(scenes / "clean", tmp_path / "bad") / "aaaaaaaaaaa.wav")
    asked = {
        "prompts": scenes / "captions.csv",
        "output": tmp_path / "out",
        "audio": [scenes / "clean", tmp_path / "bad"],
    }
    with pytest.raises(PlancriticError, match=message):
        plancritic.evaluate(**asked)
    results = plancritic.evaluate(**asked, skip_missing=True)
    assert (results["prompts"], message in results["left_out"][0]["why"]) == (1, True)
    assert results["systems"][1]["differences"]["score"]["value"] == 0


@pytest.mark.parametrize(
    ("captions", "names"),
    [
        ("file_name,caption_1,caption_2\nA rain.wav,a,b\n2.wav,c,d", ["A rain.wav", "2.wav"]),
        ("aaaaaaaaaaa_000030.mp4,a\nbbbbbbbbbbb_000001.mp4,c", ["aaaaaaaaaaa_000030.flac", "x/bbbbbbbbbbb_000001.ogg"]),
        ("id,prompt\n7,a\n1,c", ["7.wav", "1.wav"]),
        ("prompt\na\nc", ["001-a.wav", "002-c.wav", "003-e.wav"]),
        ("prompt\na\nc", ["0.wav", "1.wav", "2.wav"]),
    ],
    ids=["Clotho", "VGGSound", "ids", "generate's", "from zero"],
)
def test_clips_are_found_by_their_published_names_or_their_numbers(tmp_path, captions, names):
    (tmp_path / "captions.csv").write_text(captions)
    (tmp_path / "x").mkdir()
    for name in names:
        soundfile.write(tmp_path / name, np.zeros(1600), 16000)
    items = choose_items(read_captions(tmp_path / "captions.csv"))
    files, faults = match_files(tmp_path, items)
    assert ([item.prompt for item in items], faults) == (["a", "c"], {})
    assert [files[item.row] for item in items] == [tmp_path / name for name in names[:2]]


def test_the_command_names_what_the_model_refuses_and_an_llm_can_count_events(command, llm, unreported):  # noqa: F811
    Path("p.txt").write_text("a saxophone\nrain falls")
    llm.script, llm.then = [(200, reply("hmm"))], lambda _: (200, reply("There are 4."))
    status, out, err = command(
        "evaluate", "--prompts", "p.txt", "-o", "out", "--search", "sample", "--duration", 0.5, "--llm", llm.url
    )
    assert (status, "Mean score by builtin on 1 prompts" in out, "Left out 1 of 2" in err) == (0, True, True)
    assert [clip["events"] for clip in table(Path("out/clips.csv"))] == ["4"]


@pytest.mark.parametrize(
    ("captions", "message"),
    [("file_name,caption_1,caption_2\na.wav,a,b\nb.wav,c,d", "could mean either"), ("prompt\na\nb\nc", "is unclear")],
)
def test_numbers_that_could_pair_a_clip_with_the_wrong_prompt_are_refused(tmp_path, captions, message):
    (tmp_path / "captions.csv").write_text(captions)
    for name in ("1.wav", "2.wav"):
        soundfile.write(tmp_path / name, np.zeros(1600), 16000)
    with pytest.raises(PlancriticError, match=message):
        match_files(tmp_path, choose_items(read_captions(tmp_path / "captions.csv")), first=1)


def test_a_folder_remembers_its_meters_and_outlives_a_move_and_an_unknown_sound(scenes, tmp_path, unreported):
    theirs, prompts = shutil.copytree(scenes / "clean", tmp_path / "a/theirs"), tmp_path / "p.csv"
    prompts.write_text("id,prompt\naaaaaaaaaaa,a dog barks\n-bbbbbbbbbb,a saxophone")
    (theirs / "aaaaaaaaaaa.wav.json").write_text('{"another": "tool"}')
    asked = {"reference": scenes / "longer", "duration": 2, "reward": "cosine", **NO_NETWORKS}
    before = plancritic.evaluate(prompts, tmp_path / "out", audio=theirs, **asked)
    assert (before["prompts"], "knows no sound" in before["left_out"][0]["why"]) == (1, True)
    (tmp_path / "a").rename(tmp_path / "b")
    assert plancritic.evaluate(prompts, tmp_path / "out", audio=scenes / "stereo")["unfinished"] == ["theirs"]
    after = plancritic.evaluate(prompts, tmp_path / "out", audio=tmp_path / "b/theirs")
    assert (after["systems"][0]["figures"], after["crop_seconds"]) == (before["systems"][0]["figures"], 2)
