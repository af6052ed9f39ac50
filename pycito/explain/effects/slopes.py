"""Each row's derivatives by the user's numeric variables: exact, or by finite differences.

Both yield runs of rows with values shaped (member, effect, row, response). The effects are the slopes by
`names`, and then the mixed second derivatives of `pairs`.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations, product

import numpy as np
import torch
from torch import Tensor

from pycito.explain.explainer import Explainer, row_runs
from pycito.explain.perturbed_rows import perturbable_runs
from pycito.explain.variables import varied
from pycito.formula import Columns, Design
from pycito.inference.uncertainty import spread
from pycito.memory import runs
from pycito.nets.network import ArrayOutputs
from pycito.threads import on_all_cores

Runs = Iterator[tuple[slice, np.ndarray]]

_RUN_CELLS = 2**22
_TILE_CELLS, _PAIRED_TILE_CELLS = 2**18, 2**16  # second derivatives keep much more per cell
_OFFSET_STEP = 1e-4


def pairs_of(names: Sequence[str], interactions: bool) -> list[tuple[str, str]]:
    return list(combinations(names, 2)) if interactions else []


def exact_slopes(
    explainer: Explainer, columns: Columns, names: Sequence[str], scale: str, interactions: bool = False
) -> Runs:
    explainer, pairs = explainer.precise, pairs_of(names, interactions)
    predictor, effects = explainer.predictor, len(names) + len(pairs)
    net, responses = predictor.net, len(predictor.names(scale))
    widest, tile_cells = net.widest, _PAIRED_TILE_CELLS if pairs else _TILE_CELLS
    step = _RUN_CELLS // max(
        explainer.members * effects * responses, explainer.members * net.array_units, net.n_inputs, 1
    )
    for run, part in row_runs(columns, max(step, 64)) if names else ():
        design = predictor.encoder.design(part)
        single, mixed = (
            _Chain.of(explainer, part, design, [(name,) for name in names]),
            _Chain.of(explainer, part, design, pairs),
        )
        values = np.empty((explainer.members, effects, len(part), responses))
        rows = min(len(part), max(256, tile_cells // widest))
        tiles = product(runs(explainer.members, tile_cells // (widest * rows)), runs(len(part), rows))
        x, array_outputs = predictor.inputs(design.x), predictor.array_outputs(design)
        on_all_cores(
            partial(_differentiate, explainer, design, x, array_outputs, single, mixed, scale, values),
            list(tiles),
        )
        yield run, values


@dataclass(frozen=True, eq=False)
class _Chain:
    """How the network's inputs, and after them the offset, move with the variables of each effect."""

    size: int
    effects: np.ndarray  # (link,)
    positions: np.ndarray  # (link,)
    factors: np.ndarray  # (row, link)

    @classmethod
    def of(
        cls, explainer: Explainer, columns: Columns, design: Design, effects: Sequence[tuple[str, ...]]
    ) -> _Chain:
        predictor = explainer.predictor
        links: list[tuple[int, int]] = []
        factors = [np.zeros((0, len(columns)))]
        for effect, by in enumerate(effects):
            first = explainer.inputs[by[0]]
            if by[-1] in first.related:
                own, slopes = first.variable.columns, predictor.encoder.derivative(columns, *by)
                links += [(effect, position) for position in predictor.scaling.positions(own)]
                factors.append(predictor.scaling.slopes(design.x[:, own], own, slopes).T)
            if all(explainer.inputs[name].in_offset for name in by):
                links.append((effect, predictor.net.n_inputs))
                factors.append(_offset_derivative(explainer, columns, by)[None])
        owners, positions_of_links = np.array(links, np.int64).reshape(-1, 2).T.copy()
        return cls(len(effects), owners, positions_of_links, np.concatenate(factors).T)

    def __call__(self, gradient: Tensor, rows: slice) -> Tensor:
        """From a gradient by the inputs to the effects, shaped (member, effect, row)."""
        moved = gradient.mT[:, self.positions] * torch.from_numpy(self.factors[rows].T)
        effects = moved.new_zeros(len(moved), self.size, moved.shape[-1])
        return effects.index_add(1, torch.from_numpy(self.effects), moved)


