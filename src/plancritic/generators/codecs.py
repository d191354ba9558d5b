"""EnCodec and DAC, from transformers, run a piece of a long clip at a time."""

import math
from collections.abc import Callable
from typing import Any, Protocol

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from plancritic.hub import Repository

# In frames. The margin is past the reach of either codec's convolutions, so the pieces join exactly.
_PIECE, _MARGIN = 500, 32


class Codec(Protocol):
    """Of mono audio, [B, 1, samples], and codes [B, K, T], on its own device."""

    sample_rate: int
    hop: int
    codebooks: int
    codebook_size: int
    context_frames: int

    def encode(self, audio: Tensor) -> Tensor: ...

    def decode(self, codes: Tensor) -> Tensor: ...


def _in_pieces(convolve: Callable[[Tensor], Tensor], x: Tensor, hop_in: int, hop_out: int) -> Tensor:
    frames, pieces = x.shape[-1] // hop_in, []
    for start in range(0, frames, _PIECE):
        first = max(start - _MARGIN, 0)
        piece = convolve(x[..., first * hop_in : (start + _PIECE + _MARGIN) * hop_in])
        pieces.append(piece[..., (start - first) * hop_out :][..., : _PIECE * hop_out])
    return torch.cat(pieces, -1)


def check_encodec(source: Repository, config: Any, prefix: str = "") -> None:
    supported = {"model_type": "encodec", "audio_channels": 1, "chunk_length_s": None, "norm_type": "weight_norm"}
    for setting, value in (supported | {"normalize": False}).items():
        source.require_setting(prefix + setting, getattr(config, setting), value)


class Encodec:
    context_frames = 100  # Its LSTM never quite forgets, but `listen` needs only a likeness.

    def __init__(self, model: Any) -> None:
        config, self._quantizer = model.config, model.quantizer
        self.sample_rate, self.hop = config.sampling_rate, math.prod(config.upsampling_ratios)
        self.codebooks, self.codebook_size = config.num_quantizers, config.codebook_size
        # The LSTMs and what lies between them run at the frame rate, on the whole clip.
        encoder, decoder = model.encoder.layers, model.decoder.layers
        self._down, self._into_latents = nn.Sequential(*encoder[:-3]), nn.Sequential(*encoder[-3:])
        self._from_latents, self._up = nn.Sequential(*decoder[:2]), nn.Sequential(*decoder[2:])

    def encode(self, audio: Tensor) -> Tensor:
        return self._quantizer.encode(self._into_latents(_in_pieces(self._down, audio, self.hop, 1))).transpose(0, 1)

    def decode(self, codes: Tensor) -> Tensor:
        return _in_pieces(self._up, self._from_latents(self._quantizer.decode(codes.transpose(0, 1))), 1, self.hop)


class Dac:
    context_frames = _MARGIN

    def __init__(self, model: Any) -> None:
        config, self._model = model.config, model
        self.sample_rate, self.hop = config.sampling_rate, math.prod(config.upsampling_ratios)
        self.codebooks, self.codebook_size = config.n_codebooks, config.codebook_size

    def encode(self, audio: Tensor) -> Tensor:
        return _in_pieces(lambda piece: self._model.encode(piece).audio_codes, audio, self.hop, 1)

    def decode(self, codes: Tensor) -> Tensor:
        audio = _in_pieces(self._model.decoder, self._model.quantizer.from_codes(codes)[0], 1, self.hop)
        return F.pad(audio, (0, codes.shape[-1] * self.hop - audio.shape[-1]))  # An odd stride drops a few samples.
