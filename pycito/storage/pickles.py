"""A fit inside a pickle. It takes the form of a file's document, so that the same migrations serve both."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from pycito.fitting.fit import Fit
from pycito.fitting.plain_arguments import plain_row_options
from pycito.storage import migrations
from pycito.storage.classes import CHECKPOINT_CLASSES
from pycito.storage.container import Contents
from pycito.storage.decoding import decode
from pycito.storage.encoding import Encoding, Place
from pycito.storage.rows import Packing, with_candidates
from pycito.storage.values import Patched


class _ForPickle(Encoding):
    """Leaves to pickle, in `foreign`, all that cannot hold a listed class. So nothing becomes text."""

    def __init__(self) -> None:
        super().__init__(CHECKPOINT_CLASSES)
        self.foreign: list[Any] = []
        self._tunings: set[int] = set()

    def _object(self, value: Any, place: Place) -> Any:
        if isinstance(value, Fit):
            self._tunings.add(id(value.tuning))
        return super()._object(value, place)

    def _unlisted(self, value: Any, place: Place) -> Any:
        is_array = type(value) is np.ndarray and value.dtype.kind in "biufO"
        if is_array or type(value) is Patched or id(value) in self._tunings:
            return super()._unlisted(value, place)
        self.foreign.append(value)
        return {"function": len(self.foreign) - 1}

    def _array(self, array: np.ndarray) -> Any:
        """The array itself, so that models that share it are pickled with one copy."""
        name = str(len(self._arrays))
        self._arrays[name] = array
        return {"array": [name, array.dtype.name, False]}


def to_pickle(fit: Fit) -> dict[str, Any]:
    encoding = _ForPickle()
    packing = Packing()

    def packed(own: Fit) -> Fit:  # a Series of blocks or weights holds the categories of its whole table
        options = replace(own.options, rows=plain_row_options(own.options.rows))
        return replace(packing.named_by_rows(own), options=options)

    contents = encoding.contents(with_candidates(fit, packed))
    return {"version": migrations.current_version(), **contents._asdict(), "foreign": encoding.foreign}


def from_pickle(state: dict[str, Any]) -> Fit:
    migrations.check_known("This pickle", state["version"])
    migrations.upgrade(state["document"], state["arrays"], state["version"])
    return decode(Contents(state["document"], state["arrays"]), CHECKPOINT_CLASSES, state["foreign"])