def _differentiate(
    explainer: Explainer,
    design: Design,
    x: Tensor,
    array_outputs: ArrayOutputs,
    single: _Chain,
    mixed: _Chain,
    scale: str,
    values: np.ndarray,
    tile: tuple[slice, slice],
) -> None:
    members, rows = tile
    with torch.inference_mode(False), torch.enable_grad():
        predictor, x = explainer.predictor.select(members), x[rows]
        offset = x.new_zeros(len(x)) if design.offset is None else torch.from_numpy(design.offset[rows])
        inputs = torch.cat([x, offset[:, None]], 1).repeat(len(predictor), 1, 1).requires_grad_()
        codes = torch.from_numpy(design.codes[rows].copy())
        # Copies, as autograd cannot keep weights that were converted in inference mode.
        weights, of_arrays = (
            predictor.weights.clone(),
            [each[members, rows].clone() for each in array_outputs],
        )
        output = predictor.net.forward(weights, inputs[..., :-1], codes, of_arrays)
        eta = predictor.to_link(output, None) + inputs[..., -1:] * torch.from_numpy(
            predictor.family.offset_mask
        )
        for k, response in enumerate(predictor.on_scale(eta, scale).unbind(-1)):
            gradient = _gradient(response, inputs, again=mixed.size > 0)
            effects = single(gradient, rows)
            if mixed.size:
                curvature = [
                    single(_gradient(effects[:, j], inputs), rows)[:, j + 1 :] for j in range(single.size - 1)
                ]
                effects = torch.cat([effects, torch.cat(curvature, 1) + mixed(gradient, rows)], 1)
            values[members, :, rows, k] = effects.detach().numpy()


def _gradient(values: Tensor, inputs: Tensor, again: bool = False) -> Tensor:
    if not values.requires_grad:  # a linear model's slope is a constant
        return torch.zeros_like(inputs)
    return torch.autograd.grad(
        values.sum(), inputs, retain_graph=True, create_graph=again, materialize_grads=True
    )[0]


def _offset_derivative(explainer: Explainer, columns: Columns, by: tuple[str, ...]) -> np.ndarray:
    """By central differences, with steps small enough to stay on the same side of zero."""
    if not by:
        return np.asarray(explainer.predictor.encoder.design(columns).offset)
    x, unit = columns[by[0]], explainer.inputs[by[0]].variable.spread
    step = np.maximum(
        _OFFSET_STEP * np.where(x == 0, unit, np.minimum(np.abs(x), unit)), 4 * np.spacing(np.abs(x))
    )
    low, high = (
        _offset_derivative(explainer, columns.assign(by[0], at), by[1:]) for at in (x - step, x + step)
    )
    return (high - low) / ((x + step) - (x - step))


def finite_slopes(
    explainer: Explainer,
    columns: Columns,
    names: Sequence[str],
    scale: str,
    interactions: bool,
    steps: Mapping[str, float],
) -> Runs:
    """Forward differences, and four corners for a pair. No step leaves a transform's domain."""
    pairs = pairs_of(names, interactions)
    for perturbed in (
        perturbable_runs(explainer.precise, columns, kept=len(names) + len(pairs)) if names else ()
    ):
        ends = {name: neighbours(explainer, perturbed.columns, name, steps[name]) for name in names}
        effects = []
        with np.errstate(invalid="ignore"):
            for name, (below, x, above) in ends.items():
                points = np.where(above > x, [x, above], [below, x])
                change = np.diff(perturbed.predict({name: points}, scale), axis=1)
                effects.append(change / np.diff(points, axis=0)[..., None])
            for pair in pairs:
                first, second = (ends[name] for name in pair)
                corners = perturbed.predict(
                    {pair[0]: first[[0, 0, 2, 2]], pair[1]: second[[0, 2, 0, 2]]}, scale
                )
                change = np.diff(corners[:, 2:] - corners[:, :2], axis=1)
                effects.append(change / (first[2] - first[0])[:, None] / (second[2] - second[0])[:, None])
        yield perturbed.run, np.concatenate(effects, 1)


def finite_steps(
    columns: Columns, training: Columns, names: Sequence[str], epsilon: float
) -> dict[str, float]:
    """`epsilon` standard deviations. A constant takes that of the training rows, or else 1."""

    def deviation(x: np.ndarray) -> float:
        known = x[~np.isnan(x)]
        return float(spread(known)) if len(known) > 1 else 0.0

    return {name: epsilon * (deviation(columns[name]) or deviation(training[name]) or 1.0) for name in names}


def neighbours(explainer: Explainer, columns: Columns, name: str, step: float) -> np.ndarray:
    """Each row's value a step below, as it is, and a step above."""
    each, x = explainer.inputs[name], columns[name]
    points = x + np.maximum(step, np.spacing(np.abs(x))) * np.array([[-1], [0], [1]])
    points = np.where(points == 0, x * 1e-9, points)  # the formula refuses log(0) outright
    moved = varied(columns, each.related, np.tile(np.arange(len(x)), 3), {name: points.ravel()})
    defined = ~np.isnan(explainer.predictor.encoder.design_columns(moved, each.variable.columns)).any(1)
    return np.where(defined.reshape(points.shape), points, x)
