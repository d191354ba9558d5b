"""A probe's pictures."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure

from plancritic.drawing.canvas import SERIES, canvas


def draw_regression(counts: np.ndarray, predicted: np.ndarray, source: str) -> Figure:
    figure, (axes,) = canvas(3.6, 3.2)
    jitter = np.random.default_rng(0).uniform(-0.2, 0.2, len(counts))
    axes.scatter(counts + jitter, predicted, s=10, alpha=0.5, color=SERIES[0], linewidths=0)
    axes.axline((0, 0), slope=1, color=SERIES[1], lw=1)
    axes.set(xlabel="Events in the clip", ylabel="Predicted", title=source.capitalize())
    return figure


def draw_confusion(matrix: Sequence[Sequence[int]], names: Sequence[str]) -> Figure:
    figure, (axes,) = canvas(4.6, 4.2)
    axes.imshow(matrix, cmap="Blues", aspect="auto")
    for (row, column), count in np.ndenumerate(matrix):
        colour = "white" if count > np.max(matrix) / 2 else "black"
        axes.text(column, row, str(count or ""), ha="center", va="center", size=8, color=colour)
    axes.set_xticks(range(len(names)), names, rotation=60, ha="right")
    axes.set_yticks(range(len(names)), names)
    axes.set(xlabel="Predicted from the prefix states", ylabel="Asked for")
    return figure


def draw_points(points: np.ndarray, labels: np.ndarray, names: Sequence[str]) -> Figure:
    figure, (axes,) = canvas(4.6, 4.2)
    for label, name in enumerate(names):
        axes.scatter(
            points[labels == label, 0], points[labels == label, 1], s=8, color=colormaps["tab10"](label), label=name
        )
    axes.set(xticks=[], yticks=[], xlabel="t-SNE of the prefix states")
    figure.legend(loc="outside upper center", ncols=4, frameon=False, fontsize=8)
    return figure


def draw_shares(spread: Mapping[str, Any]) -> Figure:
    figure, (axes,) = canvas(4.6, 3.4)
    steps = list(map(int, spread))
    for part, label, colour in (("whole", "The whole clip", SERIES[0]), ("rest", "After the prefix", SERIES[1])):
        value, low, high = ([one[part]["share"][end] for one in spread.values()] for end in ("value", "low", "high"))
        axes.plot(steps, value, "o-", color=colour, label=label)
        axes.vlines(steps, low, high, colour, alpha=0.5)
    axes.set(xlabel="Steps in the prefix", ylabel="Share of variance settled", ylim=(0, 1), xticks=steps)
    figure.legend(loc="outside upper center", ncols=2, frameon=False, fontsize=9)
    return figure


def draw_prefixes(scores: np.ndarray) -> Figure:
    """A point for each prefix, from scores [prompts, prefixes, completions]."""
    figure, (axes,) = canvas(4.6, 3.4)
    axes.scatter(scores.mean(2).ravel(), scores.std(2, ddof=1).ravel(), s=12, alpha=0.6, color=SERIES[0], linewidths=0)
    axes.set(xlabel="A prefix's mean score", ylabel="Its completions' standard deviation", ylim=(0, None))
    return figure
