"""The left-hand side of a formula, evaluated."""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True, eq=False)
class Response:
    """Numbers in one or more columns, or one factor as codes.

    Attributes
    ----------
    label
        As the formula writes it: "y", "log(y)" or "cbind(wins, n - wins)".
    names
        One distinct, non-empty name per column of `values`.
    values
        float64, shaped (row, column), with NaN where missing. A factor has one column of codes from 0.
    levels
        A factor's labels as the user's data holds them (text, numbers, False and True); None for numbers.
    """

    label: str
    names: tuple[str, ...]
    values: np.ndarray
    levels: tuple[Hashable, ...] | None = None

    def take(self, rows: np.ndarray) -> Response:
        return replace(self, values=self.values[rows])
