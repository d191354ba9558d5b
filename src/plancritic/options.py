"""The options of `generate`, checked before anything heavy is loaded."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, TypeVar

from plancritic.errors import PlancriticError, naming
from plancritic.limits import LONGEST_SECONDS, SHORTEST_SECONDS
from plancritic.search.strategies import check_search
from plancritic.text.prompts import check_prompt

if TYPE_CHECKING:
    from plancritic.clip import Clip
    from plancritic.files import Name

Number = TypeVar("Number", int, float)

SEEDS = 2**32
MOST_TAKES = 1000
DURATION = 5.76
_MOST_AVOIDED = 100
_RANGES = {
    "budget": (int, 1, 10**7),
    "duration": (float, SHORTEST_SECONDS, LONGEST_SECONDS),
    "seed": (int, 0, SEEDS - 1),
    "takes": (int, 1, MOST_TAKES),
    "temperature": (float, 0, 100),
    "top_k": (int, 0, 10**6),
    "top_p": (float, 0, 1),
    "guidance": (float, 0, 100),
    "sample_rate": (int, 8000, 192_000),
}
_CHOICES = {"select": ("reward", "critic"), "normalize": ("loudness", "peak", "none")}


@dataclass(frozen=True)
class Options:
    """None stands for the model's own default. docs/generating.md describes each option."""

    search: str = "auto"
    budget: int | None = None
    select: str = "reward"
    duration: float | None = None
    seed: int | None = None
    takes: int = 1
    temperature: float | None = None
    top_k: int | None = None
    top_p: float | None = None
    guidance: float | None = None
    sample_rate: int | None = None
    normalize: str = "loudness"
    avoid: str | Sequence[str] = ()
    continue_from: "Name | Clip | None" = None

    def __post_init__(self) -> None:
        check_search(str(self.search))
        for name, (kind, least, most) in _RANGES.items():
            if (value := getattr(self, name)) is None and getattr(Options, name) is None:
                continue
            object.__setattr__(self, name, check_number(name, value, kind, least, most))
        object.__setattr__(self, "avoid", check_avoided(self.avoid))
        for name, choices in _CHOICES.items():
            check_choice(name, getattr(self, name), choices)


def check_avoided(avoid: str | Sequence[str] | None) -> tuple[str, ...]:
    texts = (avoid,) if isinstance(avoid, str) else tuple(avoid or ())
    if len(texts) > _MOST_AVOIDED:
        raise PlancriticError(f"avoid takes up to {_MOST_AVOIDED} texts, not {len(texts)}.")
    with naming("avoid"):
        for text in texts:
            check_prompt(text)
    return texts


def check_number(name: str, value: Any, kind: type[Number], least: float, most: float) -> Number:
    """The value as Python's own type: NumPy's numbers would not go into a record."""
    is_number = isinstance(value, Integral if kind is int else Real)
    if not (is_number and least <= value <= most):
        raise PlancriticError(
            f"{name} must be a {'whole ' * (kind is int)}number from {least} to {most}, not {value!r}."
        )
    return kind(value)


def check_choice(name: str, value: object, choices: Collection[str]) -> None:
    if value not in choices:
        raise PlancriticError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")


def check_unchanged(subject: str, earlier: Mapping[str, Any], now: Mapping[str, Any]) -> None:
    """Refuse to go on with a run under other settings."""
    changed = [
        f"other {name}" if name in ("prompts", "rollouts") else f"{name} {earlier.get(name)}, not {value}"
        for name, value in now.items()
        if earlier.get(name) != value
    ]
    if changed:
        raise PlancriticError(
            f"{subject} was begun with {'; '.join(changed)}. Repeat its settings, or choose another folder."
        )
