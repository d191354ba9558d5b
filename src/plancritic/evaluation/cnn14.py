"""PANNs' Cnn14, with its checkpoints' names. They hold its Fourier basis and mel filters as weights."""

from collections.abc import Mapping
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional as F

_SAMPLE_RATES = {512: 16_000, 1024: 32_000}  # by the length of the Fourier window
_MELS_A_SECOND, _BANDS, _CLASSES = 100, 64, 527
_CHANNELS = [1, 64, 128, 256, 512, 1024, 2048]
# One step of the last block stands for 32 mel frames, and depends on 126 more on each side.
_STEP_MELS, _MARGIN_STEPS = 32, 4
_STEPS_AT_ONCE = 64


class _Power(nn.Module):
    def __init__(self, window: int, hop: int) -> None:
        super().__init__()
        self.stft = nn.ModuleDict(
            {name: nn.Conv1d(1, window // 2 + 1, window, hop, bias=False) for name in ("conv_real", "conv_imag")}
        )

    def forward(self, wave: Tensor) -> Tensor:
        """[1, samples] -> [frames, bins]."""
        return (self.stft["conv_real"](wave).square() + self.stft["conv_imag"](wave).square()).T


class _Decibels(nn.Module):
    def __init__(self, window: int) -> None:
        super().__init__()
        self.melW = nn.Parameter(torch.empty(window // 2 + 1, _BANDS))

    def forward(self, power: Tensor) -> Tensor:
        return 10 * (power @ self.melW).clamp(min=1e-10).log10()


class _Block(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        self.conv1, self.bn1 = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs)
        self.conv2, self.bn2 = nn.Conv2d(outputs, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs)

    def forward(self, x: Tensor) -> Tensor:
        return self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_())).relu_()


class Cnn14(nn.Module):
    def __init__(self, window: int) -> None:
        super().__init__()
        self.sample_rate = _SAMPLE_RATES[window]
        self._window, self._hop = window, self.sample_rate // _MELS_A_SECOND
        self.spectrogram_extractor, self.logmel_extractor = _Power(window, self._hop), _Decibels(window)
        self.bn0 = nn.BatchNorm2d(_BANDS)
        self._blocks = [_Block(*widths) for widths in pairwise(_CHANNELS)]
        for number, block in enumerate(self._blocks, 1):
            self.add_module(f"conv_block{number}", block)
        self.fc1, self.fc_audioset = nn.Linear(_CHANNELS[-1], _CHANNELS[-1]), nn.Linear(_CHANNELS[-1], _CLASSES)

    @classmethod
    def suiting(cls, weights: Mapping[str, Tensor]) -> "Cnn14":
        """The 32 kHz network if these are its weights, and otherwise the 16 kHz one."""
        basis = weights.get("spectrogram_extractor.stft.conv_real.weight")
        return cls(1024 if basis is not None and basis.shape[-1:] == (1024,) else 512)

    def forward(self, wave: Tensor) -> tuple[Tensor, Tensor]:
        """[samples] -> the embedding [1, 2048] and logits [527]."""
        count = (len(wave) // self._hop + 1) // _STEP_MELS
        centred = F.pad(wave[None].to(self.fc1.weight), (self._window // 2,) * 2, mode="reflect")
        steps = torch.cat([self._steps(centred, first) for first in range(0, count, _STEPS_AT_ONCE)])
        embedding = self.fc1(steps.amax(0) + steps.mean(0)).relu()
        return embedding[None], self.fc_audioset(embedding)

    def _steps(self, centred: Tensor, first: int) -> Tensor:
        """[steps, 2048] from `first` on. The margins make a long clip's pieces equal to one pass over it."""
        start, stop = max(first - _MARGIN_STEPS, 0), first + _STEPS_AT_ONCE + _MARGIN_STEPS
        stride = _STEP_MELS * self._hop
        piece = centred[:, start * stride : stop * stride + self._window - self._hop]
        mels = self.logmel_extractor(self.spectrogram_extractor(piece))
        x = self.bn0(mels[:, :, None, None]).reshape(1, 1, -1, _BANDS)
        for block in self._blocks[:-1]:
            x = F.avg_pool2d(block(x), 2)
        return self._blocks[-1](x)[0].mean(2).T[first - start :][:_STEPS_AT_ONCE]
