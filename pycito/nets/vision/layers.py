"""The layers that an architecture is written in. A setting left as None takes the architecture's default."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from functools import partial
from typing import Any, ClassVar

import numpy as np
from torch import nn

from pycito.checks import check_choice, check_count, check_flag, check_number
from pycito.errors import ArgumentError
from pycito.nets.activations import ACTIVATIONS

Shape = tuple[int, ...]
PerAxis = int | Sequence[int] | None

WINDOW = ("kernel_size", "stride", "padding", "dilation")
_MOST = 2**31 - 1  # torch's kernels take 32-bit sizes


def _per_axis(name: str, value: Any, low: int = 1) -> int | tuple[int, ...]:
    if not isinstance(value, list | tuple | range) and np.ndim(value) == 0:
        return check_count(name, value, low, _MOST)
    if not 1 <= len(value) <= 3:
        raise ArgumentError(f"{name} has {len(value)} values. Give one, or one for each of up to 3 axes.")
    sizes = tuple(check_count(name, size, low, _MOST) for size in value)
    return sizes if len(sizes) > 1 else sizes[0]


CHECKS: dict[str, Callable[[str, Any], Any]] = {
    "n_neurons": partial(check_count, low=1),
    "n_kernels": partial(check_count, low=1),
    "kernel_size": _per_axis,
    "stride": _per_axis,
    "padding": partial(_per_axis, low=0),
    "dilation": _per_axis,
    "bias": check_flag,
    "activation": partial(check_choice, choices=ACTIVATIONS),
    "normalization": check_flag,
    "dropout": partial(check_number, low=0, high=1, ends="[)"),
}


@dataclass(frozen=True, repr=False)
class LayerSpec:
    """A layer of an architecture. Its fields are its settings, which `CHECKS` checks by name.

    A new kind is a frozen dataclass with a `kind` and `to_torch`. Its output shape, weights, training and
    export all follow from that module.
    """

    kind: ClassVar[str]
    fallbacks: ClassVar[dict[str, Any]] = {}  # for settings that neither it nor the architecture names

    def __init_subclass__(cls) -> None:
        if "kind" in vars(cls):
            KINDS[cls.kind] = cls

    def to_torch(self, shape: Shape) -> nn.Module:
        """The module for samples shaped (channel, *spatial). It keeps their axes, and draws no noise."""
        raise NotImplementedError

    def __post_init__(self) -> None:
        for name, value in self.settings().items():
            if name in CHECKS:
                object.__setattr__(self, name, CHECKS[name](name, value))

    def settings(self) -> dict[str, Any]:
        values = {field.name: getattr(self, field.name) for field in fields(self)}
        return {name: value for name, value in values.items() if value is not None}

    def __repr__(self) -> str:
        """The call that gives this layer, without the sizes and switches that are as usual."""
        usual = _USUAL | {"stride": getattr(self, "kernel_size", None) if "pool" in self.kind else 1}
        shown = [f"{name}={value!r}" for name, value in self.settings().items() if usual.get(name) != value]
        return f"{self.kind}({', '.join(shown)})"


class SlidingLayer(LayerSpec):
    """A layer that slides a window over the spatial axes."""

    def window(self, n_axes: int) -> dict[str, Shape]:
        """Its kernel size, stride, padding and dilation with one value per axis, as torch names them."""
        sizes = {name: size for name, size in self.settings().items() if name in WINDOW}
        return {name: size if isinstance(size, tuple) else (size,) * n_axes for name, size in sizes.items()}

    def to_torch(self, shape: Shape) -> nn.Module:
        return getattr(nn, f"{type(self).__name__}{len(shape) - 1}d")(**self.window(len(shape) - 1))


KINDS: dict[str, type[LayerSpec]] = {}
_USUAL = {"padding": 0, "dilation": 1, "bias": True, "normalization": False, "dropout": 0.0}
_UNITS = {"bias": True, "activation": "relu", "normalization": False, "dropout": 0.0}


@dataclass(frozen=True, repr=False)
class Conv(SlidingLayer):
    """A convolution, as `conv` describes it."""

    kind = "conv"
    fallbacks = {"n_kernels": 10, "kernel_size": 3, "stride": 1, "padding": 0, "dilation": 1} | _UNITS

    n_kernels: Any = None
    kernel_size: Any = None
    stride: Any = None
    padding: Any = None
    dilation: Any = None
    bias: Any = None
    activation: Any = None
    normalization: Any = None
    dropout: Any = None

    def to_torch(self, shape: Shape) -> nn.Module:
        convolution = getattr(nn, f"Conv{len(shape) - 1}d")
        return convolution(shape[0], self.n_kernels, **self.window(len(shape) - 1), bias=self.bias)


@dataclass(frozen=True, repr=False)
class MaxPool(SlidingLayer):
    """A max pooling, as `max_pool` describes it."""

    kind = "max_pool"
    fallbacks: ClassVar[dict[str, Any]] = {"kernel_size": 2, "stride": None, "padding": 0, "dilation": 1}

    kernel_size: Any = None
    stride: Any = None
    padding: Any = None
    dilation: Any = None


@dataclass(frozen=True, repr=False)
class AvgPool(SlidingLayer):
    """An average pooling, as `avg_pool` describes it."""

    kind = "avg_pool"
    fallbacks: ClassVar[dict[str, Any]] = {"kernel_size": 2, "stride": None, "padding": 0}

    kernel_size: Any = None
    stride: Any = None
    padding: Any = None


@dataclass(frozen=True, repr=False)
class Linear(LayerSpec):
    """A hidden dense layer, as `linear` describes it."""

    kind = "linear"
    fallbacks = {"n_neurons": 10} | _UNITS

    n_neurons: Any = None
    bias: Any = None
    activation: Any = None
    normalization: Any = None
    dropout: Any = None


def conv(
    n_kernels: int | None = None,
    kernel_size: PerAxis = None,
    stride: PerAxis = None,
    padding: PerAxis = None,
    dilation: PerAxis = None,
    bias: bool | None = None,
    activation: str | None = None,
    normalization: bool | None = None,
    dropout: float | None = None,
) -> Conv:
    """A convolution, then batch norm, an activation and dropout. The input decides if it is 1-, 2- or 3-D.

    Parameters
    ----------
    n_kernels
        Output channels (10).
    kernel_size, stride, padding, dilation
        One number, or one per spatial axis (3, 1, 0 and 1). Padding adds zeros at both ends.
    bias, activation, normalization
        Whether to add a bias (True), the activation's name ("relu"), and whether to use batch norm (False).
    dropout
        The chance that a whole channel of a sample is dropped in training (0).

    Examples
    --------
    >>> conv(16, kernel_size=(5, 3), normalization=True)
    conv(n_kernels=16, kernel_size=(5, 3), normalization=True)
    """
    return Conv(n_kernels, kernel_size, stride, padding, dilation, bias, activation, normalization, dropout)


def max_pool(
    kernel_size: PerAxis = None, stride: PerAxis = None, padding: PerAxis = None, dilation: PerAxis = None
) -> MaxPool:
    """The largest value in each window.

    Parameters
    ----------
    kernel_size, stride, padding, dilation
        One number, or one per spatial axis (2, the kernel size, 0 and 1).

    Examples
    --------
    >>> max_pool(3, stride=2)
    max_pool(kernel_size=3, stride=2)
    """
    return MaxPool(kernel_size, stride, padding, dilation)


def avg_pool(kernel_size: PerAxis = None, stride: PerAxis = None, padding: PerAxis = None) -> AvgPool:
    """The mean of each window, in which padding counts as zeros.

    Parameters
    ----------
    kernel_size, stride, padding
        One number, or one per spatial axis (2, the kernel size and 0).

    Examples
    --------
    >>> avg_pool(4)
    avg_pool(kernel_size=4)
    """
    return AvgPool(kernel_size, stride, padding)


def linear(
    n_neurons: int | None = None,
    bias: bool | None = None,
    activation: str | None = None,
    normalization: bool | None = None,
    dropout: float | None = None,
) -> Linear:
    """A hidden dense layer on the flattened features. The output layer is added for you.

    Parameters
    ----------
    n_neurons
        Units (10).
    bias, activation, normalization
        As in `conv`.
    dropout
        The chance that a unit is dropped in training (0).

    Examples
    --------
    >>> linear(64, dropout=0.2)
    linear(n_neurons=64, dropout=0.2)
    """
    return Linear(n_neurons, bias, activation, normalization, dropout)
