"""Links between a network's output `eta` and the mean of the response."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import torch
from torch import Tensor

from pycito.families.numerics import average, constant, finite_exp, log_average, softplus, to_tensor

_NEAR_EDGE = 1e-6  # stands in for a mean of exactly 0 or 1, whose link is infinite


class Link:
    """The identity link, and the interface of all others."""

    def mean(self, eta: Tensor) -> Tensor:
        return eta

    def log_mean(self, eta: Tensor) -> Tensor:
        return self.mean(eta).log()

    def chain(self, eta: Tensor, slope: Tensor) -> Tensor:
        """Turn a derivative by the log of the mean into one by `eta`."""
        return slope / eta

    def eta(self, mean: np.ndarray) -> np.ndarray:
        """The output that gives `mean`; finite even at the edge of its range."""
        return mean

    def pool(self, eta: Tensor) -> Tensor:
        """The output whose mean is the average of the means along the first axis, which is kept."""
        return eta.mean(0, keepdim=True)

    def intercept(self, y: np.ndarray, weights: np.ndarray, offset: np.ndarray | None) -> np.ndarray:
        """An intercept for the mean of `y`; with an offset it may be only a first guess."""
        eta = self.eta(average(y, weights))
        return eta if offset is None else eta - average(offset, weights)

    def adapted_to(self, y: np.ndarray) -> Self:
        return self


class Log(Link):
    """`eta = log(mean)`."""

    def mean(self, eta: Tensor) -> Tensor:
        return eta.exp()

    def log_mean(self, eta: Tensor) -> Tensor:
        return eta

    def chain(self, eta: Tensor, slope: Tensor) -> Tensor:
        return slope

    def eta(self, mean: np.ndarray) -> np.ndarray:
        return np.log(np.where(mean > 0, mean, _NEAR_EDGE))

    def pool(self, eta: Tensor) -> Tensor:
        return log_average(eta)

    def intercept(self, y: np.ndarray, weights: np.ndarray, offset: np.ndarray | None) -> np.ndarray:
        eta = self.eta(average(y, weights))
        if offset is None:
            return eta
        largest = offset.max(0)
        return eta - largest - self.eta(average(np.exp(offset - largest), weights))


@dataclass(frozen=True)
class Power(Link):
    """`eta = mean ** exponent`, for positive means.

    A network's output can be negative, so below `floor` the curve goes on smoothly with a positive mean, and
    the gradient leads back.
    """

    exponent: float
    floor: float = 1e-4

    def _positive(self, eta: Tensor) -> Tensor:
        floor = constant(self.floor, eta.dtype)
        return torch.where(eta >= floor, eta, floor / (floor + floor - eta.clamp(max=self.floor)) * floor)

    def mean(self, eta: Tensor) -> Tensor:
        return self._positive(eta) ** (1 / self.exponent)

    def log_mean(self, eta: Tensor) -> Tensor:
        return self._positive(eta).log() / constant(self.exponent, eta.dtype)

    def chain(self, eta: Tensor, slope: Tensor) -> Tensor:
        reflected = constant(2 * self.floor, eta.dtype) - eta
        return slope / torch.maximum(eta, reflected).mul_(constant(self.exponent, eta.dtype))

    def eta(self, mean: np.ndarray) -> np.ndarray:
        return np.where(mean > 0, mean, _NEAR_EDGE) ** self.exponent

    def pool(self, eta: Tensor) -> Tensor:
        return self.from_log_mean(log_average(self.log_mean(eta)))

    def from_log_mean(self, log_mean: Tensor) -> Tensor:
        """The inverse of `log_mean`, also below the floor."""
        positive = (log_mean * self.exponent).exp()
        return torch.where(positive >= self.floor, positive, (2 - self.floor / positive) * self.floor)

    def adapted_to(self, y: np.ndarray) -> Self:
        # The floor must be far below a typical output both in the user's and in standardised units.
        return replace(self, floor=self.floor * min(1.0, float(self.eta(y.mean(0)).min())))


class ProbabilityLink(Link):
    """A link for a mean between 0 and 1. The defaults for its complement hold for a symmetric link."""

    def mean(self, eta: Tensor) -> Tensor:
        return self.log_mean(eta).exp()

    def log_complement(self, eta: Tensor) -> Tensor:
        return self.log_mean(-eta)

    def rise(self, eta: Tensor) -> Tensor:
        """The derivative of `log_mean`."""
        raise NotImplementedError

    def fall(self, eta: Tensor) -> Tensor:
        """Minus the derivative of `log_complement`."""
        return self.rise(-eta)

    def slope(self, eta: Tensor, successes: Tensor, failures: Tensor) -> Tensor:
        """The derivative of the binomial loss by `eta`."""
        return (failures * self.fall(eta)).addcmul_(successes, self.rise(eta), value=-1)

    def eta(self, mean: np.ndarray) -> np.ndarray:
        inside = to_tensor(np.where(mean <= 0, _NEAR_EDGE, np.where(mean >= 1, 1 - _NEAR_EDGE, mean)))
        return self.from_logs(inside.log(), torch.log1p(-inside)).numpy()

    def pool(self, eta: Tensor) -> Tensor:
        pooled = self.from_logs(log_average(self.log_mean(eta)), log_average(self.log_complement(eta)))
        # A probability that underflows no longer tells its output.
        return pooled.clamp(eta.amin(0), eta.amax(0))

    def from_logs(self, log_mean: Tensor, log_complement: Tensor) -> Tensor:
        """The output with this `log_mean` and `log_complement`. The smaller of the two has the digits."""
        lower = self.lower_quantile(torch.minimum(log_mean, log_complement).exp())
        return torch.where(log_mean < log_complement, lower, -lower)

    def lower_quantile(self, probability: Tensor) -> Tensor:
        """The output whose mean is `probability`, for one up to one half."""
        raise NotImplementedError


class Logit(ProbabilityLink):
    """The log odds."""

    def mean(self, eta: Tensor) -> Tensor:
        return eta.sigmoid()

    def log_mean(self, eta: Tensor) -> Tensor:
        return -softplus(-eta)

    def rise(self, eta: Tensor) -> Tensor:
        return eta.neg().sigmoid_()

    def fall(self, eta: Tensor) -> Tensor:
        return eta.sigmoid()

    def from_logs(self, log_mean: Tensor, log_complement: Tensor) -> Tensor:
        return log_mean - log_complement


class Probit(ProbabilityLink):
    """The quantile function of the normal distribution."""

    def mean(self, eta: Tensor) -> Tensor:
        return torch.erfc(eta * -math.sqrt(0.5)) / 2

    def log_mean(self, eta: Tensor) -> Tensor:
        return torch.special.log_ndtr(eta)

    def rise(self, eta: Tensor) -> Tensor:
        scaled_tail = torch.special.erfcx(eta * constant(-math.sqrt(0.5), eta.dtype))
        return constant(math.sqrt(2 / math.pi), eta.dtype) / scaled_tail

    def lower_quantile(self, probability: Tensor) -> Tensor:
        return torch.special.ndtri(probability)


class Cauchit(ProbabilityLink):
    """The quantile function of the Cauchy distribution."""

    def mean(self, eta: Tensor) -> Tensor:
        return torch.atan2(torch.ones_like(eta), -eta) / math.pi

    def rise(self, eta: Tensor) -> Tensor:
        return ((eta.square() + 1) * self.mean(eta) * math.pi).reciprocal_()

    def lower_quantile(self, probability: Tensor) -> Tensor:
        return -(probability * math.pi).tan().reciprocal()


class CLogLog(ProbabilityLink):
    """The complementary log-log link, `eta = log(-log(1 - mean))`."""

    def log_mean(self, eta: Tensor) -> Tensor:
        return torch.where(eta < -40, eta, torch.log(-torch.expm1(-eta.clamp(-40, 5).exp())))

    def log_complement(self, eta: Tensor) -> Tensor:
        return -finite_exp(eta)

    def rise(self, eta: Tensor) -> Tensor:
        hazard = eta.clamp(-40, 10).exp_()
        return hazard / hazard.expm1()

    def fall(self, eta: Tensor) -> Tensor:
        return finite_exp(eta)

    def from_logs(self, log_mean: Tensor, log_complement: Tensor) -> Tensor:
        from_mean = torch.log1p(-log_mean.exp().clamp(max=0.5))
        return torch.where(log_mean < log_complement, from_mean, log_complement).neg().log()


class LogProbability(ProbabilityLink):
    """The log link of relative risks. As with `Power`, an output beyond 0 still gives a probability."""

    _minus_log = Power(1.0)

    def log_mean(self, eta: Tensor) -> Tensor:
        return -self._minus_log.mean(-eta)

    def log_complement(self, eta: Tensor) -> Tensor:
        return torch.log(-torch.expm1(self.log_mean(eta)))

    def rise(self, eta: Tensor) -> Tensor:
        return self._minus_log.chain(-eta, self._minus_log.mean(-eta))

    def fall(self, eta: Tensor) -> Tensor:
        return self.rise(eta) / torch.expm1(-self.log_mean(eta))

    def from_logs(self, log_mean: Tensor, log_complement: Tensor) -> Tensor:
        from_complement = torch.log1p(-log_complement.exp().clamp(max=0.5))
        log_mean = torch.where(log_mean < log_complement, log_mean, from_complement)
        return -self._minus_log.from_log_mean(log_mean.neg().log())


@dataclass(frozen=True)
class Mirrored(ProbabilityLink):
    """Another link, with successes and failures swapped."""

    link: ProbabilityLink

    def log_mean(self, eta: Tensor) -> Tensor:
        return self.link.log_complement(-eta)

    def log_complement(self, eta: Tensor) -> Tensor:
        return self.link.log_mean(-eta)

    def rise(self, eta: Tensor) -> Tensor:
        return self.link.fall(-eta)

    def fall(self, eta: Tensor) -> Tensor:
        return self.link.rise(-eta)

    def from_logs(self, log_mean: Tensor, log_complement: Tensor) -> Tensor:
        return -self.link.from_logs(log_complement, log_mean)


# The first link of a table is the default.
IDENTITY: dict[str, Link] = {"identity": Link()}
POSITIVE_LINKS: dict[str, Link] = {
    "log": Log(),
    "identity": Power(1.0),
    "sqrt": Power(0.5),
    "inverse": Power(-1.0),
    "inverse_squared": Power(-2.0),
}
PROBABILITY_LINKS: dict[str, Link] = {
    "logit": Logit(),
    "probit": Probit(),
    "cloglog": CLogLog(),
    "loglog": Mirrored(CLogLog()),
    "cauchit": Cauchit(),
    "log": LogProbability(),
}
