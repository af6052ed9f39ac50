"""The usual scores of predictions. Arrays are (row, column), and `weights` is (row, 1 or column)."""

import math

import numpy as np

from pycito.families.numerics import average


def regression_metrics(mean: np.ndarray, observed: np.ndarray, weights: np.ndarray) -> dict[str, float]:
    return {score.__name__: score(mean, observed, weights) for score in (rmse, mae, r2)}


def binary_metrics(mean: np.ndarray, observed: np.ndarray, weights: np.ndarray) -> dict[str, float]:
    """Accuracy, AUC and Brier score, where `observed` is a row's share of successes."""
    scores = {"accuracy": binary_accuracy, "auc": auc, "brier": brier}
    return {name: score(mean, observed, weights) for name, score in scores.items()}


def class_metrics(mean: np.ndarray, observed: np.ndarray, weights: np.ndarray) -> dict[str, float]:
    """Accuracy, and the AUC of each class against the rest; `observed` is a row's share in each class."""
    return {"accuracy": class_accuracy(mean, observed, weights), "auc": auc(mean, observed, weights)}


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
