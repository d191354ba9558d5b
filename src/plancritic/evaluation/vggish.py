"""VGGish as FAD uses it: no last ReLU, PCA or quantising. Its weights have torchvggish's names."""

from functools import cache

import torch
from torch import Tensor, nn

_SAMPLE_RATE, _WINDOW, _HOP, _FFT = 16_000, 400, 160, 512
_BANDS, _LOWEST_HERTZ, _HIGHEST_HERTZ = 64, 125.0, 7500.0
_PATCH_MELS = 96
_PATCHES_AT_ONCE = 16
_STAGES = [(64,), (128,), (256, 256), (512, 512)]


class VGGish(nn.Module):
    sample_rate = _SAMPLE_RATE

    def __init__(self) -> None:
        super().__init__()
        self.features, inputs = nn.Sequential(), 1
        for stage in _STAGES:
            for outputs in stage:
                self.features.extend([nn.Conv2d(inputs, outputs, 3, padding=1), nn.ReLU(inplace=True)])
                inputs = outputs
            self.features.append(nn.MaxPool2d(2))
        cells = _PATCH_MELS * _BANDS // 4 ** len(_STAGES)
        self.embeddings = nn.Sequential(
            nn.Linear(cells * inputs, 4096), nn.ReLU(), nn.Linear(4096, 4096), nn.ReLU(), nn.Linear(4096, 128)
        )

    def forward(self, wave: Tensor) -> tuple[Tensor, None]:
        """[samples] on the CPU -> [patches, 128], and no logits. A last, partial patch is dropped."""
        patches = wave.unfold(0, (_PATCH_MELS - 1) * _HOP + _WINDOW, _PATCH_MELS * _HOP)
        return torch.cat([self._embed(batch) for batch in patches.split(_PATCHES_AT_ONCE)]), None

    def _embed(self, patches: Tensor) -> Tensor:
        maps = self.features(_log_mel(patches)[:, None].to(next(self.parameters())))
        # The weights come from TensorFlow, which keeps channels last.
        return self.embeddings(maps.permute(0, 2, 3, 1).flatten(1))


def _log_mel(waves: Tensor) -> Tensor:
    frames = waves.unfold(1, _WINDOW, _HOP) * torch.hann_window(_WINDOW, dtype=torch.float64)
    return (torch.fft.rfft(frames, _FFT).abs() @ _triangles() + 0.01).log()


@cache
def _triangles() -> Tensor:
    """[bins, bands]. Their sides are straight in mels, not in hertz as most libraries' are."""
    bins = _htk_mel(torch.fft.rfftfreq(_FFT, 1 / _SAMPLE_RATE, dtype=torch.float64))
    lowest, highest = _htk_mel(torch.tensor([_LOWEST_HERTZ, _HIGHEST_HERTZ], dtype=torch.float64))
    places = (bins - lowest) / (highest - lowest) * (_BANDS + 1)
    return (1 - (places[:, None] - torch.arange(1, _BANDS + 1)).abs()).clamp(min=0)


def _htk_mel(hertz: Tensor) -> Tensor:
    return 1127 * (hertz / 700).log1p()
