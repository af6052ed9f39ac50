"""A family's place among the outputs, targets and parameters of a network with several objectives."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TypeVar

import numpy as np
import torch
from torch import Tensor

from pycito.families.base import Family, Units
from pycito.families.parameters import Parameters

Array = TypeVar("Array", np.ndarray, Tensor)


def _all() -> slice:
    return slice(None)


@dataclass(frozen=True, eq=False)
class Head:
    """Without a name, it is a fit's only loss and has everything."""

    family: Family
    name: str = ""
    outputs: slice = field(default_factory=_all)
    responses: slice = field(default_factory=_all)
    targets: slice = field(default_factory=_all)
    raw: slice = field(default_factory=_all)
    terms: slice = field(default_factory=_all)

    def parameters(self, parameters: dict[str, Array]) -> dict[str, Array]:
        """Its own, from those named "objective.parameter"."""
        if not self.name:
            return parameters
        split = ((name.rpartition("."), value) for name, value in parameters.items())
        return {name: value for (owner, _, name), value in split if owner == self.name}

    def qualified(self, parameters: Parameters) -> Parameters:
        if not self.name:
            return parameters
        return {f"{self.name}.{name}": value for name, value in parameters.items()}

    def units(self, units: Units) -> Units:
        return Units(
            units.shift[..., self.outputs],
            units.scale[..., self.outputs],
            units.target_shift[..., self.targets],
            units.target_scale[..., self.targets],
        )

    def weights(self, weights: Array) -> Array:
        """Its own, from weights or shares shaped (..., 1 or term)."""
        return weights if weights.shape[-1] == 1 else weights[..., self.terms]


@dataclass(frozen=True, eq=False, kw_only=True)
class BoundObjective(Head):
    """One objective. Constant columns after its targets let the same code serve both kinds of units.

    Attributes
    ----------
    factors
        The columns by which its terms are normalised.
    to_user
        If it judges another's outputs, the columns of their scales and then their shifts. Its family
        always works in the user's units.
    at_baseline
        Its normalised loss for the intercept-only fit.
    """

    factors: slice
    to_user: slice | None
    at_baseline: float

    def units(self, units: Units) -> Units:
        own = super().units(units)
        if self.to_user is None:
            return own
        return Units(0 * own.shift, np.ones_like(own.scale), own.target_shift, own.target_scale)

    def eta(self, eta: Tensor, y: Tensor) -> Tensor:
        if self.to_user is None:
            return eta[..., self.outputs]
        scale, shift = y[..., self.to_user].chunk(2, -1)
        return torch.addcmul(shift, eta[..., self.outputs], scale)

    def rows(self, y: Tensor, share: Tensor, normalized: bool = True) -> tuple[Tensor, Tensor]:
        """The targets and shares that its family takes."""
        own, share = y[..., self.targets], self.weights(share)
        if self.family.wants_weights:
            real = (share > 0).to(share.dtype)
            count = real.sum(1, keepdim=True).clamp(min=1)
            own, share = torch.cat([own, (share * count).expand(len(own), -1, -1)], -1), real / count
        return own, share * y[..., self.factors] if normalized else share
