"""Standardising: the network works near zero and one, and the user sees their own units."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pycito.families import Units
from pycito.nets.basis import BasisFeatures
from pycito.nets.extents import Extents
from pycito.nets.network import Network

_LARGEST_INPUT = 5
_ROUNDING = 1e-13


@dataclass(frozen=True, eq=False)
class Scaling:
    """The maps between the user's units and the network's.

    It sees `(x - center) / spread` within the `extents`, and the basis features;
    `units` takes its output to the link scale.
    """

    center: np.ndarray
    spread: np.ndarray
    silent: np.ndarray  # constant columns, which reach the network as zeros
    basis: BasisFeatures
    units: Units
    extents: Extents

    @classmethod
    def learn(
        cls,
        x: np.ndarray,
        scaled: np.ndarray,
        centered: bool,
        basis: BasisFeatures,
        units: Units,
        extents: Extents,
    ) -> Scaling:
        """Standardise the columns of `x` that `scaled` marks."""
        x = extents.held(x)
        center = x.mean(0) if centered else np.zeros(x.shape[1])
        if centered:
            center += (x - center).mean(0)  # removes the rounding of a long sum of large values
        deviations = x - center
        spread = np.sqrt(np.einsum("ij,ij->j", deviations, deviations) / max(len(x) - 1, 1))
        silent = scaled & (spread <= np.finfo(float).eps * np.abs(center))
        if extents.levels_off:
            silent |= scaled & _is_rounding(x, center, spread)
            # A column that is nearly all zeros would else give its few other rows huge inputs.
            spread = np.maximum(spread, np.abs(deviations).max(0, initial=0) / _LARGEST_INPUT)
        spread = np.where(scaled & ~silent, spread, 1.0)
        return cls(np.where(scaled, center, 0.0), spread, silent, basis, units, extents)

    def inputs(self, x: np.ndarray, columns: Sequence[int] | None = None) -> np.ndarray:
        """The network's inputs from the design, or those at `positions(columns)` from some of its columns.

        Subtracting in float64 first keeps the digits of timestamps and coordinates.
        """
        some = slice(None) if columns is None else list(columns)
        x = self.extents.held(x, some)
        scaled, (expanded, which) = (x - self.center[some]) / self.spread[some], self._expanded(columns)
        return np.hstack([scaled, self.basis.of(x[:, expanded], which)]) if len(which) else scaled

    def slopes(self, x: np.ndarray, columns: Sequence[int], slopes: np.ndarray) -> np.ndarray:
        """The derivatives of `inputs(x, columns)`, given those of `x`."""
        slopes = slopes * (self.extents.held(x, list(columns)) == x)
        expanded, which = self._expanded(columns)
        of_basis = self.basis.of(x[:, expanded], which, slope=True)
        of_basis *= slopes[:, expanded].repeat(self.basis.per_column, 1)
        return np.hstack([slopes / self.spread[list(columns)], of_basis])

    def positions(self, columns: Sequence[int]) -> list[int]:
        """The inputs that follow from these design columns."""
        first = len(self.center) + self.basis.per_column * self._expanded(columns)[1]
        return [*columns, *np.add.outer(first, np.arange(self.basis.per_column)).ravel().tolist()]

    def _expanded(self, columns: Sequence[int] | None) -> tuple[np.ndarray, np.ndarray]:
        """Which of `columns` have basis features: their places among `columns`, and in `basis.columns`."""
        if columns is None:
            return self.basis.columns, np.arange(len(self.basis.columns))
        expanded, which = np.nonzero(np.equal.outer(np.array(columns, int), self.basis.columns))
        return expanded, which

    def unscale_inputs(self, net: Network, flat: np.ndarray) -> None:
        """Rewrite float64 weights in place, so that they take the design in the user's units."""
        _substitute_inputs(net, flat, 1 / self.spread, -self.center / self.spread)

    def scale_inputs(self, net: Network, flat: np.ndarray) -> None:
        _substitute_inputs(net, flat, self.spread, self.center)

    def to_user(self, net: Network, flat: np.ndarray) -> np.ndarray:
        """Weights (..., size) of the same function from the user's inputs to the user's link scale."""
        flat = flat.astype(np.float64)
        self.unscale_inputs(net, flat)
        _transform_outputs(net, flat, self.units.scale, self.units.shift)
        return flat

    def from_user(self, net: Network, flat: np.ndarray) -> np.ndarray:
        flat = flat.astype(np.float64)
        _transform_outputs(net, flat, 1 / self.units.scale, -self.units.shift / self.units.scale)
        self.scale_inputs(net, flat)
        return flat


def _is_rounding(x: np.ndarray, center: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Whether a column varies only in its last digits, or is a few of the last digits of a difference."""
    is_rounding = spread <= _ROUNDING * np.abs(center)
    for j in np.flatnonzero(spread + np.abs(center) < _ROUNDING):
        is_rounding[j] |= not (np.frexp(x[:, j])[0] * 2**16 % 1).any()
    return is_rounding


def _substitute_inputs(net: Network, flat: np.ndarray, factor: np.ndarray, shift: np.ndarray) -> None:
    """From weights for `x * factor + shift` to weights for `x`. Layers without a bias are never centred."""
    for weight, bias, columns, _ in net.design_paths(flat):
        if bias is not None:
            bias += weight @ shift[columns]
        weight *= factor[columns]


def _transform_outputs(net: Network, flat: np.ndarray, factor: np.ndarray, shift: np.ndarray) -> None:
    for block in filter(None, [net.maps[-1], net.linear_path]):
        block.of(flat)[...] *= factor[:, None]
    if net.maps[-1].bias:
        net.maps[-1].bias_of(flat)[...] += shift
