"""The usual scores of predictions. Arrays are (row, column), and `weights` is (row, 1 or column)."""

import math

import numpy as np

from pycito.families.numerics import average


def regression_metrics(mean: np.ndarray, observed: np.ndarray, weights: np.ndarray) -> dict[str, float]:
    """rmse and mae over all columns, and the mean r2 of the columns that vary."""
    squared = average(np.square(observed - mean), weights)
    total = average(np.square(observed - average(observed, weights)), weights)
    varies = (np.ptp(observed, axis=0) > 0) & (total > 0)
    return {
        "rmse": math.sqrt(squared.mean()),
        "mae": float(average(np.abs(observed - mean), weights).mean()),
        "r2": float(1 - (squared[varies] / total[varies]).mean()) if varies.any() else math.nan,
    }


def binary_metrics(mean: np.ndarray, observed: np.ndarray, weights: np.ndarray) -> dict[str, float]:
    """Accuracy, AUC and Brier score, where `observed` is a row's share of successes."""
    return {
        "accuracy": float(average(np.where(mean > 0.5, observed, 1 - observed), weights).mean()),
        "auc": auc(mean, observed, weights),
        "brier": float(average(observed * (1 - 2 * mean) + np.square(mean), weights).mean()),
    }


def class_metrics(mean: np.ndarray, observed: np.ndarray, weights: np.ndarray) -> dict[str, float]:
    """Accuracy, and the AUC of each class against the rest; `observed` is a row's share in each class."""
    hits = np.take_along_axis(observed, mean.argmax(1, keepdims=True), axis=1)
    return {"accuracy": float(average(hits, weights).mean()), "auc": auc(mean, observed, weights)}


def auc(score: np.ndarray, observed: np.ndarray, weights: np.ndarray) -> float:
    """The mean area under the ROC curve of the columns that have both outcomes. Ties count half."""
    areas = []
    for column, yes, no in zip(score.T, (observed * weights).T, ((1 - observed) * weights).T, strict=True):
        if yes.any() and no.any():
            ranks = np.unique(column, return_inverse=True)[1]
            yes, no = np.bincount(ranks, yes), np.bincount(ranks, no)
            areas.append(yes @ (no.cumsum() - no / 2) / (yes.sum() * no.sum()))
    return float(np.mean(areas)) if areas else math.nan
