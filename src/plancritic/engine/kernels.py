"""Every processor-specific operator, each with plain PyTorch behind it."""

import ctypes
import math
import mmap
import platform
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial

import torch
from torch import Tensor
from torch.nn import functional as F

Linear = Callable[[Tensor], Tensor]


def _plain(weight: Tensor) -> Linear:
    return partial(F.linear, weight=weight)


def _onednn(weight: Tensor) -> Linear:
    packed = torch.ops.mkldnn._reorder_linear_weight(weight, 32)
    product = torch.ops.mkldnn._linear_pointwise.default
    return lambda x: product(x, packed, None, "none", [], "")


def _fbgemm(weight: Tensor) -> Linear:
    """fp16 weights, widened as they are read: half the memory traffic, and fp32 arithmetic."""
    packed = torch.ops.quantized.linear_prepack_fp16(weight.float(), None)
    product = torch.ops.quantized.linear_dynamic_fp16.default
    return lambda x: product(x, packed)


@cache
def _works(pack: Callable[[Tensor], Linear], weight_dtype: torch.dtype, dtype: torch.dtype) -> bool:
    """These operators are private to torch and absent from some builds, so each is tried once."""
    try:
        return bool((pack(torch.ones(32, 32, dtype=weight_dtype))(torch.ones(2, 32, dtype=dtype)) == 32).all())
    except (AttributeError, RuntimeError):
        return False


def is_x86(device: torch.device) -> bool:
    return device.type == "cpu" and torch.backends.cpu.get_cpu_capability().startswith("AVX")


def pack_linear(weight: Tensor, dtype: torch.dtype) -> Linear:
    """x [rows, inputs] of `dtype` -> x @ weight.T, by the fastest means at hand."""
    # Elsewhere, Accelerate on Apple silicon for one, torch's own product is already the fast one.
    if is_x86(weight.device):
        if weight.dtype == torch.float16 and _works(_fbgemm, weight.dtype, dtype):
            return _fbgemm(weight)
        if _works(_onednn, dtype, dtype):
            return _onednn(weight.to(dtype))
    return _plain(weight.to(dtype))


def weighted_sums(table: Tensor, rows: Tensor, weights: Tensor) -> Tensor:
    """[N, width]: for each line of rows [N, L], the sum of those rows of the table, weighted. It adds in fp32."""
    starts = torch.arange(0, rows.numel() + 1, rows.shape[1], dtype=rows.dtype)
    return torch.embedding_bag(
        table, rows.view(-1), starts, per_sample_weights=weights.reshape(-1), include_last_offset=True
    )[0]


def large_empty(shape: Sequence[int], like: Tensor) -> Tensor:
    """On Linux, a mapping of its own: huge pages are faster to touch, and malloc would hoard it once freed."""
    if sys.platform != "linux" or not like.is_cpu:
        return like.new_empty(shape)
    memory = mmap.mmap(-1, math.prod(shape) * like.itemsize, mmap.MAP_PRIVATE)
    with suppress(OSError):  # A kernel without huge pages.
        memory.madvise(mmap.MADV_HUGEPAGE)
    return torch.frombuffer(memory, dtype=like.dtype).view(shape)


def release_freed_memory() -> None:
    """glibc keeps what loading and the codec have freed, a gigabyte for MusicGen, until it is asked."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)


def has_native_bf16(device: torch.device) -> bool:
    """Emulated, bf16 is several times slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    is_avx512 = device.type == "cpu" and torch.backends.cpu.get_cpu_capability() == "AVX512"
    return is_avx512 and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def fastest_cpu_precision() -> str:
    cpu = torch.device("cpu")
    if has_native_bf16(cpu) and _works(_onednn, torch.bfloat16, torch.bfloat16):
        return "bf16"
    return "fp16" if is_x86(cpu) and _works(_fbgemm, torch.float16, torch.float32) else "fp32"
