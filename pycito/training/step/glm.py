"""The epochs of a model without hidden layers: each is one iteration of the linear solver on all rows."""

import math
from collections.abc import Callable

import numpy as np
import torch
from torch import Tensor

from pycito.training.linear_solver import EmbeddingTerm, LinearSolver, LinearTerm, MeanLoss
from pycito.training.member import CONVERGED, Member
from pycito.training.tensors import TrainingTensors


class GLMTrainer:
    """The trainer of one member's GLM. `check` is called before each evaluation of the loss."""

    steps = 1  # per epoch

    def __init__(
        self, tensors: TrainingTensors, member: Member, weights: Tensor, check: Callable[[], None]
    ) -> None:
        net, family, rows = tensors.net, tensors.family, tensors.rows_in(member.part, member.split.train)
        self._tensors, self._member, self._weights = tensors, member, weights
        self._flat, cells = member.weights.astype(float), np.arange(net.size)
        y, offset, row_weights = tensors.responses(rows)
        units = tensors.levels[member.part].scaling.units
        self._shift, self._scale = torch.from_numpy(units.shift), torch.from_numpy(units.scale)
        self._user_loss = MeanLoss(family, tensors.user_targets.index_select(1, rows), row_weights, units)
        linear, placed = net.linear_term, rows.to(tensors.device)
        terms: list[LinearTerm | EmbeddingTerm] = [
            LinearTerm(tensors.x[:, : linear.shape[1]].index_select(0, placed), linear)
        ]
        for j, (table, dims) in enumerate(zip(net.tables, net.embedded_units, strict=True)):
            codes, coefficients = tensors.codes[placed, j], net.maps[0].of(cells)[:, dims]
            terms.append(EmbeddingTerm(codes, table.of(cells), coefficients, net.embeddings[j].train, y))
        tolerance = max(family.tolerance, 10 * float(np.finfo(tensors.dtype).eps))
        loss, raw = MeanLoss(family, y, row_weights), cells[net.loss_parameters]
        self._solver = LinearSolver(loss, offset, terms, self._flat, raw, tolerance, check=check)
        self.first_losses = np.full(1, math.nan)

    def epoch(self, check: object = None) -> tuple[np.ndarray, list[float]]:
        """The training loss in the user's units, and NaN for the rate."""
        if self._solver.iterate():
            self._member.status, self._member.epochs_left = CONVERGED, 1
        self._weights.copy_(self._tensors.tensor(self._flat))
        eta = torch.addcmul(self._shift, self._solver.eta.cpu(), self._scale)
        self.first_losses = np.array([self._user_loss(eta, self._flat[self._tensors.net.loss_parameters])])
        return self.first_losses, [math.nan]

    def store(self) -> None:
        """The remembered curvature is not kept: continuing builds it again within a few iterations."""
