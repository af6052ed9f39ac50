"""Running a function that is written for one network on each member of a stack."""

import math
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, cast

import numpy as np
import torch
from torch import Tensor

from pycito.errors import ArgumentError, CitoError
from pycito.families import gradients
from pycito.families.base import Family
from pycito.families.numerics import per_term
from pycito.families.parameters import Parameters, of_members

_VMAP_FILTER = ("ignore", re.compile("There is a performance drop because"), UserWarning, None, 0)
_VMAP_FROM_MEMBERS = 3


class FunctionLoss(Family):
    """A loss that calls a function. `Custom` finds out these attributes by trying it."""

    runs_user_code = costly = True

    function: Callable[..., Any]
    arguments: dict[str, Any]  # fixed ones
    passed: tuple[str, ...]  # the trainable parameters that it names
    extra: tuple[str, ...]  # further columns of the targets that it takes by name
    dtype: torch.dtype | None  # the only one that it works in
    per_row: bool  # whether it returns a value for each row
    n_factors: int  # columns of the targets that undo the standardising

    def _call(self, pred: Tensor, y: Tensor, values: Parameters) -> Any:
        n_outputs = len(self.link_names)
        values = values | {name: y[:, k : k + 1].clone() for k, name in enumerate(self.extra, n_outputs)}
        if self.wants_weights:
            given = y[:, n_outputs + len(self.extra) :]
            values["weights"] = given.clone() if given.shape[1] else torch.ones_like(y[:, :1])
        # Copies, because the function may work in place or call view().
        pred, true = (x.clone(memory_format=torch.contiguous_format) for x in (pred, y[:, :n_outputs]))
        return self.function(pred, true, **values, **self.arguments)

    def _terms_of_member(self, pred: Tensor, y: Tensor, values: Parameters) -> Tensor:
        result = self._call(pred, y, values)
        if not self.per_row:
            return (result.mean() if result.ndim else result).expand(len(pred), 1)
        return result if result.ndim == 2 else result.reshape(len(pred), -1)

    def _terms_or_nan(self, pred: Tensor, y: Tensor, values: Parameters) -> Tensor:
        try:
            return self._terms_of_member(pred, y, values)
        except Exception as error:
            # Argument checks, such as those of torch.distributions, refuse a member that has diverged.
            refused = isinstance(error, ValueError | torch.linalg.LinAlgError)
            if refused or not all(x.isfinite().all() for x in (pred, y, *values.values())):
                return (pred[:, :1] * math.nan).expand(-1, self.n_terms)
            raise self._failure(error, len(pred)) from error

    def nll(self, eta: Tensor, y: Tensor, parameters: Parameters) -> Tensor:
        if not self.n_factors:
            return self._user_nll(eta, y, parameters)
        n = eta.shape[-1]
        true, scale, weight, rest = y.tensor_split([n, 2 * n, 2 * n + 1], -1)
        return self._user_nll(eta * scale.clone(), torch.cat([true, rest], -1), parameters) * weight.clone()

    def _user_nll(self, eta: Tensor, y: Tensor, parameters: Parameters) -> Tensor:
        dtype, n_members = self.dtype or eta.dtype, len(eta)
        pred, y = eta.to(dtype), y.to(dtype)
        values = {name: parameters[name].to(dtype) for name in self.passed}
        if n_members == 1:
            values = {name: value.squeeze(0) for name, value in values.items()}
            return self._terms_or_nan(pred.squeeze(0), y[0], values).unsqueeze(0).to(eta.dtype)
        y = y.expand(n_members, -1, -1)
        values = {name: value.expand(n_members, *value.shape[1:]) for name, value in values.items()}
        if n_members >= _VMAP_FROM_MEMBERS:
            # What vmap cannot run, such as a branch on the data, is left to the loop.
            with suppress(Exception), _without_vmap_warning():
                return torch.func.vmap(self._terms_of_member)(pred, y, values).to(eta.dtype)
        terms = [
            self._terms_or_nan(outputs, y[k], {name: value[k] for name, value in values.items()})
            for k, outputs in enumerate(pred.unbind())
        ]
        return torch.stack(terms).to(eta.dtype)

    def row_losses(self, eta: Tensor, y: Tensor, parameters: Parameters) -> Tensor:
        if not self.per_row:
            raise ArgumentError(
                f"The loss {self.name!r} returns one number for a whole batch, so rows have no loss of their "
                "own. Have it return a value per row."
            )
        return super().row_losses(eta, y, parameters)

    def loss(self, eta: Tensor, y: Tensor, share: Tensor, parameters: Parameters) -> Tensor:
        """Members with equally many real rows go together, so that the function never sees padding."""
        if width := _common_width(share):
            return super().loss(eta[:, :width], y[:, :width], share[:, :width], parameters)
        real = share.any(-1).expand(len(eta), -1)
        counts, losses = real.sum(1), eta.new_zeros(len(eta))
        for count in counts[counts > 0].unique().tolist():
            members = counts == count
            rows = real & members.unsqueeze(1)
            batch = [x.expand(len(eta), -1, -1)[rows].unflatten(0, (-1, count)) for x in (eta, y, share)]
            loss = super().loss(batch[0], batch[1], batch[2], of_members(parameters, members))
            losses = losses.index_put((members,), loss)
        return losses

    def backward(
        self, eta: Tensor, y: Tensor, share: Tensor, raw: Tensor, out: Tensor, out_raw: Tensor
    ) -> Tensor:
        """At a few rows a step, each operation that autograd records counts, so the sum stays out of it."""
        width = _common_width(share)
        if not width:
            loss = gradients.by_autograd(self, eta, y, share, raw, out, out_raw)
        else:
            shares = per_term(share[:, :width], self.n_terms)
            with torch.inference_mode(False), torch.enable_grad():
                leaves = [x.clone().requires_grad_() for x in (eta[:, :width], raw) if x.numel()]
                terms = self.nll(leaves[0], y[:, :width], self.parameters(leaves[-1]))
                known = terms.requires_grad and torch.autograd.grad(
                    terms, leaves, shares.expand_as(terms), materialize_grads=True
                )
            out.zero_()
            out_raw.zero_()
            for target, gradient in zip((out[:, :width], out_raw), known or (), strict=False):
                target.copy_(gradient)
            loss = (terms.detach() * shares).sum((1, 2))
        return loss / y[:, 0, eta.shape[-1] + self.n_factors - 1] if self.n_factors else loss

    def _failure(self, error: Exception, n_rows: int) -> CitoError:
        if isinstance(error, CitoError):
            return error
        keywords = [
            *self.passed,
            *self.extra,
            *self.arguments,
            *(["weights"] if self.wants_weights else []),
        ]
        return ArgumentError(
            f"The loss {self.name!r} failed with {type(error).__name__}: {error}\nIt was called as "
            f"loss({', '.join(['pred', 'true', *(f'{name}=...' for name in keywords)])}) with torch tensors "
            f"shaped ({n_rows}, {len(self.link_names)}). Further trainable arguments go in custom_parameters."
        )


def _common_width(share: Tensor) -> int:
    """The number of real rows if all members are padded alike, at the end, as is usual; else 0."""
    real = np.logical_or.reduce(share.cpu().numpy(), -1)
    width = int(np.count_nonzero(real)) // len(real)
    return width if real[:, :width].all() and not real[:, width:].any() else 0


@contextmanager
def _without_vmap_warning() -> Iterator[None]:
    """vmap loops over what it cannot batch, as we would, and its warning gives the user nothing to act on.

    Each thread adds and removes one entry: `catch_warnings` would restore another's stale list.
    """
    filters = cast(list[object], warnings.filters)
    filters.insert(0, _VMAP_FILTER)
    try:
        yield
    finally:
        with suppress(ValueError):  # the loss has reset the filters
            filters.remove(_VMAP_FILTER)
