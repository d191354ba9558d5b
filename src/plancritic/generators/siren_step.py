"""Siren's six experts, packed for inference and run one cached frame at a time."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional as F

from plancritic.engine.attention import attend_to_past
from plancritic.engine.backend import Backend
from plancritic.engine.cache import new_cache
from plancritic.engine.cross_attention import CrossAttention
from plancritic.engine.linear import Linear
from plancritic.generators.siren_network import SirenShape, Trunk, gated, positions
from plancritic.generators.stepping import Choose, ReadWeight

_SLOTS = 3  # of the depth stack: the temporal state, the codes before an expert's two, and those with its first


class _Parts:
    """Packs one expert's weights."""

    def __init__(self, read: ReadWeight, shape: SirenShape, backend: Backend) -> None:
        self._read, self._shape, self._backend = read, shape, backend

    def plain(self, name: str) -> Tensor:
        return self._read(name).to(self._backend.device, torch.float32)

    def linear(self, name: str, rounds: bool = True) -> Linear:
        return self._backend.linear(self._read(f"{name}.weight"), rounds)

    def norm(self, name: str) -> Callable[[Tensor], Tensor]:
        weight = self.plain(f"{name}.weight")
        normalise = partial(F.rms_norm, normalized_shape=weight.shape, weight=weight, eps=self._shape.eps)
        return lambda x: normalise(x).to(self._backend.dtype)

    def cross(self, block: str) -> CrossAttention:
        (query, key_value, out), biases = (
            [self._read(f"{block}.cross_{name}.{kind}") for name in ("query", "kv", "out")]
            for kind in ("weight", "bias")
        )
        return CrossAttention(query, key_value, out, self._shape.heads, self._backend, biases)


class _Block:
    """Self-attention and the feed-forward layer, which both stacks have. The residual stream stays in fp32."""

    def __init__(self, parts: _Parts, name: str) -> None:
        self._self_norm, self._ffn_norm = parts.norm(f"{name}.self_norm"), parts.norm(f"{name}.ffn_norm")
        self._qkv, self._out, self._up, self._down = (
            parts.linear(f"{name}.{part}") for part in ("self_qkv", "self_out", "ffn_up", "ffn_down")
        )

    def update(self, x: Tensor, attend: Callable[[Tensor], Tensor]) -> None:
        self._out.add_to(x, attend(self._qkv(self._self_norm(x))))
        self._down.add_to(x, gated(self._up(self._ffn_norm(x))))


class _Expert:
    def __init__(self, read: ReadWeight, shape: SirenShape, backend: Backend) -> None:
        parts, temporal = _Parts(read, shape, backend), [f"blocks.{layer}" for layer in range(shape.layers)]
        self._vectors, self._mixing = parts.plain("vectors.weight"), parts.plain("mixing.weight").T.contiguous()
        self._offsets, self._heads = shape.first_embeddings(backend.device), shape.heads
        self._slots, self._attention_dtype = positions(_SLOTS, shape.width).to(backend.device), backend.attention_dtype
        self.temporal = [(parts.norm(f"{name}.cross_norm"), _Block(parts, name)) for name in temporal]
        self.cross = [parts.cross(name) for name in temporal]
        self._depth = [_Block(parts, f"depth.{layer}") for layer in range(shape.depth_layers)]
        self.summary = partial(F.linear, weight=parts.plain("summary.weight"), bias=parts.plain("summary.bias"))
        self.temporal_norm, self._depth_norm = parts.norm("temporal_norm"), parts.norm("depth_norm")
        self._outputs = [parts.linear(f"heads.{head}", rounds=False) for head in range(2)]

    def embed(self, codes: Tensor) -> Tensor:
        """The sum of the embeddings of a frame's first codes, [..., k]."""
        vectors = F.embedding(codes + self._offsets[: codes.shape[-1]], self._vectors).flatten(-2)
        return vectors @ self._mixing[: vectors.shape[-1]]

    def logits(self, slots: Tensor, past: dict[int, Tensor]) -> Tensor:
        """[rows, 1, V] from the last of the depth stack's next slots, [rows, n, width]."""
        first, count = past[0].shape[1] if past else 0, slots.shape[1]

        def attend(layer: int, qkv: Tensor) -> Tensor:
            by_row = qkv.to(self._attention_dtype).unflatten(0, (-1, count))
            mixed, past[layer] = attend_to_past(by_row, self._heads, past.get(layer))
            return mixed.flatten(0, 1).to(qkv.dtype)

        for layer, block in enumerate(self._depth):
            slots = slots + self._slots[first : first + count]
            block.update(slots.flatten(0, 1), partial(attend, layer))
        return self._outputs[first + count - 2](self._depth_norm(slots[:, -1]))[:, None].float()


