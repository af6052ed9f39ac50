"""Effects as differences between observed values, for the numbers whose derivatives would mislead.

A derivative describes the model right at a row. That says little where the data has gaps, as around the
values of a count or a code, where a slope is unbounded, as that of sqrt(z) at 0, or where classes are apart.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pycito.explain.curves.curve import covering_sample, nearest, row_shares
from pycito.explain.effects.slopes import Runs, exact_slopes, neighbours, pairs_of
from pycito.explain.explainer import Explainer
from pycito.explain.perturbed_rows import PerturbedRows, perturbable_runs
from pycito.explain.rows import Means, Rows
from pycito.formula import Columns

_CHECKED_ROWS, _CHECKED_MEMBERS = 500, 10
# By what part of the typical secant the mean derivative may miss. A formula fixes the slope between two
# values, so that of a linear model stands unless it is far off.
_TOLERANCE, _LINEAR_TOLERANCE = 0.1, 1.0
_NEAR = 0.1  # of a variable's range
_LINE_POINTS = 12
_DIFFERENCE = np.array([[-1.0], [1.0]])


@dataclass(frozen=True, eq=False)
class Secant:
    """An effect as a weighted sum of a row's predictions, with one number set to several points.

    Attributes
    ----------
    points, weights
        Shaped (point, value), with a column for each of `values`. A row takes that of the nearest.
    responses
        Whether it stands for the derivative of each response, or of all.
    """

    values: np.ndarray
    points: np.ndarray
    weights: np.ndarray
    responses: np.ndarray | bool = True

    @classmethod
    def across_ties(cls, x: np.ndarray) -> Secant:
        """To the next values. A heap shows no fine detail, so on past half as many rows, if near."""
        ordered = np.sort(x)
        values, first, counts = np.unique(ordered, return_index=True, return_counts=True)
        reach = _NEAR * np.ptp(values)
        low = np.maximum(first - 1 - counts // 2, np.searchsorted(ordered, values - reach))
        high = np.minimum(first + counts + counts // 2, np.searchsorted(ordered, values + reach, "right") - 1)
        ends = ordered.take([np.minimum(low, first - 1), np.maximum(high, first + counts)], mode="clip")
        return cls(values, ends, _DIFFERENCE / (ends[1] - ends[0]))

    @classmethod
    def across_range(cls, explainer: Explainer, rows: Rows, name: str, responses: np.ndarray) -> Secant:
        """The slope of the least-squares line through a row's curve, over the values of all rows."""
        x = rows.columns[name]
        points = np.linspace(np.fmin.reduce(x), np.fmax.reduce(x), _LINE_POINTS)
        shares, places = row_shares(explainer, rows, name, points), np.linspace(0, 1, _LINE_POINTS)
        places -= shares @ places
        weights = shares * places / (shares @ places**2 * np.ptp(points))
        return cls(points[:1], points[:, None], weights[:, None], responses)

    def at(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The points and weights of rows with these values, each shaped (point, row or 1)."""
        if len(self.values) == 1:
            return self.points, self.weights
        columns = nearest(self.values, x)
        return self.points[:, columns], np.where(np.isnan(x), np.nan, self.weights[:, columns])


def contrasts_of_two_values(explainer: Explainer) -> dict[str, Secant]:
    return {
        name: Secant(levels[:1], levels[:, None], _DIFFERENCE)
        for name, levels in explainer.levels(list(explainer.inputs)).items()
        if explainer.inputs[name].has_two_values
    }


def needed_secants(explainer: Explainer, training: Rows, scale: str) -> list[dict[str, Secant]]:
    """For the numbers with more than two values: those across ties, then those for separated classes."""
    known = {name: training.columns[name] for name in explainer.smooth(list(explainer.inputs))}
    known = {name: x[~np.isnan(x)] for name, x in known.items() if np.fmin.reduce(x) < np.fmax.reduce(x)}
    separated = explainer.separated_on(scale)
    secants = {} if separated.all() else {name: Secant.across_ties(x) for name, x in known.items()}
    # Between the untied values of a plain column, a secant is the derivative.
    doubtful = {
        name: secant
        for name, secant in secants.items()
        if len(secant.values) < len(known[name]) or explainer.inputs[name].is_transformed
    }
    return [
        {name: doubtful[name] for name in _misleading(explainer, training, doubtful, scale)},
        {
            name: Secant.across_range(explainer, training, name, separated)
            for name in known
            if separated.any()
        },
    ]


def with_secants(
    slopes: Runs,
    explainer: Explainer,
    columns: Columns,
    names: Sequence[str],
    scale: str,
    interactions: bool,
    secants: Mapping[str, Secant],
    steps: Mapping[str, float],
) -> Runs:
    """`slopes` with each effect replaced that involves a secant. Its partner in a pair moves by `steps`."""
    effects = [*((name,) for name in names), *pairs_of(names, interactions)]
    replaced = {j: effect for j, effect in enumerate(effects) if secants.keys() & effect}
    most = max((len(secant.points) for secant in secants.values()), default=1) ** (1 + interactions)
    for run, values in slopes:
        for perturbed in (
            perturbable_runs(explainer.precise, columns.take(run), kept=most) if replaced else ()
        ):
            for j, effect in replaced.items():
                change = _difference(explainer, perturbed, effect, scale, secants, steps)
                applies = np.any(
                    np.broadcast_arrays(*(secants[n].responses for n in effect if n in secants)), 0
                )
                np.copyto(values[:, j, perturbed.run], change, where=applies & ~np.isnan(change))
        yield run, values


def _difference(
    explainer: Explainer,
    perturbed: PerturbedRows,
    effect: tuple[str, ...],
    scale: str,
    secants: Mapping[str, Secant],
    steps: Mapping[str, float],
) -> np.ndarray:
    """Of one variable, or the mixed one of two; shaped (member, row, response)."""
    stencils = []
    for name in effect:
        if name in secants:
            stencils.append(secants[name].at(perturbed.columns[name]))
        else:
            ends = neighbours(explainer, perturbed.columns, name, steps[name])[::2]
            stencils.append((ends, _DIFFERENCE / np.where(ends[1] > ends[0], ends[1] - ends[0], np.nan)))
    corners = np.indices([len(points) for points, _ in stencils]).reshape(len(effect), -1)
    setting = {name: points[own] for name, (points, _), own in zip(effect, stencils, corners, strict=True)}
    weights = math.prod(weights[own] for (_, weights), own in zip(stencils, corners, strict=True))
    predictions = perturbed.predict(setting, scale)
    with np.errstate(invalid="ignore"):
        return ((predictions - predictions[:, :1]) * np.expand_dims(weights, -1)).sum(1)


def _misleading(explainer: Explainer, training: Rows, secants: Mapping[str, Secant], scale: str) -> list[str]:
    """The variables whose mean derivative is far from their mean secant, for any response."""
    explainer, names = explainer.first(_CHECKED_MEMBERS).precise, list(secants)
    rows = covering_sample(explainer, training.original(), names, _CHECKED_ROWS)
    error, size = (Means(1, len(names), 1, len(explainer.predictor.names(scale))) for _ in range(2))
    for run, slopes in exact_slopes(explainer, rows.columns, names, scale):
        for perturbed in perturbable_runs(explainer, rows.columns.take(run)):
            changes = np.stack(
                [_difference(explainer, perturbed, (n,), scale, secants, {}) for n in names], 1
            )
            weights = rows.weights[None, run][:, perturbed.run]
            error.add((slopes[:, :, perturbed.run] - changes).mean(0, keepdims=True), weights)
            size.add(np.abs(changes.mean(0, keepdims=True)), weights)
    tolerance = _LINEAR_TOLERANCE if explainer.predictor.net.is_linear else _TOLERANCE
    misses = (np.abs(error.result()) > tolerance * size.result()).any((0, 2, 3))
    return [name for name, missed in zip(names, misses, strict=True) if missed]
