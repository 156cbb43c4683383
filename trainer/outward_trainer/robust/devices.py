"""Where training runs: the device, its precision, and the processes that torchrun started."""

import ctypes
import math
import os
import platform
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import Tensor, distributed

from outward.interface.commands import InputError, require


def choose_device(name: str | None) -> torch.device:
    try:
        device = torch.device(name or ("cuda" if torch.cuda.is_available() else "cpu"))
        if device.type == "cuda" and device.index is None:
            device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", 0)))
        torch.zeros(1, device=device).item()
    except (RuntimeError, AssertionError, ImportError) as error:
        raise InputError(f"the device {name} cannot be used: {str(error).splitlines()[0]}") from None
    return device


def autocast(device: torch.device, precision: str) -> torch.autocast:
    if device.type == "cuda":
        native = torch.cuda.is_bf16_supported(including_emulation=False)
    else:
        native = device.type == "cpu" and torch.cpu._is_avx512_bf16_supported()
    return torch.autocast(device.type, torch.bfloat16, precision == "bfloat16" or (precision == "auto" and native))


def keep_freed_memory() -> None:
    """glibc hands large blocks back to the kernel, and each step then faults its tensors in anew."""
    if platform.libc_ver()[0] == "glibc":
        trim_threshold, mmap_threshold = -1, -3
        for parameter in (trim_threshold, mmap_threshold):
            ctypes.CDLL(None).mallopt(parameter, 2**30)


@dataclass(frozen=True)
class Team:
    """The processes that split each batch among them."""

    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        return self.rank == 0

    @property
    def cores(self) -> float:
        """How many CPU cores train. An accelerator outdoes any number."""
        return torch.get_num_threads() * self.size if self.device.type == "cpu" else math.inf

    def average(self, tensors: Iterable[Tensor]) -> None:
        """In place, in one message."""
        if self.size > 1:
            parts = list(tensors)
            flat = torch.cat([part.flatten() for part in parts]).div_(self.size)
            distributed.all_reduce(flat)
            for part, mean in zip(parts, flat.split([part.numel() for part in parts]), strict=True):
                part.copy_(mean.view(part.shape))

    def wait(self) -> None:
        if self.size > 1:
            distributed.barrier()


@contextmanager
def join(device: torch.device) -> Iterator[Team]:
    if device.type == "cuda":
        torch.cuda.set_device(device)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield Team(device)
        return
    require("RANK" in os.environ, "WORLD_SIZE is set but RANK is not: start the processes with torchrun")
    distributed.init_process_group("nccl" if device.type == "cuda" else "gloo")
    try:
        yield Team(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()
