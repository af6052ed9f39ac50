"""Partial dependence, and the individual curves (ICE) that it averages."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from pycito.explain.curves.ale import MOST_ROWS
from pycito.explain.curves.curve import Curve, evenly_ranked, observed_values, stack_tables
from pycito.explain.explainer import Explainer
from pycito.explain.grids import MANY_LEVELS, grid_means, grid_rows
from pycito.explain.rows import Rows

MOST_POINTS = 200
_ICE_COLUMNS = ["variable", "response", "row", "x", "estimate"]
_MOST_ICE_VALUES = 2**20  # of one variable


def partial_dependence(explainer: Explainer, rows: Rows, names: Sequence[str], scale: str) -> list[Curve]:
    grids = explainer.levels(names)
    for name in explainer.smooth(names):
        x, counted = observed_values(explainer, rows, name)
        values = np.unique(x[counted])
        grids[name] = evenly_ranked(
            values if len(values) <= MOST_POINTS else np.sort(x[counted]), MOST_POINTS
        )
    means = grid_means(explainer, rows.original().thinned(MOST_ROWS, explainer.seed), grids, scale)
    return [Curve({name: grids[name]}, means[name][0, :, :, 0]) for name in names]


def individual_curves(
    explainer: Explainer, rows: Rows, names: Sequence[str], scale: str, resolution: int
) -> pd.DataFrame:
    """Each row's curves, averaged over the members."""
    grids = {name: levels for name, levels in explainer.levels(names).items() if len(levels) <= MANY_LEVELS}
    for name in explainer.smooth(names):
        x, counted = observed_values(explainer, rows, name)
        grids[name] = np.unique(np.linspace(x[counted].min(), x[counted].max(), resolution + 1))
    responses = np.array(explainer.predictor.names(scale), object)
    size = min(MOST_ROWS, _MOST_ICE_VALUES // ((resolution + 1) * len(responses)))
    columns = rows.thinned(size, explainer.seed).columns
    curves, parts = grid_rows(explainer, columns, grids, scale), []
    for name in filter(curves.__contains__, names):
        response, row, point = np.indices(curves[name].shape[::-1]).reshape(3, -1)
        label, x = np.array([name], object).repeat(len(row)), explainer.covariates[name].show(grids[name])
        table = label, responses[response], columns.index.to_numpy()[row], x[point], curves[name].T.ravel()
        parts.append(dict(zip(_ICE_COLUMNS, table, strict=True)))
    return stack_tables(parts) if parts else pd.DataFrame(columns=_ICE_COLUMNS)
