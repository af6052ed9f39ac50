"""The single operations that layers stand for, with their output shapes and weights. Nothing is allocated."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from pycito.checks import check_count
from pycito.errors import ArgumentError
from pycito.nets.vision.layers import WINDOW, Conv, LayerSpec, Linear, Spatial

Shape = tuple[int, ...]

STATISTICS = ("running_mean", "running_var")
MOST_NUMBERS = 1_000_000_000  # in the weights of a network, and in one sample's output of a layer


@dataclass(frozen=True)
class Step:
    """`role` is a layer's kind, "batch_norm", "activation", "dropout" or "flatten"; `operation` its label."""

    role: str
    operation: str
    shape: Shape
    layer: Any = None
    weights: dict[str, Shape] = field(default_factory=dict)

    @property
    def n_parameters(self) -> int:
        return sum(math.prod(shape) for name, shape in self.weights.items() if name not in STATISTICS)


def as_text(shape: Sequence[int]) -> str:
    return " x ".join(map(str, shape))


def check_shape(input_shape: Any) -> Shape:
    if not isinstance(input_shape, list | tuple) and not getattr(input_shape, "ndim", 0):
        input_shape = [input_shape]
    if not 2 <= len(input_shape) <= 4:
        raise ArgumentError(
            "input_shape must be one sample's channels and 1 to 3 spatial sizes, such as (3, 64, 64), "
            f"not {tuple(input_shape[:6])}."
        )
    return tuple(check_count("input_shape", size, 1) for size in input_shape)


def window(layer: Spatial, n_axes: int) -> dict[str, Shape]:
    """The layer's kernel size, stride, padding and dilation with one value per axis, as torch names them."""
    values = {name: value for name, value in layer.settings().items() if name in WINDOW}
    return {name: value if isinstance(value, tuple) else (value,) * n_axes for name, value in values.items()}


def trace(layers: Sequence[Spatial | Linear], shape: Shape, first: int = 1) -> list[Step]:
    """All steps of `layers` on a sample of `shape`, flattening included. Errors count layers from `first`."""
    steps: list[Step] = []
    n_parameters = 0
    for position, layer in enumerate(layers, first):
        if isinstance(layer, Linear):
            steps += _flatten(shape)
            own = list(_dense(layer, math.prod(shape)))
        else:
            own = list(_spatial(layer, shape, _output_sizes(position, layer, shape)))
        steps += own
        shape = own[-1].shape
        n_parameters += sum(step.n_parameters for step in own)
        if max(n_parameters, math.prod(shape)) > MOST_NUMBERS:
            raise ArgumentError(
                f"{_name(position, layer)} gives {as_text(shape)} numbers per sample and brings the network "
                f"to {n_parameters:,} parameters; the limit for each is {MOST_NUMBERS:,}. "
                "Use fewer units, or pool before it."
            )
    return steps + _flatten(shape)


def output_step(n_inputs: int, n_outputs: int) -> Step:
    return next(_dense(Linear(n_outputs, bias=True), n_inputs))


def _name(position: int, layer: LayerSpec) -> str:
    return f"Layer {position}, {layer!r},"


def _flatten(shape: Shape) -> list[Step]:
    return [Step("flatten", "flatten", (math.prod(shape),))] if len(shape) > 1 else []


def _output_sizes(position: int, layer: Spatial, shape: Shape) -> Shape:
    name, sizes = _name(position, layer), shape[1:]
    own = {"dilation": (1,) * len(sizes)} | window(layer, len(sizes))
    for setting, values in own.items():
        if len(values) != len(sizes):
            raise ArgumentError(
                f"{name} has {len(values)} values for {setting}, but its input is {len(sizes)}-D "
                f"({as_text(shape)}, channels first). Give one value, or one per spatial axis."
            )
    output = []
    for size, kernel, stride, padding, dilation in zip(sizes, *(own[key] for key in WINDOW), strict=True):
        if not isinstance(layer, Conv) and 2 * padding > kernel:
            raise ArgumentError(f"{name} pads by more than half of its kernel_size. Use less padding.")
        output.append((size + 2 * padding - dilation * (kernel - 1) - 1) // stride + 1)
    # torch's 3-D average refuses a kernel that fits only with the padding.
    unpadded = layer.kind == "avg_pool" and len(sizes) == 3
    if min(output) < 1 or (unpadded and any(n < k for n, k in zip(sizes, own["kernel_size"], strict=True))):
        raise ArgumentError(
            f"{name} shrinks its input of {as_text(shape)} (channels first) to nothing. "
            "Use a smaller kernel, padding, fewer layers before it, or larger inputs."
        )
    return tuple(output)


def _spatial(layer: Spatial, shape: Shape, sizes: Shape) -> Iterator[Step]:
    operation = f"{layer.kind}{len(sizes)}d"
    if isinstance(layer, Conv):
        kernel = (layer.n_kernels, shape[0], *window(layer, len(sizes))["kernel_size"])
        yield from _mapped(layer, operation, kernel, (layer.n_kernels, *sizes))
    else:
        yield Step(layer.kind, operation, (shape[0], *sizes), layer)


def _dense(layer: Linear, n_inputs: int) -> Iterator[Step]:
    return _mapped(layer, "linear", (layer.n_neurons, n_inputs), (layer.n_neurons,))


def _mapped(layer: Conv | Linear, operation: str, weight: Shape, shape: Shape) -> Iterator[Step]:
    units, n_axes = shape[:1], max(1, len(shape) - 1)
    yield Step(
        layer.kind, operation, shape, layer, {"weight": weight} | ({"bias": units} if layer.bias else {})
    )
    if layer.normalization:
        weights = dict.fromkeys(("weight", "bias", *STATISTICS), units)
        yield Step("batch_norm", f"batch_norm{n_axes}d", shape, layer, weights)
    slope: dict[str, Shape] = {"weight": (1,)} if layer.activation == "prelu" else {}
    yield Step("activation", layer.activation, shape, layer, slope)
    if layer.dropout:
        yield Step("dropout", "dropout" if n_axes == 1 else f"dropout{n_axes}d", shape, layer)
