"""Operations bound once to fixed buffers, so that a training step is a plain list of calls.

On the CPU some run through NumPy on zero-copy views: its calls cost less than torch's, and its OpenBLAS is
up to twice as fast as torch's MKL on AMD processors. Large products go through oneDNN where that has AVX-512:
it is as fast, and shares torch's threads with the optimiser, whereas two pools would fight for the cores.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

Op = Callable[[], object]

_LARGE_PRODUCT, _FEWEST_ROWS = 4e6, 32
LARGE_BY_TORCH = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"


def is_large(weights: int, rows: int) -> bool:
    """Whether a layer gains from threads of its own. With few rows, reading its weights is the cost."""
    return weights * max(rows, _FEWEST_ROWS) > _LARGE_PRODUCT


def product(left: Tensor, right: Tensor, out: Tensor, large: bool = False) -> Op:
    """The matrix product of each member. `out` takes as many of its leading rows as it has."""
    rows = out.shape[1]
    by_torch = large and LARGE_BY_TORCH and out.is_cpu and out.dtype == torch.float32
    if by_torch and left.shape[1] <= rows + 1 and _dense(left) and _dense(right):
        return partial(_large_products, list(zip(left, right, out, strict=True)))
    left = left[:, :rows]
    if left.shape[-1] == 1:  # neither BLAS path is quick at outer products
        return partial(torch.mul, left, right, out=out)
    if out.is_cpu:
        return partial(np.matmul, left.numpy(), right.numpy(), out.numpy())
    return partial(torch.bmm, left, right, out=out)


def _dense(matrices: Tensor) -> bool:
    """With gaps between its rows, a matrix would take oneDNN a thousand times as long."""
    return matrices[0].is_contiguous() or matrices[0].T.is_contiguous()


def _large_products(members: list[tuple[Tensor, Tensor, Tensor]]) -> None:
    linear = torch.ops.mkldnn._linear_pointwise  # copies its first matrix, unless that is contiguous
    for left, right, out in members:
        if left.is_contiguous():
            out.copy_(linear(left, right.T, None, "none", [], "")[: len(out)])
        else:
            out.copy_(linear(right.T, left, None, "none", [], "").T[: len(out)])


def copy(source: Tensor, out: Tensor) -> Op:
    if out.is_cpu:
        return partial(out.numpy().__setitem__, ..., source.numpy())
    return partial(out.copy_, source)


def tanh(source: Tensor, out: Tensor) -> Op:
    if out.is_cpu:
        return partial(np.tanh, source.numpy(), out.numpy())
    return partial(torch.tanh, source, out=out)


def gather(source: Tensor, axis: int, positions: Tensor, out: Tensor) -> Op:
    """Copy the entries at `positions` along an axis of the matrix `source` into the contiguous `out`."""
    shape = (positions.numel(), source.shape[1]) if axis == 0 else (source.shape[0], positions.numel())
    if out.is_cpu:
        # The default mode would go through a temporary buffer.
        return partial(source.numpy().take, positions.view(-1).numpy(), axis, out.view(shape).numpy(), "clip")
    return partial(torch.index_select, source, axis, positions.view(-1), out=out.view(shape))
