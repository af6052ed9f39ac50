"""Effects as differences between observed values, for the numbers whose derivatives would mislead.

A derivative describes the model right at a row. That says little where the data has gaps, as around the
values of a count or a code, where a slope is unbounded, as that of sqrt(z) at 0, or where classes are apart.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pycito.explain.curves import covering_sample, nearest
from pycito.explain.patch import Patch, patches
from pycito.explain.rows import Means, Rows
from pycito.explain.slopes import Runs, exact_slopes, neighbours, pairs_of
from pycito.explain.subject import Subject
from pycito.explain.uncertainty import spread
from pycito.formula import Columns

_CHECKED_ROWS, _CHECKED_MEMBERS = 500, 10
# By what part of the typical secant the mean derivative may miss. A formula fixes the slope between two
# values, so that of a linear model stands unless it is far off.
_TOLERANCE, _LINEAR_TOLERANCE = 0.2, 1.0


@dataclass(frozen=True, eq=False)
class Secant:
    """For each of a number's distinct `values`, the `ends` between which a row there is moved.

    Attributes
    ----------
    ends
        Shaped (2, value).
    responses
        Whether it stands for the derivative of each response, or of all.
    per_unit
        False for a contrast, which is not divided by the distance between its ends.
    """

    values: np.ndarray
    ends: np.ndarray
    responses: np.ndarray | bool = True
    per_unit: bool = True

    @classmethod
    def across_ties(cls, x: np.ndarray) -> Secant:
        """To the next values, and on past half as many rows as are tied: a heap shows no finer detail."""
        ordered = np.sort(x)
        values, first, counts = np.unique(ordered, return_index=True, return_counts=True)
        ranks = [first - 1 - counts // 2, first + counts + counts // 2]
        return cls(values, ordered.take(ranks, mode="clip"))

    @classmethod
    def across_classes(cls, x: np.ndarray, responses: np.ndarray) -> Secant:
        """To the nearest values that lie a standard deviation away, and so across any gap."""
        values, reach = np.unique(x), spread(x)
        places = [
            np.searchsorted(values, values - reach, "right") - 1,
            np.searchsorted(values, values + reach),
        ]
        return cls(values, values.take(places, mode="clip"), responses)

    def steps(self, x: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The ends for these rows, shaped (2, row), and what their change is divided by."""
        ends = self.ends[:, nearest(self.values, x)]
        return ends, (np.where(np.isnan(x), np.nan, ends[1] - ends[0]) if self.per_unit else np.ones(len(x)))


def contrasts_of_two_values(subject: Subject) -> dict[str, Secant]:
    return {
        name: Secant(levels[:1], levels[:, None], per_unit=False)
        for name, levels in subject.levels(list(subject.inputs)).items()
        if subject.inputs[name].has_two_values
    }


def needed_secants(subject: Subject, training: Rows, scale: str) -> list[dict[str, Secant]]:
    """For the numbers with more than two values: those across ties, and then those across classes."""
    known = {name: training.columns[name] for name in subject.smooth(list(subject.inputs))}
    known = {name: x[~np.isnan(x)] for name, x in known.items() if np.fmin.reduce(x) < np.fmax.reduce(x)}
    separated = subject.separated_on(scale)
    secants = {} if separated.all() else {name: Secant.across_ties(x) for name, x in known.items()}
    # Between the untied values of a plain column, a secant is the derivative.
    doubtful = {
        name: secant
        for name, secant in secants.items()
        if len(secant.values) < len(known[name]) or subject.inputs[name].is_transformed
    }
    return [
        {name: doubtful[name] for name in _misleading(subject, training, doubtful, scale)},
        {name: Secant.across_classes(x, separated) for name, x in known.items() if separated.any()},
    ]


def with_secants(
    slopes: Runs,
    subject: Subject,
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
    for run, values in slopes:
        for patch in patches(subject.precise, columns.take(run)) if replaced else ():
            for j, effect in replaced.items():
                change = _difference(subject, patch, effect, scale, secants, steps)
                applies = np.any(
                    np.broadcast_arrays(*(secants[n].responses for n in effect if n in secants)), 0
                )
                np.copyto(values[:, j, patch.run], change, where=applies & ~np.isnan(change))
        yield run, values


def _difference(
    subject: Subject,
    patch: Patch,
    effect: tuple[str, ...],
    scale: str,
    secants: Mapping[str, Secant],
    steps: Mapping[str, float],
) -> np.ndarray:
    """Of one variable, or the mixed one of two; shaped (member, row, response)."""
    corners, setting, divisor = np.indices([2] * len(effect)).reshape(len(effect), -1), {}, np.ones(1)
    for name, corner in zip(effect, corners, strict=True):
        if name in secants:
            ends, width = secants[name].steps(patch.columns[name])
        else:
            ends = neighbours(subject, patch.columns, name, steps[name])[::2]
            width = ends[1] - ends[0]
        setting[name], divisor = ends[corner], divisor * width
    signs = (2 * corners - 1).prod(0)
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.tensordot(patch.predict(setting, scale), signs, (1, 0)) / divisor[:, None]


def _misleading(subject: Subject, training: Rows, secants: Mapping[str, Secant], scale: str) -> list[str]:
    """The variables whose mean derivative is far from their mean secant, for any response."""
    subject, names = subject.first(_CHECKED_MEMBERS).precise, list(secants)
    rows = covering_sample(subject, training.original(), names, _CHECKED_ROWS)
    error, size = (Means(1, len(names), 1, len(subject.predictor.names(scale))) for _ in range(2))
    for run, slopes in exact_slopes(subject, rows.columns, names, scale):
        for patch in patches(subject, rows.columns.take(run)):
            changes = np.stack([_difference(subject, patch, (n,), scale, secants, {}) for n in names], 1)
            weights = rows.weights[None, run][:, patch.run]
            error.add((slopes[:, :, patch.run] - changes).mean(0, keepdims=True), weights)
            size.add(np.abs(changes.mean(0, keepdims=True)), weights)
    tolerance = _LINEAR_TOLERANCE if subject.predictor.net.is_linear else _TOLERANCE
    misses = (np.abs(error.result()) > tolerance * size.result()).any((0, 2, 3))
    return [name for name, missed in zip(names, misses, strict=True) if missed]
