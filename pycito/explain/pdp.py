"""Partial dependence, and the individual curves (ICE) that it averages."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pycito.explain.ale import MOST_ROWS
from pycito.explain.curves import Curve, evenly_ranked, observed_values, stack_tables
from pycito.explain.grids import MANY_LEVELS, grid_means, grid_rows
from pycito.explain.rows import Rows
from pycito.explain.subject import Subject

MOST_POINTS = 200
_MOST_ICE_CELLS = 2**20  # of one variable


def partial_dependence(subject: Subject, rows: Rows, names: Sequence[str], scale: str) -> list[Curve]:
    grids = subject.levels(names)
    for name in subject.smooth(names):
        x, counted = observed_values(subject, rows, name)
        distinct = np.unique(x[counted])
        grids[name] = evenly_ranked(
            distinct if len(distinct) <= MOST_POINTS else np.sort(x[counted]), MOST_POINTS
        )
    means = grid_means(subject, rows.original().thinned(MOST_ROWS, subject.seed), grids, scale)
    return [Curve({name: grids[name]}, means[name][0, :, :, 0]) for name in names]


def individual_curves(
    subject: Subject, rows: Rows, names: Sequence[str], scale: str, resolution: int
) -> pd.DataFrame:
    """`variable, response, row, x, estimate`, averaged over the members."""
    grids = {name: levels for name, levels in subject.levels(names).items() if len(levels) <= MANY_LEVELS}
    for name in subject.smooth(names):
        x, counted = observed_values(subject, rows, name)
        grids[name] = np.unique(np.linspace(x[counted].min(), x[counted].max(), resolution + 1))
    responses = np.array(subject.predictor.names(scale), object)
    size = min(MOST_ROWS, _MOST_ICE_CELLS // ((resolution + 1) * len(responses)))
    columns = rows.thinned(size, subject.seed).columns
    curves, parts = grid_rows(subject, columns, grids, scale), []
    for name in filter(curves.__contains__, names):
        response, row, point = np.indices(curves[name].shape[::-1]).reshape(3, -1)
        parts.append(
            {
                "variable": np.array([name], object).repeat(len(row)),
                "response": responses[response],
                "row": columns.index.to_numpy()[row],
                "x": subject.inputs[name].show(grids[name])[point],
                "estimate": curves[name].T.ravel(),
            }
        )
    return (
        stack_tables(parts)
        if parts
        else pd.DataFrame(columns=["variable", "response", "row", "x", "estimate"])
    )
