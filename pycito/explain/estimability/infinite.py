"""Effects without a finite estimate: the likelihood rises for ever as they grow on the link scale.

That takes rows whose response lies at a bound, such as counts of 0, and a direction in which only those move.
"""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from pycito.explain.estimability.null_space import EXACT, BalancedDesign, null_space
from pycito.explain.explainer import Explainer
from pycito.explain.rows import Rows
from pycito.explain.variables import Covariate
from pycito.families import Head, heads_of
from pycito.families.categorical import Softmax
from pycito.inference.ranges import mean_range

_NEAR = 1e-12
_FIRST_ROWS = 10_000
_NEWTON_STEPS, _CERTAIN = 50, 15  # the latter in log odds
_UNSEEN_ROWS = 1.5  # half of the three that, by the rule of three, a sample without any may have missed


class ResponsesAtBounds:
    """The responses that lie at the bounds of their means, and what follows for the effects.

    Attributes
    ----------
    sides
        Shaped (row, response): -1 at the lower bound, 1 at the upper, 0 between, and NaN without trials.
    """

    def __init__(self, explainer: Explainer, rows: Rows, y: np.ndarray) -> None:
        self._explainer, self._rows, family = explainer, rows, explainer.predictor.family
        limits = mean_range(family)
        self._low, self._high = np.broadcast_arrays(limits.low, limits.high)
        self._heads = [head for head in heads_of(family) if np.isfinite(self._low[head.responses]).all()]
        self._observed = np.full((len(y), len(family.response_names)), np.nan)
        for head in self._heads:
            self._observed[:, head.responses] = head.family.observed(y[:, head.targets])
        at_high, at_low = self._observed >= self._high, self._observed <= self._low
        self.sides = np.where(np.isnan(self._observed), np.nan, 1.0 * at_high - at_low)

    def infinite_effects(self, any_direction: bool) -> dict[str, np.ndarray]:
        """For each variable, flags shaped (effect, link output).

        Any model can move one level alone. `any_direction` also tries all combinations of the design's
        columns, which only an unpenalised linear model would follow to the end.
        """
        covariates, outputs = self._explainer.covariates, self._explainer.n_responses("link")
        found = {name: np.zeros((len(covariates[name].effect_labels), outputs), bool) for name in covariates}
        for head in self._heads:
            sides = self._unreachable(head)
            for name in self._explainer.levels() if np.nansum(np.abs(sides)) else ():
                if (covariate := covariates[name]).has_two_values or not covariate.is_ordered:
                    at_bound = _levels_at_bound(covariate, self._rows, sides)[0] != 0
                    flags = _with_reference(covariate, at_bound, np.logical_or)
                    is_relative = isinstance(head.family, Softmax)
                    found[name][:, head.outputs] = flags.any(1, keepdims=True) if is_relative else flags
        for of_head, null in self.infinite_directions if any_direction else ():
            for name, flags in self.design.left_open(null).items():
                found[name][:, of_head] |= flags[:, None]
        return found

    @cached_property
    def design(self) -> BalancedDesign:
        return BalancedDesign(self._explainer, self._rows.columns)

    @cached_property
    def infinite_directions(self) -> list[tuple[slice, np.ndarray]]:
        """Link outputs, with the combinations of the design's columns along which they grow for ever."""
        found = []
        for head in self._heads:
            for k, side in enumerate(self._unreachable(head).T, head.outputs.start or 0):
                if not np.nansum(np.abs(side)):
                    continue
                z = self.design.z[~np.isnan(side)]
                if (certain := _perfectly_predicted(z, side[~np.isnan(side)])).any():
                    is_relative = isinstance(head.family, Softmax)
                    found.append((head.outputs if is_relative else slice(k, k + 1), null_space(z[~certain])))
        return found

    @cached_property
    def unseen(self) -> dict[str, np.ndarray]:
        """What a bootstrap misses of the error of a level's mean, shaped (level, response).

        No resample of a level at a bound can leave it, though a further row might. The sign says which way.
        """
        distances = np.abs(self._observed - np.stack([self._low, self._high])[:, None])
        up, down = np.ma.masked_invalid(np.where(distances > 0, distances, np.nan)).mean(1).filled(0)
        found = {}
        for name in self._explainer.levels() if self._heads else ():
            sides, sizes = _levels_at_bound(self._explainer.covariates[name], self._rows, self.sides)
            found[name] = np.select([sides < 0, sides > 0], [up, -down]) * _UNSEEN_ROWS / sizes.clip(1)
        return found

    def unseen_at(self, name: str, values: np.ndarray) -> np.ndarray:
        """The same at some values of a variable, shaped (value, response)."""
        if name not in self.unseen:
            return np.zeros((len(values), self.sides.shape[1]))
        positions = self._explainer.covariates[name].positions(values)
        return self.unseen[name][positions] * (positions >= 0)[:, None]

    def unseen_errors(self) -> dict[str, np.ndarray]:
        """The same for each variable's effects, shaped (effect, response)."""
        return {
            name: _with_reference(covariate, self.unseen[name], np.hypot)
            if name in self.unseen
            else np.zeros((len(covariate.effect_labels), self.sides.shape[1]))
            for name, covariate in self._explainer.covariates.items()
        }

    def widened(
        self, numbers: dict[str, np.ndarray], values: Mapping[str, np.ndarray]
    ) -> dict[str, np.ndarray]:
        """Intervals of mean responses (point, response) that allow for it, at these values of variables."""
        lower, upper = numbers["lower"], numbers["upper"]
        for name in values.keys() & self.unseen.keys():
            end = (numbers["estimate"] + 2 * self.unseen_at(name, values[name])).clip(self._low, self._high)
            lower, upper = np.minimum(lower, end), np.maximum(upper, end)
        return numbers | {"lower": lower, "upper": upper}

    def _unreachable(self, head: Head) -> np.ndarray:
        """Its `sides`, without a bound that the link reaches at a finite value, as the square root does."""
        with np.errstate(all="ignore"):
            low, high = np.abs(head.family.link.eta(np.array([_NEAR, 1 - _NEAR]))) > 1
        sides = self.sides[:, head.responses]
        return sides * np.where(sides < 0, low, high)


