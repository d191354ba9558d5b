import io
import json
import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pyloudnorm
import pytest
import soundfile
from scipy.stats import binomtest

import plancritic
from plancritic import PlancriticError
from plancritic.study.pairs import Study
from plancritic.study.tally import wilson


@pytest.fixture
def folder(evaluated, tmp_path):
    return shutil.copytree(evaluated, tmp_path / "study")


def test_a_listener_hears_each_pair_once_on_a_random_side_and_rates_follow_the_systems(folder, command):
    study, sides = Study(folder), set()
    for listener in map(str, range(10)):
        while pair := study.deal(listener)[0]:
            sides.add(best := "left" if pair.left.name == "best-of:4" else "right")
            other = {"left": "right", "right": "left"}[best]
            for _ in range(2):  # As after a double click.
                study.vote(listener, pair, best if pair.item.events < 3 else other, "tie")
    rates = {(rate.question, rate.prompts): (rate.rate, rate.votes) for rate in plancritic.votes(folder)}
    assert (sides, rates["natural", "all"], rates["follows", "all"]) == ({"left", "right"}, (0.5, 30), (2 / 3, 30))
    assert (rates["follows", "simple"], rates["follows", "complex"]) == ((1, 20), (0, 10))
    assert command("votes", folder)[1].startswith("best-of:4 against sample\n  follows  all       67% (49% to 81%)")
    assert json.loads(command("votes", folder, "--json")[1].splitlines()[0])["listeners"] == 10


@pytest.mark.parametrize(("wins", "count"), [(0, 1), (7, 10), (300, 300)])
def test_the_interval_is_wilsons(wins, count):
    assert wilson(wins, count)[1:] == pytest.approx(binomtest(wins, count).proportion_ci(method="wilson"), abs=1e-6)


def test_the_two_files_differ_in_nothing_but_their_sound(folder):
    spiky = np.random.default_rng(0).normal(0, 0.01, (44100, 2))
    spiky[100] = 1
    for path in next(folder.glob("clips/*")).glob("*.wav"):
        soundfile.write(path, spiky, 44100)
    study = Study(folder)
    one, other = study.sounds(study.deal("a")[0])
    assert (len(one), one[:44]) == (len(other), other[:44])
    levels = [pyloudnorm.Meter(48000).integrated_loudness(soundfile.read(io.BytesIO(wav))[0]) for wav in (one, other)]
    assert levels[0] == pytest.approx(levels[1], abs=0.1)


def test_votes_of_a_newer_format_and_a_folder_without_pairs_are_refused(folder, tmp_path):
    with closing(sqlite3.connect(folder / "votes.sqlite")) as database:
        database.execute("pragma user_version = 2")
    for use in (Study, plancritic.votes):
        with pytest.raises(PlancriticError, match="Upgrade plancritic"):
            use(folder)
    shutil.rmtree(next(folder.glob("clips/*")))
    for place, message in ((folder, "two systems or more"), (tmp_path, "holds no evaluation")):
        with pytest.raises(PlancriticError, match=message):
            Study(place)


def test_a_clip_that_cannot_be_read_holds_nobody_up(folder, capsys):
    next(folder.glob("clips/*/00002.wav")).write_bytes(b"")
    study, rows = Study(folder), []
    while pair := study.deal_sounds("a")[0]:
        study.vote("a", pair, "tie", "tie")
        rows.append(pair.item.row)
    assert (sorted(rows), "00002.wav" in capsys.readouterr().err) == ([1, 3], True)
