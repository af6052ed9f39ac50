"""Predictions with a variable set to each value of a grid in all rows: for contrasts, PDP and ICE."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from pycito.explain.explainer import Explainer
from pycito.explain.perturbed_rows import PerturbedRows
from pycito.explain.rows import PopulationMeans, Rows
from pycito.explain.variables import Covariate
from pycito.formula import Columns

Grids = Mapping[str, np.ndarray]

MANY_LEVELS = 50  # beyond which a factor is averaged over a sample of the rows
_PREDICTIONS_PER_FACTOR, _FEWEST_ROWS = 2**19, 16


def rows_to_average(covariate: Covariate, rows: int) -> int:
    if len(covariate.labels) <= MANY_LEVELS:
        return rows
    return min(rows, max(_FEWEST_ROWS, _PREDICTIONS_PER_FACTOR // len(covariate.labels)))


def grid_means(
    explainer: Explainer, rows: Rows, grids: Grids, scale: str, squared_change: bool = False
) -> dict[str, np.ndarray]:
    """The mean prediction at each value, or its mean squared change, in the shape of `PopulationMeans`."""
    by_size: dict[int, dict[str, np.ndarray]] = defaultdict(dict)
    for name, grid in grids.items():
        by_size[rows_to_average(explainer.covariates[name], len(rows))][name] = grid
    members, responses = explainer.members, explainer.n_responses(scale)
    means: dict[str, PopulationMeans] = {}
    for size, alike in by_size.items():
        sample = rows.thinned(size, explainer.seed)
        means |= {name: PopulationMeans(sample, members, len(alike[name]), responses) for name in alike}
        for perturbed in PerturbedRows.in_runs(explainer, sample.columns):
            start = perturbed.predict({}, scale) if squared_change else None
            for name, points, values in _scan(perturbed, alike, scale):
                means[name].add(perturbed.run, values if start is None else np.square(values - start), points)
    return {name: means[name].result() for name in grids}


def grid_rows(explainer: Explainer, columns: Columns, grids: Grids, scale: str) -> dict[str, np.ndarray]:
    """Each row's predictions, averaged over the members and shaped (value, row, response)."""
    responses = explainer.n_responses(scale)
    curves = {name: np.empty((len(grid), len(columns), responses)) for name, grid in grids.items()}
    for perturbed in PerturbedRows.in_runs(explainer, columns) if grids else ():
        for name, points, values in _scan(perturbed, grids, scale):
            curves[name][points, perturbed.run] = values.mean(0)
    return curves


def _scan(perturbed: PerturbedRows, grids: Grids, scale: str) -> Iterator[tuple[str, slice, np.ndarray]]:
    for name, grid in grids.items():
        for points in perturbed.variant_runs(name, len(grid)):
            yield name, points, perturbed.predict({name: grid[points, None]}, scale)
