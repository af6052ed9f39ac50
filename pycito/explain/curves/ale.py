"""Accumulated local effects: changes between neighbouring values, averaged over the rows there and added up.

They are differences of predictions and not derivatives, so the curve of an additive model is exact, also
across gaps in the data and where a slope is infinite.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pycito.explain.curves.curve import Curve, covering_sample, evenly_ranked, observed_values, row_shares
from pycito.explain.explainer import ByName, Explainer
from pycito.explain.grids import MANY_LEVELS, Grids, grid_means
from pycito.explain.perturbed_rows import PerturbedRows
from pycito.explain.rows import Means, Rows

MOST_KNOTS, MOST_ROWS = 2000, 10_000
_MOST_HEIGHTS, _FEW_KNOTS = 2**23, 32  # the former over all curves and members
_SEPARATED_KNOTS, _SEPARATED_ROWS = 50, 500  # every row is then moved to every knot
_DATE_KNOTS, _DATE_ROWS = 500, 200  # likewise


@dataclass(frozen=True)
class Binning:
    """A way to cut a number into at most `count` bins, whose `kind` is "quantile" or "equidistant"."""

    count: int
    kind: str


@dataclass(frozen=True, eq=False)
class Bins:
    """The bins between `edges`. `of_row` is each row's, or -1; a row that is `also_next` counts in two."""

    edges: np.ndarray
    of_row: np.ndarray
    also_next: np.ndarray

    @classmethod
    def closed(cls, edges: np.ndarray, x: np.ndarray, counted: np.ndarray) -> Bins:
        """A row on an edge belongs to the bins on both sides."""
        at = np.where(counted & (len(edges) > 1), (np.searchsorted(edges, x) - 1).clip(0), -1)
        return cls(edges, at, (at >= 0) & (at < len(edges) - 2) & (x == edges.take(at + 1, mode="clip")))


