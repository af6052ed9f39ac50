"""Loss parameters, and the maps from the free values that are trained to the values that they stand for."""

import math
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import scipy
import torch
from torch import Tensor

from pycito.errors import ArgumentError
from pycito.families.numerics import constant, softplus, to_numpy

Parameters = dict[str, Tensor]
"""Loss parameters under their statistical names, each with a leading member axis."""

_TINY = 1e-30


class Transform(Protocol):
    def value_and_slope(self, raw: Tensor) -> tuple[Tensor, Tensor]:
        """The value, and its derivative by `raw`."""

    def raw(self, value: np.ndarray) -> np.ndarray:
        """The finite raw value that comes closest to `value`."""


@dataclass(frozen=True)
class Positive:
    """The exponential, above a floor that keeps the likelihood of a perfect fit finite."""

    floor: float = _TINY

    def value_and_slope(self, raw: Tensor) -> tuple[Tensor, Tensor]:
        slope = raw.exp()
        return slope + constant(self.floor, raw.dtype), slope

    def raw(self, value: np.ndarray) -> np.ndarray:
        return np.log(np.maximum(value - self.floor, 1e-9 * self.floor))


@dataclass(frozen=True)
class Folded:
    """The raw value itself. One that overshoots 0 is reflected, where a clamp would leave it stuck."""

    floor: float

    def value_and_slope(self, raw: Tensor) -> tuple[Tensor, Tensor]:
        return raw.abs() + constant(self.floor, raw.dtype), raw.sign()

    def raw(self, value: np.ndarray) -> np.ndarray:
        return np.maximum(value - self.floor, 1e-9 * self.floor)


@dataclass(frozen=True)
class Concentration:
    """The exponential, levelling off before differences of log-gamma values lose their digits."""

    ceiling: float = 1e7

    def value_and_slope(self, raw: Tensor) -> tuple[Tensor, Tensor]:
        inverse = raw.neg().exp()
        value = (inverse + constant(1 / self.ceiling, raw.dtype)).reciprocal()
        return value, inverse * value * value

    def raw(self, value: np.ndarray) -> np.ndarray:
        return -np.log(np.maximum(1 / np.maximum(value, _TINY) - 1 / self.ceiling, 1e-9 / self.ceiling))


class InverseSoftplus:
    """cito's size of the negative binomial: 1 / (softplus(raw) + constant(1e-4, raw.dtype))."""

    def value_and_slope(self, raw: Tensor) -> tuple[Tensor, Tensor]:
        value = (softplus(raw) + constant(1e-4, raw.dtype)).reciprocal()
        return value, (raw.sigmoid() * value * value).neg()

    def raw(self, value: np.ndarray) -> np.ndarray:
        soft = np.maximum(1 / np.maximum(value, _TINY) - 1e-4, 1e-13)
        return soft + np.log(-np.expm1(-soft))


@dataclass(frozen=True)
class Between:
    low: float
    high: float

    def value_and_slope(self, raw: Tensor) -> tuple[Tensor, Tensor]:
        part = raw.sigmoid()
        above = part * constant(self.high - self.low, raw.dtype)
        return above + constant(self.low, raw.dtype), torch.addcmul(above, above, part, value=-1)

    def raw(self, value: np.ndarray) -> np.ndarray:
        return scipy.special.logit(np.clip((value - self.low) / (self.high - self.low), 1e-16, 1 - 1e-16))


@dataclass(frozen=True)
class Fixed:
    value: float

    def value_and_slope(self, raw: Tensor) -> tuple[Tensor, Tensor]:
        return torch.full_like(raw, self.value), torch.zeros_like(raw)

    def raw(self, value: np.ndarray) -> np.ndarray:
        return np.zeros_like(value)


@dataclass(frozen=True)
class Parameter:
    """A loss parameter with one value per response.

    Attributes
    ----------
    dimension
        The power of the response's unit that it is measured in: 1 for a standard deviation.
    start_within
        Limits the first raw value, because the gradient vanishes towards the ends of some ranges.
    cito
        The transform and the first raw value when training as cito does.
    """

    name: str
    transform: Transform = Positive()
    dimension: int = 0
    start_within: float = math.inf
    cito: tuple[Transform, float] | None = None


def check_values(name: str, given: Any, shape: tuple[int, ...] | None = None) -> np.ndarray:
    """The user's values of one parameter as an array of `shape`; a single number fills it."""
    try:
        values = to_numpy(given)
    except (TypeError, ValueError):
        raise ArgumentError(f"The loss parameter {name!r} must hold numbers, not {given!r}.") from None
    if not np.isfinite(values).all():
        raise ArgumentError(f"The loss parameter {name!r} must be finite, not {values.tolist()}.")
    if shape is None:
        return values.copy()
    if values.size == 1:
        return np.full(shape, values.item())
    if values.squeeze().shape != tuple(length for length in shape if length != 1):
        raise ArgumentError(f"The loss parameter {name!r} must have the shape {shape}, not {values.shape}.")
    return values.reshape(shape)
