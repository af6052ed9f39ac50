"""Repeatable runs of code that draws from the global random generators."""

import random
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

import numpy as np
import torch

_lock = threading.RLock()


@contextmanager
def seeded_globals(rng: np.random.Generator, device: torch.device | None = None) -> Iterator[None]:
    """Seed the generators of Python, NumPy, torch's CPU and `device` by one draw of `rng`, then restore them.

    They belong to the whole process, so only one thread at a time is let in.
    """
    seed = int(rng.integers(2**32))
    with _lock, ExitStack() as undo:
        undo.callback(random.setstate, random.getstate())
        undo.callback(np.random.set_state, np.random.get_state(legacy=False))  # noqa: NPY002
        undo.callback(torch.set_rng_state, torch.get_rng_state())
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        torch.default_generator.manual_seed(seed)  # torch.manual_seed would seed every GPU too
        if device is not None and device.type != "cpu":
            backend = torch.get_device_module(device)
            undo.callback(backend.set_rng_state, backend.get_rng_state(device), device)
            backend.set_rng_state(torch.Generator(device).manual_seed(seed).get_state(), device)
        yield
