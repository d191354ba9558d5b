"""A clip's spectrogram, and under it when each event is heard."""

from collections.abc import Sequence

import numpy as np
import torch
from matplotlib.figure import Figure

from plancritic.audio.mel import MelSpectrogram
from plancritic.audio.resample import resample
from plancritic.drawing.canvas import FAINT, INK, SERIES, canvas, literal
from plancritic.rewards.timeline import HeardEvent

_RANGE_DB, _MOST_COLUMNS, _MOST_EVENTS = 70, 1500, 12


def draw_sound(audio: np.ndarray, sample_rate: int, events: Sequence[HeardEvent] = (), width: float = 5) -> Figure:
    """The bands are mel-spaced, up to 8 kHz."""
    events, seconds = events[:_MOST_EVENTS], len(audio) / sample_rate
    figure, panels = canvas(width, 1.7, *[0.3 * len(events) + 0.1] * bool(events))
    mono = resample(audio.reshape(len(audio), -1).mean(1), sample_rate, MelSpectrogram.SAMPLE_RATE)
    power = MelSpectrogram()(torch.from_numpy(mono)[None]).mT
    level = 10 * (torch.max_pool1d(power, -(-power.shape[-1] // _MOST_COLUMNS))[0] + 1e-12).log10().numpy()
    top = max(level.max(), -50)
    panels[0].imshow(
        level, origin="lower", aspect="auto", extent=(0, seconds, 0, 1), cmap="magma", vmin=top - _RANGE_DB, vmax=top
    )
    panels[0].set_yticks([])
    for line, event in enumerate(events):
        verdict = "" if event.heard else " (unknown)" if event.presence is None else " (not heard)"
        panels[1].barh(line, seconds, 0.8, color=FAINT, alpha=0.25)
        if event.start is not None and event.end is not None:
            panels[1].barh(line, event.end - event.start, 0.8, event.start, color=SERIES[0], alpha=0.4)
        panels[1].text(0.01 * seconds, line, literal(event.text, 48) + verdict, va="center", size=9, color=INK)
        panels[1].set(yticks=[], ylim=(len(events) - 0.5, -0.5))
    panels[-1].set_xlim(0, seconds)
    panels[-1].xaxis.set_major_formatter("{x:g} s")
    return figure
