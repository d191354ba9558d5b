"""MusicGen and CLAP checkpoints with random weights, saved by transformers in its real formats.

The benchmarks use the released shapes and the tests use tiny ones.
"""

import argparse
import string
from pathlib import Path
from typing import Any

import torch
import transformers
from tokenizers.pre_tokenizers import ByteLevel

MUSICGEN_SMALL: dict[str, dict[str, Any]] = {
    "text": {"vocab_size": 32128, "d_model": 768, "d_ff": 3072, "num_layers": 12, "num_heads": 12},
    "codec": {"num_filters": 64, "hidden_size": 128, "codebook_size": 2048, "target_bandwidths": [2.2]},
    "decoder": {"hidden_size": 1024, "num_hidden_layers": 24, "num_attention_heads": 16, "ffn_dim": 4096},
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
    pieces = ["<pad>", "</s>", "<unk>", "▁", *(f"▁{word}" for word in _WORDS), *string.ascii_letters, *",."]
    transformers.T5Tokenizer(vocab=[(piece, -1.0) for piece in pieces], extra_ids=0).save_pretrained(folder)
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


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description="Save FOLDER/musicgen and FOLDER/clap at their released shapes (3 GB)."
    )
    parser.add_argument("folder", type=Path)
    root = parser.parse_args().folder
    save_musicgen(root / "musicgen", MUSICGEN_SMALL)
    save_clap(root / "clap", CLAP_UNFUSED)
