"""Captions with a given number of events, from the wordings in grammar.toml."""

import random
import re
import tomllib
from pathlib import Path

from plancritic.errors import PlancriticError
from plancritic.text.patterns import expand

_FORMS = (3, 0, 2, 0, 0)


class Grammar:
    def __init__(self, name: str) -> None:
        table = tomllib.loads(Path(__file__).with_name("grammar.toml").read_text(encoding="utf-8"))
        if name not in table:
            raise PlancriticError(f"Unknown grammar '{name}'. Choose {', '.join(table)}.")
        base = table.get(table[name].get("extends"), {"events": []})
        self._rules = base | table[name] | {"events": base["events"] + table[name]["events"]}

    def events(self, count: int, rng: random.Random) -> list[str]:
        """Phrases for `count` different sounds."""
        patterns = rng.sample(self._rules["events"], count)
        return [expand(pattern + self._rules["after_event"], _FORMS, rng) for pattern in patterns]

    def caption(self, count: int, rng: random.Random) -> str:
        return self.join(self.events(count, rng), rng)

    def object_captions(self, count: int, rng: random.Random) -> dict[str, list[str]]:
        """For each of ten objects, up to `count` different captions of it alone."""
        captions = {}
        for name in self._rules["objects"]:
            pattern = next(event for event in self._rules["events"] if re.search(rf"\b{name}\b", event))
            pattern += self._rules["after_event"] + self._rules["places"]
            drawn = (self.join([expand(pattern, _FORMS, rng)], rng) for _ in range(5 * count))
            captions[name] = list(dict.fromkeys(drawn))[:count]
        return captions

    def join(self, events: list[str], rng: random.Random) -> str:
        first, *rest = events
        frames = self._rules["frames"]
        opening, closing = rng.choice(frames if rest else frames[:1]).split("FIRST BETWEEN")
        link, ending = closing.split("LAST")
        middle = [part for event in rest[:-1] for part in (self._rules["joins"], event)]
        return expand("".join([opening, first, *middle, *([link, rest[-1]] if rest else []), ending]), _FORMS, rng)
