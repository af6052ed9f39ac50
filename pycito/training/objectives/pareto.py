"""A member's Pareto front: the epochs that no other beats in one objective without losing in another."""

from typing import NamedTuple

import numpy as np
from torch import Tensor

MOST_BYTES = 2**28  # of one member's kept weights


class Kept(NamedTuple):
    """An epoch on the front whose weights are kept."""

    epoch: int
    scores: np.ndarray  # (objective,)
    weights: np.ndarray


class Front(NamedTuple):
    """The scores of all epochs on the front, and the weights of some."""

    scores: np.ndarray  # (epoch, objective), also of those whose weights were let go
    kept: tuple[Kept, ...]


def with_epoch(
    front: Front | None, epoch: int, scores: np.ndarray, weights: Tensor, keep: int
) -> Front | None:
    """Of epochs with equal scores, the first stays. Past `keep`, the most crowded loses its weights."""
    known = front or Front(np.zeros((0, len(scores))), ())
    if not np.isfinite(scores).all() or (known.scores <= scores).all(1).any():
        return front
    kept = [other for other in known.kept if not (scores <= other.scores).all()]
    kept.append(Kept(epoch, scores, weights.cpu().numpy().copy()))
    if len(kept) > min(keep, max(len(scores), MOST_BYTES // kept[-1].weights.nbytes)):
        del kept[_most_crowded(np.array([other.scores for other in kept]))]
    return Front(np.vstack([known.scores[~(scores <= known.scores).all(1)], scores]), tuple(kept))


def _most_crowded(scores: np.ndarray) -> int:
    """The one nearest to another. Each objective's best goes last."""
    span = np.ptp(scores, axis=0)
    points = scores / np.where(span > 0, span, 1)
    distances = np.sort(np.abs(points[:, None] - points).sum(2), 1)[:, 1:3].sum(1)
    distances[scores.argmin(0)] = np.inf
    return int(distances.argmin())
