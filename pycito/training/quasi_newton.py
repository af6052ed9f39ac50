"""L-BFGS on all of one member's rows: how a model without hidden layers is run to convergence."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pycito.training.member import CONVERGED, Member
from pycito.training.problem import Problem
from pycito.training.sweep import Sweep

_MEMORY = 30
_TRIALS = 50
_LARGEST_GRAM = 3000
_ENOUGH_DECREASE, _ENOUGH_FLATTENING = 1e-4, 0.9


class Point(NamedTuple):
    weights: np.ndarray
    loss: float
    gradient: np.ndarray
    reported_loss: np.ndarray  # in the user's units


class QuasiNewton:
    """One iteration an epoch. The inverse Gram matrix of the inputs is the first guess at the inverse
    Hessian, so collinear or unscaled columns take no more iterations than others."""

    def __init__(self, problem: Problem, member: Member, weights: Tensor, check: Callable) -> None:
        self._problem, self._member, self._weights, self._check = problem, member, weights, check
        self._gradients = torch.zeros_like(weights)
        rows = member.split.train
        self.sweep = Sweep(problem, [rows], len(rows), True, weights, self._gradients)
        self._inverse_gram = _inverse_gram(problem, rows)
        self._pairs: deque[tuple[np.ndarray, np.ndarray, float]] = deque(maxlen=_MEMORY)
        self._point: Point | None = None
        self._resolution = max(problem.family.tolerance, 10 * float(np.finfo(problem.dtype).eps))

    def epoch(self) -> tuple[np.ndarray, list[float]]:
        old = self._point or self._evaluate(self._member.weights.astype(float))
        new = self._search(old, self._direction(old.gradient)) if math.isfinite(old.loss) else old
        moved, turned = new.weights - old.weights, new.gradient - old.gradient
        if old.loss - new.loss <= self._resolution * max(abs(old.loss), 1e-3):
            if not self._pairs:
                self._member.status, self._member.epochs_left = CONVERGED, 1
            self._pairs.clear()  # only a stall without remembered curvature counts as converged
        elif (curvature := moved @ turned) > 0:
            self._pairs.append((moved, turned, curvature))
        self._point = new
        self._weights.copy_(self._problem.tensor(new.weights))
        return new.reported_loss, [math.nan]

    def store(self) -> None:
        """The remembered curvature is not kept: continuing builds it again within a few iterations."""

    def _evaluate(self, weights: np.ndarray) -> Point:
        self._check()
        self._weights.copy_(self._problem.tensor(weights))
        reported = self.sweep.run()
        gradient = self._gradients[0].cpu().numpy().astype(float)
        return Point(weights, float(self.sweep.standardized_loss()), gradient, reported)

    def _precondition(self, vector: np.ndarray) -> np.ndarray:
        result = vector.copy()
        if self._inverse_gram is not None:
            net = self._problem.net
            on_design = net.maps[0].of(result)[:, net.n_embedded :]
            on_design[...] = on_design @ self._inverse_gram
        return result

    def _direction(self, gradient: np.ndarray) -> np.ndarray:
        direction, factors = -gradient, []
        for moved, turned, curvature in reversed(self._pairs):
            factors.append(moved @ direction / curvature)
            direction = direction - factors[-1] * turned
        direction = self._precondition(direction)
        if not self._pairs:
            return direction / max(1, math.sqrt(abs(direction @ gradient)))
        _, turned, curvature = self._pairs[-1]
        direction *= curvature / (turned @ self._precondition(turned))
        for (moved, turned, curvature), factor in zip(self._pairs, reversed(factors), strict=True):
            direction += (factor - turned @ direction / curvature) * moved
        return direction

    def _search(self, start: Point, direction: np.ndarray) -> Point:
        """Bracket a step that meets the weak Wolfe conditions, which also serve losses with kinks."""
        slope, floor = start.gradient @ direction, self._resolution * max(abs(start.loss), 1e-3)
        best, low, high, step = start, 0.0, math.inf, 1.0
        for _ in range(_TRIALS):
            if not -slope * step > floor:
                break
            trial = self._evaluate(start.weights + step * direction)
            if not (
                trial.loss <= start.loss + _ENOUGH_DECREASE * step * slope
                and np.isfinite(trial.gradient).all()
            ):
                high = step
            elif trial.gradient @ direction < _ENOUGH_FLATTENING * slope:
                best, low = trial, step
            else:
                return trial
            step = 2 * step if high == math.inf else (low + high) / 2
        return best


def _inverse_gram(problem: Problem, rows: np.ndarray) -> np.ndarray | None:
    columns = problem.net.n_inputs + problem.net.maps[0].bias
    if columns > _LARGEST_GRAM:
        return None
    x = problem.x.cpu().numpy()[rows, :columns].astype(float, copy=False)
    gram = x.T @ x / len(x)
    spread = np.sqrt(np.where(gram.diagonal() > 0, gram.diagonal(), 1))
    scale = np.outer(spread, spread)
    return np.linalg.inv(gram / scale + 1e-10 * np.eye(columns)) / scale
