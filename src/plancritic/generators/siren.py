"""Siren, from the manifest that its training writes."""

from typing import Any

from plancritic.checkpoint import Checkpoint
from plancritic.engine.backend import Backend
from plancritic.engine.sampling import Sampling
from plancritic.fingerprint import fingerprint
from plancritic.generators.codecs import Dac
from plancritic.generators.composed import ComposedGenerator
from plancritic.generators.siren_manifest import Manifest
from plancritic.generators.siren_step import PackedSiren
from plancritic.generators.siren_weights import ExpertWeights
from plancritic.text.encoder import TextEncoder
from plancritic.text.tokens import roberta_limit
from plancritic.weights import Weights

# The manifest names neither.
_TEXT_ENCODER, _CODEC = "laion/clap-htsat-unfused", "descript/dac_16khz"


def load_siren(manifest: Manifest, backend: Backend) -> ComposedGenerator:
    from transformers import DacConfig, DacModel

    source, shape, settings = manifest.source, manifest.shape, manifest.settings
    clap = Checkpoint(source.part("text_encoder", _TEXT_ENCODER), "text encoder").require("clap", "clap_text_model")
    dac = Checkpoint(source.part("codec", _CODEC), "codec", tokenizer=False).require("dac")
    dac.require_setting("sampling_rate", dac.config.get("sampling_rate"), 16_000)
    with source.reading():
        experts = []
        for file in manifest.verified_files():
            experts.append(ExpertWeights(stored := Weights([file]), shape, settings))
            source.require_keys(stored, experts[-1].shapes)
        text_tower = _text_tower(clap, shape.text_width)
        most_tokens = min(settings["max_prompt_len"], roberta_limit(text_tower.config))
        return ComposedGenerator(
            source,
            TextEncoder(clap.tokenizer(), text_tower, most_tokens, backend.device),
            PackedSiren(shape, experts, fingerprint(map(str.encode, manifest.hashes)), backend),
            Dac(dac.module(DacModel, dac.config_as(DacConfig)).to(backend.device)),
            delays=[0] * shape.codebooks,
            max_frames=settings["max_seq_len"],
            sampling=Sampling(guidance=1.0),
            reading="sounds",
            has_guidance=False,
        )


def _text_tower(clap: Checkpoint, width: int) -> Any:
    from transformers import ClapConfig, ClapTextConfig, ClapTextModel

    is_whole = clap.config["model_type"] == "clap"
    config = clap.config_as(ClapConfig).text_config if is_whole else clap.config_as(ClapTextConfig)
    clap.require_setting("hidden_size", config.hidden_size, width)
    return clap.module(
        ClapTextModel, config, "text_model." * any(key.startswith("text_model.") for key in clap.weights)
    )
