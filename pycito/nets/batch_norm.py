"""Batch norm of a dense layer in a stack whose batches are padded. Units are laid out (member, unit, row)."""

import torch
from torch import Tensor

from pycito.nets.layers import NORM_EPS

MOMENTUM = 0.1


class BatchNorm:
    """`state` and its `gradient` are a norm's block. `real` is 1 for the rows that count, (member, 1, row).

    A batch of one row has no variance, so it is normalised as in prediction.
    """

    def __init__(self, state: Tensor, gradient: Tensor | None, real: Tensor) -> None:
        self._scale, self._shift, self._mean, self._variance = state[..., None].unbind(1)
        self._gradient, self._real = gradient, real

    def forward(self, units: Tensor) -> None:
        mean, variance = self._mean, self._variance
        if self._gradient is not None:
            count = self._real.sum(2, keepdim=True)
            several = count > 1
            self._share = self._real * several / count
            mean = torch.where(several, (units * self._share).sum(2, keepdim=True), mean)
            variance = torch.where(several, ((units - mean).square() * self._share).sum(2, True), variance)
            self._mean.lerp_(mean, MOMENTUM)
            self._variance.lerp_(variance * count / (count - 1).clamp_min(1), MOMENTUM)
        self._inverse = (variance + NORM_EPS).rsqrt()
        self._normal = (units - mean) * self._inverse
        torch.addcmul(self._shift, self._normal, self._scale, out=units)

    def backward(self, gradient: Tensor) -> None:
        assert self._gradient is not None
        by_scale, by_shift = (gradient * self._normal).sum(2, True), gradient.sum(2, True)
        self._gradient[:, 0], self._gradient[:, 1] = by_scale[..., 0], by_shift[..., 0]
        gradient.sub_(self._share * (by_shift + self._normal * by_scale)).mul_(self._scale * self._inverse)
