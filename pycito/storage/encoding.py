"""From a tree of dicts, lists and values to a JSON document and its arrays."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from pycito.arrays.functions import name_of
from pycito.errors import StorageError
from pycito.families.loss_spec import read_loss
from pycito.families.objectives.specs import Objective
from pycito.formula.tables.levels import level_key
from pycito.storage.container import Contents
from pycito.storage.fields import LONG, Entries, pick
from pycito.storage.functions import ARGUMENT_OF_ENTRY, Absent, Slot, is_ours
from pycito.storage.objects import option_names
from pycito.storage.values import FORMS, form_of

_AS_IN_JSON = frozenset({str, int, bool, type(None)})
_CALL = "call"  # the entry that repeats the fit's arguments, whose functions need no slots of their own


class Place(NamedTuple):
    """A place in the tree: the argument that a function found there came by, and the names on the way."""

    argument: str | None = None
    labels: tuple[str, ...] = ()

    def below(self, key: Any) -> Place:
        if self.argument:
            return Place(self.argument, (*self.labels, key)) if type(key) is str else self
        return Place(_CALL) if key == _CALL else Place(ARGUMENT_OF_ENTRY.get(key), self.labels)


class Encoding:
    """The writer of one document. `as_text` gathers the foreign types whose values it wrote as text."""

    def __init__(self, types: Mapping[str, type]) -> None:
        self._names = {kind: name for name, kind in types.items()}
        self._shared: list[Any] = []
        self._arrays: dict[str, np.ndarray] = {}
        self._slots: list[Slot] = []
        self._slot_of: dict[tuple[str, int], int] = {}
        self._written: dict[int, tuple[Any, Any]] = {}  # by id, with the value, so that no id is used again
        self.as_text: set[str] = set()

    def contents(self, tree: Entries) -> Contents:
        document = self._value(tree, Place())
        slots = [slot._asdict() for slot in self._slots]
        return Contents(document | {"shared": self._shared, "functions": slots}, self._arrays)

    def _value(self, value: Any, place: Place) -> Any:
        kind = type(value)
        if kind in _AS_IN_JSON:
            return value
        if kind is float:
            return value if math.isfinite(value) else {"@float": repr(value)}
        if kind is list:
            return self._list(value, place)
        if kind is dict:
            return self._dict(value, place)
        if id(value) in self._written:
            return self._written[id(value)][1]
        if kind is tuple:
            encoded = {"@tuple": self._list(value, place)}
            return self._share(value, encoded) if len(value) > LONG else encoded
        if kind in self._names:
            return self._share(value, self._object(value, place))
        return self._other(value, place)

    def _list(self, values: list | tuple, place: Place) -> list:
        is_plain = set(map(type, values)) <= _AS_IN_JSON
        return list(values) if is_plain else [self._value(value, place) for value in values]

    def _dict(self, entries: dict, place: Place) -> Any:
        names = () if place.argument else (entries.get("name"), entries.get("entry"))
        place = Place(place.argument, (*place.labels, *(name for name in names if type(name) is str)))
        pairs = [[self._value(key, place), self._value(x, place.below(key))] for key, x in entries.items()]
        is_plain = all(type(key) is str and not key.startswith("@") for key in entries)
        return dict(pairs) if is_plain else {"@dict": pairs}

    def _object(self, value: Any, place: Place) -> Any:
        if isinstance(value, Objective):  # without any object of statsmodels
            value = replace(value, loss=read_loss(value.loss))
        kind: type = type(value)
        options = pick(value, option_names(kind))
        labels = (*place.labels, options["name"]) if type(options.get("name")) is str else place.labels
        encoded = {
            name: self._value(option, Place(place.argument or ARGUMENT_OF_ENTRY.get(name), labels))
            for name, option in options.items()
        }
        return {"@object": [self._names[kind], encoded]}

    def _other(self, value: Any, place: Place) -> Any:
        kind = type(value)
        if isinstance(value, np.ndarray) and value.dtype.kind in "biuf" and value.itemsize <= 8:
            self._written[id(value)] = value, self._array(value)
            return self._written[id(value)][1]
        if name := form_of(value):
            return self._share(value, {f"@{name}": self._list(FORMS[name].parts(value), place)})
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

    def _share(self, value: Any, encoded: Any) -> Any:
        reference = {"@shared": len(self._shared)}
        self._shared.append(encoded)
        self._written[id(value)] = value, reference
        return reference

    def _array(self, array: np.ndarray) -> Any:
        """Its order in memory is kept, as it decides how sums are rounded."""
        by_column, name = array.flags.f_contiguous and not array.flags.c_contiguous, str(len(self._arrays))
        dtype = array.dtype.newbyteorder("=")
        if dtype.kind in "iu" and array.size > LONG:
            low, high = array.min(), array.max()
            narrow = (np.iinfo(kind) for kind in (np.uint8, np.int8, np.uint16, np.int32))
            dtype = next((info.dtype for info in narrow if info.min <= low and high <= info.max), dtype)
        self._arrays[name] = np.asarray(array.T if by_column else array, dtype, order="C")
        return {"@array": [name, array.dtype.name, by_column]}

    def _function(self, function: Any, argument: str, labels: tuple[str, ...]) -> Any:
        if argument == _CALL:
            at = self._slot_of.get((labels[0], id(function)))
            return {"@absent": name_of(function)} if at is None else {"@function": at}
        at = self._slot_of.setdefault((argument, id(function)), len(self._slots))
        if at == len(self._slots):
            self._slots.append(Slot(argument, name_of(function), []))
        known = self._slots[at].labels
        known += [label for label in dict.fromkeys(labels) if label not in known]
        return {"@function": at}
