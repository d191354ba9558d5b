"""`prompts()`: the captions that a critic is trained on, and a set held out from it."""

import itertools
import json
import os
import random
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from plancritic import builtin
from plancritic.errors import PlancriticError
from plancritic.files import Name, check_writable, listed, user_path, write_whole
from plancritic.fingerprint import prompt_key
from plancritic.options import SEEDS, check_number
from plancritic.terminal import progress_bar, say
from plancritic.text.columns import Caption
from plancritic.text.prompts import read_captions, read_prompts
from plancritic.training.grammar import Grammar
from plancritic.training.holdout import distinct, hold_out

MOST_PROMPTS = 200_000
MOST_EVENTS = 8
# Draws in a row that bring nothing new, after which a source counts as used up.
_GRAMMAR_PATIENCE, _LLM_PATIENCE = 300, 20


@dataclass(frozen=True)
class PromptSets:
    training: list[str]
    held_out: list[str]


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
    barred = [caption for path in listed(exclude) for caption in _read_excluded(path, column)]
    real = [caption for path in listed(captions) for caption in read_captions(path, column)]
    taken = {prompt_key(caption.prompt) for caption in barred}
    # A caption that is kept out takes the other captions of its clip with it.
    clips = {caption.clip for caption in barred + real if prompt_key(caption.prompt) in taken} - {None}
    real = distinct(
        caption for caption in real if caption.clip not in clips and prompt_key(caption.prompt) not in taken
    )
    taken |= {prompt_key(caption.prompt) for caption in real}
    # Each with the fields that its lines get.
    sources: list[tuple[dict[str, object], list[Caption]]] = [({"source": "captions"}, real)]
    interrupt = None
    if count:
        words = Grammar(grammar or _grammar_for(str(model)))
        write: Callable[[int], str | None] = partial(words.caption, rng=rng)
        patience = _GRAMMAR_PATIENCE
        if llm:
            from plancritic.training.llm import CaptionWriter

            phrases = read_prompts(seed_phrases) if seed_phrases else None
            write, patience = CaptionWriter(llm, llm_model, words, phrases, rng).caption, _LLM_PATIENCE
        written: dict[int, list[Caption]] = {number: [] for number, quota in enumerate(quotas, 1) if quota}
        try:
            with progress_bar(progress, "Writing") as show:
                _synthesise(written, write, quotas, patience, taken, show)
        except KeyboardInterrupt as caught:
            if not (llm and paths and any(written.values())):
                raise
            interrupt = caught  # An LLM's captions have cost time or money, so they are saved first.
        sources += [({"source": "llm" if llm else "grammar", "event_count": n}, part) for n, part in written.items()]
    sets: tuple[list[dict[str, Any]], ...] = ([], [])
    for fields, part in sources:
        for lines, chosen in zip(sets, hold_out(part, round(held_out * len(part)), rng), strict=True):
            lines += [{"prompt": caption.prompt, "clip": caption.clip} | fields for caption in chosen]
    if not sets[0]:
        advice = "The LLM wrote no usable caption" if llm and not sets[1] else "Raise --count or lower --held-out"
        raise PlancriticError(f"There are no prompts to train on. {advice}.")
    for lines in sets:
        rng.shuffle(lines)
    write_whole({path: b"".join(map(_line, lines)) for path, lines in zip(paths, sets, strict=False) if lines})
    if interrupt:
        say(f"Stopped. The {sum(map(len, sets))} prompts so far are saved in {paths[0]} and beside it.")
        raise interrupt
    return PromptSets(*([line["prompt"] for line in lines] for lines in sets))


def _read_excluded(path: Name, column: str | None) -> list[Caption]:
    """`column` is meant for the caption files, and may or may not be in this one."""
    with suppress(PlancriticError):
        return read_captions(path, column)
    return read_captions(path)


def _output_paths(output: Name | None) -> list[Path]:
    if output is None:
        return []
    path = user_path(output)
    if path.suffix.lower() != ".jsonl":
        raise PlancriticError(f"Prompts are saved as JSON Lines, so {path} must end in .jsonl.")
    paths = [path, path.with_suffix(f".held-out{path.suffix}")]
    for existing in filter(os.path.lexists, paths):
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
    written: dict[int, list[Caption]],
    write: Callable[[int], str | None],
    quotas: Sequence[int],
    patience: int,
    taken: set[int],
    show: Callable[[float], None],
) -> None:
    """Fill `written`, by event count. The counts take turns, and where one runs out, the others make up the number."""
    misses, done = dict.fromkeys(written, 0), 0
    while done < sum(quotas) and misses:
        events = min(misses, key=lambda events: len(written[events]) / quotas[events - 1])
        misses[events] += 1
        if (prompt := write(events)) and (key := prompt_key(prompt)) not in taken:
            taken.add(key)
            written[events].append(Caption(prompt))
            misses[events], done = 0, done + 1
            show(done / sum(quotas))
        elif misses[events] == patience:
            del misses[events]
            say(f"Found only {len(written[events])} different captions with {events} event{'s' * (events > 1)}.")


def _line(fields: dict[str, Any]) -> bytes:
    return json.dumps({name: value for name, value in fields.items() if value is not None}).encode() + b"\n"
