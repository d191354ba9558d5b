"""Normalisation by one gain for the whole clip, so that nothing is compressed or clipped."""

from collections.abc import Sequence

import numpy as np

TARGET_LUFS = -16.0
CEILING = 10 ** (-1 / 20)  # -1 dBFS
_BLOCK_SECONDS = 0.4
_SILENCE = 1e-4


def normalise(audio: np.ndarray, sample_rate: int, method: str) -> np.ndarray:
    """`peak` puts the peak at the ceiling; `loudness` aims for the target, short of the ceiling."""
    peak = float(np.abs(audio).max())
    if method == "none" or peak < _SILENCE:
        return audio
    gain = CEILING / peak
    if method == "loudness":
        gain *= min(1.0, 10 ** ((TARGET_LUFS - _loudness(audio * gain, sample_rate)) / 20))
    return audio * np.float32(gain)


def level_pair(clips: Sequence[np.ndarray], sample_rate: int) -> list[np.ndarray]:
    """All at one loudness: the target's, or that of the clip which the ceiling holds lowest."""
    clips = [normalise(clip, sample_rate, "loudness") for clip in clips]
    levels = np.array([_loudness(clip, sample_rate) for clip in clips])
    levels[~np.isfinite(levels)] = TARGET_LUFS  # Silence has none.
    return [clip * np.float32(10 ** ((levels.min() - level) / 20)) for clip, level in zip(clips, levels, strict=True)]


def _loudness(audio: np.ndarray, sample_rate: int) -> float:
    import pyloudnorm

    meter = pyloudnorm.Meter(sample_rate, block_size=min(_BLOCK_SECONDS, (len(audio) - 1) / sample_rate))
    return float(meter.integrated_loudness(audio))
