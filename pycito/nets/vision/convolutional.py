"""A body of the user's own convolutions and poolings."""

from __future__ import annotations

import math
from collections import OrderedDict, deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from pycito.nets.activations import ACTIVATIONS, PRELU_START, RRELU_SLOPES, TORCH_ACTIVATIONS, leaky
from pycito.nets.vision.body import Body, Bound
from pycito.nets.vision.layers import Conv, Spatial
from pycito.nets.vision.pooled_norm import pays, pooled_norm
from pycito.nets.vision.steps import STATISTICS, Shape, Step, as_text, trace, window

Operation = Callable[[Tensor, np.random.Generator], Tensor]

# These fall somewhere, or may, so they do not commute with a maximum.
_NOT_MONOTONE = {"gelu", "silu", "mish", "prelu", "rrelu"}


@dataclass(frozen=True)
class ConvBody(Body):
    input_shape: Shape
    layers: tuple[Spatial, ...]

    fresh = True
    standardizes = True

    @cached_property
    def steps(self) -> list[Step]:
        return trace(self.layers, self.input_shape)

    @cached_property
    def shapes(self) -> dict[str, Shape]:
        return {
            f"l_{k}.{name}": shape
            for k, step in enumerate(self.steps, 1)
            for name, shape in step.weights.items()
        }

    @cached_property
    def statistic_names(self) -> tuple[str, ...]:
        return tuple(name for name in self.shapes if name.endswith(STATISTICS))

    @property
    def multiplications(self) -> int:
        return sum(
            math.prod(step.shape) * (math.prod(step.weights["weight"][1:]) if step.role == "conv" else 1)
            for step in self.steps
        )

    @property
    def widest(self) -> int:
        return max(math.prod(shape) for shape in (self.input_shape, *(step.shape for step in self.steps)))

    def describe(self) -> str:
        parts = [f"conv {each.n_kernels}" if isinstance(each, Conv) else each.kind for each in self.layers]
        return f"{', '.join([as_text(self.input_shape) + ' input', *parts])}, {self.n_features:,} features"

    def initial(self, rng: np.random.Generator) -> np.ndarray:
        flat = np.zeros(self.size, np.float32)
        views = self.named(flat)
        for k, step in enumerate(self.steps, 1):
            for name, shape in step.weights.items():
                if step.role == "conv":
                    bound = math.prod(step.weights["weight"][1:]) ** -0.5
                    views[f"l_{k}.{name}"][:] = rng.uniform(-bound, bound, shape)
                elif name in ("weight", "running_var"):
                    views[f"l_{k}.{name}"][:] = PRELU_START if step.role == "activation" else 1
        return flat

    def as_module(self, flat: Tensor) -> nn.Module:
        modules = OrderedDict((f"l_{k}", _module(step)) for k, step in enumerate(self.steps, 1))
        network = nn.Sequential(modules).to_empty(device=flat.device).to(flat.dtype)
        counters = {name: torch.tensor(0) for name in network.state_dict() if name not in self.shapes}
        network.load_state_dict(self.named(flat) | counters)
        return network.eval()

    def _bound(self, flat: Tensor, gradient: Tensor | None) -> Bound:
        return _BoundConvolutions(self, flat, gradient)


def _module(step: Step) -> nn.Module:
    """On the meta device, where it draws no random weights."""
    layer, n_axes = step.layer, len(step.shape) - 1
    match step.role:
        case "conv":
            outputs, inputs = step.weights["weight"][:2]
            kind = getattr(nn, f"Conv{n_axes}d")
            return kind(inputs, outputs, **window(layer, n_axes), bias=layer.bias, device="meta")
        case "max_pool" | "avg_pool":
            return getattr(nn, f"{type(layer).__name__}{n_axes}d")(**window(layer, n_axes))
        case "batch_norm":
            return getattr(nn, f"BatchNorm{n_axes}d")(step.shape[0], device="meta")
        case "activation":
            return TORCH_ACTIVATIONS[step.operation]()
        case "dropout":
            return getattr(nn, f"Dropout{n_axes}d")(layer.dropout)
    return nn.Flatten()


def _running_order(steps: list[Step]) -> list[int]:
    """Each max pooling moves ahead of the steps that it commutes with, which then see fewer numbers."""
    order: list[int] = []
    for k, step in enumerate(steps):
        at = len(order)
        while step.role == "max_pool" and at and _is_monotone(steps[order[at - 1]]):
            at -= 1
        order.insert(at, k)
    return order


def _is_monotone(step: Step) -> bool:
    return step.role == "dropout" or (step.role == "activation" and step.operation not in _NOT_MONOTONE)


