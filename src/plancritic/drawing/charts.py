"""An evaluation's score against the number of events, and against compute."""

from collections.abc import Mapping, Sequence
from itertools import cycle
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from plancritic.drawing.canvas import SERIES, canvas, literal

Result = Mapping[str, Any]


def draw_by_events(systems: Sequence[Result], label: str) -> Figure:
    figure, (axes,) = canvas(5.2, 3.8)
    for number, (system, colour) in enumerate(zip(systems, cycle(SERIES))):
        nudge = 0.25 * (number + 0.5) / len(systems) - 0.125
        points = [(place + nudge, group) for place, group in enumerate(system["by_events"].values())]
        _series(axes, points, system["name"], colour)
    axes.set_xticks(range(len(systems[0]["by_events"])), systems[0]["by_events"])
    return _finish(figure, axes, "Events in the prompt", label)


def draw_by_compute(systems: Sequence[Result], name: str, label: str, cost: str) -> Figure:
    """`cost` is "tokens" or "seconds"."""
    figure, (axes,) = canvas(5.2, 3.8)
    for system, colour in zip(systems, cycle(SERIES)):
        if spent := system["figures"].get(cost):
            _series(axes, [(spent["value"], system["figures"][name])], system["name"], colour)
    axes.set_xlim(0, 1.08 * axes.get_xlim()[1])
    return _finish(figure, axes, f"{cost.capitalize()} a clip", label)


def _series(axes: Axes, points: Sequence[tuple[float, Result]], name: str, colour: str) -> None:
    points = [(x, figure) for x, figure in points if figure["value"] is not None]
    axes.plot([x for x, _ in points], [y["value"] for _, y in points], "o-", color=colour, label=literal(name, 32))
    for x, figure in points:
        if "low" in figure:
            axes.vlines(x, figure["low"], figure["high"], colour, alpha=0.5)


def _finish(figure: Figure, axes: Axes, across: str, up: str) -> Figure:
    axes.set(xlabel=across, ylabel=literal(up, 40))
    axes.grid(axis="y", alpha=0.25)
    figure.legend(loc="outside upper center", ncols=2, frameon=False, fontsize=9)
    return figure
