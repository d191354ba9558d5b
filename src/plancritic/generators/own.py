"""A user's own generator."""

from typing import Any

from plancritic.errors import PlancriticError
from plancritic.generators.interface import Generator
from plancritic.plugins import made, name_of


def own_generator(part: Any, name: str | None = None) -> Generator:
    """From an instance, or from a class or a function that makes one."""
    shown, is_maker = name or name_of(part), isinstance(part, type) or (callable(part) and not hasattr(part, "start"))
    generator = made(part, shown, "model") if is_maker else part
    if Generator not in type(generator).__mro__:
        raise PlancriticError(f"The model '{shown}' is no plancritic.Generator, and makes none.")
    if missing := [rate for rate in ("sample_rate", "frame_rate") if not hasattr(generator, rate)]:
        raise PlancriticError(f"The model '{shown}' has no {missing[0]}.")
    if round(generator.sample_rate / generator.frame_rate, 6) % 1:
        raise PlancriticError(f"The model '{shown}' must make a whole number of samples a frame.")
    if not type(generator).__module__.startswith("plancritic."):
        generator.name = shown  # What is stored must say that it is code, or it would be taken for a hub id.
    return generator
