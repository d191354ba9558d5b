"""This process's place among those that torchrun started. Alone, it is the first of one."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, TypeVar

import torch
from torch import distributed, nn

from plancritic.engine.backend import choose_device

Value = TypeVar("Value")


@dataclass(frozen=True)
class Processes:
    device: torch.device
    rank: int = 0
    count: int = 1

    def wrap(self, network: nn.Module) -> nn.Module:
        """The network, with its gradients averaged over the processes."""
        return nn.parallel.DistributedDataParallel(network) if self.count > 1 else network

    def gather(self, value: Any) -> list[Any]:
        """Every process's value, the first one's first."""
        values = [value] * self.count
        if self.count > 1:
            distributed.all_gather_object(values, value)
        return values

    def from_first(self, get: Callable[[], Value]) -> Value:
        """What `get` gives in the first process, which alone calls it."""
        values: list[Any] = [None if self.rank else get()]
        if self.count > 1:
            distributed.broadcast_object_list(values)
        return values[0]


@contextmanager
def join_processes(device_name: str) -> Iterator[Processes]:
    device = choose_device(device_name)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Processes(device)
        return
    if device.type == "cuda":
        torch.cuda.set_device(device := choose_device(f"cuda:{os.environ['LOCAL_RANK']}"))
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    yield Processes(device, distributed.get_rank(), distributed.get_world_size())
    # Not after an error: it would wait for the others, which torchrun stops once this process has ended.
    distributed.destroy_process_group()
