"""How much memory is free, taking large blocks of it, and giving them back."""

import ctypes
import math
import mmap
import platform
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil
import torch
from torch import Tensor

_CGROUP = Path("/sys/fs/cgroup")


def free_host_bytes() -> int:
    """Within a container's limit, which psutil does not see."""
    free = psutil.virtual_memory().available
    with suppress(OSError, ValueError):  # No cgroup v2, or a limit of "max".
        used = dict(line.split() for line in (_CGROUP / "memory.stat").read_text().splitlines())["anon"]
        free = min(free, max(int((_CGROUP / "memory.max").read_text()) - int(used), 0))
    return free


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
