"""The ALE as cito defines it, for fits with a named optimiser.

Its curve integrates the derivative, and its importance weights the curve's points by a kernel density.
"""

import numpy as np

from pycito.explain.curves.ale import MOST_ROWS, cumulate
from pycito.explain.curves.curve import Curve, evenly_ranked, nearest, observed_values, row_shares
from pycito.explain.effects.slopes import exact_slopes
from pycito.explain.explainer import ByName, Explainer
from pycito.explain.grids import grid_rows
from pycito.explain.rows import Means, Rows
from pycito.inference.uncertainty import spread

_NOISE = 0.6  # of a curve's span, over the root of the number of rows
_COMPARED_ROWS, _COMPARED_KNOTS, _ROUNDING = 8, 16, 1e-3


def integrated(
    explainer: Explainer, rows: Rows, curves: dict[str, Curve], scale: str, height: np.ndarray | None = None
) -> dict[str, Curve]:
    """The curves of numbers by the trapezoid rule, with `height`, or zero, as the mean of their points.

    The rule fails across gaps and at steep slopes, so a member's curve keeps its shape if the rule would move
    it by more than the sampling noise. Where all rows follow the same curve there is no noise to allow for.
    """
    knots = {name: curves[name].x[name] for name in explainer.smooth(curves) if len(rows) <= MOST_ROWS}
    few = {name: evenly_ranked(knots[name], _COMPARED_KNOTS) for name in knots}
    of_rows = grid_rows(explainer, rows.thinned(_COMPARED_ROWS, explainer.seed).columns, few, scale)
    result = dict(curves)
    for name, slope in _mean_slopes(explainer, rows, knots, scale).items():
        steps = (slope[:, 1:] + slope[:, :-1]) / 2 * np.diff(knots[name])[:, None]
        integral, summed = (y - y.mean(1, keepdims=True) for y in (cumulate(steps, 1), curves[name].draws))
        span = np.ptp(summed, 1).max(1)
        if np.ptp(of_rows[name] - of_rows[name].mean(0), 1).max() > _ROUNDING * span.max():
            is_close = np.abs(integral - summed).max((1, 2)) <= _NOISE / len(rows) ** 0.5 * span
            draws = np.where(is_close[:, None, None], integral, summed)
            result[name] = Curve(curves[name].x, draws if height is None else draws + height)
    return result


def kernel_shares(explainer: Explainer, rows: Rows, name: str, knots: np.ndarray) -> np.ndarray:
    """A Gaussian kernel density of a number at its knots, with Silverman's bandwidth, scaled to sum to 1."""
    if len(knots) == 1:
        return np.ones(1)
    x, counted = observed_values(explainer, rows, name)
    deviation, (low, high) = float(spread(x[counted])), np.quantile(x[counted], [0.25, 0.75])
    bandwidth = 0.9 * (min(deviation, (high - low) / 1.34) or deviation) * counted.sum() ** -0.2
    distances = ((knots[:, None] - knots) / bandwidth).clip(-12, 12).astype(np.float32)
    density = np.exp(distances * distances * -0.5) @ row_shares(explainer, rows, name, knots)
    return density / density.sum()


def _mean_slopes(explainer: Explainer, rows: Rows, knots: ByName, scale: str) -> ByName:
    """Over the rows nearest to each knot, shaped (member, knot, response)."""
    responses = explainer.n_responses(scale)
    means = {name: Means(explainer.members, 1, len(knots[name]), responses) for name in knots}
    for run, slopes in exact_slopes(explainer, rows.columns, list(knots), scale):
        for j, name in enumerate(knots):
            x = rows.columns[name][run]
            at = np.where(np.isnan(x), -1, nearest(knots[name], x))
            means[name].add(slopes[:, j : j + 1], rows.weights[None, run], at)
    return {name: mean.result()[:, 0] for name, mean in means.items()}