class PackedSiren:
    def __init__(self, shape: SirenShape, reads: Sequence[ReadWeight], fingerprint: str, backend: Backend) -> None:
        self.shape, self.backend, self.fingerprint = shape, backend, fingerprint
        self.experts = [_Expert(read, shape, backend) for read in reads]
        self.read, self.caches = reads[0], len(reads)

    def stepper(self, texts: Sequence[Tensor], rows: int, guidance: float, steps: int) -> "SirenState":
        return SirenState(self, texts, rows, steps)

    def empty_trunk(self, layers: int) -> Trunk:
        return Trunk(replace(self.shape, layers=layers))


class SirenState:
    """A `Stepper`. The experts' caches are the layers of one, so that a selection is laid out once."""

    def __init__(self, siren: PackedSiren, texts: Sequence[Tensor], rows: int, steps: int) -> None:
        shape, backend = siren.shape, siren.backend
        means = torch.stack([states.mean(0) for states in texts]).to(backend.device, torch.float32)
        texts = [states.to(backend.device, backend.dtype) for states in texts]
        self._siren, self._prompts = siren, len(texts)
        self._cross = [[cross.bind(texts) for cross in expert.cross] for expert in siren.experts]
        self._summaries = [expert.summary(means)[:, None] for expert in siren.experts]
        self._positions = positions(steps, shape.width).to(backend.device)
        layers, head_width = siren.caches * shape.layers, shape.width // shape.heads
        self.cache = new_cache(layers, len(texts) * rows, shape.heads, head_width, backend)

    def select(self, parents: Tensor) -> None:
        self.cache.select(parents)

    def step(self, tokens: Tensor) -> tuple[Tensor, Tensor]:
        """What `draw` needs is each expert's temporal state, [rows, experts, width]. The output is the first's."""
        shape, cache, steps, outlook = self._siren.shape, self.cache, tokens.shape[1], []
        where = cache.now(self._positions, steps)
        for number, (expert, crosses) in enumerate(zip(self._siren.experts, self._cross, strict=True)):
            x = expert.embed(tokens)
            flat = x.view(-1, shape.width)
            for layer, ((cross_norm, block), add_prompt) in enumerate(zip(expert.temporal, crosses, strict=True)):
                if (number, layer) == (0, shape.layers - 1):
                    states = x[:, -1:].clone()
                x += where
                add_prompt(flat, cross_norm(flat))
                block.update(flat, partial(cache.attend, number * shape.layers + layer, steps=steps))
            outlook.append(expert.temporal_norm(x[:, -1]))
        return torch.stack(outlook, 1).float(), states

    def draw(self, outlook: Tensor, choose: Choose) -> None:
        codes = outlook.new_empty(len(outlook), 0, dtype=torch.long)
        for expert, temporal, summary in zip(self._siren.experts, outlook.unbind(1), self._summaries, strict=True):
            past: dict[int, Tensor] = {}
            for slots in ([temporal], []):
                so_far = (expert.embed(codes).unflatten(0, (self._prompts, -1)) + summary).flatten(0, 1)
                logits, codebook = expert.logits(torch.stack([*slots, so_far], 1), past), codes.shape[1]
                codes = torch.cat([codes, choose(logits, slice(codebook, codebook + 1))], 1)
