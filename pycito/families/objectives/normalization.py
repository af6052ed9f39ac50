"""An objective's scale at the start: the root mean square of its rows' gradients by standardised outputs.

Log-likelihoods can be negative and shift with the response's unit, so the loss itself is no measure.
"""

import math

import numpy as np
import torch

from pycito.families.base import Baseline, Family
from pycito.families.custom import Custom
from pycito.families.numerics import evenly_spaced, one_member
from pycito.families.parameters import Parameters

_MOST_ROWS = 2000  # a function may compare all pairs of rows
_LONGEST_STEP = 3.0

Scale = tuple[np.ndarray, float]
"""The factors (1 or term,) that normalise a loss in the user's units, and its normalised baseline."""


class InterceptFit:
    """The intercept-only fit of an objective that has outputs of its own, and the gradients there."""

    def __init__(self, family: Family, y: np.ndarray) -> None:
        self._family, self._y = family, y
        self._baseline, self._units = family.baseline(y, None, None), family.units(y, None, True, True)
        units, self._eta = self._units, np.tile(self._baseline.intercept, (len(y), 1))
        raw = family.initial_raw(self._baseline, units, np.random.default_rng(0))
        targets = (y - units.target_shift) / units.target_scale
        self._slopes = _slopes(family, (self._eta - units.shift) / units.scale, targets, raw)

    def scale(self) -> Scale:
        factors = 1 / (_size([self._slopes]) * self._family.loss_unit(self._units))
        return _scale(self._family, self._eta, self._y, factors, self._baseline.parameters)

    def scale_on(self, family: Family, y: np.ndarray) -> Scale:
        """The scale of an objective that is `on` this one.

        A constant output may be perfect for that, as it is perfectly fair. So it is also measured one
        standard step from there towards each row's response.
        """
        rows, outputs = evenly_spaced(len(y), min(len(y), _MOST_ROWS)), slice(len(family.link_names))
        y, eta, slopes = y[rows], self._eta[rows, outputs], self._slopes[rows, outputs]
        unit, size = self._units.scale[outputs], np.sqrt(np.square(slopes).mean(0))
        step = (slopes / np.where(size > 0, size, 1)).clip(-_LONGEST_STEP, _LONGEST_STEP)
        baseline = Baseline(eta[0], parameters_on(family, y, None, None), math.nan)
        raw = family.initial_raw(baseline, family.units(y, None, False, False), np.random.default_rng(0))
        size_there = _size([_slopes(family, at, y, raw) * unit for at in (eta, eta - step * unit)])
        return _scale(family, eta, y, np.array([1 / size_there]), baseline.parameters)


def parameters_on(
    family: Family, y: np.ndarray, weights: np.ndarray | None, offset: np.ndarray | None
) -> Parameters:
    """The first parameters of an objective that is `on` another. A function keeps those that it was given."""
    if isinstance(family, Custom):
        return family.given_parameters()
    return family.baseline(y, weights, offset).parameters


def _slopes(family: Family, eta: np.ndarray, y: np.ndarray, raw: np.ndarray) -> np.ndarray:
    outputs, targets, raws = one_member(eta, y, raw)
    slopes, share = torch.empty_like(outputs), outputs.new_ones(1, len(y), 1)
    family.backward(outputs, targets, share, raws, slopes, torch.empty_like(raws))
    return slopes[0].numpy()


def _size(slopes: list[np.ndarray]) -> float:
    """The largest; 1 for an objective that nothing moves."""
    sizes = [math.sqrt(np.square(by_row).sum(1).mean()) for by_row in slopes]
    return max((size for size in sizes if 0 < size < math.inf), default=1.0)


def _scale(family: Family, eta: np.ndarray, y: np.ndarray, factors: np.ndarray, values: Parameters) -> Scale:
    loss = family.loss_of_arrays(eta, y, np.tile(factors / len(y), (len(y), 1)), values)
    return factors, loss if math.isfinite(loss) else 0.0
