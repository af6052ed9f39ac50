"""From objects to a JSON document and its arrays."""

from __future__ import annotations

import math
from collections.abc import Mapping
from itertools import chain
from typing import Any, NamedTuple

import numpy as np

from pycito.arrays.functions import name_of
from pycito.errors import StorageError
from pycito.formula.tables.levels import level_key
from pycito.storage.annotations import checker
from pycito.storage.classes import declared_fields, fields_of
from pycito.storage.container import Contents
from pycito.storage.functions import ARGUMENT_OF_FIELD, Absent, Slot, is_ours
from pycito.storage.values import FORMS, as_patch, form_of
from pycito.training.member import Member

AS_IN_JSON = frozenset({str, int, bool, type(None)})
_LONG = 32  # entries; a longer tuple is written once, and longer whole numbers in fewer bytes
_CALL = "call"  # the field that repeats the fit's arguments, whose functions need no slots of their own


class Place(NamedTuple):
    """Where the walk is: what a function found here was passed as."""

    argument: str | None = None
    labels: tuple[str, ...] = ()


class Encoding:
    """`as_text` gathers the names of foreign types, whose values are written as text."""

    def __init__(self, classes: Mapping[str, type]) -> None:
        self._names = {kind: name for name, kind in classes.items()}
        self._objects: list[Any] = []
        self._arrays: dict[str, np.ndarray] = {}
        self._slots: list[Slot] = []
        self._slot_of: dict[tuple[str, int], int] = {}
        self._written: dict[int, tuple[Any, Any]] = {}  # by id, with the value, so that no id is used again
        self.as_text: set[str] = set()

    def contents(self, root: Any) -> Contents:
        encoded = self._value(root, Place())
        slots = [slot._asdict() for slot in self._slots]
        return Contents({"root": encoded, "objects": self._objects, "functions": slots}, self._arrays)

    def _value(self, value: Any, place: Place) -> Any:
        kind = type(value)
        if kind in AS_IN_JSON:
            return value
        if kind is float:
            return value if math.isfinite(value) else {"float": repr(value)}
        if kind is list:
            return self._list(value, place)
        if kind is dict:
            return {"dict": [self._entry(key, entry, place) for key, entry in value.items()]}
        if kind is tuple and len(value) <= _LONG:
            return {"tuple": self._list(value, place)}
        if id(value) in self._written:
            return self._written[id(value)][1]
        if kind in self._names:
            return self._shared(value, self._object(value, place))
        if kind is tuple:
            return self._shared(value, {"tuple": self._list(value, place)})
        return self._unlisted(value, place)

    def _unlisted(self, value: Any, place: Place) -> Any:
        kind = type(value)
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf" and value.itemsize <= 8:
            return self._shared(value, self._array(value))
        if name := form_of(value):
            return self._shared(
                value, {name: [self._value(part, place) for part in FORMS[name].parts(value)]}
            )
        if is_ours(value) and kind is not Absent:
            raise StorageError(f"A {kind.__name__} cannot be saved.")
        if callable(value) and place.argument:
            return self._function(value, place.argument, place.labels)
        if place.argument == "loss":
            raise StorageError(
                f"An objective has a {kind.__name__} as {place.labels[-1]!r}, which a file cannot hold. "
                "Give numbers, text or arrays as arguments, and bind other objects with functools.partial."
            )
        self.as_text.add(kind.__name__)
        return "".join(level_key(value))  # by which levels are matched

    def _entry(self, key: Any, value: Any, place: Place) -> list:
        inner = Place(place.argument, (*place.labels, key)) if type(key) is str else place
        return [self._value(key, place), self._value(value, inner)]

    def _list(self, values: list | tuple, place: Place) -> Any:
        kinds = set(map(type, values))
        if kinds <= AS_IN_JSON:
            return list(values)
        is_table = kinds == {tuple} and len(set(map(len, values))) == 1
        if is_table and set(map(type, chain.from_iterable(values))) == {float}:
            return {"records": self._array(np.array(values))}
        return [self._value(value, place) for value in values]

    def _shared(self, value: Any, encoded: Any) -> Any:
        reference = {"ref": len(self._objects)}
        self._objects.append(encoded)
        self._written[id(value)] = value, reference
        return reference

    def _object(self, value: Any, place: Place) -> Any:
        kind: type = type(value)
        fields, declared, encoded = fields_of(value), declared_fields(kind), {}
        labels = (*place.labels, *(fields[key] for key in ("name", "entry") if type(fields.get(key)) is str))
        for name, own in fields.items():
            if name not in declared or not checker(declared[name])(own):  # such a file would not load
                raise StorageError(f"{kind.__name__}.{name} cannot be saved as a {type(own).__name__}.")
            if isinstance(value, Member) and name == "completed":  # only the linear path differs
                own = {best: as_patch(value.network_weights(best), weights) for best, weights in own.items()}
            argument = place.argument or (_CALL if name == _CALL else ARGUMENT_OF_FIELD.get(name))
            encoded[name] = self._value(own, Place(argument, labels))
        return {"object": [self._names[kind], encoded]}

    def _array(self, array: np.ndarray) -> Any:
        """Its order in memory is kept, as it decides how sums are rounded."""
        by_column, name = array.flags.f_contiguous and not array.flags.c_contiguous, str(len(self._arrays))
        dtype = array.dtype.newbyteorder("=")
        if dtype.kind in "iu" and array.size > _LONG:
            low, high = array.min(), array.max()
            narrow = (np.iinfo(kind) for kind in (np.uint8, np.int8, np.uint16, np.int32))
            dtype = next((each.dtype for each in narrow if each.min <= low and high <= each.max), dtype)
        self._arrays[name] = np.asarray(array.T if by_column else array, dtype, order="C")
        return {"array": [name, array.dtype.name, by_column]}

    def _function(self, function: Any, argument: str, labels: tuple[str, ...]) -> Any:
        if argument == _CALL:
            at = self._slot_of.get((labels[0], id(function)))
            return {"absent": name_of(function)} if at is None else {"function": at}
        at = self._slot_of.setdefault((argument, id(function)), len(self._slots))
        if at == len(self._slots):
            self._slots.append(Slot(argument, name_of(function), []))
        known = self._slots[at].labels
        known += [label for label in dict.fromkeys(labels) if label not in known]
        return {"function": at}
