"""Checkpoints of each family, and of CLAP, with random weights in their real file formats.

The benchmarks use the released shapes and the tests use tiny ones.
"""

import argparse
import hashlib
import json
import re
import string
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import torch
import transformers
from safetensors.torch import save_file
from tokenizers.pre_tokenizers import ByteLevel

from plancritic.generators.siren_manifest import DEFAULTS, shape_of
from plancritic.generators.siren_weights import stored_shapes

MUSICGEN_SMALL: dict[str, dict[str, Any]] = {
    "text": {"vocab_size": 32128, "d_model": 768, "d_ff": 3072, "num_layers": 12, "num_heads": 12},
    "codec": {"num_filters": 64, "hidden_size": 128, "codebook_size": 2048, "target_bandwidths": [2.2]},
    "decoder": {"hidden_size": 1024, "num_hidden_layers": 24, "num_attention_heads": 16, "ffn_dim": 4096},
}
MUSICGEN_MEDIUM = MUSICGEN_SMALL | {
    "decoder": {"hidden_size": 1536, "num_hidden_layers": 48, "num_attention_heads": 24, "ffn_dim": 6144}
}
MUSICGEN_TINY: dict[str, dict[str, Any]] = {
    "text": {"vocab_size": 256, "d_model": 24, "d_ff": 32, "d_kv": 8, "num_layers": 1, "num_heads": 2},
    "codec": {"num_filters": 2, "hidden_size": 8, "codebook_size": 64, "target_bandwidths": [1.2]},
    "decoder": {
        "hidden_size": 64,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "ffn_dim": 96,
        "initializer_factor": 0.2,
    },
}
CLAP_UNFUSED: dict[str, dict[str, Any]] = {"text": {}, "audio": {}}
CLAP_TINY: dict[str, dict[str, Any]] = {
    "text": {
        "vocab_size": 300,
        "hidden_size": 16,
        "num_hidden_layers": 1,
        "num_attention_heads": 2,
        "intermediate_size": 16,
    },
    "audio": {"patch_embeds_hidden_size": 8, "hidden_size": 64, "depths": [1] * 4, "num_attention_heads": [1] * 4},
}
AUDIOGEN_MEDIUM: dict[str, dict[str, Any]] = {
    "text": {"vocab_size": 32128, "d_model": 1024, "d_ff": 4096, "num_layers": 24, "num_heads": 16},
    "codec": {"n_filters": 64, "dimension": 128, "bins": 2048},
    "decoder": {"dim": 1536, "num_layers": 48, "num_heads": 24, "seconds": 10},
}
AUDIOGEN_TINY: dict[str, dict[str, Any]] = {
    "text": MUSICGEN_TINY["text"],
    "codec": {"n_filters": 2, "dimension": 8, "bins": 64},
    "decoder": {"dim": 32, "num_layers": 2, "num_heads": 2, "seconds": 1},
}
SIREN_1_6B: dict[str, dict[str, Any]] = {"clap": CLAP_UNFUSED, "codec": {}, "decoder": {}}
SIREN_TINY: dict[str, dict[str, Any]] = {
    "clap": CLAP_TINY,
    "codec": {"encoder_hidden_size": 2, "decoder_hidden_size": 32},
    "decoder": {"dim": 64, "n_heads": 4, "n_kv_heads": 2, "spatial_layers": 2, "factorized_layers": 2}
    | {"prompt_dim": 16, "dac_feature_dim": 16, "max_seq_len": 40, "ffn_multiple_of": 32},
}
_AUDIOGEN_SETTINGS = """
solver: audiogen
lm_model: transformer_lm
dataset: {{segment_duration: {seconds}}}
interleave_stereo_codebooks: {{use: {stereo}, per_timestep: false}}
codebooks_pattern: {{modeling: delay, delay: {{delays: {delays}, flatten_first: 0}}}}
conditioners: {{description: {{model: t5, t5: {{name: t5-large, finetune: false}}}}}}
fuser: {{cross: [description], prepend: []}}
transformer_lm: {{dim: {dim}, num_heads: {num_heads}, num_layers: {num_layers}, hidden_scale: 4, n_q: {n_q},
  card: {bins}, activation: gelu, norm_first: true, bias_ff: false, bias_attn: false, bias_proj: false, causal: true,
  positional_embedding: sin, dropout: 0.0}}
"""
_CODEC_SETTINGS = """
compression_model: encodec
sample_rate: 16000
channels: 1
encodec: {{autoencoder: seanet, quantizer: rvq, sample_rate: '${{sample_rate}}', causal: false, renormalize: false}}
seanet: {{dimension: {dimension}, channels: '${{channels}}', causal: '${{encodec.causal}}', n_filters: {n_filters},
  n_residual_layers: 1, ratios: [8, 5, 4, 2], norm: weight_norm, kernel_size: 7, residual_kernel_size: 3,
  last_kernel_size: 7, dilation_base: 2, pad_mode: constant, true_skip: true, compress: 2, lstm: 2,
  decoder: {{final_activation: null}}, encoder: {{}}}}
rvq: {{n_q: 4, bins: {bins}}}
"""
# Whole words, so that a prompt made of them has about as many tokens as T5 would give it.
_WORDS = "a an and the then with dog barks rain falls upbeat jazz piano solo soft drums bass warm".split()  # noqa: SIM905


