"""A search: each candidate's value over time, which were cut, and the winner's path."""

from collections.abc import Sequence
from itertools import groupby, pairwise

import numpy as np
from matplotlib.collections import LineCollection
from matplotlib.figure import Figure

from plancritic.drawing.canvas import ACCENT, FAINT, SERIES, canvas, literal
from plancritic.search.loop import Cut


def merge_cuts(history: Sequence[Cut]) -> list[Cut]:
    """One for each step, where several judges took turns: with the first one's values, but the reward's at the end."""
    merged = []
    for step, (first, *later) in groupby(history, lambda cut: cut.step):
        values, parents = np.array(first.values), np.array(first.parents)
        for cut in later:
            if cut is history[-1]:
                values[parents] = cut.values
            parents = parents[cut.parents]
        merged.append(Cut(step, values.tolist(), parents.tolist()))
    return merged


def winning_path(cuts: Sequence[Cut]) -> list[float]:
    path, row = [], 0
    for cut in reversed(cuts):
        row = cut.parents[row]
        path.append(cut.values[row])
    return path[::-1]


def draw_search(history: Sequence[Cut], start: float, stop: float, search: str, critic: str) -> Figure:
    """The searched part of the clip runs from second `start` to `stop`."""
    cuts, (figure, (axes,)) = merge_cuts(history), canvas(6.4, 3.4)
    seconds = {cut.step: start + (stop - start) * cut.step / cuts[-1].step for cut in cuts}
    lines = [
        [(seconds[cut.step], cut.values[parent]), (seconds[later.step], value)]
        for cut, later in pairwise(cuts)
        for parent, value in zip(cut.parents, later.values, strict=True)
    ]
    axes.add_collection(LineCollection(lines, colors=FAINT, linewidths=0.8, zorder=1))
    points = [(seconds[cut.step], value, row in cut.parents) for cut in cuts for row, value in enumerate(cut.values)]
    for label, went_on, marker, colour in (("cut", False, "x", "#8b95a3"), ("kept", True, "o", SERIES[0])):
        own = np.array([point[:2] for point in points if point[2] == went_on]).reshape(-1, 2)
        axes.scatter(own[:, 0], own[:, 1], s=18, marker=marker, color=colour, linewidths=1, label=label)
    axes.plot(list(seconds.values()), winning_path(cuts), "o-", color=ACCENT, lw=2, ms=5, label="winner")
    axes.set(xlim=(start, stop + 0.02 * (stop - start)), ylabel="Value, and final reward" if cuts[1:] else "Reward")
    axes.xaxis.set_major_formatter("{x:g} s")
    axes.set_title(literal(search + f" ({critic})" * bool(history[1:]), 40), loc="left", size=10)
    axes.legend(loc="lower right", bbox_to_anchor=(1, 0.98), ncols=3, frameon=False, fontsize=9, columnspacing=1)
    return figure
