"""Any Python callable as a reward."""

import inspect
from collections.abc import Callable
from contextlib import suppress

import numpy as np
import torch
from torch import Tensor

from plancritic.errors import PlancriticError
from plancritic.fingerprint import fingerprint

# Takes the prompt, one clip's audio as in `Clip.audio`, and its sample rate.
Function = Callable[[str, np.ndarray, int], float]


class FunctionReward:
    def __init__(self, function: Function, name: str) -> None:
        try:
            with suppress(ValueError):  # Compiled functions may show no signature.
                inspect.signature(function).bind("", None, 0)
        except TypeError as error:
            raise PlancriticError(f"The reward '{name}' must be callable as (prompt, audio, sample_rate).") from error
        self._function, self.name = function, name
        self.fingerprint = name
        with suppress(OSError, TypeError):  # An edited function is another reward, where its source can be had.
            self.fingerprint = fingerprint([inspect.getsource(function).encode()])

    def check(self, prompt: str) -> None:
        pass

    def score(self, prompt: str, audio: Tensor, sample_rate: int, duration: float) -> Tensor:
        # A copy, so that a function that changes its input cannot change the clip.
        values = [self._function(prompt, row.T.squeeze(1).numpy().copy(), sample_rate) for row in audio]
        try:
            return torch.tensor([float(value) for value in values])
        except (TypeError, ValueError, RuntimeError) as error:
            raise PlancriticError(f"The reward '{self.name}' must return one number for a clip.") from error
