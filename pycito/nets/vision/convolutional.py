"""A body of the user's own convolutions and poolings."""

import math
from collections import OrderedDict, deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn import functional

from pycito.arrays import seeded_globals
from pycito.nets.activations import ACTIVATIONS, RRELU_SLOPES, TORCH_ACTIVATIONS, leaky
from pycito.nets.layers import BatchNorm, PReLU
from pycito.nets.vision.body import Body, BoundBody
from pycito.nets.vision.layers import Conv, LayerSpec, SlidingLayer
from pycito.nets.vision.pooled_norm import pays, pooled_norm
from pycito.nets.vision.steps import STATISTICS, LayerStep, Shape, as_text, trace

Operation = Callable[[Tensor, np.random.Generator], Tensor]

# These fall somewhere, or may, so they do not commute with a maximum.
_NOT_MONOTONE = {"gelu", "silu", "mish", "prelu", "rrelu"}


@dataclass(frozen=True)
class ConvBody(Body):
    """A body of the layers that an architecture lists. Step k has the weights `l_<k>`."""

    input_shape: Shape
    layers: tuple[LayerSpec, ...]

    fresh = True
    standardizes = True

    @cached_property
    def steps(self) -> list[LayerStep]:
        return trace(self.layers, self.input_shape)

    @cached_property
    def shapes(self) -> dict[str, Shape]:
        numbered = enumerate(self.steps, 1)
        return {f"l_{k}.{name}": shape for k, step in numbered for name, shape in step.weights.items()}

    @cached_property
    def input_shapes(self) -> list[Shape]:
        """Of each step, and then the output's."""
        return [self.input_shape, *(step.shape for step in self.steps)]

    @cached_property
    def statistic_names(self) -> tuple[str, ...]:
        return tuple(name for name in self.shapes if name.endswith(STATISTICS))

    @cached_property
    def multiplications(self) -> int:
        return sum(
            math.prod(step.shape) * (math.prod(step.weights["weight"][1:]) if step.role == "conv" else 1)
            for step in self.steps
        )

    @cached_property
    def widest(self) -> int:
        return max(map(math.prod, self.input_shapes))

    def describe(self) -> str:
        parts = [f"conv {spec.n_kernels}" if isinstance(spec, Conv) else spec.kind for spec in self.layers]
        return f"{', '.join([as_text(self.input_shape) + ' input', *parts])}, {self.n_features:,} features"

    def initial(self, rng: np.random.Generator) -> np.ndarray:
        flat = np.zeros(self.size, np.float32)
        views = self.named(flat)
        for k, step in enumerate(self.steps, 1):
            for name, values in _initial(step, self.input_shapes[k - 1], rng).items():
                views[f"l_{k}.{name}"][:] = values
        return flat

    def as_module(self, flat: Tensor) -> nn.Module:
        with torch.device("meta"):  # where they draw no random weights
            steps = enumerate(map(_module, self.steps, self.input_shapes), 1)
            modules = OrderedDict((f"l_{k}", module) for k, module in steps)
        network = nn.Sequential(modules).to_empty(device=flat.device).to(flat.dtype)
        counters = {name: torch.tensor(0) for name in network.state_dict() if name not in self.shapes}
        network.load_state_dict(self.named(flat) | counters)
        return network.eval()

    def _bound(self, flat: Tensor, gradient: Tensor | None) -> BoundBody:
        return _BoundConvolutions(self, flat, gradient)


def _module(step: LayerStep, input_shape: Shape) -> nn.Module:
    n_axes = len(input_shape) - 1
    match step.role:
        case "batch_norm":
            return getattr(nn, f"BatchNorm{n_axes}d")(step.shape[0])
        case "activation":
            return TORCH_ACTIVATIONS[step.operation]()
        case "dropout":
            return getattr(nn, f"Dropout{n_axes}d")(step.layer.dropout)
        case "flatten":
            return nn.Flatten()
    return step.layer.to_torch(input_shape)


def _initial(step: LayerStep, input_shape: Shape, rng: np.random.Generator) -> dict[str, Any]:
    """torch's first weights. The usual ones avoid its global generator, which threads would wait for."""
    if step.role == "conv":
        bound = math.prod(step.weights["weight"][1:]) ** -0.5
        return {name: rng.uniform(-bound, bound, shape) for name, shape in step.weights.items()}
    if step.role in ("batch_norm", "activation") or not step.weights:
        entries = (BatchNorm if step.role == "batch_norm" else PReLU).entries
        return {name: entries[name] for name in step.weights}
    with seeded_globals(rng):
        state = _module(step, input_shape).state_dict()
    return {name: state[name].numpy() for name in step.weights}


def _running_order(steps: list[LayerStep]) -> list[int]:
    """Each max pooling moves ahead of the steps that it commutes with, which then see fewer numbers."""
    order: list[int] = []
    for k, step in enumerate(steps):
        at = len(order)
        while step.role == "max_pool" and at and _is_monotone(steps[order[at - 1]]):
            at -= 1
        order.insert(at, k)
    return order


def _is_monotone(step: LayerStep) -> bool:
    return step.role == "dropout" or (step.role == "activation" and step.operation not in _NOT_MONOTONE)


