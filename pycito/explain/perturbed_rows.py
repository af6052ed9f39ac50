"""Predictions for a run of rows in which one or two variables take other values.

The first layer is linear, so it is computed once, and each variant only adds what its own columns change.
Arrays here are laid out (member, variant, unit, row).
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from functools import cached_property
from itertools import product

import numpy as np
import torch
from torch import Tensor

from pycito.explain.explainer import Explainer, row_runs
from pycito.explain.variables import Input, varied
from pycito.formula import Columns
from pycito.memory import runs
from pycito.threads import on_all_cores

Setting = Mapping[str, np.ndarray]  # values by variable, each shaped (variant, row or 1)

_MOST_ROWS = 2048
_PATCH_CELLS = 2**23  # of the first layer over all members, and of the design
_CALL_CELLS = 2**20  # of the inputs and of the outputs of one call
_TILE_CELLS = 2**19  # of one layer's activations: more would leave the cache, with fewer the threads wait


def perturbable_runs(
    explainer: Explainer, columns: Columns, wanted: np.ndarray | None = None, kept: int = 1
) -> Iterator[PerturbedRows]:
    """With `wanted`, shaped (member, row), each member evaluates only its own rows.

    `kept` is the number of variants whose predictions the caller holds at once.
    """
    net, entry = explainer.predictor.net, _entry_layer(explainer)
    units = max(entry[0].shape[1], 2 * kept * net.n_outputs, net.array_units)
    step = min(_MOST_ROWS, _PATCH_CELLS // max(explainer.members * units, net.n_inputs))
    for run, part in row_runs(columns, step):
        if wanted is None or wanted[:, run].any():
            yield PerturbedRows(explainer, entry, run, part, None if wanted is None else wanted[:, run])


def _entry_layer(explainer: Explainer) -> tuple[np.ndarray, np.ndarray]:
    """The first layer's weights and biases, with the linear path as further units."""
    net, weights = explainer.predictor.net, explainer.predictor.weights.numpy()
    if not net.takes_design:  # its towers have no first layer in common, so the inputs pass as they are
        identity = np.eye(net.n_embedded + net.n_inputs, dtype=weights.dtype)[None].repeat(len(weights), 0)
        return identity, np.zeros((*identity.shape[:2], 1), weights.dtype)
    first = net.maps[0]
    entry = np.zeros(
        (len(weights), first.rows + net.n_outputs * bool(net.linear_path), first.columns + 1), weights.dtype
    )
    entry[:, : first.rows, : first.columns + first.bias] = first.of(weights)
    if net.linear_path:
        entry[:, first.rows :, net.n_embedded : net.n_embedded + net.n_design] = net.linear_path.of(weights)
    return entry[..., :-1], entry[..., -1:]


