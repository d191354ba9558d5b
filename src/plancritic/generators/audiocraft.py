"""AudioGen, and MusicGen with its fine-tunes, as audiocraft exports them."""

import os
import re
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from plancritic.checkpoint import Checkpoint, build_module
from plancritic.engine.backend import Backend
from plancritic.engine.sampling import Sampling
from plancritic.generators.audiocraft_settings import Settings
from plancritic.generators.codecs import Encodec, check_encodec
from plancritic.generators.composed import ComposedGenerator
from plancritic.generators.musicgen_network import weight_names
from plancritic.generators.musicgen_step import PackedDecoder
from plancritic.generators.trunk import DecoderShape
from plancritic.hub import Repository
from plancritic.text.encoder import T5_TOKENS, TextEncoder
from plancritic.weights import read_pickled

DECODER_FILE, _CODEC_FILE = "state_dict.bin", "compression_state_dict.bin"
_PROJECTION = [f"condition_provider.conditioners.description.output_proj.{part}" for part in ("weight", "bias")]
_BLOCK_PARTS = {
    "self_norm": "norm1.",
    "self_qkv": "self_attn.in_proj_",
    "self_out": "self_attn.out_proj.",
    "cross_norm": "norm_cross.",
    "cross_query": "cross_attention.in_proj_",
    "cross_kv": "cross_attention.in_proj_",
    "cross_out": "cross_attention.out_proj.",
    "ffn_norm": "norm2.",
    "ffn_up": "linear1.",
    "ffn_down": "linear2.",
}
_CODEC_RENAMES = {
    ".model.": ".layers.",
    "conv.conv.": "conv.",
    "convtr.convtr.": "conv.",
    "weight_g": "parametrizations.weight.original0",
    "weight_v": "parametrizations.weight.original1",
    "quantizer.vq.": "quantizer.",
    "_codebook": "codebook",
}


def is_whole(folder: Path) -> bool:
    return (folder / DECODER_FILE).exists() and (folder / _CODEC_FILE).exists()


def makes_music(source: Repository) -> bool:
    if source.name.startswith("facebook/audiogen-"):  # Known without 4 GB of downloads.
        return False
    with source.reading():
        return Settings(source, _read(source, DECODER_FILE)["xp.cfg"]).makes_music


def load_audiocraft(source: Repository, backend: Backend) -> ComposedGenerator:
    with source.reading():
        package = _read(source, DECODER_FILE)
        settings = Settings(source, package["xp.cfg"])
        settings.check_decoder()
        weights = _decoder_weights(package)
        shape, codec = settings.decoder_shape(), Encodec(_codec(source).to(backend.device))
        source.require_keys(
            weights, [*_PROJECTION, *(key for name in weight_names(shape) for key in _stored_keys(name, shape))]
        )
        text = _text_encoder(source, settings, [weights[key] for key in _PROJECTION], backend)
        decoder = PackedDecoder(shape, partial(_read_weight, weights, shape), backend)
        # The file is mapped anew when a critic wants its layers, or its gigabytes would stay in memory.
        decoder.read = lambda name: _read_weight(_decoder_weights(_read(source, DECODER_FILE)), shape, name)
        return ComposedGenerator(
            source,
            text,
            decoder,
            codec,
            delays=settings.delays(),
            max_frames=int(settings.get("dataset.segment_duration") * codec.sample_rate / codec.hop),
            sampling=Sampling(),
            reading="music" if settings.makes_music else "sounds",
            channels=2 if settings.get("interleave_stereo_codebooks.use", False) else 1,
        )


def _read(source: Repository, file: str) -> dict[str, Any]:
    if not source.has(file):
        raise source.error(f"has no {file}")
    source.fetch(file)
    return dict(read_pickled(source.folder / file))


def _decoder_weights(package: Mapping[str, Any]) -> dict[str, Tensor]:
    # torch's own attention, if it was used, lies one module deeper.
    return {key.replace(".mha.", "."): weight for key, weight in package["best_state"].items()}


def _stored_keys(name: str, shape: DecoderShape) -> list[str]:
    """The checkpoint's tensors that, stacked, hold one of `Decoder`'s."""
    match name.split("."):
        case ["blocks", layer, part, kind]:
            return [f"transformer.layers.{layer}.{_BLOCK_PARTS[part]}{kind}"]
        case ["norm", kind]:
            return [f"out_norm.{kind}"]
        case _:
            table = "emb" if name.startswith("embedding") else "linears"
            return [f"{table}.{codebook}.weight" for codebook in range(shape.codebooks)]


def _read_weight(weights: Mapping[str, Tensor], shape: DecoderShape, name: str) -> Tensor:
    rows = {"cross_query": slice(shape.width), "cross_kv": slice(shape.width, None)}.get(
        name.split(".")[-2], slice(None)
    )
    return torch.cat([weights[key][rows] for key in _stored_keys(name, shape)])


def _text_encoder(source: Repository, settings: Settings, projection: list[Tensor], backend: Backend) -> TextEncoder:
    from transformers import T5Config, T5EncoderModel

    name = settings.get("conditioners.description.t5.name")
    name = f"google-t5/{name}" if re.fullmatch(r"t5-\w+", name) and not os.path.isdir(name) else name
    t5 = Checkpoint(source.part("text_encoder", name), "text encoder").require("t5")
    config = t5.config_as(T5Config)
    t5.require_setting("d_model", config.d_model, projection[0].shape[1])
    model = t5.module(T5EncoderModel, config, skip=("decoder.", "lm_head."))
    return TextEncoder(t5.tokenizer(), model, T5_TOKENS, backend.device, projection)


def _codec(source: Repository) -> Any:
    from transformers import EncodecConfig, EncodecModel

    package = _read(source, _CODEC_FILE)
    if name := package.get("pretrained"):
        if name.startswith("dac_"):
            raise source.error(f"has the codec {name}; only EnCodec is supported")
        checkpoint = Checkpoint(source.part("codec", name), "codec", tokenizer=False).require("encodec")
        check_encodec(checkpoint, config := checkpoint.config_as(EncodecConfig))
        return checkpoint.module(EncodecModel, config)
    check_encodec(source, config := EncodecConfig(**Settings(source, package["xp.cfg"]).encodec_config()))
    renames = re.compile("|".join(map(re.escape, _CODEC_RENAMES)))
    state = {
        renames.sub(lambda old: _CODEC_RENAMES[old[0]], key): value for key, value in package["best_state"].items()
    }
    model = build_module(source, EncodecModel, config, state)
    source.require_keys(state, model.state_dict())
    return model
