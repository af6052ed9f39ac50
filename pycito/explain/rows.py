"""The rows that an explanation averages over, and how often each member counts each of them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from pycito.formula import Columns

EVERY = slice(None)


@dataclass(frozen=True, eq=False)
class Rows:
    """The complete rows that an explanation averages over, with their weights.

    Attributes
    ----------
    counts
        How often each member drew each row, shaped (member, row); None without a bootstrap.
    trained_on
        Whether these draws are the ones that the members were trained on.
    groups
        Each row's group, counted from 0, or -1 for none.
    fitted_groups
        The same for each of the fit's rows, if that can be told.
    """

    columns: Columns
    weights: np.ndarray
    counts: np.ndarray | None = None
    trained_on: bool = False
    groups: np.ndarray | None = None
    n_groups: int = 1
    clusters: np.ndarray | None = None  # the fit's blocks, as codes from 0
    fitted_groups: np.ndarray | None = None

    def __len__(self) -> int:
        return len(self.columns)

    def original(self) -> Rows:
        """Every member counts each row once."""
        return replace(self, counts=None)

    def thinned(self, size: int, seed: int) -> Rows:
        """A random sample of about `size` rows, with as many from each group."""
        return self if len(self) <= size else self.take(self.drawn(size, seed))

    def drawn(self, size: int, seed: int) -> np.ndarray:
        """The positions of such a sample. Rows of weight 0 come last."""
        groups = np.zeros(len(self), int) if self.groups is None else self.groups
        order = np.lexsort((np.random.default_rng(seed).random(len(self)), self.weights == 0, groups))
        rank = np.arange(len(self)) - np.searchsorted(groups[order], groups[order])
        return np.sort(order[rank < max(4, size // self.n_groups)])

    def take(self, kept: np.ndarray) -> Rows:
        counts = None if self.counts is None else self.counts[:, kept]
        groups = None if self.groups is None else self.groups[kept]
        clusters = None if self.clusters is None else self.clusters[kept]
        columns, weights = self.columns.take(kept), self.weights[kept]
        return replace(
            self, columns=columns, weights=weights, counts=counts, groups=groups, clusters=clusters
        )


def count_draws(resamples: Iterable[np.ndarray], n_rows: int) -> np.ndarray:
    return np.stack([np.bincount(rows, minlength=n_rows).astype(np.uint8) for rows in resamples])


class Means:
    """Weighted means over rows that arrive in runs, shaped (member, item, group, response)."""

    def __init__(self, members: int, items: int, groups: int, responses: int) -> None:
        self._total, self._mass = np.zeros((2, members, items, groups, responses))

    def add(
        self, values: np.ndarray, shares: np.ndarray, groups: np.ndarray | None = None, items: slice = EVERY
    ) -> None:
        """`values` is (member, item, row, response) and `shares` (member or 1, row). NaN is left out."""
        present: np.ndarray | slice = EVERY
        starts = None
        if groups is not None:
            order = np.argsort(groups)[np.count_nonzero(groups < 0) :]
            values, shares, groups = values.take(order, 2), shares[:, order], groups[order]
            starts = np.flatnonzero(np.diff(groups, prepend=-1))
            present = groups[starts]
        total, known = _sums(values, shares, starts), np.ones((1, 1, shares.shape[1], 1))
        if np.isnan(total).any():
            known = ~np.isnan(values) & (shares > 0)[:, None, :, None]
            total = _sums(np.where(known, values, 0), shares, starts)
        self._total[:, items, present] += total
        self._mass[:, items, present] += _sums(known, shares, starts)

    def result(self) -> np.ndarray:
        """NaN where no row counted."""
        with np.errstate(invalid="ignore"):
            return self._total / self._mass


@np.errstate(invalid="ignore", over="ignore")
def _sums(values: np.ndarray, shares: np.ndarray, starts: np.ndarray | None) -> np.ndarray:
    """Weighted sums over all rows, or over those from each of `starts` to the next."""
    if starts is None:
        return shares[:, None, None] @ values
    return np.add.reduceat(values * shares[:, None, :, None], starts, 2)


class PopulationMeans:
    """Each member's mean over its resample, so that their spread includes the sampling of the rows."""

    def __init__(self, rows: Rows, members: int, items: int, responses: int) -> None:
        self._rows = rows
        self._plain, self._drawn = (Means(members, items, rows.n_groups, responses) for _ in range(2))

    def add(self, run: slice, values: np.ndarray, items: slice = EVERY) -> None:
        rows = self._rows
        weights, groups = rows.weights[None, run], None if rows.groups is None else rows.groups[run]
        self._plain.add(values, weights, groups, items)
        if rows.counts is not None:
            self._drawn.add(values, rows.counts[:, run] * weights, groups, items)

    def result(self) -> np.ndarray:
        """Shaped (2, member, item, group, response): the means behind the estimate, and behind its spread.

        A resample that no member was trained on would only add noise to the estimate.
        """
        plain, drawn = self._plain.result(), self._drawn.result()
        drawn = np.where(np.isnan(drawn), plain, drawn)
        return np.stack([drawn if self._rows.trained_on else plain, drawn])
