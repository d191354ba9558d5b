"""Compares an evaluation's finished systems on the prompts that all of them have."""

import itertools
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from plancritic.errors import PlancriticError
from plancritic.evaluation.figures import summarise
from plancritic.evaluation.folder import Evaluation, System, system_key
from plancritic.evaluation.items import Item
from plancritic.evaluation.measures import Meters
from plancritic.files import reading, write_whole
from plancritic.formats import Format
from plancritic.rewards.interface import reward_fingerprint
from plancritic.rewards.sums import first_embedding

_MEASURES = Format("plancritic-measures", 1)


def choose_baseline(systems: Sequence[System], name: str | None) -> System:
    """By its name, with or without its critic; by default the first."""
    named = [system for system in systems if name in (None, system.name)]
    if not (named := named or [system for system in systems if system.name.startswith(f"{name} (")]):
        raise PlancriticError(f"The baseline '{name}' is none of: {'; '.join(system.name for system in systems)}.")
    return named[0]


def compare(
    evaluation: Evaluation,
    meters: Meters,
    left_out: Mapping[int, str],
    baseline_name: str | None,
    show: Callable[[float], None],
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """The results, and a row for every clip."""
    systems = evaluation.finished()
    left_out = dict(left_out) | {row: why for system in systems for row, why in system.left_out.items()}
    if not (items := [item for item in evaluation.items if item.row not in left_out]):
        raise PlancriticError(f"No prompt has a clip from every system. {next(iter(left_out.values()))}")
    baseline, counter = choose_baseline(systems, baseline_name), itertools.count(1)
    total = len(systems) * len(items)
    measured = {
        system.key: _measure(evaluation, system, items, meters, lambda: show(next(counter) / total))
        for system in systems
    }
    (reward, *judges), listener = (
        (hearing.reward for hearing in meters.hearings),
        first_embedding(meters.hearings[0].reward),
    )
    results = {
        "prompts": len(items),
        "seed": evaluation.seed,
        "scorer": listener and listener.scorer.name,
        "reward": reward.name,
        "judge": judges[0].name if judges else None,
        "embedders": [realism.embedder.name for realism in meters.realisms],
        "crop_seconds": meters.longest,
        "event_counter": evaluation.event_counter,
        "baseline": baseline.name,
        "systems": [
            {"name": system.name, "settings": system.settings, "peak_bytes": system.peak_bytes}
            | summarise(measured[system.key], None if system is baseline else measured[baseline.key], items)
            for system in systems
        ],
        "unfinished": [system.name for system in evaluation.systems if system not in systems],
        "left_out": [{"row": row, "why": why} for row, why in sorted(left_out.items())],
    }
    clips = [
        {"system": system.name, "row": item.row, "clip": item.clip, "prompt": item.prompt, "events": item.events}
        | {name: values[place] for name, values in measured[system.key]["each"].items()}
        | {"audio": str(evaluation.audio(system, item))}
        for system in systems
        for place, item in enumerate(items)
    ]
    return results, clips


def _measure(
    evaluation: Evaluation, system: System, items: Sequence[Item], meters: Meters, on_clip: Callable[[], None]
) -> dict[str, Any]:
    """What was measured before is used again if the files and the meters are the same."""
    clips = [(item, evaluation.audio(system, item)) for item in items]
    files = [path for _, path in clips] + [meters.references[item.row] for item in items if meters.realisms]
    key = system_key(
        [reward_fingerprint(hearing.reward) for hearing in meters.hearings],
        [realism.embedder.fingerprint for realism in meters.realisms],
        meters.longest,
        [item.row for item in items],
        list(map(_stamp, files)),
    )
    path = evaluation.folder / "measures" / f"{system.key}.json"
    with suppress(PlancriticError):
        if (stored := _MEASURES.read(path)).get("key") == key:
            for _ in clips:
                on_clip()
            return stored
    measured = meters.measure(clips, system.files is None, on_clip)
    write_whole({path: _MEASURES.encode({"key": key} | measured)})
    return measured


def _stamp(path: Path) -> tuple[str, int, int]:
    with reading(path):
        return path.name, (status := path.stat()).st_size, status.st_mtime_ns
