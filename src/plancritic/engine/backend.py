"""Where the engine runs, and in what precision."""

from dataclasses import dataclass

import psutil
import torch

from plancritic.engine import kernels
from plancritic.errors import PlancriticError

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}


@dataclass(frozen=True)
class Backend:
    device: torch.device
    precision: str

    @property
    def weight_dtype(self) -> torch.dtype:
        return DTYPES[self.precision]

    @property
    def dtype(self) -> torch.dtype:
        """Of activations. A CPU stores weights in fp16, but computes faster in fp32."""
        return torch.float32 if (self.device.type, self.precision) == ("cpu", "fp16") else self.weight_dtype

    @property
    def is_x86(self) -> bool:
        return kernels.is_x86(self.device)

    @property
    def cache_dtype(self) -> torch.dtype:
        """The paged cache also holds attention's scores in this type, for which bf16 is too coarse."""
        return torch.float16 if self.is_x86 and self.precision != "fp32" else self.dtype

    def linear(self, weight: torch.Tensor) -> kernels.Linear:
        return kernels.pack_linear(weight.to(self.device, self.weight_dtype), self.dtype)

    def free_bytes(self) -> int:
        if self.device.type == "cuda":
            idle = torch.cuda.memory_reserved(self.device) - torch.cuda.memory_allocated(self.device)
            return torch.cuda.mem_get_info(self.device)[0] + idle
        return psutil.virtual_memory().available


def choose_device(name: str = "auto") -> torch.device:
    counts = {"cuda": torch.cuda.device_count() * torch.cuda.is_available(), "mps": torch.mps.device_count(), "cpu": 1}
    present = [kind for kind, count in counts.items() if count]
    kind, _, index = (present[0] if name == "auto" else name).partition(":")
    if not (index or "0").isdecimal() or int(index or 0) >= counts.get(kind, 0):
        raise PlancriticError(f"The device '{name}' is not available. This machine has: {', '.join(present)}.")
    return torch.device(kind, int(index)) if index else torch.device(kind)


def choose_backend(device: torch.device, precision: str = "auto") -> Backend:
    if precision == "auto":
        # MusicGen was trained in fp16, and fp16 keeps three more bits than bf16.
        precision = kernels.fastest_cpu_precision() if device.type == "cpu" else "fp16"
    if precision not in DTYPES:
        raise PlancriticError(f"Unknown precision '{precision}'. Choose auto, {', '.join(DTYPES)}.")
    return Backend(device, precision)
