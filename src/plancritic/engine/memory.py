"""Taking large blocks of memory, and giving them back."""

import ctypes
import math
import mmap
import platform
from collections.abc import Sequence
from contextlib import suppress

import torch
from torch import Tensor


def large_empty(shape: Sequence[int], dtype: torch.dtype) -> Tensor:
    """A Linux mapping of its own: huge pages are faster to touch, and malloc would hoard it once freed."""
    memory = mmap.mmap(-1, math.prod(shape) * dtype.itemsize, mmap.MAP_PRIVATE)
    with suppress(OSError):  # A kernel without huge pages.
        memory.madvise(mmap.MADV_HUGEPAGE)
    return torch.frombuffer(memory, dtype=dtype).view(shape)


def release_freed_memory() -> None:
    """glibc keeps what loading and the codec have freed, a gigabyte for MusicGen, until it is asked."""
    if platform.libc_ver()[0] == "glibc":
        ctypes.CDLL(None).malloc_trim(0)
