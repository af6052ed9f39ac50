"""Batch norm and then max pooling as one training step, which normalises only the maxima."""

from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from pycito.nets.layers import NORM_EPS, NORM_MOMENTUM

FEWEST_VALUES = 2**20  # smaller batches stay in the cache, where the separate steps are as quick


def pays(x: Tensor, norm: dict[str, Tensor]) -> bool:
    """Only a norm whose weights are all positive keeps the order within each window."""
    is_large = x.is_cpu and x.numel() >= FEWEST_VALUES
    return is_large and x.is_contiguous(memory_format=torch.channels_last) and bool(norm["weight"].min() > 0)


def pooled_norm(x: Tensor, norm: dict[str, Tensor], window: dict[str, Any]) -> Tensor:
    statistics = norm["running_mean"], norm["running_var"]
    return _PooledNorm.apply(x, norm["weight"], norm["bias"], statistics, window)


class _PooledNorm(torch.autograd.Function):
    """Batch norm and max pooling as one node of autograd."""

    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor, statistics: tuple[Tensor, Tensor], window: dict
    ) -> Tensor:
        mean, variance = torch.batch_norm_update_stats(x, *statistics, NORM_MOMENTUM)
        maxima, places = functional.max_pool2d_with_indices(x, **window)
        ctx.save_for_backward(x, maxima, places, weight, mean, variance)
        ctx.window = [window[name] for name in ("kernel_size", "stride", "padding", "dilation")]
        return functional.batch_norm(maxima, mean, variance, weight, bias, eps=NORM_EPS)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:  # type: ignore[override]
        x, maxima, places, weight, mean, variance = ctx.saved_tensors
        gradient = gradient.contiguous(memory_format=torch.channels_last)
        by_maxima, by_weight, by_bias = torch.ops.aten.native_batch_norm_backward(
            gradient, maxima, weight, mean, variance, None, None, False, NORM_EPS, [True] * 3
        )
        by_x = torch.ops.aten.max_pool2d_with_indices_backward(by_maxima, x, *ctx.window, False, places)
        # Through the batch's mean and variance, every value of x has a gradient that is linear in it.
        inverse = (variance + NORM_EPS).rsqrt()
        share = weight * inverse / -(x.numel() // len(weight))
        slope = share * by_weight * inverse
        width = x.shape[3]
        # Long rows vectorise.
        rows, of_x = (tensor.permute(0, 2, 3, 1).view(len(x), x.shape[2], -1) for tensor in (by_x, x))
        rows.addcmul_(of_x, slope.repeat(width)).add_((share * by_bias - slope * mean).repeat(width))
        return by_x, by_weight, by_bias, None, None