def save_musicgen(folder: Path, shape: dict[str, dict[str, Any]], channels: int = 1) -> Path:
    torch.manual_seed(0)
    codes = shape["codec"]["codebook_size"]
    config = transformers.MusicgenConfig(
        text_encoder=transformers.T5Config(**shape["text"]),
        audio_encoder=transformers.EncodecConfig(
            sampling_rate=32000,
            upsampling_ratios=[8, 5, 4, 4],
            use_causal_conv=False,
            use_conv_shortcut=False,
            **shape["codec"],
        ),
        decoder=transformers.MusicgenDecoderConfig(
            vocab_size=codes,
            pad_token_id=codes,
            bos_token_id=codes,
            num_codebooks=4 * channels,
            audio_channels=channels,
            **shape["decoder"],
        ),
    )
    model: Any = transformers.MusicgenForConditionalGeneration(config)
    # Left constant or faint, as they start, these would hide a loader that dropped them.
    for name, tensor in model.state_dict().items():
        if name.endswith(("codebook.embed", "enc_to_dec_proj.bias")):
            tensor.normal_()
        elif ".embed_tokens." in name and name.startswith("decoder."):
            tensor.normal_(std=3)
        elif name.startswith("decoder.") and "layer_norm" in name:
            tensor += 0.1 * torch.randn_like(tensor)
    model.generation_config.update(
        decoder_start_token_id=codes, pad_token_id=codes, max_length=1500, do_sample=True, guidance_scale=3.0
    )
    model.save_pretrained(folder)
    _save_t5_tokenizer(folder)
    return folder


def _save_t5_tokenizer(folder: Path) -> None:
    pieces = ["<pad>", "</s>", "<unk>", "▁", *(f"▁{word}" for word in _WORDS), *string.ascii_letters, *",."]
    transformers.T5Tokenizer(vocab=[(piece, -1.0) for piece in pieces], extra_ids=0).save_pretrained(folder)


def _random(shapes: dict[str, tuple[int, ...]], dtype: torch.dtype) -> dict[str, torch.Tensor]:
    """Scaled so that every layer matters, and none overflows."""
    state = {}
    for name, size in shapes.items():
        is_table = name.startswith(("emb.", "sos")) or ".codebook." in name
        scale = 3 if is_table else 0.1 if len(size) == 1 else size[1] ** -0.5
        is_gain = "norm" in name and name.endswith("weight")
        state[name] = torch.empty(size).normal_(float(is_gain), scale).to(dtype)
    return state


def save_audiogen(folder: Path, shape: dict[str, dict[str, Any]], channels: int = 1) -> Path:
    """With its T5, which the released one downloads, in a subfolder."""
    torch.manual_seed(0)
    t5, sizes, codec = transformers.T5Config(**shape["text"]), shape["decoder"], shape["codec"]
    transformers.T5EncoderModel(t5).save_pretrained(folder / "text_encoder")
    _save_t5_tokenizer(folder / "text_encoder")
    width, codes, projection = sizes["dim"], codec["bins"], "condition_provider.conditioners.description.output_proj"
    shapes = {f"{projection}.weight": (width, t5.d_model), f"{projection}.bias": (width,)}
    for codebook in range(4 * channels):
        shapes |= {f"emb.{codebook}.weight": (codes + 1, width), f"linears.{codebook}.weight": (codes, width)}
    norms = ["out_norm"]
    for layer in (f"transformer.layers.{number}" for number in range(sizes["num_layers"])):
        norms += [f"{layer}.{name}" for name in ("norm1", "norm2", "norm_cross")]
        shapes |= {f"{layer}.linear1.weight": (4 * width, width), f"{layer}.linear2.weight": (width, 4 * width)}
        for name in (f"{layer}.self_attn", f"{layer}.cross_attention"):
            shapes |= {f"{name}.in_proj_weight": (3 * width, width), f"{name}.out_proj.weight": (width, width)}
    shapes |= {f"{norm}.{kind}": (width,) for norm in norms for kind in ("weight", "bias")}
    settings = _AUDIOGEN_SETTINGS.format(
        **sizes, **codec, n_q=4 * channels, delays=sorted([0, 1, 2, 3] * channels), stereo=channels == 2
    )
    torch.save({"best_state": _random(shapes, torch.float16), "xp.cfg": settings}, folder / "state_dict.bin")
    state = {_audiocraft_key(key): value for key, value in audiogen_codec(codec).state_dict().items()}
    torch.save({"best_state": state, "xp.cfg": _CODEC_SETTINGS.format(**codec)}, folder / "compression_state_dict.bin")
    return folder


