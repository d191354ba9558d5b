from itertools import combinations, pairwise

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F

from plancritic.rewards.events import EventReward, _ordered_fit
from plancritic.rewards.find import find_reward
from plancritic.rewards.interface import Windows
from plancritic.rewards.timeline import find_events

SOUNDS = "abcz"


class Letters:
    """A scorer whose audio is one sample a second, each the index of a sound."""

    name, fingerprint, sample_rate, heard_above = "letters", "", 1, 0.5
    clip_windows = event_windows = Windows(1, 1)

    def embed_text(self, text):
        return torch.tensor([float(text == sound) for sound in SOUNDS])

    def embed_audio(self, waves):
        return F.one_hot(waves[:, 0].long(), len(SOUNDS)).float()


def audio(letters):
    return torch.tensor([[float(SOUNDS.index(letter)) for letter in letters]])


def score(prompt, letters, duration=6):
    return float(EventReward(Letters()).score(prompt, audio(letters)[None], 1, duration))


def test_order_presence_and_clutter_all_count():
    scores = [score("a, then b", letters) for letters in ("aaabbb", "azzbzz", "aaaaaa", "zzzzzz")]
    assert scores[0] == pytest.approx(1)
    assert scores == sorted(set(scores), reverse=True)
    assert score("a, then b", "aaaaaa") < score("a, then b", "bbbaaa") < score("b after a", "aaabbb")
    assert score("a while b", "ababab") > score("a while b", "aaaaaa")


def test_a_partial_clip_is_judged_on_the_events_due():
    assert score("a, then b", "aa") == pytest.approx(1)
    assert score("a, then b", "aa") > score("a, then b", "ab") > score("a, then b", "bb")
    assert score("a, then b", "aaab") > score("a, then b", "aaaa")


def test_an_event_outside_the_scorers_range_is_left_out():
    assert score("a, then jazz, then b", "aaabbb") == pytest.approx(1)


def test_events_are_found_with_their_times():
    found = find_events(EventReward(Letters()), "a; b; c", audio("zaazbb"), 1)
    assert [(e.text, e.heard, e.start, e.end) for e in found] == [
        ("a", True, 1, 3),
        ("b", True, 4, 6),
        ("c", False, None, None),
    ]


@given(st.integers(1, 4), st.integers(0, 4), st.integers(0, 99))
def test_the_ordered_fit_equals_a_search_of_every_division(turns, spare, seed):
    windows = turns + spare
    table = torch.randn(turns, windows, generator=torch.Generator().manual_seed(seed))
    peaks = max(table[range(turns), chosen].mean() for chosen in combinations(range(windows), turns))
    divisions = (pairwise([0, *cuts, windows]) for cuts in combinations(range(1, windows), turns - 1))
    runs = max(sum(table[turn, a:b].sum() for turn, (a, b) in enumerate(division)) for division in divisions) / windows
    assert float(_ordered_fit(table[:, None])) == pytest.approx(float(peaks + runs) / 2, abs=1e-5)


def test_a_sound_that_comes_back_is_found_twice_only_if_it_does():
    def starts(letters):
        return [event.start for event in find_events(EventReward(Letters()), "a; b; a; jazz", audio(letters), 1)]

    assert starts("aabbaa") == [0, 2, 4, None]
    assert starts("aabbzz") == [0, 2, None, None]


def test_sounds_asked_for_at_once_score_best_at_once():
    reward, mixed = EventReward(Letters()), F.normalize(torch.tensor([1.0, 1, 0, 0]), dim=0).expand(1, 6, 4)
    assert float(reward.combine("a while b", mixed, 6, 6)) == pytest.approx(1)
    assert score("a while b", "aaabbb") < 0.95
    assert reward.combine("a, then b", mixed, 6, 6) < 0.95


def test_more_turns_than_windows_still_scores():
    assert 0 < score("a, then b, then c", "ab", duration=2) < 1


@given(st.integers(1, 5000), st.integers(1, 50), st.integers(1, 50))
def test_windows_cover_the_whole_clip(samples, hop, overlap):
    spans = Windows(hop + overlap, hop).spans(samples, 1)
    assert (spans[0][0], spans[-1][1]) == (0, samples)
    assert all(first[0] < second[0] <= first[1] for first, second in pairwise(spans))


def test_the_reward_names(clap):
    def name(given, model):
        return find_reward(given, model == "builtin", torch.device("cpu"))().name

    assert name(None, "builtin") == name("builtin", "other") == "events:builtin"
    assert name("cosine", "builtin") == "cosine:builtin"
    assert name(str(clap), "builtin") == f"cosine:{clap}"
    assert name(f"events:{clap}", "other") == f"events:{clap}"


def test_it_works_on_clap(clap):
    reward = find_reward(f"events:{clap}", False, torch.device("cpu"))()
    clips = torch.randn(2, 1, 64000, generator=torch.Generator().manual_seed(0)) * torch.linspace(0, 1, 64000) ** 4
    forward, backward = (reward.score(prompt, clips, 16000, 4) for prompt in ("a dog, then rain", "a dog after rain"))
    assert forward.isfinite().all()
    assert not torch.equal(forward, backward)
