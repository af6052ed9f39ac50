"""The Tweedie likelihood with a power between 1 and 2: a Poisson number of gamma amounts.

With `a = 2 - power` and `b = power - 1`, the number of amounts has the mean `mean ** a / (dispersion * a)`,
and each amount has the shape `a / b` and the scale `dispersion * b * mean ** b`. The density of a positive
total is a series over the number of amounts, whose terms have one peak.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy
import torch
from numpy.random import Generator
from torch import Tensor

from pycito.families.base import Family, Guess
from pycito.families.links import POSITIVE_LINKS
from pycito.families.numerics import average, in_row_chunks, to_numpy
from pycito.families.parameters import Between, Parameter, Parameters
from pycito.families.responses import Support

_TERMS, _TERMS_BELOW_PEAK = 32, 14
_CDF_TERMS = 200


class Tweedie(Family):
    """Positive amounts and exact zeros. The variance is `dispersion * mean ** power`."""

    name = "tweedie"
    links = POSITIVE_LINKS
    support = Support("numbers of 0 or more", "Use loss='mse' for negative values.", low=0, closed=True)
    # Towards a power of 1 the density becomes a row of spikes, which rounded data can sit on.
    estimated = (Parameter("dispersion"), Parameter("power", Between(1.01, 1.99), start_within=2))
    needs_float64 = True
    baseline_rows = 20_000

    def guess(self, y: np.ndarray, weights: np.ndarray, offset: np.ndarray | None) -> Guess:
        mean = average(y, weights)
        mean = np.where(mean > 0, mean, 1.0)
        variation = np.maximum(average(np.square(y / mean - 1), weights), 1e-6)
        power = float(self.parameters(torch.zeros(1, self.n_parameters))["power"][0, 0])
        return Guess(self.link.intercept(y, weights, offset), {"dispersion": variation * mean ** (2 - power)})

    def terms(self, eta: Tensor, y: Tensor, dispersion: Tensor, power: Tensor) -> Tensor:
        number, scale = _number_and_scale(self.link.log_mean(eta), dispersion, power)

        def log_series(y: Tensor) -> Tensor:
            series = _Series(y, dispersion, power)
            return series.log_terms.logsumexp(0) + series.stride.log() - series.log_y

        return number + y / scale - torch.where(y == 0, 0.0, in_row_chunks(log_series, len(eta) * _TERMS, y))

    def slopes(self, eta: Tensor, y: Tensor, dispersion: Tensor, power: Tensor) -> list[Tensor]:
        log_mean = self.link.log_mean(eta)
        number, scale = _number_and_scale(log_mean, dispersion, power)
        series, amount = _Series(y, dispersion, power), y / scale
        a, b = series.a, series.b
        weighted = series.log_terms.softmax(0).mul_(series.numbers)
        digammas = series.at_numbers(lambda numbers: torch.digamma(numbers * series.shape))
        expected = weighted.sum(0).mul_(y.sign())
        expected_digamma = weighted.mul_(digammas).sum(0).mul_(y.sign())
        total = number + amount
        by_shape = expected * (series.log_amount + a) - expected_digamma
        by_power = (number - expected) / a - amount / b - total * log_mean + by_shape / b.square()
        return [self.link.chain(eta, a * number - b * amount), (expected / b - total) / dispersion, by_power]

    def distribution(self, eta: Tensor, y: Tensor | None, parameters: Parameters) -> Any:
        dispersion, power = self._values(parameters)
        number, scale = _number_and_scale(self.link.log_mean(eta), dispersion, power)
        return _CompoundPoisson(to_numpy(number), to_numpy((2 - power) / (power - 1)), to_numpy(scale))

    def cdf(self, eta: Tensor, y: Tensor, parameters: Parameters) -> tuple[np.ndarray, np.ndarray]:
        at = super().cdf(eta, y, parameters)[1]
        return at * (to_numpy(y) > 0), at


def _number_and_scale(log_mean: Tensor, dispersion: Tensor, power: Tensor) -> tuple[Tensor, Tensor]:
    a, b = 2 - power, power - 1
    return (a * log_mean).exp() / (dispersion * a), (b * log_mean).exp() * (dispersion * b)


class _Series:
    """The terms of the density's series around its peak, along a new first axis.

    A wide peak is as smooth as a Gaussian, so every `stride`-th term gives its sum to about seven digits.
    """

    def __init__(self, y: Tensor, dispersion: Tensor, power: Tensor) -> None:
        self.a, self.b = 2 - power, power - 1
        self.shape = self.a / self.b
        self.log_y = y.masked_fill(y == 0, 1.0).log()
        self.log_amount = self.log_y - (dispersion * self.b).log()
        log_rate = (dispersion * self.a).log()
        with torch.no_grad():
            peak = (self.a * self.log_y - log_rate).exp_().mul_(y.sign())
            self.stride = (peak * self.b).sqrt_().div_(3).ceil_().clamp_(min=1)
            first = peak.round_().sub_(self.stride, alpha=_TERMS_BELOW_PEAK).clamp_(min=1)
            steps = torch.arange(_TERMS, dtype=y.dtype, device=y.device).view(-1, 1, 1, 1)
            self.numbers = torch.addcmul(first, steps, self.stride)
        largest = float(self.numbers[-1].max()) if y.numel() else 1.0
        self._table: tuple[Tensor, Tensor] | None = None
        # Rows mostly share their numbers, and looking one up is much faster than a log-gamma value.
        if largest < _TERMS * y.shape[1] / 2:
            table = torch.arange(int(largest) + 1, dtype=y.dtype, device=y.device).clamp_(min=1)
            self._table = table.view(-1, 1, 1, 1), self.numbers.long()
        log_gammas = self.at_numbers(lambda n: -torch.lgamma(n + 1) - torch.lgamma(n * self.shape))
        self.log_terms = torch.addcmul(log_gammas, self.numbers, self.shape * self.log_amount - log_rate)

    def at_numbers(self, function: Callable[[Tensor], Tensor]) -> Tensor:
        if self._table is None:
            return function(self.numbers)
        table, index = self._table
        return function(table).expand(-1, *index.shape[1:]).gather(0, index)


@dataclass(frozen=True)
class _CompoundPoisson:
    """The distribution of the sum of a Poisson number of gamma amounts."""

    number: np.ndarray
    shape: np.ndarray
    scale: np.ndarray

    def var(self) -> np.ndarray:
        return self.number * self.shape * (1 + self.shape) * self.scale**2

    def cdf(self, values: np.ndarray) -> np.ndarray:
        stride = np.maximum(np.ceil(np.sqrt(self.number) * 14 / _CDF_TERMS), 1)
        first = np.maximum(np.round(self.number) - stride * (_CDF_TERMS // 2), 1)
        total = np.exp(-self.number) + 0 * values
        for step in range(_CDF_TERMS):
            n = first + step * stride
            log_chance = scipy.special.xlogy(n, self.number) - self.number - scipy.special.gammaln(n + 1)
            chance = stride * np.exp(log_chance)
            if not ((chance > 1e-17) | (n < self.number)).any():
                break
            total += chance * scipy.special.gammainc(n * self.shape, values / self.scale)
        return np.minimum(total, 1)

    def rvs(self, size: tuple[int, ...], random_state: Generator) -> np.ndarray:
        number = random_state.poisson(np.minimum(self.number, 1e18), size)
        return random_state.gamma(number * self.shape, self.scale)
