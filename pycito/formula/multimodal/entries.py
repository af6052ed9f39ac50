"""Reads a dict of tables, vectors and arrays whose rows pair by position."""

import hashlib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pycito.arrays import Source, read_source
from pycito.checks import suggest
from pycito.errors import ArgumentTypeError, DataError
from pycito.formula.tables import frames
from pycito.formula.tables.frames import RowLabels, Table, by_position, is_row, named_frame, rows_of
from pycito.formula.tables.levels import sample_of


class Origin(NamedTuple):
    """A column of an entry. A vector is a table with one column, named as the entry."""

    entry: str
    column: str


Origins = dict[str, tuple[Origin, ...]]  # by variable; several entries may hold the same one


@dataclass(frozen=True)
class VariableOrigins:
    """The places in the dict where a model's variables are found."""

    predictors: Origins = field(default_factory=dict)
    responses: Origins = field(default_factory=dict)
    headers: dict[str, tuple[str, ...]] = field(default_factory=dict)  # for new data without column names


class ArrayInput(NamedTuple):
    """An input of a cnn: the entry that holds it, its (channel, *spatial), and the user's function."""

    entry: str
    shape: tuple[int, ...]  # empty until it is learnt
    transform: Any = None


class Entries:
    """The dict, with each table converted once. Without an `argument`, entries are arguments themselves."""

    def __init__(self, data: Any, argument: str | None, catalogue: VariableOrigins | None = None) -> None:
        if not isinstance(data, Mapping):
            raise ArgumentTypeError(
                f"{argument} must be a dict with the formula's inputs by name, not {type(data).__name__}."
            )
        self.data = data
        self._argument = argument
        self._catalogue = catalogue or VariableOrigins()
        self._tables: dict[str, Table] = {}

    def label(self, entry: str) -> str:
        return entry if self._argument is None else f"{self._argument}[{entry!r}]"

    def get(self, entry: str) -> Any:
        if entry not in self.data:
            hint = suggest(entry, self.data) or f" Its entries are: {sample_of(list(self.data), 10)}."
            raise DataError(f"{self._argument} has no entry {entry!r}.{hint}")
        return self.data[entry]

    def vectors(self) -> list[str]:
        return [name for name, value in self.data.items() if isinstance(name, str) and is_vector(value)]

    def named_tables(self) -> list[str]:
        return [name for name, value in self.data.items() if hasattr(value, "columns")]

    def table(self, entry: str, prefix: str = "X") -> Table:
        if entry not in self._tables:
            self._tables[entry] = Table(self._frame(entry, prefix), self.label(entry))
        return self._tables[entry]

    def _frame(self, entry: str, prefix: str) -> pd.DataFrame:
        value, header = self.get(entry), self._catalogue.headers.get(entry)
        if header == (entry,) and is_single(value):
            value = [value]
        origins = chain.from_iterable(self._catalogue.predictors.values())
        if isinstance(value, pd.Series) and is_row(value, [o.column for o in origins if o.entry == entry]):
            return value.to_frame().T
        frame, unnamed = named_frame(value, self.label(entry), prefix)
        if is_vector(value) or (unnamed and frame.shape[1] == 1):
            return by_position(frame, header or [entry], self.label(entry))
        return by_position(frame, header, self.label(entry)) if unnamed and header else frame

    def column(self, origin: Origin) -> pd.Series:
        return self.table(origin.entry).column(origin.column)

    def sources(self, inputs: Mapping[str, ArrayInput]) -> dict[str, Source]:
        """Inputs with the same entry and transform share their source."""
        opened: dict[tuple[str, int], Source] = {}
        for entry, shape, transform in inputs.values():
            if (key := (entry, id(transform))) not in opened:
                opened[key] = read_source(self.get(entry), self.label(entry), shape or None, transform)
        return {name: opened[array.entry, id(array.transform)] for name, array in inputs.items()}

    def pair(
        self, sides: Iterable[Origins], sources: Mapping[str, Source], others: Iterable[RowLabels] = ()
    ) -> pd.Index:
        """The labels of the rows that these variables and the `sources`, by entry, have in common."""
        used = dict.fromkeys(origin.entry for side in sides for shared in side.values() for origin in shared)
        inputs = [rows_of(self.label(entry), self.data[entry], self.table(entry).frame) for entry in used]
        inputs += others
        for entry, source in sources.items():
            labelled = not isinstance(source.index, pd.RangeIndex)
            inputs.append(RowLabels(self.label(entry), source.index, labelled, "samples"))
        file_columns = [entry for entry in sources if isinstance(self.data[entry], pd.Series)]
        inputs += [RowLabels(self.label(entry), self.data[entry].index, True) for entry in file_columns]
        return frames.pair_rows(inputs)

    def gather(self, origins: Origins, index: pd.Index) -> Table:
        """The variables as one table."""
        columns = {}
        for name, (first, *others) in origins.items():
            columns[name] = self.column(first).set_axis(index)
            for other in others:
                if fingerprint(self.column(other)) != fingerprint(columns[name]):
                    raise DataError(
                        f"Column {name!r} differs between {self.label(first.entry)} and "
                        f"{self.label(other.entry)}. It was the same in training, so the model has it as one "
                        "variable. Change it in both."
                    )
        return Table(pd.DataFrame(columns, index=index, copy=False), self._argument or "the data")

    def lookup_frame(self, used: Table) -> pd.DataFrame:
        """`used`, and the other columns and vectors of its length. Unequal twins are `entry.column`."""
        index, found = used.frame.index, dict[str, dict[str, pd.Series]]()
        for entry in dict.fromkeys([*self.vectors(), *self.named_tables(), *self._tables]):
            table = self.table(entry)
            for name, positions in table.positions.items() if len(table.frame) == len(index) else ():
                if len(positions) == 1 and name not in used.positions:
                    found.setdefault(name, {})[entry] = table.column(name).set_axis(index)
        columns = {name: used.column(name) for name in used.positions}
        for name, twins in found.items():
            agree = len(twins) == 1 or len(set(map(fingerprint, twins.values()))) == 1
            for entry, column in twins.items():
                columns.setdefault(name if agree or entry == name else f"{entry}.{name}", column)
        return pd.DataFrame(columns, index=index, copy=False)


def is_single(value: Any) -> bool:
    """A function or one value. pandas takes any tensor for a scalar."""
    return callable(value) or (pd.api.types.is_scalar(value) and not getattr(value, "shape", ()))


def is_vector(value: Any) -> bool:
    if isinstance(value, list | tuple | range):
        return all(map(is_single, value[:1]))
    has_fields = getattr(getattr(value, "dtype", None), "names", None) is not None
    return len(getattr(value, "shape", ())) == 1 and not has_fields


def fingerprint(column: pd.Series, precision: type[np.floating] = np.float64) -> bytes:
    """The same for columns of equal values, whatever their dtype and index."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        column = column.astype(object)
    column = column.infer_objects()
    if column.dtype.kind in "biuf":
        with np.errstate(over="ignore"):
            values = column.to_numpy(float, na_value=np.nan).astype(precision)
    else:
        values = pd.util.hash_array(column.astype(str).to_numpy(object))
    gaps = column.isna().to_numpy()
    return hashlib.sha256(gaps.tobytes() + values[~gaps].tobytes()).digest()
