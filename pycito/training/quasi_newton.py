"""An epoch of L-BFGS on all of one member's rows: how a model without hidden layers is run to convergence."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from pycito.training.lbfgs import LBFGS, Point, inverse_gram
from pycito.training.member import CONVERGED, Member
from pycito.training.problem import Problem
from pycito.training.sweep import Sweep

_LARGEST_GRAM = 3000


class QuasiNewton:
    def __init__(self, problem: Problem, member: Member, weights: Tensor, check: Callable[[], None]) -> None:
        self._problem, self._member, self._weights, self._check = problem, member, weights, check
        self._gradients = torch.zeros_like(weights)
        rows = member.split.train
        self.sweep = Sweep(problem, [member.part], [rows], len(rows), True, weights, self._gradients)
        columns, self._inverse_gram = problem.net.n_inputs + problem.net.maps[0].bias, None
        if columns <= _LARGEST_GRAM:
            x = problem.x.cpu().numpy()[problem.first_rows[member.part] + rows, :columns]
            self._inverse_gram = inverse_gram(x.astype(float, copy=False))
        tolerance = max(problem.family.tolerance, 10 * float(np.finfo(problem.dtype).eps))
        self._search = LBFGS(self._evaluate, self._precondition, member.weights.astype(float), tolerance)

    def epoch(self, check: object = None) -> tuple[np.ndarray, list[float]]:
        """One iteration. It always checks for Ctrl-C, before each evaluation."""
        if self._search.iterate():
            self._member.status, self._member.epochs_left = CONVERGED, 1
        self._weights.copy_(self._problem.tensor(self._search.point.position))
        return self._search.point.extra, [math.nan]

    def store(self) -> None:
        """The remembered curvature is not kept: continuing builds it again within a few iterations."""

    def _evaluate(self, weights: np.ndarray) -> Point:
        self._check()
        self._weights.copy_(self._problem.tensor(weights))
        reported = self.sweep.run()
        gradient = self._gradients[0].cpu().numpy().astype(float)
        return Point(weights, float(self.sweep.standardized_loss()), gradient, reported)

    def _precondition(self, vector: np.ndarray) -> np.ndarray:
        result, net = vector.copy(), self._problem.net
        if self._inverse_gram is not None:
            on_design = net.maps[0].of(result)[:, net.n_embedded :]
            on_design[...] = on_design @ self._inverse_gram
        return result
