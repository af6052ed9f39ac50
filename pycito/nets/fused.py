"""A network whose layers join the outputs of towers. A cnn has one tower, and then the output layer."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pycito.arrays import Source
from pycito.nets.dense import DenseNet, Fed
from pycito.nets.layers import Array, Block, Layout, Trunk
from pycito.nets.towers import ArrayTower, TableTower, Tower


class Placed(NamedTuple):
    tower: Tower
    body: slice  # of the flat vector; empty for a table
    trunk: Trunk
    outputs: slice  # among the inputs of the joining layers


@dataclass(eq=False, repr=False)
class FusedNet(DenseNet):
    towers: tuple[Tower, ...] = ()

    def _place_branches(self, layout: Layout) -> int:
        self.placed: list[Placed] = []
        joined = 0
        for tower in self.towers:
            body = layout.place(1, tower.body.size if isinstance(tower, ArrayTower) else 0)
            trunk = Trunk(self._width_of(tower), tower.layers, layout)
            outputs = slice(joined, joined := joined + trunk.widths[-1])
            self.placed.append(Placed(tower, slice(body.start, body.stop), trunk, outputs))
            self.trunks.append(trunk)
        self.on_arrays = [(each.tower, each) for each in self.placed if isinstance(each.tower, ArrayTower)]
        self.on_tables = [(each.tower, each) for each in self.placed if isinstance(each.tower, TableTower)]
        return joined

    def _width_of(self, tower: Tower) -> int:
        if isinstance(tower, TableTower):
            return sum(self.embeddings[j].dim for j in tower.embedded) + tower.n_columns
        assert isinstance(tower, ArrayTower)
        return tower.body.n_features

    @property
    def is_linear(self) -> bool:
        return False

    @property
    def inner(self) -> Trunk:
        return self.trunk if self.towers[0].name else self.placed[0].trunk

    @property
    def n_fed(self) -> int:
        return sum(max(placed.trunk.widths) for _, placed in self.on_arrays)

    @property
    def matrices(self) -> list[Block]:
        kernels = [
            Block(placed.body.start + cells.start, 1, cells.stop - cells.start)
            for tower, placed in self.on_arrays
            for cells in tower.body.matrices
        ]
        return kernels + super().matrices

    @property
    def buffered_units(self) -> int:
        return super().buffered_units + self.n_fed

    def initial(self, rng: np.random.Generator) -> np.ndarray:
        flat = super().initial(rng)
        for tower, placed in self.on_arrays:
            flat[placed.body] = tower.body.initial(rng)
        return flat

    def decayed(self, spare_output: bool) -> np.ndarray:
        decayed = super().decayed(spare_output)
        for tower, placed in self.on_arrays:
            own = decayed[placed.body]
            for cells in [slice(None)] if spare_output else tower.body.statistics:
                own[cells] = 0
            for cells in tower.body.matrices:
                own[cells] = 1
        return decayed

    def _named_layers(self, flat: Array) -> dict[str, Array]:
        views: dict[str, Array] = {}
        number = 1
        for tower, cells, trunk, _ in self.placed:
            own, first = {}, 1
            if isinstance(tower, ArrayTower):
                own, first = tower.body.named(flat[..., cells]), 1 + tower.body.n_modules
            prefix = f"{tower.name}." if tower.name else ""
            views |= {prefix + name: view for name, view in (own | trunk.named(flat, first)).items()}
            number = 1 if tower.name else trunk.numbers(first)[-1]
        return views | self.trunk.named(flat, number)

    def _design_entries(self) -> list[tuple[Block, int, slice, int | None]]:
        entries: list[tuple[Block, int, slice, int | None]] = []
        for group, (tower, placed) in enumerate(self.on_tables):
            block, first = (placed.trunk.maps[0], 0) if tower.layers else (self.maps[0], placed.outputs.start)
            entries.append((block, first + placed.trunk.widths[0] - tower.n_columns, tower.columns, group))
        return entries

    def fed(self, weights: Tensor, arrays: Sequence[Source], depth: int | None = None) -> Fed:
        with torch.inference_mode(False), torch.no_grad():
            return [
                placed.trunk.run(weights, tower.features(weights[:, placed.body], arrays[tower.array]), depth)
                for tower, placed in self.on_arrays
            ]

    def features(self, weights: Tensor, entering: Tensor, fed: Fed = (), depth: int = -1) -> Tensor:
        ends = np.cumsum([0, *(embedding.dim for embedding in self.embeddings)]).tolist()
        design, of_arrays, outputs = entering[..., self.n_embedded :], iter(fed), []
        for tower, _, trunk, _ in self.placed:
            if isinstance(tower, TableTower):
                vectors = [entering[..., ends[j] : ends[j + 1]] for j in tower.embedded]
                outputs.append(trunk.run(weights, torch.cat([*vectors, design[..., tower.columns]], -1)))
            else:
                outputs.append(next(of_arrays))
        return self.trunk.run(weights, torch.cat(outputs, -1), depth)
