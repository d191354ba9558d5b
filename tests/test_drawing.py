from pathlib import Path

import matplotlib.image
import numpy as np
import pytest
from test_search import walk

from plancritic.drawing.canvas import render
from plancritic.drawing.search import merge_cuts, winning_path
from plancritic.drawing.sound import draw_sound
from plancritic.rewards.timeline import HeardEvent


@pytest.mark.parametrize("search", ["sample", "best-of:4", "paper", "beam:8/4/2@96,2", "importance:8@96/1"])
def test_the_winners_path_is_the_winning_clips_own(search):
    for winner, sign in zip(walk(search, ["up", "down"], [1, 2])[0].winners, (1, -1), strict=True):
        cuts = merge_cuts(winner.history)
        heights = [sign * float(winner.audio[0, : cut.step].sum()) for cut in cuts]
        assert winning_path(cuts) == pytest.approx(heights, abs=1e-3)


@pytest.mark.parametrize("options", [("--search", "beam:4/2@8"), ("--reward", "none")])
def test_the_command_draws_the_search_beside_the_clip(command, options):
    assert command("generate", "rain", "-o", "a.wav", "--duration", 0.5, "--plot", *options)[0] == 0
    assert matplotlib.image.imread(Path("a.wav.search.png")).shape == (442, 832, 4)


def test_an_events_text_is_not_read_as_mathematics():
    events = [HeardEvent("$\\nonsense{$ 🐕", True, 0.9, 0, 0.1), HeardEvent("x", False, None)]
    assert render(draw_sound(np.zeros((1600, 2), np.float32), 16000, events)).startswith(b"\x89PNG")
