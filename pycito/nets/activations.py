"""Activation functions, each with the buffered kernels that training uses."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional

from pycito.nets import kernels
from pycito.nets.kernels import Op

aten = torch.ops.aten  # an overload's `op` spares a call through Python

PRELU_START = 0.25
RRELU_SLOPES = (1 / 8, 1 / 3)
_SELU = (1.6732632423543772, 1.0507009873554805, 1.0)
_ELU = (1.0, 1.0, 1.0)


@dataclass(frozen=True)
class Kernels:
    """An activation function with its kernels. Those are optional: without them, autograd does the work.

    `forward_kernel(source, out)` and `backward_kernel(gradient, kept)` bind buffers. The second scales
    `gradient` in place; `kept` is the function's input or, with `keeps_output`, its output.
    """

    function: Callable[[Tensor], Tensor]
    forward_kernel: Callable[[Tensor, Tensor], Op] | None = None
    backward_kernel: Callable[[Tensor, Tensor], Op] | None = None
    keeps_output: bool = False

    def forward(self, source: Tensor, out: Tensor) -> Op:
        if self.forward_kernel:
            return self.forward_kernel(source, out)
        return lambda: out.copy_(self.function(source))


def _forward(kernel: Any, *constants: Any) -> Callable[[Tensor, Tensor], Op]:
    return lambda source, out: partial(kernel, source, *constants, out=out)


def _backward(kernel: Any, *constants: Any) -> Callable[[Tensor, Tensor], Op]:
    return lambda gradient, kept: partial(
        kernel.grad_input.op, gradient, kept, *constants, grad_input=gradient
    )


def _exponential(function: Callable[[Tensor], Tensor], constants: tuple[float, ...]) -> Kernels:
    def backward(gradient: Tensor, kept: Tensor) -> Op:
        return partial(aten.elu_backward.grad_input.op, gradient, *constants, True, kept, grad_input=gradient)

    return Kernels(function, _forward(aten.elu.out.op, *constants), backward, keeps_output=True)


def _clipped(function: Callable[[Tensor], Tensor], low: float, high: float) -> Kernels:
    return Kernels(
        function, _forward(torch.clamp, low, high), _backward(aten.hardtanh_backward, low, high), True
    )


def _relu(source: Tensor, out: Tensor) -> Op:
    return source.relu_ if source is out else partial(torch.clamp_min, source, 0, out=out)


ACTIVATIONS = {
    "relu": Kernels(torch.relu, _relu, _backward(aten.threshold_backward, 0), keeps_output=True),
    "leaky_relu": Kernels(
        functional.leaky_relu,
        _forward(aten.leaky_relu.out.op, 0.01),
        _backward(aten.leaky_relu_backward, 0.01, True),
        keeps_output=True,
    ),
    "tanh": Kernels(torch.tanh, kernels.tanh, _backward(aten.tanh_backward), keeps_output=True),
    "sigmoid": Kernels(
        torch.sigmoid, _forward(torch.sigmoid), _backward(aten.sigmoid_backward), keeps_output=True
    ),
    "elu": _exponential(functional.elu, _ELU),
    "celu": _exponential(functional.celu, _ELU),
    "selu": _exponential(functional.selu, _SELU),
    "relu6": _clipped(functional.relu6, 0.0, 6.0),
    "hardtanh": _clipped(functional.hardtanh, -1.0, 1.0),
    "silu": Kernels(functional.silu, _forward(aten.silu.out.op), _backward(aten.silu_backward)),
    "gelu": Kernels(functional.gelu, None, _backward(aten.gelu_backward)),
    "softplus": Kernels(
        functional.softplus, _forward(aten.softplus.out.op), _backward(aten.softplus_backward, 1.0, 20.0)
    ),
    "softshrink": Kernels(functional.softshrink, None, _backward(aten.softshrink_backward, 0.5)),
    "hardshrink": Kernels(functional.hardshrink, None, _backward(aten.hardshrink_backward, 0.5)),
    "softsign": Kernels(functional.softsign),
    "tanhshrink": Kernels(functional.tanhshrink),
    "log_sigmoid": Kernels(functional.logsigmoid),
    "mish": Kernels(functional.mish),
    # Training gives these two a learnt or a random slope; rrelu predicts with its mean slope.
    "prelu": Kernels(partial(functional.leaky_relu, negative_slope=PRELU_START)),
    "rrelu": Kernels(partial(functional.leaky_relu, negative_slope=sum(RRELU_SLOPES) / 2)),
}
_BY_LOWER_CASE = {kind.lower(): getattr(nn, kind) for kind in nn.modules.activation.__all__}
TORCH_ACTIVATIONS = {name: _BY_LOWER_CASE[name.replace("_", "")] for name in ACTIVATIONS}


def leaky(source: Tensor, slope: Tensor) -> Tensor:
    """A rectifier whose slope below zero is a tensor."""
    return torch.where(source > 0, source, source * slope)
