"""Leaves out the prompts that a model or its reward refuses."""

from collections.abc import Callable, Mapping, Sequence

from plancritic.errors import PlancriticError
from plancritic.terminal import say


def usable_prompts(
    prompts: Sequence[str], refuse: Callable[[Sequence[str]], Mapping[int, str]], least_share: float = 0
) -> list[str]:
    """`refuse` gives its reasons by index. Real captions often ask for more than a small model knows."""
    refusals = refuse(prompts)
    usable = [prompt for index, prompt in enumerate(prompts) if index not in refusals]
    first = next(iter(refusals.values()), "")
    if not usable or len(usable) < least_share * len(prompts):
        raise PlancriticError(f"{'Too few' if usable else 'None'} of the prompts can be used. {first}")
    if refusals:
        say(f"Left out {len(refusals)} of {len(prompts)} prompts. The first: {first}")
    return usable
