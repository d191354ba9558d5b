"""Draws training phrases from phrases.toml."""

import random
import re
import tomllib
from pathlib import Path

from plancritic.text.patterns import expand

_TABLE = tomllib.loads(Path(__file__).with_name("phrases.toml").read_text(encoding="utf-8"))
_FORMS = (5, 1, 3, 1, 0.3)


def _expand(patterns: list[str], rng: random.Random) -> str:
    pattern = rng.choices(patterns, [pattern.count("|") + 1 for pattern in patterns])[0]
    phrase = " ".join(expand(pattern, _FORMS, rng).split())
    article, rest = re.fullmatch(r"((?:a|an|the) )?(.*)", phrase).groups("")  # type: ignore[union-attr]
    if rng.random() < 0.12:
        rest = f"{rng.choice(_TABLE['decoration']['adjectives'])} {rest}"
    return rng.choice([article, article, ""]) + rest


def _name(label: str | None, labels: list[str], rng: random.Random) -> str:
    if label is not None:
        worded = label in _TABLE["sounds"] and rng.random() > 0.04
        return _expand(_TABLE["sounds"][label], rng) if worded else display_name(label)
    custom = [other.replace("_", " ") for other in labels if other not in _TABLE["sounds"]]
    missing = [patterns for other, patterns in _TABLE["sounds"].items() if other not in labels]
    while True:
        phrase = _expand(rng.choice(missing) if missing and rng.random() < 0.5 else _TABLE["other"]["phrases"], rng)
        if not any(words.lower() in phrase for words in custom):
            return phrase


def draw_phrase(labels: list[str], rng: random.Random) -> tuple[str, list[int]]:
    """A phrase and the indices of the sounds that it names; len(labels) stands for any other sound."""
    count = rng.choices([1, 2], [4, 1])[0]
    named = [len(labels) if rng.random() < 0.22 else rng.randrange(len(labels)) for _ in range(count)]
    decoration = _TABLE["decoration"]
    names = (_name([*labels, None][index], labels, rng) for index in named)
    before = rng.choice(decoration["before"]) if rng.random() < 0.12 else ""
    after = rng.choice(decoration["after"]) if rng.random() < 0.3 else ""
    phrase = f" {rng.choice(decoration['joins'])} ".join(names)
    return " ".join(f"{before} {phrase} {after}".split()), named


def display_name(label: str) -> str:
    """How the sound is listed to users."""
    return _TABLE["names"].get(label, label.replace("_", " "))
