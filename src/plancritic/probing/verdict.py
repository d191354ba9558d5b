"""What a probe's figures say, in plain words."""

from collections.abc import Mapping
from typing import Any

# The share of the rest of a clip's variance that its prefix must settle, at the low end of the interval.
_DEGREES = ((0.5, "plans far ahead"), (0.15, "plans ahead, at least in part"), (0, "plans ahead, at least a little"))
_FEWEST_PREFIXES = 40


def verdict(results: Mapping[str, Any]) -> list[str]:
    prefix, gain, counts = results["prefix"], results["gain_over_prompt"], results["counts"]
    whole, rest = (results["spread"][str(prefix)][part]["share"] for part in ("whole", "rest"))
    degree = next(words for least, words in _DEGREES if rest["low"] >= least)
    states, prompt = (counts[source]["pearson"]["value"] for source in ("prefix states", "prompt only"))
    found = (
        f"This generator {degree}." if rest["low"] > 0 else "This probe does not show that the generator plans ahead."
    )
    return [
        found
        if results["prefixes"] >= _FEWEST_PREFIXES
        else "There are too few prefixes to say whether it plans ahead.",
        f"For a given prompt, the first {prefix} steps settle {_span(whole, '.0%')} of the variance of the score, and "
        f"{_span(rest, '.0%')} of that of the audio after them.",
        f"Their states predict the number of events with a correlation of {states:.2f}, and the prompt alone with "
        f"{prompt:.2f}. Adding the states to the prompt changes that by {_span(gain, '+.2f')}, so they "
        + (
            "know more than the prompt says." if gain["low"] > 0 else "are not shown to know more than the prompt says."
        ),
    ]


def _span(figure: Mapping[str, float], form: str) -> str:
    return f"{figure['value']:{form}} ({figure['low']:{form}} to {figure['high']:{form}})"
