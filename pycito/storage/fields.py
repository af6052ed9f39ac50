"""Between the entries of a file and the fields of a class, with a check of each entry's type."""

from __future__ import annotations

import numbers
import types
from collections.abc import Callable, Collection, Mapping
from functools import cache
from typing import Any, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np

Entries = dict[str, Any]
Built = TypeVar("Built")
LONG = 32  # entries; a longer tuple is written once, however often it occurs

_ALIKE: dict[Any, Any] = {
    float: (float, numbers.Real),
    int: (int, numbers.Integral),
    bool: (bool, np.bool_),
    None: types.NoneType,
}


def pick(source: Any, names: str) -> Entries:
    """The attributes `names`, separated by spaces. "entry=attribute" gives one another name in the file."""
    pairs = (name.partition("=") for name in names.split())
    values = {entry: getattr(source, attribute or entry) for entry, _, attribute in pairs}
    return {entry: list(x) if type(x) is tuple and len(x) <= LONG else x for entry, x in values.items()}


def build(kind: type[Built], entries: Mapping[str, Any], names: str, /, **further: Any) -> Built:
    """The reverse of `pick`, with `further` fields. An entry that is missing takes the field's default."""
    pairs = (name.partition("=") for name in names.split())
    values = {
        attribute or entry: entries[entry] for entry, _, attribute in pairs if entry in entries
    } | further
    for name, value in values.items():
        annotation = annotations_of(kind)[name]
        if not checker(annotation)(value):
            raise ValueError(f"{name!r} cannot be a {type(value).__name__}")
        if type(value) is list and get_origin(annotation) is not list:
            values[name] = tuple(value)
    return kind(**values)


annotations_of: Callable[[Any], dict[str, Any]] = cache(get_type_hints)


@cache
def checker(annotation: Any) -> Callable[[Any], bool]:
    """A test of whether a value has this type. A list passes for a tuple."""
    origin, arguments = get_origin(annotation) or annotation, get_args(annotation)
    if origin in (Union, types.UnionType):
        choices = [checker(argument) for argument in arguments]
        return lambda value: any(fits(value) for fits in choices)
    if origin is Callable:
        return callable
    if arguments and issubclass(origin, Mapping):
        keys, entries = map(_all_fit, arguments)
        return lambda value: isinstance(value, dict) and keys(value) and entries(value.values())
    if origin is tuple and arguments and arguments[-1] is not ...:
        places = [checker(argument) for argument in arguments]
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
