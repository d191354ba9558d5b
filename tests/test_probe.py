import json
from pathlib import Path

import numpy as np
import pytest
import soundfile
from test_synthesis import llm, reply  # noqa: F401

import plancritic
from plancritic import PlancriticError
from plancritic.evaluation import figures
from plancritic.probing import analysis
from plancritic.probing.features import Sampler
from plancritic.probing.predictors import correlation_gain, regress_counts
from plancritic.probing.spread import split_variance
from plancritic.probing.verdict import verdict

SMALL = {"count": 20, "per_object": 3, "prefix": 16, "prefixes": 8, "completions": 2, "duration": 0.8}


@pytest.fixture(autouse=True)
def few_resamples(monkeypatch):
    monkeypatch.setattr(figures, "_RESAMPLES", 60)


@pytest.mark.parametrize("share", [0, 0.3, 0.9])
def test_the_share_that_prefixes_settle_is_recovered_whatever_the_prompts_add(share):
    normal = np.random.default_rng(0).normal
    scores = normal(0, 5, (500, 1, 1)) + normal(0, share**0.5, (500, 4, 1)) + normal(0, (1 - share) ** 0.5, (500, 4, 3))
    assert split_variance(scores)["share"]["value"] == pytest.approx(share, abs=0.04)


def test_a_predictor_finds_a_plan_beyond_the_prompt_and_nothing_in_noise():
    asked, planned, *noise = np.random.default_rng(0).normal(size=(40, 300))
    counts = (3 + asked + planned).round()
    sources = {"prompt": [asked], "both": [asked, planned], "noise": noise}
    found, predictions = regress_counts({name: (np.stack(own, 1), counts) for name, own in sources.items()})
    assert found["both"]["pearson"]["low"] > 0.9 > 0.15 > abs(found["noise"]["spearman"]["value"])
    assert correlation_gain(predictions["both"], predictions["prompt"], counts)["low"] > 0.15


def test_the_command_ends_with_a_verdict_and_a_rerun_samples_nothing(command, monkeypatch):
    Path("real").mkdir()
    Path("captions.txt").write_text("rain falls\n" * 20)
    for number in range(20):
        soundfile.write(f"real/{number}.wav", np.random.default_rng(number).normal(0, 0.1, 44100), 44100)
    options = [f"--{name.replace('_', '-')}={value}" for name, value in SMALL.items()]
    status, out, _ = command("probe", "-o", "p", *options, "--lengths=32", "--real=real", "--real-prompts=captions.txt")
    results = json.loads(Path("p/probe.json").read_text())
    assert (status, out.splitlines()[1:], list(results["spread"])) == (0, results["verdict"], ["16", "32"])
    assert {"prefix states", "prompt only", "prefix audio", "real tokens"} <= set(results["counts"])
    assert np.sum(results["objects"]["prefix states"]["confusion"], 1).tolist() == [3] * 10
    assert results["objects"]["prompt only"]["accuracy"]["value"] > 0.7
    assert Path("p/report.html").read_text().count("data:image/png") == 10
    monkeypatch.setattr(Sampler, "sample", lambda *_: pytest.fail("It sampled again."))
    monkeypatch.setattr(analysis, "inline_picture", lambda _: "")
    assert plancritic.probe("p", lengths=[], **SMALL)["spread"]["16"] == results["spread"]["16"]
    with pytest.raises(PlancriticError, match="seed 0, not 1"):
        plancritic.probe("p", lengths=[], seed=1, **SMALL)


def test_an_llm_that_hears_can_label_another_familys_clips(mono, clap, llm, tmp_path, monkeypatch):  # noqa: F811
    monkeypatch.setattr(analysis, "inline_picture", lambda _: "")
    heard = []
    llm.then = lambda content: (heard.append(content[0]["input_audio"]["format"]), (200, reply(str(len(heard) % 3))))[1]
    results = plancritic.probe(tmp_path, model=mono, reward=clap, llm=llm.url, lengths=[], **SMALL)
    assert (results["labeller"], heard, "piano" in results["object_names"]) == ("small", ["wav"] * 20, True)


@pytest.mark.parametrize("change", [{"prefix": 20}, {"prefixes": 9}, {"prefix": 48}, {"real": "."}, {"reward": "none"}])
def test_what_cannot_work_is_refused(tmp_path, change):
    with pytest.raises(PlancriticError):
        plancritic.probe(tmp_path / "p", **SMALL | {"lengths": []} | change)
    assert not (tmp_path / "p").exists()


@pytest.mark.parametrize(
    ("prefixes", "low", "share", "words"),
    [(80, 0.5, 0.6, "far ahead"), (80, 0.4, 0.6, "in part"), (80, 0, 0.2, "does not show"), (8, 0.4, 0.6, "too few")],
)
def test_the_verdict_claims_no_more_than_the_interval_shows(prefixes, low, share, words):
    figure = {"value": share, "low": low, "high": 0.9}
    results = {"prefix": 32, "prefixes": prefixes, "gain_over_prompt": figure}
    results["counts"] = {source: {"pearson": figure} for source in ("prefix states", "prompt only")}
    results["spread"] = {"32": {part: {"share": figure} for part in ("whole", "rest")}}
    assert words in verdict(results)[0]
