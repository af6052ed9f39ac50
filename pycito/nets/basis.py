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

FEWEST, MOST, KNOTS = 6, 18, 15  # features per column, and knots
_AMPLITUDE = 0.27  # low, so that the network turns to them only where they pay
_HIGH_AMPLITUDE = 0.6
_SHARPNESS = 0.567  # of each knot's step, per distance to its neighbours
# Of the range. Steeper steps at crowded knots make slopes noisy, so they come only with more features.
_NARROWEST, _NARROWEST_OF_MORE = 1 / 30, 1 / 1000
_EDGE = 0.002
_FEWEST_VALUES = 9
_SAMPLE = 20_000


@dataclass(frozen=True, eq=False)
class BasisFeatures:
    """The features of some design `columns`. `knots` (column, knot) are quantiles in the user's units."""

    columns: np.ndarray
    knots: np.ndarray
    per_column: int = FEWEST

    @classmethod
    def learn(cls, x: np.ndarray, candidates: Sequence[int], per_column: int) -> BasisFeatures:
        """Features for those `candidates` that take enough different values."""
        sample = np.sort(x[:: -(-len(x) // _SAMPLE), candidates], 0)
        knots = np.quantile(sample, np.linspace(_EDGE, 1 - _EDGE, KNOTS), 0).T.reshape(-1, KNOTS)
        values = np.count_nonzero(np.diff(sample, axis=0), 0) + 1
        varied = (values >= _FEWEST_VALUES) & (knots[:, 1] < knots[:, -2])
        return cls(np.array(candidates, int)[varied], knots[varied], per_column)

    @property
    def size(self) -> int:
        return len(self.columns) * self.per_column

    @property
    def are_high(self) -> np.ndarray:
        """Which features are of the high degrees that only large tables get."""
        return np.tile(np.arange(self.per_column) >= FEWEST, len(self.columns))

    @property
    def polynomials(self) -> np.ndarray:
        """Their Legendre series, shaped (degree, feature). High degrees are small away from their ends."""
        amplitudes = np.where(np.arange(self.per_column) < FEWEST, _AMPLITUDE, _HIGH_AMPLITUDE)
        return np.eye(self.per_column + 2)[:, 2:] * amplitudes

    @cached_property
    def _steepness(self) -> np.ndarray:
        distinct = map(np.unique, self.knots)
        gaps = [np.interp(row, at, np.gradient(at)) for row, at in zip(self.knots, distinct, strict=True)]
        narrowest = (_NARROWEST_OF_MORE if self.per_column > FEWEST else _NARROWEST) * np.ptp(
            self.knots, 1, keepdims=True
        )
        return _SHARPNESS / np.maximum(np.reshape(gaps, self.knots.shape), narrowest)

    def of(self, x: np.ndarray, which: np.ndarray | slice = slice(None), slope: bool = False) -> np.ndarray:
        """From the values (row, column) of `columns[which]` to their features, or the features' derivatives.

        The result is shaped (row, column x feature).
        """
        basis = np.empty((*x.shape, self.per_column))
        knots, steepness = self.knots[which].T[..., None], self._steepness[which].T[..., None]
        series = legendre.legder(self.polynomials) if slope else self.polynomials
        for rows in runs(len(x), CACHE_CELLS // (4 * KNOTS * max(x.shape[1], 1))):
            steps = x[rows].T - knots
            np.tanh(np.multiply(steps, steepness, out=steps), out=steps)
            values = np.tensordot(legendre.legvander(steps.mean(0).T, len(series) - 1), series, 1)
            if slope:
                values *= ((1 - steps**2) * steepness).mean(0).T[..., None]
            basis[rows] = values
        return basis.reshape(len(x), x.shape[1] * self.per_column)


NO_BASIS = BasisFeatures(np.zeros(0, int), np.zeros((0, KNOTS)))