def _levels_at_bound(covariate: Covariate, rows: Rows, sides: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The side at which all rows of a level lie, or 0, and their number; each shaped (level, response)."""
    positions = covariate.positions(rows.columns[covariate.name]) + 1
    totals, sizes = (
        np.stack([np.bincount(positions, column, len(covariate.labels) + 1)[1:] for column in values.T], 1)
        for values in (np.nan_to_num(sides), ~np.isnan(sides))
    )
    return np.sign(totals) * (np.abs(totals) == sizes), sizes


def _with_reference(covariate: Covariate, of_levels: np.ndarray, join: np.ufunc) -> np.ndarray:
    """From a value for each level to one for each contrast."""
    return np.delete(join(of_levels, of_levels[covariate.reference]), covariate.reference, 0)


def _perfectly_predicted(z: np.ndarray, sides: np.ndarray) -> np.ndarray:
    """The rows that a logistic regression drives to their bounds while those in between stay put."""
    at_bound, certain = sides != 0, np.zeros(len(z), bool)
    if (step := len(z) // _FIRST_ROWS) > 1:  # rows that hold each other in place do so among more rows too
        some = z[::step][~_perfectly_predicted(z[::step], sides[::step])]
        z = z @ null_space(some)
        z[np.abs(z) < EXACT] = 0
    moves = z[at_bound] @ null_space(z[~at_bound]) * sides[at_bound, None]
    margins = np.zeros(len(moves))
    for _ in range(_NEWTON_STEPS if moves.size else 0):
        miss = np.exp(-np.logaddexp(0, margins))
        rise = moves @ np.linalg.lstsq(moves.T * (miss * (1 - miss)) @ moves, miss @ moves)[0]
        margins += rise
        if not (np.abs(rise[margins < _CERTAIN]) > 1e-3).any():
            break
    certain[at_bound] = margins >= _CERTAIN
    return certain
