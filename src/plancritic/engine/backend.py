"""Where the engine runs, and in what precision."""

from dataclasses import dataclass

import torch

from plancritic.engine import machine
from plancritic.engine.linear import HalfLinear, Linear, OneDnnInt8Linear, OneDnnLinear, pack_int8, pack_linear, works
from plancritic.engine.memory import free_host_bytes
from plancritic.errors import PlancriticError

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16, "fp16": torch.float16}
# What int8 does not round is kept as under fp16.
_WEIGHT_DTYPES = DTYPES | {"int8": torch.float16}


@dataclass(frozen=True)
class Backend:
    device: torch.device
    precision: str

    @property
    def weight_dtype(self) -> torch.dtype:
        return _WEIGHT_DTYPES[self.precision]

    @property
    def dtype(self) -> torch.dtype:
        """Of activations. A CPU stores weights in fp16, but computes faster in fp32."""
        return torch.float32 if (self.device.type, self.weight_dtype) == ("cpu", torch.float16) else self.weight_dtype

    @property
    def runs_loops(self) -> bool:
        return machine.runs_loops(self.device)

    @property
    def cache_dtype(self) -> torch.dtype:
        """The loops read any type, and fp16 keeps three more bits than bf16."""
        return torch.float16 if self.runs_loops and self.precision != "fp32" else self.dtype

    @property
    def attention_dtype(self) -> torch.dtype:
        """For a few queries over a few keys, which x86 does several times faster in fp32 than in bf16."""
        return torch.float32 if machine.is_x86(self.device) else self.dtype

    def linear(self, weight: torch.Tensor, rounds: bool = True) -> Linear:
        """`rounds` says whether int8 applies to it."""
        if rounds and self.precision == "int8":
            return pack_int8(weight)
        return pack_linear(weight.to(self.device, self.weight_dtype), self.dtype)

    def free_bytes(self) -> int:
        if self.device.type == "cuda":
            idle = torch.cuda.memory_reserved(self.device) - torch.cuda.memory_allocated(self.device)
            return torch.cuda.mem_get_info(self.device)[0] + idle
        return free_host_bytes()

    def cache_room(self) -> int:
        """The rest of what is free is for the codec and the reward."""
        return self.free_bytes() * 3 // 4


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
        precision = _fastest_cpu_precision(device) if device.type == "cpu" else "fp16"
    if precision not in _WEIGHT_DTYPES:
        raise PlancriticError(f"Unknown precision '{precision}'. Choose auto, {', '.join(_WEIGHT_DTYPES)}.")
    if precision == "int8" and not (machine.runs_loops(device) and works(OneDnnInt8Linear, torch.float32)):
        raise PlancriticError("The precision int8 runs only on x86 CPUs under Linux. Leave out --precision.")
    return Backend(device, precision)


def _fastest_cpu_precision(cpu: torch.device) -> str:
    if machine.has_native_bf16(cpu) and works(OneDnnLinear, torch.bfloat16):
        return "bf16"
    return "fp16" if machine.is_x86(cpu) and works(HalfLinear, torch.float32) else "fp32"
