"""MusicGen in transformers' format: every size, mono and stereo."""

import json
from dataclasses import fields
from functools import partial
from typing import Any

import torch
from torch import Tensor

from plancritic.checkpoint import Checkpoint
from plancritic.engine.backend import Backend
from plancritic.engine.sampling import Sampling
from plancritic.generators.codecs import Encodec, check_encodec
from plancritic.generators.composed import ComposedGenerator
from plancritic.generators.musicgen_network import weight_names
from plancritic.generators.musicgen_step import PackedDecoder
from plancritic.generators.trunk import DecoderShape
from plancritic.text.encoder import T5_TOKENS, TextEncoder

_DECODER = "decoder.model.decoder"
_BLOCK_PARTS = {
    "self_norm": ["self_attn_layer_norm"],
    "self_qkv": ["self_attn.q_proj", "self_attn.k_proj", "self_attn.v_proj"],
    "self_out": ["self_attn.out_proj"],
    "cross_norm": ["encoder_attn_layer_norm"],
    "cross_query": ["encoder_attn.q_proj"],
    "cross_kv": ["encoder_attn.k_proj", "encoder_attn.v_proj"],
    "cross_out": ["encoder_attn.out_proj"],
    "ffn_norm": ["final_layer_norm"],
    "ffn_up": ["fc1"],
    "ffn_down": ["fc2"],
}
_TRAINED_SECONDS = 30


def _stored_keys(name: str, shape: DecoderShape) -> list[str]:
    """The checkpoint's tensors that, stacked, make one of `Decoder`'s."""
    match name.split("."):
        case ["blocks", layer, part, kind]:
            return [f"{_DECODER}.layers.{layer}.{stored}.{kind}" for stored in _BLOCK_PARTS[part]]
        case ["embedding", _]:
            return [f"{_DECODER}.embed_tokens.{codebook}.weight" for codebook in range(shape.codebooks)]
        case ["heads", _]:
            return [f"decoder.lm_heads.{codebook}.weight" for codebook in range(shape.codebooks)]
        case _:
            return [f"{_DECODER}.layer_{name}"]


def read_weight(checkpoint: Checkpoint, shape: DecoderShape, name: str) -> Tensor:
    return torch.cat([checkpoint.weights[key] for key in _stored_keys(name, shape)])


def _check_settings(checkpoint: Checkpoint, config: Any) -> None:
    check_encodec(checkpoint, config.audio_encoder, "audio_encoder.")
    checkpoint.require_setting("text_encoder.model_type", config.text_encoder.model_type, "t5")
    checkpoint.require_setting("decoder.activation_function", config.decoder.activation_function, "gelu")
    checkpoint.require_setting("decoder.pad_token_id", config.decoder.pad_token_id, config.decoder.vocab_size)


def _default_sampling(checkpoint: Checkpoint) -> Sampling:
    """The checkpoint's own settings where it states them, else audiocraft's."""
    file = checkpoint.folder / "generation_config.json"
    stated = json.loads(file.read_bytes()) if file.exists() else {}
    stated["guidance"] = stated.get("guidance_scale")
    return Sampling(**{f.name: stated[f.name] for f in fields(Sampling) if stated.get(f.name) is not None})


def load_musicgen(checkpoint: Checkpoint, backend: Backend) -> ComposedGenerator:
    from transformers import EncodecModel, MusicgenConfig, T5EncoderModel

    with checkpoint.reading():
        config = checkpoint.config_as(MusicgenConfig)
        _check_settings(checkpoint, config)
        lm, weights = config.decoder, checkpoint.weights
        shape = DecoderShape(
            lm.hidden_size, lm.num_hidden_layers, lm.num_attention_heads, lm.ffn_dim, lm.num_codebooks, lm.vocab_size
        )
        checkpoint.require_keys(
            [key for key in weights if key.startswith("decoder.") and ".embed_positions." not in key],
            [key for name in weight_names(shape) for key in _stored_keys(name, shape)],
        )
        decoder = PackedDecoder(shape, partial(read_weight, checkpoint, shape), backend)
        projects = config.text_encoder.hidden_size != shape.width
        projection = [weights[f"enc_to_dec_proj.{part}"] for part in ("weight", "bias") if projects]
        t5 = checkpoint.module(T5EncoderModel, config.text_encoder, "text_encoder.")
        codec = Encodec(checkpoint.module(EncodecModel, config.audio_encoder, "audio_encoder.").to(backend.device))
        delays = [codebook // lm.audio_channels for codebook in range(shape.codebooks)]
        return ComposedGenerator(
            checkpoint,
            TextEncoder(checkpoint.tokenizer(), t5, T5_TOKENS, backend.device, projection),
            decoder,
            codec,
            delays=delays,
            max_frames=min(_TRAINED_SECONDS * codec.sample_rate // codec.hop, lm.max_position_embeddings - max(delays)),
            sampling=_default_sampling(checkpoint),
            reading="music",
            channels=lm.audio_channels,
        )
