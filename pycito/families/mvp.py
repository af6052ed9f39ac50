"""The multivariate probit model: 0/1 responses that share latent factors."""

import math
from functools import partial
from typing import ClassVar

import numpy as np
import scipy
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn.functional import logsigmoid

from pycito.checks import check_names
from pycito.errors import ArgumentError, DataError
from pycito.families.base import Baseline, Guess, Units
from pycito.families.binary import Bernoulli
from pycito.families.links import Logit
from pycito.families.numerics import average, in_row_chunks, to_numpy, to_tensor
from pycito.families.parameters import Parameters, check_values
from pycito.families.responses import Support
from pycito.formula.response import Response

_STEEPNESS = 1.7012  # makes the logistic curve resemble the normal one
_N_DRAWS = 128
_LONGEST_LOADINGS = 4.0  # allows correlations up to 16 / 17


class _LogisticProbit(Logit):
    """The logistic curve, made as steep as the normal one."""

    def mean(self, eta: Tensor) -> Tensor:
        return super().mean(eta * _STEEPNESS)

    def log_mean(self, eta: Tensor) -> Tensor:
        return super().log_mean(eta * _STEEPNESS)

    def from_logs(self, log_mean: Tensor, log_complement: Tensor) -> Tensor:
        return super().from_logs(log_mean, log_complement) / _STEEPNESS


