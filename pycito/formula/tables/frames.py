"""Tables, arrays and lists as pandas frames, without copying what need not be copied."""

from collections.abc import Mapping, Sequence
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pycito.checks import suggest
from pycito.errors import ArgumentTypeError, CitoError, DataError
from pycito.formula.tables.levels import sample_of


class Table:
    """A frame's columns, addressed by the `str` of their names."""

    def __init__(self, frame: pd.DataFrame, argument: str) -> None:
        self.frame = frame
        self.argument = argument
        self.positions: dict[str, list[int]] = {}
        for position, label in enumerate(frame.columns.tolist()):
            self.positions.setdefault(str(label), []).append(position)

    def column(self, name: str) -> pd.Series:
        """By position: pandas 2 may look a name up in a stale table, after `columns.values` was edited."""
        return self.frame.iloc[:, self.position(name)]

    def position(self, name: str) -> int:
        if name not in self.positions:
            raise DataError(f"Column {name!r} is not in {self.argument}.{self._hint(name)}")
        first, *others = self.positions[name]
        if others:
            raise DataError(
                f"{len(others) + 1} columns of {self.argument} are named {name!r}. Give each its own name."
            )
        return first

    def _hint(self, name: str) -> str:
        """Why a column may be absent."""
        names = list(self.positions)
        listed = f" Its columns are: {sample_of(names, 10)}."
        if name in self.frame.index.names:
            return " It is the index; make it a column with .reset_index()."
        for separator in ";\t|,":
            if any(separator in joined and name in joined.split(separator) for joined in names):
                return f"{listed} If the file was not split into columns, read it with sep={separator!r}."
        if close := suggest(name, names):
            return close
        if (self.frame.iloc[:5, :1000].astype(str) == name).any(axis=None):
            return f"{listed} That name is in one of the first rows: read the file with skiprows= or header=."
        return listed


def as_frame(data: Any, argument: str = "data") -> pd.DataFrame:
    """A pandas or polars frame or series, a dict of columns, an array, a tensor or a list as a frame.

    Columns without names are called X1, X2 and so on.

    >>> as_frame([[1, 2], [3, 4]]).columns.tolist()
    ['X1', 'X2']
    """
    return named_frame(data, argument)[0]


def named_frame(data: Any, argument: str, prefix: str = "X") -> tuple[pd.DataFrame, bool]:
    """The frame, and whether its names were made up from `prefix`."""
    if isinstance(data, pd.DataFrame):
        return data, False
    try:
        frame, unnamed = _convert(data, argument)
    except CitoError:
        raise
    except (ValueError, TypeError) as error:
        raise DataError(f"{argument} cannot be read as a table of equally long columns: {error}") from None
    if unnamed:
        lone_response = prefix == "Y" and frame.shape[1] == 1
        frame.columns = ["Y"] if lone_response else [f"{prefix}{at + 1}" for at in range(frame.shape[1])]
    return frame, unnamed


def _convert(data: Any, argument: str) -> tuple[pd.DataFrame, bool]:
    if _library(data) == "polars" and not hasattr(data, "dtype"):
        collected = data.lazy().collect()
        return pd.DataFrame({column.name: _from_polars(column) for column in collected}, copy=False), False
    if _library(data) == "pyarrow" and hasattr(data, "to_pandas"):
        return named_frame(data.to_pandas(), argument)
    if isinstance(data, Mapping):
        columns = {name: _plain(column) for name, column in data.items()}
        one_row = columns and all(map(pd.api.types.is_scalar, columns.values()))
        return pd.DataFrame(columns, index=[0] if one_row else None, copy=False), False
    data = _plain(data)
    if isinstance(data, pd.Index | pd.api.extensions.ExtensionArray):
        data = pd.Series(data)
    if isinstance(data, pd.Series):
        return data.to_frame(), data.name in (None, "")
    if isinstance(data, np.ndarray):
        if data.ndim not in (1, 2):
            raise DataError(f"{argument} must be shaped (row,) or (row, column), not {data.shape}.")
        return pd.DataFrame(data, copy=False), data.dtype.names is None
    if isinstance(data, Sequence) and not isinstance(data, str | bytes):
        rows = [_plain(row) for row in data]
        records = bool(rows) and all(isinstance(row, Mapping) for row in rows)
        if not records and len({len(row) if pd.api.types.is_list_like(row) else None for row in rows}) > 1:
            raise DataError(f"The rows of {argument} have different lengths.")
        return pd.DataFrame(rows), not records
    hint = " Read a file first, with pd.read_csv." if isinstance(data, str) else ""
    hint = " Make it dense with .toarray()." if hasattr(data, "toarray") else hint
    raise ArgumentTypeError(
        f"{argument} must be a data frame, a dict of columns or an array, not {type(data).__name__}.{hint}"
    )


