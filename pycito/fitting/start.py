"""The `start` argument: initial values in the user's units, named as `coef()` names them."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch

from pycito.checks import suggest
from pycito.errors import ArgumentError, ArgumentTypeError
from pycito.families import Family
from pycito.nets.basis import FEWEST, KNOTS, MOST, NO_BASIS, BasisFeatures
from pycito.nets.network import Network
from pycito.nets.scaling import Scaling

_GROUPS = ("net_parameters", "loss_parameters")
_BASIS_ENTRIES = ("waves.columns", "waves.knots")


def flatten_start(start: Any) -> dict[str, Any]:
    """The entries by name, whether or not they come in the two groups of `coef()`."""
    groups = [start.get(group) or {} for group in _GROUPS] if isinstance(start, Mapping) else [start]
    if not all(isinstance(group, Mapping) for group in groups):
        raise ArgumentTypeError("start must be a dict like the one that model.coef() returns.")
    return {name: value for group in (start, *groups) for name, value in group.items() if name not in _GROUPS}


def started_basis(given: dict[str, Any], n_columns: int) -> BasisFeatures | None:
    """The basis features that the given weights were trained with. None if `start` leaves them open."""
    if not given.keys() & _BASIS_ENTRIES:
        return NO_BASIS if "l_1.weight" in given else None
    if missing := [name for name in _BASIS_ENTRIES if name not in given]:
        raise ArgumentError(f"start lacks {missing[0]!r}. Give all waves.* entries of coef(), or none.")
    count = np.shape(given["waves.columns"])[-1:]
    shapes = dict(zip(_BASIS_ENTRIES, (count or (1,), (*count, KNOTS)), strict=True))
    columns, knots = (_entry(name, given[name], shapes)[0] for name in _BASIS_ENTRIES)
    if not (np.isin(columns, range(n_columns)).all() and (np.ptp(knots, -1) > 0).all()):
        raise ArgumentError(
            "The basis features in start do not fit this formula. Take them from a model with the same one."
        )
    per_column = np.shape(given["waves.weight"])[-1:] or (0,)
    return BasisFeatures(
        columns.astype(int), np.sort(knots), int(np.clip(per_column[0] // max(len(columns), 1), FEWEST, MOST))
    )


def basis_entries(basis: BasisFeatures) -> dict[str, np.ndarray]:
    """What `coef()` lists so that `started_basis` can rebuild them."""
    values = basis.columns, basis.knots
    return dict(zip(_BASIS_ENTRIES, values, strict=True)) if basis.size else {}


@dataclass(frozen=True, eq=False)
class Start:
    """The checked initial values. Each array has a leading axis of one entry, or of one per member."""

    weights: dict[str, np.ndarray]
    loss_parameters: dict[str, np.ndarray]
    members: int

    @classmethod
    def read(cls, given: dict[str, Any], net: Network, family: Family) -> Start:
        weights = {name: view.shape for name, view in net.named(np.broadcast_to(0.0, net.size)).items()}
        raw = torch.zeros(1, family.n_parameters, dtype=torch.float64, device="cpu")
        parameters = {name: tuple(value.shape[1:]) for name, value in family.parameters(raw).items()}
        names = [name for name in given if not (net.n_basis and name in _BASIS_ENTRIES)]
        arrays = {name: _entry(name, given[name], weights | parameters) for name in names}
        counts = {len(array) for array in arrays.values()} - {1}
        if len(counts) > 1:
            raise ArgumentError(f"The entries of start have different numbers of members: {sorted(counts)}.")
        return cls(
            {name: array for name, array in arrays.items() if name in weights},
            {name: array for name, array in arrays.items() if name not in weights},
            max(counts, default=1),
        )

    def put_into(
        self, flat: np.ndarray, member: int, net: Network, family: Family, scaling: Scaling
    ) -> np.ndarray:
        if self.weights:
            flat = scaling.to_user(net, flat)
            views = net.named(flat)
            for name, array in self.weights.items():
                views[name][...] = array[member % len(array)]
            flat = scaling.from_user(net, flat)
        if self.loss_parameters:
            given = {name: array[member % len(array)] for name, array in self.loss_parameters.items()}
            flat[net.loss_parameters] = family.raw_from(given, flat[net.loss_parameters], scaling.units)
        return flat


def _entry(name: str, value: Any, shapes: dict[str, tuple[int, ...]]) -> np.ndarray:
    if name not in shapes:
        raise ArgumentError(
            f"start names {name!r}, which this model lacks.{suggest(name, shapes)} "
            f"It has: {', '.join(shapes)}."
        )
    shape = shapes[name]
    try:
        array = np.array(value.detach().cpu().numpy() if isinstance(value, torch.Tensor) else value, float)
    except (TypeError, ValueError):
        raise ArgumentTypeError(f"start[{name!r}] must be an array of numbers shaped {shape}.") from None
    if not np.isfinite(array).all():
        raise ArgumentError(f"start[{name!r}] has missing or infinite values. Give finite numbers.")
    if array.ndim == 0 or array.shape == shape:
        return np.broadcast_to(array, (1, *shape))
    if array.shape[1:] != shape or not len(array):
        raise ArgumentError(
            f"start[{name!r}] is shaped {array.shape}, but this model needs {shape}, with or without "
            "a leading member axis. Weights are (outputs, inputs), and hidden must be that of their network."
        )
    return array
