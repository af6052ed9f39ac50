"""Shuffling a variable while keeping what the other variables say about it.

Rows for which the others predict similar values swap their residuals, or for a factor their levels.
"""

import numpy as np

from pycito.explain.dependence import Dependence
from pycito.explain.explainer import Explainer
from pycito.explain.moments import group_means, standardised
from pycito.explain.rows import Rows

_NEIGHBOURS_OF_NUMBERS, _NEIGHBOURS_OF_LEVELS = 40, 12
_MOST_EVALUATIONS = 5 * 10**7


def affordable_repeats(explainer: Explainer, evaluated_rows: int, asked: int) -> int:
    """`evaluated_rows` is summed over the members."""
    return min(asked, max(1, _MOST_EVALUATIONS // max(evaluated_rows * len(explainer.covariates), 1)))


class ConditionalShuffle:
    """A shuffle given the other variables: from a name to replaced values, shaped (repeat, row)."""

    def __init__(
        self, explainer: Explainer, rows: Rows, blocks: np.ndarray | None, repeats: int, seed: int
    ) -> None:
        self._explainer, self._columns, self._repeats = explainer, rows.columns, repeats
        self._rng = np.random.default_rng(seed)
        self._dependence = Dependence(explainer, rows.columns, blocks, self._rng)

    def __call__(self, name: str) -> np.ndarray:
        x = self._columns[name]
        if not self._explainer.smooth([name]):
            fitted, _ = self._dependence.fitted(name, self._dependence.features(name))
            return self._swapped(x, fitted, _NEIGHBOURS_OF_LEVELS)
        z, unit = standardised(x)
        fitted, _ = self._dependence.fitted(name, z[None])
        residuals = z - fitted[0]
        moved = x + (self._swapped(residuals, fitted, _NEIGHBOURS_OF_NUMBERS) - residuals) * unit
        # Transforms may be undefined beyond the observed range.
        return moved.clip(np.fmin.reduce(x), np.fmax.reduce(x))

    def _swapped(self, values: np.ndarray, fitted: np.ndarray, size: int) -> np.ndarray:
        """Permutations of `values`, shaped (repeat, row), among rows with similar fitted values.

        Over the repeats a row gets evenly spaced ranks, which leaves far less noise than independent draws.
        """
        strata = _strata(fitted, size, self._rng)
        sizes = np.bincount(strata)
        starts, sizes = (sizes.cumsum() - sizes)[strata], sizes[strata]
        places = np.lexsort((self._rng.random(len(strata)), strata)).argsort() - starts
        shifts = np.arange(self._repeats)[:, None] * sizes // self._repeats
        return values[np.lexsort((values, strata))][starts + (places + shifts) % sizes]


def _strata(fitted: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Groups of `size` to twice as many rows, by halving along the fitted value that varies most in each."""
    rows = fitted.shape[1]
    strata = np.zeros(rows, int)
    if not np.ptp(fitted, axis=1).any():
        return strata
    order = rng.permutation(rows)  # so that ties do not follow the order of the table
    if len(fitted) == 1:
        order = order[np.argsort(fitted[0, order], kind="stable")]
        strata[order] = np.arange(rows) * max(rows // size, 1) // rows
        return strata
    for depth in range(int(np.log2(max(rows / size, 1)))):
        means, _, codes = group_means(fitted, strata)
        widest = group_means(np.square(fitted - means[:, codes]), strata)[0].argmax(0)
        order = order[np.lexsort((fitted[widest[codes], np.arange(rows)][order], strata[order]))]
        strata[order] = np.arange(rows) * 2 ** (depth + 1) // rows
    return strata