def audiogen_codec(codec: dict[str, Any]) -> Any:
    torch.manual_seed(0)
    config = transformers.EncodecConfig(
        sampling_rate=16000,
        num_filters=codec["n_filters"],
        hidden_size=codec["dimension"],
        codebook_size=codec["bins"],
        target_bandwidths=[(codec["bins"].bit_length() - 1) * 0.21],
        use_causal_conv=False,
        use_conv_shortcut=False,
        pad_mode="constant",
    )
    model: Any = transformers.EncodecModel(config)
    for layer in model.quantizer.layers:
        layer.codebook.embed.normal_()
    return model.eval()


def _audiocraft_key(key: str) -> str:
    if key.startswith("quantizer."):
        return key.replace("quantizer.", "quantizer.vq.").replace(".codebook.", "._codebook.")
    is_transposed = re.match(r"decoder\.layers\.(3|6|9|12)\.conv", key)
    key = key.replace(".layers.", ".model.").replace(".conv.", ".convtr.convtr." if is_transposed else ".conv.conv.")
    return key.replace("parametrizations.weight.original0", "weight_g").replace(
        "parametrizations.weight.original1", "weight_v"
    )


def save_siren(folder: Path, shape: dict[str, dict[str, Any]]) -> Path:
    """With its CLAP and its DAC in subfolders."""
    save_clap(folder / "text_encoder", shape["clap"])
    ratios = [2, 4, 5, 8]
    dac = transformers.DacConfig(sampling_rate=16000, n_codebooks=12, downsampling_ratios=ratios, **shape["codec"])
    codec = transformers.DacModel(dac)
    for name, tensor in codec.state_dict().items():  # As it starts, it hardly hears its input.
        if tensor.ndim > 1 and name.endswith("weight"):
            tensor.normal_(std=0.5 * tensor[0].numel() ** -0.5)
    codec.save_pretrained(folder / "codec")
    (folder / "config.json").write_text(json.dumps(shape["decoder"]))
    settings = DEFAULTS | shape["decoder"]
    experts = []
    for start in range(0, 12, 2):
        path = folder / f"expert_{start}.safetensors"
        save_file(_random(stored_shapes(shape_of(settings), settings), torch.float32), path)
        digest = hashlib.sha256(path.read_bytes()).hexdigest()
        experts.append({"start_codebook": start, "weights": path.name, "sha256": digest})
    (folder / "manifest.json").write_text(
        json.dumps({"format_version": 1, "config": "config.json", "experts": experts})
    )
    return folder


def save_clap(folder: Path, shape: dict[str, dict[str, Any]], fused: bool = False) -> Path:
    torch.manual_seed(0)
    config = transformers.ClapConfig(text_config=shape["text"], audio_config=shape["audio"] | {"enable_fusion": fused})
    model = transformers.ClapModel(config)
    # As it starts, the text tower embeds all texts alike, and `rollouts` refuses such a reward.
    for name, tensor in model.text_model.state_dict().items():
        if name.endswith("value.weight"):
            tensor *= 10
    model.save_pretrained(folder)
    pieces = ["<s>", "<pad>", "</s>", "<unk>", "<mask>", *sorted(ByteLevel.alphabet())]
    tokenizer = transformers.RobertaTokenizer(vocab={piece: index for index, piece in enumerate(pieces)}, merges=[])
    extractor = transformers.ClapFeatureExtractor(truncation="fusion" if fused else "rand_trunc", frequency_min=50)
    transformers.ClapProcessor(extractor, tokenizer).save_pretrained(folder)
    return folder


_RELEASED: dict[str, Callable[[Path], Path]] = {
    "musicgen": partial(save_musicgen, shape=MUSICGEN_SMALL),
    "stereo": partial(save_musicgen, shape=MUSICGEN_SMALL, channels=2),
    "medium": partial(save_musicgen, shape=MUSICGEN_MEDIUM),
    "clap": partial(save_clap, shape=CLAP_UNFUSED),
    "audiogen": partial(save_audiogen, shape=AUDIOGEN_MEDIUM),
    "siren": partial(save_siren, shape=SIREN_1_6B),
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Save checkpoints at their released shapes, 1 to 8 GB each.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", nargs="+", choices=_RELEASED, default=["musicgen", "clap"])
    arguments = parser.parse_args()
    for name in arguments.only:
        _RELEASED[name](arguments.folder / name)