def accumulate(
    explainer: Explainer,
    rows: Rows,
    names: Sequence[str],
    scale: str,
    binning: Binning | None = None,
    height: np.ndarray | None = None,
    most_knots: int = MOST_KNOTS,
) -> dict[str, Curve]:
    """Curves whose mean over the rows is `height`, or zero. Without `binning`, each value is a point.

    Three kinds of curve are partial dependence. Unordered levels have no neighbours. The jumps between the
    days of a calendar would not cancel, as other rows meet each. And the probabilities of separated classes
    do not change near any row; they keep their height, and so stay probabilities.
    """
    rows, separated = rows.original(), explainer.separated_on(scale)
    sample = covering_sample(explainer, rows, names, MOST_ROWS)
    cells = explainer.members * len(separated) * len(names)
    most_knots = min(most_knots, max(_FEW_KNOTS, _MOST_HEIGHTS // max(cells, 1)))
    most_knots = min(most_knots, _SEPARATED_KNOTS) if separated.any() else most_knots

    bins, unordered, dates = {}, {}, {}
    for name in names:
        covariate, (x, counted) = explainer.covariates[name], observed_values(explainer, sample, name)
        if covariate.levels is None and name in explainer.predictor.encoder.calendars:
            dates[name] = _number_bins(x, counted, binning, min(most_knots, _DATE_KNOTS)).edges
        elif covariate.levels is None:
            bins[name] = _number_bins(x, counted, binning, most_knots)
        elif covariate.is_ordered and len(covariate.levels) <= MANY_LEVELS:
            x = covariate.levels[covariate.positions(x)]
            bins[name] = Bins.closed(np.unique(x[counted]), x, counted)
        else:
            unordered[name] = covariate.levels[row_shares(explainer, rows, name, covariate.levels) > 0]

    points = unordered | dates | {name: bins[name].edges for name in bins}
    heights = _partial_dependence(explainer, sample, unordered, scale)
    if dates:
        heights |= _partial_dependence(explainer, sample.thinned(_DATE_ROWS, explainer.seed), dates, scale)
    # Rounding adds up along a curve, so only those with few steps can do with float32.
    few = {name: bins[name] for name in bins if len(points[name]) <= _FEW_KNOTS}
    if few:
        heights |= _summed_changes(explainer.for_wide_steps(sample.columns), sample, few, scale)
    heights |= _summed_changes(explainer, sample, {n: bins[n] for n in bins if n not in few}, scale)
    if separated.any():
        some, knots = sample.thinned(_SEPARATED_ROWS, explainer.seed), {name: points[name] for name in bins}
        for name, means in _partial_dependence(explainer, some, knots, scale).items():
            heights[name] = np.where(separated, means, heights[name])
    curves = {}
    for name in names:
        draws = heights[name] - (row_shares(explainer, rows, name, points[name]) @ heights[name])[:, None]
        draws = draws if height is None else np.where(separated, heights[name], draws + height)
        curves[name] = Curve({name: points[name]}, draws)
    return curves


def mean_prediction(explainer: Explainer, rows: Rows, scale: str) -> np.ndarray:
    """Shaped (member, 1, response)."""
    means = Means(explainer.members, 1, 1, explainer.n_responses(scale))
    for perturbed in PerturbedRows.in_runs(explainer, rows.columns):
        means.add(perturbed.predict({}, scale), rows.weights[None, perturbed.run])
    return means.result()[:, 0]


def cumulate(changes: np.ndarray, axis: int) -> np.ndarray:
    """Running sums that start at zero. A stretch without rows adds nothing."""
    return np.nancumsum(np.insert(changes, 0, 0, axis), axis)


def _partial_dependence(explainer: Explainer, rows: Rows, grids: Grids, scale: str) -> ByName:
    return {name: means[0, :, :, 0] for name, means in grid_means(explainer, rows, grids, scale).items()}


def _number_bins(x: np.ndarray, counted: np.ndarray, binning: Binning | None, most_knots: int) -> Bins:
    if binning is None:
        values, counts = np.unique(x[counted], return_counts=True)
        frequent = values[counts > counts.sum() / most_knots]
        return Bins.closed(np.union1d(evenly_ranked(values, most_knots), frequent), x, counted)
    return _coarse_bins(x, counted, binning)


def _coarse_bins(x: np.ndarray, counted: np.ndarray, binning: Binning) -> Bins:
    """As many bins as asked for, or fewer until none is empty. Rows on an edge are assigned as in cito."""
    ordered, equidistant = np.sort(x[counted]), binning.kind == "equidistant"
    for count in range(min(binning.count, 2 * len(ordered)), 0, -1):
        steps = np.linspace(0, 1, count + 1)
        edges = np.unique(np.quantile(ordered[[0, -1]] if equidistant else ordered, steps))
        sizes = np.searchsorted(ordered, edges[1:], "right" if equidistant else "left")
        sizes -= np.searchsorted(ordered, edges[:-1])
        if sizes[: None if equidistant else -1].all():
            break
    if equidistant or len(edges) < 3:
        return Bins.closed(edges, x, counted)
    at = np.where(counted & (x < edges[-1]), np.searchsorted(edges, x, "right") - 1, -1)
    at[np.argmax(counted & (x == edges[-1]))] = len(edges) - 2
    return Bins(edges, at, np.zeros(len(x), bool))


def _summed_changes(explainer: Explainer, rows: Rows, bins: Mapping[str, Bins], scale: str) -> ByName:
    """The running sum of the mean changes across the bins, shaped (member, edge, response)."""
    responses = explainer.n_responses(scale)
    means = {name: Means(explainer.members, 1, len(bins[name].edges) - 1, responses) for name in bins}
    for perturbed in PerturbedRows.in_runs(explainer, rows.columns) if bins else ():
        run, as_it_is = perturbed.run, perturbed.predict({}, scale)
        weights = rows.weights[None, run]
        for name, mean in means.items():
            at, twice = bins[name].of_row[run], bins[name].also_next[run]
            ends = bins[name].edges.take([at, at + 1 + twice], mode="clip")
            is_low, is_high = ends == perturbed.columns[name]
            if (
                is_low | is_high
            ).all() and not twice.any():  # as with two values: one end is predicted already
                moved = perturbed.predict({name: np.where(is_low, ends[1:], ends[:1])}, scale)
                mean.add((moved - as_it_is) * np.where(is_low, 1, -1)[:, None], weights, at)
                continue
            low, high = np.split(perturbed.predict({name: ends}, scale), 2, 1)
            mean.add(np.where(twice[:, None], as_it_is, high) - low, weights, at)
            if twice.any():
                mean.add(high - as_it_is, weights, np.where(twice, at + 1, -1))
    return {name: cumulate(mean.result()[:, 0], 1) for name, mean in means.items()}
