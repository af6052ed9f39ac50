"""Scores of predictions, and which suit a response. Arrays are (row, column), `weights` also (row, 1)."""

import math
from collections.abc import Callable
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from pycito.families.numerics import Values, average, to_numpy

if TYPE_CHECKING:
    from pycito.families.base import Family


def arrays_to_score(family: "Family", mean: Values, y: Values, weights: Values | None) -> list[np.ndarray]:
    """What a score takes: one prediction, the observed values on its scale, and their weights."""
    mean, y = (to_numpy(values).reshape(np.shape(values)[-2:]) for values in (mean, y))
    observed = family.observed(y)
    weights = np.ones((len(y), 1)) if weights is None else to_numpy(weights).reshape(len(y), -1)
    if family.needs_trials:  # each trial counts
        observed, weights = np.nan_to_num(observed), weights * y.sum(1, keepdims=True)
    return [mean, observed, weights if weights.shape[1] == mean.shape[1] else weights.mean(1, keepdims=True)]


def rmse(mean: np.ndarray, observed: np.ndarray, weights: np.ndarray) -> float:
    return math.sqrt(average(np.square(observed - mean), weights).mean())


def mae(mean: np.ndarray, observed: np.ndarray, weights: np.ndarray) -> float:
    return float(average(np.abs(observed - mean), weights).mean())


def r2(mean: np.ndarray, observed: np.ndarray, weights: np.ndarray) -> float:
    """The mean over the columns that vary."""
    squared = average(np.square(observed - mean), weights)
    total = average(np.square(observed - average(observed, weights)), weights)
    varies = (np.ptp(observed, axis=0) > 0) & (total > 0)
    return float(1 - (squared[varies] / total[varies]).mean()) if varies.any() else math.nan


def binary_accuracy(mean: np.ndarray, observed: np.ndarray, weights: np.ndarray) -> float:
    return float(average(np.where(mean > 0.5, observed, 1 - observed), weights).mean())


def class_accuracy(mean: np.ndarray, observed: np.ndarray, weights: np.ndarray) -> float:
    hits = np.take_along_axis(observed, mean.argmax(1, keepdims=True), axis=1)
    return float(average(hits, weights).mean())


def brier(mean: np.ndarray, observed: np.ndarray, weights: np.ndarray) -> float:
    return float(average(observed * (1 - 2 * mean) + np.square(mean), weights).mean())


def class_brier(mean: np.ndarray, observed: np.ndarray, weights: np.ndarray) -> float:
    """The sum over the classes; for two, the score of one of them, as for a binary response."""
    return brier(mean, observed, weights) * (mean.shape[1] if mean.shape[1] > 2 else 1)


def auc(score: np.ndarray, observed: np.ndarray, weights: np.ndarray) -> float:
    """The mean area under the ROC curve of the columns that have both outcomes. Ties count half."""
    areas = []
    for column, yes, no in zip(score.T, (observed * weights).T, ((1 - observed) * weights).T, strict=True):
        if yes.any() and no.any():
            ranks = np.unique(column, return_inverse=True)[1]
            yes, no = np.bincount(ranks, yes), np.bincount(ranks, no)
            areas.append(yes @ (no.cumsum() - no / 2) / (yes.sum() * no.sum()))
    return float(np.mean(areas)) if areas else math.nan


def precision_at(score: np.ndarray, observed: np.ndarray, weights: np.ndarray, k: int) -> float:
    """The share of positives among each row's top `k` columns, or among a single column's top `k` rows."""
    picked = _top(score, k) * weights
    return _ratio((picked * observed).sum(), picked.sum())


def recall_at(score: np.ndarray, observed: np.ndarray, weights: np.ndarray, k: int) -> float:
    """The share of a row's positives in its top `k`, over the rows that have any; or of a single column's."""
    positives = observed * weights
    if score.shape[1] > 1:
        counts = observed.sum(1, keepdims=True)
        positives = positives / np.where(counts > 0, counts, 1)
    return _ratio((_top(score, k) * positives).sum(), positives.sum())


def _top(score: np.ndarray, k: int) -> np.ndarray:
    """1 for the `k` highest scores. Ties share the places left, so that the order of the data has no say."""
    axis = int(score.shape[1] > 1)
    k = min(k, score.shape[axis])
    cut = np.partition(score, -k, axis).take([-k], axis)
    above, tied = score > cut, score == cut
    return above + tied * (k - above.sum(axis, keepdims=True)) / tied.sum(axis, keepdims=True)


def _ratio(part: float, whole: float) -> float:
    return float(part / whole) if whole > 0 else math.nan


class Scorers(NamedTuple):
    """The metrics that suit a kind of response."""

    kind: str  # what is predicted: "numbers", "binary" outcomes, or the "probabilities" or "ranks" of classes
    by_name: dict[str, Callable[..., float]]
    usual: tuple[str, ...] = ()  # those that `model.score()` shows


_NUMBERS = {"rmse": rmse, "mae": mae, "r2": r2}
_TOP = {"precision@k": precision_at, "recall@k": recall_at}
_BINARY = {"accuracy": binary_accuracy, "auc": auc, "brier": brier}

NUMBERS = Scorers("numbers", {**_NUMBERS}, tuple(_NUMBERS))
BINARY = Scorers("binary", {**_BINARY, **_TOP, **_NUMBERS}, tuple(_BINARY))
RANKS = Scorers("ranks", {"accuracy": class_accuracy, **_TOP}, ("accuracy",))
CLASSES = Scorers("probabilities", {**RANKS.by_name, "auc": auc, "brier": class_brier}, ("accuracy", "auc"))
HIGHER_IS_BETTER = {
    **dict.fromkeys(("accuracy", "auc", "r2", *_TOP), True),
    **dict.fromkeys(("rmse", "mae", "brier"), False),
}
