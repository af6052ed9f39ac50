"""Binding each of several objectives to its columns of the response."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from pycito.checks import suggest
from pycito.errors import ArgumentError, CitoError, DataError
from pycito.families.base import Family
from pycito.families.custom import Custom
from pycito.families.heads import BoundObjective
from pycito.families.objectives.normalization import Outset, Scale
from pycito.families.objectives.specs import Objectives, annealed
from pycito.formula.response import Response
from pycito.formula.syntax.nodes import format_name

Maker = Callable[[object, Response], Family]


class Bound(NamedTuple):
    aims: tuple[BoundObjective, ...]
    factors: tuple[np.ndarray, ...]


def bind_objectives(given: Objectives, response: Response, make: Maker) -> Bound:
    _check_columns(given, response)
    families: dict[str, Family] = {}
    for name in sorted(given.each, key=lambda name: given.each[name].on is not None):
        try:
            families[name] = _family(given, name, response, families, make)
        except CitoError as error:
            raise type(error)(f"In the objective {name!r}: {error}") from error.__cause__
    targets = {name: targets_of(given, name, response, families) for name in given.each}
    owners = [name for name, own in given.each.items() if own.on is None]
    outputs = dict(zip(owners, _slices([len(families[name].link_names) for name in owners]), strict=True))
    means = dict(zip(owners, _slices([len(families[name].response_names) for name in owners]), strict=True))
    raws = _slices([families[name].n_parameters for name in given.each])
    outsets = {name: Outset(families[name], targets[name]) for name in owners if given.normalize}

    aims, factors, width = [], [], 0
    for k, (name, own) in enumerate(given.each.items()):
        family, y, owner = families[name], targets[name], own.on or name
        if not given.normalize:
            scale = Scale(np.ones_like(family.loss_unit(family.units(y, None, False, False))), 1.0)
        else:
            scale = outsets[owner].scale_of_judge(family, y) if own.on else outsets[name].scale()
        n_outputs = len(family.link_names)
        columns = _slices([y.shape[1], len(scale.factors), 2 * n_outputs * bool(own.on)], width)
        width = columns[-1].stop
        aim = BoundObjective(
            family,
            name,
            slice(outputs[owner].start, outputs[owner].start + n_outputs),
            means[owner],
            columns[0],
            raws[k],
            slice(k, k + 1),
            factors=columns[1],
            to_user=columns[2] if own.on else None,
            at_baseline=scale.at_baseline,
        )
        aims.append(aim)
        factors.append(scale.factors)
    return Bound(tuple(aims), tuple(factors))


def targets_of(given: Objectives, name: str, response: Response, families: dict[str, Family]) -> np.ndarray:
    own = given.each[name]
    y = families[name].encode(_response_of(given, name, response, families))
    return np.hstack([y, *(response.columns(column).values for column in own.extra.values())])


def _response_of(given: Objectives, name: str, response: Response, families: dict[str, Family]) -> Response:
    """A function that judges another's outputs gets that one's response, on the scale of its mean."""
    own, columns = given.each[name], response.columns(given.columns_of(name))
    if own.on is None or not own.is_function:
        return columns
    owner = families[own.on]
    observed = np.nan_to_num(owner.observed(owner.encode(columns)))  # a row may have no trials
    return Response(columns.label, owner.response_names, observed)


def _family(
    given: Objectives, name: str, response: Response, families: dict[str, Family], make: Maker
) -> Family:
    own, columns = given.each[name], _response_of(given, name, response, families)
    if own.is_function:
        return Custom(
            columns,
            own.loss,
            own.custom_parameters,
            0,
            as_cito=own.on is not None,
            extra={argument: response.columns(column).values for argument, column in own.extra.items()},
            arguments={argument: annealed(value, None) for argument, value in own.arguments.items()},
        )
    family = make(own.loss, columns)
    owner = families.get(own.on or "", family)
    if (owner.link_name, len(owner.link_names)) != (family.link_name, len(family.link_names)):
        raise ArgumentError(
            f"The loss {family.name!r} has {len(family.link_names)} output(s) with the {family.link_name} "
            f"link, and {own.on!r} has {len(owner.link_names)} with the {owner.link_name} link. Give it "
            "outputs of its own with columns=, or write it as a function."
        )
    return family


def _check_columns(given: Objectives, response: Response) -> None:
    left_side = f"cbind({', '.join(map(format_name, given.columns))})"
    for column in given.columns:
        if column not in response.names:
            raise DataError(
                f"The objectives use the column {column!r}, which the response {response.label} lacks."
                f"{suggest(column, response.names)} Give the response as {left_side}, or leave the "
                "formula's left side empty."
            )
    if unused := [column for column in response.names if column not in given.columns]:
        raise DataError(f"No objective uses {unused[0]!r} of the response. Give it a loss, or leave it out.")


def _slices(lengths: Sequence[int], start: int = 0) -> list[slice]:
    return [slice(start, start := start + length) for length in lengths]
