"""Decodes growing candidates for `listen`, each frame about once."""

import torch
from torch import Tensor

from plancritic.generators.codecs import Codec

_ROWS_AT_ONCE = 32


def apart(codes: Tensor, channels: int) -> Tensor:
    """Stereo interleaves the two channels' codebooks. A mono codec takes them as rows, [rows * channels, K, T]."""
    return codes.unflatten(1, (-1, channels)).transpose(1, 2).flatten(0, 1)


class CodecStream:
    """An `AudioStream`. It keeps the audio that later codes cannot change, and the codec's memory near its end."""

    def __init__(self, codec: Codec, channels: int, device: torch.device) -> None:
        self._codec, self._channels, self._device = codec, channels, device
        self._start = self._settled = 0  # the frames that the kept audio spans
        self._kept: tuple[Tensor, Tensor] | None = None

    @torch.inference_mode()
    def audio(self, codes: Tensor, since: int) -> Tensor:
        codec, hop, rows = self._codec, self._codec.hop, len(codes)
        settled = max(codes.shape[-1] - codec.reach, 0)
        first, later = (max(frame - codec.reach, 0) for frame in (self._settled, settled))
        groups = apart(codes, self._channels).to(self._device).split(_ROWS_AT_ONCE)
        memories = self._kept[1].flatten(0, 1).split(_ROWS_AT_ONCE) if self._kept else [None] * len(groups)
        parts = [codec.decode_from(group, first, memory, later) for group, memory in zip(groups, memories, strict=True)]
        audio = torch.cat([own[..., (self._settled - first) * hop :].cpu() for own, _ in parts])
        audio = torch.cat([*(self._kept or ())[:1], audio.view(rows, self._channels, -1)], -1)
        start, memory = min(since, settled), torch.cat([own for _, own in parts]).unflatten(0, (rows, -1))
        audio = audio[..., (start - self._start) * hop :]
        self._start, self._settled, self._kept = start, settled, (audio[..., : (settled - start) * hop], memory)
        return audio[..., (since - start) * hop :]

    def select(self, parents: Tensor) -> None:
        if self._kept:
            self._kept = self._kept[0][parents], self._kept[1][parents]
