"""This process's place among those that torchrun started. Alone, it is the first of one."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import distributed, nn

from plancritic.engine.backend import choose_device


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


@contextmanager
def join_processes(device_name: str) -> Iterator[Processes]:
    device = choose_device(device_name)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Processes(device)
        return
    if device.type == "cuda":
        torch.cuda.set_device(device := choose_device(f"cuda:{os.environ['LOCAL_RANK']}"))
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield Processes(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
