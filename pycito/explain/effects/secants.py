"""Effects as differences between observed values, for the numbers whose derivatives would mislead.

A derivative describes the model right at a row. That says little where the data has gaps, as around the
values of a count or a code, where a slope is unbounded, as that of sqrt(z) at 0, or where classes are apart.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pycito.explain.curves.curve import covering_sample, nearest, row_shares
from pycito.explain.effects.slopes import exact_slopes, neighbours
from pycito.explain.explainer import Explainer
from pycito.explain.perturbed_rows import PerturbedRows
from pycito.explain.rows import Means, Rows
from pycito.formula import Columns
from pycito.formula.functions.calendar import WEEK

_CHECKED_ROWS, _CHECKED_MEMBERS = 500, 10
# By what part of the typical secant the mean derivative may miss. A formula fixes the slope between two
# values, so that of a linear model stands unless it is far off.
_TOLERANCE, _LINEAR_TOLERANCE = 0.1, 1.0
_NEAR = 0.1  # of a variable's range
_WIDE = 0.01  # likewise; float32 resolves such a step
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
    def across_weeks(cls, x: np.ndarray) -> Secant:
        """To the same time a week before and after, or a day if the dates span little more."""
        values = np.unique(x)
        step = WEEK if np.ptp(values) >= 2 * WEEK else 1
        low, high = values - step, values + step
        ends = np.stack([np.where(low < values[0], values, low), np.where(high > values[-1], values, high)])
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


Secants = Mapping[str, Secant]


def contrasts_of_two_values(explainer: Explainer) -> dict[str, Secant]:
    ends = explainer.levels(explainer.numbers)
    return {name: Secant(levels[:1], levels[:, None], _DIFFERENCE) for name, levels in ends.items()}


def needed_secants(explainer: Explainer, training: Rows, scale: str) -> list[dict[str, Secant]]:
    """For the numbers with more than two values: those across ties, then those for separated classes."""
    known = {name: training.columns[name] for name in explainer.smooth()}
    known = {name: x[~np.isnan(x)] for name, x in known.items() if np.fmin.reduce(x) < np.fmax.reduce(x)}
    separated, dates = explainer.separated_on(scale), explainer.predictor.encoder.calendars
    # Between the untied values of a plain column, a secant is the derivative.
    doubtful = {
        name: Secant.across_ties(x)
        for name, x in ({} if separated.all() else known).items()
        if name not in dates and (explainer.covariates[name].is_transformed or not np.diff(np.sort(x)).all())
    }
    across_ties = {name: doubtful[name] for name in _misleading(explainer, training, doubtful, scale)}
    across_ties |= {name: Secant.across_weeks(x) for name, x in known.items() if name in dates}
    flat = known if separated.any() else ()
    return [across_ties, {name: Secant.across_range(explainer, training, name, separated) for name in flat}]


def stencil(
    explainer: Explainer,
    columns: Columns,
    effect: Sequence[str],
    secants: Secants,
    steps: Mapping[str, float],
) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """The values at which to predict, and the weights that make those predictions a difference.

    It is that of one variable, or the mixed one of two. A variable without a secant moves by its step.
    """
    stencils = []
    for name in effect:
        if name in secants:
            stencils.append(secants[name].at(columns[name]))
        else:
            ends = neighbours(explainer, columns, name, steps[name])[::2]
            stencils.append((ends, _DIFFERENCE / np.where(ends[1] > ends[0], ends[1] - ends[0], np.nan)))
    corners = np.indices([len(points) for points, _ in stencils]).reshape(len(effect), -1)
    setting = {name: points[at] for name, (points, _), at in zip(effect, stencils, corners, strict=True)}
    return setting, np.asarray(
        math.prod(weights[at] for (_, weights), at in zip(stencils, corners, strict=True))
    )


def difference(
    perturbed: PerturbedRows, effect: Sequence[str], scale: str, secants: Secants, steps: Mapping[str, float]
) -> np.ndarray:
    """The networks' value of a `stencil`, shaped (member, row, response)."""
    setting, weights = stencil(perturbed.explainer, perturbed.columns, effect, secants, steps)
    predictions = perturbed.predict(setting, scale)
    with np.errstate(invalid="ignore"):
        return ((predictions - predictions[:, :1]) * weights[..., None]).sum(1)


def _misleading(explainer: Explainer, training: Rows, secants: Secants, scale: str) -> list[str]:
    """The variables whose mean derivative is far from their mean secant, for any response."""
    if not (names := list(secants)):
        return []
    explainer = replace(explainer, predictor=explainer.predictor.select(slice(_CHECKED_MEMBERS))).precise
    rows = covering_sample(explainer, training.original(), names, _CHECKED_ROWS)
    are_wide = all(np.ptp(s.points, 0).min() > _WIDE * np.ptp(s.values) for s in secants.values())
    stepping = explainer.for_wide_steps(rows.columns) if are_wide else explainer
    error, size = (Means(1, len(names), 1, explainer.n_responses(scale)) for _ in range(2))
    for run, slopes in exact_slopes(explainer, rows.columns, names, scale):
        for perturbed in PerturbedRows.in_runs(stepping, rows.columns.take(run)):
            changes = np.stack([difference(perturbed, [name], scale, secants, {}) for name in names], 1)
            weights = rows.weights[None, run][:, perturbed.run]
            error.add((slopes[:, :, perturbed.run] - changes).mean(0, keepdims=True), weights)
            size.add(np.abs(changes.mean(0, keepdims=True)), weights)
    tolerance = _LINEAR_TOLERANCE if explainer.predictor.net.is_linear else _TOLERANCE
    misses = (np.abs(error.result()) > tolerance * size.result()).any((0, 2, 3))
    return [name for name, missed in zip(names, misses, strict=True) if missed]
