"""Basis features: further inputs that let the recipe's networks bend where the data is dense.

Each is a Legendre polynomial of a column's smoothed rank. They are smooth, insensitive to skew and outliers,
and flat outside the data, where the column itself carries the trend on. Cosines would also be flat at the
data's edges, and so bias the average slope of a bounded predictor.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.polynomial import legendre

from pycito.memory import CACHE_CELLS, runs

PER_COLUMN, KNOTS = 6, 15
_DEGREES = np.arange(2, 2 + PER_COLUMN)
_AMPLITUDE = 0.27  # low, so that the network turns to them only where they pay
POLYNOMIALS = np.eye(_DEGREES[-1] + 1)[:, _DEGREES] * _AMPLITUDE
_DERIVATIVES = legendre.legder(POLYNOMIALS)
_SHARPNESS = 0.567  # of each knot's step, per distance to its neighbours
_NARROWEST = 1 / 30  # of the range; steeper steps at crowded knots would make slopes noisy
_EDGE = 0.002
_FEWEST_VALUES = 9
_SAMPLE = 20_000


@dataclass(frozen=True, eq=False)
class BasisFeatures:
    """The features of some design `columns`. `knots` (column, knot) are quantiles in the user's units."""

    columns: np.ndarray
    knots: np.ndarray

    @classmethod
    def learn(cls, x: np.ndarray, candidates: Sequence[int]) -> BasisFeatures:
        """Features for those `candidates` that take enough different values."""
        sample = np.sort(x[:: -(-len(x) // _SAMPLE), candidates], 0)
        knots = np.quantile(sample, np.linspace(_EDGE, 1 - _EDGE, KNOTS), 0).T.reshape(-1, KNOTS)
        values = np.count_nonzero(np.diff(sample, axis=0), 0) + 1
        varied = (values >= _FEWEST_VALUES) & (knots[:, 1] < knots[:, -2])
        return cls(np.array(candidates, int)[varied], knots[varied])

    @property
    def size(self) -> int:
        return len(self.columns) * PER_COLUMN

    @cached_property
    def _steepness(self) -> np.ndarray:
        distinct = map(np.unique, self.knots)
        gaps = [np.interp(row, at, np.gradient(at)) for row, at in zip(self.knots, distinct, strict=True)]
        narrowest = _NARROWEST * np.ptp(self.knots, 1, keepdims=True)
        return _SHARPNESS / np.maximum(np.reshape(gaps, self.knots.shape), narrowest)

    def of(self, x: np.ndarray, which: np.ndarray | slice = slice(None), slope: bool = False) -> np.ndarray:
        """From the values (row, column) of `columns[which]` to their features, or the features' derivatives.

        The result is shaped (row, column x feature).
        """
        basis = np.empty((*x.shape, PER_COLUMN))
        knots, steepness = self.knots[which].T[..., None], self._steepness[which].T[..., None]
        series = _DERIVATIVES if slope else POLYNOMIALS
        for rows in runs(len(x), CACHE_CELLS // (4 * KNOTS * max(x.shape[1], 1))):
            steps = x[rows].T - knots
            np.tanh(np.multiply(steps, steepness, out=steps), out=steps)
            values = np.tensordot(legendre.legvander(steps.mean(0).T, len(series) - 1), series, 1)
            if slope:
                values *= ((1 - steps**2) * steepness).mean(0).T[..., None]
            basis[rows] = values
        return basis.reshape(len(x), x.shape[1] * PER_COLUMN)


NO_BASIS = BasisFeatures(np.zeros(0, int), np.zeros((0, KNOTS)))
