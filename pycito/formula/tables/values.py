"""What an expression evaluates to, and conversions between the kinds of value."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from pycito.formula.tables.levels import Levels, as_written, level_key, level_positions

MISSING = -1
BOOLEAN_LEVELS = (False, True)

State = dict[str, Any]  # what one call learnt from the training data


class CallError(Exception):
    """An error in a call within a formula. The evaluator adds which call it was."""


class Value(NamedTuple):
    """One value per row, or a constant vector.

    "number", "logical", "date" and "duration" hold float64 with NaN for missing; times are in days.
    "text", "factor" and "ordered" hold positions in `levels`, or MISSING.
    """

    data: np.ndarray  # (row,), (row, column) or a constant's (entry,)
    kind: str = "number"
    rowwise: bool = True
    levels: Levels = ()
    new_levels: int = 0  # how many at the end of `levels` were not in the training data
    names: tuple[str, ...] = ()  # of a matrix's columns
    suffixes: tuple[str, ...] = ()  # what R appends to a matrix's label, where that is not `names`

    @property
    def is_coded(self) -> bool:
        return self.kind in ("text", "factor", "ordered")

    @property
    def is_categorical(self) -> bool:
        return self.is_coded or (self.kind == "logical" and self.data.ndim == 1)

    @property
    def column_names(self) -> tuple[str, ...]:
        return self.names or tuple(str(column + 1) for column in range(self.data.shape[1]))

    @property
    def known_levels(self) -> Levels:
        return self.levels[: len(self.levels) - self.new_levels]

    def missing(self) -> np.ndarray:
        gaps = self.data == MISSING if self.is_coded else np.isnan(self.data)
        return gaps.any(axis=1) if gaps.ndim == 2 else gaps


def constant(entries: Any) -> Value:
    """A constant from a number, a boolean, text or a list of them."""
    array = np.atleast_1d(np.asarray(entries))
    if array.dtype.kind in "biuf":
        return Value(array.astype(float), "logical" if array.dtype.kind == "b" else "number", rowwise=False)
    codes, levels = pd.factorize(np.atleast_1d(np.asarray(entries, dtype=object)))
    return Value(codes, "text", rowwise=False, levels=tuple(levels))


def lookup(table: Iterable[Any], codes: np.ndarray, missing: Any = np.nan) -> np.ndarray:
    """Each code's entry of `table`. MISSING, being -1, finds the entry appended for it."""
    return np.array([*table, missing])[codes]


def coded(value: Value) -> Value:
    """Any value as codes. Numbers and dates get their distinct values, ascending, as levels."""
    if value.is_coded:
        return value
    if value.data.ndim == 2:
        raise CallError("a matrix cannot be a factor.")
    if value.kind == "logical":
        codes = np.where(np.isnan(value.data), MISSING, value.data).astype(np.intp)
        return Value(codes, "factor", value.rowwise, BOOLEAN_LEVELS)
    codes, distinct = pd.factorize(value.data, sort=True)
    levels: list[Hashable]
    if value.kind == "date":
        levels = [str(time).removesuffix(" 00:00:00") for time in days_to_times(distinct)]
    else:
        levels = list(map(as_written, distinct.tolist()))
    return relabel(Value(codes, "factor", value.rowwise), levels)


def days_to_times(days: np.ndarray) -> pd.DatetimeIndex:
    return pd.DatetimeIndex(np.round(days * 86_400e6).astype("datetime64[us]")).round("10us")


def relabel(value: Value, labels: Sequence[Hashable]) -> Value:
    """Give each level a label; levels with the same label merge."""
    return recode(value._replace(levels=tuple(labels)), ())._replace(new_levels=0)


def recode(value: Value, levels: Levels, positions: Mapping[str, int] | None = None) -> Value:
    """Match a coded value to `levels` by name. Its other levels follow them, as new levels."""
    if levels and value.levels[: len(levels)] == levels:
        return value._replace(new_levels=len(value.levels) - len(levels))
    known = level_positions(levels) if positions is None else positions
    new: dict[str, tuple[int, Hashable]] = {}
    table = [
        known[key] if key in known else new.setdefault(key, (len(levels) + len(new), level))[0]
        for key, level in zip(map(level_key, value.levels), value.levels, strict=True)
    ]
    extended = levels + tuple(level for _, level in new.values()) if new else levels
    return value._replace(data=lookup(table, value.data, MISSING), levels=extended, new_levels=len(new))


def new_levels_in(value: Value) -> list[Hashable]:
    """The new levels that some row really has."""
    if not value.new_levels:
        return []
    codes = value.data[value.data >= len(value.levels) - value.new_levels]
    return [value.levels[code] for code in pd.unique(codes)]
