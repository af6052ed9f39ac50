"""The default of `Family.backward`: from a family's `slopes` where it has them, and else by autograd."""

from typing import TYPE_CHECKING

import torch
from torch import Tensor

from pycito.families.numerics import per_term, precise

if TYPE_CHECKING:
    from pycito.families.base import Family


def by_slopes(family: "Family", *tensors: Tensor) -> None:
    """`tensors` are the arguments of `Family.backward`."""
    eta, y, share, raw, out, out_raw = tensors
    if family.needs_float64:
        eta, y, share, raw = map(precise, (eta, y, share, raw))
    values, chains = [], []
    if family.estimated:
        for parameter, part in zip(family.estimated, _by_parameter(raw, len(family.estimated)), strict=True):
            value, chain = parameter.transform_for(family.as_cito).value_and_slope(part)
            values.append(value)
            chains.append(chain)
    slopes = family.slopes(eta, y, *values)
    if slopes is None:
        by_autograd(family, *tensors)
        return
    share = per_term(share, family.n_terms)
    torch.mul(slopes[0], share, out=out)
    if chains:
        for slope, chain, part in zip(slopes[1:], chains, _by_parameter(out_raw, len(chains)), strict=True):
            torch.mul((slope * share).sum(1, keepdim=True), chain, out=part)


def by_autograd(family: "Family", *tensors: Tensor) -> Tensor:
    """Also returns each member's loss."""
    with torch.inference_mode(False), torch.enable_grad():
        # Autograd cannot keep tensors that were made in inference mode, but it can keep their copies.
        eta, y, share, raw = (x.clone() if x.is_inference() else x.detach() for x in tensors[:4])
        inputs = eta.requires_grad_(), raw.requires_grad_()
        losses = family.loss(eta, y, share, family.parameters(raw))
        found = losses.requires_grad and torch.autograd.grad(losses.sum(), inputs, materialize_grads=True)
    for out, gradient in zip(tensors[4:], found or (torch.zeros(()),) * 2, strict=True):
        out.copy_(gradient)
    return losses.detach()


def _by_parameter(raw: Tensor, count: int) -> tuple[Tensor, ...]:
    return (raw.unsqueeze(1),) if count == 1 else raw.unsqueeze(1).chunk(count, -1)
