"""A family's place among the outputs, targets and parameters of a network with several objectives."""

from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from pycito.families.base import Family, Units
from pycito.families.parameters import Parameters

Array = TypeVar("Array", np.ndarray, Tensor)


@dataclass(frozen=True, eq=False)
class Head:
    """One loss, and the columns that belong to it. A fit's only loss has all of them, and no name."""

    family: Family
    name: str
    outputs: slice
    responses: slice
    targets: slice
    raw: slice
    terms: slice

    def parameters(self, parameters: dict[str, Array]) -> dict[str, Array]:
        """Its part of those named "objective.parameter"."""
        if not self.name:
            return parameters
        split = ((name.rpartition("."), value) for name, value in parameters.items())
        return {name: value for (owner, _, name), value in split if owner == self.name}

    def qualified(self, parameters: Parameters) -> Parameters:
        """The reverse of `parameters`."""
        return {f"{self.name}.{name}" if self.name else name: value for name, value in parameters.items()}

    def weights(self, weights: Array) -> Array:
        """Its part of weights or shares shaped (..., 1 or term)."""
        return weights if weights.shape[-1] == 1 else weights[..., self.terms]


@dataclass(frozen=True, eq=False, kw_only=True)
class BoundObjective(Head):
    """One of several objectives. Constant columns after its targets let one code serve both kinds of units.

    One that is `on` another's outputs always works in the user's units.
    """

    factors: slice  # the columns by which its terms are normalised
    to_user: slice | None  # with `on`, the columns of those outputs' scales and then their shifts
    at_baseline: float  # its normalised loss for the intercept-only fit

    def units(self, units: Units) -> Units:
        outputs = units.shift[..., self.outputs], units.scale[..., self.outputs]
        part = Units(*outputs, units.target_shift[..., self.targets], units.target_scale[..., self.targets])
        return replace(part, shift=0 * part.shift, scale=np.ones_like(part.scale)) if self.to_user else part

    def eta(self, eta: Tensor, y: Tensor) -> Tensor:
        if self.to_user is None:
            return eta[..., self.outputs]
        scale, shift = y[..., self.to_user].chunk(2, -1)
        return torch.addcmul(shift, eta[..., self.outputs], scale)

    def select(self, eta: Tensor, y: Any, parameters: Parameters) -> tuple[Tensor, Any, Parameters]:
        """The outputs, targets (or None) and parameters that its family takes."""
        return self.eta(eta, y), None if y is None else y[..., self.targets], self.parameters(parameters)

    def rows(self, y: Tensor, share: Tensor, normalized: bool = True) -> tuple[Tensor, Tensor]:
        """The targets and shares that its family takes."""
        targets, share = y[..., self.targets], self.weights(share)
        if self.family.wants_weights:
            real = (share > 0).to(share.dtype)
            count = real.sum(1, keepdim=True).clamp(min=1)
            targets, share = torch.cat([targets, (share * count).expand(len(y), -1, -1)], -1), real / count
        return targets, share * y[..., self.factors] if normalized else share

    def loss(self, eta: Tensor, y: Tensor, share: Tensor, parameters: Parameters, normalized: bool) -> Tensor:
        targets, share = self.rows(y, share, normalized)
        return self.family.loss(self.eta(eta, y), targets, share, self.parameters(parameters))
