"""`score()`: the reward for audio that already exists."""

import math
import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, overload

import torch

from plancritic.audio.files import read_audio
from plancritic.engine.backend import choose_device
from plancritic.errors import PlancriticError
from plancritic.files import Name, listed, user_path
from plancritic.options import check_avoided
from plancritic.rewards.find import AnyReward, find_reward
from plancritic.rewards.interface import Reward
from plancritic.rewards.sums import avoiding, first_embedding
from plancritic.rewards.timeline import HeardEvent, find_events
from plancritic.text.prompts import check_prompt


@dataclass(frozen=True)
class Scored:
    audio: str
    prompt: str
    reward: str
    score: float | None  # None if the reward gave no finite number
    events: list[HeardEvent]


@overload
def score(audio: Name, prompt: str, **options: Any) -> Scored: ...  # type: ignore[overload-overlap]
@overload
def score(audio: Iterable[Name], prompt: str, **options: Any) -> list[Scored]: ...
def score(  # type: ignore[misc]
    audio: Name | Iterable[Name],
    prompt: str,
    *,
    reward: AnyReward | None = None,
    avoid: str | Sequence[str] = (),
    device: str = "auto",
) -> Scored | list[Scored]:
    """A `Scored` for one audio file, or a list of them for several."""
    check_prompt(prompt)
    avoid = check_avoided(avoid)
    paths = [user_path(file) for file in listed(audio)]
    if missing := [path for path in paths if not path.exists()]:
        raise PlancriticError(f"There is no file {missing[0]}.")
    loaded = find_reward(reward, True, choose_device(str(device)))()
    loaded.check(prompt)
    results = [_score_file(avoiding(loaded, avoid), loaded.name, path, prompt) for path in paths]
    return results[0] if isinstance(audio, str | os.PathLike) else results


def _score_file(reward: Reward, name: str, path: Path, prompt: str) -> Scored:
    samples, rate = read_audio(path, None)
    audio, listener = torch.from_numpy(samples.T), first_embedding(reward)
    value = float(reward.score(prompt, audio[None], rate, len(samples) / rate))
    events = find_events(listener, prompt, audio, rate) if listener else []
    return Scored(str(path), prompt, name, value if math.isfinite(value) else None, events)
