"""Recognises an autoencoder, whose codes a linear path would lead around."""

import numpy as np

from pycito.data.sample import Sample

_MOST_ROWS = 2000
_ROUNDING = 1e-4  # of a copy's variance, which covers single precision and a few printed digits


def reconstructs_inputs(sample: Sample, x: np.ndarray) -> bool:
    """Whether responses repeat the design `x`: in any order, in part, or shifted, scaled or transformed."""
    y, columns = sample.response.values, sample.columns
    if y.shape[1] == 1:  # a line without noise is a regression, and one output has no bottleneck
        return any(np.array_equal(column, y[:, 0]) for column in x.T)
    if all(
        name in columns.predictors and np.array_equal(value.data, columns.predictors[name].data)
        for name, value in columns.responses.items()
    ):
        return True
    rows = np.linspace(0, len(y) - 1, min(len(y), _MOST_ROWS)).astype(int)
    x, y = _standardized(x[rows]), _standardized(y[rows])
    coefficients, _, rank, _ = np.linalg.lstsq(x, y, rcond=None)
    spare_rows = len(y) - 1 - rank
    copies = np.square(y - x @ coefficients).sum(0) < _ROUNDING * spare_rows
    # One rare species may well coincide with one level of a factor.
    is_measured = np.array([len(np.unique(column)) > 2 for column in y.T], bool)
    return bool((copies & is_measured).any() or copies.sum() >= max(len(copies) / 2, 1))


def _standardized(values: np.ndarray) -> np.ndarray:
    """The columns that vary."""
    varying = values[:, np.ptp(values, 0) > 0]
    varying = varying / np.abs(varying).max(0)  # so that squares neither overflow nor vanish
    return (varying - varying.mean(0)) / varying.std(0)
