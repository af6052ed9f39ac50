"""What may be left of the bias in average slopes.

The recipe's linear path settles predictors that are linearly related. If one is a curved function of others,
a network can still credit it with their effect. The part of it that the others do not predict shows this:
one Newton step along that part says how far the slope would still move.
"""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor

from pycito.explain.dependence import Dependence, standardised
from pycito.explain.rows import Rows
from pycito.explain.subject import Subject
from pycito.nets.predictor import Predictor
from pycito.training.task import Task

_NUDGE = 0.1  # of a standardised output
_STEP = 1e-3


def slope_corrections(subject: Subject, rows: Rows, task: Task, scale: str) -> np.ndarray:
    """For the training rows of a bootstrap; shaped (member, numeric variable, response)."""
    names, predictor = subject.smooth(list(subject.inputs)), subject.predictor
    corrections = np.zeros((subject.members, len(names), len(predictor.names(scale))))
    dependence = Dependence(subject, rows, task.sample.blocks, np.random.default_rng(subject.seed))
    parts = {}
    for j, name in enumerate(names):
        z, unit = standardised(rows.columns[name])
        fitted, curved = dependence.fitted(name, z[None])
        if curved:
            parts[j] = (z - fitted[0]) * unit
    if not parts or rows.counts is None:
        return corrections

    own_parts, design = np.stack(list(parts.values())), predictor.encoder.design(rows.columns)
    x, weights = predictor.inputs(design.x), 1 if task.weights is None else task.weights
    for member, counts in enumerate(rows.counts):
        alone, share = predictor.select(slice(member, member + 1)), counts[:, None] * weights / len(counts)
        eta = alone.eta(design, x)
        slope, curvature = _derivatives(alone, eta, task.y, share)
        with np.errstate(divide="ignore", invalid="ignore"):
            bends = own_parts**2 @ curvature
            steps = np.where(bends > 0, -(own_parts @ slope) / bends, 0)
        corrections[member, list(parts)] = steps @ _mean_jacobian(alone, eta, scale, counts * rows.weights)
    return np.nan_to_num(corrections, posinf=0, neginf=0)


def _derivatives(
    predictor: Predictor, eta: Tensor, y: np.ndarray, share: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Of the loss by each output, shaped (row, output). Differences also give a kinked loss a curvature."""

    def slope_at(shift: np.ndarray) -> np.ndarray:
        with torch.inference_mode(False), torch.enable_grad():
            moved, targets, shares = (
                torch.from_numpy(each)[None] for each in (eta[0].numpy() + shift, y, share)
            )
            loss = predictor.family.loss(moved.requires_grad_(), targets, shares, predictor.parameters)
            return torch.autograd.grad(loss.sum(), moved)[0][0].numpy()

    nudges = np.diag(_NUDGE * predictor.scaling.units.scale)
    curvature = [
        (slope_at(nudge) - slope_at(-nudge))[:, k] / (2 * nudge[k]) for k, nudge in enumerate(nudges)
    ]
    return slope_at(0 * nudges[0]), np.stack(curvature, 1)


def _mean_jacobian(predictor: Predictor, eta: Tensor, scale: str, weights: np.ndarray) -> np.ndarray:
    """How the average prediction moves with each output, shaped (output, response)."""
    level = predictor.on_scale(eta, scale)
    steps = np.diag(_STEP * predictor.scaling.units.scale)
    changes = [
        (predictor.on_scale(eta + torch.from_numpy(step), scale) - level)[0].numpy() / step.max()
        for step in steps
    ]
    return weights @ np.stack(changes) / weights.sum()
