"""The common descent direction: the point of the gradients' convex hull that is nearest to zero."""

import numpy as np

_ITERATIONS = 250
_GAP = 1e-4  # of the squared norm; below 1, the direction still lowers every objective
_ZERO = 1e-12  # of the largest squared norm


def min_norm_weights(gram: np.ndarray) -> np.ndarray:
    """For the gradients' inner products (member, objective, objective), the weights (member, objective)."""
    size = gram.diagonal(axis1=1, axis2=2).max(1)[:, None, None]
    usable = np.isfinite(gram).all((1, 2), keepdims=True) & (size > 0)
    gram = np.divide(gram, size, out=np.zeros_like(gram), where=usable)
    return _of_two(gram) if gram.shape[1] == 2 else _frank_wolfe(gram)


def _of_two(gram: np.ndarray) -> np.ndarray:
    towards, distance = gram[:, 1, 1] - gram[:, 0, 1], gram[:, 0, 0] + gram[:, 1, 1] - 2 * gram[:, 0, 1]
    first = np.divide(towards, distance, out=np.full(len(gram), 0.5), where=distance > 0).clip(0, 1)
    return np.stack([first, 1 - first], 1)


def _frank_wolfe(gram: np.ndarray) -> np.ndarray:
    """With pairwise steps, from the worst vertex in use to the best. The plain form zigzags near a face.

    A member that has converged stays, so its neighbours have no say.
    """
    members, lengths = np.arange(len(gram)), gram.diagonal(axis1=1, axis2=2)
    weights = 1 / np.maximum(lengths, _ZERO)  # exact for orthogonal gradients
    weights /= weights.sum(1, keepdims=True)
    for _ in range(_ITERATIONS):
        slopes = (gram * weights[:, None]).sum(2)
        best, worst = slopes.argmin(1), np.where(weights > 0, slopes, -np.inf).argmax(1)
        gap = slopes[members, worst] - slopes[members, best]
        moving = gap > _GAP * (slopes * weights).sum(1) + _ZERO
        if not moving.any():
            break
        distance = lengths[members, best] + lengths[members, worst] - 2 * gram[members, best, worst]
        step = np.minimum(gap / np.maximum(distance, _ZERO), weights[members, worst]) * moving
        weights[members, worst] -= step
        weights[members, best] += step
    return weights
