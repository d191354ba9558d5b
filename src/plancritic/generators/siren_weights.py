"""One Siren expert's stored tensors, under the names and in the form that our networks take."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from plancritic.generators.siren_network import SirenShape
from plancritic.weights import shaped

_STACKS = {"blocks": "spatial_blocks", "depth": "factorized_blocks"}
_SHARED = {"ffn_up": "feed_forward.gate_value", "ffn_down": "feed_forward.down"}
_PARTS = {
    "blocks": _SHARED
    | {
        "cross_query": "cross_attention.query",
        "cross_kv": "cross_attention.key_value",
        "cross_out": "cross_attention.output",
        "self_qkv": "self_attention.qkv",
        "self_out": "self_attention.output",
    },
    "depth": _SHARED | {"self_norm": "attention_norm", "self_qkv": "attention.qkv", "self_out": "attention.output"},
}
_OTHERS = {"summary": "prompt_summary", "temporal_norm": "spatial_norm", "depth_norm": "factorized_norm"}


def _stored_key(name: str) -> str:
    first, *rest = name.split(".")
    if first in _STACKS:
        layer, part, kind = rest
        return f"{_STACKS[first]}.{layer}.{_PARTS[first].get(part, part)}.{kind}"
    return ".".join([_OTHERS.get(first, first), *rest])


def stored_shapes(shape: SirenShape, settings: Mapping[str, Any]) -> dict[str, tuple[int, ...]]:
    """Every tensor of an expert's file."""
    width, vector, feature = shape.width, settings["dac_code_dim"], settings["dac_feature_dim"]
    shared_width = width // shape.heads * settings["n_kv_heads"]
    biased = {"summary": (width, shape.text_width)}
    plain: dict[str, tuple[int, ...]] = {"temporal_norm": (width,), "depth_norm": (width,)}
    plain |= {f"heads.{head}": (shape.codebook_size, width) for head in range(2)}
    for name in (f"codebooks.layers.{codebook}" for codebook in range(shape.codebooks)):
        plain[f"{name}.codebook"] = (shape.codebook_size, vector)
        biased |= {f"{name}.dac_out": (feature, vector), f"{name}.projector": (width, feature)}
    temporal = [f"blocks.{layer}" for layer in range(shape.layers)]
    for name in temporal:
        plain[f"{name}.cross_norm"] = (width,)
        biased |= {f"{name}.cross_{part}": (width, width) for part in ("query", "out")}
        biased[f"{name}.cross_kv"] = (2 * width, shape.text_width)
    for name in (*temporal, *(f"depth.{layer}" for layer in range(shape.depth_layers))):
        plain |= {f"{name}.self_norm": (width,), f"{name}.ffn_norm": (width,)}
        plain |= {f"{name}.self_qkv": (width + 2 * shared_width, width), f"{name}.self_out": (width, width)}
        plain |= {f"{name}.ffn_up": (2 * shape.ffn, width), f"{name}.ffn_down": (width, shape.ffn)}
    shapes = {_stored_key(f"{name}.weight"): size for name, size in (plain | biased).items()}
    return shapes | {_stored_key(f"{name}.bias"): size[:1] for name, size in biased.items()} | {"sos": (1, 1, width)}


class ExpertWeights:
    def __init__(self, stored: Mapping[str, Tensor], shape: SirenShape, settings: Mapping[str, Any]) -> None:
        self._stored, self._shape, self.shapes = stored, shape, stored_shapes(shape, settings)

    def __call__(self, name: str) -> Tensor:
        shape, codebooks = self._shape, range(self._shape.codebooks)
        if name == "vectors.weight":
            return torch.cat([self._vectors(codebook) for codebook in codebooks])
        if name == "mixing.weight":
            return torch.cat([self._mixing(codebook) for codebook in codebooks], 1)
        weight = self._read(_stored_key(name))
        if name.endswith("self_qkv.weight"):
            # Neighbouring heads that share a key and a value each get a copy.
            query, shared = weight[: shape.width], weight[shape.width :].unflatten(0, (-1, shape.width // shape.heads))
            return torch.cat([query, shared.repeat_interleave(2 * shape.heads // len(shared), 0).flatten(0, 1)])
        return weight

    def _read(self, key: str) -> Tensor:
        return shaped(self._stored[key], key, self.shapes[key]).float()

    def _vectors(self, codebook: int) -> Tensor:
        with_ones = F.pad(self._read(f"codebooks.layers.{codebook}.codebook.weight"), (0, 1), value=1)
        return torch.block_diag(with_ones, torch.ones(1, 1))

    def _mixing(self, codebook: int) -> Tensor:
        """Both of a codebook's linear layers as one. They are the expert's own, and differ from DAC's."""
        inner, inner_bias, outer, outer_bias = (
            self._read(f"codebooks.layers.{codebook}.{layer}.{kind}")
            for layer in ("dac_out", "projector")
            for kind in ("weight", "bias")
        )
        start = self._read("sos").flatten() * (codebook == 0)
        return torch.column_stack([outer @ inner, outer @ inner_bias + outer_bias, start])
