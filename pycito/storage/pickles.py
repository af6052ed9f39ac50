"""A fit inside a pickle. It takes the form of a file's document, so that later releases read both alike."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from pycito.fitting.fit import Fit
from pycito.fitting.plain_arguments import plain_row_options
from pycito.storage.container import Contents, check_version
from pycito.storage.documents import read_tree
from pycito.storage.encoding import Encoding, Place
from pycito.storage.objects import CHECKPOINT_TYPES
from pycito.storage.rows import Packing, with_candidates
from pycito.storage.schema.model import read_model, write_model


class _ForPickle(Encoding):
    """A writer that leaves functions and other libraries' values to pickle, so that nothing becomes text."""

    def __init__(self) -> None:
        super().__init__(CHECKPOINT_TYPES)
        self.foreign: list[Any] = []

    def _other(self, value: Any, place: Place) -> Any:
        self.foreign.append(value)  # arrays too, so that models that share one are pickled with one copy
        return {"@function": len(self.foreign) - 1}


def to_pickle(fit: Fit) -> dict[str, Any]:
    encoding, packing = _ForPickle(), Packing()

    def packed(fit: Fit) -> Fit:  # a Series of blocks or weights holds the categories of its whole table
        options = replace(fit.options, rows=plain_row_options(fit.options.rows))
        return replace(packing.named_by_rows(fit), options=options)

    contents = encoding.contents({"model": write_model(with_candidates(fit, packed))})
    return contents._asdict() | {"foreign": encoding.foreign}


def from_pickle(state: dict[str, Any]) -> Fit:
    check_version("This pickle", state["version"])
    contents = Contents(state["document"], state["arrays"], state["version"])
    return read_model(read_tree(contents, CHECKPOINT_TYPES, state["foreign"])["model"])
