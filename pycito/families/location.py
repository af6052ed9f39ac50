"""Losses for the centre or the quantiles of a measurement."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy
import torch
from torch import Tensor

from pycito.checks import check_number
from pycito.errors import ArgumentError, DataError
from pycito.families.base import Family, Guess, Units
from pycito.families.links import IDENTITY, POSITIVE_LINKS
from pycito.families.metrics import NUMBERS, Scorers, arrays_to_score
from pycito.families.numerics import (
    LOG_TWO_PI,
    Values,
    average,
    constant,
    log_average,
    per_term,
    robust_spread,
    spread,
    to_numpy,
)
from pycito.families.parameters import Folded, Parameter, Parameters, Positive
from pycito.formula.response import Response


class Location(Family):
    """A loss of the difference between response and output, so that both can be standardised.

    A parameter in the response's unit, such as a scale, needs `dimension=1`.
    """

    def units(self, y: np.ndarray, offset: np.ndarray | None, standardize: bool, center: bool) -> Units:
        if not standardize or self.link_name != "identity":
            return super().units(y, offset, standardize, center)
        rest = self._without_offset(y, offset)
        # Losses with a kink estimate quantiles, which wild values do not move.
        middle, size = (np.mean, spread) if self.smooth else (np.median, robust_spread)
        shift, scale = middle(rest, 0) if center else np.zeros(self.n_terms), size(rest, center)
        copies = len(self.link_names) // self.n_terms
        return Units(np.tile(shift, copies), np.tile(scale, copies), shift, scale)

    def _without_offset(self, y: np.ndarray, offset: np.ndarray | None) -> np.ndarray:
        return y if offset is None else y - offset[:, : self.n_terms]

    def _mean_term(self, eta: Tensor, y: Tensor, weights: Values | None) -> Tensor:
        terms = self.terms(eta, y)
        if weights is None:
            return terms.mean(1)
        weight = terms.new_tensor(to_numpy(weights)).reshape(eta.shape[1], -1)
        return (terms * weight).sum(1) / weight.sum(-2)


class SquaredError(Location):
    """The mean squared error, whose residuals count as normal."""

    name = "mse"

    def loss_unit(self, units: Units) -> np.ndarray:
        return units.target_scale**2

    def guess(self, y: np.ndarray, weights: np.ndarray, offset: np.ndarray | None) -> Guess:
        return Guess(self.link.intercept(y, weights, offset), exact=True)

    def terms(self, eta: Tensor, y: Tensor) -> Tensor:
        return (eta - y).square()

    def backward(
        self, eta: Tensor, y: Tensor, share: Tensor, raw: Tensor, out: Tensor, out_raw: Tensor
    ) -> None:
        torch.sub(eta, y, out=out).mul_(per_term(share, self.n_terms)).add_(out)

    def bound_backward(self, *tensors: Tensor) -> Callable[[], Any]:
        """NumPy's calls cost a third of torch's, which tells in a fit of one small network."""
        if self.n_terms > 1 or not tensors[0].is_cpu:
            return super().bound_backward(*tensors)
        eta, y, share, out = (tensors[k].numpy()[..., 0] for k in (0, 1, 2, 4))
        return lambda: np.add(np.multiply(np.subtract(eta, y, out), share, out), out, out)

    def residual_parameters(self, eta: Tensor, y: Tensor, weights: Values | None) -> Parameters:
        return {"sigma": self._mean_term(eta, y, weights).sqrt().clamp(min=torch.finfo(eta.dtype).tiny)}

    def distribution(self, eta: Tensor, y: Tensor | None, parameters: Parameters) -> Any:
        return scipy.stats.norm(to_numpy(eta), to_numpy(parameters["sigma"])[:, None])


class AbsoluteError(Location):
    """The mean absolute error, whose residuals count as Laplace."""

    name = "mae"
    smooth = False

    def loss_unit(self, units: Units) -> np.ndarray:
        return units.target_scale

    def guess(self, y: np.ndarray, weights: np.ndarray, offset: np.ndarray | None) -> Guess:
        return Guess(_quantiles(self._without_offset(y, offset), weights, (0.5,)), exact=True)

    def terms(self, eta: Tensor, y: Tensor) -> Tensor:
        return (eta - y).abs()

    def slopes(self, eta: Tensor, y: Tensor) -> list[Tensor]:
        return [(eta - y).sign_()]

    def residual_parameters(self, eta: Tensor, y: Tensor, weights: Values | None) -> Parameters:
        return {"scale": self._mean_term(eta, y, weights).clamp(min=torch.finfo(eta.dtype).tiny)}

    def distribution(self, eta: Tensor, y: Tensor | None, parameters: Parameters) -> Any:
        return scipy.stats.laplace(to_numpy(eta), to_numpy(parameters["scale"])[:, None])


class Gaussian(Location):
    """The normal likelihood, with one standard deviation per response."""

    name = "gaussian"
    links = IDENTITY | POSITIVE_LINKS | IDENTITY  # the identity comes first, and is the unbounded one
    scale_free = True

    def bind(self, response: Response) -> None:
        super().bind(response)
        y = self.encode(response)
        if self.link_name != "identity" and (y.mean(0) <= 0).any():
            raise DataError(
                f"The {self.link_name} link gives positive means, but {response.label!r} has the mean "
                f"{y.mean(0).min():.6g}. Use the identity link."
            )
        floor = 1e-10 * min(1.0, float(spread(y).min()))
        self.estimated = (Parameter("sigma", Positive(floor), dimension=1, cito=(Folded(floor), 1.0)),)

    def guess(self, y: np.ndarray, weights: np.ndarray, offset: np.ndarray | None) -> Guess:
        identity = self.link_name == "identity"
        sigma = _sigma(self._without_offset(y, offset) if identity else y, weights)
        return Guess(self.link.intercept(y, weights, offset), {"sigma": sigma}, identity or offset is None)

    def terms(self, eta: Tensor, y: Tensor, sigma: Tensor) -> Tensor:
        return ((self.link.mean(eta) - y) / sigma).square() / 2 + (sigma.log() + LOG_TWO_PI / 2)

    def slopes(self, eta: Tensor, y: Tensor, sigma: Tensor) -> list[Tensor]:
        precision, mean = sigma.reciprocal(), self.link.mean(eta)
        z = (mean - y).mul_(precision)
        by_mean = z * precision
        by_eta = by_mean if self.link_name == "identity" else self.link.chain(eta, by_mean * mean)
        return [by_eta, torch.addcmul(precision, by_mean, z, value=-1)]

    def distribution(self, eta: Tensor, y: Tensor | None, parameters: Parameters) -> Any:
        return scipy.stats.norm(*self.arrays(eta, parameters))


class Heteroscedastic(Location):
    """A Gaussian whose outputs are the means of all responses, and then their log standard deviations."""

    name = "heteroscedastic"

    def bind(self, response: Response) -> None:
        super().bind(response)
        self.link_names = (*response.names, *(f"{name}_log_sigma" for name in response.names))

    @property
    def offset_mask(self) -> np.ndarray:
        return np.repeat([1.0, 0.0], self.n_terms)

    def units(self, y: np.ndarray, offset: np.ndarray | None, standardize: bool, center: bool) -> Units:
        # Scaling the response shifts log sigma, which a network without a bias cannot undo.
        units = super().units(y, offset, standardize and center, center)
        shift = np.concatenate([units.target_shift, np.log(units.target_scale)])
        return replace(units, shift=shift, scale=np.concatenate([units.target_scale, np.ones(self.n_terms)]))

    def guess(self, y: np.ndarray, weights: np.ndarray, offset: np.ndarray | None) -> Guess:
        rest = self._without_offset(y, offset)
        return Guess(np.concatenate([average(rest, weights), np.log(_sigma(rest, weights))]), exact=True)

    def mean(self, eta: Tensor, parameters: Parameters) -> Tensor:
        return eta[..., : self.n_terms]

    def pool_several(self, eta: Tensor, parameters: Parameters) -> Tensor:
        mean, log_sigma = eta.chunk(2, -1)
        return torch.cat([mean.mean(0, keepdim=True), log_average(2 * log_sigma) / 2], -1)

    def terms(self, eta: Tensor, y: Tensor) -> Tensor:
        mean, log_sigma = eta.chunk(2, -1)
        return ((mean - y) * log_sigma.neg().exp()).square() / 2 + log_sigma + LOG_TWO_PI / 2

    def backward(
        self, eta: Tensor, y: Tensor, share: Tensor, raw: Tensor, out: Tensor, out_raw: Tensor
    ) -> None:
        (mean, log_sigma), (by_mean, by_log_sigma) = eta.chunk(2, -1), out.chunk(2, -1)
        share, precision = per_term(share, self.n_terms), log_sigma.neg().exp_()
        z = (mean - y).mul_(precision)
        torch.mul(z, share, out=by_mean)
        torch.addcmul(share, by_mean, z, value=-1, out=by_log_sigma)
        by_mean.mul_(precision)

    def distribution(self, eta: Tensor, y: Tensor | None, parameters: Parameters) -> Any:
        mean, log_sigma = eta.chunk(2, -1)
        return scipy.stats.norm(to_numpy(mean), to_numpy(log_sigma.exp()))


@dataclass(frozen=True)
class QuantileLoss:
    """The levels of a pinball loss, as `quantile` returns them."""

    levels: tuple[float, ...]

    def __repr__(self) -> str:
        return f"quantile({list(self.levels)})"


def quantile(levels: float | Iterable[float]) -> QuantileLoss:
    """The pinball loss, with one output per level. The predicted quantiles never cross.

    Parameters
    ----------
    levels
        Probabilities strictly between 0 and 1. The outputs are in ascending order.

    Examples
    --------
    >>> quantile([0.05, 0.5, 0.95])
    quantile([0.05, 0.5, 0.95])
    """
    given = levels if isinstance(levels, Iterable) and not isinstance(levels, str) else [levels]
    checked = sorted(check_number("A level of quantile()", level, 0, 1, ends="()") for level in given)
    if not checked or len(set(checked)) < len(checked):
        raise ArgumentError(f"quantile() needs one or more distinct levels, not {checked}.")
    return QuantileLoss(tuple(checked))


class Quantiles(Location):
    """The pinball loss. Its outputs run through the responses for each level in turn.

    They are trained as they come and sorted for prediction, which can only lower the pinball loss.
    """

    smooth = False

    def __init__(self, response: Response, loss: QuantileLoss) -> None:
        super().__init__(response, name=repr(loss))
        self.levels = loss.levels
        names = tuple(f"{name}_q{level:.12g}" for level in self.levels for name in response.names)
        self.link_names = self.response_names = names

    def guess(self, y: np.ndarray, weights: np.ndarray, offset: np.ndarray | None) -> Guess:
        return Guess(_quantiles(self._without_offset(y, offset), weights, self.levels), exact=True)

    def loss_unit(self, units: Units) -> np.ndarray:
        return units.target_scale

    def _by_level(self, eta: Tensor) -> Tensor:
        return eta.unflatten(-1, (len(self.levels), self.n_terms))

    def terms(self, eta: Tensor, y: Tensor) -> Tensor:
        excess = self._by_level(eta) - y.unsqueeze(-2)
        return (excess.relu() - excess * eta.new_tensor(self.levels).unsqueeze(-1)).mean(-2)

    def backward(
        self, eta: Tensor, y: Tensor, share: Tensor, raw: Tensor, out: Tensor, out_raw: Tensor
    ) -> None:
        if self.n_terms > 1:
            y = y.tile(len(self.levels))
            share = share if share.shape[-1] == 1 else share.tile(len(self.levels))
        levels = eta.new_tensor([level for level in self.levels for _ in range(self.n_terms)])
        torch.sub(eta, y, out=out).sign_().relu_().sub_(levels).mul_(share)
        out.div_(constant(len(self.link_names), out.dtype))

    def link_scale(self, eta: Tensor) -> Tensor:
        return self._by_level(eta).sort(-2).values.flatten(-2)

    def mean(self, eta: Tensor, parameters: Parameters) -> Tensor:
        return self.link_scale(eta)

    def pool_several(self, eta: Tensor, parameters: Parameters) -> Tensor:
        return self.link_scale(eta).mean(0, keepdim=True)

    def observed(self, y: Values) -> np.ndarray:
        return np.tile(to_numpy(y), len(self.levels))

    def scorers(self) -> Scorers:
        return NUMBERS if len(self.levels) == 1 else Scorers("numbers", {})

    def metrics(self, mean: Values, y: Values, weights: Values | None) -> dict[str, float]:
        """For each level, the share of the responses that are at most its quantile."""
        if weights is not None and np.shape(weights)[1:] == (self.n_terms,):
            weights = np.tile(to_numpy(weights), len(self.levels))
        mean, observed, weights = arrays_to_score(self, mean, y, weights)
        covered = average(observed <= mean, weights).reshape(len(self.levels), -1).mean(1).tolist()
        return {f"coverage_q{level:.12g}": share for level, share in zip(self.levels, covered, strict=True)}


def _sigma(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The maximum-likelihood standard deviation. A constant column has none, and gets a small one."""
    sigma, usual = np.sqrt(average(np.square(values - average(values, weights)), weights)), spread(values)
    return np.where(sigma > 1e-9 * usual, sigma, 1e-3 * usual)


def _quantiles(values: np.ndarray, weights: np.ndarray, levels: tuple[float, ...]) -> np.ndarray:
    """The constants with the lowest pinball loss, level by level."""
    if np.ptp(weights) == 0:
        return np.quantile(values, levels, axis=0, method="averaged_inverted_cdf").ravel()
    weights = np.broadcast_to(np.where(weights.any(0), weights, 1.0), values.shape)
    return np.quantile(values, levels, axis=0, method="inverted_cdf", weights=weights).ravel()
