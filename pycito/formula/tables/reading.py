"""Turns one pandas column, of any dtype, into a value of its own."""

import datetime
from typing import Any

import numpy as np
import pandas as pd

from pycito.errors import DataError
from pycito.formula.tables.levels import is_number, level_key
from pycito.formula.tables.values import Value, relabel

_DAY = np.timedelta64(1, "D")


def read_column(column: pd.Series, name: str, as_labels: bool = False) -> tuple[Value, str | None]:
    """The column's value, and its time zone if it has one. `as_labels` reads numbers as a factor.

    The levels of text are in order of appearance.
    """
    dtype = column.dtype
    if isinstance(dtype, pd.ArrowDtype) and dtype.kind not in "biuf":
        column = column.array.__arrow_array__().to_pandas(date_as_object=False).set_axis(column.index)
    elif isinstance(dtype, pd.PeriodDtype):
        column = column.dt.to_timestamp()
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype):
        kind = "ordered" if dtype.ordered else "factor"
        return relabel(Value(column.array.codes.astype(np.intp), kind), _labels(dtype.categories)), None
    if dtype.kind in "biuf":
        return _read_numbers(column, name, as_labels), None
    if dtype.kind == "m":
        return Value(column.to_numpy() / _DAY, "duration"), None
    if dtype.kind == "M":
        zone = getattr(dtype, "tz", None)
        times = (column if zone is None else column.dt.tz_convert(None)).to_numpy()
        return Value((times - np.datetime64(0, "s")) / _DAY, "date"), zone and _zone_name(zone)
    return _read_objects(column, name, as_labels)


def check_finite(data: np.ndarray, index: pd.Index, what: str, fix: str) -> None:
    infinite = np.isinf(data)
    if infinite.any():
        rows = np.flatnonzero(infinite.reshape(len(data), -1).any(axis=1))
        others = f" and {len(rows) - 1:,} more" if len(rows) > 1 else ""
        raise DataError(f"{what} is infinite in row {index[rows[:1]].tolist()[0]!r}{others}. {fix}")


def _zone_name(zone: datetime.tzinfo) -> str:
    """A name that pandas reads back. dateutil's zones have none, so their times come back in UTC."""
    return str(zone) if not str(zone).startswith(("tz", "pytz")) else "UTC"


def _labels(distinct: pd.Index) -> list[Any]:
    """Plain Python labels. Through text, a float32 0.1 stays 0.1."""
    if distinct.dtype.kind == "f" and distinct.dtype.itemsize < 8:
        return [float(str(np.float32(label))) for label in distinct]
    numpy_scalar = np.number | np.bool_ | np.str_
    return [label.item() if isinstance(label, numpy_scalar) else label for label in distinct.tolist()]


def _read_numbers(column: pd.Series, name: str, as_labels: bool) -> Value:
    if isinstance(column.dtype, np.dtype):
        data = np.array(column.to_numpy(), dtype=float)
    else:
        data = column.to_numpy(dtype=float, na_value=np.nan, copy=True)
    if column.dtype.kind == "b":
        return Value(data, "logical")
    check_finite(data, column.index, f"Column {name!r}", "Drop such rows, or replace the values with NaN.")
    if not as_labels:
        return Value(data)
    if column.dtype == np.float16:  # which a pandas index cannot hold
        column = column.astype(np.float32)
    observed = column.mask(np.isnan(data)) if column.dtype.kind == "f" else column
    codes, distinct = pd.factorize(observed, sort=True)
    return relabel(Value(codes, "factor"), _labels(distinct))


def _read_objects(column: pd.Series, name: str, as_labels: bool) -> tuple[Value, str | None]:
    try:
        codes, distinct = pd.factorize(column)
    except TypeError:
        raise _unusable(name, "lists or other containers") from None
    labels = _labels(distinct)
    examples = list({type(label): label for label in labels}.values())
    if any(isinstance(label, complex | tuple | frozenset) for label in examples):
        raise _unusable(name, "tuples or complex numbers")
    try:
        typed = _typed(labels, examples)
    except (ValueError, OverflowError, TypeError) as error:
        raise DataError(f"Column {name!r} cannot be read: {error}. Convert it to one type.") from None
    if typed is None:
        if len(examples) > 1:
            labels = list(map(level_key, labels))
        return relabel(Value(codes, "text"), labels), None
    rows = typed.array.take(codes, allow_fill=True)
    return read_column(pd.Series(rows, index=column.index), name, as_labels)


def _typed(labels: list[Any], examples: list[Any]) -> pd.Series | None:
    """The labels under a proper dtype, if they are all booleans, numbers or times. One example per type."""
    if examples and all(isinstance(label, bool) for label in examples):
        return pd.Series(labels, dtype="boolean")
    if all(isinstance(label, bool) or is_number(label) for label in examples):
        whole = all(type(label) is int and abs(label) < 2**63 for label in labels)
        return pd.Series(labels, dtype="Int64") if whole else pd.Series(list(map(float, labels)))
    if all(isinstance(label, datetime.date | np.datetime64) for label in examples):
        aware = {getattr(label, "tzinfo", None) is not None for label in labels}
        if len(aware) > 1:
            raise ValueError("it mixes times with and without a time zone")
        return pd.to_datetime(pd.Series(labels), utc=aware.pop())
    if all(isinstance(label, datetime.timedelta | np.timedelta64) for label in examples):
        return pd.to_timedelta(pd.Series(labels))
    return None


def _unusable(name: str, content: str) -> DataError:
    return DataError(f"Column {name!r} holds {content}. Give each part a column of its own, or leave it out.")
