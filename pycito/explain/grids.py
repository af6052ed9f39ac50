"""Predictions with a variable set to each value of a grid in all rows: for contrasts, PDP and ICE."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Mapping

import numpy as np

from pycito.explain.patch import Patch, patches
from pycito.explain.rows import PopulationMeans, Rows
from pycito.explain.subject import Subject
from pycito.explain.variables import Input
from pycito.formula import Columns

Grids = Mapping[str, np.ndarray]

MANY_LEVELS = 50  # beyond which a factor is averaged over a sample of the rows
_CELLS_PER_FACTOR, _FEWEST_ROWS = 2**19, 16


def rows_to_average(each: Input, rows: int) -> int:
    if len(each.labels) <= MANY_LEVELS:
        return rows
    return min(rows, max(_FEWEST_ROWS, _CELLS_PER_FACTOR // len(each.labels)))


def grid_means(
    subject: Subject, rows: Rows, grids: Grids, scale: str, squared_change: bool = False
) -> dict[str, np.ndarray]:
    """The mean prediction at each value, or its mean squared change, in the shape of `PopulationMeans`."""
    by_size: dict[int, dict[str, np.ndarray]] = defaultdict(dict)
    for name, grid in grids.items():
        by_size[rows_to_average(subject.inputs[name], len(rows))][name] = grid
    responses = len(subject.predictor.names(scale))
    means: dict[str, PopulationMeans] = {}
    for size, alike in by_size.items():
        sample = rows.thinned(size, subject.seed)
        means |= {
            name: PopulationMeans(sample, subject.members, len(alike[name]), responses) for name in alike
        }
        for patch in patches(subject, sample.columns):
            own = patch.predict({}, scale) if squared_change else None
            for name, points, values in _scan(patch, alike, scale):
                means[name].add(patch.run, values if own is None else np.square(values - own), points)
    return {name: means[name].result() for name in grids}


def grid_rows(subject: Subject, columns: Columns, grids: Grids, scale: str) -> dict[str, np.ndarray]:
    """Each row's predictions, averaged over the members and shaped (value, row, response)."""
    responses = len(subject.predictor.names(scale))
    curves = {name: np.empty((len(grid), len(columns), responses)) for name, grid in grids.items()}
    for patch in patches(subject, columns) if grids else ():
        for name, points, values in _scan(patch, grids, scale):
            curves[name][points, patch.run] = values.mean(0)
    return curves


def _scan(patch: Patch, grids: Grids, scale: str) -> Iterator[tuple[str, slice, np.ndarray]]:
    for name, grid in grids.items():
        for points in patch.variant_runs(name, len(grid)):
            yield name, points, patch.predict({name: grid[points, None]}, scale)
