"""cito's elastic net: for each weight matrix, lambda * ((1 - alpha) * sum(abs(W)) + alpha * norm(W))."""

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch import Tensor

from pycito.nets.kernels import Op
from pycito.training.member import Settings
from pycito.training.tensors import TrainingTensors


def penalty_ops(
    tensors: TrainingTensors, settings: Sequence[Settings], weights: Tensor, gradients: Tensor
) -> list[Op]:
    """Calls that add the penalty's gradient to `gradients`; none if nothing is penalised."""
    net = tensors.net
    shared = np.array([(member.lambda_, member.alpha) for member in settings])
    matrices = [(block, shared) for block in net.matrices]
    for block, embedding in zip(net.tables, net.embeddings, strict=True):
        if embedding.train:
            named = np.full_like(shared, (embedding.lambda_ or 0, embedding.alpha))
            matrices.append((block, shared if embedding.lambda_ is None else named))
    matrices = [(block, strengths) for block, strengths in matrices if strengths[:, 0].any()]
    if not matrices:
        return []

    # Whole blocks are contiguous, so the biases are masked out once and the rest is quick.
    penalised, absolute = np.zeros(net.size), np.zeros(weights.shape)
    masked = torch.zeros_like(weights)
    ops: list[Op] = []
    for block, strengths in matrices:
        lambda_, alpha = strengths.T
        block.weight_of(penalised)[...] = 1
        block.weight_of(absolute)[...] = (lambda_ * (1 - alpha))[:, None, None]
        if alpha.any():
            factor = tensors.tensor((lambda_ * alpha)[:, None])
            ops.append(partial(_add_direction, masked[:, block.cells], gradients[:, block.cells], factor))
    if absolute.any():
        ops += [masked.sign_, partial(gradients.addcmul_, masked, tensors.tensor(absolute))]
    return [partial(torch.mul, weights, tensors.tensor(penalised), out=masked), *ops]


def _add_direction(matrix: Tensor, gradient: Tensor, factor: Tensor) -> None:
    """The norm's gradient is the matrix scaled to length one, and taken as zero for a matrix of zeros."""
    norm = torch.linalg.vector_norm(matrix, dim=1, keepdim=True).clamp_min_(1e-20)
    gradient.addcmul_(matrix, torch.div(factor, norm, out=norm))
