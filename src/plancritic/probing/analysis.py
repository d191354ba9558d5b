"""Turns a probe's samples into its figures and its report."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from plancritic.drawing import probes
from plancritic.drawing.html import fill_template, inline_picture
from plancritic.probing.features import Arrays
from plancritic.probing.predictors import classify_objects, correlation_gain, lay_flat, regress_counts
from plancritic.probing.spread import split_variance
from plancritic.probing.verdict import verdict

_SOURCES = {"prefix states": "states", "prompt only": "prompt", "prefix audio": "audio"}
_BOTH = "prompt and states"


def analyse(
    facts: Mapping[str, Any],
    counted: Arrays,
    real: Arrays | None,
    objects: Arrays,
    names: Sequence[str],
    spreads: Mapping[int, Arrays],
) -> tuple[dict[str, Any], bytes]:
    sources = {source: (counted[name], counted["count"]) for source, name in _SOURCES.items()}
    sources[_BOTH] = np.concatenate([counted["prompt"], counted["states"]], 1), counted["count"]
    sources["generated tokens"] = counted["unprompted"], counted["count"]
    if real:
        sources["real tokens"] = real["unprompted"], real["count"]
    counts, predictions = regress_counts(sources)
    results = {
        **facts,
        "counts": counts,
        "gain_over_prompt": correlation_gain(predictions[_BOTH], predictions["prompt only"], counted["count"]),
        "object_names": list(names),
        "objects": classify_objects({source: objects[name] for source, name in _SOURCES.items()}, objects["label"]),
        "spread": {str(steps): {part: split_variance(own[part]) for part in own} for steps, own in spreads.items()},
    }
    results["verdict"] = verdict(results)
    figures = {
        "counts": [probes.draw_regression(sources[name][1], own, name) for name, own in predictions.items()],
        "objects": [
            probes.draw_confusion(results["objects"]["prefix states"]["confusion"], names),
            probes.draw_points(*lay_flat(objects["states"], objects["label"]), names),
        ],
        "spread": [probes.draw_shares(results["spread"]), probes.draw_prefixes(spreads[facts["prefix"]]["whole"])],
    }
    pictures = {name: list(map(inline_picture, own)) for name, own in figures.items()}
    return results, fill_template(
        Path(__file__).with_name("report.html"), results | {"title": "probe", "pictures": pictures}
    )
