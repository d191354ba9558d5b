"""An evaluation's results as JSON, as CSV, and as one HTML page that needs no other file."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from plancritic.audio.files import encode, read_audio
from plancritic.audio.resample import resample
from plancritic.drawing.charts import draw_by_compute, draw_by_events
from plancritic.drawing.html import fill_template, inline, inline_picture
from plancritic.drawing.sound import draw_sound
from plancritic.evaluation.items import MOST_EVENTS
from plancritic.evaluation.wording import headline, show_figure
from plancritic.files import write_whole
from plancritic.formats import Format
from plancritic.text.tables import csv_bytes

_RESULTS = Format("plancritic-results", 1)
_EXAMPLE_SECONDS, _EXAMPLE_RATE = 30, 32_000
_COSTS = ("tokens", "seconds")


def write_report(folder: Path, results: Mapping[str, Any], clips: Sequence[Mapping[str, Any]]) -> None:
    files = {
        "results.json": _RESULTS.encode(results),
        "results.csv": csv_bytes(list(_figure_rows(results))),
        "clips.csv": csv_bytes(clips),
        "report.html": _page(results, clips),
    }
    write_whole({folder / name: content for name, content in files.items()})


def _figure_rows(results: Mapping[str, Any]) -> Iterator[dict[str, Any]]:
    for system in results["systems"]:
        figures = dict(system["figures"])
        figures |= {f"{headline(results)}, {group} events": one for group, one in system["by_events"].items()}
        figures |= {"peak bytes": {"value": system["peak_bytes"]}} if system["peak_bytes"] else {}
        for name, figure in figures.items():
            gap = system["differences"].get(name, {})
            yield (
                {"system": system["name"], "figure": name}
                | {part: figure.get(part) for part in ("value", "low", "high", "clips", "note")}
                | {"difference": gap.get("value"), "difference_low": gap.get("low"), "difference_high": gap.get("high")}
                | {part: results[part] for part in ("baseline", "scorer", "seed")}
            )


def _page(results: Mapping[str, Any], clips: Sequence[Mapping[str, Any]]) -> bytes:
    systems, name = results["systems"], headline(results)
    names = list(dict.fromkeys(name for system in systems for name in system["figures"]))
    hearing = [name for name in names if name.removeprefix("judge ") in ("score", "recall", "order", "reward")]
    costs, label = [cost for cost in _COSTS if cost in names], name.capitalize()
    charts = {f"{label} against event count": draw_by_events(systems, label)}
    charts |= {f"{label} against {cost}": draw_by_compute(systems, name, label, cost) for cost in costs}
    fields: dict[str, Any] = {
        "title": "evaluation",
        "headline": name,
        "hearing": hearing,
        "costs": costs,
        "examples": _examples(clips),
    }
    fields["realism"] = [name for name in names if name not in (*hearing, *costs)]
    fields["reference_name"] = Path(results["reference"] or "").name
    fields["charts"] = {title: inline_picture(chart) for title, chart in charts.items()}
    return fill_template(Path(__file__).with_suffix(".html"), {**results, **fields}, figure=show_figure)


def _examples(clips: Sequence[Mapping[str, Any]]) -> list[list[dict[str, Any]]]:
    """Every system's clip for the first prompt of each event count: none is picked for how it turned out."""
    firsts = {min(clip["events"], MOST_EVENTS): clip["row"] for clip in reversed(clips)}
    return [[_example(clip) for clip in clips if clip["row"] == firsts[events]] for events in sorted(firsts)]


def _example(clip: Mapping[str, Any]) -> dict[str, Any]:
    samples, rate = read_audio(Path(clip["audio"]))
    audio = resample(samples[: _EXAMPLE_SECONDS * rate, 0], rate, _EXAMPLE_RATE)
    sound = inline(encode(audio, _EXAMPLE_RATE, "mp3"), "audio/mpeg")
    return {**clip, "sound": sound, "picture": inline_picture(draw_sound(audio, _EXAMPLE_RATE, width=3.4), "jpeg")}
