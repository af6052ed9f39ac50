"""Estimates together with their joint errors, from which any contrast gets its interval."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import scipy

from pycito.inference.ranges import UNBOUNDED, Range

LEVEL = 0.95


@dataclass(frozen=True, eq=False)
class Estimates:
    """Estimates whose covariances are the dot products of their `errors`.

    Attributes
    ----------
    errors
        Shaped as `values` with one more axis, over independent sources of error.
    df
        The degrees of freedom of Student's t, by response: the last axis of `values`.
    """

    values: np.ndarray
    errors: np.ndarray
    df: np.ndarray | float

    @property
    def se(self) -> np.ndarray:
        with np.errstate(invalid="ignore", over="ignore"):
            unit = np.abs(self.errors).max(-1, initial=0).clip(np.finfo(float).tiny)
            return np.linalg.norm(self.errors / unit[..., None], axis=-1) * unit

    def mapped(self, linear: Callable[[np.ndarray], np.ndarray]) -> Estimates:
        """A linear function of them, which acts on the leading axes."""
        return Estimates(linear(self.values), linear(self.errors), self.df)

    def on_link(self, bounds: Range) -> Estimates:
        """Their logs or logits, by the delta method."""
        with np.errstate(invalid="ignore", over="ignore"):
            return Estimates(
                bounds.link(self.values), self.errors * bounds.slope(self.values)[..., None], self.df
            )


def interval(
    estimate: np.ndarray,
    se: np.ndarray,
    df: np.ndarray | float,
    level: float = LEVEL,
    bounds: Range = UNBOUNDED,
) -> dict[str, np.ndarray]:
    """`estimate, se, lower, upper`. Within `bounds`, the interval is symmetric on the log or logit scale."""
    with np.errstate(invalid="ignore", over="ignore"):
        half_width = scipy.special.stdtrit(df, (1 + level) / 2) * se * bounds.slope(estimate)
        lower, upper = (bounds.inverse(bounds.link(estimate) + side * half_width) for side in (-1, 1))
    # The way through the link rounds.
    return {
        "estimate": estimate,
        "se": se,
        "lower": np.minimum(lower, estimate),
        "upper": np.maximum(upper, estimate),
    }


def p_value(
    estimate: np.ndarray, se: np.ndarray, df: np.ndarray | float, two_sided: bool = True
) -> np.ndarray:
    """Of a test against zero."""
    with np.errstate(divide="ignore", invalid="ignore"):
        t = estimate / se
    p = 2 * scipy.special.stdtr(df, -np.abs(t)) if two_sided else scipy.special.stdtr(df, -t)
    return np.where((estimate == 0) & (se == 0), 1.0, p)
