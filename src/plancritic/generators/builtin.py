"""The built-in generator: MusicGen's decoder at a small size, over the mel codec."""

from itertools import groupby

import torch
from torch import Tensor

from plancritic import builtin
from plancritic.audio.mel import MelSpectrogram
from plancritic.engine.backend import Backend
from plancritic.engine.linear import pack_layers
from plancritic.engine.sampling import Sampling
from plancritic.errors import PlancriticError
from plancritic.generators.delayed import DelayedGenerator
from plancritic.generators.interface import Window
from plancritic.generators.mel_codec import MELS_PER_FRAME, MelCodec
from plancritic.generators.musicgen_step import PackedDecoder
from plancritic.generators.scene import FRAMES, MOST_TURNS, SceneEncoder
from plancritic.generators.trunk import DecoderShape
from plancritic.text.events import split_events
from plancritic.text.sound_names import load_text_encoder, name_sounds

_ITERATIONS, _DRAFT_ITERATIONS = 16, 3
_ELSEWHERE = (
    "'plancritic sounds' lists what it knows. "
    "For other sounds, use --model facebook/audiogen-medium; for music, --model facebook/musicgen-small."
)


class BuiltinGenerator(DelayedGenerator):
    name = builtin.NAME
    sample_rate = MelSpectrogram.SAMPLE_RATE
    frame_rate = sample_rate / (MelSpectrogram.HOP * MELS_PER_FRAME)
    max_frames = FRAMES
    context_frames = 8
    channels = 1
    has_guidance = True
    reading = "lists"

    def __init__(self, backend: Backend) -> None:
        load_text_encoder()
        config = builtin.config()
        shape = DecoderShape(**config["decoder"])
        super().__init__(PackedDecoder(shape, builtin.weights("decoder").__getitem__, backend), config["delays"])
        # More would not stay in a CPU's cache.
        self.samples_at_once = 200_000 if backend.device.type == "cpu" else 4_000_000
        self.licence = config["licence"]
        self.sampling = Sampling(**config["sampling"])
        self._scene = SceneEncoder(len(builtin.sounds()), shape.width)
        self._scene.load_state_dict(builtin.weights("scene"))
        self.codec = MelCodec().to(backend.device)
        self.codec.load_state_dict(builtin.weights("codec"))
        pack_layers(self.codec.requires_grad_(False))

    def check(self, prompt: str) -> list[str]:
        turns = len(_turn_shares(prompt))
        if not turns:
            raise PlancriticError(f'The built-in model knows no sound in "{prompt}". {_ELSEWHERE}')
        if turns > MOST_TURNS:
            raise PlancriticError(
                f"The prompt has {turns} sounds in a row; the built-in model fits {MOST_TURNS} in a clip."
            )
        namings = {event.text: name_sounds(event.text) for event in split_events(prompt)}
        return [
            f'The built-in model does not know {"part of " if naming.shares.any() else ""}"{text}", '
            f"and leaves that out. {_ELSEWHERE}"
            for text, naming in namings.items()
            if naming.foreign
        ]

    def window_states(self, prompt: str, window: Window) -> Tensor:
        """Each turn is told its own frames, so those that are over need no leaving out."""
        shares = torch.stack(_turn_shares(prompt))
        spans = (
            (torch.linspace(0, window.span, len(shares) + 1) - window.offset).clamp(0, window.frames).unfold(0, 2, 1)
        )
        inside = spans[:, 1] > spans[:, 0]
        return self._scene(shares[inside], spans[inside])

    @torch.inference_mode()
    def encode(self, audio: Tensor) -> Tensor:
        return self.codec.encode(audio.to(self.backend.device))[0].cpu()

    @torch.inference_mode()
    def decode(self, codes: Tensor, draft: bool = False) -> Tensor:
        return self.codec.decode(codes.to(self.backend.device), _DRAFT_ITERATIONS if draft else _ITERATIONS)[
            :, None
        ].cpu()


def _turn_shares(prompt: str) -> list[Tensor]:
    """For each turn that names a known sound, each sound's share of it."""
    turns = groupby(split_events(prompt), lambda event: event.turn)
    totals = [torch.stack([name_sounds(event.text).shares for event in events]).sum(0) for _, events in turns]
    return [total / total.sum() for total in totals if total.any()]
