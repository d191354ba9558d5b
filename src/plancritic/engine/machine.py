"""What this processor and this build of torch can do."""

import ctypes
import sys
from functools import cache

import torch


def is_x86(device: torch.device) -> bool:
    return device.type == "cpu" and torch.backends.cpu.get_cpu_capability().startswith("AVX")


def runs_loops(device: torch.device) -> bool:
    """Whether `loops` can borrow torch's threads."""
    return is_x86(device) and _has_gnu_openmp()


@cache
def _has_gnu_openmp() -> bool:
    return sys.platform == "linux" and hasattr(ctypes.CDLL(None), "GOMP_parallel")


def has_native_bf16(device: torch.device) -> bool:
    """Emulated, bf16 is several times slower than fp32."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    is_avx512 = device.type == "cpu" and torch.backends.cpu.get_cpu_capability() == "AVX512"
    return is_avx512 and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def has_vnni() -> bool:
    return any(torch.cpu.get_capabilities().get(name) for name in ("avx512_vnni", "avx_vnni"))


def is_fastest_with(instruction: str) -> bool:
    """Whether it has that part of AVX-512, and no matrix unit with which oneDNN would outrun it."""
    has = torch.cpu.get_capabilities()
    return (
        torch.backends.cpu.get_cpu_capability() == "AVX512" and bool(has.get(instruction)) and not has.get("amx_tile")
    )
