"""The `xp.cfg` of an audiocraft checkpoint: what it says, and whether we implement that."""

import math
import re
from collections.abc import Collection, Mapping
from typing import Any

import yaml

from plancritic.generators.trunk import DecoderShape
from plancritic.hub import Repository

_REQUIRED = object()
# Each setting's one supported value, and the value that audiocraft takes where it is left out.
_TRANSFORMER = {
    "activation": ("gelu", "relu"),
    "norm": ("layer_norm", "layer_norm"),
    "norm_first": (True, False),
    "causal": (True, False),
    **dict.fromkeys(("bias_ff", "bias_attn", "bias_proj"), (False, True)),
    **dict.fromkeys(("qk_layer_norm", "qk_layer_norm_cross"), (False, False)),
    **dict.fromkeys(("past_context", "layer_scale", "q_modeling"), (None, None)),
    "positional_embedding": ("sin", "sin"),
    "positional_scale": (1, 1),
    "max_period": (10_000, 10_000),
    "kv_repeat": (1, 1),
}
_SIZES = ("dim", "num_layers", "num_heads", "hidden_scale", "n_q", "card")
# These change how it is trained or computed, but not its logits.
_HARMLESS = {"dropout", "attention_dropout", "emb_lr", "lr", "weight_decay", "weight_init", "depthwise_init"}
_HARMLESS |= {"zero_bias_init", "custom", "memory_efficient", "attention_as_float32", "checkpointing"}
_HARMLESS |= {"two_step_cfg", "cross_attention", "xpos"}
_FUSER = {
    "cross": (["description"], []),
    "cross_attention_pos_emb": (False, False),
    **{method: ([], []) for method in ("sum", "prepend", "input_interpolate")},
}
_SEANET = {
    "activation": ("ELU", "ELU"),
    "activation_params": ({"alpha": 1}, {"alpha": 1}),
    "norm": ("weight_norm", "none"),
    "norm_params": ({}, {}),
    "disable_norm_outer_blocks": (0, 0),
    "encoder": ({}, {}),
}
_ENCODEC_NAMES = {
    "ratios": "upsampling_ratios",
    "n_filters": "num_filters",
    "dimension": "hidden_size",
    "n_residual_layers": "num_residual_layers",
    "lstm": "num_lstm_layers",
    "causal": "use_causal_conv",
    "channels": "audio_channels",
    "dilation_base": "dilation_growth_rate",
    **{name: name for name in ("kernel_size", "last_kernel_size", "residual_kernel_size", "pad_mode", "compress")},
}


class Settings:
    def __init__(self, source: Repository, text: str) -> None:
        self._source = source
        try:
            self._tree = yaml.safe_load(text)
        except yaml.YAMLError as error:
            raise source.error("has an xp.cfg that is not YAML") from error

    def get(self, path: str, default: Any = _REQUIRED) -> Any:
        value = self._tree
        for key in path.split("."):
            if not isinstance(value, dict) or key not in value:
                if default is _REQUIRED:
                    raise self._source.error(f"lacks the setting {path}")
                return default
            value = value[key]
        # The file keeps references such as ${encodec.causal}, which as a string would pass for true.
        if isinstance(value, str) and "${" in value:
            if not (reference := re.fullmatch(r"\$\{([\w.]+)\}", value)):
                raise self._source.error(f"has {path} = {value}; only plain references are supported")
            return self.get(reference[1])
        return value

    def require(self, path: str, supported: Any, default: Any = _REQUIRED) -> None:
        self._source.require_setting(path, self.get(path, default), supported)

    def require_section(self, section: str, rules: Mapping[str, tuple[Any, Any]], free: Collection[str]) -> None:
        for name, (supported, default) in rules.items():
            self.require(f"{section}.{name}", supported, default)
        if unknown := set(self.get(section)) - {*rules, *free}:
            raise self._source.error(f"has the setting {section}.{min(unknown)}, which is not supported")

    @property
    def makes_music(self) -> bool:
        return bool(self.get("solver", "") == "musicgen")

    def check_decoder(self) -> None:
        self.require("lm_model", "transformer_lm")
        self.require_section("conditioners", {}, ("description", "args"))
        self.require("conditioners.description.model", "t5")
        unchanged = dict.fromkeys(("finetune", "normalize_text"), (False, False))
        self.require_section("conditioners.description.t5", unchanged, ("name", "word_dropout", "autocast_dtype"))
        self.require_section("fuser", _FUSER, ("cross_attention_pos_emb_scale", "ignore"))
        self.require_section("transformer_lm", _TRANSFORMER, {*_SIZES, *_HARMLESS})
        self.require("codebooks_pattern.modeling", "delay")
        for name in ("flatten_first", "empty_initial"):
            self.require(f"codebooks_pattern.delay.{name}", 0, 0)
        self.require("interleave_stereo_codebooks.per_timestep", False, False)

    def decoder_shape(self) -> DecoderShape:
        width, layers, heads, scale, codebooks, size = (self.get(f"transformer_lm.{name}") for name in _SIZES)
        if width % heads:
            raise self._source.error(f"has {heads} heads, which do not divide its width of {width}")
        return DecoderShape(width, layers, heads, int(scale * width), codebooks, size)

    def delays(self) -> list[int]:
        codebooks = self.get("transformer_lm.n_q")
        delays = self.get("codebooks_pattern.delay.delays", None) or list(range(codebooks))
        if len(delays) != codebooks or min(delays) < 0:
            raise self._source.error(f"has the delays {delays} for its {codebooks} codebooks")
        return delays

    def encodec_config(self) -> dict[str, Any]:
        """The arguments of transformers' `EncodecConfig`."""
        self.require("compression_model", "encodec")
        parts = {"autoencoder": ("seanet", None), "quantizer": ("rvq", None), "renormalize": (False, False)}
        self.require_section("encodec", parts, ("sample_rate", "channels", "causal", "renorm"))
        self.require_section("seanet", _SEANET, (*_ENCODEC_NAMES, "true_skip", "decoder"))
        last = {"final_activation": (None, None)}
        self.require_section("seanet.decoder", last, ("trim_right_ratio", "final_activation_params"))
        config = {theirs: self.get(f"seanet.{name}") for name, theirs in _ENCODEC_NAMES.items()}
        if not config["num_lstm_layers"]:
            raise self._source.error("has seanet.lstm = 0; only a codec with an LSTM is supported")
        rate, size = self.get("encodec.sample_rate"), self.get("rvq.bins")
        codebook_rate = math.ceil(rate / math.prod(config["upsampling_ratios"])) * math.ceil(math.log2(size))
        return config | {
            "sampling_rate": rate,
            "codebook_size": size,
            # transformers derives the number of codebooks from this, rounding down.
            "target_bandwidths": [(self.get("rvq.n_q") + 0.5) * codebook_rate / 1000],
            "use_conv_shortcut": not self.get("seanet.true_skip"),
            "trim_right_ratio": float(self.get("seanet.decoder.trim_right_ratio", 1)),
        }
