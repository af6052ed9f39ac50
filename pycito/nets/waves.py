"""Waves: further inputs that let the recipe's networks bend where the data is dense.

Each is a cosine of a column's smoothed rank. They are smooth, insensitive to skew and outliers, and flat
outside the data, where the column itself carries the trend on.
"""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

FREQUENCIES = np.arange(2, 6)  # half periods over the ranks
KNOTS = 15
_AMPLITUDE = 0.15  # low, so that the network turns to the waves only where they pay
_SHARPNESS = 0.567  # of each knot's step, per distance to its neighbours
_FEWEST_VALUES = 9
_SAMPLE = 20_000
_BLOCK_CELLS = 2**13


@dataclass(frozen=True, eq=False)
class Waves:
    """`knots`, shaped (column, knot), are quantiles of the design's `columns`, in the user's units."""

    columns: np.ndarray
    knots: np.ndarray

    @classmethod
    def learn(cls, x: np.ndarray, candidates: Sequence[int]) -> Waves:
        """Waves for those `candidates` that take enough different values."""
        sample = np.sort(x[:: -(-len(x) // _SAMPLE), candidates], 0)
        knots = np.quantile(sample, np.arange(1, KNOTS + 1) / (KNOTS + 1), 0).T.reshape(-1, KNOTS)
        varied = (np.count_nonzero(np.diff(sample, axis=0), 0) + 1 >= _FEWEST_VALUES) & (np.ptp(knots, 1) > 0)
        return cls(np.array(candidates, int)[varied], knots[varied])

    @property
    def size(self) -> int:
        return len(self.columns) * len(FREQUENCIES)

    @cached_property
    def _steepness(self) -> np.ndarray:
        distinct = map(np.unique, self.knots)
        gaps = [np.interp(own, at, np.gradient(at)) for own, at in zip(self.knots, distinct, strict=True)]
        return _SHARPNESS / np.reshape(gaps, self.knots.shape)

    def of(self, x: np.ndarray, which: np.ndarray | slice = slice(None), slope: bool = False) -> np.ndarray:
        """From the values (row, column) of `columns[which]` to their waves, or to the waves' derivatives.

        The result is shaped (row, column x frequency).
        """
        waves = np.empty((x.shape[1], len(FREQUENCIES), len(x)))
        knots, steepness = self.knots[which, :, None], self._steepness[which, :, None]
        for rows in _blocks(*x.shape):
            steps = x.T[:, None, rows] - knots
            np.tanh(np.multiply(steps, steepness, out=steps), out=steps)
            angles = FREQUENCIES[:, None] * (np.pi / 2 * (1 + steps.mean(1, keepdims=True)))
            if slope:
                pace = np.pi / 2 * ((1 - steps**2) * steepness).mean(1, keepdims=True)
                waves[..., rows] = -np.sin(angles) * FREQUENCIES[:, None] * pace
            else:
                waves[..., rows] = np.cos(angles)
        waves *= _AMPLITUDE
        return waves.reshape(x.shape[1] * len(FREQUENCIES), len(x)).T


def _blocks(rows: int, columns: int) -> Iterator[slice]:
    step = max(1, _BLOCK_CELLS // max(columns, 1))
    return (slice(start, start + step) for start in range(0, rows, step))


NO_WAVES = Waves(np.zeros(0, int), np.zeros((0, KNOTS)))
