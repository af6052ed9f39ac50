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

from pycito.threads import blas_kernels, in_tile
from pycito.torch_internals import onednn_linear

Op = Callable[[], object]

_LARGE_PRODUCT, _FEWEST_ROWS = 4e6, 32
LARGE_BY_TORCH = torch.backends.mkldnn.is_available() and torch.backends.cpu.get_cpu_capability() == "AVX512"

# With these kernels OpenBLAS multiplies small matrices without copying them first, which is twice as fast.
_AVX512_KERNELS = {"SkylakeX", "Cooperlake", "SapphireRapids"}
_SMALL_PRODUCT = 10**6  # multiplications
_SMALL_DOTS = 1200  # results, where each is the dot product of two contiguous rows
_KERNEL_ROWS = 4  # of the result, which such a kernel computes at once


def _blas_has_avx512() -> bool:
    return blas_kernels() <= _AVX512_KERNELS


def padded(rows: int) -> int:
    """A batch width that fills whole vectors. BLAS takes a third longer over 15 rows than over 16."""
    return rows + -rows % (16 if _blas_has_avx512() and -rows % 16 <= rows // 16 else 4)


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
        return _in_slabs(left.numpy(), right.numpy(), out.numpy(), _slab_rows(left, right))
    return partial(torch.bmm, left, right, out=out)


def _slab_rows(left: Tensor, right: Tensor) -> int:
    """How many rows of a weight gradient make a small product. All of them, where slabs gain nothing."""
    (_, rows, length), columns = left.shape, right.shape[2]
    dots = columns and left.stride(2) == right.stride(1) == 1
    if not (_blas_has_avx512() and dots and length > max(rows, columns)):
        return rows
    most = min(_SMALL_DOTS, _SMALL_PRODUCT // length) // columns
    return most - most % _KERNEL_ROWS if 2 * _KERNEL_ROWS <= most < rows else rows


def _in_slabs(left: np.ndarray, right: np.ndarray, out: np.ndarray, rows: int) -> Op:
    if rows == left.shape[1]:
        return partial(np.matmul, left, right, out)
    whole = left.shape[1] - left.shape[1] % rows
    slabs, results = (array[:, :whole].reshape(len(array), -1, rows, array.shape[2]) for array in (left, out))
    first = partial(np.matmul, slabs, right[:, None], results)
    if whole == left.shape[1]:
        return first
    rest = partial(np.matmul, left[:, whole:], right, out[:, whole:])
    return lambda: (first(), rest())


def _dense(matrices: Tensor) -> bool:
    """With gaps between its rows, a matrix would take oneDNN a thousand times as long."""
    return matrices[0].is_contiguous() or matrices[0].T.is_contiguous()


def _large_products(members: list[tuple[Tensor, Tensor, Tensor]]) -> None:
    for left, right, out in members:
        if left.is_contiguous():
            out.copy_(onednn_linear(left, right.T)[: len(out)])
        else:
            out.copy_(onednn_linear(right.T, left).T[: len(out)])


def affine(inputs: Tensor, matrix: Tensor, bias: Tensor | None) -> Tensor:
    """`inputs @ matrix + bias` for each member. NumPy's faster product takes over where it cannot harm."""
    if in_tile.get() and torch.is_inference_mode_enabled():  # no second pool wakes, and no gradient is wanted
        x, weight = inputs.numpy(), matrix.numpy()
        by_unit = inputs.stride(-2) < inputs.stride(-1)  # the result keeps the layout of the inputs
        out = torch.from_numpy((weight.mT @ x.mT).mT if by_unit else x @ weight)
        return out if bias is None else out.add_(bias)
    return torch.bmm(inputs, matrix) if bias is None else torch.baddbmm(bias, inputs, matrix)


def copy(source: Tensor, out: Tensor) -> Op:
    if out.is_cpu:
        return partial(out.numpy().__setitem__, ..., source.numpy())
    return partial(out.copy_, source)


def copy_rows(source: Tensor, which: np.ndarray, out: Tensor) -> None:
    """Copy the rows of a contiguous matrix for which `which` is true."""
    if out.is_cpu:
        row = f"V{out.shape[1] * out.itemsize}"  # as one item, a row is copied or skipped at once
        np.copyto(out.numpy().view(row), source.numpy().view(row), where=which[:, None])
    else:
        torch.where(torch.from_numpy(which[:, None]).to(out.device), source, out, out=out)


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
