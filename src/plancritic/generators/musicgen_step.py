"""MusicGen's decoder, packed for inference and run one cached step at a time."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

from plancritic.engine.backend import Backend
from plancritic.engine.cache import new_cache
from plancritic.engine.cross_attention import CrossAttention
from plancritic.fingerprint import fingerprint, sample_bytes
from plancritic.generators.musicgen_network import Trunk, positions, weight_names
from plancritic.generators.stepping import Choose, ReadWeight, branches
from plancritic.generators.trunk import DecoderShape
from plancritic.weights import shaped


def _norm(read: ReadWeight, name: str, backend: Backend) -> Callable[[Tensor], Tensor]:
    weight, bias = (read(f"{name}.{part}").to(backend.device, backend.dtype) for part in ("weight", "bias"))
    return partial(torch.layer_norm, normalized_shape=weight.shape, weight=weight, bias=bias)


class _PackedBlock:
    def __init__(self, read: ReadWeight, prefix: str, heads: int, backend: Backend) -> None:
        self.self_norm, self.cross_norm, self.ffn_norm = (
            _norm(read, f"{prefix}.{name}_norm", backend) for name in ("self", "cross", "ffn")
        )
        self.self_qkv, self.self_out, self.ffn_up, self.ffn_down = (
            backend.linear(read(f"{prefix}.{name}.weight")) for name in ("self_qkv", "self_out", "ffn_up", "ffn_down")
        )
        query, key_value, out = (read(f"{prefix}.cross_{name}.weight") for name in ("query", "kv", "out"))
        self.cross = CrossAttention(query, key_value, out, heads, backend)


class PackedDecoder:
    caches = 1

    def __init__(self, shape: DecoderShape, read_weight: ReadWeight, backend: Backend) -> None:
        self.shape, self.backend, self.read = shape, backend, read_weight
        samples: dict[str, bytes] = {}
        expected = weight_names(shape)

        def read(name: str) -> Tensor:
            weight = shaped(read_weight(name), name, expected[name])
            samples[name] = sample_bytes(weight)
            return weight

        self.embedding = read("embedding.weight").to(backend.device, backend.dtype)
        self.offsets = shape.first_embeddings(backend.device)
        self.blocks = [_PackedBlock(read, f"blocks.{layer}", shape.heads, backend) for layer in range(shape.layers)]
        self.norm = _norm(read, "norm", backend)
        self.heads = backend.linear(read("heads.weight"), rounds=False)
        self.fingerprint = fingerprint(samples[name] for name in sorted(samples))

    def stepper(self, texts: Sequence[Tensor], rows: int, guidance: float, steps: int) -> "DecoderState":
        return DecoderState(self, texts, rows, guidance, steps)

    def empty_trunk(self, layers: int) -> Trunk:
        return Trunk(replace(self.shape, layers=layers))


class DecoderState:
    """A `Stepper`. With guidance, unconditional rows follow the others."""

    def __init__(self, decoder: PackedDecoder, texts: Sequence[Tensor], rows: int, guidance: float, steps: int) -> None:
        shape, backend = decoder.shape, decoder.backend
        texts = [states.to(backend.device, backend.dtype) for states in texts]
        self._decoder, self._guidance, self._rows = decoder, guidance, len(texts) * rows
        self._cross = [block.cross.bind(texts) for block in decoder.blocks]
        self._positions = positions(steps, shape.width).to(decoder.embedding)
        cache_rows = self._rows * branches(guidance)
        self.cache = new_cache(shape.layers, cache_rows, shape.heads, shape.width // shape.heads, backend)

    def select(self, parents: Tensor) -> None:
        self.cache.select(torch.cat([parents + branch * self._rows for branch in range(branches(self._guidance))]))
        self._rows = len(parents)

    def step(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """What `draw` needs is the guided fp32 logits [rows, K, V]."""
        decoder, cache, (rows, steps, _) = self._decoder, self.cache, tokens.shape
        x = F.embedding(tokens + decoder.offsets, decoder.embedding).sum(-2) + cache.now(self._positions, steps)
        x = x.flatten(0, 1).repeat(branches(self._guidance), 1)
        # The unconditional rows' cross-attention is exactly zero, so only these rows run it.
        prompted, latest = x[: rows * steps], x[steps - 1 :: steps]
        for layer, (block, add_prompt) in enumerate(zip(decoder.blocks, self._cross, strict=True)):
            if block is decoder.blocks[-1]:
                states = latest.unflatten(0, (-1, rows)).transpose(0, 1).to(torch.float32, copy=True)
            block.self_out.add_to(x, cache.attend(layer, block.self_qkv(block.self_norm(x)), steps))
            add_prompt(prompted, block.cross_norm(prompted))
            block.ffn_down.add_to(x, block.ffn_up.then_gelu(block.ffn_norm(x)))
        x = decoder.norm(latest)
        if len(x) > rows:
            # The heads are linear, so guiding their input halves their work.
            x = torch.lerp(x[rows:], x[:rows], self._guidance)
        return decoder.heads(x).view(rows, decoder.shape.codebooks, -1).float(), states

    def draw(self, outlook: Tensor, choose: Choose) -> None:
        choose(outlook, slice(None))
