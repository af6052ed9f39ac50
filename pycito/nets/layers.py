"""Dense layers in sequence, and where their weights lie in a member's flat vector."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from pycito.nets.activations import ACTIVATIONS, PRELU_START, leaky
from pycito.nets.kernels import affine

Array = TypeVar("Array", np.ndarray, Tensor)

NORM_EPS = 1e-5
_NORM_ENTRIES = {"weight": 1, "bias": 0, "running_mean": 0, "running_var": 1}  # with their first values


@dataclass(frozen=True)
class Layer:
    """A linear map, then batch norm, an activation (none on the output layer) and dropout."""

    width: int
    activation: str | None = None
    bias: bool = True
    dropout: float = 0.0
    normalization: bool = False


@dataclass(frozen=True)
class Block:
    """A matrix inside the flat vector. A bias is one further column, so one product does both."""

    start: int
    rows: int
    columns: int
    bias: bool = False

    @property
    def stop(self) -> int:
        return self.start + self.rows * (self.columns + self.bias)

    def of(self, flat: Array) -> Array:
        """A view shaped (..., rows, columns + bias)."""
        return flat[..., self.start : self.stop].reshape(
            *flat.shape[:-1], self.rows, self.columns + self.bias
        )

    def weight_of(self, flat: Array) -> Array:
        return self.of(flat)[..., : self.columns]

    def bias_of(self, flat: Array) -> Array:
        return self.of(flat)[..., self.columns]

    def apply(self, weights: Tensor, inputs: Tensor) -> Tensor:
        """From (member, row, column) to (member, row, unit)."""
        bias = self.bias_of(weights)[:, None].contiguous() if self.bias else None
        return affine(inputs, self.weight_of(weights).mT, bias)


class Layout:
    """Hands out the flat vector, piece by piece."""

    def __init__(self) -> None:
        self.size = 0

    def place(self, rows: int, columns: int, bias: bool = False) -> Block:
        block = Block(self.size, rows, columns, bias)
        self.size = block.stop
        return block


class Trunk:
    """`slopes` and `norms` are by layer. A norm's rows are its weight, bias, running mean and variance."""

    def __init__(self, n_inputs: int, layers: Sequence[Layer], layout: Layout) -> None:
        self.layers = tuple(layers)
        self.widths = [n_inputs, *(layer.width for layer in layers)]
        self.maps = [
            layout.place(layer.width, n, layer.bias) for layer, n in zip(layers, self.widths, strict=False)
        ]
        self.slopes = {k: layout.place(1, 1) for k, layer in enumerate(layers) if layer.activation == "prelu"}
        self.norms = {
            k: layout.place(len(_NORM_ENTRIES), layer.width)
            for k, layer in enumerate(layers)
            if layer.normalization
        }

    def initialize(self, flat: np.ndarray, rng: np.random.Generator) -> None:
        """Draw from the distributions that torch.nn uses."""
        for block in self.maps:
            bound = max(block.columns, 1) ** -0.5
            flat[block.start : block.stop] = rng.uniform(-bound, bound, block.stop - block.start)
        for block in self.slopes.values():
            flat[block.start] = PRELU_START
        for block in self.norms.values():
            block.of(flat).T[...] = list(_NORM_ENTRIES.values())

    def spare(self, decayed: np.ndarray, only_maps: bool) -> None:
        """Set to 0 what weight decay must not touch."""
        for block in self.norms.values():
            block.of(decayed)[0 if only_maps else 2 :] = 0
        for block in self.slopes.values() if only_maps else ():
            block.of(decayed)[...] = 0

    def numbers(self, first: int) -> list[int]:
        """cito's number of each map, and the next free one. It counts norms, activations and dropouts too."""
        counts = [2 + layer.normalization + (layer.dropout > 0) for layer in self.layers]
        return np.cumsum([first, *counts]).tolist()

    def named(self, flat: Array, first: int = 1) -> dict[str, Array]:
        views = {}
        for k, (layer, block, number) in enumerate(
            zip(self.layers, self.maps, self.numbers(first), strict=False)
        ):
            views[f"l_{number}.weight"] = block.weight_of(flat)
            if layer.bias:
                views[f"l_{number}.bias"] = block.bias_of(flat)
            for row, entry in enumerate(_NORM_ENTRIES if k in self.norms else ()):
                views[f"l_{number + 1}.{entry}"] = self.norms[k].of(flat)[..., row, :]
            if k in self.slopes:
                views[f"l_{number + 1 + layer.normalization}.weight"] = self.slopes[k].of(flat)[..., 0]
        return views

    def run(self, weights: Tensor, hidden: Tensor, depth: int | None = None) -> Tensor:
        """The first `depth` layers on (member, row, input), as in prediction. Differentiable."""
        for k, layer in enumerate(self.layers[:depth]):
            hidden = self.maps[k].apply(weights, hidden)
            if k in self.norms:
                scale, shift, mean, variance = self.norms[k].of(weights).split(1, 1)
                hidden = torch.addcmul(shift, hidden - mean, scale * (variance + NORM_EPS).rsqrt())
            if k in self.slopes:
                hidden = leaky(hidden, self.slopes[k].of(weights))
            elif layer.activation:
                hidden = ACTIVATIONS[layer.activation].function(hidden)
        return hidden
