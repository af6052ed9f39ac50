"""Likelihoods for positive measurements and for proportions."""

from typing import Any, ClassVar

import numpy as np
import scipy
import torch
from torch import Tensor

from pycito.families.base import Family, Guess
from pycito.families.links import POSITIVE_LINKS, Logit
from pycito.families.numerics import LOG_TWO_PI, average, constant, softplus, to_numpy
from pycito.families.parameters import Concentration, Parameter, Parameters
from pycito.families.responses import Support

_ABOVE_ZERO = Support("numbers above 0", "Use loss='tweedie' with zeros, or 'mse' with negatives.", low=0)
_BELOW_ONE = 1 - 2.0**-24  # the largest float32 below 1


class Gamma(Family):
    """The gamma likelihood, with the variance `mean ** 2 / shape`."""

    name = "gamma"
    links = POSITIVE_LINKS
    support = _ABOVE_ZERO
    estimated = (Parameter("shape", Concentration(), start_within=10),)
    scale_free = True
    needs_float64 = True

    def terms(self, eta: Tensor, y: Tensor, shape: Tensor) -> Tensor:
        log_y = y.log()
        log_ratio = log_y - self.link.log_mean(eta)
        return shape * (log_ratio.exp() - log_ratio) + log_y + (torch.lgamma(shape) - shape * shape.log())

    def slopes(self, eta: Tensor, y: Tensor, shape: Tensor) -> list[Tensor]:
        log_ratio = y.log() - self.link.log_mean(eta)
        excess = log_ratio.expm1()
        by_shape = (excess - log_ratio).add_(shape.digamma().sub_(shape.log()))
        return [self.link.chain(eta, excess.mul_(shape.neg())), by_shape]

    def distribution(self, eta: Tensor, y: Tensor | None, parameters: Parameters) -> Any:
        mean, shape = self.arrays(eta, parameters)
        return scipy.stats.gamma(shape, scale=mean / shape)


class InverseGaussian(Family):
    """The inverse Gaussian likelihood, with the variance `dispersion * mean ** 3`."""

    name = "inverse-gaussian"
    links = POSITIVE_LINKS
    support = _ABOVE_ZERO
    estimated = (Parameter("dispersion", dimension=-1),)
    scale_free = True

    def guess(self, y: np.ndarray, weights: np.ndarray, offset: np.ndarray | None) -> Guess:
        mean = average(y, weights)
        dispersion = np.maximum(average(1 / y, weights) - 1 / mean, 1e-10 / mean)
        return Guess(self.link.intercept(y, weights, offset), {"dispersion": dispersion}, offset is None)

    def terms(self, eta: Tensor, y: Tensor, dispersion: Tensor) -> Tensor:
        deviance = (y / self.link.mean(eta) - 1).square() / y
        return (deviance / dispersion + 3 * y.log() + (dispersion.log() + LOG_TWO_PI)) / 2

    def slopes(self, eta: Tensor, y: Tensor, dispersion: Tensor) -> list[Tensor]:
        one, ratio = constant(1, y.dtype), y / self.link.mean(eta)
        shortfall = one - ratio
        scaled = shortfall / (y * dispersion)
        by_dispersion = (one - scaled * shortfall).div_(dispersion + dispersion)
        return [self.link.chain(eta, scaled * ratio), by_dispersion]

    def distribution(self, eta: Tensor, y: Tensor | None, parameters: Parameters) -> Any:
        mean, dispersion = self.arrays(eta, parameters)
        return scipy.stats.invgauss(mean * dispersion, scale=1 / dispersion)


class Beta(Family):
    """The beta likelihood, with the variance `mean * (1 - mean) / (1 + precision)`.

    The shapes `a` and `b` reach 0 at extreme outputs, so gamma(a) is written as gamma(a + 1) / a.
    """

    name = "beta"
    links: ClassVar = {"logit": Logit()}
    support = Support(
        "numbers strictly between 0 and 1",
        "Use loss='binomial' for proportions that reach 0 or 1, and divide percentages by 100.",
        low=0,
        high=1,
    )
    estimated = (Parameter("precision", Concentration(), start_within=10),)
    needs_float64 = True

    def terms(self, eta: Tensor, y: Tensor, precision: Tensor) -> Tensor:
        a, b = precision * eta.sigmoid(), precision * eta.neg().sigmoid()
        log_ab = 2 * precision.log() - softplus(eta) - softplus(-eta)
        log_beta = torch.lgamma(a + 1) + torch.lgamma(b + 1) - log_ab - torch.lgamma(precision)
        return log_beta - (a - 1) * y.log() - (b - 1) * torch.log1p(-_below_one(y))

    def slopes(self, eta: Tensor, y: Tensor, precision: Tensor) -> list[Tensor]:
        p, q, one = eta.sigmoid(), eta.neg().sigmoid_(), torch.ones_like(precision)
        by_log_a = torch.addcmul(one, p, precision).digamma_().sub_(y.log()).mul_(p * precision).sub_(one)
        log_rest = _below_one(y).neg_().log1p_()
        by_log_b = torch.addcmul(one, q, precision).digamma_().sub_(log_rest).mul_(q * precision).sub_(one)
        by_precision = (by_log_a + by_log_b).div_(precision).sub_(precision.digamma())
        return [q.mul_(by_log_a).addcmul_(p, by_log_b, value=-1), by_precision]

    def distribution(self, eta: Tensor, y: Tensor | None, parameters: Parameters) -> Any:
        _, precision = self.arrays(eta, parameters)
        a, b = (precision * to_numpy(side.clamp(min=-600).sigmoid()) for side in (eta, -eta))
        return scipy.stats.beta(a, b)


def _below_one(y: Tensor) -> Tensor:
    """Training in float32 can round a response up to 1."""
    return y.masked_fill(y == constant(1, y.dtype), _BELOW_ONE)
