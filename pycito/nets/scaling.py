"""Standardising: the network works near zero and one, and the user sees their own units."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from pycito.families import Units
from pycito.nets.dense import DenseNet


@dataclass(frozen=True, eq=False)
class Scaling:
    """The network sees `(x - center) / spread`, and `units` takes its output back to the link scale."""

    center: np.ndarray
    spread: np.ndarray
    silent: np.ndarray  # constant columns, which reach the network as zeros
    units: Units

    @classmethod
    def learn(cls, x: np.ndarray, scaled: np.ndarray, centered: bool, units: Units) -> Scaling:
        """Standardise the columns of `x` that `scaled` marks."""
        center = x.mean(0) if centered else np.zeros(x.shape[1])
        center += (x - center).mean(0) * centered  # removes the rounding of a long sum of large values
        deviations = x - center
        spread = np.sqrt(np.einsum("ij,ij->j", deviations, deviations) / max(len(x) - 1, 1))
        silent = scaled & (spread <= np.finfo(float).eps * np.abs(center))
        return cls(np.where(scaled, center, 0.0), np.where(scaled & ~silent, spread, 1.0), silent, units)

    def inputs(self, x: np.ndarray) -> np.ndarray:
        """Subtracting in float64 first keeps the digits of timestamps and coordinates."""
        return (x - self.center) / self.spread

    def unscale_inputs(self, net: DenseNet, flat: np.ndarray) -> None:
        """Rewrite float64 weights in place, so that they take the design in the user's units."""
        _substitute_inputs(net, flat, 1 / self.spread, -self.center / self.spread)

    def scale_inputs(self, net: DenseNet, flat: np.ndarray) -> None:
        _substitute_inputs(net, flat, self.spread, self.center)

    def to_user(self, net: DenseNet, flat: np.ndarray) -> np.ndarray:
        """Weights (..., size) of the same function from the user's inputs to the user's link scale."""
        flat = flat.astype(np.float64)
        self.unscale_inputs(net, flat)
        _transform_outputs(net, flat, self.units.scale, self.units.shift)
        return flat

    def from_user(self, net: DenseNet, flat: np.ndarray) -> np.ndarray:
        flat = flat.astype(np.float64)
        _transform_outputs(net, flat, 1 / self.units.scale, -self.units.shift / self.units.scale)
        self.scale_inputs(net, flat)
        return flat


def _substitute_inputs(net: DenseNet, flat: np.ndarray, factor: np.ndarray, shift: np.ndarray) -> None:
    """From weights for `x * factor + shift` to weights for `x`. Layers without a bias are never centred."""
    for weight, bias in net.design_paths(flat):
        if bias is not None:
            bias += weight @ shift
        weight *= factor


def _transform_outputs(net: DenseNet, flat: np.ndarray, factor: np.ndarray, shift: np.ndarray) -> None:
    for block in filter(None, [net.maps[-1], net.linear_path]):
        block.of(flat)[...] *= factor[:, None]
    if net.maps[-1].bias:
        net.maps[-1].bias_of(flat)[...] += shift
