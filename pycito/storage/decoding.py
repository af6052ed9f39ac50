"""From a JSON document and its arrays to a tree of dicts, lists and values. Only listed types are built."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from pycito.storage.container import Contents
from pycito.storage.fields import Entries, build
from pycito.storage.functions import Absent
from pycito.storage.objects import option_names
from pycito.storage.values import FORMS


class Decoding:
    """The reader of one document."""

    def __init__(self, contents: Contents, types: Mapping[str, type], functions: Sequence[Any]) -> None:
        self.document, self._arrays = contents.document, contents.arrays
        self.types, self._functions = types, functions
        self.shared: list[Any] = []
        self._read: dict[str, np.ndarray] = {}

    def tree(self) -> Entries:
        for encoded in self.document["shared"]:  # each refers only to earlier ones
            self.shared.append(self.value(encoded))
        return {key: self.value(entry) for key, entry in self.document.items() if key != "shared"}

    def value(self, encoded: Any) -> Any:
        if type(encoded) is list:
            return list(map(self.value, encoded)) if {list, dict} & set(map(type, encoded)) else encoded
        return self.from_dict(encoded) if type(encoded) is dict else encoded

    def from_dict(self, encoded: Entries) -> Any:
        tag = next(iter(encoded), "")
        if tag.startswith("@"):
            return self.tagged(tag[1:], encoded[tag])
        return {key: self.value(entry) for key, entry in encoded.items()}

    def tagged(self, tag: str, content: Any) -> Any:
        match tag:
            case "shared":
                return self.shared[content]
            case "tuple":
                return tuple(self.value(content))
            case "float":
                return float(content)
            case "dict":
                return {self.value(key): self.value(entry) for key, entry in content}
            case "array":
                return self._array(*content)
            case "object":
                return self.object(content[0], {key: self.value(x) for key, x in content[1].items()})
            case "function":
                return self._functions[content]
            case "absent":
                return Absent(str(content), "...")
        return FORMS[tag].build(*self.value(content))

    def object(self, name: str, options: Entries) -> Any:
        if name not in self.types:
            raise ValueError(f"it holds a {name!r}, which has no place in it")
        if name == "mapped store" and np.dtype(options["dtype"]).kind not in "biuf":
            raise ValueError("a memory map holds no numbers")
        return build(self.types[name], options, option_names(self.types[name]))

    def _array(self, name: str, dtype: str, by_column: bool) -> np.ndarray:
        if np.dtype(dtype).kind not in "biuf":
            raise ValueError(f"an array has the type {dtype}")
        if name not in self._read:
            array = self._arrays.pop(name).astype(dtype, copy=False)
            self._read[name] = array.T if by_column else array
        return self._read[name]