class _BoundConvolutions(BoundBody):
    """A ConvBody on one member's weights.

    It runs channels-last, which is quickest on the CPU. 1-D lacks that layout and runs as an image row.
    """

    def __init__(self, body: ConvBody, flat: Tensor, gradient: Tensor | None) -> None:
        super().__init__(body, flat, gradient)
        self._n_axes = len(body.input_shape) - 1
        self._layout = torch.channels_last_3d if self._n_axes == 3 else torch.channels_last
        steps = body.steps[:-1]
        order = [k for k in _running_order(steps) if self.training or steps[k].role != "dropout"]
        self._operations: list[Operation] = []
        pending = deque(order)
        while pending:
            step = steps[k := pending.popleft()]
            weights = {name: self.tensors[f"l_{k + 1}.{name}"] for name in step.weights}
            pair = step.role, steps[pending[0]].role if pending and self.training else None
            if pair == ("conv", "batch_norm") and "bias" in weights and math.prod(step.shape[1:]) > 1:
                weights["bias"] = weights["bias"].detach()  # the norm cancels it, so its gradient is zero
            if pair == ("conv", "max_pool") and "bias" in weights:  # added after pooling, to fewer numbers
                add_bias = partial(_add_to_channels, weights.pop("bias"))
                pool = self._operation(steps[pending.popleft()], {})
                self._operations += [self._operation(step, weights), pool, add_bias]
            elif pair == ("batch_norm", "max_pool") and self._n_axes < 3:
                window = self._window(steps[pending.popleft()])
                self._operations.append(partial(_norm_and_pool, weights, window))
            elif isinstance(step.layer, SlidingLayer):
                self._operations.append(self._operation(step, weights))
            else:
                self._operations.append(self._through_torch(step, body.input_shapes[k], weights))

    def _through_torch(self, step: LayerStep, input_shape: Shape, weights: dict[str, Tensor]) -> Operation:
        """A kind of layer that only describes its torch module."""
        with torch.device("meta"):
            run = partial(functional_call, _module(step, input_shape).train(self.training), weights)
        return lambda x, _: run(x.squeeze(2)).unsqueeze(2) if self._n_axes == 1 else run(x)

    def _forward(self, x: Tensor, rng: np.random.Generator) -> Tensor:
        if self._operations:
            x = x.unsqueeze(2) if self._n_axes == 1 else x
            x = x.to(self._dtype, memory_format=self._layout, copy=True)
        for operation in self._operations:
            x = operation(x, rng)
        return x.flatten(1).to(self._dtype).contiguous()

    def _window(self, step: LayerStep) -> dict[str, Any]:
        sizes = step.layer.window(self._n_axes)
        if self._n_axes == 1:
            return {name: (int(name != "padding"), *value) for name, value in sizes.items()}
        return sizes

    def _operation(self, step: LayerStep, weights: dict[str, Tensor]) -> Operation:
        if step.role == "batch_norm":
            return partial(_batch_norm, weights, self.training)
        if step.role == "dropout":
            return partial(_drop_channels, step.layer.dropout)
        if step.operation == "prelu":
            return lambda x, _: functional.prelu(x, weights["weight"])
        if step.operation == "rrelu" and self.training:
            return _random_rectifier
        if step.role == "activation":
            activate = ACTIVATIONS[step.operation].function
            return lambda x, _: activate(x)
        sizes = self._window(step)
        function = getattr(functional, f"{step.role}{max(2, self._n_axes)}d")
        if step.role != "conv":
            return lambda x, _: function(x, **sizes)
        kernel = (*weights["weight"].shape[:2], *sizes.pop("kernel_size"))
        return lambda x, _: function(x, weights["weight"].view(kernel), weights.get("bias"), **sizes)


def _batch_norm(weights: dict[str, Tensor], training: bool, x: Tensor, _: object) -> Tensor:
    """One value per channel has no variance, so it takes the running statistics."""
    by_batch = training and x.numel() > x.shape[1]
    return functional.batch_norm(x, **weights, training=by_batch)  # type: ignore[arg-type]


def _norm_and_pool(weights: dict[str, Tensor], sizes: dict[str, Any], x: Tensor, rng: object) -> Tensor:
    if pays(x, weights):
        return pooled_norm(x, weights, sizes)
    return functional.max_pool2d(_batch_norm(weights, True, x, rng), **sizes)


def _add_to_channels(bias: Tensor, x: Tensor, _: np.random.Generator) -> Tensor:
    return x + bias.view(-1, *[1] * (x.ndim - 2))


def _drop_channels(rate: float, x: Tensor, rng: np.random.Generator) -> Tensor:
    kept = rng.random((*x.shape[:2], *[1] * (x.ndim - 2)), np.float32) >= rate
    return x * (torch.from_numpy(kept).to(x) / (1 - rate))


def _random_rectifier(x: Tensor, rng: np.random.Generator) -> Tensor:
    low, high = RRELU_SLOPES
    uniform = torch.from_numpy(rng.random(tuple(x.movedim(1, -1).shape), np.float32)).movedim(-1, 1)
    return leaky(x, low + (high - low) * uniform.to(x))
