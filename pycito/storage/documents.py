"""Writing a record to a file, and reading it back."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from torch import nn

from pycito.errors import ArgumentError, StorageError
from pycito.fitting.fit import Fit
from pycito.nets.vision.backbone import Backbone, tensors_of
from pycito.storage.classes import CHECKPOINT_CLASSES, CLASSES
from pycito.storage.container import as_damage, read_file, write_file
from pycito.storage.decoding import decode
from pycito.storage.encoding import Encoding
from pycito.storage.functions import Slot, fill_slots
from pycito.storage.records import Run, SavedModel, Snapshot

Record = TypeVar("Record", SavedModel, Snapshot, Run)


class Passed(NamedTuple):
    """The functions of a call by argument, the arguments that it cannot do without, and how it begins."""

    functions: Mapping[str, Any]
    needed: Sequence[str]
    call: str


def _classes(kind: type) -> dict[str, type]:
    return CLASSES if kind is SavedModel else CHECKPOINT_CLASSES


def write_record(path: Path, record: SavedModel | Snapshot | Run) -> set[str]:
    """Returns the names of the types whose values had to be written as text."""
    encoding = Encoding(_classes(type(record)))
    contents = encoding.contents(record)
    contents.document["kind"] = _KINDS[type(record)]
    write_file(path, contents)
    return encoding.as_text


def read_record(path: Path, kind: type[Record], passed: Passed) -> Record:
    contents = read_file(path)
    with as_damage(path):
        if (found := contents.document["kind"]) != _KINDS[kind]:
            raise StorageError(
                f"{str(path)!r} holds a {str(found)[:20]}, not a {_KINDS[kind]}. "
                "To open a checkpoint, name its folder."
            )
        slots = [Slot(**slot) for slot in contents.document["functions"]]
        record = decode(contents, _classes(kind), fill_slots(slots, *passed))
        if not isinstance(record, kind):
            raise ValueError(f"it holds no {found}")
        if not isinstance(record, Run):
            _check_fit(record.fit)
        return record


_KINDS: dict[type, str] = {SavedModel: "model", Snapshot: "snapshot", Run: "run"}


def _check_fit(fit: Fit) -> None:
    """What the types of the fields do not tell."""
    shapes = {
        weights.shape
        for member in fit.members
        for weights in (member.weights, member.best_weights, *member.with_linear_path.values())
    }
    if shapes != {(fit.net.size,)}:
        raise ValueError("its weights do not fit its network")
    if any("dateutil/" in (variable.timezone or "") for variable in fit.encoder.variables.values()):
        raise ValueError("a time zone is a path")  # which pandas would read
    for tower, _ in fit.net.on_arrays:
        if isinstance(body := tower.body, Backbone) and callable(body.source):
            _check_module(body)


def _check_module(body: Backbone) -> None:
    names = set(tensors_of(body.source)) if isinstance(body.source, nn.Module) else None
    if names != set(body.weights):
        differing = sorted(set(body.weights) ^ (names or set()))[:3]
        raise ArgumentError(
            f"architecture must be a {body.label} like the one given to transfer(), but this one differs in "
            f"{differing}. Its weights do not matter: they come from the file."
        )
