"""An evaluation's figures as text, for the report and the terminal."""

from collections.abc import Iterator, Mapping
from typing import Any

_DECIMALS = {"score": 1, "judge score": 1, "tokens": 0, "seconds": 2}


def headline(results: Mapping[str, Any]) -> str:
    return "score" if results["scorer"] else "reward"


def show_figure(value: float | None, name: str, signed: bool = False) -> str:
    return "–" if value is None else f"{value:{'+' * signed},.{_DECIMALS.get(name, 3)}f}"


def summary_lines(results: Mapping[str, Any]) -> Iterator[str]:
    name = headline(results)
    scorer = results["scorer"] or results["reward"]
    yield f"Mean {name} by {scorer} on {results['prompts']} prompts, with 95% intervals:"
    width = max(len(system["name"]) for system in results["systems"])
    for system in results["systems"]:
        gap = system["differences"].get(name)
        against = f"{with_interval(gap, name, True)} over {results['baseline']}" if gap else ""
        yield f"  {system['name']:<{width}}  {with_interval(system['figures'][name], name)}  {against}".rstrip()


def with_interval(figure: Mapping[str, Any], name: str, signed: bool = False) -> str:
    value, low, high = (show_figure(figure.get(part), name, signed) for part in ("value", "low", "high"))
    return f"{value} ({low} to {high})" if "low" in figure else value
