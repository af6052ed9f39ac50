"""Counts: Poisson and negative binomial, each also with extra zeros."""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import scipy
import torch
from numpy.random import Generator
from torch import Tensor

from pycito.families.base import Family, Guess
from pycito.families.links import POSITIVE_LINKS, Log
from pycito.families.numerics import average, constant, finite_exp, log_average, precise, softplus
from pycito.families.parameters import Between, Concentration, InverseSoftplus, Parameter, Parameters
from pycito.families.responses import Support

_THETA = Parameter("theta", Concentration(), start_within=6, cito=(InverseSoftplus(), 0.5))
_ZERO_INFLATION = Parameter("zero_inflation", Between(1e-10, 1 - 1e-10), start_within=4)


class Count(Family):
    """The base of the likelihoods for counts. As in R's glm, fractions pass."""

    links = POSITIVE_LINKS
    support = Support("counts of 0 or more", "Use loss='mse' for negative values.", low=0, closed=True)
    discrete = True

    def log_zero(self, eta: Tensor, *values: Any, **named: Any) -> Tensor:
        """The log probability of a count of 0."""
        raise NotImplementedError


class Poisson(Count):
    """The Poisson likelihood, whose variance is its mean."""

    name = "poisson"

    def guess(self, y: np.ndarray, weights: np.ndarray, offset: np.ndarray | None) -> Guess:
        return Guess(self.link.intercept(y, weights, offset), exact=offset is None or self.link_name == "log")

    def log_zero(self, eta: Tensor) -> Tensor:
        return -self.link.mean(eta)

    def terms(self, eta: Tensor, y: Tensor) -> Tensor:
        log_mean, y = self.link.log_mean(precise(eta)), precise(y)
        return log_mean.exp() - y * log_mean + torch.lgamma(y + 1)

    def slopes(self, eta: Tensor, y: Tensor) -> list[Tensor]:
        return [self.link.chain(eta, self.link.mean(eta).sub_(y))]

    def distribution(self, eta: Tensor, y: Tensor | None, parameters: Parameters) -> Any:
        return scipy.stats.poisson(self.arrays(eta, parameters)[0])


class NegativeBinomial(Count):
    """The negative binomial likelihood, with the variance `mean + mean ** 2 / theta`."""

    name = "nbinom"
    estimated: tuple[Parameter, ...] = (_THETA,)
    needs_float64 = True

    def log_zero(self, eta: Tensor, theta: Tensor) -> Tensor:
        return -theta * softplus(self.link.log_mean(eta) - theta.log())

    def terms(self, eta: Tensor, y: Tensor, theta: Tensor) -> Tensor:
        log_odds = self.link.log_mean(eta) - theta.log()
        log_ways = torch.lgamma(y + theta) - torch.lgamma(theta) - torch.lgamma(y + 1)
        return theta * softplus(log_odds) + y * softplus(-log_odds) - log_ways

    def slopes(self, eta: Tensor, y: Tensor, theta: Tensor) -> list[Tensor]:
        log_odds, total = self.link.log_mean(eta) - theta.log(), y + theta
        by_log_mean = log_odds.sigmoid().mul_(total).sub_(y)
        by_theta = softplus(log_odds).sub_(total.digamma_()).add_(theta.digamma())
        return [self.link.chain(eta, by_log_mean), by_theta.addcdiv_(by_log_mean, theta, value=-1)]

    def distribution(self, eta: Tensor, y: Tensor | None, parameters: Parameters) -> Any:
        mean, theta, *_ = self.arrays(eta, parameters)
        return scipy.stats.nbinom(theta, theta / (theta + mean))


@dataclass(frozen=True)
class _WithExtraZeros:
    """A distribution of counts, mixed with a share of zeros."""

    counts: Any
    share: np.ndarray

    def var(self) -> np.ndarray:
        return (1 - self.share) * (self.counts.var() + self.share * self.counts.mean() ** 2)

    def cdf(self, values: np.ndarray) -> np.ndarray:
        return self.share * (values >= 0) + (1 - self.share) * self.counts.cdf(values)

    def rvs(self, size: tuple[int, ...], random_state: Generator) -> np.ndarray:
        return self.counts.rvs(size, random_state=random_state) * (random_state.random(size) >= self.share)


class _FiniteLog(Log):
    """A log link whose mean does not overflow, since an extra zero has a finite loss at any mean."""

    def mean(self, eta: Tensor) -> Tensor:
        return finite_exp(eta)


class ZeroInflated(Count):
    """The next count family among a class's bases, mixed with a constant share of zeros, its last parameter.

    The output is the log mean of the counts alone.
    """

    links: ClassVar = {"log": _FiniteLog()}
    needs_float64 = True

    def guess(self, y: np.ndarray, weights: np.ndarray, offset: np.ndarray | None) -> Guess:
        share = np.clip(average(y == 0, weights) / 2, 0.01, 0.5)
        return Guess(self.link.intercept(y, weights, offset) - np.log1p(-share), {"zero_inflation": share})

    def mean(self, eta: Tensor, parameters: Parameters) -> Tensor:
        return eta.exp() * (1 - parameters["zero_inflation"].unsqueeze(1))

    def pool_several(self, eta: Tensor, parameters: Parameters) -> Tensor:
        shares, pooled = parameters["zero_inflation"], self.pool_parameters(parameters)["zero_inflation"]
        return log_average(eta + ((1 - shares) / (1 - pooled)).log().unsqueeze(1))

    def terms(self, eta: Tensor, y: Tensor, *values: Tensor) -> Tensor:
        *of_counts, share = values
        log_counted = torch.log1p(-share)
        log_zero = torch.logaddexp(share.log(), log_counted + self.log_zero(eta, *of_counts))
        return torch.where(y == 0, -log_zero, super().terms(eta, y, *of_counts) - log_counted)

    def slopes(self, eta: Tensor, y: Tensor, *values: Tensor) -> list[Tensor]:
        *of_counts, share = values
        # The chance that a row came from the counts weighs their gradients.
        counted = torch.maximum(self.log_zero(eta, *of_counts).sub_(share.logit()).sigmoid_(), y.sign())
        by_counts = [slope.mul_(counted) for slope in super().slopes(eta, y, *of_counts) or ()]
        rest = constant(1, share.dtype) - share
        return [*by_counts, counted.sub_(rest).div_(rest.mul_(share))]

    def distribution(self, eta: Tensor, y: Tensor | None, parameters: Parameters) -> Any:
        return _WithExtraZeros(super().distribution(eta, y, parameters), self.arrays(eta, parameters)[-1])


class ZeroInflatedPoisson(ZeroInflated, Poisson):
    """Poisson counts with extra zeros."""

    name = "zip"
    estimated = (_ZERO_INFLATION,)


class ZeroInflatedNegativeBinomial(ZeroInflated, NegativeBinomial):
    """Negative binomial counts with extra zeros."""

    name = "zinb"
    estimated = (_THETA, _ZERO_INFLATION)
