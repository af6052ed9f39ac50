"""Binding each of several objectives to its columns of the response."""

from collections.abc import Callable, Sequence

import numpy as np

from pycito.checks import suggest
from pycito.errors import ArgumentError, CitoError, DataError
from pycito.families.base import Family
from pycito.families.custom import Custom
from pycito.families.heads import BoundObjective
from pycito.families.objectives.normalization import InterceptFit
from pycito.families.objectives.specs import Objectives, annealed
from pycito.formula.response import Response
from pycito.formula.syntax.nodes import format_name

Maker = Callable[[object, Response], Family]


@np.errstate(over="ignore", invalid="ignore")  # the gradients of a user's function can have any size
def bind_objectives(
    given: Objectives, response: Response, make: Maker
) -> tuple[tuple[BoundObjective, ...], tuple[np.ndarray, ...]]:
    """The objectives, and the factors that normalise each."""
    _check_columns(given, response)
    families: dict[str, Family] = {}
    for name in sorted(given.each, key=lambda name: given.each[name].on is not None):
        try:
            families[name] = _family(given, name, response, families, make)
        except CitoError as error:
            raise type(error)(f"In the objective {name!r}: {error}") from error.__cause__
    targets = {name: targets_of(given, name, response, families) for name in given.each}
    owners = [name for name, spec in given.each.items() if spec.on is None]
    outputs = dict(zip(owners, _slices([len(families[name].link_names) for name in owners]), strict=True))
    means = dict(zip(owners, _slices([len(families[name].response_names) for name in owners]), strict=True))
    raws = _slices([families[name].n_parameters for name in given.each])
    fits = {name: InterceptFit(families[name], targets[name]) for name in owners if given.normalize}

    objectives, all_factors, width = [], [], 0
    for k, (name, spec) in enumerate(given.each.items()):
        family, y, owner = families[name], targets[name], spec.on or name
        if given.normalize:
            factors, loss = fits[owner].scale_on(family, y) if spec.on else fits[name].scale()
        else:
            factors, loss = np.ones_like(family.loss_unit(family.units(y, None, False, False))), 1.0
        n_outputs, first = len(family.link_names), outputs[owner].start
        columns, scaling, rest = _slices([y.shape[1], len(factors), 2 * n_outputs if spec.on else 0], width)
        width, to_user = rest.stop, rest if spec.on else None
        places = slice(first, first + n_outputs), means[owner], columns, raws[k], slice(k, k + 1)
        bound = BoundObjective(family, name, *places, factors=scaling, to_user=to_user, at_baseline=loss)
        objectives.append(bound)
        all_factors.append(factors)
    return tuple(objectives), tuple(all_factors)


def targets_of(given: Objectives, name: str, response: Response, families: dict[str, Family]) -> np.ndarray:
    spec = given.each[name]
    y = families[name].encode(_response_of(given, name, response, families))
    return np.hstack([y, *(response.columns(column).values for column in spec.extra.values())])


def _response_of(given: Objectives, name: str, response: Response, families: dict[str, Family]) -> Response:
    """A function that is `on` another objective gets that one's response, on the scale of its mean."""
    spec, columns = given.each[name], response.columns(given.columns_of(name))
    if spec.on is None or not spec.is_function:
        return columns
    owner = families[spec.on]
    observed = np.nan_to_num(owner.observed(owner.encode(columns)))  # a row may have no trials
    return Response(columns.label, owner.response_names, observed)


def _family(
    given: Objectives, name: str, response: Response, families: dict[str, Family], make: Maker
) -> Family:
    spec, columns = given.each[name], _response_of(given, name, response, families)
    if spec.is_function:
        return Custom(
            columns,
            spec.loss,
            spec.custom_parameters,
            0,
            as_cito=spec.on is not None,
            extra={argument: response.columns(column).values for argument, column in spec.extra.items()},
            arguments={argument: annealed(value, None) for argument, value in spec.arguments.items()},
        )
    family = make(spec.loss, columns)
    owner = families.get(spec.on or "", family)
    if (owner.link_name, len(owner.link_names)) != (family.link_name, len(family.link_names)):
        raise ArgumentError(
            f"The loss {family.name!r} has {len(family.link_names)} output(s) with the {family.link_name} "
            f"link, and {spec.on!r} has {len(owner.link_names)} with the {owner.link_name} link. Give it "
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
