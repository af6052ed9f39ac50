"""What the members of a stack share: the network's layout, the loss and the rows, stored once."""

import copy
from collections.abc import Sequence
from dataclasses import fields
from functools import reduce
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from pycito.arrays import Source, join
from pycito.families import Family, Units
from pycito.formula import Design
from pycito.memory import CACHE_CELLS, runs
from pycito.nets.dense_pass import DensePass
from pycito.nets.levels import LevelAverager
from pycito.nets.network import ArrayOutputs
from pycito.nets.towers import Tower
from pycito.nets.vision import Body
from pycito.training.dataset import Dataset


class ScaledRows(NamedTuple):
    """The rows under one scaling. A fit has one part; tuning has one per fold."""

    levels: LevelAverager
    design: Design
    dataset: Dataset


class TrainingTensors:
    """The rows that a stack trains on, with its loss and the layout of its network.

    Training reads standardised tensors on the device; losses are reported from float64 on the CPU.

    Attributes
    ----------
    devices
        Those that share its members: `device`, unless more are set.
    first_rows
        Where each part begins; the parts lie one below the other.
    x, codes
        (row, input + 1), ending in a column of ones, and (row, embedding).
    targets
        (target + offset, row): the standardised response, then the offset of each output if there is one.
    user_targets, row_weights
        (target, row) and (1 or term, row), in float64 on the CPU.
    """

    def __init__(
        self, family: Family, parts: Sequence[ScaledRows], device: torch.device, precise: bool
    ) -> None:
        self.family, self.device = family, device
        self.devices = [device]
        self._copies: dict[torch.device, list[Tensor]] = {}  # shared with all `with_networks`
        self.dtype = np.float64 if precise and device.type != "mps" else np.float32  # mps has no float64
        self.levels = [part.levels for part in parts]
        self.net = self.levels[0].net
        pieces = [piece for part in parts for piece in _with_validation(part)]
        datasets = [piece.dataset for piece in pieces]
        *starts, total = np.cumsum([0, *(len(dataset.y) for dataset in datasets)]).tolist()
        per_part = len(pieces) // len(parts)
        self.first_rows = starts[::per_part]
        x = np.ones((total, self.net.n_inputs + 1), self.dtype)
        with np.errstate(over="ignore"):  # too large for float32 without standardising: the fit diverges
            for (levels, design, _), inputs in zip(pieces, np.split(x, starts[1:]), strict=True):
                for rows in runs(len(inputs), CACHE_CELLS // 2 // x.shape[1]):
                    inputs[rows, :-1] = levels.scaling.inputs(design.x[rows])
            self.x = self.tensor(x)
            self.targets = self.tensor(np.vstack([_standardized_targets(piece) for piece in pieces]).T)
        codes = np.vstack([piece.design.codes for piece in pieces])
        self.has_new_levels = bool((codes < 0).any())
        rows_of_tables = np.array([table.rows for table in self.net.tables], np.int64)
        self.codes = torch.from_numpy(codes % rows_of_tables).to(device)  # the last row is the average level
        self.user_targets = torch.from_numpy(np.vstack([dataset.y for dataset in datasets]).T.copy())
        self.row_weights = _row_weights(datasets)
        self.runs_user_code = family.runs_user_code or bool(self.net.on_arrays)
        by_input = list(zip(*(piece.design.arrays for piece in pieces[:per_part]), strict=True))
        self._training_sources = [sources[0] for sources in by_input]
        self._sources = [reduce(join, sources) for sources in by_input]
        self._stored = self._store_features(by_input, len(parts))

    def _store_features(self, by_input: Sequence[Sequence[Source]], repeats: int) -> dict[Tower, slice]:
        """The features of a fixed body become further columns of `x`, so its members train as a stack."""
        stored: dict[Tower, slice] = {}
        columns, start = [], self.net.n_inputs
        for tower, _ in self.net.on_arrays:
            for source in by_input[tower.array]:
                tower.check_range(source)
            features = [tower.remember(source, self.device) for source in by_input[tower.array]]
            if len(known := [part for part in features if part is not None]) == len(features):
                columns.append(torch.cat(known * repeats).to(self.x))
                stored[tower] = slice(start, start := start + tower.body.n_features)
        if columns:
            self.x = torch.cat([self.x[:, :-1], *columns, self.x[:, -1:]], 1)
        return stored

    @property
    def running_bodies(self) -> list[Body]:
        """Those that each step evaluates."""
        return [
            tower.body for tower, _ in self.net.on_arrays if tower.augmentation or tower not in self._stored
        ]

    def rows_in(self, part: int, rows: np.ndarray) -> Tensor:
        """The positions of some rows of one part."""
        return torch.from_numpy(self.first_rows[part] + rows.astype(np.int64))

    def responses(self, rows: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The standardised targets (target, row), offset (1, row, output) and weights of some rows."""
        y, offset = self.targets.index_select(1, rows.to(self.device)).tensor_split([len(self.user_targets)])
        ones = self.user_targets.new_ones(1, len(rows))
        weights = ones if self.row_weights is None else self.row_weights[:, rows]
        return y, offset.T[None] if len(offset) else y.new_zeros(()), weights

    def array_outputs(self, weights: Tensor, rows: Tensor) -> ArrayOutputs:
        """What the array towers give for these training rows."""
        pairs = zip(self._training_sources, self._sources, strict=True)
        arrays = [source.take(rows.numpy() % len(joined)) for source, joined in pairs]
        return self.net.array_outputs(weights, arrays)

    def make_pass(self, weights: Tensor, gradients: Tensor | None, width: int) -> DensePass:
        return DensePass(self.net, weights, gradients, width, self._sources, self._stored)

    def with_networks(self, levels: Sequence[LevelAverager]) -> Self:
        """The same rows for a network of another shape."""
        other = copy.copy(self)
        other.levels, other.net = list(levels), levels[0].net
        return other

    def on(self, gpu: torch.device) -> Self:
        """The same on one of its `devices`, to which the rows are copied once."""
        if gpu == self.device:
            return self
        if gpu not in self._copies:
            self._copies[gpu] = [tensor.to(gpu) for tensor in (self.x, self.codes, self.targets)]
        other = copy.copy(self)
        other.device, (other.x, other.codes, other.targets) = gpu, self._copies[gpu]
        return other

    def units(self, parts: Sequence[int]) -> Units:
        """The units of members in these parts; each array is shaped (1 or member, column)."""
        scaled = [self.levels[part].scaling.units for part in (parts if len(self.levels) > 1 else [0])]
        return Units(*(np.stack([getattr(units, field.name) for units in scaled]) for field in fields(Units)))

    def tensor(self, values: np.ndarray | list) -> Tensor:
        return torch.from_numpy(np.ascontiguousarray(values, self.dtype)).to(self.device)


def _with_validation(part: ScaledRows) -> list[ScaledRows]:
    """Its rows, and below them those of a separate validation set."""
    if (apart := part.dataset.validation) is None:
        return [part]
    return [part, ScaledRows(part.levels, part.levels.encoder.design(apart.sample.columns), apart)]


def _standardized_targets(part: ScaledRows) -> np.ndarray:
    units, dataset = part.levels.scaling.units, part.dataset
    targets = (dataset.y - units.target_shift) / units.target_scale
    return targets if dataset.offset is None else np.hstack([targets, dataset.offset / units.scale])


def _row_weights(datasets: Sequence[Dataset]) -> Tensor | None:
    terms = max(0 if dataset.weights is None else dataset.weights.shape[1] for dataset in datasets)
    filled = [np.broadcast_to(1.0 if d.weights is None else d.weights, (len(d.y), terms)) for d in datasets]
    return torch.from_numpy(np.vstack(filled).T.copy()) if terms else None
