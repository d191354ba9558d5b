"""Captions from an LLM behind an OpenAI-compatible endpoint, around seed phrases, as in the paper's appendix A."""

import os
import random
import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar
from urllib.parse import urlsplit

from plancritic.errors import PlancriticError
from plancritic.extras import import_extra
from plancritic.terminal import say
from plancritic.text.events import split_events
from plancritic.training.grammar import Grammar

KEY_VARIABLE = "PLANCRITIC_LLM_KEY"
_REQUESTS_AT_ONCE, _SCENES_A_REQUEST, _RETRIES, _PATIENCE_SECONDS = 4, 5, 6, 120
_INSTRUCTIONS = (
    "You write captions for short audio clips. Each line that you are given lists the sounds of one clip. "
    "For each line, write one plain English sentence that describes those sounds and no others, in a plausible "
    "order and setting. Vary the wording. Reply with the sentences alone, one on each line."
)
_LIST_MARK = re.compile(r"^(?:[-*•]|\d+[.):])\s+")
# A sentence of words: not a heading, markup, a list of seeds or a remark to the user.
_CAPTION = re.compile(r"(?!(?:I|I'm|Sorry|Sure|Here|Certainly)\b)[^\W\d_][\w ,.'’!()-]{6,300}")

Reply = TypeVar("Reply")


class CaptionWriter:
    def __init__(
        self, url: str, model: str | None, grammar: Grammar, phrases: Sequence[str] | None, rng: random.Random
    ) -> None:
        self._openai = import_extra("openai", "llm", "--llm")
        self._host = _host(url)
        # OpenAI's own key goes to OpenAI alone.
        self._key = os.environ.get(KEY_VARIABLE, "")
        self._key = (self._key or os.environ.get("OPENAI_API_KEY", "") * (self._host == "api.openai.com")).strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise PlancriticError(f"The key in {KEY_VARIABLE} has a character that no key has.")
        self._client = self._openai.OpenAI(
            base_url=url, api_key=self._key or "none", max_retries=_RETRIES, timeout=_PATIENCE_SECONDS
        )
        self._model = model or self._only_model()
        self._grammar, self._phrases, self._rng = grammar, phrases, rng
        self._by_events: dict[int, list[str]] = defaultdict(list)
        self._has_worked = self._has_failed = False

    def caption(self, events: int) -> str | None:
        """One with that many events, by the splitter's count; None if this round of replies held none."""
        if not self._by_events[events] and not self._has_failed:
            requests = [self._messages(events) for _ in range(_REQUESTS_AT_ONCE)]
            try:
                with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as pool:
                    for reply in pool.map(self._ask, requests):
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

    def _ask(self, messages: list[dict[str, str]]) -> str:
        """The reply's whole lines; nothing, for a reply that is malformed."""
        create = self._client.chat.completions.create
        try:
            choice = self._call(lambda: create(model=self._model, messages=messages)).choices[0]
            lines = choice.message.content.splitlines()
            return "\n".join(lines[:-1] if choice.finish_reason == "length" else lines)
        except (AttributeError, LookupError, TypeError, ValueError):
            return ""

    def _keep(self, reply: str) -> None:
        for line in reply.rpartition("</think>")[2].splitlines()[: 2 * _SCENES_A_REQUEST]:
            caption = _LIST_MARK.sub("", line.strip()).strip('"“”* ')
            if _CAPTION.fullmatch(caption.replace(";", ",")) and not (self._key and self._key in caption):
                self._by_events[len(split_events(caption))].append(caption)
                self._has_worked = True

    def _only_model(self) -> str:
        try:
            names = [model.id for model in self._call(self._client.models.list).data]
        except (AttributeError, TypeError, ValueError):
            names = []
        if len(names) != 1:
            raise PlancriticError(f"The LLM at {self._host} lists {len(names)} models. Name one with --llm-model.")
        return str(names[0])

    def _call(self, request: Callable[[], Reply]) -> Reply:
        """The client retries rate limits, server errors and timeouts. Its errors may quote the key: chain none."""
        try:
            return request()
        except self._openai.APIStatusError as error:
            problem = f"answered {error.status_code}"
            if error.status_code in (401, 403):
                problem += f": put its key in {KEY_VARIABLE}"
            elif error.status_code == 429:
                problem += f", too many requests, {_RETRIES + 1} times in a row"
            else:
                problem += f" ({(error.message.replace(self._key, '***') if self._key else error.message)[:200]})"
        except self._openai.APIConnectionError:
            problem = "cannot be reached"
        raise PlancriticError(f"The LLM at {self._host} {problem}.")


def _host(url: str) -> str:
    """The only part of the address that messages show: the rest may hold a secret."""
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname:
            return parts.hostname + (f":{parts.port}" if parts.port else "")
    except ValueError:
        pass
    raise PlancriticError("--llm must be the address of an OpenAI-compatible API, such as http://localhost:8080/v1.")
