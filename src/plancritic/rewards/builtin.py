"""The built-in text-audio scorer."""

import torch
from torch import Tensor
from torch.nn import functional as F

from plancritic import builtin
from plancritic.audio.mel import MelSpectrogram
from plancritic.fingerprint import weights_fingerprint
from plancritic.rewards.interface import Windows
from plancritic.rewards.sound_tower import WINDOW_MELS, SoundTower
from plancritic.text.events import split_events
from plancritic.text.sound_names import load_text_encoder, name_sounds

_WINDOW_SAMPLES = WINDOW_MELS * MelSpectrogram.HOP
_FEWEST_SAMPLES = 2 * MelSpectrogram.HOP
_CPU_BATCH = 16  # More would not stay in the processor's cache.


class BuiltinScorer:
    """Two towers, as in CLAP, but each axis of their space is a known sound and the last is none.

    An embedding is the square root of a distribution over those, so it has unit length.
    """

    name = builtin.NAME
    sample_rate = MelSpectrogram.SAMPLE_RATE
    clip_windows = event_windows = Windows(_WINDOW_SAMPLES / sample_rate, 0.32)
    heard_above = 0.5

    def __init__(self, device: torch.device) -> None:
        load_text_encoder()
        tower = SoundTower(len(builtin.sounds()))
        tower.load_state_dict(weights := builtin.weights("scorer"))
        self.fingerprint = weights_fingerprint(weights)
        self._device, self._mel = device, MelSpectrogram().to(device)
        self._tower = tower.eval().to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def embed_text(self, text: str) -> Tensor:
        shares = sum(
            (name_sounds(event.text).shares for event in split_events(text)), torch.zeros(len(builtin.sounds()))
        )
        return F.normalize(F.pad(shares, (0, 1)).sqrt(), dim=0)

    @torch.inference_mode()
    def embed_audio(self, waves: Tensor) -> Tensor:
        # The tower pools over time, so a short window needs no padding, which would sound like a stop.
        waves = F.pad(waves.to(self._device), (0, max(_FEWEST_SAMPLES - waves.shape[1], 0)))
        batches = waves.split(_CPU_BATCH if waves.is_cpu else len(waves))
        return torch.cat([self._tower(self._mel(batch)) for batch in batches]).softmax(-1).sqrt().cpu()
