"""A problem with array inputs, which stay in their sources and are read batch by batch."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

import torch
from torch import Tensor

from pycito.arrays import join
from pycito.families import Family
from pycito.nets.dense import Fed
from pycito.nets.fused import FusedNet
from pycito.nets.fused_pass import FusedPass
from pycito.nets.towers import Tower
from pycito.training.tensors import Part, TrainingTensors


def make_tensors(
    family: Family, parts: Sequence[Part], device: torch.device, precise: bool
) -> TrainingTensors:
    kind = ArrayTensors if isinstance(parts[0].levels.net, FusedNet) else TrainingTensors
    return kind(family, parts, device, precise)


class ArrayTensors(TrainingTensors):
    """The features of a fixed body are further columns of `x`, so its members train as a dense stack."""

    net: FusedNet

    def __init__(self, family: Family, parts: Sequence[Part], device: torch.device, precise: bool) -> None:
        super().__init__(family, parts, device, precise)
        by_input = list(zip(*(piece.design.arrays for piece in parts[0].with_validation()), strict=True))
        self._own_sources = [sources[0] for sources in by_input]
        self._sources = [reduce(join, sources) for sources in by_input]
        self._stored: dict[Tower, slice] = {}
        columns, start = [], self.net.n_inputs
        for tower, _ in self.net.on_arrays:
            for source in by_input[tower.array]:
                tower.check_range(source)
            features = [tower.remember(source, device) for source in by_input[tower.array]]
            if len(known := [each for each in features if each is not None]) == len(features):
                columns.append(torch.cat(known * len(parts)).to(self.x))
                self._stored[tower] = slice(start, start := start + tower.body.n_features)
        self.x = torch.cat([self.x[:, :-1], *columns, self.x[:, -1:]], 1)
        self.running_bodies = [
            tower.body for tower, _ in self.net.on_arrays if tower.augmentation or tower not in self._stored
        ]
        self.runs_user_code = True

    def make_pass(self, weights: Tensor, gradients: Tensor | None, width: int) -> FusedPass:
        return FusedPass(self.net, weights, gradients, width, self._sources, self._stored)

    def fed(self, weights: Tensor, rows: Tensor) -> Fed:
        own = [
            source.take(rows.numpy() % len(joined))
            for source, joined in zip(self._own_sources, self._sources, strict=True)
        ]
        return self.net.fed(weights, own)
