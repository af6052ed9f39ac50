"""What training, prediction, simulation and intervals need to know about a loss.

Members come first in every shape. `eta` is the network's output on the link scale, offset included, shaped
(member, row, output); `y` is the encoded response, (member or 1, row, target). Methods work in the dtype
and on the device of `eta`, and hold for the user's units and for standardised units alike.
"""

from __future__ import annotations

from collections.abc import Hashable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from pycito.formula.response import Response

Parameters = dict[str, Tensor]
"""Loss parameters under their statistical names, each with a leading member axis."""


@dataclass(frozen=True, eq=False)
class Units:
    """From standardised to the user's units: `eta * scale + shift`, and likewise for the targets."""

    shift: np.ndarray  # (output,)
    scale: np.ndarray
    target_shift: np.ndarray  # (target,)
    target_scale: np.ndarray


@dataclass(frozen=True, eq=False)
class Baseline:
    """The intercept-only fit, in the user's units."""

    intercept: np.ndarray  # (output,), finite
    parameters: Parameters  # of one member
    loss: float


class Family:
    """A loss, bound to the response of one fit. It is never changed afterwards, and it pickles."""

    name: str
    link_names: tuple[str, ...]  # one per network output
    response_names: tuple[str, ...]  # one per column of `mean`
    classes: tuple[Hashable, ...] | None = None
    n_parameters: int = 0  # the length of a member's raw vector of loss parameters

    def encode(self, response: Response) -> np.ndarray:
        """The targets, float64 and shaped (row, target). Refuses values that do not fit the loss."""
        raise NotImplementedError

    def units(self, y: np.ndarray, offset: np.ndarray | None, standardize: bool, center: bool) -> Units:
        """The scaling of a location loss; the identity for any other, or without `standardize`."""
        raise NotImplementedError

    def baseline(self, y: np.ndarray, weights: np.ndarray | None, offset: np.ndarray | None) -> Baseline:
        raise NotImplementedError

    def initial_raw(self, baseline: Baseline, units: Units, rng: np.random.Generator) -> np.ndarray:
        """One member's raw loss parameters before training."""
        raise NotImplementedError

    def parameters(self, raw: Tensor, units: Units | None = None) -> Parameters:
        """What raw vectors (member, n_parameters) stand for: standardised, or with `units` the user's."""
        raise NotImplementedError

    def raw_from(self, given: dict[str, np.ndarray], raw: np.ndarray, units: Units) -> np.ndarray:
        """One member's `raw`, with the parameters in `given` (the user's units) put in."""
        raise NotImplementedError

    def nll(self, eta: Tensor, y: Tensor, parameters: Parameters) -> Tensor:
        """The unreduced loss, shaped (member, row, term). A row's loss is the mean of its terms."""
        raise NotImplementedError

    def loss(self, eta: Tensor, y: Tensor, share: Tensor, parameters: Parameters) -> Tensor:
        """Each member's loss on a batch, shaped (member,).

        `share` is each row's part of the batch's mean, (member, row, 1 or term): its weight over the number
        of rows, and 0 for padding.
        """
        return (self.nll(eta, y, parameters) * share).mean(-1).sum(-1)

    def backward(self, eta: Tensor, y: Tensor, share: Tensor, raw: Tensor, out: Tensor, out_raw: Tensor) -> None:
        """Write the gradients of `loss`: by `eta` into `out`, and by `raw` into `out_raw`."""
        raise NotImplementedError

    def link_scale(self, eta: Tensor) -> Tensor:
        """What `predict(type="link")` shows."""
        return eta

    def mean(self, eta: Tensor, parameters: Parameters) -> Tensor:
        """What `predict(type="response")` shows, shaped (member, row, response). Twice differentiable."""
        raise NotImplementedError
