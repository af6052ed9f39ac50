"""Bands for the networks' curves and intervals for their predictions.

The estimates stay what the networks predict. An interval lies around the working model's value, which lacks
their shrinkage, and is extended to hold the estimate.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from pycito.explain.curves.curve import Curve, covering_sample, evenly_ranked, nearest, row_shares
from pycito.explain.debiased.averages import Evaluation, Stencil
from pycito.explain.debiased.estimator import Debiased
from pycito.explain.rows import Rows
from pycito.formula import Columns
from pycito.inference.estimates import LEVEL, Estimates, interval
from pycito.inference.ranges import Range
from pycito.memory import runs

Numbers = dict[str, np.ndarray]  # `estimate, se, lower, upper`

_POINTS, _PDP_ROWS, _ALE_ROWS = 32, 500, 4000  # that many points by rank, and again by value
_ROWS_AT_ONCE = 2000


class Bands:
    """The bands of the curves over some rows."""

    def __init__(self, debiased: Debiased, rows: Rows, scale: str) -> None:
        self._debiased, self._rows, self._scale = debiased, rows.original(), scale
        self._explainer = debiased.explainer
        self._few = debiased.evaluation(self._rows, _PDP_ROWS, with_networks=True)

    def of_pdp(self, curve: Curve, bounds: Range) -> Numbers:
        ((name, x),) = curve.x.items()
        points = self._points(name, x)
        return self._band(
            curve, points, self._shift(self._few, Stencil({name: points[:, None]}), bounds), bounds
        )

    def of_ale(self, curve: Curve, lifted: bool, bounds: Range) -> Numbers:
        ((name, x),) = curve.x.items()
        points, unbounded = self._points(name, x), Range()
        if self._explainer.separated_on(self._scale).all() and lifted:
            return self.of_pdp(curve, bounds)
        is_date = name in self._explainer.predictor.encoder.calendars
        if self._explainer.covariates[name].levels is not None or is_date or len(points) < 2:
            shift = self._shift(self._few, Stencil({name: points[:, None]}), unbounded)
        else:
            shift = self._accumulated_shift(name, points)
        shares = row_shares(self._explainer, self._rows, name, points)
        shift = shift.mapped(lambda values: values - np.tensordot(shares, values, 1))
        if lifted:
            height = self._shift(self._few, Stencil({name: self._few.rows.columns[name][None]}), unbounded)
            errors = np.pad(
                shift.errors, [(0, 0), (0, 0), (0, height.errors.shape[-1] - shift.errors.shape[-1])]
            )
            shift = Estimates(shift.values + height.values, errors + height.errors, shift.df)
        return self._band(curve, points, shift, unbounded)

    def _points(self, name: str, x: np.ndarray) -> np.ndarray:
        if (
            self._explainer.covariates[name].levels is not None
            or name in self._explainer.predictor.encoder.calendars
        ):
            return x
        return np.union1d(evenly_ranked(x, _POINTS), x[nearest(x, np.linspace(x[0], x[-1], _POINTS))])

    def _shift(self, evaluation: Evaluation, stencil: Stencil, bounds: Range) -> Estimates:
        """From the networks to the working model on the link of `bounds`, as (item x group, response)."""
        means = self._debiased.means(evaluation, stencil, self._scale).on_link(bounds)
        values = means.values - bounds.link(evaluation.network_means(stencil, self._scale))
        return replace(means, values=values).mapped(lambda x: x.reshape(-1, *x.shape[2:]))

    def _accumulated_shift(self, name: str, edges: np.ndarray) -> Estimates:
        rows = self._debiased.without_gaps(self._rows)
        rows = covering_sample(self._explainer, rows, [name], _ALE_ROWS)
        bins = (np.searchsorted(edges, x := rows.columns[name]) - 1).clip(0, len(edges) - 2)
        rows = replace(rows, groups=np.where(np.isnan(x), -1, bins), n_groups=len(edges) - 1)
        stencil = Stencil({name: edges[np.stack([bins, bins + 1])]}, np.array([[-1.0], [1.0]]))
        steps = self._shift(Evaluation(self._explainer, rows, 0, with_networks=True), stencil, Range())
        return steps.mapped(lambda x: np.nancumsum(np.insert(x, 0, 0, 0), 0))

    def _band(self, curve: Curve, points: np.ndarray, shift: Estimates, bounds: Range) -> Numbers:
        (x,) = curve.x.values()
        values, se = (
            np.stack([np.interp(x, points, column) for column in a.T], 1) for a in (shift.values, shift.se)
        )
        return _around(curve.draws.mean(0), values, se, shift.df, LEVEL, bounds)


def mean_intervals(
    debiased: Debiased, columns: Columns, means: np.ndarray, level: float, bounds: Range
) -> Numbers:
    """For the networks' predictions `means` (row, response) of complete rows. Rows with gaps get none."""
    values, se, explainer = np.empty_like(means), np.empty_like(means), debiased.explainer
    df: np.ndarray | float = 1.0
    for run in runs(len(columns), _ROWS_AT_ONCE // means.shape[1]):
        count = run.stop - run.start
        rows = Rows(columns.take(run), np.ones(count), groups=np.arange(count), n_groups=count)
        found = (
            Evaluation(explainer, rows, 0).means(debiased.models(), Stencil({}), "response").on_link(bounds)
        )
        values[run], se[run], df = found.values[0], found.se[0], found.df
    for name in debiased.sample.complete:
        se[~explainer.covariates[name].observed(columns[name])] = np.nan
    return _around(means, values - bounds.link(means), se, df, level, bounds)


def _around(
    estimate: np.ndarray,
    shift: np.ndarray,
    se: np.ndarray,
    df: np.ndarray | float,
    level: float,
    bounds: Range,
) -> Numbers:
    """`shift` and `se` are on the link of `bounds`."""
    linked = interval(bounds.link(estimate) + shift, se, df, level)
    with np.errstate(all="ignore"):
        se = se / bounds.slope(bounds.inverse(linked["estimate"]))
    lower, upper = bounds.inverse(linked["lower"]), bounds.inverse(linked["upper"])
    return {
        "estimate": estimate,
        "se": se,
        "lower": np.minimum(lower, estimate),
        "upper": np.maximum(upper, estimate),
    }
