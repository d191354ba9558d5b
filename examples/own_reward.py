"""A reward of your own:

plancritic generate "rain falls" --reward "events + 0.5*examples/own_reward.py:brightness" -o rain.wav
"""

import numpy as np


def brightness(prompt: str, audio: np.ndarray, sample_rate: int) -> float:
    """The spectral centroid, from 0 to 1."""
    power = np.abs(np.fft.rfft(audio.reshape(len(audio), -1).mean(1))) ** 2
    return float(np.average(np.linspace(0, 1, len(power)), weights=power + 1e-12))
