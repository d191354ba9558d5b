"""Means over prompts, with bootstrap intervals, and paired differences from a baseline."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from plancritic.evaluation.items import MOST_EVENTS, Item

_RESAMPLES = 1000
EVENT_GROUPS = [*map(str, range(1, MOST_EVENTS)), f"{MOST_EVENTS}+"]


def bootstrap(statistic: Callable[..., Any], *columns: np.ndarray) -> dict[str, Any]:
    """A statistic of some columns, and its 95% interval over their rows if there are at least two."""
    rows = len(columns[0])
    figure = {"value": float(statistic(*columns)) if rows else None, "clips": rows}
    if rows < 2:
        return figure
    rng = np.random.default_rng(0)
    draws = (rng.integers(rows, size=rows) for _ in range(_RESAMPLES))
    low, high = np.quantile([statistic(*(column[drawn] for column in columns)) for drawn in draws], [0.025, 0.975])
    return figure | {"low": float(low), "high": float(high)}


def mean_figure(values: np.ndarray) -> dict[str, Any]:
    """Of those that are not NaN."""
    return bootstrap(np.mean, values[~np.isnan(values)])


def summarise(measured: Mapping[str, Any], baseline: Mapping[str, Any] | None, items: Sequence[Item]) -> dict[str, Any]:
    """A system's figures, from what `Meters.measure` gave for it and for the baseline."""
    each = {name: np.array(values, float) for name, values in measured["each"].items()}
    theirs = {name: np.array(values, float) for name, values in baseline["each"].items()} if baseline else {}
    groups = np.minimum([item.events for item in items], MOST_EVENTS) - 1
    headline = each["score" if "score" in each else "reward"]
    return {
        "figures": {name: mean_figure(values) for name, values in each.items()} | measured["whole"],
        "differences": {name: mean_figure(values - theirs[name]) for name, values in each.items() if name in theirs},
        "by_events": {name: mean_figure(headline[groups == group]) for group, name in enumerate(EVENT_GROUPS)},
    }
