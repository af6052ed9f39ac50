"""The three kinds of file: a saved model, and a checkpoint's run and snapshots."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from pycito.errors import CitoError, MissingExtraError, StorageError
from pycito.fitting.recipe.pilot import Pilot
from pycito.storage import version_1
from pycito.storage.container import Contents, as_damage, read_file, write_file
from pycito.storage.decoding import Decoding
from pycito.storage.encoding import Encoding
from pycito.storage.fields import Entries, build, pick
from pycito.storage.functions import Slot, fill_slots
from pycito.storage.objects import CHECKPOINT_TYPES, TYPES
from pycito.storage.records import Interval, Run, SavedModel, Snapshot
from pycito.storage.schema.data import read_counts, read_data, write_counts, write_data
from pycito.storage.schema.members import read_members, write_members
from pycito.storage.schema.model import read_model, write_model
from pycito.storage.schema.network import check_modules

Record = TypeVar("Record", SavedModel, Snapshot, Run)

_KINDS: dict[type, str] = {SavedModel: "model", Snapshot: "snapshot", Run: "run"}
_RUN, _INTERVAL = "key epoch callbacks hooks", "every=epochs seconds keep"


class Passed(NamedTuple):
    """The functions of a call by argument, the arguments that it cannot do without, and how it begins."""

    functions: Mapping[str, Any]
    needed: Sequence[str]
    call: str


def write_record(path: Path, record: SavedModel | Snapshot | Run) -> set[str]:
    """Returns the names of the types whose values had to be written as text."""
    encoding = Encoding(TYPES if isinstance(record, SavedModel) else CHECKPOINT_TYPES)
    write_file(path, encoding.contents({"kind": _KINDS[type(record)]} | _tree(record)))
    return encoding.as_text


def read_record(path: Path, kind: type[Record], passed: Passed) -> Record:
    contents = read_file(path)
    with as_damage(path):
        if (found := contents.document["kind"]) != _KINDS[kind]:
            raise StorageError(
                f"{str(path)!r} holds a {str(found)[:20]}, not a {_KINDS[kind]}. "
                "To open a checkpoint, name its folder."
            )
        functions = fill_slots([Slot(**slot) for slot in contents.document["functions"]], *passed)
        with _checks_as_damage():
            record = _record(
                kind, read_tree(contents, TYPES if kind is SavedModel else CHECKPOINT_TYPES, functions)
            )
        if not isinstance(record, Run):
            check_modules(record.fit.net)
        return record


def read_tree(contents: Contents, types: Mapping[str, type], functions: Sequence[Any]) -> Entries:
    """A document of any version, as the sections of the current one."""
    decoding = version_1.Converter if contents.version == 1 else Decoding
    return decoding(contents, types, functions).tree()


@contextmanager
def _checks_as_damage() -> Iterator[None]:
    """An argument's check that fails on a file's value is no fault of the caller's."""
    try:
        yield
    except MissingExtraError:
        raise
    except CitoError as error:
        raise ValueError(str(error)) from error


def _tree(record: SavedModel | Snapshot | Run) -> Entries:
    if isinstance(record, Run):
        rows = {"data": write_data(record.dataset), "rows": write_counts(record.row_counts)}
        return pick(record, _RUN) | pick(record.interval, _INTERVAL) | rows
    if isinstance(record, SavedModel):
        return {"epoch": record.epoch, "model": write_model(record.fit)}
    folds = [write_members(rivals, record.fit.net) for rivals in record.pilot.rivals]
    pilot = {"folds": folds, "reused": record.pilot.reused}
    return pick(record, "key rounds") | {"model": write_model(record.fit), "pilot": pilot}


def _record(kind: type, tree: Entries) -> Any:
    if kind is Run:
        rows = {"dataset": read_data(tree["data"]), "row_counts": read_counts(tree["rows"])}
        return build(Run, tree, _RUN, interval=build(Interval, tree, _INTERVAL), **rows)
    fit = read_model(tree["model"])
    if kind is SavedModel:
        return build(SavedModel, tree, "epoch", fit=fit)
    rivals = [read_members(fold, fit.net) for fold in tree["pilot"]["folds"]]
    return build(Snapshot, tree, "key rounds", fit=fit, pilot=Pilot(rivals, bool(tree["pilot"]["reused"])))
