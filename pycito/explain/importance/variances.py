"""How much each variable matters, by the variance that it causes in the predictions over all rows."""

from collections.abc import Collection, Sequence
from dataclasses import replace

import numpy as np
import pandas as pd

from pycito.explain.curves.ale import MOST_ROWS, accumulate, mean_prediction
from pycito.explain.curves.cito_ale import integrated, kernel_shares
from pycito.explain.curves.curve import evenly_ranked, observed_values, row_shares
from pycito.explain.effects.slopes import exact_slopes
from pycito.explain.explainer import ByName, Explainer
from pycito.explain.grids import grid_means
from pycito.explain.rows import PopulationMeans, Rows

_KNOTS, _GRID_POINTS = 256, 24
_ROWS_FOR_GAPS = 1000


def by_ale(explainer: Explainer, rows: Rows, scale: str, as_cito: bool) -> np.ndarray:
    """The variance of each ALE curve, shaped (member, variable, response). A gap is one more value."""
    names = list(explainer.covariates)
    curves = accumulate(explainer, rows, names, scale, most_knots=_KNOTS)
    curves = integrated(explainer, rows, curves, scale) if as_cito else curves
    draws = np.empty((explainer.members, len(names), explainer.n_responses(scale)))
    for j, (name, curve) in enumerate(curves.items()):
        weigh = kernel_shares if as_cito and explainer.smooth([name]) else row_shares
        shares = weigh(explainer, rows, name, curve.x[name])
        draws[:, j] = shares @ np.square(curve.draws - (shares @ curve.draws)[:, None])
        if (observed := _observed_share(explainer, rows, name)) < 1:
            step = _step_to_gap(explainer, rows, name, scale)
            draws[:, j] = observed * (draws[:, j] + (1 - observed) * step**2)
    return draws


def by_effects(explainer: Explainer, rows: Rows, scale: str, without_slope: Collection[str]) -> np.ndarray:
    """The mean squared slope times the variance of x, shaped (2, member, variable, response).

    For levels, for numbers with gaps and for those `without_slope`, it is half the mean squared change to
    the value of another row. For a straight line the two agree.
    """
    names, responses = list(explainer.covariates), explainer.n_responses(scale)
    complete = [name for name in explainer.smooth() if _observed_share(explainer, rows, name) == 1]
    found = _squared_slopes(explainer, rows, [name for name in complete if name not in without_slope], scale)
    others = {name: _values_and_shares(explainer, rows, name) for name in names if name not in found}
    grids = {name: values for name, (values, _) in others.items()}
    sample = rows.thinned(MOST_ROWS, explainer.seed)
    for name, changes in grid_means(explainer, sample, grids, scale, squared_change=True).items():
        found[name] = others[name][1] @ np.nan_to_num(changes[..., 0, :]) / 2
    draws = np.empty((2, explainer.members, len(names), responses))
    for j, name in enumerate(names):
        draws[:, :, j] = found[name]
    return draws


def variance_table(
    explainer: Explainer, responses: Sequence[str], centers: np.ndarray, draws: np.ndarray
) -> pd.DataFrame:
    table = explainer.uncertainty.table(list(explainer.covariates), responses, draws, centers.mean(0))
    return table.assign(lower=table["lower"].clip(lower=0))


def _observed_share(explainer: Explainer, rows: Rows, name: str) -> float:
    return 1 - rows.weights[~observed_values(explainer, rows, name)[1]].sum() / rows.weights.sum()


def _step_to_gap(explainer: Explainer, rows: Rows, name: str, scale: str) -> np.ndarray:
    """How the mean prediction of the rows that have a value changes without it; shaped (member, response)."""
    observed = replace(rows.original(), weights=rows.weights * observed_values(explainer, rows, name)[1])
    sample = observed.thinned(min(_ROWS_FOR_GAPS, int(np.count_nonzero(observed.weights))), explainer.seed)
    grid = {name: np.array([explainer.covariates[name].missing])}
    without = grid_means(explainer, sample, grid, scale)[name][0, :, 0, 0]
    return np.nan_to_num(without - mean_prediction(explainer, sample, scale)[:, 0])


def _values_and_shares(explainer: Explainer, rows: Rows, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Values that stand for all rows, with the gap among them."""
    covariate, (x, counted) = explainer.covariates[name], observed_values(explainer, rows, name)
    values = covariate.levels
    if values is None:
        ordered = np.sort(x[counted])
        values = np.union1d(*(evenly_ranked(v, _GRID_POINTS) for v in (ordered, np.unique(ordered))))
    shares, observed = row_shares(explainer, rows, name, values), _observed_share(explainer, rows, name)
    if observed == 1:
        return values, shares
    return np.append(values, covariate.missing), np.append(observed * shares, 1 - observed)


def _squared_slopes(explainer: Explainer, rows: Rows, names: Sequence[str], scale: str) -> ByName:
    """Each shaped (2, member, response)."""
    responses = explainer.n_responses(scale)
    squares, moments = (PopulationMeans(rows, explainer.members, len(names), k) for k in (responses, 2))
    observed = [x[counted] for x, counted in (observed_values(explainer, rows, name) for name in names)]
    centers = np.array([[x.mean()] for x in observed])
    units = np.array([[np.ptp(x) or 1.0] for x in observed])
    for run, slopes in exact_slopes(explainer, rows.columns, names, scale):
        z = (np.stack([rows.columns[name][run] for name in names]) - centers) / units
        squares.add(run, np.square(slopes * units[..., None]))
        moments.add(run, np.stack([z, z * z], -1)[None])
    mean, square = np.split(moments.result(), 2, -1)
    variances = (square - mean * mean).clip(0) * len(rows) / max(len(rows) - 1, 1)
    return dict(zip(names, np.moveaxis((squares.result() * variances)[..., 0, :], 2, 0), strict=True))
