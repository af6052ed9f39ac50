"""Each row's derivatives by the user's numeric variables: exact, or by finite differences.

Both yield runs of rows with values shaped (member, effect, row, response). The effects are the slopes by
`names`, and then the mixed second derivatives of `pairs`.
"""

from collections.abc import Iterator, Mapping, Sequence
from itertools import combinations, product

import numpy as np
import torch
from torch import Tensor

from pycito.explain.explainer import Explainer, row_runs
from pycito.explain.perturbed_rows import PerturbedRows
from pycito.explain.variables import varied
from pycito.formula import Columns, Design
from pycito.inference.uncertainty import spread
from pycito.memory import CACHE_CELLS, RUN_CELLS, runs
from pycito.threads import on_all_cores

Runs = Iterator[tuple[slice, np.ndarray]]

_OFFSET_STEP = 1e-4


def pairs_of(names: Sequence[str], interactions: bool) -> list[tuple[str, str]]:
    return list(combinations(names, 2)) if interactions else []


def exact_slopes(
    explainer: Explainer, columns: Columns, names: Sequence[str], scale: str, interactions: bool = False
) -> Runs:
    explainer, effects = explainer.precise, len(names) + len(pairs_of(names, interactions))
    net = explainer.predictor.net
    cells = explainer.members * max(effects * explainer.n_responses(scale), net.array_units)
    for run, part in row_runs(columns, max(RUN_CELLS // max(cells, net.n_inputs, 1), 64)) if names else ():
        yield run, _differentiate(explainer, part, names, pairs_of(names, interactions), scale)


class _Chain:
    """The chain rule: how the network's inputs, and after them the offset, move with each effect."""

    def __init__(
        self, explainer: Explainer, columns: Columns, design: Design, effects: Sequence[tuple[str, ...]]
    ) -> None:
        predictor, self.size = explainer.predictor, len(effects)
        links: list[tuple[int, int]] = []
        factors = [np.zeros((0, len(columns)))]
        for effect, by in enumerate(effects):
            first = explainer.covariates[by[0]]
            if by[-1] in first.related:
                used, slopes = first.variable.columns, predictor.encoder.derivative(columns, *by)
                links += [(effect, position) for position in predictor.scaling.positions(used)]
                factors.append(predictor.scaling.slopes(design.x[:, used], used, slopes).T)
            if all(explainer.covariates[name].in_offset for name in by):
                links.append((effect, predictor.net.n_inputs))
                factors.append(_offset_derivative(explainer, columns, by)[None])
        self._effects, self._positions = np.array(links, np.int64).reshape(-1, 2).T.copy()
        self._factors = np.concatenate(factors)  # (link, row)

    def __call__(self, gradient: Tensor, rows: slice) -> Tensor:
        """From a gradient by the inputs to the effects, shaped (member, effect, row)."""
        moved = gradient.mT[:, self._positions] * torch.from_numpy(self._factors[:, rows])
        effects = moved.new_zeros(len(moved), self.size, moved.shape[-1])
        return effects.index_add(1, torch.from_numpy(self._effects), moved)


def _differentiate(
    explainer: Explainer, columns: Columns, names: Sequence[str], pairs: Sequence[tuple[str, str]], scale: str
) -> np.ndarray:
    net, design = explainer.predictor.net, explainer.predictor.encoder.design(columns)
    single, mixed = (_Chain(explainer, columns, design, by) for by in ([(name,) for name in names], pairs))
    offset = np.zeros(len(columns)) if design.offset is None else design.offset
    x = torch.column_stack([explainer.predictor.inputs(design.x), torch.from_numpy(offset)])
    array_outputs = explainer.predictor.array_outputs(design)
    values = np.empty((explainer.members, len(names) + len(pairs), len(x), explainer.n_responses(scale)))

    def differentiate(tile: tuple[slice, slice]) -> None:
        members, rows = tile
        with torch.inference_mode(False), torch.enable_grad():
            predictor = explainer.predictor.select(members)
            inputs = x[rows].repeat(len(predictor), 1, 1).requires_grad_()
            # Copies, as autograd cannot keep tensors that were made in inference mode.
            weights, codes = predictor.weights.clone(), torch.from_numpy(design.codes[rows].copy())
            of_arrays = [outputs[members, rows].clone() for outputs in array_outputs]
            eta = predictor.to_link(net.forward(weights, inputs[..., :-1], codes, of_arrays), None)
            eta = eta + inputs[..., -1:] * torch.from_numpy(predictor.family.offset_mask)
            for k, response in enumerate(predictor.on_scale(eta, scale).unbind(-1)):
                gradient = _gradient(response, inputs, again=bool(pairs))
                effects = single(gradient, rows)
                if pairs:
                    second = (single(_gradient(slope, inputs), rows) for slope in effects.unbind(1)[:-1])
                    curvature = torch.cat([bends[:, j:] for j, bends in enumerate(second, 1)], 1)
                    effects = torch.cat([effects, curvature + mixed(gradient, rows)], 1)
                values[members, :, rows, k] = effects.detach().numpy()

    cells = CACHE_CELLS // (8 if pairs else 2)  # in float64, and second derivatives keep much more
    step = min(len(x), max(256, cells // net.widest))
    tiles = product(runs(explainer.members, cells // (net.widest * step)), runs(len(x), step))
    on_all_cores(differentiate, list(tiles))
    return values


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
    x, unit = columns[by[0]], explainer.covariates[by[0]].variable.spread
    room = np.where(x == 0, unit, np.minimum(np.abs(x), unit))
    step = np.maximum(_OFFSET_STEP * room, 4 * np.spacing(np.abs(x)))
    ends = x - step, x + step
    low, high = (_offset_derivative(explainer, columns.assign(by[0], end), by[1:]) for end in ends)
    return (high - low) / (ends[1] - ends[0])


def finite_slopes(
    explainer: Explainer, columns: Columns, steps: Mapping[str, float], scale: str, interactions: bool
) -> Runs:
    """Forward differences, and four corners for a pair. No step leaves a transform's domain."""
    names, pairs = explainer.numbers, pairs_of(explainer.numbers, interactions)
    kept = len(names) + len(pairs)
    for perturbed in PerturbedRows.in_runs(explainer.precise, columns, kept=kept) if names else ():
        ends = {name: neighbours(explainer, perturbed.columns, name, steps[name]) for name in names}
        effects = []
        with np.errstate(invalid="ignore"):
            for name, (below, x, above) in ends.items():
                points = np.where(above > x, [x, above], [below, x])
                change = np.diff(perturbed.predict({name: points}, scale), axis=1)
                effects.append(change / np.diff(points, axis=0)[..., None])
            for pair in pairs:
                first, second = (ends[name] for name in pair)
                setting = {pair[0]: first[[0, 0, 2, 2]], pair[1]: second[[0, 2, 0, 2]]}
                corners = perturbed.predict(setting, scale)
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
    covariate, x = explainer.covariates[name], columns[name]
    points = x + np.maximum(step, np.spacing(np.abs(x))) * np.array([[-1], [0], [1]])
    points = np.where(points == 0, x * 1e-9, points)  # the formula refuses log(0) outright
    moved = varied(columns, covariate.related, np.tile(np.arange(len(x)), 3), {name: points.ravel()})
    defined = ~np.isnan(explainer.predictor.encoder.design_columns(moved, covariate.variable.columns)).any(1)
    return np.where(defined.reshape(points.shape), points, x)
