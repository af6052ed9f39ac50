"""Arithmetic that several families share."""

import math
from collections.abc import Callable
from functools import lru_cache
from types import ModuleType

import numpy as np
import scipy
import torch
from torch import Tensor

from pycito.memory import CACHE_CELLS

LOG_TWO_PI = math.log(2 * math.pi)

Values = Tensor | np.ndarray


def scipy_stats() -> ModuleType:
    """scipy.stats, which is slow to import and only needed for diagnostics."""
    return scipy.stats


def to_numpy(values: Values) -> np.ndarray:
    return np.asarray(values.detach().cpu() if isinstance(values, Tensor) else values, dtype=np.float64)


def to_tensor(values: np.ndarray) -> Tensor:
    # torch shares no memory that is read-only or runs backwards.
    return torch.from_numpy(np.require(values, np.float64, ["C", "W"]))


def one_member(*arrays: np.ndarray) -> list[Tensor]:
    """As tensors with a leading member axis."""
    return [to_tensor(values)[None] for values in arrays]


def evenly_spaced(length: int, count: int) -> np.ndarray:
    """`count` positions from the first row to the last."""
    return np.linspace(0, length - 1, count).astype(np.intp)


def precise(values: Tensor) -> Tensor:
    """In float64 where the device has it, for differences of log-gamma and digamma values."""
    return values if values.is_mps else values.double()


@lru_cache(maxsize=256)
def constant(value: float, dtype: torch.dtype) -> Tensor:
    """A number as a tensor. Converting a Python number costs torch more than a small operation does."""
    with torch.inference_mode(False):
        return torch.tensor(value, dtype=dtype, device="cpu")


def per_term(share: Tensor, n_terms: int) -> Tensor:
    """Each term's part of a batch's mean, from each row's."""
    return share if n_terms == 1 else share / constant(n_terms, share.dtype)


def softplus(values: Tensor) -> Tensor:
    # torch's default threshold is only exact in float32.
    return torch.nn.functional.softplus(values, 1.0, 40.0)


def finite_exp(values: Tensor) -> Tensor:
    """exp that stops short of overflow, for terms that may be multiplied by zero."""
    return values.clamp(max=math.log(torch.finfo(values.dtype).max) - 0.01).exp()


def log_average(logs: Tensor) -> Tensor:
    """The log of the mean of `exp(logs)` over the members, shaped (1, ...)."""
    return logs.logsumexp(0, keepdim=True) - math.log(len(logs))


def average(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The weighted mean of each column; `weights` is (row, 1 or column)."""
    return (values * weights).sum(0) / np.maximum(weights.sum(0), np.finfo(float).tiny)


def spread(values: np.ndarray, center: bool = True) -> np.ndarray:
    """Each column's root mean square, about its mean or about 0. A constant column gives its size, or 1."""
    size = np.sqrt(np.square(values).mean(0))
    size = np.where(size > 0, size, 1.0)
    if not center:
        return size
    return np.where(np.ptp(values, axis=0) > 1e-14 * size, values.std(0), size)


def robust_spread(values: np.ndarray, center: bool = True) -> np.ndarray:
    """`spread`, limited so that a few wild values cannot make all others look equal."""
    distances = np.abs(values - (np.median(values, 0) if center else 0))
    limit = 5 * np.quantile(distances, 0.9, axis=0, method="lower")
    return np.minimum(spread(values, center), np.where(limit > 1e-14 * np.abs(values).max(0), limit, np.inf))


def in_row_chunks(function: Callable[..., Tensor], width: int, *tensors: Tensor) -> Tensor:
    """Apply a function of (member, row, column) tensors that needs `width` numbers of memory per entry."""
    size = max(1, CACHE_CELLS // 2 // (width * tensors[0].shape[-1]))
    chunks = zip(*(tensor.split(size, 1) for tensor in tensors), strict=True)
    return torch.cat([function(*chunk) for chunk in chunks], 1)
