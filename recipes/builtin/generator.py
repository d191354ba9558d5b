"""Trains the generator on the codec's tokens for mixed scenes."""

from pathlib import Path

import numpy as np
import torch
from codec import load_codec
from corpus import Corpus
from loop import descend, optimisers, restore, train
from scenes import Scenes, mix_scenes
from torch import Tensor, nn
from torch.nn import functional as F
from torch.nn.utils import parametrize

from plancritic.audio.mel import to_log
from plancritic.generators.delay import DelayPattern
from plancritic.generators.mel_codec import CODEBOOK_SIZE, CODEBOOKS, LATENT, MelCodec
from plancritic.generators.musicgen_network import Decoder
from plancritic.generators.scene import SceneEncoder
from plancritic.generators.trunk import DecoderShape

SHAPE = DecoderShape(width=192, layers=4, heads=4, ffn=768, codebooks=CODEBOOKS, codebook_size=CODEBOOK_SIZE)
# The finest codebooks are close to independent, so they share a step.
PATTERN = DelayPattern((0, 1, 2, 2, 3, 3, 3, 3), pad=CODEBOOK_SIZE)
_BATCH = 10
_CODEBOOK_WEIGHTS = torch.tensor([2.0, 1.5, 1.0, 1.0, 0.7, 0.6, 0.6, 0.6])
_LOOK_AHEAD = 6


class _FromCodebooks(nn.Module):
    """Adds a linear map of each code's vector to its row, so that close codes learn together."""

    features: Tensor

    def __init__(self, features: Tensor, scale: float) -> None:
        super().__init__()
        self.register_buffer("features", features)
        self.maps = nn.Parameter(torch.randn(CODEBOOKS, features.shape[-1], SHAPE.width) * scale)

    def forward(self, rows: Tensor) -> Tensor:
        return rows + (self.features @ self.maps).flatten(0, 1)


class Trainee(nn.Module):
    """The decoder and the scene encoder, with the parts that only training needs."""

    def __init__(self, codec: MelCodec, sounds: int) -> None:
        super().__init__()
        self.decoder, self.scene = Decoder(SHAPE), SceneEncoder(sounds, SHAPE.width)
        self.playing = nn.Linear(SHAPE.width, sounds)
        for weight in self.scene.parameters():
            nn.init.normal_(weight, std=0.7)
        for name, weight in self.decoder.named_parameters():
            if name.endswith(("out.weight", "down.weight", "heads.weight", "embedding.weight")):
                weight.data *= 0.05
            elif name.endswith("qkv.weight"):
                # With keys equal to queries, attention starts out on nearby, similar frames.
                weight.data[SHAPE.width : 2 * SHAPE.width] = weight.data[: SHAPE.width].mul_(1.7)
        unit = codec.codebooks / codec.codebooks.std((1, 2), keepdim=True)
        squares = unit.square().mean(2, keepdim=True)
        inputs = _FromCodebooks(F.pad(codec.codebooks / codec.codebooks[0].std(), (0, 0, 0, 1)), 0)
        inputs.maps.data += torch.randn(LATENT, SHAPE.width) * 0.7 / LATENT**0.5
        parametrize.register_parametrization(self.decoder.embedding, "weight", inputs)
        outputs = _FromCodebooks(torch.cat([unit * 0.25, squares - 1], 2), 0.005)
        parametrize.register_parametrization(self.decoder.heads, "weight", outputs)

    def forward(self, heard: Tensor, tokens: Tensor, scenes: Scenes, prompted: Tensor) -> tuple[Tensor, Tensor]:
        """Each codebook's loss on `tokens` given `heard`, and the loss on naming the sound to come."""
        text = self.scene(scenes.shares, scenes.spans) * prompted[:, None, None]
        states = self.decoder.states(heard, text, scenes.spans[..., 1] > 0)
        logits = self.decoder.heads(states).view(-1, CODEBOOK_SIZE)
        losses = F.cross_entropy(logits, tokens.mT.flatten(), ignore_index=PATTERN.pad, reduction="none")
        ahead = scenes.playing[:, _LOOK_AHEAD:]
        naming = -(self.playing(states[:, : ahead.shape[1]]).log_softmax(-1) * ahead).sum(-1)
        return losses.view(-1, CODEBOOKS).mean(0), (naming.mean(1) * prompted).mean()


def tokenise(codec: MelCodec, scenes: Scenes, blur: Tensor) -> tuple[Tensor, Tensor]:
    """The tokens to predict, after a blurred copy to read: a sampler's own past is never exact."""
    with torch.no_grad():
        latents = codec.latents(to_log(scenes.power))
        codes = codec.quantise(latents)
        slips = torch.rand(codes.shape) < blur[:, None, None] * torch.linspace(0, 1, CODEBOOKS)[:, None]
        heard = torch.where(slips, torch.randint_like(codes, CODEBOOK_SIZE), codes)
    return PATTERN.apply(heard), PATTERN.apply(codes)


def train_generator(work: Path, steps: int) -> None:
    corpus, codec = Corpus(work), load_codec(work)
    trainee = Trainee(codec, len(corpus.labels))
    group = optimisers(trainee, 4e-3, 0.04, lambda name: "blocks" in name)
    compiled = torch.compile(trainee, dynamic=False)

    def update(rng: np.random.Generator) -> dict[str, Tensor]:
        scenes = mix_scenes(corpus, rng, _BATCH)
        heard, tokens = tokenise(codec, scenes, torch.rand(_BATCH) * 0.2)
        losses, naming = compiled(heard, tokens, scenes, (torch.arange(_BATCH) > 0).float())
        descend((losses * _CODEBOOK_WEIGHTS).mean() + 0.1 * naming, group)
        return {"loss": losses.mean(), "first": losses[0], "last": losses[-1], "naming": naming}

    train(work / "generator.pt", steps, trainee, group, update)


def load_generator(work: Path, sounds: int) -> Trainee:
    """The trained generator, with its embedding and heads folded into plain matrices."""
    trainee = Trainee(load_codec(work), sounds)
    trainee.load_state_dict(restore(work / "generator.pt")["model"])
    for layer in (trainee.decoder.embedding, trainee.decoder.heads):
        parametrize.remove_parametrizations(layer, "weight")
    return trainee
