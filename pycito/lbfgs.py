"""L-BFGS, one iteration at a time and with a preconditioner, neither of which SciPy's offers."""

import math
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

_MEMORY = 30
_TRIALS = 50
_ENOUGH_DECREASE, _ENOUGH_FLATTENING = 1e-4, 0.9


class Point(NamedTuple):
    """A position with its loss and gradient, and whatever else the evaluation wants to keep."""

    position: np.ndarray
    loss: float
    gradient: np.ndarray
    extra: Any = None


class LBFGS:
    """A quasi-Newton minimiser. `precondition` applies a first guess at the inverse Hessian.

    A fall of the loss by less than `tolerance` times itself counts as none.
    """

    def __init__(
        self,
        evaluate: Callable[[np.ndarray], Point],
        precondition: Callable[[np.ndarray], np.ndarray],
        start: np.ndarray,
        tolerance: float,
    ) -> None:
        self._evaluate, self._precondition, self._tolerance = evaluate, precondition, tolerance
        self._pairs: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=_MEMORY)
        self.point = evaluate(start)

    def iterate(self) -> bool:
        """Move `point` downhill. Returns whether it has converged."""
        old = self.point
        floor = self._tolerance * max(abs(old.loss), 1e-3)
        self.point = new = self._search(self._direction(), floor) if math.isfinite(old.loss) else old
        if not old.loss - new.loss > floor:
            converged = not self._pairs  # a stall may be the fault of the remembered curvature
            self._pairs.clear()
            return converged
        moved, turned = new.position - old.position, new.gradient - old.gradient
        if (curvature := moved @ turned) > 0:
            self._pairs.append((moved, turned, curvature))
        return False

    def _direction(self) -> np.ndarray:
        direction, factors = -self.point.gradient, []
        for moved, turned, curvature in reversed(self._pairs):
            factors.append(moved @ direction / curvature)
            direction = direction - factors[-1] * turned
        direction = self._precondition(direction)
        if not self._pairs:
            return direction / max(1, math.sqrt(abs(direction @ self.point.gradient)))
        _, turned, curvature = self._pairs[-1]
        direction *= curvature / (turned @ self._precondition(turned))
        for (moved, turned, curvature), factor in zip(self._pairs, reversed(factors), strict=True):
            direction += (factor - turned @ direction / curvature) * moved
        return direction

    def _search(self, direction: np.ndarray, floor: float) -> Point:
        """Bracket a step that meets the weak Wolfe conditions, which also serve losses with kinks."""
        start = best = self.point
        slope, low, high, step = start.gradient @ direction, 0.0, math.inf, 1.0
        for _ in range(_TRIALS):
            if not -slope * step > floor:
                break
            trial = self._evaluate(start.position + step * direction)
            falls = trial.loss <= start.loss + _ENOUGH_DECREASE * step * slope
            if not (falls and np.isfinite(trial.gradient).all()):
                high = step
            elif trial.gradient @ direction < _ENOUGH_FLATTENING * slope:
                best, low = trial, step
            else:
                return trial
            step = 2 * step if high == math.inf else (low + high) / 2
        return best


def inverse_gram(x: np.ndarray, ridge: np.ndarray | float = 0.0) -> np.ndarray:
    """As a preconditioner, it makes collinear or unscaled inputs take no more iterations than others."""
    gram = x.T @ x / len(x) + ridge * np.eye(x.shape[1])
    spread = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
    scale = np.outer(spread, spread)
    return np.linalg.inv(gram / scale + 1e-10 * np.eye(len(gram))) / scale
