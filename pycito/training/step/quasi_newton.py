"""An epoch of L-BFGS on all of one member's rows: how a model without hidden layers is run to convergence."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from pycito.lbfgs import LBFGS, Point, inverse_gram
from pycito.training.member import CONVERGED, Member
from pycito.training.step.sweep import Sweep
from pycito.training.tensors import TrainingTensors

_LARGEST_GRAM = 3000


class QuasiNewton:
    def __init__(
        self, tensors: TrainingTensors, member: Member, weights: Tensor, check: Callable[[], None]
    ) -> None:
        self._tensors, self._member, self._weights, self._check = tensors, member, weights, check
        self._gradients = torch.zeros_like(weights)
        rows = member.split.train
        self.sweep = Sweep(tensors, [member.part], [rows], len(rows), True, weights, self._gradients)
        columns, self._inverse_gram = tensors.net.n_inputs + tensors.net.maps[0].bias, None
        if columns <= _LARGEST_GRAM:
            x = tensors.x.cpu().numpy()[tensors.first_rows[member.part] + rows, :columns]
            self._inverse_gram = inverse_gram(x.astype(float, copy=False))
        tolerance = max(tensors.family.tolerance, 10 * float(np.finfo(tensors.dtype).eps))
        self._search = LBFGS(self._evaluate, self._precondition, member.weights.astype(float), tolerance)

    def epoch(self, check: object = None) -> tuple[np.ndarray, list[float]]:
        """One iteration. It always checks for Ctrl-C, before each evaluation."""
        if self._search.iterate():
            self._member.status, self._member.epochs_left = CONVERGED, 1
        self._weights.copy_(self._tensors.tensor(self._search.point.position))
        return self._search.point.extra, [math.nan]

    def store(self) -> None:
        """The remembered curvature is not kept: continuing builds it again within a few iterations."""

    def _evaluate(self, weights: np.ndarray) -> Point:
        self._check()
        self._weights.copy_(self._tensors.tensor(weights))
        reported = self.sweep.run()
        gradient = self._gradients[0].cpu().numpy().astype(float)
        return Point(weights, float(self.sweep.standardized_loss()), gradient, reported)

    def _precondition(self, vector: np.ndarray) -> np.ndarray:
        result, net = vector.copy(), self._tensors.net
        if self._inverse_gram is not None:
            on_design = net.maps[0].of(result)[:, net.n_embedded :]
            on_design[...] = on_design @ self._inverse_gram
        return result
