"""An objective's scale at the start: the root mean square of its rows' gradients by standardised outputs.

Log-likelihoods can be negative and shift with the response's unit, so the loss itself is no measure.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
import torch

from pycito.families.base import Baseline, Family, Units
from pycito.families.custom import Custom
from pycito.families.numerics import to_tensor

_MOST_ROWS = 2000  # a function may compare all pairs of rows
_LONGEST_STEP = 3.0


class Scale(NamedTuple):
    factors: np.ndarray  # (1 or term,): what normalises the loss in the user's units
    at_baseline: float  # the normalised loss


class Outset:
    """The intercept-only fit of an objective that has outputs of its own."""

    def __init__(self, family: Family, y: np.ndarray) -> None:
        self._family, self._y = family, y
        self._baseline, self._units = family.baseline(y, None, None), family.units(y, None, True, True)
        units, self._flat = self._units, np.tile(self._baseline.intercept, (len(y), 1))
        raw = family.initial_raw(self._baseline, units, np.random.default_rng(0))
        targets = (y - units.target_shift) / units.target_scale
        self._slopes = _slopes(family, (self._flat - units.shift) / units.scale, targets, raw)

    def scale(self) -> Scale:
        factors = 1 / (_size([self._slopes]) * self._family.loss_unit(self._units))
        return Scale(factors, _loss(self._family, self._flat, self._y, factors, self._baseline))

    def scale_of_judge(self, family: Family, y: np.ndarray) -> Scale:
        """A constant output may be perfect to a judge, as it is perfectly fair.

        So it is also measured one standard step from there towards each row's response.
        """
        rows = np.linspace(0, len(y) - 1, min(len(y), _MOST_ROWS)).astype(np.intp)
        outputs = slice(len(family.link_names))
        y, flat, slopes = y[rows], self._flat[rows, outputs], self._slopes[rows, outputs]
        unit, size = self._units.scale[outputs], np.sqrt(np.square(slopes).mean(0))
        step = (slopes / np.where(size > 0, size, 1)).clip(-_LONGEST_STEP, _LONGEST_STEP)
        baseline = baseline_of_judge(family, y, None, None)
        raw = family.initial_raw(baseline, _as_they_are(family, y), np.random.default_rng(0))
        sizes = [_slopes(family, eta, y, raw) * unit for eta in (flat, flat - step * unit)]
        factors = np.array([1 / _size(sizes)])
        return Scale(factors, _loss(family, flat, y, factors, baseline))


def baseline_of_judge(
    family: Family, y: np.ndarray, weights: np.ndarray | None, offset: np.ndarray | None
) -> Baseline:
    """Only its parameters count. A function keeps the first values that it was given."""
    if not isinstance(family, Custom):
        return family.baseline(y, weights, offset)
    unfitted = Baseline(np.zeros(len(family.link_names)), {}, math.nan)
    raw = family.initial_raw(unfitted, _as_they_are(family, y), np.random.default_rng(0))
    return Baseline(unfitted.intercept, family.parameters(to_tensor(raw)[None]), math.nan)


def _as_they_are(family: Family, y: np.ndarray) -> Units:
    return family.units(y, None, standardize=False, center=False)


def _slopes(family: Family, eta: np.ndarray, y: np.ndarray, raw: np.ndarray) -> np.ndarray:
    outputs, targets, raws = (to_tensor(values)[None] for values in (eta, y, raw))
    slopes, share = torch.empty_like(outputs), outputs.new_ones(1, len(y), 1)
    family.backward(outputs, targets, share, raws, slopes, torch.empty_like(raws))
    return slopes[0].numpy()


def _size(slopes: list[np.ndarray]) -> float:
    """The largest; 1 for an objective that nothing moves."""
    sizes = [math.sqrt(np.square(each).sum(1).mean()) for each in slopes]
    return max((size for size in sizes if 0 < size < math.inf), default=1.0)


def _loss(family: Family, eta: np.ndarray, y: np.ndarray, factors: np.ndarray, baseline: Baseline) -> float:
    share = np.tile(factors / len(y), (len(y), 1))
    outputs, targets, shares = (to_tensor(values)[None] for values in (eta, y, share))
    value = float(family.loss(outputs, targets, shares, baseline.parameters))
    return value if math.isfinite(value) else 0.0
