"""A user's own reward: any callable, or an object that scores a batch."""

import inspect
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from plancritic.errors import PlancriticError
from plancritic.fingerprint import fingerprint
from plancritic.plugins import can_call, made

# Takes the prompt, one clip's audio as in `Clip.audio`, and its sample rate.
Function = Callable[[str, np.ndarray, int], float]


class OwnReward:
    def __init__(self, part: Any, name: str) -> None:
        self._part = part = made(part, name, "reward") if isinstance(part, type) else part
        self._takes_batches = hasattr(part, "score")
        if not (can_call(part.score, 4) if self._takes_batches else can_call(part, 3)):
            raise PlancriticError(
                f"The reward '{name}' must be callable as (prompt, audio, sample_rate), "
                "or have a method score(prompt, audio, sample_rate, duration)."
            )
        self.name, self.fingerprint = name, fingerprint([_identity(part).encode()])

    def check(self, prompt: str) -> None:
        if hasattr(self._part, "check"):
            self._part.check(prompt)

    def score(self, prompt: str, audio: Tensor, sample_rate: int, duration: float) -> Tensor:
        # It gets a copy, so that it cannot change the clip.
        if self._takes_batches:
            values = self._part.score(prompt, audio.clone(), sample_rate, duration)
        else:
            values = [self._part(prompt, row.T.squeeze(1).numpy().copy(), sample_rate) for row in audio]
        try:
            return torch.tensor([float(value) for value in values]).view(len(audio))
        except (TypeError, ValueError, RuntimeError) as error:
            raise PlancriticError(f"The reward '{self.name}' must return one number for each clip.") from error


def _identity(part: Any) -> str:
    """Its source and its plain settings, so that an edited or retuned reward counts as another."""
    if stated := getattr(part, "fingerprint", None):
        return str(stated)
    if isinstance(part, partial):
        return _identity(part.func) + _plain([*part.args, *sorted(part.keywords.items())])
    code = part if inspect.isroutine(part) else type(part)
    cells = [cell.cell_contents for cell in getattr(part, "__closure__", None) or ()]
    source = getattr(code, "__qualname__", "")
    with suppress(OSError, TypeError):
        source = inspect.getsource(code)
    return source + _plain([*cells, *getattr(getattr(part, "__self__", part), "__dict__", {}).items()])


def _plain(value: Any) -> str:
    if isinstance(value, list | tuple):
        return f"({','.join(map(_plain, value))})"
    return repr(value) if isinstance(value, str | int | float) else ""
