"""Reads the arguments of a formula's functions as the numbers, flags and constants that they must be."""

from collections.abc import Callable
from typing import Any

import numpy as np

from pycito.formula.tables.levels import sample_of
from pycito.formula.tables.values import MISSING, CallError, Value, new_levels_in

Option = Value | None  # an argument that may be left out


def ranks(value: Value) -> np.ndarray:
    if new := new_levels_in(value):
        raise CallError(f"the model was not trained on the levels {sample_of(new)}, so they have no rank.")
    return np.where(value.data == MISSING, np.nan, value.data + 1.0)


def numbers(value: Value) -> np.ndarray:
    if value.kind == "ordered":
        return ranks(value)
    if value.is_coded:
        raise CallError(
            f"numbers are needed, but it got the labels {sample_of(value.levels, 3)}. "
            "If these are numbers, convert the column with pd.to_numeric."
        )
    return value.data


def entries(value: Value, argument: str) -> list[Any]:
    """A constant's entries as Python values."""
    if value.rowwise:
        raise CallError(f"{argument} must be a constant, not a column.")
    if value.is_coded:
        return [None if code == MISSING else value.levels[code] for code in value.data]
    if value.kind == "logical":
        return [None if np.isnan(entry) else bool(entry) for entry in value.data]
    return value.data.tolist()


def scalar(value: Option, argument: str, default: Any = None) -> Any:
    if value is None:
        return default
    found = entries(value, argument)
    if len(found) != 1:
        raise CallError(f"{argument} must be a single value.")
    return found[0]


def flag(value: Option, argument: str, default: bool = False) -> bool:
    found = scalar(value, argument, default)
    if found not in (0, 1):
        raise CallError(f"{argument} must be TRUE or FALSE, not {found!r}.")
    return bool(found)


def count(value: Option, argument: str, low: int, high: int, default: int = 0) -> int:
    found = scalar(value, argument, default)
    if not (isinstance(found, int | float) and low <= found <= high and found == int(found)):
        raise CallError(f"{argument} must be a whole number from {low} to {high:,}, not {found!r}.")
    return int(found)


def fixed_numbers(value: Value, argument: str) -> np.ndarray:
    if value.rowwise or value.is_coded or np.isnan(value.data).any():
        raise CallError(f"{argument} must be fixed numbers, such as c(1, 2).")
    return value.data


def column_numbers(value: Value) -> np.ndarray:
    if not value.rowwise or value.data.ndim != 1:
        raise CallError("the first argument must be one column of the data.")
    return numbers(value)


def elementwise(function: Callable[..., np.ndarray], *values: Value, kind: str = "number") -> Value:
    """Apply `function` to the numbers of values that have the same shape, or one entry."""
    rowwise = any(value.rowwise for value in values)
    lengths = {len(value.data) for value in values if not value.rowwise} - {1}
    matrices = [value for value in values if value.data.ndim == 2]
    if len(lengths) > (not rowwise) or len({value.data.shape[1] for value in matrices}) > 1:
        raise CallError("the lengths do not fit. A constant is not recycled over rows; test a set with %in%.")
    arrays = [numbers(value) for value in values]
    if matrices:
        arrays = [array if array.ndim == 2 else array[:, None] for array in arrays]
    result = np.asarray(function(*arrays), dtype=float)
    return matrices[0]._replace(data=result, kind=kind) if matrices else Value(result, kind, rowwise)
