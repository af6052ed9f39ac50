"""Operations bound once to fixed buffers, so that a training step is a plain list of calls.

On the CPU some run through NumPy on zero-copy views: its calls cost less than torch's, and its OpenBLAS is
up to twice as fast as torch's MKL on AMD processors.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor

Op = Callable[[], object]


def product(left: Tensor, right: Tensor, out: Tensor) -> Op:
    """The matrix product of each member."""
    if left.shape[-1] == 1:  # neither BLAS path is quick at outer products
        return partial(torch.mul, left, right, out=out)
    if out.is_cpu:
        return partial(np.matmul, left.numpy(), right.numpy(), out.numpy())
    return partial(torch.bmm, left, right, out=out)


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
