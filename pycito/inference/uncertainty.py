"""From each member's value to an estimate, a standard error, an interval and a p-value."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import scipy

from pycito.inference.estimates import LEVEL, Estimates, p_value
from pycito.inference.ranges import UNBOUNDED, Range

# Takes intervals and the variables' values at their points, and adds what the members' spread lacks.
Widening = Callable[[dict[str, np.ndarray], Mapping[str, np.ndarray]], dict[str, np.ndarray]]


def spread(draws: np.ndarray) -> np.ndarray:
    """The standard deviation along the first axis, without squaring huge or tiny numbers."""
    with np.errstate(invalid="ignore", over="ignore"):
        deviations = draws - draws[:1]
        unit = np.abs(deviations).max(0)
        unit = np.where(unit > 0, unit, 1.0)
        return (deviations / unit).std(0, ddof=1) * unit


def without_interval(numbers: dict[str, np.ndarray], where: np.ndarray) -> dict[str, np.ndarray]:
    """Keeps only the estimates there."""
    return {name: x if name == "estimate" else np.where(where, np.nan, x) for name, x in numbers.items()}


@dataclass(frozen=True)
class Uncertainty:
    """The rule that turns the members' spread into intervals and tests.

    `df` is that of Student's t, and None where the spread is no standard error. Intervals and tests take the
    standard error times `widening`. Members that stand for a GLM's classical errors have another `kind`, a
    `factor` from their spread to the error, and the `dispersion` that those errors ignore.
    """

    df: float | None
    widening: float = 1.0
    factor: float = 1.0
    kind: str = "Bootstrap"
    dispersion: float = 1.0

    @classmethod
    def of(cls, replicates: int, blocks: int | None, rows: int, columns: int) -> Uncertainty:
        """A variance from few replicates of few blocks is noisy for both reasons, and the noises add.

        It is also too small: the mean of the replicates has an error too, and a bootstrap divides by
        the number of rows or blocks instead of their degrees of freedom.
        """
        if replicates < 2:
            return cls(None)
        per_block = 1 / max(blocks - 1, 1) if blocks else 0
        inflation = (1 + 1 / replicates) * (1 + per_block) * rows / max(rows - columns - 1, rows / 2)
        return cls(1 / (1 / (replicates - 1) + per_block), inflation**0.5)

    def interval(
        self,
        draws: np.ndarray,
        estimate: np.ndarray | None = None,
        level: float = LEVEL,
        further_se: np.ndarray | float = 0.0,
        bounds: Range = UNBOUNDED,
    ) -> dict[str, np.ndarray]:
        """`estimate, se, lower, upper` from `draws` (member, ...), whose mean is the default estimate.

        `further_se` is an error that they lack. Within `bounds`, the interval is symmetric on their link.
        """
        with np.errstate(invalid="ignore", over="ignore"):
            estimate = draws.mean(0) if estimate is None else estimate
            se, lower, upper = np.full((3, *estimate.shape), np.nan)
            if self.df is not None and len(draws) > 1:
                se = np.hypot(self.factor * spread(draws), further_se)
                # A member at a bound is infinitely far away on that scale, but not for the delta method.
                linked_se = np.fmin(self.factor * spread(bounds.link(draws)), se * bounds.slope(estimate))
                linked_se = np.where(np.isfinite(bounds.low), linked_se, se)
                half_width = scipy.special.stdtrit(self.df, (1 + level) / 2) * self.widening * linked_se
                lower, upper = (bounds.inverse(bounds.link(estimate) + side * half_width) for side in (-1, 1))
            # The way through the link rounds.
            lower, upper = np.minimum(lower, estimate), np.maximum(upper, estimate)
            return {"estimate": estimate, "se": se, "lower": lower, "upper": upper}

    def p_value(self, estimate: np.ndarray, se: np.ndarray, test: str | None) -> np.ndarray:
        """`test` is "two-sided", "greater", or None where no test is valid."""
        if self.df is None or test is None:
            return np.full(estimate.shape, np.nan)
        return p_value(estimate, self.widening * se, self.df, test == "two-sided")

    def estimates(self, draws: np.ndarray, estimate: np.ndarray) -> Estimates:
        """With `draws` (member, ...) as their joint errors, which include the widening."""
        if self.df is None:
            return Estimates(estimate, np.full((*estimate.shape, 1), np.nan), 1.0)
        errors = (draws - draws.mean(0)) * self.factor * self.widening / (len(draws) - 1) ** 0.5
        return Estimates(estimate, np.moveaxis(errors, 0, -1), self.df)

    def table(
        self,
        variables: Sequence[str],
        responses: Sequence[str],
        draws: np.ndarray,
        estimate: np.ndarray | None = None,
        test: str | None = None,
        further_se: np.ndarray | float = 0.0,
    ) -> pd.DataFrame:
        """One row per response and variable, from `draws` shaped (member, variable, response)."""
        numbers = self.interval(draws, estimate, further_se=further_se)
        numbers["p_value"] = self.p_value(numbers["estimate"], numbers["se"], test)
        return estimate_table(variables, responses, {name: x[:, None] for name, x in numbers.items()})


def estimate_table(
    variables: Sequence[str],
    responses: Sequence[str],
    numbers: Mapping[str, np.ndarray],
    groups: pd.DataFrame | None = None,
) -> pd.DataFrame:
    """From columns shaped (variable, group, response): a row for each, by group and then by response."""
    group, response, variable = np.indices(
        (1 if groups is None else len(groups), len(responses), len(variables))
    ).reshape(3, -1)
    labels = {
        "variable": np.array(variables, object)[variable],
        "response": np.array(responses, object)[response],
    }
    table = pd.DataFrame(labels | {name: x.transpose(1, 2, 0).ravel() for name, x in numbers.items()})
    for at, (name, column) in enumerate(() if groups is None else groups.items()):
        table.insert(at, "group" if name in table else name, column.array.take(group), allow_duplicates=True)
    return table
