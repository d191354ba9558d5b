"""An LLM behind an OpenAI-compatible endpoint. Its key is never stored or shown."""

import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, TypeVar
from urllib.parse import urlsplit

from plancritic.errors import PlancriticError
from plancritic.extras import import_extra

KEY_VARIABLE = "PLANCRITIC_LLM_KEY"
REQUESTS_AT_ONCE = 4
_RETRIES, _PATIENCE_SECONDS, _TRIES_FOR_A_COUNT = 6, 120, 3

# A small model can ramble for minutes.
_FIRST_TOKENS, _MOST_TOKENS = 200, 12_800
_OPENAI = "api.openai.com"

Reply = TypeVar("Reply")


class Chat:
    def __init__(self, url: str, model: str | None) -> None:
        self._openai = import_extra("openai", "llm", "--llm")
        self._host = _host(url)
        # OpenAI's own key goes to OpenAI alone.
        self._key = os.environ.get(KEY_VARIABLE, "")
        self._key = (self._key or os.environ.get("OPENAI_API_KEY", "") * (self._host == _OPENAI)).strip()
        if not (self._key.isascii() and self._key.isprintable()):
            raise PlancriticError(f"The key in {KEY_VARIABLE} has a character that no key has.")
        self._client = self._openai.OpenAI(
            base_url=url, api_key=self._key or "none", max_retries=_RETRIES, timeout=_PATIENCE_SECONDS
        )
        self._most_tokens = _FIRST_TOKENS
        self.model = model or self._only_model()

    def ask_count(self, messages: list[dict[str, Any]], subject: str) -> int:
        for _ in range(_TRIES_FOR_A_COUNT):
            if found := re.fullmatch(r"\D*(\d\d?)\D*", self.ask(messages)):
                return int(found[1])
        raise PlancriticError(f"The LLM gave no number of events for {subject} in {_TRIES_FOR_A_COUNT} tries.")

    def ask(self, messages: list[dict[str, Any]]) -> str:
        """The reply's whole lines; nothing, for a reply that is malformed."""
        # OpenAI's newer models refuse this field, and need none.
        cap = {} if self._host == _OPENAI else {"max_tokens": self._most_tokens}
        create = partial(self._client.chat.completions.create, model=self.model, messages=messages, **cap)
        try:
            choice = self._call(create).choices[0]
            text, was_cut = choice.message.content or "", choice.finish_reason == "length"
            if was_cut and (not text or text.count("<think>") > text.count("</think>")):
                self._most_tokens = min(2 * self._most_tokens, _MOST_TOKENS)  # It thinks before it answers.
                return ""
            lines = text.rpartition("</think>")[2].splitlines()[: -1 if was_cut else None]
            return "\n".join(line for line in lines if not (self._key and self._key in line))
        except (AttributeError, LookupError, TypeError, ValueError):
            return ""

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


def ask_all(ask: Callable[[Any], Reply], questions: Iterable[Any]) -> Iterator[Reply]:
    """The replies in order, a few at a time. Ctrl-C does not wait for those that are under way."""
    pool = ThreadPoolExecutor(REQUESTS_AT_ONCE)
    try:
        yield from pool.map(ask, questions)
    finally:
        pool.shutdown(wait=not isinstance(sys.exception(), KeyboardInterrupt), cancel_futures=True)


def _host(url: str) -> str:
    """The only part of the address that messages show: the rest may hold a secret."""
    try:
        parts = urlsplit(url)
        if parts.scheme in ("http", "https") and parts.hostname:
            return parts.hostname + (f":{parts.port}" if parts.port else "")
    except ValueError:
        pass
    raise PlancriticError("--llm must be the address of an OpenAI-compatible API, such as http://localhost:8080/v1.")
