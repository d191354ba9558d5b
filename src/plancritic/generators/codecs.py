"""EnCodec and DAC, from transformers, run a piece of a clip at a time."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import parametrize

from plancritic.generators.upsampler import upsampler
from plancritic.hub import Repository

# In frames. The margin is past the reach of either encoder's convolutions, so the pieces join exactly.
_PIECE, _ENCODER_MARGIN = 500, 32
_CPU_PIECE = 150  # A longer one would not stay in the processor's cache.


class Codec(ABC):
    """Of mono audio, [B, 1, samples], and codes [B, K, T], on its own device."""

    codebooks: int
    context_frames: int
    reach: int  # Given the decoder's memory, codes further off than so many frames do not change a sample.

    def __init__(self, model: Any) -> None:
        config = model.config
        self.sample_rate, self.hop = config.sampling_rate, math.prod(config.upsampling_ratios)
        self.codebook_size = config.codebook_size
        for layer in model.modules():
            if parametrize.is_parametrized(layer):  # Weight norm, which would be worked out at every call.
                parametrize.remove_parametrizations(layer, "weight")

    @abstractmethod
    def encode(self, audio: Tensor) -> Tensor: ...

    def decode(self, codes: Tensor) -> Tensor:
        return self.decode_from(codes, 0, None, 0)[0]

    def decode_from(self, codes: Tensor, first: int, memory: Tensor | None, later: int) -> tuple[Tensor, Tensor]:
        """Audio from frame `first`, given the memory [B, ...] there; and the memory at a `later` frame."""
        features, memory = self._features(codes, first, memory, later)
        piece = _CPU_PIECE if features.is_cpu else _PIECE
        groups = features.split(max(piece * (1 if features.is_cpu else 4) // features.shape[-1], 1))
        audio = torch.cat([_in_pieces(self._upsample, group, 1, self.hop, piece, self.reach) for group in groups])
        return F.pad(audio, (0, features.shape[-1] * self.hop - audio.shape[-1])), memory  # An odd stride drops a few.

    @abstractmethod
    def _features(self, codes: Tensor, first: int, memory: Tensor | None, later: int) -> tuple[Tensor, Tensor]:
        """The part of `decode_from` that runs at the frame rate."""

    @abstractmethod
    def _upsample(self, features: Tensor) -> Tensor: ...


def _in_pieces(
    convolve: Callable[[Tensor], Tensor], x: Tensor, hop_in: int, hop_out: int, size: int, margin: int
) -> Tensor:
    frames, pieces = x.shape[-1] // hop_in, []
    for start in range(0, frames, size):
        first = max(start - margin, 0)
        piece = convolve(x[..., first * hop_in : (start + size + margin) * hop_in])
        pieces.append(piece[..., (start - first) * hop_out :][..., : size * hop_out])
    return torch.cat(pieces, -1)


def check_encodec(source: Repository, config: Any, prefix: str = "") -> None:
    supported = {"model_type": "encodec", "audio_channels": 1, "chunk_length_s": None, "norm_type": "weight_norm"}
    for setting, value in (supported | {"normalize": False}).items():
        source.require_setting(prefix + setting, getattr(config, setting), value)


class Encodec(Codec):
    """Its memory is its LSTM's two states."""

    context_frames = 100  # The LSTM never quite forgets.

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self._quantizer, self.codebooks = model.quantizer, model.config.num_quantizers
        self.reach = model.config.kernel_size + 1  # The first convolution's, and two for all the later ones.
        encoder, decoder = model.encoder.layers, model.decoder.layers
        self._down, self._into_latents = nn.Sequential(*encoder[:-3]), nn.Sequential(*encoder[-3:])
        self._widen, self._lstm, self._up = decoder[0], decoder[1].lstm, upsampler(decoder[2:])

    def encode(self, audio: Tensor) -> Tensor:
        latents = self._into_latents(_in_pieces(self._down, audio, self.hop, 1, _PIECE, _ENCODER_MARGIN))
        return self._quantizer.encode(latents).transpose(0, 1)

    def _features(self, codes: Tensor, first: int, memory: Tensor | None, later: int) -> tuple[Tensor, Tensor]:
        start = max(first - self.reach, 0)
        x = self._widen(self._quantizer.decode(codes[..., start:].transpose(0, 1)))[..., first - start :]
        if memory is None:
            memory = x.new_zeros(len(x), 2, self._lstm.num_layers, self._lstm.hidden_size)
        x, state, outputs = x.permute(2, 0, 1), tuple(memory.movedim(0, 2).contiguous()), []
        if later > first:
            output, state = self._lstm(x[: later - first], state)
            outputs.append(output)
        outputs.append(self._lstm(x[later - first :], state)[0])
        return (x + torch.cat(outputs)).permute(1, 2, 0), torch.stack(state).movedim(2, 0)

    def _upsample(self, features: Tensor) -> Tensor:
        return self._up(features)


class Dac(Codec):
    context_frames = reach = 16

    def __init__(self, model: Any) -> None:
        super().__init__(model)
        self._model, self.codebooks = model, model.config.n_codebooks

    def encode(self, audio: Tensor) -> Tensor:
        return _in_pieces(
            lambda piece: self._model.encode(piece).audio_codes, audio, self.hop, 1, _PIECE, _ENCODER_MARGIN
        )

    def _features(self, codes: Tensor, first: int, memory: Tensor | None, later: int) -> tuple[Tensor, Tensor]:
        return self._model.quantizer.from_codes(codes[..., first:])[0], codes.new_empty(len(codes), 0)

    def _upsample(self, features: Tensor) -> Tensor:
        return self._model.decoder(features)
