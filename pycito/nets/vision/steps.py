"""The single operations that layers stand for, with their output shapes and weights. Nothing is allocated."""

import math
import operator
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import torch

from pycito.checks import check_count
from pycito.errors import ArgumentError
from pycito.nets.vision.layers import WINDOW, Conv, LayerSpec, Linear, Shape, SlidingLayer

STATISTICS = ("running_mean", "running_var")
MOST_NUMBERS = 1_000_000_000  # in the weights of a network, and in one sample's output of a layer


@dataclass(frozen=True)
class LayerStep:
    """One torch module of a network, and one row of its summary."""

    role: str  # a layer's kind, "batch_norm", "activation", "dropout" or "flatten"
    operation: str  # its label
    shape: Shape  # of its output for one sample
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


def trace(layers: Sequence[LayerSpec], shape: Shape, first: int = 1) -> list[LayerStep]:
    """All steps of `layers` on a sample of `shape`, flattening included. Errors count layers from `first`."""
    steps: list[LayerStep] = []
    n_parameters = 0
    for position, layer in enumerate(layers, first):
        name = f"Layer {position}, {layer!r},"
        added = _steps_of(layer, shape, name)
        steps += added
        shape = added[-1].shape
        n_parameters += sum(step.n_parameters for step in added)
        if max(n_parameters, math.prod(shape)) > MOST_NUMBERS:
            raise ArgumentError(
                f"{name} gives {as_text(shape)} numbers per sample and brings the network "
                f"to {n_parameters:,} parameters; the limit for each is {MOST_NUMBERS:,}. "
                "Use fewer units, or pool before it."
            )
    return steps + _flatten(shape)


def _flatten(shape: Shape) -> list[LayerStep]:
    return [LayerStep("flatten", "flatten", (math.prod(shape),))] if len(shape) > 1 else []


def _output_sizes(layer: SlidingLayer, shape: Shape, name: str) -> Shape:
    sizes = shape[1:]
    window = {"dilation": (1,) * len(sizes)} | layer.window(len(sizes))
    for setting, values in window.items():
        if len(values) != len(sizes):
            raise ArgumentError(
                f"{name} has {len(values)} values for {setting}, but its input is {len(sizes)}-D "
                f"({as_text(shape)}, channels first). Give one value, or one per spatial axis."
            )
    output = []
    for size, kernel, stride, padding, dilation in zip(sizes, *(window[key] for key in WINDOW), strict=True):
        if not isinstance(layer, Conv) and 2 * padding > kernel:
            raise ArgumentError(f"{name} pads by more than half of its kernel_size. Use less padding.")
        output.append((size + 2 * padding - dilation * (kernel - 1) - 1) // stride + 1)
    # torch's 3-D average refuses a kernel that fits only with the padding.
    unpadded = layer.kind == "avg_pool" and len(sizes) == 3
    if min(output) < 1 or (unpadded and any(map(operator.lt, sizes, window["kernel_size"]))):
        raise ArgumentError(
            f"{name} shrinks its input of {as_text(shape)} (channels first) to nothing. "
            "Use a smaller kernel, padding, fewer layers before it, or larger inputs."
        )
    return tuple(output)


def _steps_of(layer: LayerSpec, shape: Shape, name: str) -> list[LayerStep]:
    """Shapes are worked out here where a message can then name the cause, and else by torch."""
    if isinstance(layer, Linear):
        units = (layer.n_neurons,)
        return _flatten(shape) + _with_followers(layer, "linear", (*units, math.prod(shape)), units)
    if not isinstance(layer, SlidingLayer):
        try:
            with torch.device("meta"):
                module = layer.to_torch(shape).eval()
                output = module(torch.empty(2, *shape))
        except (RuntimeError, ValueError) as error:
            raise ArgumentError(f"{name} cannot take {as_text(shape)} (channels first): {error}") from error
        weights = {key: tuple(t.shape) for key, t in module.state_dict().items() if t.is_floating_point()}
        return [LayerStep(layer.kind, layer.kind, tuple(output.shape[1:]), layer, weights)]
    sizes = _output_sizes(layer, shape, name)
    operation = f"{layer.kind}{len(sizes)}d"
    if not isinstance(layer, Conv):
        return [LayerStep(layer.kind, operation, (shape[0], *sizes), layer)]
    kernel = (layer.n_kernels, shape[0], *layer.window(len(sizes))["kernel_size"])
    return _with_followers(layer, operation, kernel, (layer.n_kernels, *sizes))


def _with_followers(layer: Conv | Linear, operation: str, weight: Shape, shape: Shape) -> list[LayerStep]:
    """The linear map, and the batch norm, activation and dropout that follow it."""
    units, n_axes = shape[:1], max(1, len(shape) - 1)
    bias = {"bias": units} if layer.bias else {}
    steps = [LayerStep(layer.kind, operation, shape, layer, {"weight": weight} | bias)]
    if layer.normalization:
        weights = dict.fromkeys(("weight", "bias", *STATISTICS), units)
        steps.append(LayerStep("batch_norm", f"batch_norm{n_axes}d", shape, layer, weights))
    slope: dict[str, Shape] = {"weight": (1,)} if layer.activation == "prelu" else {}
    steps.append(LayerStep("activation", layer.activation, shape, layer, slope))
    if layer.dropout:
        steps.append(LayerStep("dropout", "dropout" if n_axes == 1 else f"dropout{n_axes}d", shape, layer))
    return steps


Step = LayerStep  # as the summaries that 0.2.0 pickled name it
