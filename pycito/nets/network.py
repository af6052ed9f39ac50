"""The network of every model: its terms, where their weights lie in a member's flat vector, and its output.

    output = dense(tower, tower, ...) + linear term

A dnn has one table tower, a cnn one array tower, and an mmn a tower for each of its terms.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pycito.arrays import Source
from pycito.formula import Embedding
from pycito.nets.blocks import Allocator, Array, Block
from pycito.nets.layers import Layer
from pycito.nets.sequential import Sequential
from pycito.nets.towers import ArrayTower, TableTower, Tower, is_bare_table

ALIGNMENT = 16  # numbers in a cache line, so that every member starts on one

ArrayOutputs = Sequence[Tensor]  # what each array tower gives, shaped (member, row, unit)


class PlacedTower(NamedTuple):
    """A tower with its places in the network."""

    tower: Tower
    columns: slice  # of the inputs; empty for an array
    body: slice  # of the flat vector; empty for a table
    dense: Sequential
    outputs: slice  # among the inputs of the network's own layers


class DesignPath(NamedTuple):
    """A weight matrix that takes design columns, as views into a flat vector."""

    weight: np.ndarray
    bias: np.ndarray | None  # that is added to its product
    columns: slice
    group: int | None  # of the encoder; None for all columns


@dataclass(eq=False, repr=False)
class Network:
    """The layout of one network, shared by all members.

    Its inputs are the design columns and then their basis features. Each embedding table has one row more
    than levels: the average level, which is zero during training.

    Attributes
    ----------
    layers
        Those that join the towers' outputs, with the output layer last.
    has_linear_path
        Whether the design columns also reach the output directly, beside hidden layers.
    """

    n_design: int
    towers: Sequence[Tower]
    layers: Sequence[Layer]
    embeddings: Sequence[Embedding] = ()
    n_loss_parameters: int = 0
    n_basis: int = 0
    has_linear_path: bool = False

    def __post_init__(self) -> None:
        self.towers, self.layers = tuple(self.towers), tuple(self.layers)
        self.embeddings = tuple(self.embeddings)
        self.n_inputs, self.n_outputs = self.n_design + self.n_basis, self.layers[-1].width
        ends = list(accumulate((embedding.dim for embedding in self.embeddings), initial=0))
        self.n_embedded, self.embedded_units = ends[-1], [slice(*span) for span in pairwise(ends)]
        allocator = Allocator()
        self.tables = [allocator.place(len(table.levels) + 1, table.dim) for table in self.embeddings]
        self.placed: list[PlacedTower] = []
        for tower in self.towers:
            self.placed.append(self._place(tower, allocator))
        self.on_arrays = [(at.tower, at) for at in self.placed if isinstance(at.tower, ArrayTower)]
        self.on_tables = [(at.tower, at) for at in self.placed if isinstance(at.tower, TableTower)]
        self.dense = Sequential(self.placed[-1].outputs.stop, self.layers, allocator)
        self.sequences, self.maps = [*(placed.dense for placed in self.placed), self.dense], self.dense.maps
        self.linear_path = allocator.place(self.n_outputs, self.n_design) if self.has_linear_path else None
        self.loss_parameters = slice(allocator.size, allocator.size + self.n_loss_parameters)
        self.size = max(1, math.ceil(self.loss_parameters.stop / ALIGNMENT)) * ALIGNMENT

    def _place(self, tower: Tower, allocator: Allocator) -> PlacedTower:
        if isinstance(tower, ArrayTower):
            columns, width, body = slice(0, 0), tower.body.n_features, allocator.place(1, tower.body.size)
        else:
            assert isinstance(tower, TableTower)
            columns = slice(tower.columns.start, tower.columns.stop + self.n_basis)
            width = sum(self.embeddings[j].dim for j in tower.embedded) + tower.n_columns + self.n_basis
            body = allocator.place(0, 0)
        dense = Sequential(width, tower.layers, allocator)
        first = self.placed[-1].outputs.stop if self.placed else 0
        return PlacedTower(tower, columns, body.cells, dense, slice(first, first + dense.widths[-1]))

    @property
    def takes_design(self) -> bool:
        """Whether the first of `layers` reads the embedding vectors and the inputs as they are."""
        return is_bare_table(self.towers)

    @property
    def is_linear(self) -> bool:
        return self.takes_design and len(self.layers) == 1

    @property
    def linear_term(self) -> np.ndarray:
        """Where the linear term lies in the flat vector, shaped (output, design column + bias).

        It is the output layer of a GLM, or else the linear path with the output layer's bias.
        """
        cells, output = np.arange(self.size), self.maps[-1]
        if self.linear_path:
            return np.hstack([self.linear_path.of(cells), output.of(cells)[:, output.columns :]])
        assert self.is_linear
        return output.of(cells)[:, self.n_embedded :]

    @property
    def array_units(self) -> int:
        """The numbers per member and row that `array_outputs` holds at once."""
        return sum(max(placed.dense.widths) for _, placed in self.on_arrays)

    @property
    def matrices(self) -> list[Block]:
        """What penalties act on, apart from embeddings."""
        kernels = [
            Block(placed.body.start + cells.start, 1, cells.stop - cells.start)
            for tower, placed in self.on_arrays
            for cells in tower.body.matrices
        ]
        return kernels + [block for dense in self.sequences for block in dense.maps]

    @property
    def multiplications(self) -> int:
        """Of one row's way through the dense layers."""
        return sum(block.size for dense in self.sequences for block in dense.maps)

    @property
    def widest(self) -> int:
        return max(self.n_embedded + self.n_inputs, *(max(dense.widths) for dense in self.sequences))

    @property
    def buffered_units(self) -> int:
        """The numbers that a training step holds for each row."""
        units = sum(layer.width for dense in self.sequences for layer in dense.layers)
        return self.n_inputs + 2 * self.n_embedded + 2 * units + self.array_units

    def initial(self, rng: np.random.Generator) -> np.ndarray:
        """One member's weights, drawn from the distributions that torch.nn uses."""
        flat = np.zeros(self.size)
        for block, embedding in zip(self.tables, self.embeddings, strict=True):
            table = block.of(flat)[:-1]
            table[:] = rng.standard_normal(table.shape) if embedding.weights is None else embedding.weights
        for dense in self.sequences:
            dense.initialize(flat, rng)
        for tower, placed in self.on_arrays:
            flat[placed.body] = tower.body.initial(rng)
        return flat

    def decayed(self, spare_output: bool) -> np.ndarray:
        """1 where weight decay acts: as in torch, on all that is trained, unless it is to stay unbiased."""
        decayed = np.ones(self.size, np.float32)
        for block, embedding in zip(self.tables, self.embeddings, strict=True):
            block.of(decayed)[...] = embedding.train
        for dense in self.sequences:
            dense.spare(decayed, only_maps=spare_output)
        for tower, placed in self.on_arrays:
            for cells in [slice(None)] if spare_output else tower.body.statistics:
                decayed[placed.body][cells] = 0
            for cells in tower.body.matrices:
                decayed[placed.body][cells] = 1
        if spare_output:
            output = self.maps[-1]
            decayed[output.stop :] = output.of(decayed)[:, output.columns :] = 0
        return decayed

    def named(self, flat: Array) -> dict[str, Array]:
        """Views of the weights under cito's names. A tower without a name shares the network's numbering."""
        views = {f"e_{j}.weight": block.of(flat)[..., :-1, :] for j, block in enumerate(self.tables, 1)}
        first = 1
        for tower, _, body, dense, _ in self.placed:
            of_body, n_modules = {}, 0
            if isinstance(tower, ArrayTower):
                of_body, n_modules = tower.body.named(flat[..., body]), tower.body.n_modules
            of_tower = of_body | dense.named(flat, 1 + n_modules)
            views |= {tower.prefix + name: view for name, view in of_tower.items()}
            first += 0 if tower.prefix else n_modules
        views |= self.dense.named(flat, first)
        if self.n_basis:
            weight, n_plain = views["l_1.weight"], self.n_embedded + self.n_design
            views["l_1.weight"], views["waves.weight"] = weight[..., :n_plain], weight[..., n_plain:]
        if self.linear_path:
            views["linear.weight"] = self.linear_path.of(flat)
        return views

    def design_paths(self, flat: np.ndarray) -> list[DesignPath]:
        """Each weight matrix that takes design columns."""

        def path(weight: np.ndarray, layer: Block, columns: slice, group: int | None) -> DesignPath:
            return DesignPath(weight, layer.bias_of(flat) if layer.bias else None, columns, group)

        paths = []
        for group, (tower, placed) in enumerate(self.on_tables):
            block, first = (placed.dense.maps[0], 0) if tower.layers else (self.maps[0], placed.outputs.start)
            first += sum(self.embeddings[j].dim for j in tower.embedded)
            weight = block.of(flat)[..., first : first + tower.n_columns]
            paths.append(path(weight, block, tower.columns, group))
        if self.linear_path:
            paths.append(path(self.linear_path.of(flat), self.maps[-1], slice(0, self.n_design), None))
        return paths

    def array_outputs(self, weights: Tensor, arrays: Sequence[Source]) -> ArrayOutputs:
        with torch.inference_mode(False), torch.no_grad():
            return [
                placed.dense.run(weights, tower.features(weights[:, placed.body], arrays[tower.array]))
                for tower, placed in self.on_arrays
            ]

    def embedded(self, weights: Tensor, x: Tensor, codes: Tensor) -> Tensor:
        """The embedding vectors and then `x`, shaped (member, row, unit).

        `weights` is (member, size), `x` is (row, input) or (member, row, input), and `codes` is
        (row, embedding), where -1 is the average level.
        """
        vectors = [block.of(weights)[:, codes[:, j]] for j, block in enumerate(self.tables)]
        return side_by_side([*vectors, x.expand(len(weights), -1, -1)])

    def features(
        self, weights: Tensor, embedded: Tensor, arrays: ArrayOutputs = (), depth: int | None = None
    ) -> Tensor:
        """What the first `depth` of `layers` give, by default all. Differentiable, and without dropout."""
        inputs, of_arrays, outputs = embedded[..., self.n_embedded :], iter(arrays), []
        for tower, columns, _, dense, _ in self.placed:
            if not isinstance(tower, TableTower):
                outputs.append(next(of_arrays))
            elif len(self.on_tables) == 1:  # it reads them all, so nothing is copied
                outputs.append(dense.run(weights, embedded))
            else:
                vectors = [embedded[..., self.embedded_units[j]] for j in tower.embedded]
                outputs.append(dense.run(weights, side_by_side([*vectors, inputs[..., columns]])))
        return self.dense.run(weights, side_by_side(outputs), depth)

    def output(self, weights: Tensor, embedded: Tensor, arrays: ArrayOutputs = ()) -> Tensor:
        """The sum of the terms, in standardised units and shaped (member, row, output)."""
        output = self.features(weights, embedded, arrays)
        if self.linear_path:
            design = embedded[..., self.n_embedded : self.n_embedded + self.n_design]
            output = output + self.linear_path.apply(weights, design)
        return output

    def forward(self, weights: Tensor, x: Tensor, codes: Tensor, arrays: ArrayOutputs = ()) -> Tensor:
        return self.output(weights, self.embedded(weights, x, codes), arrays)


def side_by_side(parts: list[Tensor]) -> Tensor:
    return torch.cat(parts, -1) if len(parts) > 1 else parts[0]
