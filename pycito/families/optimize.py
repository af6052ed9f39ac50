"""The numerical search for intercept-only fits that have no closed form."""

import math
from collections.abc import Callable

import numpy as np
import pandas as pd

_MERGE_FROM_ROWS = 1000


def minimize(
    objective: Callable[[np.ndarray], tuple[float, np.ndarray]], start: np.ndarray, tolerance: float
) -> np.ndarray:
    """The best point that L-BFGS visits; `objective` gives a value and its gradient."""
    from scipy import optimize

    lowest, best = math.inf, start

    def guarded(point: np.ndarray) -> tuple[float, np.ndarray]:
        nonlocal lowest, best
        value, gradient = objective(point)
        if not (math.isfinite(value) and np.isfinite(gradient).all()):
            # A finite wall makes the line search step back, where infinity would end it.
            return (lowest + abs(lowest) + 1 if math.isfinite(lowest) else 0.0), np.zeros_like(point)
        if value < lowest:
            lowest, best = value, point.copy()
        return value, gradient

    options = {"maxfun": 200, "ftol": tolerance, "gtol": 1e-7}
    optimize.minimize(guarded, start, jac=True, method="L-BFGS-B", options=options)
    return best


def fewer_rows(
    y: np.ndarray, share: np.ndarray, offset: np.ndarray, limit: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Merge equal rows by adding their shares. If more than `limit` remain, take a fixed sample instead."""
    if len(y) < _MERGE_FROM_ROWS:
        return y, share, offset
    table = pd.DataFrame(np.hstack([y, offset[:, np.ptp(offset, axis=0) > 0]]))
    groups = table.groupby(list(table.columns), sort=False).ngroup().to_numpy()
    n_groups = groups.max() + 1
    if n_groups > limit:
        rows = np.random.default_rng(0).choice(len(y), int(limit), replace=False)
        return y[rows], share[rows] * (len(y) / limit), offset[rows]
    rows = np.empty(n_groups, dtype=np.intp)
    rows[groups] = np.arange(len(y))
    return y[rows], np.column_stack([np.bincount(groups, column) for column in share.T]), offset[rows]
