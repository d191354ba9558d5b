"""Audio files in and out."""

import io
import re
from pathlib import Path
from typing import BinaryIO

import numpy as np
import soundfile

from plancritic.audio.loudness import CEILING
from plancritic.errors import PlancriticError
from plancritic.files import reading
from plancritic.limits import LONGEST_SECONDS

FORMATS = ("wav", "flac", "ogg", "mp3")
_MP3_RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000)
# libsndfile's Vorbis encoder overflows the stack when it is handed a long clip at once.
_BLOCK = 1 << 16
_SHORT_DATA = re.compile(r"^data : (\d+) \(should be (\d+)\)", re.MULTILINE)
_UNSTATED_LENGTH = 0x7FFF0000


def check_format(file_format: str, sample_rate: int | None) -> None:
    if file_format not in FORMATS:
        raise PlancriticError(f"Unknown audio format '{file_format}'. Choose {', '.join(FORMATS)}.")
    if file_format == "mp3" and sample_rate not in (None, *_MP3_RATES):
        raise PlancriticError(f"mp3 has no {sample_rate} Hz. Its rates are {', '.join(map(str, _MP3_RATES))}.")


def encode(audio: np.ndarray, sample_rate: int, file_format: str) -> bytes:
    """A file's bytes, turned down by one gain if they would clip, as lossy formats overshoot."""
    check_format(file_format, sample_rate)
    if not np.isfinite(peak := float(np.abs(audio).max())):
        raise PlancriticError("The clip has samples that are not numbers, so it cannot be saved.")
    while True:
        audio = audio * (CEILING / peak) if peak > 1 else audio
        buffer, channels = io.BytesIO(), audio.size // len(audio)
        with soundfile.SoundFile(buffer, "w", sample_rate, channels, format=file_format) as file:
            for start in range(0, len(audio), _BLOCK):
                file.write(audio[start : start + _BLOCK])
        if not (peak := float(np.abs(soundfile.read(io.BytesIO(buffer.getvalue()))[0]).max())) > 1:
            return buffer.getvalue()


def read_audio(path: Path, channels: int | None = 1) -> tuple[np.ndarray, int]:
    """A file's samples as [samples, channels], and its rate.

    Of other channels than the file's, each is their mean. None keeps stereo, and makes all else mono.
    """
    if path.suffix.lower() == ".raw":
        raise PlancriticError(f"Cannot read {path} as audio: a raw file does not state its rate. Save it as wav.")
    try:
        with reading(path), path.open("rb") as stream, soundfile.SoundFile(stream) as file:
            if file.frames > LONGEST_SECONDS * file.samplerate:
                raise PlancriticError(f"{path} is longer than the limit of {LONGEST_SECONDS} s.")
            # An encoding that cannot seek, such as GSM, must be told how much to read.
            samples, rate = file.read(file.frames, "float32", always_2d=True), file.samplerate
            if _is_cut_short(file, len(samples), stream):
                raise PlancriticError(f"{path} is cut short, after {len(samples) / rate:.1f} s.")
    except soundfile.LibsndfileError as error:
        raise PlancriticError(f"Cannot read {path} as audio: {error.error_string}") from error
    if len(samples) < rate // 100 or not np.isfinite(samples).all():
        raise PlancriticError(
            f"{path} holds no usable audio: it is under 10 ms long, or has samples that are not numbers."
        )
    channels = channels or (2 if samples.shape[1] == 2 else 1)
    return samples if samples.shape[1] == channels else samples.mean(1, keepdims=True).repeat(channels, 1), rate


def _is_cut_short(file: soundfile.SoundFile, frames_read: int, stream: BinaryIO) -> bool:
    """libsndfile reads as much as there is, and at most logs the rest."""
    if file.format == "MP3":  # Without one of these headers its length is only a guess.
        stream.seek(0)
        return frames_read < 0.99 * file.frames and bool(re.search(b"Xing|Info", stream.read(4096)))
    if short := _SHORT_DATA.search(file.extra_info):
        return int(short[2]) < int(short[1]) < _UNSTATED_LENGTH  # A wav from a pipe states none.
    return "lacks an end-of-stream bit" in file.extra_info
