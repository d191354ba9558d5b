"""The prompts of a JSON or JSON Lines file."""

import io
import json
from collections.abc import Iterator
from typing import Any

from plancritic.errors import PlancriticError
from plancritic.text.columns import Caption, besides_prompt, prompt_places, unclear


def from_json(text: str, column: str | None, one_a_line: bool) -> Iterator[Caption]:
    parts = enumerate(io.StringIO(text, newline=None) if one_a_line else [text])
    for number, item in enumerate((_parse(part, above) for above, part in parts if part.strip()), 1):
        yield from _json_prompts(item, column, number)


def _parse(text: str, lines_above: int) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise PlancriticError(f"line {lines_above + error.lineno} is not JSON ({error.msg})") from error


def _has_prompt(item: Any, column: str | None) -> bool:
    return isinstance(item, dict) and bool(prompt_places(list(item), column))


def _json_prompts(item: Any, column: str | None, number: int) -> Iterator[Caption]:
    if isinstance(item, str) and item.strip():
        yield Caption(item, place=f"entry {number}")
    elif isinstance(item, list):
        for position, entry in enumerate(item, 1):
            yield from _json_prompts(entry, column, position)
    elif isinstance(item, dict) and item:
        names, values = list(item), list(item.values())
        lists = [place for place, value in enumerate(values) if value and isinstance(value, list)]
        # An object around the list of prompts may describe the set, and `column` then means the entries' key.
        own = [place for place in prompt_places(names, column) if names[place].strip().casefold() != "description"]
        if not own and (wrapped := [place for place in lists if _has_prompt(values[place][0], column)]):
            if len(wrapped) > 1:
                raise unclear(names)
            places = wrapped
        elif not (places := prompt_places(names, column)) or len({names[p].strip().casefold() for p in places}) < len(
            places
        ):
            raise unclear(names)
        outer = besides_prompt(names, values, f"entry {number}")
        for place in places:
            # The name beside a list of prompts is the list's own.
            settings = (
                outer.settings if isinstance(values[place], str) else [s for s in outer.settings if s[0] != "name"]
            )
            for inner in _json_prompts(values[place], column, number):
                merged = tuple((dict(settings) | dict(inner.settings)).items())
                yield inner._replace(clip=inner.clip or outer.clip, settings=merged)
    else:
        raise PlancriticError(f"entry {number} has no prompt")
