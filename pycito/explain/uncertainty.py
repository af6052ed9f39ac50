"""From each member's value to an estimate, a standard error, an interval and a p-value."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

LEVEL = 0.95


def spread(draws: np.ndarray) -> np.ndarray:
    """The standard deviation along the first axis, without squaring huge or tiny numbers."""
    with np.errstate(invalid="ignore", over="ignore"):
        deviations = draws - draws[:1]
        unit = np.abs(deviations).max(0)
        unit = np.where(unit > 0, unit, 1.0)
        return (deviations / unit).std(0, ddof=1) * unit


@dataclass(frozen=True)
class Uncertainty:
    """`df` is that of Student's t. It is None where the members' spread is no standard error."""

    df: float | None

    @classmethod
    def of(cls, replicates: int, blocks: int | None) -> Uncertainty:
        """A variance from few replicates of few blocks is noisy for both reasons, and the noises add."""
        if replicates < 2:
            return cls(None)
        return cls(1 / (1 / (replicates - 1) + (1 / max(blocks - 1, 1) if blocks else 0)))

    def interval(
        self, draws: np.ndarray, estimate: np.ndarray | None = None, level: float = LEVEL
    ) -> dict[str, np.ndarray]:
        """`estimate, se, lower, upper` from `draws` (member, ...), whose mean is the default estimate."""
        with np.errstate(invalid="ignore", over="ignore"):
            estimate = draws.mean(0) if estimate is None else estimate
            se, half_width = np.full((2, *estimate.shape), np.nan)
            if self.df is not None and len(draws) > 1:
                from scipy.special import stdtrit

                se = spread(draws)
                half_width = stdtrit(self.df, (1 + level) / 2) * se
            return {
                "estimate": estimate,
                "se": se,
                "lower": estimate - half_width,
                "upper": estimate + half_width,
            }

    def p_value(self, estimate: np.ndarray, se: np.ndarray, test: str | None) -> np.ndarray:
        """`test` is "two-sided", "greater", or None where no test is valid."""
        if self.df is None or test is None:
            return np.full(estimate.shape, np.nan)
        from scipy.special import stdtr

        with np.errstate(divide="ignore", invalid="ignore"):
            t = estimate / se
        p = stdtr(self.df, -t) if test == "greater" else 2 * stdtr(self.df, -np.abs(t))
        return np.where((estimate == 0) & (se == 0), 1.0, p)

    def table(
        self,
        variables: Sequence[str],
        responses: Sequence[str],
        draws: np.ndarray,
        estimate: np.ndarray | None = None,
        test: str | None = None,
    ) -> pd.DataFrame:
        """One row per response and variable, from `draws` shaped (member, variable, response)."""
        numbers = self.interval(draws, estimate)
        numbers["p_value"] = self.p_value(numbers["estimate"], numbers["se"], test)
        labels = {
            "variable": np.tile(np.array(variables, object), len(responses)),
            "response": np.repeat(np.array(responses, object), len(variables)),
        }
        return pd.DataFrame(labels | {name: values.T.ravel() for name, values in numbers.items()})
