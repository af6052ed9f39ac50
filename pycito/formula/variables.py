"""The columns that a model was trained on, and how new data are held to them."""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pycito.errors import DataError
from pycito.formula.tables.levels import Levels, collation_order, is_number, level_positions, sample_of
from pycito.formula.tables.reading import read_column
from pycito.formula.tables.values import BOOLEAN_LEVELS, MISSING, Value, coded, days_to_times, lookup, recode

_DESCRIPTIONS = {"number": "numbers", "logical": "booleans", "date": "dates", "duration": "durations"}
_CONVERSIONS = {
    "number": "pd.to_numeric",
    "logical": '.astype("boolean")',
    "date": "pd.to_datetime",
    "duration": "pd.to_timedelta",
}


@dataclass(frozen=True, eq=False)
class Variable:
    """One column of the user's data.

    Attributes
    ----------
    kind
        "number", "date", "duration" (both in days), "logical", "text", "factor" or "ordered".
    levels
        A factor's labels; None for a numeric variable.
    columns
        Positions of the design columns that depend on it.
    embedding
        Position of its embedding, if it has one.
    smooth
        Whether any design column has a derivative by it.
    fill
        The number or level code that stands in for a missing value, when imputing.
    spread
        Its standard deviation, where a numerical derivative may need a step size.
    """

    name: str
    kind: str
    levels: Levels | None = None
    timezone: str | None = None
    columns: tuple[int, ...] = ()
    embedding: int | None = None
    smooth: bool = False
    fill: float | None = None
    spread: float = 1.0

    def to_labels(self, values: Any) -> pd.Index:
        """Entries of `columns[name]` as the user knows them: timestamps, durations, levels or numbers."""
        data = np.atleast_1d(values)
        if self.levels is not None:
            known = np.where(data < len(self.levels), data, MISSING).astype(np.intp)
            return pd.CategoricalIndex(pd.Categorical.from_codes(known, list(self.levels)))
        if self.kind == "duration":
            return pd.to_timedelta(data, unit="D").round("us")
        if self.kind == "date":
            times = days_to_times(data)
            return times if self.timezone is None else times.tz_localize("UTC").tz_convert(self.timezone)
        return pd.Index(data)

    @cached_property
    def _positions(self) -> dict[str, int]:
        return level_positions(self.levels or ())

    @cached_property
    def _has_numeric_levels(self) -> bool:
        return any(map(is_number, self.levels or ()))

    def read(self, column: pd.Series) -> Value:
        """Read new data. Levels are matched by name, and new ones are kept after the known ones."""
        value, timezone = read_column(column, self.name, as_labels=self._has_numeric_levels)
        wanted = Value(value.data, self.kind, levels=self.levels or ())
        if value.kind != self.kind and value.missing().all():
            return wanted._replace(data=np.full(len(column), MISSING if wanted.is_coded else np.nan))
        if wanted.is_coded and (value.is_coded or (value.is_categorical and wanted.levels == BOOLEAN_LEVELS)):
            return recode(coded(value), wanted.levels, self._positions)._replace(kind=self.kind)
        if value.is_coded and isinstance(column.dtype, pd.CategoricalDtype):
            return self.read(column.astype(object))
        if (value.kind, self.kind) == ("text", "date"):
            with suppress(ValueError):  # other forms than ISO's are ambiguous
                return self.read(self._as_times(column))
        if value.kind != self.kind:
            raise DataError(
                f"Column {self.name!r} has the wrong type: the model was trained on {_describe(wanted)}, but "
                f"it now holds {_describe(value)}. {_how_to_convert(value, self.kind)}"
            )
        if (timezone is None) != (self.timezone is None) and not value.missing().all():
            raise DataError(
                f"Column {self.name!r} had {'no' if timezone else 'a'} time zone in training, so these times "
                f"are ambiguous. Convert it with .dt.tz_localize({self.timezone!r})."
            )
        return value

    def _as_times(self, column: pd.Series) -> pd.Series:
        """Text without an offset is the local time of the training rows."""
        has_offsets = column.dropna().astype(str).str.contains(r":\d\d.*(?:Z|[+-]\d\d:?\d*)$")
        if has_offsets.any() and not has_offsets.all():
            raise ValueError
        times = pd.to_datetime(column, format="ISO8601", utc=bool(has_offsets.any()))
        return (
            times
            if has_offsets.any()
            else times.dt.tz_localize(self.timezone, np.ones(len(times), bool), "shift_forward")
        )


def _how_to_convert(value: Value, kind: str) -> str:
    if kind == "logical" and value.is_coded:
        return f"Compare it with the label that means True, as in column == {value.levels[-1]!r}."
    if kind == "logical" and not np.isin(value.data[~value.missing()], (0, 1)).all():
        return "Make it a condition, as in column > 0."
    # pd.to_numeric leaves booleans as they are.
    conversion = ".astype(float)" if (value.kind, kind) == ("logical", "number") else _CONVERSIONS.get(kind)
    return f"Convert it with {conversion}." if conversion else "Give the labels themselves."


def _describe(value: Value) -> str:
    return _DESCRIPTIONS.get(value.kind) or f"labels ({sample_of(value.levels, 3)})"


def learn_variable(column: pd.Series, name: str, as_labels: bool) -> tuple[Variable, Value]:
    value, timezone = read_column(column, name, as_labels)
    if value.missing().all():
        raise DataError(
            f"Column {name!r} has only missing values, so no row is complete. "
            "Leave it out of the formula or drop it from the data."
        )
    if value.kind == "text":
        order = collation_order(value.levels)
        levels = tuple(value.levels[at] for at in order)
        value = value._replace(data=lookup(np.argsort(order), value.data, MISSING), levels=levels)
    known = BOOLEAN_LEVELS if value.kind == "logical" else value.levels or None
    return Variable(name, value.kind, known, timezone), value