def _library(data: Any) -> str:
    return type(data).__module__.partition(".")[0]


def _plain(data: Any) -> Any:
    """Tensors and polars series as numpy and pandas hold them; anything else as it is."""
    if hasattr(data, "detach") and hasattr(data, "is_floating_point"):
        tensor = data.detach().cpu()
        is_narrow = tensor.is_floating_point() and tensor.element_size() < 4  # NumPy has no bfloat16
        data = (tensor.float() if is_narrow else tensor).numpy()
    if isinstance(data, np.ndarray) and not data.dtype.isnative:
        return data.astype(data.dtype.newbyteorder())
    if isinstance(data, np.ndarray) and data.ndim == 0:
        return data.item()
    return _from_polars(data) if _library(data) == "polars" else data


def _from_polars(column: Any) -> pd.Series:
    """Convert without pyarrow, which polars' own `to_pandas` needs."""
    dtype, kind = column.dtype, column.dtype.base_type().__name__
    if kind == "Enum":
        values = pd.Categorical(column.to_numpy(), categories=dtype.categories.to_list())
    elif kind == "Categorical":
        values = pd.Categorical(column.to_numpy())
    elif kind == "Datetime" and dtype.time_zone:
        values = pd.DatetimeIndex(column.to_numpy(), tz="UTC").tz_convert(dtype.time_zone)
    elif dtype.is_nested() or (dtype.is_integer() and column.null_count()):
        values = pd.Series(column.to_list(), dtype=object)
    else:
        values = column.to_numpy()
    return pd.Series(values, name=column.name)


def is_row(data: pd.Series, needed: Sequence[str]) -> bool:
    """Whether this is one row of a table, as frame.iloc[0] gives it."""
    return bool(needed) and set(needed) <= set(map(str, data.index))


def by_position(frame: pd.DataFrame, names: Sequence[str], what: str) -> pd.DataFrame:
    if frame.shape[1] != len(names):
        raise DataError(
            f"{what} must have {len(names):,} columns, as in training, not {frame.shape[1]:,}. "
            "Arrays are shaped (row, column), also for a single row."
        )
    renamed = frame.copy(deep=False)
    renamed.columns = list(names)
    return renamed


class RowLabels(NamedTuple):
    """The labels of one input's rows, by which inputs are checked against each other."""

    name: str
    labels: pd.Index
    labelled: bool  # whether the labels are the user's
    unit: str = "rows"


def rows_of(name: str, given: Any, frame: pd.DataFrame) -> RowLabels:
    return RowLabels(name, frame.index, isinstance(given, pd.DataFrame | pd.Series))


def pair_rows(inputs: Sequence[RowLabels]) -> pd.Index:
    """The first labels that a user gave. Rows pair by position, which must be the only plausible reading."""
    first = inputs[0]
    for other in inputs:
        if len(other.labels) != len(first.labels):
            unit = "" if other.unit == first.unit else f" {other.unit}"
            raise DataError(
                f"{first.name} has {len(first.labels):,} {first.unit} but {other.name} has "
                f"{len(other.labels):,}{unit}. They must be equally long."
            )
    labelled = [rows for rows in inputs if rows.labelled]
    for one, other in combinations(labelled, 2):
        if not one.labels.equals(other.labels) and set(one.labels) == set(other.labels):
            fix = (
                f"Pass {other.name}.loc[{one.name}.index] to pair them by label, or {other.name}.to_numpy()"
                if other.unit == "rows" and other.labels.is_unique
                else f"Put them in the same order, or pass {one.name}.to_numpy()"
            )
            raise DataError(
                f"{one.name} and {other.name} have the same row labels in a different order, so it is "
                f"unclear which rows belong together. {fix} to pair them by position."
            )
    return (labelled or inputs)[0].labels
