"""A prompt's events, in the order in which they should be heard."""

from dataclasses import dataclass
from itertools import groupby
from typing import Literal

from plancritic.text.phrases import Phrase, cut_at_then, cut_phrases

# What parts a prompt into turns: for music, words such as "then"; for sounds, any word or mark of order; or commas too.
Reading = Literal["music", "sounds", "lists"]
_IN_TURN = {"first", "next", "before", "after", "earlier"}


@dataclass(frozen=True)
class Event:
    """A phrase of the prompt. Events that share a `turn` sound at once; turns count from 0."""

    text: str
    turn: int


def split_events(prompt: str) -> list[Event]:
    """The events asked for, earliest first. "No thunder" asks for none."""
    phrases = cut_phrases(prompt) or [Phrase(prompt.strip(), set())]
    _spread_together(phrases)
    turns: list[list[str]] = []
    current, listing, pending = -1, False, ""
    previous: set[str] = set()
    for phrase in phrases:
        links = phrase.links
        if "absent" in links or ("absent" in previous and links == {"and"}):
            previous = {"absent"}
            continue
        if pending and links == {"comma"}:
            links, pending = {pending}, ""
        opens_clause = not turns or bool(links & {"stop", "next"}) or {"and", "comma"} <= links
        if turns and _sounds_along(links, listing):
            turns[current].append(phrase.text)
        elif turns and ("earlier" in links or ("after" in links and not opens_clause)):
            # In "B before C but after A", A is placed by B.
            current -= current > 0 and "before" in previous and "and" in links
            turns.insert(current, [phrase.text])
        else:
            turns.append([phrase.text])
            current = len(turns) - 1
        # In "before B, A" and "while B, A", the word that places A stands ahead of B.
        if opens_clause:
            pending = "earlier" if "before" in links else "together" if "together" in links else ""
        listing, previous = links == {"comma"}, links
    return [Event(text, turn) for turn, texts in enumerate(turns) for text in texts]


def turn_texts(prompt: str, reading: Reading) -> list[str]:
    """A prompt for each turn. Only the built-in model takes a list, such as "jazz, piano, soft drums", as turns."""
    texts = []
    for stretch in [prompt] if reading == "lists" else cut_at_then(prompt):
        is_ordered = any(phrase.links & {*_IN_TURN, "stop"} for phrase in cut_phrases(stretch))
        turns = groupby(split_events(stretch), lambda event: event.turn)
        parts = [" while ".join(event.text for event in events) for _, events in turns]
        splits = reading == "lists" or (reading == "sounds" and is_ordered)
        texts += parts if splits and len(parts) > 1 else [stretch] * bool(parts)
    return texts if len(texts) > 1 else [prompt]


def events_due(prompt: str, start: float, stop: float, reading: Reading = "sounds") -> str:
    """The prompt for a stretch of a clip, from 0 to 1, of which each turn has an equal share."""
    turns = turn_texts(prompt, reading)
    share = 1 / len(turns)
    # A turn that is all but over must not begin again.
    least = 0.99 * min(share / 2, (stop - start) / 4)
    due = [text for turn, text in enumerate(turns) if min(stop, (turn + 1) * share) - max(start, turn * share) >= least]
    return prompt if len(due) == len(turns) else ", then ".join(due)


def _spread_together(phrases: list[Phrase]) -> None:
    """In "A, B and C at the same time", the last words hold for the whole list."""
    spreading = False
    for phrase in reversed(phrases):
        if spreading or "all together" in phrase.links:
            spreading = phrase.links <= {"comma", "and", "all together"}
            phrase.links.add("all together")


def _sounds_along(links: set[str], listing: bool) -> bool:
    # The "and" that closes a list, as in "A, B and C", brings the list's next turn.
    return not links & _IN_TURN and (bool(links & {"together", "all together"}) or (links == {"and"} and not listing))
