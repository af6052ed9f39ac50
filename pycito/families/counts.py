"""Counts: Poisson and negative binomial, each also with extra zeros."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from pycito.families.base import Family, Guess
from pycito.families.links import POSITIVE_LINKS, Link, Log
from pycito.families.numerics import (
    average,
    constant,
    finite_exp,
    log_average,
    precise,
    scipy_stats,
    softplus,
    to_numpy,
)
from pycito.families.parameters import Between, Concentration, InverseSoftplus, Parameter, Parameters
from pycito.families.responses import Support

_THETA = Parameter("theta", Concentration(), start_within=6, cito=(InverseSoftplus(), 0.5))
_ZERO_INFLATION = Parameter("zero_inflation", Between(1e-10, 1 - 1e-10), start_within=4)


class Count(Family):
    """As in R's glm, fractions pass: the log-gamma function stands in for the factorial."""

    links: ClassVar[Mapping[str, Link]] = POSITIVE_LINKS
    support = Support("counts of 0 or more", "Use loss='mse' for negative values.", low=0, closed=True)
    discrete = True

    def log_zero(self, eta: Tensor, *values: Tensor) -> Tensor:
        """The log probability of a count of 0."""
        raise NotImplementedError


class Poisson(Count):
    name = "poisson"

    def guess(self, y: np.ndarray, weights: np.ndarray, offset: np.ndarray | None) -> Guess:
        return Guess(self.link.intercept(y, weights, offset), exact=offset is None or self.link_name == "log")

    def log_zero(self, eta: Tensor, *values: Tensor) -> Tensor:
        return -self.link.mean(eta)

    def terms(self, eta: Tensor, y: Tensor, *values: Tensor) -> Tensor:
        log_mean, y = self.link.log_mean(precise(eta)), precise(y)
        return log_mean.exp() - y * log_mean + torch.lgamma(y + 1)

    def slopes(self, eta: Tensor, y: Tensor, *values: Tensor) -> Sequence[Tensor]:
        return [self.link.chain(eta, self.link.mean(eta).sub_(y))]

    def distribution(self, eta: Tensor, y: Tensor | None, parameters: Parameters) -> Any:
        return scipy_stats().poisson(to_numpy(self.link.mean(eta)))


class NegativeBinomial(Count):
    """The variance is `mean + mean ** 2 / theta`."""

    name = "nbinom"
    estimated: tuple[Parameter, ...] = (_THETA,)
    needs_float64 = True

    def log_zero(self, eta: Tensor, *values: Tensor) -> Tensor:
        (theta,) = values
        return -theta * softplus(self.link.log_mean(eta) - theta.log())

    def terms(self, eta: Tensor, y: Tensor, *values: Tensor) -> Tensor:
        (theta,) = values
        log_odds = self.link.log_mean(eta) - theta.log()
        log_ways = torch.lgamma(y + theta) - torch.lgamma(theta) - torch.lgamma(y + 1)
        return theta * softplus(log_odds) + y * softplus(-log_odds) - log_ways

    def slopes(self, eta: Tensor, y: Tensor, *values: Tensor) -> Sequence[Tensor]:
        (theta,) = values
        log_odds, total = self.link.log_mean(eta) - theta.log(), y + theta
        by_log_mean = log_odds.sigmoid().mul_(total).sub_(y)
        by_theta = softplus(log_odds).sub_(total.digamma_()).add_(theta.digamma())
        return self.link.chain(eta, by_log_mean), by_theta.addcdiv_(by_log_mean, theta, value=-1)

    def distribution(self, eta: Tensor, y: Tensor | None, parameters: Parameters) -> Any:
        theta = self._arrays(parameters)[0]
        return scipy_stats().nbinom(theta, theta / (theta + to_numpy(self.link.mean(eta))))


@dataclass(frozen=True)
class _WithExtraZeros:
    counts: Any
    share: np.ndarray

    def var(self) -> np.ndarray:
        return (1 - self.share) * (self.counts.var() + self.share * self.counts.mean() ** 2)

    def cdf(self, values: np.ndarray) -> np.ndarray:
        return self.share * (values >= 0) + (1 - self.share) * self.counts.cdf(values)

    def rvs(self, size: tuple[int, ...], random_state: np.random.Generator) -> np.ndarray:
        return self.counts.rvs(size, random_state=random_state) * (random_state.random(size) >= self.share)


class _FiniteLog(Log):
    """An extra zero has a finite loss at any mean, so the mean must not overflow."""

    def mean(self, eta: Tensor) -> Tensor:
        return finite_exp(eta)


class ZeroInflated(Count):
    """Mixes the next count family in the bases with a constant share of zeros, its last parameter.

    The output is the log mean of the counts alone.
    """

    links: ClassVar[Mapping[str, Link]] = {"log": _FiniteLog()}
    needs_float64 = True

    def guess(self, y: np.ndarray, weights: np.ndarray, offset: np.ndarray | None) -> Guess:
        share = np.clip(average(y == 0, weights) / 2, 0.01, 0.5)
        return Guess(self.link.intercept(y, weights, offset) - np.log1p(-share), {"zero_inflation": share})

    def mean(self, eta: Tensor, parameters: Parameters) -> Tensor:
        return eta.exp() * (1 - parameters["zero_inflation"].unsqueeze(1))

    def _pool(self, eta: Tensor, parameters: Parameters) -> Tensor:
        own, pooled = (each["zero_inflation"] for each in (parameters, self.pool_parameters(parameters)))
        return log_average(eta + ((1 - own) / (1 - pooled)).log().unsqueeze(1))

    def terms(self, eta: Tensor, y: Tensor, *values: Tensor) -> Tensor:
        *own, share = values
        log_counted = torch.log1p(-share)
        log_zero = torch.logaddexp(share.log(), log_counted + self.log_zero(eta, *own))
        return torch.where(y == 0, -log_zero, super().terms(eta, y, *own) - log_counted)

    def slopes(self, eta: Tensor, y: Tensor, *values: Tensor) -> Sequence[Tensor]:
        *own, share = values
        # The chance that a row came from the counts weighs their gradients.
        counted = torch.maximum(self.log_zero(eta, *own).sub_(share.logit()).sigmoid_(), y.sign())
        by_counts = [slope.mul_(counted) for slope in super().slopes(eta, y, *own) or ()]
        rest = constant(1, share.dtype) - share
        return [*by_counts, counted.sub_(rest).div_(rest.mul_(share))]

    def distribution(self, eta: Tensor, y: Tensor | None, parameters: Parameters) -> Any:
        return _WithExtraZeros(super().distribution(eta, y, parameters), self._arrays(parameters)[-1])


class ZeroInflatedPoisson(ZeroInflated, Poisson):
    name = "zip"
    estimated = (_ZERO_INFLATION,)


class ZeroInflatedNegativeBinomial(ZeroInflated, NegativeBinomial):
    name = "zinb"
    estimated = (_THETA, _ZERO_INFLATION)
