"""Rows that count how several trials fell on two or more outcomes, shaped (..., outcome)."""

import numpy as np
import torch
from torch import Tensor

from pycito.errors import ArgumentError
from pycito.families.numerics import precise, to_numpy
from pycito.families.responses import are_whole

TRIALS = "trials"  # among the parameters of shares whose weights count trials; (1, row, 1 or response)
_ROUNDING = 0.005  # shares are often recorded as whole percentages


def are_shares_of(values: np.ndarray, trials: np.ndarray) -> bool:
    """Whether `values` are fractions that whole numbers of successes in these trials would give."""
    successes = values * trials
    near = np.abs(successes - successes.round()) <= _ROUNDING * trials + 1e-6
    return not are_whole(values) and are_whole(trials) and bool(near.all())


def log_orderings(counts: Tensor) -> Tensor:
    """The log of the multinomial coefficient."""
    counts = precise(counts)
    return torch.lgamma(counts.sum(-1, keepdim=True) + 1) - torch.lgamma(counts + 1).sum(-1, keepdim=True)


def shares(counts: np.ndarray) -> np.ndarray:
    """Each outcome's share of the row's trials; NaN for a row without any."""
    return counts / _trials_or_nan(counts)


def variance_of_shares(probability: np.ndarray, counts: Tensor | None) -> np.ndarray:
    return probability * (1 - probability) / (1 if counts is None else _trials_or_nan(to_numpy(counts)))


def whole_trials(counts: Tensor | None) -> np.ndarray:
    """Each row's number of trials, shaped (..., 1); one if there are no counts."""
    if counts is None:
        return np.ones((1, 1, 1), dtype=np.int64)
    trials = np.nan_to_num(to_numpy(counts)).sum(-1, keepdims=True).round(6)
    if not are_whole(trials):
        raise ArgumentError(
            "Simulation and quantile residuals need a whole number of trials in each row, but the counts "
            "add up to fractions. Round them."
        )
    return trials.astype(np.int64)


def _trials_or_nan(counts: np.ndarray) -> np.ndarray:
    trials = counts.sum(-1, keepdims=True)
    return np.where(trials > 0, trials, np.nan)