class MultivariateProbit(Bernoulli):
    """A probit for each response, whose latent covariance is `loadings @ loadings.T` plus the identity.

    All rows and members integrate over the same fixed quasi-random draws of the factors, so the loss is a
    smooth and deterministic function. In cito, the output is the probit of a response when the factors are 0.
    The automatic recipe scales it to the probit averaged over the factors, so that `mean` is calibrated.
    Nothing in that model keeps the loadings finite, and long ones would fit the gaps between the draws, so
    their length levels off.
    """

    name = "mvp"
    links: ClassVar = {"probit": _LogisticProbit()}
    support = Support("0 and 1", "Recode it as presence and absence.", 0, 1, closed=True, whole=True)
    costly = True
    baseline_rows = 2000
    tolerance = 1e-7

    def bind(self, response: Response) -> None:
        n_responses = len(response.names)
        if n_responses < 2:
            raise DataError(
                f"The loss 'mvp' needs several 0/1 responses, as in cbind(a, b, c), but {response.label!r} "
                "is one. Use loss='binomial'."
            )
        super().bind(response)
        self.marginal = not self.as_cito
        # One factor fewer than responses can give any correlations.
        self.n_factors = max(n_responses // 2, 1 if self.as_cito else min(n_responses - 1, 4))
        self.n_terms, self.n_parameters = 1, n_responses * self.n_factors
        self.draws = _balanced_normal_draws(self.n_factors)  # (draw, factor)

    def guess(self, y: np.ndarray, weights: np.ndarray, offset: np.ndarray | None) -> Guess:
        # Loadings of 0 are a saddle point, so start from the responses' own correlations.
        centred = y - average(y, weights)
        centred /= np.maximum(np.sqrt(average(centred**2, weights)), 1e-6)
        loadings = self._factorize((centred * weights).T @ centred / len(y))
        return Guess(self.link.intercept(y, weights, offset), {"loadings": loadings})

    def _factorize(self, matrix: np.ndarray) -> np.ndarray:
        values, vectors = np.linalg.eigh(matrix)
        return (vectors * np.sqrt(values.clip(0)))[:, ::-1][:, : self.n_factors]

    def initial_raw(self, baseline: Baseline, units: Units, rng: Generator) -> np.ndarray:
        jitter = rng.uniform(-1e-3, 1e-3, self.n_parameters)
        if self.as_cito:
            return jitter
        # The baseline's loadings also hold what the predictors will explain, and can be extreme.
        loadings = to_numpy(baseline.parameters["loadings"])[0]
        return self._raw(loadings / np.linalg.norm(loadings, axis=1, keepdims=True).clip(1)) + jitter

    def parameters(self, raw: Tensor, units: Units | None = None) -> Parameters:
        return self._from_loadings(self._loadings_and_shrinkage(raw)[0])

    def _loadings_and_shrinkage(self, raw: Tensor) -> tuple[Tensor, Tensor | None]:
        free = raw.unflatten(-1, (-1, self.n_factors))
        if not self.marginal:
            return free, None
        shrinkage = (1 + free.square().sum(-1, keepdim=True) / _LONGEST_LOADINGS**2).rsqrt()
        return free * shrinkage, shrinkage

    def _raw(self, loadings: np.ndarray) -> np.ndarray:
        room = 1 - np.square(loadings).sum(1, keepdims=True) / _LONGEST_LOADINGS**2
        return (loadings / np.sqrt(room.clip(1e-14)) if self.marginal else loadings).ravel()

    def _from_loadings(self, loadings: Tensor) -> Parameters:
        covariance = loadings @ loadings.mT + torch.eye(loadings.shape[-2]).to(loadings)
        sd = covariance.diagonal(dim1=-2, dim2=-1).sqrt()
        correlation = covariance / (sd.unsqueeze(-1) * sd.unsqueeze(-2))
        return {"covariance": covariance, "correlation": correlation, "loadings": loadings}

    def raw_from(self, given: dict[str, np.ndarray], raw: np.ndarray, units: Units) -> np.ndarray:
        check_names("The loss 'mvp'", given, ["covariance", "correlation", "loadings"])
        n = len(self.link_names)
        shapes = {name: (n, self.n_factors if name == "loadings" else n) for name in given}
        wanted = {name: check_values(name, given[name], shape) for name, shape in shapes.items()}
        if "loadings" in wanted:
            raw = self._raw(wanted["loadings"])
        elif "covariance" in wanted:
            raw = self._raw(self._factorize(wanted["covariance"] - np.eye(n)))
        reached = self.parameters(to_tensor(raw))
        for name, values in wanted.items():
            if not np.allclose(reached[name].numpy(), values, rtol=1e-4, atol=1e-4):
                raise ArgumentError(
                    f"The loss parameter {name!r} does not follow from loadings @ loadings.T plus the "
                    f"identity. Give only 'loadings', shaped {(n, self.n_factors)}"
                    + (f", with rows shorter than {_LONGEST_LOADINGS:g}." if self.marginal else ".")
                )
        return np.array(raw)

    def pool_parameters(self, parameters: Parameters) -> Parameters:
        """Each member's factors are rotated differently, so the covariances are averaged."""
        loadings = parameters["loadings"]
        if len(loadings) == 1:
            return parameters
        pooled = self._factorize(to_numpy(loadings @ loadings.mT).mean(0))
        return self._from_loadings(to_tensor(pooled)[None].to(loadings))

    def parameter_labels(self) -> dict[str, list[tuple[str, str]]]:
        names, factors = self.response_names, range(self.n_factors)
        labels = {
            matrix: [(matrix, f"{first}:{second}") for first in names for second in names]
            for matrix in ("covariance", "correlation")
        }
        return labels | {"loadings": [(f"loadings[{i}]", name) for name in names for i in factors]}

    def _stretch(self, loadings: Tensor) -> Tensor:
        """From the output to the latent mean, shaped (member, response, 1)."""
        variance = 1 + loadings.square().sum(-1, keepdim=True)
        return variance.sqrt() if self.marginal else torch.ones_like(variance)

    def nll(self, eta: Tensor, y: Tensor, parameters: Parameters) -> Tensor:
        loadings = parameters["loadings"]
        shifts = (loadings @ self.draws.to(eta).T).unsqueeze(1)
        latent = eta * self._stretch(loadings).mT
        return in_row_chunks(partial(joint_nll, shifts=shifts), len(eta) * _N_DRAWS, latent, y)

    def backward(
        self, eta: Tensor, y: Tensor, share: Tensor, raw: Tensor, out: Tensor, out_raw: Tensor
    ) -> Tensor:
        (loadings, shrinkage), draws = self._loadings_and_shrinkage(raw), self.draws.to(eta)
        stretch, shifts = self._stretch(loadings), (loadings @ draws.T).unsqueeze(1)
        by_shifts, loss = torch.zeros_like(shifts), eta.new_zeros(len(eta))

        def by_latent_of(latent: Tensor, y: Tensor, share: Tensor) -> Tensor:
            signs, logits = _signed_logits(latent, y, shifts)
            chances, joint, log_unit = _chances(logits)
            total = joint.sum(-1, keepdim=True)
            loss.sub_((((total / _N_DRAWS).log() + log_unit) * share).sum((1, 2)))
            posterior = joint.mul_(share / total).unsqueeze(2)
            slopes = chances.sub_(1).mul_(posterior).mul_(signs)
            by_shifts.add_(slopes.sum(1, keepdim=True))
            return slopes.sum(-1)

        by_latent = in_row_chunks(by_latent_of, len(eta) * _N_DRAWS, eta * stretch.mT, y, share)
        torch.mul(by_latent, stretch.mT, out=out)
        by_loadings = by_shifts.squeeze(1) @ draws
        if shrinkage is not None:
            by_loadings.addcmul_((by_latent * eta).sum(1).unsqueeze(-1), loadings / stretch)
            outward = (by_loadings * loadings).sum(-1, keepdim=True)
            by_loadings.addcmul_(outward, loadings, value=-1 / _LONGEST_LOADINGS**2).mul_(shrinkage)
        out_raw.copy_(by_loadings.flatten(1))
        return loss

    def draw(self, eta: Tensor, y: Tensor | None, parameters: Parameters, rng: Generator) -> np.ndarray:
        loadings = parameters["loadings"]
        factors = eta.new_tensor(rng.standard_normal((*eta.shape[:2], self.n_factors)))
        chance = to_numpy(self.link.mean(eta * self._stretch(loadings).mT + factors @ loadings.mT))
        return rng.random(chance.shape) < chance


def joint_nll(latent: Tensor, y: Tensor, shifts: Tensor) -> Tensor:
    """Minus the log of each row's probability, averaged over `shifts` (member, 1 or row, response, draw)."""
    _, joint, log_unit = _chances(_signed_logits(latent, y, shifts)[1])
    return -(joint.mean(-1, keepdim=True).log() + log_unit)


def _chances(logits: Tensor) -> tuple[Tensor, Tensor, Tensor | float]:
    """The chance of each response under each draw, their product over the responses, and its unit's log."""
    chances = logits.sigmoid()
    joint = chances.prod(2)
    # Logarithms take several times as long, and are only needed if the product underflows.
    if logits.is_cpu and (joint.amax(-1) > 1e18 * torch.finfo(logits.dtype).tiny).all():
        return chances, joint, 0.0
    log_joint = logsigmoid(logits).sum(2)
    log_unit = log_joint.amax(-1, keepdim=True).detach()
    return chances, (log_joint - log_unit).exp(), log_unit


def _signed_logits(latent: Tensor, y: Tensor, shifts: Tensor) -> tuple[Tensor, Tensor]:
    """The logit of the observed outcome under each draw, after its derivative by `latent`."""
    signs = ((2 * y - 1) * _STEEPNESS).unsqueeze(-1).contiguous()
    return signs, torch.addcmul(signs * latent.unsqueeze(-1).contiguous(), signs, shifts)


def _balanced_normal_draws(n_factors: int) -> Tensor:
    """Sobol points and their mirror images, with a covariance of exactly 1 where they are enough for it."""
    sobol = torch.quasirandom.SobolEngine(n_factors, scramble=True, seed=0)
    half = scipy.special.ndtri(sobol.draw(_N_DRAWS // 2, dtype=torch.float64).numpy().clip(1e-9, 1 - 1e-9))
    left, _, right = np.linalg.svd(half, full_matrices=False)
    half = left @ right * math.sqrt(max(half.shape))
    return to_tensor(np.vstack([half, -half]))
