"""The GPUs that a fit trains on."""

from collections.abc import Callable
from typing import Any

import torch

from pycito.errors import ArgumentError

_COUNTS: dict[str, Callable[[], int]] = {
    "cuda": lambda: torch.cuda.device_count(),
    "mps": lambda: int(torch.backends.mps.is_available()),
}


def check_device(name: Any) -> torch.device:
    kind, colon, index = str(name).partition(":")
    if kind not in ("cpu", *_COUNTS) or (colon and not index.isdecimal()):
        raise ArgumentError(
            f"device={name!r} is not offered. Choose 'cpu', 'cuda', 'cuda:<number>' or 'mps'."
        )
    if kind == "cpu":
        return torch.device("cpu")
    if int(index or 0) >= (count := _COUNTS[kind]()):
        raise ArgumentError(
            f"device={name!r} is not available: torch finds {count} such devices. Use device='cpu'."
        )
    return torch.device(kind, int(index or 0))


def devices_from(first: torch.device, count: int) -> list[torch.device]:
    """`first` and the GPUs after it. On the CPU the count has no effect."""
    if first.type == "cpu" or count <= 1:
        return [first]
    if count > (found := _COUNTS[first.type]() - first.index):
        raise ArgumentError(
            f"NGPU={count} needs {count} GPUs from {first} on, but torch finds {found}. "
            "Choose a smaller NGPU."
        )
    return [torch.device(first.type, first.index + k) for k in range(count)]


def free_bytes(gpu: torch.device) -> int:
    """What torch has reserved and does not use counts as free."""
    if gpu.type == "mps":
        return torch.mps.recommended_max_memory() - torch.mps.current_allocated_memory()
    unused = torch.cuda.memory_reserved(gpu) - torch.cuda.memory_allocated(gpu)
    return torch.cuda.mem_get_info(gpu)[0] + unused
