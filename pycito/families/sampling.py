"""Probabilities and random draws from a family's `distribution`, for residuals and simulation."""

import math
from typing import TYPE_CHECKING

import numpy as np
from torch import Tensor

from pycito.errors import ArgumentError
from pycito.families.numerics import to_numpy
from pycito.families.parameters import Parameters, of_members
from pycito.families.responses import are_whole
from pycito.families.trials import TRIALS

if TYPE_CHECKING:
    from pycito.families.base import Family

_LARGEST_COUNT = 1e15  # NumPy refuses to draw counts from much larger means


def cdf(family: "Family", eta: Tensor, y: Tensor, parameters: Parameters) -> tuple[np.ndarray, np.ndarray]:
    distribution = family.distribution(eta, y, parameters)
    values = to_numpy(y)[..., : len(family.cdf_names)]  # without a binomial's failures
    if TRIALS in parameters:
        values = (values * to_numpy(parameters[TRIALS])).round()
    if family.discrete and not are_whole(values):
        raise ArgumentError(
            f"Quantile residuals of the loss {family.name!r} need whole numbers, but the response has "
            "fractions. Use type='pearson'."
        )
    at = distribution.cdf(values)
    return (distribution.cdf(values - 1) if family.discrete else at), at


def sample(
    family: "Family", eta: Tensor, y: Tensor | None, parameters: Parameters, rng: np.random.Generator
) -> np.ndarray:
    """NumPy refuses a whole array for one invalid entry, so those are drawn at 0 and then set to NaN."""
    limit = _LARGEST_COUNT if family.discrete else math.inf
    usable = (family.mean(eta, parameters).abs() < limit).all(-1) & eta.isfinite().all(-1)
    for value in parameters.values():
        usable = usable & value.isfinite().reshape(len(value), -1).all(-1, keepdim=True)
    if y is not None and family.needs_trials:
        usable = usable & y.isfinite().all(-1)
    draws, members = np.full((*usable.shape, len(family.sample_names)), np.nan), usable.any(-1)
    if members.any():
        eta = eta.where(usable.unsqueeze(-1), 0.0)[members]
        y = None if y is None else y.expand(len(members), -1, -1)[members].nan_to_num()
        draws[members.cpu().numpy()] = family.draw(eta, y, of_members(parameters, members), rng)
    draws[~usable.cpu().numpy()] = np.nan
    if TRIALS in parameters:
        trials = to_numpy(parameters[TRIALS])
        draws /= np.where(trials > 0, trials, np.nan)
    return draws
