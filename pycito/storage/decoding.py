"""From a JSON document and its arrays to objects, of listed classes only and with checked fields."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pycito.errors import CitoError, MissingExtraError
from pycito.storage.annotations import checker
from pycito.storage.classes import assemble, declared_fields
from pycito.storage.container import Contents
from pycito.storage.functions import Absent
from pycito.storage.values import FORMS


def decode(contents: Contents, classes: Mapping[str, type], functions: Sequence[Any]) -> Any:
    """Raises any error but a CitoError if the contents are not sound."""
    decoding = _Decoding(contents.arrays, classes, functions)
    try:
        for encoded in contents.document["objects"]:  # each refers only to earlier ones
            decoding.objects.append(decoding.value(encoded))
        return decoding.value(contents.document["root"])
    except MissingExtraError:
        raise
    except CitoError as error:
        raise ValueError(str(error)) from error


class _Decoding:
    def __init__(self, arrays: dict[str, np.ndarray], classes: Mapping[str, type], functions: Sequence[Any]):
        self._arrays, self._classes, self._functions = arrays, classes, functions
        self.objects: list[Any] = []

    def value(self, encoded: Any) -> Any:
        if type(encoded) is list:
            return list(map(self.value, encoded)) if {list, dict} & set(map(type, encoded)) else encoded
        if type(encoded) is not dict:
            return encoded
        ((tag, content),) = encoded.items()
        match tag:
            case "ref":
                return self.objects[content]
            case "tuple":
                return tuple(self.value(content))
            case "float":
                return float(content)
            case "dict":
                return {self.value(key): self.value(entry) for key, entry in content}
            case "array":
                return self._array(*content)
            case "records":
                return list(map(tuple, self.value(content).tolist()))
            case "object":
                return self._object(*content)
            case "function":
                return self._functions[content]
            case "absent":
                return Absent(str(content), "...")
        return FORMS[tag].build(*self.value(content))

    def _array(self, name: str, dtype: str, by_column: bool) -> np.ndarray:
        if np.dtype(dtype).kind not in "biuf":
            raise ValueError(f"an array has the type {dtype}")
        array = self._arrays.pop(name).astype(dtype, copy=False)
        return array.T if by_column else array

    def _object(self, name: str, encoded: dict[str, Any]) -> Any:
        if name not in self._classes:
            raise ValueError(f"it holds a {name!r}, which has no place in it")
        kind = self._classes[name]
        declared, fields = declared_fields(kind), {key: self.value(own) for key, own in encoded.items()}
        for key, value in fields.items():
            if key not in declared or not checker(declared[key])(value):
                raise ValueError(f"{key!r} of a {name} cannot be a {type(value).__name__}")
        return assemble(kind, fields)
