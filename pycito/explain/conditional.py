"""Shuffling a variable while keeping what the other variables say about it.

The variable is regressed on the others, with their bends and products, by forward selection. Rows with
similar fitted values then swap their residuals, or for a factor their levels.
"""

from __future__ import annotations

from itertools import combinations

import numpy as np

from pycito.explain.rows import Rows
from pycito.explain.subject import Subject

_MOST_DUMMIES, _SKETCH_WIDTH = 32, 8
_MOST_WITH_BENDS, _MOST_WITH_PRODUCTS = 100, 20  # variables
_BENDS = (0.1, 0.3, 0.5, 0.7, 0.9)  # quantiles
_MOST_TERMS = 40
_LEARNING_CELLS, _FEWEST_LEARNING_ROWS, _MOST_LEARNING_ROWS = 2**23, 500, 5000
_NEIGHBOURS_OF_NUMBERS, _NEIGHBOURS_OF_LEVELS = 40, 12
_MOST_EVALUATIONS = 5 * 10**7


def affordable_repeats(subject: Subject, evaluated_rows: int, asked: int) -> int:
    """`evaluated_rows` is summed over the members."""
    return min(asked, max(1, _MOST_EVALUATIONS // max(evaluated_rows * len(subject.inputs), 1)))


class ConditionalShuffle:
    """Called with a variable's name, it gives replaced values shaped (repeat, row)."""

    def __init__(
        self, subject: Subject, rows: Rows, blocks: np.ndarray | None, repeats: int, seed: int
    ) -> None:
        self._subject, self._columns, self._blocks, self._repeats = subject, rows.columns, blocks, repeats
        self._rng = np.random.default_rng(seed)
        self._many_levels = [
            name
            for name, levels in subject.levels(list(subject.inputs)).items()
            if len(levels) > _MOST_DUMMIES
        ]
        # A term is the product of two features, of which the first is a constant.
        features, owners = [np.ones((1, len(rows)), np.float32)], [-1]
        linear = []
        for j, name in enumerate(subject.inputs):
            if name not in self._many_levels:
                own = self._features(name)
                linear += [len(owners)] if subject.smooth([name]) or len(own) == 2 else []
                features.append(own.astype(np.float32))
                owners += [j] * len(own)
        products = combinations(linear, 2) if len(linear) <= _MOST_WITH_PRODUCTS else ()
        self._basis = np.concatenate(features)
        self._terms = np.array([*((0, at) for at in range(1, len(owners))), *products], int).reshape(-1, 2)
        self._owners = np.array(owners)[self._terms]
        self._position = {name: j for j, name in enumerate(subject.inputs)}

        size = np.clip(
            _LEARNING_CELLS // max(len(self._terms), 1), _FEWEST_LEARNING_ROWS, _MOST_LEARNING_ROWS
        )
        self._learning = np.sort(self._rng.permutation(len(rows))[:size])
        sample = self._basis[:, self._learning]
        self._candidates = sample[self._terms[:, 0]] * sample[self._terms[:, 1]]
        self._candidates -= self._candidates.mean(1, keepdims=True)

    def _features(self, name: str) -> np.ndarray:
        """Shaped (feature, row): indicators of levels, or the standardised number and then its hinges."""
        each, x = self._subject.inputs[name], self._columns[name]
        if each.levels is not None:
            if name in self._many_levels:
                return self._rng.standard_normal((_SKETCH_WIDTH, len(each.levels) + 1))[:, each.positions(x)]
            return (each.positions(x) == np.arange(len(each.levels))[:, None]).astype(float)
        z = _standardised(x)[0]
        if len(self._subject.inputs) > _MOST_WITH_BENDS:
            return z[None]
        return np.stack([z, z * z, *(np.maximum(z - knot, 0) for knot in np.unique(np.quantile(z, _BENDS)))])

    def __call__(self, name: str) -> np.ndarray:
        x = self._columns[name]
        if not self._subject.smooth([name]):
            return self._swapped(x, self._fitted(name, self._features(name)), _NEIGHBOURS_OF_LEVELS)
        z, unit = _standardised(x)
        fitted = self._fitted(name, z[None])
        residuals = z - fitted[0]
        moved = x + (self._swapped(residuals, fitted, _NEIGHBOURS_OF_NUMBERS) - residuals) * unit
        # Transforms may be undefined beyond the observed range.
        return moved.clip(np.fmin.reduce(x), np.fmax.reduce(x))

    def _fitted(self, name: str, targets: np.ndarray) -> np.ndarray:
        """What the other variables predict of `targets`, shaped (target, row)."""
        targets = targets - targets.mean(1, keepdims=True)
        allowed = (self._owners != self._position[name]).all(1)
        learning = targets[:, self._learning]
        chosen = _select(self._candidates, allowed, learning, self._independent_rows(learning))
        fitted = np.zeros_like(targets)
        if chosen:
            first, second = self._terms[chosen].T
            terms = self._basis[first] * self._basis[second].astype(float)
            terms -= terms.mean(1, keepdims=True)
            fitted = np.linalg.lstsq(terms @ terms.T, terms @ targets.T)[0].T @ terms
        for other in self._many_levels:
            if other != name:
                levels = self._subject.inputs[other].positions(self._columns[other])
                fitted += _level_effects(targets - fitted, levels)
        return fitted

    def _independent_rows(self, targets: np.ndarray) -> float:
        """From the number of rows down to that of the blocks, for a variable that is constant in each."""
        rows, total = targets.shape[1], np.square(targets).sum()
        if self._blocks is None or not total:
            return rows
        means, sizes, _ = _group_means(targets, self._blocks[self._learning])
        return rows / max(1, (np.square(means) * sizes).sum() / total * rows / len(sizes))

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


def _standardised(x: np.ndarray) -> tuple[np.ndarray, float]:
    """With missing values at the mean; and the unit."""
    known = x[~np.isnan(x)]
    if not len(known) or not np.ptp(known):
        return np.zeros(len(x)), 1.0
    z = np.nan_to_num((x - known.mean()) / np.ptp(known))
    return z / z.std(), float(np.ptp(known) * z.std())


def _select(
    candidates: np.ndarray, allowed: np.ndarray, targets: np.ndarray, independent_rows: float
) -> list[int]:
    """Add the term that explains most, while that is more than the best of so many would by chance."""
    penalty = max(np.log(independent_rows), 2 * np.log(max(allowed.sum(), 1))) + 2 * (len(targets) > 2)
    residuals = targets.astype(np.float32)
    total = np.square(residuals).sum()
    norms = np.einsum("ij,ij->i", candidates, candidates)
    unexplained = norms.copy()
    directions = np.zeros((0, candidates.shape[1]), np.float32)
    chosen: list[int] = []
    while len(chosen) < min(_MOST_TERMS, independent_rows / 4):
        usable = allowed & (unexplained > 1e-4 * norms)
        gains = np.square(candidates @ residuals.T) / np.where(usable, unexplained, np.inf)[:, None]
        left = np.square(residuals).sum(1)
        if not usable.any() or left.sum() <= 1e-8 * total:
            break
        shares = (gains / np.maximum(left, 1e-8 * total)).max(1)
        best = int(shares.argmax())
        if shares[best] < -np.expm1(-penalty / independent_rows):
            break
        direction = candidates[best] - directions @ candidates[best] @ directions
        direction /= np.linalg.norm(direction)
        residuals -= np.outer(residuals @ direction, direction)
        unexplained -= np.square(candidates @ direction)
        directions = np.vstack([directions, direction])
        chosen.append(best)
    return chosen


def _group_means(values: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Means shaped (target, group), the groups' sizes, and each row's position among the groups."""
    _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    return np.stack([np.bincount(codes, own) for own in values]) / sizes, sizes, codes


def _level_effects(residuals: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Each row's level mean, shrunk as a random effect is."""
    means, sizes, codes = _group_means(residuals, levels)
    if len(sizes) == len(codes):
        return np.zeros_like(residuals)
    within = np.square(residuals - means[:, codes]).sum() / (len(codes) - len(sizes))
    between = np.square(residuals).sum() / len(codes) - within
    return (means * (between / (between + within / sizes) if between > 0 else 0))[:, codes]


def _strata(fitted: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Groups of `size` to twice as many rows, by halving along the fitted value that varies most in each."""
    rows = fitted.shape[1]
    strata = np.zeros(rows, int)
    if not np.ptp(fitted, axis=1).any():
        return strata
    order = rng.permutation(rows)  # so that ties do not follow the order of the table
    if len(fitted) == 1:
        strata[order[np.argsort(fitted[0, order], kind="stable")]] = (
            np.arange(rows) * max(rows // size, 1) // rows
        )
        return strata
    for depth in range(int(np.log2(max(rows / size, 1)))):
        means, _, codes = _group_means(fitted, strata)
        widest = _group_means(np.square(fitted - means[:, codes]), strata)[0].argmax(0)
        order = order[np.lexsort((fitted[widest[codes], np.arange(rows)][order], strata[order]))]
        strata[order] = np.arange(rows) * 2 ** (depth + 1) // rows
    return strata
