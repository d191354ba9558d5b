"""A generator made of a pretrained text encoder, a decoder and a codec: MusicGen, AudioGen or Siren."""

from collections.abc import Sequence

import torch
from torch import Tensor

from plancritic.engine.sampling import Sampling
from plancritic.generators.codecs import Codec
from plancritic.generators.delayed import DelayedGenerator
from plancritic.generators.interface import Window
from plancritic.generators.stepping import Packed
from plancritic.generators.streaming import CodecStream, apart
from plancritic.hub import Repository
from plancritic.text.encoder import TextEncoder
from plancritic.text.events import Reading


class ComposedGenerator(DelayedGenerator):
    samples_at_once = 4_000_000  # An LSTM's weights are read once for all rows, and the rest runs in pieces.

    def __init__(
        self,
        source: Repository,
        text: TextEncoder,
        decoder: Packed,
        codec: Codec,
        *,
        delays: Sequence[int],
        max_frames: int,
        sampling: Sampling,
        reading: Reading,
        has_guidance: bool = True,
        channels: int = 1,
    ) -> None:
        super().__init__(decoder, delays)
        self._codebooks, size = decoder.shape.codebooks // channels, decoder.shape.codebook_size
        if self._codebooks > codec.codebooks or size != codec.codebook_size:
            raise source.error(
                f"needs {self._codebooks} codebooks of {size}, and its codec has {codec.codebooks} of "
                f"{codec.codebook_size}"
            )
        self._text, self._codec, self.channels, self.reading = text, codec, channels, reading
        self.name, self.licence, self.max_frames = source.name, source.licence, max_frames
        self.sampling, self.has_guidance, self.context_frames = sampling, has_guidance, codec.context_frames
        self.sample_rate, self.frame_rate = codec.sample_rate, codec.sample_rate / codec.hop

    def check(self, prompt: str) -> list[str]:
        self._text.ids(prompt)
        return []

    def window_states(self, prompt: str, window: Window) -> Tensor:
        return self._text.states(window.prompt(prompt, self.reading))

    @torch.inference_mode()
    def encode(self, audio: Tensor) -> Tensor:
        codes = self._codec.encode(audio[:, None].to(self.backend.device))[:, : self._codebooks]
        return codes.transpose(0, 1).flatten(0, 1).cpu()

    @torch.inference_mode()
    def decode(self, codes: Tensor, draft: bool = False) -> Tensor:
        mono = apart(codes, self.channels).to(self.backend.device)
        return self._codec.decode(mono).view(len(codes), self.channels, -1).cpu()

    def audio_stream(self) -> CodecStream:
        return CodecStream(self._codec, self.channels, self.backend.device)
