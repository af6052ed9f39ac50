"""Predictions for a run of rows in which one or two variables take other values.

The first layer is linear, so it is computed once, and each variant only adds what its own columns change.
Arrays here are laid out (member, variant, unit, row).
"""

from collections.abc import Iterator, Mapping
from itertools import product
from typing import Self

import numpy as np
import torch
from torch import Tensor

from pycito.explain.explainer import Explainer, row_runs
from pycito.explain.variables import Covariate, varied
from pycito.formula import Columns
from pycito.memory import CACHE_CELLS, RUN_CELLS, runs
from pycito.threads import on_all_cores

Setting = Mapping[str, np.ndarray]  # values by variable, each shaped (variant, row or 1)

_MOST_ROWS = 2048


def _entry_layer(explainer: Explainer) -> np.ndarray:
    """The first layer's weights, with its biases as the last column and the linear path as further units."""
    net, weights = explainer.predictor.net, explainer.predictor.weights.numpy()
    if not net.takes_design:  # its towers have no first layer in common, so the inputs pass as they are
        width = net.n_embedded + net.n_inputs
        return np.eye(width, width + 1, dtype=weights.dtype)[None].repeat(len(weights), 0)
    first = net.maps[0]
    units = first.rows + (net.n_outputs if net.linear_path else 0)
    entry = np.zeros((len(weights), units, first.columns + 1), weights.dtype)
    entry[:, : first.rows, : first.columns + first.bias] = first.of(weights)
    if net.linear_path:
        entry[:, first.rows :, net.n_embedded : net.n_embedded + net.n_design] = net.linear_path.of(weights)
    return entry


def changed_columns(
    explainer: Explainer,
    columns: Columns,
    covariates: list[Covariate],
    positions: list[int],
    setting: Setting,
) -> tuple[np.ndarray, np.ndarray | None]:
    """The design at `positions` under a setting, shaped (variant, row or 1, column), and a moved offset."""
    encoder, in_offset = explainer.predictor.encoder, any(covariate.in_offset for covariate in covariates)
    related = {name for covariate in covariates for name in covariate.related}
    names = set(columns.predictors) if in_offset else related
    row_shape = (1, len(columns) if len(names) > len(covariates) else 1)
    shape = np.broadcast_shapes(row_shape, *(values.shape for values in setting.values()))
    values = {name: np.broadcast_to(values, shape).ravel() for name, values in setting.items()}
    moved = varied(columns, names, np.tile(np.arange(shape[1]), shape[0]), values)
    x = encoder.design_columns(moved, positions).reshape(*shape, len(positions))
    return x, np.asarray(encoder.design(moved).offset).reshape(shape) if in_offset else None


