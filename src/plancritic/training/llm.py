"""Captions from an LLM behind an OpenAI-compatible endpoint, around seed phrases, as in the paper's appendix A."""

import random
import re
from collections import defaultdict
from collections.abc import Sequence

from plancritic.errors import PlancriticError
from plancritic.terminal import say
from plancritic.text.events import split_events
from plancritic.training.chat import REQUESTS_AT_ONCE, Chat, ask_all
from plancritic.training.grammar import Grammar

_SCENES_A_REQUEST = 5
_INSTRUCTIONS = (
    "You write captions for short audio clips. Each line that you are given lists the sounds of one clip. "
    "For each line, write one plain English sentence that describes those sounds and no others, in a plausible "
    "order and setting. Vary the wording. Reply with the sentences alone, one on each line."
)
_LIST_MARK = re.compile(r"^(?:[-*•]|\d+[.):])\s+")
# A sentence of words: not a heading, markup, a list of seeds or a remark to the user.
_CAPTION = re.compile(r"(?!(?:I|I'm|Sorry|Sure|Here|Certainly)\b)[^\W\d_][\w ,.'’!()-]{6,300}")


class CaptionWriter:
    def __init__(
        self, url: str, model: str | None, grammar: Grammar, phrases: Sequence[str] | None, rng: random.Random
    ) -> None:
        self._chat = Chat(url, model)
        self._grammar, self._phrases, self._rng = grammar, phrases, rng
        self._by_events: dict[int, list[str]] = defaultdict(list)
        self._has_worked = self._has_failed = False

    def caption(self, events: int) -> str | None:
        """One with that many events, by the splitter's count; None if this round of replies held none."""
        if not self._by_events[events] and not self._has_failed:
            requests = [self._messages(events) for _ in range(REQUESTS_AT_ONCE)]
            try:
                for reply in ask_all(self._chat.ask, requests):
                    self._keep(reply)
            except PlancriticError as error:
                if not self._has_worked:
                    raise
                say(f"{error} The captions so far are kept.")
                self._has_failed = True
        return self._by_events[events].pop() if self._by_events[events] else None

    def _messages(self, events: int) -> list[dict[str, str]]:
        """One worked example shows small models the form."""
        examples = [self._grammar.events(events, self._rng) for _ in range(_SCENES_A_REQUEST)]
        answers = [f"{self._grammar.join(example, self._rng).capitalize()}." for example in examples]
        scenes = [self._seeds(events) for _ in range(_SCENES_A_REQUEST)]
        return [
            {"role": "system", "content": _INSTRUCTIONS},
            {"role": "user", "content": "\n".join(map(" | ".join, examples))},
            {"role": "assistant", "content": "\n".join(answers)},
            {"role": "user", "content": "\n".join(map(" | ".join, scenes))},
        ]

    def _seeds(self, events: int) -> list[str]:
        if self._phrases:
            return self._rng.sample(self._phrases, min(events, len(self._phrases)))
        return self._grammar.events(events, self._rng)

    def _keep(self, reply: str) -> None:
        for line in reply.splitlines()[: 2 * _SCENES_A_REQUEST]:
            caption = _LIST_MARK.sub("", line.strip()).strip('"“”* ')
            if _CAPTION.fullmatch(caption.replace(";", ",")):
                self._by_events[len(split_events(caption))].append(caption)
                self._has_worked = True
