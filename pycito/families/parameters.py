"""Loss parameters, and the maps from the free values that are trained to the values that they stand for."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import scipy
import torch
from torch import Tensor

from pycito.errors import ArgumentError
from pycito.families.numerics import constant, softplus, to_numpy, to_tensor

Parameters = dict[str, Tensor]
"""Loss parameters under their statistical names, each with a leading member axis."""

_TINY = 1e-30


class Transform(Protocol):
    """A map from a free raw value to a parameter's range."""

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


@dataclass(frozen=True)
class InverseSoftplus:
    """cito's size of the negative binomial: 1 / (softplus(raw) + 1e-4)."""

    def value_and_slope(self, raw: Tensor) -> tuple[Tensor, Tensor]:
        value = (softplus(raw) + constant(1e-4, raw.dtype)).reciprocal()
        return value, (raw.sigmoid() * value * value).neg()

    def raw(self, value: np.ndarray) -> np.ndarray:
        soft = np.maximum(1 / np.maximum(value, _TINY) - 1e-4, 1e-13)
        return soft + np.log(-np.expm1(-soft))


@dataclass(frozen=True)
class Between:
    """The logistic curve between two bounds."""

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
    """A value that is given, and so not trained."""

    value: float

    def value_and_slope(self, raw: Tensor) -> tuple[Tensor, Tensor]:
        return torch.full_like(raw, self.value), torch.zeros_like(raw)

    def raw(self, value: np.ndarray) -> np.ndarray:
        return np.zeros_like(value)


@dataclass(frozen=True)
class Parameter:
    """A loss parameter with one value per response. `scale` is the size of the responses' unit."""

    name: str
    transform: Transform = Positive()
    dimension: int = 0  # the power of the response's unit that it is measured in: 1 for a standard deviation
    start_within: float = math.inf  # limits the first raw value, as the gradient vanishes towards some bounds
    cito: tuple[Transform, float] | None = None  # the transform and first raw value when training as cito

    def transform_for(self, as_cito: bool) -> Transform:
        return self.cito[0] if as_cito and self.cito else self.transform

    def value(self, raw: Tensor, scale: np.ndarray | None, as_cito: bool) -> Tensor:
        """In the user's units, or without `scale` in standardised ones."""
        value = self.transform_for(as_cito).value_and_slope(raw)[0]
        return value if scale is None else value * raw.new_tensor(scale**self.dimension)

    def first_raw(self, at_baseline: Tensor, scale: np.ndarray, as_cito: bool) -> np.ndarray:
        if as_cito and self.cito:
            return np.full(len(scale), self.cito[1])
        raw = self.transform.raw(to_numpy(at_baseline)[0] / scale**self.dimension)
        return raw.clip(-self.start_within, self.start_within)

    def raw(self, given: Any, scale: np.ndarray, as_cito: bool, loss: str) -> np.ndarray:
        """The inverse of `value`. Refuses values that it cannot reach."""
        wanted = check_values(self.name, given, scale.shape)
        raw = self.transform_for(as_cito).raw(wanted / scale**self.dimension)
        reached = self.value(to_tensor(raw), scale, as_cito).numpy()
        if not np.allclose(reached, wanted, rtol=1e-5, atol=0):
            raise ArgumentError(
                f"The loss parameter {self.name!r} cannot be {wanted.tolist()}. The nearest "
                f"that the loss {loss!r} allows is {[float(f'{x:.10g}') for x in reached]}."
            )
        return raw


def as_member(values: Mapping[str, np.ndarray]) -> Parameters:
    """The parameters of a single member with these values."""
    return {name: to_tensor(value)[None] for name, value in values.items()}


def of_members(parameters: Parameters, mask: Tensor) -> Parameters:
    """Those of the members in `mask`."""
    return {name: value.expand(len(mask), *value.shape[1:])[mask] for name, value in parameters.items()}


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
