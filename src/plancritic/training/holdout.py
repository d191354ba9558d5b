"""Keeping prompts apart from training: by prompt, and by clip where several describe one."""

import random
from collections.abc import Iterable

from plancritic.fingerprint import prompt_key
from plancritic.text.columns import Caption


def hold_out(captions: Iterable[Caption], count: int, rng: random.Random) -> tuple[list[Caption], list[Caption]]:
    """The rest, and whole clips with at least `count` prompts between them. Both are shuffled, with no repeats."""
    clips: dict[object, list[Caption]] = {}
    for caption in distinct(captions):
        clips.setdefault(caption.clip or caption, []).append(caption)
    rest: list[Caption] = []
    held: list[Caption] = []
    for clip in rng.sample(list(clips.values()), len(clips)):
        (held if len(held) < count else rest).extend(clip)
    return rest, held


def distinct(captions: Iterable[Caption]) -> list[Caption]:
    """The first of each prompt. So a label that many clips share stays with one of them."""
    firsts: dict[int, Caption] = {}
    for caption in captions:
        firsts.setdefault(prompt_key(caption.prompt), caption)
    return list(firsts.values())
