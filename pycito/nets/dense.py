"""A dense network: its shape, where its weights lie in a member's flat vector, and its output."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from pycito.formula import Embedding
from pycito.nets.activations import ACTIVATIONS, PRELU_START, leaky

Array = TypeVar("Array", np.ndarray, Tensor)

_ALIGNMENT = 16  # numbers in a cache line, so that every member starts on one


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


class DenseNet:
    """The layout of one network, shared by all members.

    The first layer sees the embedding vectors and then the inputs: the design columns and their waves. Each
    embedding table has one row more than levels: the average level, which is zero during training. With
    `linear_path`, the design columns also reach the output directly.
    """

    def __init__(
        self,
        n_design: int,
        layers: Sequence[Layer],
        embeddings: Sequence[Embedding] = (),
        n_loss_parameters: int = 0,
        n_waves: int = 0,
        linear_path: bool = False,
    ) -> None:
        self.n_design, self.n_waves, self.n_inputs = n_design, n_waves, n_design + n_waves
        self.layers, self.embeddings = tuple(layers), tuple(embeddings)
        self.n_embedded = sum(embedding.dim for embedding in embeddings)
        self.n_outputs = layers[-1].width
        self.size = 0
        fan_ins = [self.n_embedded + self.n_inputs, *(layer.width for layer in layers[:-1])]
        self.tables = [self._place(len(embedding.levels) + 1, embedding.dim) for embedding in embeddings]
        self.maps = [
            self._place(layer.width, n, layer.bias) for layer, n in zip(layers, fan_ins, strict=True)
        ]
        self.slopes = {k: self._place(1, 1) for k, layer in enumerate(layers) if layer.activation == "prelu"}
        self.linear_path = self._place(self.n_outputs, n_design) if linear_path else None
        self.loss_parameters = slice(self.size, self.size + n_loss_parameters)
        self.size = max(1, math.ceil(self.loss_parameters.stop / _ALIGNMENT)) * _ALIGNMENT

    def _place(self, rows: int, columns: int, bias: bool = False) -> Block:
        block = Block(self.size, rows, columns, bias)
        self.size = block.stop
        return block

    def initial(self, rng: np.random.Generator) -> np.ndarray:
        """One member's weights, drawn from the distributions that torch.nn uses."""
        flat = np.zeros(self.size)
        for block, embedding in zip(self.tables, self.embeddings, strict=True):
            table = block.of(flat)[:-1]
            table[:] = rng.standard_normal(table.shape) if embedding.weights is None else embedding.weights
        for block in self.maps:
            bound = max(block.columns, 1) ** -0.5
            flat[block.start : block.stop] = rng.uniform(-bound, bound, block.stop - block.start)
        for block in self.slopes.values():
            flat[block.start] = PRELU_START
        return flat

    def named(self, flat: Array) -> dict[str, Array]:
        """Views of the weights under cito's names, which number maps, activations and dropouts alike."""
        views = {f"e_{j}.weight": block.of(flat)[..., :-1, :] for j, block in enumerate(self.tables, 1)}
        number = 1
        for k, (layer, block) in enumerate(zip(self.layers, self.maps, strict=True)):
            views[f"l_{number}.weight"] = block.weight_of(flat)
            if layer.bias:
                views[f"l_{number}.bias"] = block.bias_of(flat)
            if k in self.slopes:
                views[f"l_{number + 1}.weight"] = self.slopes[k].of(flat)[..., 0]
            number += 2 + (layer.dropout > 0)
        if self.n_waves:
            first = views["l_1.weight"]
            views["l_1.weight"], views["waves.weight"] = (
                first[..., : -self.n_waves],
                first[..., -self.n_waves :],
            )
        if self.linear_path:
            views["linear.weight"] = self.linear_path.of(flat)
        return views

    def design_paths(self, flat: np.ndarray) -> list[tuple[np.ndarray, np.ndarray | None]]:
        """Views of each weight matrix that takes the design columns, with the bias that is added to it."""
        paths = [(self.maps[0].weight_of(flat)[..., self.n_embedded :][..., : self.n_design], self.maps[0])]
        if self.linear_path:
            paths.append((self.linear_path.of(flat), self.maps[-1]))
        return [(weight, block.bias_of(flat) if block.bias else None) for weight, block in paths]

    def features(self, weights: Tensor, x: Tensor, codes: Tensor) -> Tensor:
        """What the output layer sees, shaped (member, row, unit). Differentiable, and without dropout.

        `weights` is (member, size), `x` is (row, input) or (member, row, input), and `codes` is
        (row, embedding), where -1 is the average level.
        """
        hidden = x.expand(len(weights), -1, -1)
        if self.tables:
            vectors = [block.of(weights)[:, codes[:, j]] for j, block in enumerate(self.tables)]
            hidden = torch.cat([*vectors, hidden], -1)
        for k, layer in enumerate(self.layers[:-1]):
            hidden = _apply(self.maps[k], weights, hidden)
            if k in self.slopes:
                hidden = leaky(hidden, self.slopes[k].of(weights))
            elif layer.activation:
                hidden = ACTIVATIONS[layer.activation].function(hidden)
        return hidden

    def forward(self, weights: Tensor, x: Tensor, codes: Tensor) -> Tensor:
        """The output in standardised units, shaped (member, row, output); arguments as in `features`."""
        output = _apply(self.maps[-1], weights, self.features(weights, x, codes))
        if self.linear_path:
            output = output + _apply(
                self.linear_path, weights, x[..., : self.n_design].expand(len(weights), -1, -1)
            )
        return output


def _apply(block: Block, weights: Tensor, inputs: Tensor) -> Tensor:
    matrix = block.weight_of(weights).mT
    if block.bias:
        return torch.baddbmm(block.bias_of(weights)[:, None].contiguous(), inputs, matrix)
    return torch.bmm(inputs, matrix)
