"""Which rows each member of a stack takes in each step, and how much each counts."""

import math
from collections.abc import Iterable, Sequence

import numpy as np


class Batches:
    """The rows of each member's batches. A short batch is padded with its first row, at the share 0.

    `sizes` says how many of its `rows` each member takes in a pass. Steps come in windows of equal length,
    `longest` at the most, so the last window may end in steps that are all padding.
    """

    def __init__(
        self,
        rows: Sequence[np.ndarray],
        sizes: np.ndarray,
        width: int,
        longest: int,
        by_rows: bool,
        row_weights: np.ndarray | None,
    ) -> None:
        self.width, self._row_weights = width, row_weights
        self.steps = math.ceil(sizes.max() / width)
        windows = math.ceil(self.steps / longest)
        self.per_window = math.ceil(self.steps / windows)
        self.in_last_window = self.steps - (windows - 1) * self.per_window
        self.order = np.empty((len(rows), windows * self.per_window, width), np.int32)
        self._unpadded = [order.reshape(-1)[:size] for order, size in zip(self.order, sizes, strict=True)]
        for order, unpadded, taken in zip(self.order, self._unpadded, rows, strict=True):
            order[...], unpadded[...] = taken[0], taken[: len(unpadded)]

        # These are shaped (step, member).
        self.filled = np.clip(sizes - np.arange(windows * self.per_window)[:, None] * width, 0, width)
        weight_in_epoch = self.filled if by_rows else self.filled > 0
        self.portions = weight_in_epoch / weight_in_epoch.sum(0)
        self._row_share = 1 / np.maximum(self.filled, 1)
        if row_weights is not None:
            self._row_share /= [row_weights[:, taken].mean() for taken in rows]

    def reorder(self, orders: Iterable[np.ndarray]) -> None:
        for order, new in zip(self._unpadded, orders, strict=True):
            order[...] = new[: len(order)]

    def shares(self, start: int, rows: np.ndarray) -> np.ndarray:
        """Of each row in its batch's loss. `rows` is the window from `start`, shaped (step, member, row)."""
        window = slice(start, start + len(rows))
        real = np.arange(rows.shape[2]) < self.filled[window, :, None]
        shares = real * self._row_share[window, :, None]
        return shares if self._row_weights is None else shares * self._row_weights.take(rows, 1)
