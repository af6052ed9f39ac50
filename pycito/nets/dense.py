"""A dense network: its shape, where its weights lie in a member's flat vector, and its output."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pycito.arrays import Source
from pycito.formula import Embedding
from pycito.nets.layers import Array, Block, Layer, Layout, Trunk

ALIGNMENT = 16  # numbers in a cache line, so that every member starts on one

Fed = Sequence[Tensor]  # what each array input adds to the network, shaped (member, row, unit)


class DesignPath(NamedTuple):
    """Views into a flat vector."""

    weight: np.ndarray
    bias: np.ndarray | None  # that is added to its product
    columns: slice
    group: int | None  # of the encoder; None for all columns


@dataclass(eq=False, repr=False)
class DenseNet:
    """The layout of one network, shared by all members.

    The first layer sees the embedding vectors and then the inputs: the design columns and their waves. Each
    embedding table has one row more than levels: the average level, which is zero during training. With a
    linear path, the design columns also reach the output directly.
    """

    n_design: int
    layers: Sequence[Layer]
    embeddings: Sequence[Embedding] = ()
    n_loss_parameters: int = 0
    n_basis: int = 0
    has_linear_path: bool = False

    def __post_init__(self) -> None:
        self.layers, self.embeddings = tuple(self.layers), tuple(self.embeddings)
        self.n_inputs, self.n_outputs = self.n_design + self.n_basis, self.layers[-1].width
        self.n_embedded = sum(embedding.dim for embedding in self.embeddings)
        layout = Layout()
        self.tables = [layout.place(len(each.levels) + 1, each.dim) for each in self.embeddings]
        self.trunks: list[Trunk] = []  # the last one gives the output
        self.trunk = Trunk(self._place_branches(layout), self.layers, layout)
        self.trunks.append(self.trunk)
        self.maps, self.slopes = self.trunk.maps, self.trunk.slopes
        self.linear_path = layout.place(self.n_outputs, self.n_design) if self.has_linear_path else None
        self.loss_parameters = slice(layout.size, layout.size + self.n_loss_parameters)
        self.size = max(1, math.ceil(self.loss_parameters.stop / ALIGNMENT)) * ALIGNMENT

    def _place_branches(self, layout: Layout) -> int:
        """Place what comes before the layers, and return the number of inputs that it gives them."""
        return self.n_embedded + self.n_inputs

    @property
    def is_linear(self) -> bool:
        return len(self.layers) == 1

    @property
    def inner(self) -> Trunk:
        """The layers whose units are the model's embeddings."""
        return self.trunk

    @property
    def n_fed(self) -> int:
        """The numbers per member and row that `fed` holds at once."""
        return 0

    def fed(self, weights: Tensor, arrays: Sequence[Source]) -> Fed:
        return ()

    @property
    def matrices(self) -> list[Block]:
        """What penalties act on, apart from embeddings."""
        return [block for trunk in self.trunks for block in trunk.maps]

    @property
    def multiplications(self) -> int:
        """Of one row's forward pass."""
        return sum(block.stop - block.start for trunk in self.trunks for block in trunk.maps)

    @property
    def widest(self) -> int:
        return max(self.n_embedded + self.n_inputs, *(max(trunk.widths) for trunk in self.trunks))

    @property
    def buffered_units(self) -> int:
        """The numbers that a training step holds for each row."""
        units = sum(layer.width for trunk in self.trunks for layer in trunk.layers)
        return self.n_inputs + 2 * self.n_embedded + 2 * units

    def initial(self, rng: np.random.Generator) -> np.ndarray:
        """One member's weights, drawn from the distributions that torch.nn uses."""
        flat = np.zeros(self.size)
        for block, embedding in zip(self.tables, self.embeddings, strict=True):
            table = block.of(flat)[:-1]
            table[:] = rng.standard_normal(table.shape) if embedding.weights is None else embedding.weights
        for trunk in self.trunks:
            trunk.initialize(flat, rng)
        return flat

    def decayed(self, spare_output: bool) -> np.ndarray:
        """1 where weight decay acts: as in torch, on all that is trained, unless it is to stay unbiased."""
        decayed = np.ones(self.size, np.float32)
        for block, embedding in zip(self.tables, self.embeddings, strict=True):
            block.of(decayed)[...] = embedding.train
        for trunk in self.trunks:
            trunk.spare(decayed, only_maps=spare_output)
        if spare_output:
            output = self.maps[-1]
            decayed[output.stop :] = output.of(decayed)[:, output.columns :] = 0
        return decayed

    def named(self, flat: Array) -> dict[str, Array]:
        """Views of the weights under cito's names."""
        views = {f"e_{j}.weight": block.of(flat)[..., :-1, :] for j, block in enumerate(self.tables, 1)}
        views |= self._named_layers(flat)
        if self.n_basis:
            first = views["l_1.weight"]
            views["l_1.weight"], views["waves.weight"] = (
                first[..., : -self.n_basis],
                first[..., -self.n_basis :],
            )
        if self.linear_path:
            views["linear.weight"] = self.linear_path.of(flat)
        return views

    def _named_layers(self, flat: Array) -> dict[str, Array]:
        return self.trunk.named(flat)

    def _design_entries(self) -> list[tuple[Block, int, slice, int | None]]:
        """Each map that takes design columns: the first of its inputs that is one, which, and their group."""
        return [(self.maps[0], self.n_embedded, slice(0, self.n_design), None)]

    def design_paths(self, flat: np.ndarray) -> list[DesignPath]:
        """Each weight matrix that takes design columns."""
        paths = [
            (block.of(flat)[..., first : first + own.stop - own.start], block, own, group)
            for block, first, own, group in self._design_entries()
        ]
        if self.linear_path:
            paths.append((self.linear_path.of(flat), self.maps[-1], slice(0, self.n_design), None))
        return [
            DesignPath(weight, block.bias_of(flat) if block.bias else None, own, group)
            for weight, block, own, group in paths
        ]

    def entering(self, weights: Tensor, x: Tensor, codes: Tensor) -> Tensor:
        """The embedding vectors and then `x`, shaped (member, row, unit).

        `weights` is (member, size), `x` is (row, input) or (member, row, input), and `codes` is
        (row, embedding), where -1 is the average level.
        """
        x = x.expand(len(weights), -1, -1)
        vectors = [block.of(weights)[:, codes[:, j]] for j, block in enumerate(self.tables)]
        return torch.cat([*vectors, x], -1) if vectors else x

    def features(self, weights: Tensor, entering: Tensor, fed: Fed = (), depth: int = -1) -> Tensor:
        """What the first `depth` layers give, by default all hidden ones. Differentiable, without dropout."""
        return self.trunk.run(weights, entering, depth)

    def output(self, weights: Tensor, entering: Tensor, fed: Fed = ()) -> Tensor:
        """In standardised units, shaped (member, row, output)."""
        output = self.maps[-1].apply(weights, self.features(weights, entering, fed))
        if self.linear_path:
            design = entering[..., self.n_embedded : self.n_embedded + self.n_design]
            output = output + self.linear_path.apply(weights, design)
        return output

    def forward(self, weights: Tensor, x: Tensor, codes: Tensor, fed: Fed = ()) -> Tensor:
        return self.output(weights, self.entering(weights, x, codes), fed)