class _BoundConvolutions(Bound):
    """Runs channels-last, which is quickest on the CPU. 1-D lacks that layout and runs as an image row."""

    def __init__(self, body: ConvBody, flat: Tensor, gradient: Tensor | None) -> None:
        super().__init__(body, flat, gradient)
        self._n_axes = len(body.input_shape) - 1
        self._layout = torch.channels_last_3d if self._n_axes == 3 else torch.channels_last
        steps = body.steps[:-1]
        order = [k for k in _running_order(steps) if self.training or steps[k].role != "dropout"]
        pending = deque(
            (steps[k], {name: self.tensors[f"l_{k + 1}.{name}"] for name in steps[k].weights}) for k in order
        )
        self._operations: list[Operation] = []
        while pending:
            step, own = pending.popleft()
            pair = step.role, pending[0][0].role if pending and self.training else None
            if pair == ("conv", "batch_norm") and "bias" in own and math.prod(step.shape[1:]) > 1:
                own["bias"] = own["bias"].detach()  # the norm cancels it, so its gradient is zero
            if pair == ("conv", "max_pool") and "bias" in own:  # added after pooling, to fewer numbers
                bias = own.pop("bias")
                pool = self._operation(*pending.popleft())
                self._operations += [self._operation(step, own), pool, partial(_add_to_channels, bias)]
            elif pair == ("batch_norm", "max_pool") and self._n_axes < 3:
                self._operations.append(partial(_norm_and_pool, own, self._window(pending.popleft()[0])))
            else:
                self._operations.append(self._operation(step, own))

    def _forward(self, x: Tensor, rng: np.random.Generator) -> Tensor:
        if self._operations:
            x = x.unsqueeze(2) if self._n_axes == 1 else x
            x = x.to(self._dtype, memory_format=self._layout, copy=True)
        for operation in self._operations:
            x = operation(x, rng)
        return x.flatten(1).to(self._dtype).contiguous()

    def _window(self, step: Step) -> dict[str, Any]:
        sizes = window(step.layer, self._n_axes)
        if self._n_axes == 1:
            return {name: (int(name != "padding"), *value) for name, value in sizes.items()}
        return sizes

    def _operation(self, step: Step, own: dict[str, Tensor]) -> Operation:
        if step.role == "batch_norm":
            return partial(_batch_norm, own, self.training)
        if step.role == "dropout":
            return partial(_drop_channels, step.layer.dropout)
        if step.operation == "prelu":
            return lambda x, _: functional.prelu(x, own["weight"])
        if step.operation == "rrelu" and self.training:
            return _random_rectifier
        if step.role == "activation":
            activate = ACTIVATIONS[step.operation].function
            return lambda x, _: activate(x)
        sizes = self._window(step)
        function = getattr(functional, f"{step.role}{max(2, self._n_axes)}d")
        if step.role != "conv":
            return lambda x, _: function(x, **sizes)
        kernel = (*own["weight"].shape[:2], *sizes.pop("kernel_size"))
        return lambda x, _: function(x, own["weight"].view(kernel), own.get("bias"), **sizes)


def _batch_norm(own: dict[str, Tensor], training: bool, x: Tensor, _: np.random.Generator) -> Tensor:
    """One value per channel has no variance, so it takes the running statistics."""
    return functional.batch_norm(x, **own, training=training and x.numel() > x.shape[1])  # type: ignore[arg-type]


def _norm_and_pool(
    own: dict[str, Tensor], sizes: dict[str, Any], x: Tensor, rng: np.random.Generator
) -> Tensor:
    if pays(x, own):
        return pooled_norm(x, own, sizes)
    return functional.max_pool2d(_batch_norm(own, True, x, rng), **sizes)


def _add_to_channels(bias: Tensor, x: Tensor, _: np.random.Generator) -> Tensor:
    return x + bias.view(-1, *[1] * (x.ndim - 2))


def _drop_channels(rate: float, x: Tensor, rng: np.random.Generator) -> Tensor:
    kept = rng.random((*x.shape[:2], *[1] * (x.ndim - 2)), np.float32) >= rate
    return x * (torch.from_numpy(kept).to(x) / (1 - rate))


def _random_rectifier(x: Tensor, rng: np.random.Generator) -> Tensor:
    low, high = RRELU_SLOPES
    uniform = torch.from_numpy(rng.random(tuple(x.movedim(1, -1).shape), np.float32)).movedim(-1, 1)
    return leaky(x, low + (high - low) * uniform.to(x))
