"""Mel spectrograms, and the way back from one to a waveform."""

import torch
from torch import Tensor, nn


def _slaney_mel_to_hertz(mel: Tensor) -> Tensor:
    return torch.where(mel < 15, mel * 200 / 3, 1000 * 6.4 ** ((mel - 15) / 27))


class _Banded(nn.Module):
    """x @ matrix, for a matrix that is zero away from its diagonal, as a few small dense products."""

    _BLOCKS = 8

    matrix: Tensor

    def __init__(self, matrix: Tensor) -> None:
        super().__init__()
        self.register_buffer("matrix", matrix, persistent=False)
        self._blocks = []
        for columns in torch.arange(matrix.shape[1]).chunk(self._BLOCKS):
            rows = matrix[:, columns].any(1).nonzero()
            self._blocks.append(tuple(slice(int(part[0]), int(part[-1]) + 1) for part in (rows, columns)))

    def forward(self, x: Tensor) -> Tensor:
        flat = x.flatten(0, -2)
        parts = [flat[:, rows] @ self.matrix[rows, columns] for rows, columns in self._blocks]
        return torch.cat(parts, 1).view(*x.shape[:-1], -1)


class MelSpectrogram(nn.Module):
    """The built-in model's view of audio: mean power in 128 Slaney bands, 100 times a second.

    White noise of variance v has power v in every band. Spectrograms are [..., time, band].
    """

    SAMPLE_RATE = 16_000
    FFT = 640
    HOP = 160
    BANDS = 128
    FLOOR = 1e-8  # -80 dB
    _NYQUIST_MEL = 45.2456

    window: Tensor

    def __init__(self) -> None:
        super().__init__()
        edges = _slaney_mel_to_hertz(torch.linspace(0, self._NYQUIST_MEL, self.BANDS + 2))
        bins = torch.linspace(0, self.SAMPLE_RATE / 2, self.FFT // 2 + 1)[:, None]
        rising, falling = (bins - edges[:-2]) / edges.diff()[:-1], (edges[2:] - bins) / edges.diff()[1:]
        triangles = torch.minimum(rising, falling).clamp(min=0)
        window = torch.hann_window(self.FFT)
        self.register_buffer("window", window / window.norm(), persistent=False)
        # Each bin is there twice, for its real and its imaginary part.
        self.to_bands = _Banded((triangles / triangles.sum(0)).repeat_interleave(2, 0))
        spread = triangles / triangles.sum(1, keepdim=True).clamp(min=1e-3)
        self.to_bins = _Banded(spread.T.repeat_interleave(2, 1))

    def forward(self, wave: Tensor) -> Tensor:
        """[B, samples] -> [B, samples // HOP, BANDS] of power."""
        return self.to_bands(self._analyse(wave).square())

    def invert(self, power: Tensor, iterations: int) -> Tensor:
        """A waveform with this spectrogram, by fast Griffin-Lim from a fixed noise.

        Each pass corrects the level of whole bands and leaves the detail within a band free,
        so that noisy sounds stay noise instead of turning metallic.
        """
        noise = torch.randn(1, power.shape[1] * self.HOP, generator=torch.Generator().manual_seed(0))
        wave = previous = noise.to(power.device)
        coverage = self._overlap_add(self.window.square().expand(1, power.shape[1], -1))
        for iteration in range(iterations):
            spectrum = self._analyse(torch.lerp(previous, wave, 1.9) if iteration > 1 else wave)
            gain = self.to_bins((power / (self.to_bands(spectrum.square()) + 1e-14)).sqrt_())
            previous, wave = wave, self._synthesise(gain.mul_(spectrum)).div_(coverage)
        return wave

    def _analyse(self, wave: Tensor) -> Tensor:
        margin = (self.FFT - self.HOP) // 2
        frames = nn.functional.pad(wave, (margin, margin)).unfold(-1, self.FFT, self.HOP)
        return torch.view_as_real(torch.fft.rfft(frames * self.window)).flatten(-2)

    def _synthesise(self, spectrum: Tensor) -> Tensor:
        return self._overlap_add(
            torch.fft.irfft(torch.view_as_complex(spectrum.unflatten(-1, (-1, 2)))).mul_(self.window)
        )

    def _overlap_add(self, frames: Tensor) -> Tensor:
        rows, count, overlap = *frames.shape[:2], self.FFT // self.HOP
        wave = frames.new_zeros(rows, count + overlap - 1, self.HOP)
        for shift, part in enumerate(frames.split(self.HOP, -1)):
            wave[:, shift : shift + count] += part
        margin = (self.FFT - self.HOP) // 2
        return wave.flatten(1)[:, margin:-margin]


def to_log(power: Tensor) -> Tensor:
    """Power on the scale that the networks read: -2 at the floor, one unit per 20 dB."""
    return (power + MelSpectrogram.FLOOR).log10() / 2 + 2


def to_power(level: Tensor) -> Tensor:
    """The inverse of `to_log`."""
    return (10 ** (2 * level - 4) - MelSpectrogram.FLOOR).clamp(min=0)
