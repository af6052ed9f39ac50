"""Whether a value is of the type that its field declares."""

from __future__ import annotations

import numbers
import types
from collections.abc import Callable, Collection, Mapping
from functools import cache
from typing import Any, Union, get_args, get_origin

import numpy as np

_ALIKE: dict[Any, Any] = {
    float: (float, numbers.Real),
    int: (int, numbers.Integral),
    bool: (bool, np.bool_),
    None: types.NoneType,
}


@cache
def checker(annotation: Any) -> Callable[[Any], bool]:
    origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if origin in (Union, types.UnionType):
        choices = [checker(each) for each in arguments]
        return lambda value: any(fits(value) for fits in choices)
    if origin is Callable:
        return callable
    if arguments and issubclass(origin, Mapping):
        keys, entries = map(_all_fit, arguments)
        return lambda value: isinstance(value, dict) and keys(value) and entries(value.values())
    if origin is tuple and arguments and arguments[-1] is not ...:
        places = [checker(each) for each in arguments]
        return lambda value: (
            isinstance(value, tuple | list)
            and len(value) == len(places)
            and all(fits(entry) for fits, entry in zip(places, value, strict=True))
        )
    if arguments and issubclass(origin, Collection):
        entries = _all_fit(arguments[0])
        return lambda value: isinstance(value, tuple | list | frozenset) and entries(value)
    if origin is Any or getattr(origin, "_is_protocol", False):
        return lambda _: True
    kind = _ALIKE.get(origin, origin)
    return lambda value: isinstance(value, kind)


def _all_fit(annotation: Any) -> Callable[[Any], bool]:
    fits = checker(annotation)
    if annotation in (float, int, str):  # of which there may be millions
        return lambda values: set(map(type, values)) <= {annotation} or all(map(fits, values))
    return lambda values: all(map(fits, values))
