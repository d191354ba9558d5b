"""A prompt's events, in the order in which they should be heard."""

from dataclasses import dataclass
from itertools import groupby

from plancritic.text.phrases import Phrase, cut_phrases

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


def turn_texts(prompt: str, lists_in_turn: bool = False) -> list[str]:
    """A prompt for each turn. Without a word such as "then", a list is one turn: "jazz, piano, soft drums"."""
    if not (lists_in_turn or any(phrase.links & _IN_TURN for phrase in cut_phrases(prompt))):
        return [prompt]
    turns = groupby(split_events(prompt), lambda event: event.turn)
    texts = [" while ".join(event.text for event in events) for _, events in turns]
    return texts if len(texts) > 1 else [prompt]


def events_due(prompt: str, start: float, stop: float) -> str:
    """The prompt for a stretch of a clip, from 0 to 1, of which each turn has an equal share."""
    turns = turn_texts(prompt)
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