class PerturbedRows:
    """The rows `run` of a table, ready to be varied.

    Attributes
    ----------
    picks, picked
        If members differ in their rows: the positions of those, shaped (member, row), and whether each
        counts. Members with fewer rows than others repeat theirs.
    """

    def __init__(
        self, explainer: Explainer, entry: np.ndarray, run: slice, columns: Columns, wanted: np.ndarray | None
    ) -> None:
        self.run, self.columns = run, columns
        self.explainer, self._predictor, self._net = explainer, explainer.predictor, explainer.predictor.net
        self._weights, self._entry = self._predictor.weights.numpy(), entry
        self.picks, self.picked = None, np.ones((1, len(columns)), bool)
        if wanted is not None:
            sizes = wanted.sum(1, keepdims=True)
            slots = np.arange(sizes.max())
            self.picks = np.take_along_axis(np.argsort(~wanted, 1, kind="stable"), slots % sizes.clip(1), 1)
            self.picked = slots < sizes
        design = self._predictor.encoder.design(columns)
        self._x = self._predictor.inputs(design.x).numpy().T[None]
        self._codes = dict(enumerate(design.codes.T[:, None]))
        self._offset = None if design.offset is None else design.offset[None]
        self._array_outputs = self._predictor.array_outputs(design)
        embedded, ends = self._net.n_embedded, np.cumsum([table.columns for table in self._net.tables])
        self._units_of_embedding = np.split(np.arange(embedded), ends)
        self._first = entry[..., embedded:-1] @ self._x + entry[..., -1:]
        if self.picks is not None:
            members = np.arange(len(entry))[:, None]
            self._array_outputs = [outputs[members, self.picks] for outputs in self._array_outputs]
            self._first = np.stack([self._first[k].take(picks, 1) for k, picks in enumerate(self.picks)])
        if embedded:
            self._first += entry[..., :embedded] @ self._inputs(self._x[:, :0], self._codes)[:, 0]

    @classmethod
    def in_runs(
        cls, explainer: Explainer, columns: Columns, wanted: np.ndarray | None = None, kept: int = 1
    ) -> Iterator[Self]:
        """All rows, run by run. With `wanted`, shaped (member, row), a member evaluates only those.

        `kept` is the number of variants whose predictions the caller holds at once.
        """
        net, entry = explainer.predictor.net, _entry_layer(explainer)
        units = max(entry.shape[1], 2 * kept * net.n_outputs, net.array_units)
        step = min(_MOST_ROWS, 2 * RUN_CELLS // max(explainer.members * units, net.n_inputs))
        for run, part in row_runs(columns, step):
            if wanted is None or wanted[:, run].any():
                yield cls(explainer, entry, run, part, None if wanted is None else wanted[:, run])

    def by_member(self, values: np.ndarray) -> np.ndarray:
        """From (..., row) to (member or 1, ..., each member's rows)."""
        if self.picks is None or values.shape[-1] < len(self.columns):
            return values[None]
        return np.moveaxis(values.take(self.picks, -1), -2, 0)

    def variant_runs(self, name: str, variants: int) -> list[slice]:
        """Runs of variants that one call can hold."""
        covariate, net = self.explainer.covariates[name], self._net
        positions = self._predictor.scaling.positions(covariate.variable.columns)
        width = net.n_inputs if covariate.in_offset else len(positions)
        cells = max(self.explainer.members * (net.n_outputs + net.n_embedded), width) * len(self.columns)
        return runs(variants, 2 * CACHE_CELLS // cells)

    def predict(self, setting: Setting, scale: str) -> np.ndarray:
        """Shaped (member, variant, row, response). NaN where a transform is not defined."""
        eta = self.eta(setting)
        return self._predictor.on_scale(eta.flatten(1, 2), scale).unflatten(1, eta.shape[1:3]).numpy()

    def eta(self, setting: Setting) -> Tensor:
        """Shaped (member, variant, row, output). An empty setting gives the rows as they are."""
        covariates = [self.explainer.covariates[name] for name in setting]
        positions = sorted({at for covariate in covariates for at in covariate.variable.columns})
        codes = {
            covariate.variable.embedding: covariate.embedding_codes[
                covariate.positions(setting[covariate.name])
            ]
            for covariate in covariates
            if covariate.variable.embedding is not None and covariate.embedding_codes is not None
        }
        for name, values in setting.items():
            if (j := self._predictor.encoder.calendars.get(name)) is not None:
                moved = varied(self.columns, [name], np.zeros(values.size, int), {name: values.ravel()})
                codes[j] = self._predictor.encoder.embedding_codes(moved, j).reshape(values.shape)
        x, offset = self._encode(covariates, positions, setting)
        positions = self._predictor.scaling.positions(positions)
        new = self._inputs(x, codes)
        old = self._inputs(self._x[:, positions], {j: self._codes[j] for j in codes})
        units = [unit for j in codes for unit in self._units_of_embedding[j]]
        matrix = self._entry[:, None, :, [*units, *(self._net.n_embedded + at for at in positions)]]
        matrix, first = np.ascontiguousarray(matrix), self._first[:, None]
        if new.shape[-1] < old.shape[-1]:  # the same in every row, so it acts as a bias
            output = self._outputs(first - matrix @ old, matrix, new)
        else:
            output = self._outputs(first, matrix, new - old)
        eta = self._predictor.to_link(torch.from_numpy(output).mT, None)
        if offset is not None:
            eta += torch.from_numpy(self.by_member(offset)[..., None] * self._predictor.family.offset_mask)
        return eta

    def _encode(
        self, covariates: list[Covariate], positions: list[int], setting: Setting
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The inputs from the columns at `positions`, shaped (variant, input, row or 1), and the offset."""
        x, offset = changed_columns(self.explainer, self.columns, covariates, positions, setting)
        with np.errstate(over="ignore"):
            inputs = self._predictor.scaling.inputs(x.reshape(len(x) * x.shape[1], len(positions)), positions)
            inputs = inputs.astype(self._weights.dtype).T.reshape(inputs.shape[1], *x.shape[:2])
        return inputs.swapaxes(0, 1), self._offset if offset is None else offset

    def _inputs(self, x: np.ndarray, codes: Mapping[int, np.ndarray]) -> np.ndarray:
        """The vectors of the levels `codes`, and below them the columns `x`."""
        x, members = self.by_member(x), np.arange(len(self._weights))[:, None, None]
        if not codes:
            return x
        tables = self._net.tables
        parts = [tables[j].of(self._weights)[members, self.by_member(codes[j])].mT for j in codes]
        shape = (len(members), x.shape[1], -1, x.shape[3])
        return np.concatenate([torch.from_numpy(part).expand(shape).numpy() for part in [*parts, x]], 2)

    def _outputs(self, first: np.ndarray, matrix: np.ndarray, change: np.ndarray) -> np.ndarray:
        """The network's output when its first layer gives `first + matrix @ change`."""
        members, variants, rows = len(first), change.shape[1], first.shape[-1]
        output = np.empty((members, variants, self._net.n_outputs, rows), first.dtype)

        def evaluate(tile: tuple[slice, slice]) -> None:
            part = change[tile[0] if len(change) > 1 else slice(1), tile[1]]
            start, weights = torch.from_numpy(first[tile[0]]), matrix[tile[0]]
            with torch.inference_mode():
                if part.shape[3] < rows:
                    entered = torch.from_numpy(weights @ part) + start
                elif part.shape[2] == 1:  # BLAS is slow at outer products
                    entered = torch.addcmul(start, torch.from_numpy(weights), torch.from_numpy(part))
                else:
                    entered = torch.from_numpy(weights @ part).add_(start)
                output[tile] = self._from_entry(tile[0], entered).numpy().mT

        # The cache is counted in float32. Larger tiles would leave it, and with smaller ones threads wait.
        units = max(max(dense.widths[1:], default=1) for dense in self._net.sequences)
        at_once = max(1, CACHE_CELLS * 4 // first.itemsize // (rows * units))
        on_all_cores(evaluate, list(product(runs(members, at_once // variants), runs(variants, at_once))))
        return output

    def _from_entry(self, members: slice, entered: Tensor) -> Tensor:
        """From what `_entry_layer` gives to the output, which is shaped (member, variant, row, output)."""
        net, variants, entered = self._net, entered.shape[1], entered.mT
        if not net.takes_design:
            arrays = [outputs[members].repeat(1, variants, 1) for outputs in self._array_outputs]
            output = net.output(self._predictor.weights[members], entered.flatten(1, 2), arrays)
            return output.unflatten(1, (variants, -1))
        weights, units = torch.from_numpy(self._weights[members, None]), net.maps[0].rows
        if not net.linear_path:
            return net.dense.run(weights, entered, mapped=True)
        return net.dense.run(weights, entered[..., :units], mapped=True) + entered[..., units:]