class PerturbedRows:
    """The rows `run` of a table, ready to be varied.

    Attributes
    ----------
    picks, picked
        If members have their own rows: the positions of those, shaped (member, row), and whether each
        counts. Members with fewer rows than others repeat theirs.
    """

    def __init__(
        self,
        explainer: Explainer,
        entry: tuple[np.ndarray, np.ndarray],
        run: slice,
        columns: Columns,
        wanted: np.ndarray | None,
    ) -> None:
        self.run, self.columns = run, columns
        self._explainer, self._predictor, self._net = explainer, explainer.predictor, explainer.predictor.net
        self._weights, (self._entry, bias) = self._predictor.weights.numpy(), entry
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
        if self.picks is not None:
            self._array_outputs = [
                each[np.arange(len(each))[:, None], self.picks] for each in self._array_outputs
            ]
        embedded = self._net.n_embedded
        self._first = self._entry[..., embedded:] @ self._x + bias
        if self.picks is not None:
            self._first = np.stack(
                [own.take(picks, 1) for own, picks in zip(self._first, self.picks, strict=True)]
            )
        if embedded:
            self._first += self._entry[..., :embedded] @ self._inputs(self._x[:, :0], self._codes)[:, 0]

    def by_member(self, values: np.ndarray) -> np.ndarray:
        """From (..., row) to (member or 1, ..., each member's rows)."""
        if self.picks is None or values.shape[-1] < len(self.columns):
            return values[None]
        return np.moveaxis(values.take(self.picks, -1), -2, 0)

    def variant_runs(self, name: str, variants: int) -> list[slice]:
        """Runs of variants that one call can hold."""
        each, net = self._explainer.inputs[name], self._net
        width = (
            net.n_inputs if each.in_offset else len(self._predictor.scaling.positions(each.variable.columns))
        )
        cells = max(self._explainer.members * (net.n_outputs + net.n_embedded), width) * len(self.columns)
        return runs(variants, _CALL_CELLS // cells)

    def predict(self, setting: Setting, scale: str) -> np.ndarray:
        """Shaped (member, variant, row, response). NaN where a transform is not defined."""
        eta = self.eta(setting)
        return self._predictor.on_scale(eta.flatten(1, 2), scale).unflatten(1, eta.shape[1:3]).numpy()

    def eta(self, setting: Setting) -> Tensor:
        """Shaped (member, variant, row, output). An empty setting gives the rows as they are."""
        inputs = [self._explainer.inputs[name] for name in setting]
        positions = sorted({at for each in inputs for at in each.variable.columns})
        codes = {
            each.variable.embedding: each.embedding_codes[each.positions(setting[each.name])]
            for each in inputs
            if each.variable.embedding is not None and each.embedding_codes is not None
        }
        x, offset = self._encode(inputs, positions, setting)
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

    @cached_property
    def _units_of_embedding(self) -> list[np.ndarray]:
        return np.split(np.arange(self._net.n_embedded), np.cumsum([t.columns for t in self._net.tables]))

    def _encode(
        self, inputs: list[Input], positions: list[int], setting: Setting
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """The inputs from the columns at `positions`, shaped (variant, input, row or 1), and the offset."""
        encoder, scaling = self._predictor.encoder, self._predictor.scaling
        in_offset = any(each.in_offset for each in inputs)
        names = set(self.columns.predictors) if in_offset else {n for each in inputs for n in each.related}
        row_shape = (1, len(self.columns) if len(names) > len(inputs) else 1)
        shape = np.broadcast_shapes(row_shape, *(values.shape for values in setting.values()))
        values = {name: np.broadcast_to(values, shape).ravel() for name, values in setting.items()}
        columns = varied(self.columns, names, np.tile(np.arange(shape[1]), shape[0]), values)
        with np.errstate(over="ignore"):
            x = scaling.inputs(encoder.design_columns(columns, positions), positions)
            x = x.astype(self._weights.dtype).T.reshape(x.shape[1], *shape).swapaxes(0, 1)
        return x, np.asarray(encoder.design(columns).offset).reshape(shape) if in_offset else self._offset

    def _inputs(self, x: np.ndarray, codes: Mapping[int, np.ndarray]) -> np.ndarray:
        """The vectors of the levels `codes`, and below them the columns `x`."""
        x, members = self.by_member(x), np.arange(len(self._weights))[:, None, None]
        if not codes:
            return x
        parts = [
            self._net.tables[j].of(self._weights)[members, self.by_member(own)].mT for j, own in codes.items()
        ]
        shape = (len(members), x.shape[1], -1, x.shape[3])
        return np.concatenate([torch.from_numpy(part).expand(shape).numpy() for part in [*parts, x]], 2)

    def _outputs(self, first: np.ndarray, matrix: np.ndarray, change: np.ndarray) -> np.ndarray:
        """The network's output when its first layer gives `first + matrix @ change`."""
        members, variants, rows = len(first), change.shape[1], first.shape[-1]
        output = np.empty((members, variants, self._net.n_outputs, rows), first.dtype)

        def evaluate(tile: tuple[slice, slice]) -> None:
            own, some = tile
            part = change[own if len(change) > 1 else slice(1), some]
            if part.shape[2] == 1 and part.shape[3] > 1:  # BLAS is slow at outer products
                entered = torch.addcmul(*map(torch.from_numpy, (first[own], matrix[own], part))).numpy()
            else:
                entered = torch.from_numpy(matrix[own] @ part).add(torch.from_numpy(first[own])).numpy()
            with torch.inference_mode():
                output[tile] = self._from_entry(own, torch.from_numpy(entered).mT).mT.numpy()

        at_once = max(
            1, _TILE_CELLS // (rows * max(max(dense.widths[1:], default=1) for dense in self._net.sequences))
        )
        on_all_cores(evaluate, list(product(runs(members, at_once // variants), runs(variants, at_once))))
        return output

    def _from_entry(self, members: slice, entered: Tensor) -> Tensor:
        """From what `_entry_layer` gives to the output, both shaped (member, variant, row, unit)."""
        net, weights, variants = self._net, self._predictor.weights[members], entered.shape[1]
        if not net.takes_design:
            arrays = [outputs[members].repeat(1, variants, 1) for outputs in self._array_outputs]
            return net.output(weights, entered.flatten(1, 2), arrays).unflatten(1, (variants, -1))
        hidden, direct = entered.tensor_split([net.maps[0].rows], -1)
        output = net.dense.run(weights[:, None], hidden, mapped=True)
        return output + direct if net.linear_path else output
