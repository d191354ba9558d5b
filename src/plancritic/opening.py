"""What a continued clip goes on from: an earlier take's codes, or those of an audio file."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from plancritic.audio.files import read_audio
from plancritic.audio.resample import resample
from plancritic.clip import Clip, Take, read_take
from plancritic.critics.setup import model_fingerprint
from plancritic.errors import PlancriticError
from plancritic.files import Name, user_path
from plancritic.generators.interface import Encodes, Generator, Resumes, samples_per_frame
from plancritic.limits import LONGEST_SECONDS


@dataclass(frozen=True)
class Opening:
    codes: Tensor  # [K, T]
    prompt: str | None  # that it was made for


def read_opening(source: Name | Clip, generator: Generator) -> Opening:
    if not isinstance(generator, Resumes):
        raise PlancriticError(f"The model '{generator.name}' cannot continue a clip.")
    if take := read_take(source):
        return _of_take(take, generator)
    assert not isinstance(source, Clip)
    return Opening(encode_file(user_path(source), generator), None)


def _of_take(take: Take, generator: Generator) -> Opening:
    theirs = take.model_fingerprint
    if not (theirs == model_fingerprint(generator) if theirs else take.model == generator.name):
        raise PlancriticError(
            f"That take was made by the model '{take.model}', whose codes '{generator.name}' cannot go on from. "
            "Use that model, or continue the take's audio file."
        )
    return Opening(torch.from_numpy(take.codes.astype(np.int64)), take.prompt)


def encode_file(path: Path, generator: Generator, seconds: float = LONGEST_SECONDS) -> Tensor:
    if not isinstance(generator, Encodes):
        raise PlancriticError(f"The model '{generator.name}' cannot encode audio. Continue a clip's record instead.")
    samples, rate = read_audio(path, generator.channels)
    samples = resample(samples[: round(seconds * rate)], rate, generator.sample_rate)
    hop = samples_per_frame(generator)
    if len(samples) < hop:
        raise PlancriticError(f"{path} is shorter than one of the model's frames.")
    return generator.encode(torch.from_numpy(samples[: len(samples) // hop * hop].T.copy()))
