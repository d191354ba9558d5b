"""Searches that are too wide for the memory, and prompts that share a batch."""

import re

import numpy as np
import pytest
from conftest import exact

import plancritic
from plancritic import Options, PlancriticError
from plancritic.engine import memory
from plancritic.engine.backend import Backend
from plancritic.generators import delayed


def set_free_rows(monkeypatch, generator, rows, steps):
    free = int(generator.cache_bytes(1, steps, generator.sampling) * rows)
    monkeypatch.setattr(Backend, "free_bytes", lambda _: free)


@pytest.mark.parametrize(
    ("search", "critic"),
    [("best-of:7", None), ("prune:12@20,2", "likelihood"), ("beam:7/2@16", "state"), ("beam:6/2@16", "transformer")],
)
def test_a_search_too_wide_for_the_memory_gives_the_same_clip_in_chunks(monkeypatch, tiny, critics, search, critic):
    pipeline = plancritic.Pipeline(tiny.generator, tiny.reward, str(critics[critic]) if critic in critics else critic)
    options, begun, shares = Options(search, duration=0.7, seed=3), [], []
    (whole,) = pipeline.stream("rain", options)
    monkeypatch.setattr(Backend, "cache_room", lambda _: tiny.generator.cache_bytes(3, 38, tiny.generator.sampling))
    decoding = delayed.Decoding
    monkeypatch.setattr(delayed, "Decoding", lambda *given: begun.append(len(given[2].tokens)) or decoding(*given))
    (chunked,) = pipeline.stream("rain", options, shares.append)
    assert (len(begun) > 2, "runs in chunks" in chunked.notes[0], whole.notes) == (True, True, [])
    assert min(begun) <= 3
    assert np.array_equal(chunked.codes, whole.codes)
    assert (chunked.tokens, chunked.critic, shares[-1]) == (whole.tokens, whole.critic, 1)
    for ours, theirs in zip(chunked.history, whole.history, strict=True):
        assert ours.values == pytest.approx(theirs.values, abs=1e-3)


def test_a_clip_that_cannot_fit_is_refused_with_a_duration_that_does(monkeypatch, tiny):
    set_free_rows(monkeypatch, tiny.generator, 1, 64)
    with pytest.raises(PlancriticError, match="GB for its cache") as refusal:
        tiny.generate("rain")
    duration = float(re.search(r"--search sample --duration ([\d.]+) would fit", str(refusal.value))[1])
    assert tiny.generate("rain", search="sample", duration=duration).duration == 1.2


def test_a_generator_that_cannot_run_in_chunks_is_refused_with_a_search_that_fits(monkeypatch, tiny):
    monkeypatch.setattr(tiny.generator, "runs_in_chunks", False)
    set_free_rows(monkeypatch, tiny.generator, 3.5, 291)
    with pytest.raises(PlancriticError, match="--search best-of:3 would fit"):
        tiny.generate("rain")


@pytest.mark.parametrize("family", ["builtin", "mono"])
def test_prompts_share_a_batch_and_each_gives_the_clip_that_it_would_alone(request, monkeypatch, clap, family):
    found = request.getfixturevalue(family)
    pipeline = found if family == "builtin" else exact(found, clap)
    prompts, start, batches = ["rain", "a dog barks, then rain falls, then a cat", "wind"], pipeline.generator.start, []
    monkeypatch.setattr(pipeline.generator, "start", lambda *given: batches.append(len(given[0])) or start(*given))
    asked = {"search": "beam:4/2@16", "duration": 0.7}
    together = pipeline.generate(prompts, seed=5, **asked)
    assert batches == [3]
    for prompt, clip in zip(prompts, together, strict=True):
        alone = pipeline.generate(prompt, seed=clip.seed, **asked)
        assert np.array_equal(clip.audio, alone.audio)


def test_a_transformer_critic_that_cannot_fit_is_refused(monkeypatch, tiny, critics):
    pipeline = plancritic.Pipeline(tiny.generator, tiny.reward, str(critics["transformer"]))
    set_free_rows(monkeypatch, tiny.generator, 4, 38)
    with pytest.raises(PlancriticError, match="--critic listen would fit"):
        pipeline.generate("rain", search="beam:64/4@16", duration=0.7)


@pytest.mark.parametrize(("limit", "is_bound"), [("5000\n", True), ("max\n", False)])
def test_free_memory_keeps_to_a_containers_limit(monkeypatch, tmp_path, limit, is_bound):
    (tmp_path / "memory.max").write_text(limit)
    (tmp_path / "memory.stat").write_text("anon 2000\nfile 2500\n")
    monkeypatch.setattr(memory, "_CGROUP", tmp_path)
    assert (memory.free_host_bytes() == 3000) == is_bound


@pytest.mark.parametrize(("seeds", "message"), [([1], "1 seeds for 2 clips"), ([1, -1], "Each seed must be")])
def test_seeds_that_do_not_suit_the_clips_are_refused(tiny, seeds, message):
    with pytest.raises(PlancriticError, match=message):
        tiny.stream("rain", Options(takes=2), seeds=seeds)
