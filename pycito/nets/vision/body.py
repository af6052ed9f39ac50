"""What every body shares. A body turns arrays into features, which the dense layers then take."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import fields
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

from pycito.nets.blocks import Array
from pycito.nets.vision.steps import LayerStep, Shape


class Body(ABC):
    """The part of an array tower before its dense layers, with its weights laid out in one flat vector.

    Subclasses are frozen dataclasses.
    """

    input_shape: Shape

    @property
    @abstractmethod
    def steps(self) -> list[LayerStep]:
        """Its operations; the last one gives the features."""

    @property
    @abstractmethod
    def shapes(self) -> dict[str, Shape]:
        """The tensors in the flat vector, in their order there."""

    @property
    @abstractmethod
    def statistic_names(self) -> tuple[str, ...]:
        """Those of `shapes` that the forward pass updates, and no gradient does."""

    @property
    @abstractmethod
    def multiplications(self) -> int:
        """Per sample, in the forward pass."""

    @property
    @abstractmethod
    def widest(self) -> int:
        """The numbers in the largest activation of one sample."""

    @property
    @abstractmethod
    def fresh(self) -> bool:
        """Whether `initial` draws its weights, as opposed to giving pretrained ones."""

    @property
    @abstractmethod
    def standardizes(self) -> bool:
        """Whether the caller is to standardise each channel. If not, the body takes the user's values."""

    @abstractmethod
    def describe(self) -> str:
        """One line."""

    @abstractmethod
    def initial(self, rng: np.random.Generator) -> np.ndarray:
        """One member's weights, in float32."""

    @abstractmethod
    def as_module(self, flat: Tensor) -> nn.Module:
        """A plain copy in evaluation mode."""

    @abstractmethod
    def _bound(self, flat: Tensor, gradient: Tensor | None) -> BoundBody: ...

    def bind(self, flat: Tensor, gradient: Tensor | None = None) -> BoundBody:
        """Run on views of `flat`: in training mode if there is a `gradient` to fill, else for evaluation."""
        with torch.inference_mode(False):
            return self._bound(flat, gradient)

    def check_input(self, mean: np.ndarray, sd: np.ndarray) -> Body:
        """The body for inputs whose channels have these statistics."""
        return self

    @property
    def n_features(self) -> int:
        return self.steps[-1].shape[0]

    @property
    def n_modules(self) -> int:
        """How many of the numbers in `l_<k>` it takes."""
        return len(self.steps)

    @cached_property
    def places(self) -> dict[str, slice]:
        places, start = {}, 0
        for name, shape in self.shapes.items():
            places[name] = slice(start, start := start + math.prod(shape))
        return places

    @cached_property
    def size(self) -> int:
        return sum(math.prod(shape) for shape in self.shapes.values())

    @property
    def fixed(self) -> bool:
        """Whether nothing in it trains, so that all members share its features."""
        return self.size == 0

    @property
    def matrices(self) -> list[slice]:
        """What penalties act on."""
        trained = (name for name in self.shapes if name not in self.statistic_names)
        return [self.places[name] for name in trained if len(self.shapes[name]) > 1]

    @property
    def statistics(self) -> list[slice]:
        return [self.places[name] for name in self.statistic_names]

    def named(self, flat: Array) -> dict[str, Array]:
        """Views of `flat`, which is shaped (..., size)."""
        front, places = tuple(flat.shape[:-1]), self.places
        return {name: flat[..., places[name]].reshape(front + shape) for name, shape in self.shapes.items()}

    def __getstate__(self) -> dict[str, Any]:
        """Without what is cached."""
        return {field.name: getattr(self, field.name) for field in fields(self)}  # type: ignore[arg-type]


class BoundBody(ABC):
    """A body on one member's weights, for one thread."""

    def __init__(self, body: Body, flat: Tensor, gradient: Tensor | None) -> None:
        self.training, self._dtype = gradient is not None, flat.dtype
        # `.data` has its own version counter, so writing elsewhere in the vector does not spoil a graph.
        views = body.named(flat).items()
        self.tensors: dict[str, Tensor] = {name: nn.Parameter(view.data, False) for name, view in views}
        slots = {} if gradient is None else body.named(gradient)
        self._untrained = [slots.pop(name) for name in body.statistic_names if name in slots]
        self._slots = list(slots.values())
        self._leaves = [self.tensors[name].requires_grad_() for name in slots]
        self._features: Tensor | None = None

    @abstractmethod
    def _forward(self, x: Tensor, rng: np.random.Generator) -> Tensor:
        """Has to copy `x` before autograd keeps it, as it may come from inference mode."""

    def __call__(self, x: Tensor, rng: np.random.Generator | None = None) -> Tensor:
        """Features (row, feature) of `x` (row, channel, *spatial). Training draws its noise from `rng`."""
        if not self.training:
            return self._forward(x, rng)  # type: ignore[arg-type]
        with torch.inference_mode(False), torch.enable_grad():
            self._features = self._forward(x, rng or np.random.default_rng())
            return self._features.detach()

    def backward(self, feature_gradient: Tensor, keep_graph: bool = False) -> None:
        """Overwrite the gradient with that of the last call."""
        assert self._features is not None
        if self._leaves:
            gradients = torch.autograd.grad(
                self._features, self._leaves, feature_gradient, retain_graph=keep_graph, allow_unused=True
            )
            for slot, gradient in zip(self._slots, gradients, strict=True):
                slot.zero_() if gradient is None else slot.copy_(gradient)
        for slot in self._untrained:
            slot.zero_()
        if not keep_graph:
            self._features = None
