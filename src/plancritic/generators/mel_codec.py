"""The built-in model's codec: a residual-quantised autoencoder of mel spectrograms."""

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from plancritic.audio.mel import MelSpectrogram, to_log, to_power

CODEBOOKS = 8
CODEBOOK_SIZE = 256
LATENT = 32
MELS_PER_FRAME = 2
_WIDTH = 256
_FEATURES = MELS_PER_FRAME * MelSpectrogram.BANDS
_HINTS = 3


class _Block(nn.Module):
    """A ConvNeXt block over [B, T, width]."""

    def __init__(self, kernel: int) -> None:
        super().__init__()
        self.mix = nn.Conv2d(_WIDTH, _WIDTH, (1, kernel), padding=(0, kernel // 2), groups=_WIDTH)
        self.norm = nn.LayerNorm(_WIDTH)
        self.up = nn.Linear(_WIDTH, 2 * _WIDTH)
        self.down = nn.Linear(2 * _WIDTH, _WIDTH)

    def forward(self, x: Tensor) -> Tensor:
        # As an image of height 1 the tensor is channels-last, the fast layout, with no copy.
        mixed = self.mix(x.mT.unsqueeze(2)).squeeze(2).mT
        return x + self.down(F.gelu(self.up(self.norm(x + mixed))))


class _Texture(nn.Module):
    """Restores the grain and the sharp peaks that a mean spectrogram has lost."""

    def __init__(self) -> None:
        super().__init__()
        self.hints = nn.Linear(_WIDTH, _HINTS * _FEATURES)
        self.layers = nn.Sequential(
            nn.Conv2d(_HINTS + 1, 32, (6, 4), stride=2, padding=(2, 1)),
            nn.LeakyReLU(0.2, inplace=True),
            nn.Conv2d(32, 32, 3, padding=1),
            nn.LeakyReLU(0.2, inplace=True),
            nn.Conv2d(32, 4, 3, padding=1),
            nn.PixelShuffle(2),
        )

    def forward(self, states: Tensor, mean: Tensor, noise: Tensor) -> Tensor:
        spread, fine_spread, hint = self.hints(states).view(*mean.shape, _HINTS).unbind(-1)
        image = torch.stack([mean, spread * noise, noise, hint], -1).permute(0, 3, 1, 2)
        return mean + 0.2 * (self.layers(image).squeeze(1) + fine_spread * noise)


class MelCodec(nn.Module):
    """16 kHz mono audio as 8 codes of 8 bits, 50 times a second. Codes are [B, K, T]."""

    codebooks: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.mel = MelSpectrogram()
        self.encoder = nn.Sequential(nn.Linear(_FEATURES, _WIDTH), _Block(3), _Block(3), nn.Linear(_WIDTH, LATENT))
        self.register_buffer("codebooks", torch.zeros(CODEBOOKS, CODEBOOK_SIZE, LATENT))
        self.decoder = nn.Sequential(nn.Linear(LATENT, _WIDTH), *(_Block(5) for _ in range(4)))
        self.mean = nn.Linear(_WIDTH, _FEATURES)
        self.texture = _Texture()

    def encode(self, wave: Tensor) -> Tensor:
        return self.quantise(self.latents(to_log(self.mel(wave))))

    def decode(self, codes: Tensor, iterations: int) -> Tensor:
        """[B, samples]; `iterations` trades time for a closer match to the spectrogram."""
        shape = (1, codes.shape[-1] * MELS_PER_FRAME, MelSpectrogram.BANDS)
        noise = torch.randn(shape, generator=torch.Generator().manual_seed(0)).to(codes.device)
        _, level = self.levels(self.vectors(codes).sum(1), noise.expand(len(codes), -1, -1))
        return self.mel.invert(to_power(level), iterations)

    def latents(self, level: Tensor) -> Tensor:
        frames = level.shape[1] // MELS_PER_FRAME
        return self.encoder(level[:, : frames * MELS_PER_FRAME].reshape(len(level), frames, -1))

    def quantise(self, latents: Tensor) -> Tensor:
        codes = []
        for codebook in self.codebooks:
            codes.append(F.linear(latents, -2 * codebook, codebook.square().sum(1)).min(-1).indices)
            latents = latents - codebook[codes[-1]]
        return torch.stack(codes, 1)

    def vectors(self, codes: Tensor) -> Tensor:
        """Each code's vector, [B, K, T, LATENT]; their sum over K is the latent."""
        return self.codebooks[torch.arange(CODEBOOKS, device=codes.device)[:, None], codes]

    def mean_level(self, states: Tensor) -> Tensor:
        return self.mean(states).view(len(states), -1, MelSpectrogram.BANDS)

    def levels(self, latents: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
        """The mean log spectrogram, and one with texture drawn from `noise`."""
        states = self.decoder(latents)
        mean = self.mean_level(states)
        return mean, self.texture(states, mean, noise)
