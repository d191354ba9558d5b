"""Linear layers, on weights packed for the processor at hand. Plain PyTorch stands behind each kind."""

from functools import cache, partial

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from plancritic.engine import machine

PANEL = 64  # the outputs that `products` takes at once
_USUAL_ROWS = 32  # oneDNN asks, to choose a layout


class Linear:
    """x [rows, inputs] -> x @ weight.T, for x of `dtype`."""

    def __init__(self, weight: Tensor, dtype: torch.dtype) -> None:
        self._weight = weight.to(dtype)

    def __call__(self, x: Tensor) -> Tensor:
        return F.linear(x, self._weight)

    def then_gelu(self, x: Tensor) -> Tensor:
        return F.gelu(self(x))

    def add_to(self, residual: Tensor, x: Tensor) -> None:
        residual += self(x)


class OneDnnLinear(Linear):
    def __init__(self, weight: Tensor, dtype: torch.dtype, bias: Tensor | None = None) -> None:
        self._weight, self._bias = torch.ops.mkldnn._reorder_linear_weight(weight.to(dtype), _USUAL_ROWS), bias
        self._product = torch.ops.mkldnn._linear_pointwise.default

    def __call__(self, x: Tensor) -> Tensor:
        return self._product(x, self._weight, self._bias, "none", [], "")

    def then_gelu(self, x: Tensor) -> Tensor:
        return self._product(x, self._weight, self._bias, "gelu", [], "none")


class HalfLinear(Linear):
    """FBGEMM's fp16 weights, widened as they are read: half the memory traffic, and fp32 arithmetic."""

    def __init__(self, weight: Tensor, dtype: torch.dtype) -> None:
        self._weight = torch.ops.quantized.linear_prepack_fp16(weight.float(), None)
        self._product = torch.ops.quantized.linear_dynamic_fp16.default

    def __call__(self, x: Tensor) -> Tensor:
        return self._product(x, self._weight)


class PairLinear(Linear):
    """bf16, by `products`."""

    def __init__(self, weight: Tensor, dtype: torch.dtype) -> None:
        from plancritic.engine.products import multiply_pairs, pack_panels

        self._multiply, self._outputs = partial(multiply_pairs, pack_panels(weight.to(dtype))), len(weight)

    def __call__(self, x: Tensor) -> Tensor:
        self._multiply(x, out := x.new_empty(len(x), self._outputs), False)
        return out

    def add_to(self, residual: Tensor, x: Tensor) -> None:
        self._multiply(x, residual, True)


def _round_rows(weight: Tensor) -> tuple[Tensor, Tensor]:
    """int8 weights, and each row's scale."""
    # Without VNNI, pairs of products are added in 16 bits, which an eighth bit would overflow.
    scales = weight.float().abs().amax(1).clamp(min=1e-30) / (127 if machine.has_vnni() else 63)
    return (weight / scales[:, None]).round_().to(torch.int8), scales


class OneDnnInt8Linear(Linear):
    """Bytes times bytes, with a scale for each row of the weight and for each row of fp32 x."""

    def __init__(self, weight: Tensor, dtype: torch.dtype) -> None:
        from plancritic.engine.loops import ZERO_POINT, quantise_rows

        rounded, scales = _round_rows(weight)
        packed = torch.ops.onednn.qlinear_prepack(rounded, [_USUAL_ROWS, weight.shape[1]])
        given = (1.0, ZERO_POINT, packed, scales, torch.zeros(len(weight), dtype=torch.int32), None, 1.0, 0, dtype)
        self._product = lambda x: torch.ops.onednn.qlinear_pointwise.default(x, *given, "none", [], "")
        self._quantise = quantise_rows

    def __call__(self, x: Tensor) -> Tensor:
        rounded, scales = map(torch.from_numpy, self._quantise(x))
        return self._product(rounded).mul_(scales)


class ByteLinear(PairLinear):
    """The same numbers as `OneDnnInt8Linear`, by `products`."""

    def __init__(self, weight: Tensor, dtype: torch.dtype) -> None:
        from plancritic.engine.products import multiply_bytes, pack_bytes

        self._multiply, self._outputs = partial(multiply_bytes, *pack_bytes(*_round_rows(weight))), len(weight)


@cache
def works(kind: type[Linear], dtype: torch.dtype) -> bool:
    """These operators are private to torch and absent from some builds, so each is tried once."""
    try:
        return bool((kind(torch.ones(32, 32), dtype)(torch.ones(2, 32, dtype=dtype)) - 32).abs().max() < 0.01)
    except (AttributeError, RuntimeError):
        return False


def _suits_products(weight: Tensor, instruction: str) -> bool:
    is_whole = len(weight) % PANEL == weight.shape[1] % 4 == 0
    return is_whole and machine.runs_loops(weight.device) and machine.is_fastest_with(instruction)


def pack_int8(weight: Tensor) -> Linear:
    return (ByteLinear if _suits_products(weight, "avx512_vnni") else OneDnnInt8Linear)(weight, torch.float32)


def pack_linear(weight: Tensor, dtype: torch.dtype) -> Linear:
    """The fastest kind that keeps the weight's own precision."""
    if dtype == torch.bfloat16 and _suits_products(weight, "avx512_bf16"):
        return PairLinear(weight, dtype)
    # Elsewhere, Accelerate on Apple silicon for one, torch's own product is already the fast one.
    kinds = [HalfLinear] * (weight.dtype == torch.float16) + [OneDnnLinear] if machine.is_x86(weight.device) else []
    return next((kind for kind in kinds if works(kind, dtype)), Linear)(weight, dtype)


def pack_layers(network: nn.Module) -> None:
    """Speed up the linear layers of another library's frozen fp32 network, in place."""
    for layer in network.modules():
        if isinstance(layer, nn.Linear) and machine.is_x86(layer.weight.device) and works(OneDnnLinear, torch.float32):
            layer.forward = OneDnnLinear(layer.weight, torch.float32, layer.bias)  # type: ignore[assignment]
