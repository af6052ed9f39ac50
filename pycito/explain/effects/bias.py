"""What may be left of the bias in average effects.

The recipe's linear path settles predictors that are linearly related. If one is a curved function of others,
a network can still credit it with their effect. The part of it that the others do not predict shows this:
one Newton step along that part says how far the effect would still move.
"""

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from pycito.explain.dependence import MOST_DUMMIES, ROUNDING, Dependence
from pycito.explain.explainer import Explainer
from pycito.explain.moments import standardised
from pycito.explain.rows import Rows
from pycito.explain.variables import Covariate
from pycito.families import trades_off
from pycito.nets.predictor import Predictor
from pycito.training.dataset import Dataset

_NUDGE = 0.1  # of a standardised output
_STEP = 1e-3


class Bias(NamedTuple):
    """How far a Newton step would move each member's effects."""

    corrections: np.ndarray  # (member, slope or contrast, response)
    determined: list[str]  # the variables that have no part that the others do not predict, and so no step


def effect_bias(explainer: Explainer, rows: Rows, dataset: Dataset, scale: str) -> Bias:
    """For the training rows of a bootstrap."""
    predictor, rng, count = explainer.predictor, np.random.default_rng(explainer.seed), 0
    dependence = Dependence(explainer, rows.columns, dataset.sample.blocks, rng)
    parts: dict[int, np.ndarray] = {}
    determined = []
    for name, covariate in explainer.covariates.items():
        first, count = count, count + (1 if covariate.levels is None else len(covariate.levels) - 1)
        if covariate.levels is None:
            z, unit = standardised(rows.columns[name])
            fitted, curved = dependence.fitted(name, z[None])
            if (z - fitted[0]).std() < ROUNDING * z.std():
                determined.append(name)
            elif curved:
                parts[first] = (z - fitted[0]) * unit
        elif 1 < len(covariate.levels) <= MOST_DUMMIES:
            parts |= dict(enumerate(_parts_of_levels(dependence, covariate), first))
    corrections = np.zeros((explainer.members, count, len(predictor.names(scale))))
    if not parts or rows.counts is None or trades_off(predictor.family):
        return Bias(corrections, determined)

    directions, design = np.stack(list(parts.values())), predictor.encoder.design(rows.columns)
    x = predictor.inputs(design.x)
    weights = np.ones((len(rows), 1)) if dataset.weights is None else dataset.weights
    for member, counts in enumerate(rows.counts):
        alone, drawn = predictor.select(slice(member, member + 1)), np.arange(len(counts)).repeat(counts)
        eta = alone.eta(design, x)
        # Drawn rows are repeated, since a loss of whole batches takes no weights.
        share = weights[drawn] / len(counts)
        slopes, bends = _derivatives(alone, eta[:, drawn], dataset.y[drawn], share, directions[:, drawn])
        jacobian = _mean_jacobian(alone, eta, scale, counts * rows.weights)
        corrections[member, list(parts)] = _newton_steps(slopes, bends) @ jacobian
    return Bias(np.nan_to_num(corrections, posinf=0, neginf=0), determined)


def _parts_of_levels(dependence: Dependence, covariate: Covariate) -> np.ndarray:
    """What is left of each level's indicator, given the other variables and the other levels."""
    indicators = np.delete(dependence.features(covariate.name), covariate.reference, 0)
    fitted, curved = dependence.fitted(covariate.name, indicators)
    if not curved:
        return indicators[:0]
    left = indicators - indicators.mean(1, keepdims=True) - fitted
    left[left.std(1) < ROUNDING] = 0
    precision = np.linalg.pinv(left @ left.T, ROUNDING**2, hermitian=True)
    return precision @ left / np.where(precision.diagonal() > 0, precision.diagonal(), 1)[:, None]


def _newton_steps(slopes: np.ndarray, bends: np.ndarray) -> np.ndarray:
    """A step for each output, scaled for taking all at once: those of two classes would count twice."""
    diagonal = bends.diagonal(axis1=1, axis2=2)
    with np.errstate(divide="ignore", invalid="ignore"):
        steps = np.where(diagonal > 0, -slopes / diagonal, 0)
        joint = np.einsum("vj,vjk,vk->v", steps, bends, steps)
        return steps * np.where(joint > 0, (diagonal * steps**2).sum(1) / joint, 1)[:, None]


def _derivatives(
    predictor: Predictor, eta: Tensor, y: np.ndarray, share: np.ndarray, parts: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Of the loss along each part: the first, shaped (part, output), and the second, (part, output, output).

    Differences also give a kinked loss a curvature. The rows are nudged in random directions, since a loss
    such as Cox's does not change when all move alike.
    """

    def slope_at(shift: np.ndarray) -> np.ndarray:
        with torch.inference_mode(False), torch.enable_grad():
            moved, targets, shares = (torch.from_numpy(a)[None] for a in (eta[0].numpy() + shift, y, share))
            loss = predictor.family.loss(moved.requires_grad_(), targets, shares, predictor.parameters)
            return torch.autograd.grad(loss.sum(), moved)[0][0].numpy()

    nudges = np.diag(_NUDGE * predictor.scaling.units.scale)
    signs = np.random.default_rng(0).choice([-1.0, 1.0], (len(y), 1))
    bends = [
        parts**2 @ (signs * (slope_at(signs * nudge) - slope_at(-signs * nudge))) / (2 * nudge.max())
        for nudge in nudges
    ]
    return parts @ slope_at(0 * nudges[0]), np.stack(bends, 1)


def _mean_jacobian(predictor: Predictor, eta: Tensor, scale: str, weights: np.ndarray) -> np.ndarray:
    """How the average prediction moves with each output, shaped (output, response)."""
    level, steps = predictor.on_scale(eta, scale), _STEP * predictor.scaling.units.scale
    changes = [predictor.on_scale(eta + torch.from_numpy(step), scale) - level for step in np.diag(steps)]
    return weights @ torch.cat(changes).numpy() / steps[:, None] / weights.sum()
