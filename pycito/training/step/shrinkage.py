"""The recipe's selection of inputs: a group lasso on each input's weights in the first layer."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pycito.training.optimizers import Rate
from pycito.training.tensors import TrainingTensors

EVERY = 4  # steps


class Shrinkage(NamedTuple):
    """The group lasso's strengths, in standard errors of a gradient, to which Adam scales its steps."""

    on_design: float
    on_basis: float
    keeps_norm: bool  # whether what weak inputs lose goes to the strong ones
    is_smooth: bool = False  # whether it does without the basis features of high degree


class Shrinker:
    """The group lasso's proximal step, for all members of a stack."""

    def __init__(
        self, tensors: TrainingTensors, shrinkages: Sequence[Shrinkage], weights: Tensor, steps_per_epoch: int
    ) -> None:
        net = tensors.net
        self._matrix = net.maps[0].weight_of(weights)[..., net.n_embedded :]
        on_inputs, keeps_norm, is_smooth = np.split(np.array(shrinkages, float), [2, 3], 1)
        strengths = np.repeat(on_inputs, [net.n_design, net.n_basis], 1)
        # A batch's gradient is noisier than the whole table's by the root of the number of batches.
        self._strengths = tensors.tensor(strengths[:, None] * EVERY / math.sqrt(steps_per_epoch))
        self._keeps_norm = tensors.tensor(keeps_norm[..., None] / 2)
        is_high = np.r_[np.zeros(net.n_design), tensors.levels[0].scaling.basis.are_high]
        self._in_use = tensors.tensor(1 - (is_smooth * is_high)[:, None]) if is_high.any() else None

    def __call__(self, lr: Rate) -> None:
        if self._in_use is not None:
            self._matrix.mul_(self._in_use)
        squares = self._matrix.square().mean(1, keepdim=True).add_(1e-20)
        pull = self._strengths * (lr[..., None] if isinstance(lr, Tensor) else lr)
        kept = pull.mul_(squares.rsqrt()).neg_().add_(1).clamp_min_(0)
        before, after = squares.sum(2, keepdim=True), squares.mul_(kept).mul_(kept).sum(2, keepdim=True)
        self._matrix.mul_(kept.mul_(torch.pow(before.div_(after.add_(1e-12)), self._keeps_norm)))
