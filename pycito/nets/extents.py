"""The range of each design column in training, beyond which the recipe's networks level off."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

REACH, FAR = 0.5, 1.0  # beyond a column's range, in ranges: where networks level off, and where pycito warns


@dataclass(frozen=True, eq=False)
class Extents:
    """Each column's ends, which are infinite for a dummy. Beyond `reach` ranges more, an input stays put."""

    low: np.ndarray
    high: np.ndarray
    reach: np.ndarray

    @classmethod
    def unknown(cls, n_columns: int) -> Extents:
        return cls(*(np.full(n_columns, end) for end in (-np.inf, np.inf, np.inf)))

    def extended(self) -> Extents:
        return replace(self, reach=np.full_like(self.reach, np.inf))

    @cached_property
    def _range(self) -> np.ndarray:
        with np.errstate(over="ignore"):
            return np.where(self.high > self.low, self.high - self.low, np.inf)

    @cached_property
    def limits(self) -> np.ndarray:
        """Of the inputs, shaped (2, column)."""
        with np.errstate(invalid="ignore", over="ignore"):
            margin = np.nan_to_num(self.reach * self._range, nan=np.inf, posinf=np.inf)
            return np.stack([self.low - margin, self.high + margin])

    @cached_property
    def levels_off(self) -> bool:
        return bool(np.isfinite(self.limits).any())

    def held(self, x: np.ndarray, columns: list[int] | slice = slice(None)) -> np.ndarray:
        return x.clip(*self.limits[:, columns]) if self.levels_off else x

    def distances(self, x: np.ndarray, columns: list[int] | slice = slice(None)) -> np.ndarray:
        """How far each value lies outside, in ranges. A gap has 0."""
        with np.errstate(invalid="ignore", over="ignore"):
            return np.fmax(
                np.maximum(self.low[columns] - x, x - self.high[columns]) / self._range[columns], 0
            )
