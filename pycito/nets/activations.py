"""Activation functions, each with the buffered kernels that training uses."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from pycito.nets import kernels
from pycito.nets.kernels import Op

aten = torch.ops.aten  # an overload's `op` spares a call through Python

PRELU_START = 0.25
RRELU_SLOPES = (1 / 8, 1 / 3)
_SELU = (1.6732632423543772, 1.0507009873554805, 1.0)
_ELU = (1.0, 1.0, 1.0)


@dataclass(frozen=True)
class Activation:
    """A differentiable `function`. Kernels are optional: without them, autograd does the work.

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

    def backward(self, gradient: Tensor, kept: Tensor) -> Op:
        if self.backward_kernel:
            return self.backward_kernel(gradient, kept)

        def by_autograd() -> None:
            with torch.inference_mode(False), torch.enable_grad():
                source = kept.detach().requires_grad_()
                (scaled,) = torch.autograd.grad(self.function(source), source, gradient)
            gradient.copy_(scaled)

        return by_autograd


def _forward(kernel: Any, *constants: Any) -> Callable[[Tensor, Tensor], Op]:
    return lambda source, out: partial(kernel, source, *constants, out=out)


def _backward(kernel: Any, *constants: Any) -> Callable[[Tensor, Tensor], Op]:
    return lambda gradient, kept: partial(
        kernel.grad_input.op, gradient, kept, *constants, grad_input=gradient
    )


def _exponential(function: Callable[[Tensor], Tensor], constants: tuple[float, ...]) -> Activation:
    def backward(gradient: Tensor, kept: Tensor) -> Op:
        return partial(aten.elu_backward.grad_input.op, gradient, *constants, True, kept, grad_input=gradient)

    return Activation(function, _forward(aten.elu.out.op, *constants), backward, keeps_output=True)


def _clipped(function: Callable[[Tensor], Tensor], low: float, high: float) -> Activation:
    return Activation(
        function, _forward(torch.clamp, low, high), _backward(aten.hardtanh_backward, low, high), True
    )


def _relu(source: Tensor, out: Tensor) -> Op:
    return source.relu_ if source is out else partial(torch.clamp_min, source, 0, out=out)


ACTIVATIONS = {
    "relu": Activation(torch.relu, _relu, _backward(aten.threshold_backward, 0), keeps_output=True),
    "leaky_relu": Activation(
        functional.leaky_relu,
        _forward(aten.leaky_relu.out.op, 0.01),
        _backward(aten.leaky_relu_backward, 0.01, True),
        keeps_output=True,
    ),
    "tanh": Activation(torch.tanh, kernels.tanh, _backward(aten.tanh_backward), keeps_output=True),
    "sigmoid": Activation(
        torch.sigmoid, _forward(torch.sigmoid), _backward(aten.sigmoid_backward), keeps_output=True
    ),
    "elu": _exponential(functional.elu, _ELU),
    "celu": _exponential(functional.celu, _ELU),
    "selu": _exponential(functional.selu, _SELU),
    "relu6": _clipped(functional.relu6, 0.0, 6.0),
    "hardtanh": _clipped(functional.hardtanh, -1.0, 1.0),
    "silu": Activation(functional.silu, _forward(aten.silu.out.op), _backward(aten.silu_backward)),
    "gelu": Activation(functional.gelu, None, _backward(aten.gelu_backward)),
    "softplus": Activation(
        functional.softplus, _forward(aten.softplus.out.op), _backward(aten.softplus_backward, 1.0, 20.0)
    ),
    "softshrink": Activation(functional.softshrink, None, _backward(aten.softshrink_backward, 0.5)),
    "hardshrink": Activation(functional.hardshrink, None, _backward(aten.hardshrink_backward, 0.5)),
    "softsign": Activation(functional.softsign),
    "tanhshrink": Activation(functional.tanhshrink),
    "log_sigmoid": Activation(functional.logsigmoid),
    "mish": Activation(functional.mish),
    # Training gives these two a learnt or a random slope; rrelu predicts with its mean slope.
    "prelu": Activation(partial(functional.leaky_relu, negative_slope=PRELU_START)),
    "rrelu": Activation(partial(functional.leaky_relu, negative_slope=sum(RRELU_SLOPES) / 2)),
}


def leaky(source: Tensor, slope: Tensor) -> Tensor:
    """A rectifier whose slope below zero is a tensor."""
    return torch.where(source > 0, source, source * slope)
