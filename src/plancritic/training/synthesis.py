"""`prompts()`: the captions that a critic is trained on, and a set held out from it."""

import itertools
import json
import random
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from plancritic import builtin
from plancritic.errors import PlancriticError
from plancritic.files import Name, check_writable, user_path, write_whole
from plancritic.fingerprint import prompt_key
from plancritic.options import SEEDS, check_number
from plancritic.terminal import progress_bar, say
from plancritic.text.prompts import read_captions, read_prompts
from plancritic.training.grammar import Grammar

MOST_PROMPTS = 200_000
MOST_EVENTS = 8
# Draws in a row that bring nothing new, after which a source counts as used up.
_GRAMMAR_PATIENCE, _LLM_PATIENCE = 300, 20


@dataclass(frozen=True)
class PromptSets:
    training: list[str]
    held_out: list[str]


@dataclass(frozen=True)
class _Entry:
    prompt: str
    source: str
    clip: str | None = None
    event_count: int | None = None  # as asked of the grammar or the LLM


def prompts(
    output: Name | None = None,
    *,
    model: Name = builtin.NAME,
    count: int = 5000,
    events: Sequence[float] = (1, 1, 1, 1, 1),
    grammar: str | None = None,
    llm: str | None = None,
    llm_model: str | None = None,
    seed_phrases: Name | None = None,
    captions: Name | Iterable[Name] = (),
    column: str | None = None,
    exclude: Name | Iterable[Name] = (),
    held_out: float = 0.1,
    seed: int = 0,
    progress: bool = True,
) -> PromptSets:
    """Write `count` captions, add those of the `captions` files, and hold a share of each source out.

    With an `output` such as p.jsonl, the sets are saved there and in p.held-out.jsonl.
    """
    check_number("count", count, int, 0, MOST_PROMPTS)
    check_number("held_out", held_out, float, 0, 0.9)
    check_number("seed", seed, int, 0, SEEDS - 1)
    if not llm and (llm_model or seed_phrases):
        raise PlancriticError("--llm-model and --seed-phrases need --llm, the address of the server.")
    rng, quotas, paths = random.Random(seed), _quotas(count, events), _output_paths(output)
    taken = {prompt_key(prompt) for path in _listed(exclude) for prompt in read_prompts(path)}
    entries = [
        _Entry(caption.prompt, user_path(path).name, caption.clip)
        for path in _listed(captions)
        for caption in read_captions(path, column)
    ]
    # A caption that is kept out takes the other captions of its clip with it.
    banned = {entry.clip for entry in entries if entry.clip and prompt_key(entry.prompt) in taken}
    entries = [entry for entry in entries if entry.clip not in banned and prompt_key(entry.prompt) not in taken]
    taken |= {prompt_key(entry.prompt) for entry in entries}
    if count:
        words = Grammar(grammar or _grammar_for(str(model)))
        write: Callable[[int], str | None] = partial(words.caption, rng=rng)
        patience = _GRAMMAR_PATIENCE
        if llm:
            from plancritic.training.llm import CaptionWriter

            phrases = read_prompts(seed_phrases) if seed_phrases else None
            write, patience = CaptionWriter(llm, llm_model, words, phrases, rng).caption, _LLM_PATIENCE
        with progress_bar(progress, "Writing") as show:
            entries += _synthesise(write, "llm" if llm else "grammar", quotas, patience, taken, show)
    if not entries and count:
        raise PlancriticError("There was no usable caption among the replies. Check --llm and --llm-model.")
    if not entries:
        raise PlancriticError("There are no prompts: give a --count above 0, or --captions.")
    sets = _split(entries, held_out, rng)
    write_whole({path: b"".join(map(_line, part)) for path, part in zip(paths, sets, strict=False) if part})
    return PromptSets(*([entry.prompt for entry in part] for part in sets))


def _listed(paths: Name | Iterable[Name]) -> list[Name]:
    return list(paths) if isinstance(paths, Iterable) and not isinstance(paths, str) else [paths]


def _output_paths(output: Name | None) -> list[Path]:
    if output is None:
        return []
    path = user_path(output)
    if path.suffix.lower() != ".jsonl":
        raise PlancriticError(f"Prompts are saved as JSON Lines, so {path} must end in .jsonl.")
    paths = [path, path.with_suffix(f".held-out{path.suffix}")]
    for existing in filter(Path.exists, paths):
        raise PlancriticError(f"{existing} exists. Delete it, or choose another name.")
    check_writable(path.parent, path)
    return paths


def _quotas(count: int, shares: Sequence[float]) -> list[int]:
    """How many captions get 1, 2, 3... events."""
    for share in shares:
        check_number("Each share of events", share, float, 0, 10**6)
    if not sum(shares) or len(shares) > MOST_EVENTS:
        raise PlancriticError(f"events needs the shares of captions with 1, 2... up to {MOST_EVENTS} events, as 1,1,2.")
    edges = [round(count * total / sum(shares)) for total in itertools.accumulate(shares, initial=0)]
    return [high - low for low, high in itertools.pairwise(edges)]


def _grammar_for(model: str) -> str:
    if model == builtin.NAME:
        return "builtin"
    from plancritic.generators.find import makes_music

    return "music" if makes_music(model) else "sounds"


def _synthesise(
    write: Callable[[int], str | None],
    source: str,
    quotas: Sequence[int],
    patience: int,
    taken: set[int],
    show: Callable[[float], None],
) -> list[_Entry]:
    """Where the captions with few events run out, those with one more make up the number."""
    entries: list[_Entry] = []
    for events, target in enumerate(itertools.accumulate(quotas), 1):
        misses = 0
        while quotas[events - 1] and len(entries) < target and misses < patience:
            misses += 1
            if (caption := write(events)) and (key := prompt_key(caption)) not in taken:
                taken.add(key)
                entries.append(_Entry(caption, source, event_count=events))
                misses = 0
                show(len(entries) / sum(quotas))
        if misses:
            found = sum(entry.event_count == events for entry in entries)
            say(f"The {source} gave only {found} different, usable captions with {events} event{'s' * (events > 1)}.")
    return entries


def _split(entries: list[_Entry], share: float, rng: random.Random) -> tuple[list[_Entry], list[_Entry]]:
    """Whole clips are held out, in the same share from each source and event count."""
    groups: dict[object, list[_Entry]] = {}
    for entry in entries:
        groups.setdefault(entry.clip or prompt_key(entry.prompt), []).append(entry)
    shuffled = rng.sample(list(groups.values()), len(groups))
    left = Counter((group[0].source, group[0].event_count) for group in shuffled)
    wanted = {kind: round(share * size) for kind, size in left.items()}
    held: dict[int, _Entry] = {}
    for group in shuffled:
        if wanted[kind := (group[0].source, group[0].event_count)]:
            wanted[kind] -= 1
            held |= {prompt_key(entry.prompt): entry for entry in group}
    rest = {prompt_key(entry.prompt): entry for group in shuffled for entry in group}
    return [entry for key, entry in rest.items() if key not in held], rng.sample(list(held.values()), len(held))


def _line(entry: _Entry) -> bytes:
    return json.dumps({name: value for name, value in vars(entry).items() if value is not None}).encode() + b"\n"
