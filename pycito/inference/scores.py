"""The estimating equation of a single response: each row's gradient and curvature by its linear predictor.

Means use the quasi-likelihood, so only their link has to be right. Quantiles use a smoothed pinball loss.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import scipy
import torch

from pycito.families import Family, Head, Parameters
from pycito.families.categorical import Softmax
from pycito.families.links import Link, Logit, Power
from pycito.families.location import AbsoluteError, Location, Quantiles
from pycito.inference.ranges import response_range

_STEP, _TINY = 1e-5, 1e-12


@dataclass(frozen=True, eq=False)
class Score(ABC):
    """One response's observations `y` with their weights, and the link to their mean or quantile."""

    link: Link
    y: np.ndarray
    weights: np.ndarray

    least_dispersion = 0.0

    @abstractmethod
    def derivatives(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's gradient, and its expected curvature."""

    def take(self, rows: np.ndarray) -> Self:
        return replace(self, y=self.y[rows], weights=self.weights[rows])

    @property
    def unit(self) -> float:
        """A large change of the linear predictor."""
        has_units = type(self.link) is Link or isinstance(self.link, Power)
        return (
            (float(self.link.eta(np.array([self.y.std()]))[0]) if self.y.std() else 1.0) if has_units else 1.0
        )

    @property
    def start(self) -> float:
        return float(self.link.eta(np.array([np.average(self.y, weights=self.weights + _TINY)]))[0])

    def mean(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The response at `eta`, and its slope."""
        if type(self.link) is Link:
            return eta, np.ones_like(eta)
        step = _STEP * np.abs(eta).clip(_TINY) if isinstance(self.link, Power) else _STEP
        mean, above = (self.link.mean(torch.from_numpy(at)).numpy() for at in (eta, eta + step))
        with np.errstate(invalid="ignore"):
            return mean, (above - mean) / step


@dataclass(frozen=True, eq=False)
class MeanScore(Score):
    """The quasi-score of a mean, whose `variance` is a function of the linear predictor and of the mean."""

    variance: Callable[[np.ndarray, np.ndarray], np.ndarray]
    least_dispersion: float = 0.0

    def derivatives(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        mean, slope = self.mean(eta)
        with np.errstate(all="ignore"):
            precision = self.weights * slope / self.variance(eta, mean)
            return precision * (mean - self.y), precision * slope


@dataclass(frozen=True, eq=False)
class QuantileScore(Score):
    """The score of the pinball loss, smoothed by a normal kernel."""

    level: float
    bandwidth: float

    def derivatives(self, eta: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        z = (eta - self.y) / self.bandwidth
        density = (np.exp(-z * z / 2) / (2 * np.pi) ** 0.5).clip(1e-3) / self.bandwidth
        return self.weights * (scipy.special.ndtr(z) - self.level), self.weights * density


def scores_of(
    head: Head, y: np.ndarray, weights: np.ndarray, fitted: np.ndarray, parameters: Parameters
) -> list[Score]:
    """One for each response of a head, or none if its loss does not say what it estimates.

    `weights` are the head's, and `fitted` are its predictions, from which a quantile takes its bandwidth.
    """
    family, targets = head.family, y[:, head.targets]
    if family.runs_user_code or (isinstance(family, Location) and not family.smooth and not _levels(family)):
        return []
    observed = family.observed(targets)
    weights = weights * targets.sum(1, keepdims=True) if family.needs_trials else weights
    weights = np.tile(weights, observed.shape[1] // weights.shape[1])
    weights, observed = np.where(np.isnan(observed), 0, weights), np.nan_to_num(observed)
    if levels := _levels(family):
        # The bandwidth that keeps the smoothing's bias below the estimate's error.
        spread = 1.4826 * np.median(np.abs(observed - fitted), 0)
        widths = np.maximum(spread, 1e-3 * observed.std(0)).clip(_TINY) * 1.3 * len(y) ** (-1 / 3)
        each_level = np.repeat(levels, family.n_terms)
        return [
            QuantileScore(family.link, *column)
            for column in zip(observed.T, weights.T, each_level, widths, strict=True)
        ]
    link, (low, high) = Logit() if isinstance(family, Softmax) else family.link, response_range(family)
    scores: list[Score] = []
    for k in range(observed.shape[1]):
        variance = _of_shares if high == 1 else _of_family(family, parameters, k) if low == 0 else _constant
        is_binary = high == 1 and np.isin(observed[:, k], (0, 1)).all()
        scores.append(MeanScore(link, observed[:, k], weights[:, k], variance, float(is_binary)))
    return scores


def _levels(family: Family) -> tuple[float, ...]:
    if isinstance(family, AbsoluteError):
        return (0.5,)
    return family.levels if isinstance(family, Quantiles) else ()


def _constant(eta: np.ndarray, mean: np.ndarray) -> np.ndarray:
    return np.ones_like(mean)


def _of_shares(eta: np.ndarray, mean: np.ndarray) -> np.ndarray:
    return (mean * (1 - mean)).clip(_TINY)


def _of_family(family: Family, parameters: Parameters, response: int) -> Callable[..., np.ndarray]:
    of_response = {name: values[:, response : response + 1] for name, values in parameters.items()}

    def variance(eta: np.ndarray, mean: np.ndarray) -> np.ndarray:
        return family.variance(torch.from_numpy(eta)[None, :, None], None, of_response)[0, :, 0].clip(1e-300)

    return variance
