"""Patterns of English: {a|b} stands for either, and bark~ for bark, barks, barking, is barking or barked."""

import random
import re

_DOUBLED = {"rev", "run", "hum", "pop", "tap", "rap", "sip", "yap", "yip", "clap", "drip", "drop", "plop", "snap"}
_DOUBLED |= {"cut", "chug", "scrub", "sob", "spin", "step", "jog", "hit", "let", "lap", "drum", "whir", "chop", "rip"}
_DOUBLED |= {"trot", "flap", "skid", "slam"}

# How often a verb takes each form: barks, bark, barking, is barking, barked.
Forms = tuple[float, float, float, float, float]


def expand(pattern: str, forms: Forms, rng: random.Random) -> str:
    chosen = re.sub(r"\{(.*?)\}", lambda match: rng.choice(match[1].split("|")), pattern)
    return re.sub(r"([\w-]+)~", lambda match: _inflect(match[1], forms, rng), chosen)


def _inflect(verb: str, forms: Forms, rng: random.Random) -> str:
    stem = verb + verb[-1] if verb in _DOUBLED else verb.removesuffix("e")
    third = re.sub(r"(?<=[^aeiou])y$", "ie", verb) + ("es" if re.search(r"(s|sh|ch|z|go|ho)$", verb) else "s")
    return rng.choices([third, verb, f"{stem}ing", f"is {stem}ing", f"{stem}ed"], forms)[0]
