"""What the other variables predict of one: a regression on them, their bends and their products.

Array inputs take part through their leading components.
"""

from collections.abc import Collection
from itertools import combinations

import numpy as np

from pycito.explain.components import array_components
from pycito.explain.explainer import Explainer
from pycito.explain.moments import group_means, standardised
from pycito.formula import Columns

MOST_DUMMIES, _SKETCH_WIDTH = 32, 8
MOST_WITH_BENDS, _MOST_WITH_PRODUCTS = 100, 20  # variables
_BENDS = (0.1, 0.3, 0.5, 0.7, 0.9)  # quantiles
_MOST_TERMS = 40
ROUNDING = 1e-3  # of a standard deviation
_SAMPLED_VALUES, _FEWEST_ROWS, _MOST_ROWS = 2**23, 500, 5000  # of the sample on which terms are chosen


class Dependence:
    """A regression of each variable on the others, whose terms forward selection chooses on a sample."""

    def __init__(
        self,
        explainer: Explainer,
        columns: Columns,
        blocks: np.ndarray | None,
        rng: np.random.Generator,
        without: Collection[str] = (),
    ) -> None:
        """The variables `without` predict nothing."""
        self._without = without
        self._explainer, self._columns, self._blocks, self._rng = explainer, columns, blocks, rng
        self._many_levels = [n for n, levels in explainer.levels().items() if len(levels) > MOST_DUMMIES]
        # A term is the product of two features, of which the first is a constant.
        features, owners = [np.ones((1, len(columns)), np.float32)], [-1]
        linear: list[int] = []
        bends: list[int] = []
        for j, name in enumerate(explainer.covariates):
            if name not in self._many_levels and name not in without:
                added, is_smooth = self.features(name), bool(explainer.smooth([name]))
                linear += [len(owners)] if is_smooth or len(added) == 2 else []
                bends += range(len(owners) + 1, len(owners) + len(added)) if is_smooth else []
                features.append(added.astype(np.float32))
                owners += [j] * len(added)
        for components in array_components(explainer, columns) if columns.arrays else ():
            bends += range(len(owners), len(owners) + len(components))  # no linear path settles them either
            features.append(components)
            owners += [-1] * len(components)
        products = combinations(linear, 2) if len(linear) <= _MOST_WITH_PRODUCTS else ()
        self._basis = np.concatenate(features)
        self._terms = np.array([*((0, at) for at in range(1, len(owners))), *products], int).reshape(-1, 2)
        self._owners = np.array(owners)[self._terms]
        self._curved = (self._terms[:, 0] > 0) | np.isin(self._terms[:, 1], bends)
        self._position = {name: j for j, name in enumerate(explainer.covariates)}

        size = np.clip(_SAMPLED_VALUES // max(len(self._terms), 1), _FEWEST_ROWS, _MOST_ROWS)
        self._learning = np.sort(self._rng.permutation(len(columns))[:size])
        sample = self._basis[:, self._learning]
        self._candidates = sample[self._terms[:, 0]] * sample[self._terms[:, 1]]
        self._candidates -= self._candidates.mean(1, keepdims=True)
        self._norms = np.einsum("ij,ij->i", self._candidates, self._candidates)

    def features(self, name: str) -> np.ndarray:
        """Shaped (feature, row): indicators of levels, or the standardised number and then its hinges."""
        covariate, x = self._explainer.covariates[name], self._columns[name]
        if covariate.levels is not None:
            if name in self._many_levels:
                return self._rng.standard_normal((_SKETCH_WIDTH, len(covariate.levels) + 1))[
                    :, covariate.positions(x)
                ]
            return (covariate.positions(x) == np.arange(len(covariate.levels))[:, None]).astype(float)
        z = standardised(x)[0]
        if len(self._explainer.covariates) > MOST_WITH_BENDS:
            return z[None]
        return np.stack([z, z * z, *(np.maximum(z - knot, 0) for knot in np.unique(np.quantile(z, _BENDS)))])

    def fitted(self, name: str, targets: np.ndarray) -> tuple[np.ndarray, bool]:
        """What the others predict of `targets`, shaped (target, row), and whether a term is curved."""
        targets = targets - targets.mean(1, keepdims=True)
        chosen, terms, coefficients = self._regression(name, targets)
        fitted = coefficients @ terms
        for other in self._many_levels:
            if other != name and other not in self._without:
                levels = self._explainer.covariates[other].positions(self._columns[other])
                fitted += _level_effects(targets - fitted, levels)
        return fitted, bool(self._curved[chosen].any())

    def curved_sources(self, name: str) -> list[str]:
        """The variables of which a number is, up to rounding, a function with a curved term; or none."""
        z = standardised(self._columns[name])[0]
        chosen, terms, (coefficients,) = self._regression(name, z[None])
        needed = np.array(chosen, int)[np.abs(coefficients) * terms.std(1) > 10 * ROUNDING]
        if not self._curved[needed].any():
            return []
        # Measured row by row, since one far row would make all others look like rounding.
        distances = np.abs(z - np.median(z))
        unit = np.median(distances[distances > 0]) if distances.any() else 0
        is_exact = np.quantile(np.abs(z - coefficients @ terms), 0.99) < 3 * ROUNDING * unit
        return [other for other, j in self._position.items() if is_exact and j in self._owners[needed]]

    def _regression(self, name: str, targets: np.ndarray) -> tuple[list[int], np.ndarray, np.ndarray]:
        """The chosen terms, their values (term, row) and their coefficients (target, term)."""
        chosen = self._select((self._owners != self._position[name]).all(1), targets[:, self._learning])
        first, second = self._terms[chosen].T
        terms = self._basis[first] * self._basis[second].astype(float)
        terms -= terms.mean(1, keepdims=True)
        return chosen, terms, np.linalg.lstsq(terms @ terms.T, terms @ targets.T)[0].T

    def _independent_rows(self, targets: np.ndarray) -> float:
        """From the number of rows down to that of the blocks, for a variable that is constant in each."""
        rows, total = targets.shape[1], np.square(targets).sum()
        if self._blocks is None or not total:
            return rows
        means, sizes, _ = group_means(targets, self._blocks[self._learning])
        return rows / max(1, (np.square(means) * sizes).sum() / total * rows / len(sizes))

    def _select(self, allowed: np.ndarray, targets: np.ndarray) -> list[int]:
        """Add the term that explains most, while that is more than the best of so many would by chance."""
        candidates, independent_rows = self._candidates, self._independent_rows(targets)
        penalty = max(np.log(independent_rows), 2 * np.log(max(allowed.sum(), 1))) + 2 * (len(targets) > 2)
        residuals = targets.astype(np.float32)
        total, unexplained = np.square(residuals).sum(), self._norms.copy()
        directions = np.zeros((0, candidates.shape[1]), np.float32)
        chosen: list[int] = []
        while len(chosen) < min(_MOST_TERMS, independent_rows / 4):
            usable = allowed & (unexplained > 1e-4 * self._norms)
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


def _level_effects(residuals: np.ndarray, levels: np.ndarray) -> np.ndarray:
    """Each row's level mean, shrunk as a random effect is."""
    means, sizes, codes = group_means(residuals, levels)
    if len(sizes) == len(codes):
        return np.zeros_like(residuals)
    within = np.square(residuals - means[:, codes]).sum() / (len(codes) - len(sizes))
    between = np.square(residuals).sum() / len(codes) - within
    return (means * (between / (between + within / sizes) if between > 0 else 0))[:, codes]
