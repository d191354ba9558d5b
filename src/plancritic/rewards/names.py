"""The grammar of a `--reward`: terms of the form [WEIGHT*][KIND:]SOURCE, joined by + or -."""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from plancritic.errors import PlancriticError
from plancritic.plugins import is_code

KINDS = ("cosine", "events")
# Quotation marks keep a folder's + or - from parting it.
_JOINT = re.compile(r'(?:\s*\+\s*|\s+(?=-(?:\s|[\d.]+\s*\*)))(?=[^"]*(?:"[^"]*"[^"]*)*$)')
_TERM = re.compile(r'(-(?:\s+|(?=[\d.]+\s*\*)))?(?:(\d+\.?\d*(?:e-\d+)?|\.\d+)\s*\*\s*)?((?:[^*"]|"[^"]*")+)')


class Term(NamedTuple):
    """The source is a scorer or `module:name`. It or the kind may be empty."""

    weight: float
    kind: str
    source: str

    @property
    def is_code(self) -> bool:
        return not self.kind and is_code(self.source)


def parse_reward(name: str) -> list[Term]:
    if os.path.exists(os.path.expanduser((whole := _term(1, name)).source)):  # A folder's name may hold anything.
        return [whole]
    terms = []
    for text in _JOINT.split(name.strip()):
        if not (match := _TERM.fullmatch(text)):
            raise PlancriticError(f"Cannot read the reward '{name}'. Write a sum like '0.7*events + 0.3*cosine'.")
        terms.append(_term(float(match[2] or 1) * (-1 if match[1] else 1), match[3].replace('"', "")))
    return terms


def spell_reward(terms: Sequence[Term]) -> str:
    spelled = []
    for weight, kind, source in terms:
        text, stands_alone = ":".join(filter(None, [kind, source])), len(terms) == 1 and weight == 1
        text = f'"{text}"' if re.search(r"[+*]|\s-", text) and not stands_alone else text
        spelled.append(f"{weight:.12g}*" * (weight != 1) + text)
    return " + ".join(spelled)


def names_code(name: str) -> bool:
    return any(term.is_code for term in parse_reward(name))


def _term(weight: float, text: str) -> Term:
    kind, _, source = text.partition(":")
    return Term(weight, kind, source) if kind in KINDS else Term(weight, "", text)
