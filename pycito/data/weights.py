"""Values that come with each row: weights and blocks, given by column name or directly."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from pycito.checks import suggest
from pycito.errors import ArgumentError, ArgumentTypeError, DataError
from pycito.formula import as_frame


def per_row(argument: str, given: Any, frame: pd.DataFrame) -> pd.DataFrame:
    """The argument as a table with the rows of `frame`."""
    if np.isscalar(given):
        found = [position for position, name in enumerate(frame.columns) if str(name) == str(given)]
        if len(found) != 1:
            cause = "names several columns" if found else "is not a column"
            close = "" if found else suggest(given, frame.columns)
            fix = "Give the name of one column, or one value per row."
            raise DataError(f"{argument}={given!r} {cause} of the data.{close} {fix}")
        return frame.iloc[:, found]
    table = as_frame(given, argument)
    if len(table) != len(frame):
        raise DataError(
            f"{argument} has {len(table)} rows, but the data has {len(frame)}. Give one value per row."
        )
    labelled = isinstance(given, pd.Series | pd.DataFrame) and not table.index.equals(frame.index)
    if labelled and table.index.isin(frame.index).all() and frame.index.isin(table.index).all():
        fix = "Use .reindex(data.index)" if table.index.is_unique else "Labels repeat, so make them unique"
        raise DataError(
            f"{argument} has the index labels of the data in another order, so it is unclear how they pair. "
            f"{fix} to pair by label, or use .to_numpy() to pair by position."
        )
    return table


def read_weights(given: Any, frame: pd.DataFrame) -> np.ndarray:
    """Row weights, shaped (row, column), with NaN where missing."""
    table = per_row("weights", given, frame)
    try:
        weights = table.astype("Float64").to_numpy(float, na_value=np.nan, copy=True)
    except (TypeError, ValueError) as error:
        raise DataError(f"weights must be numbers: {error}.") from None
    wrong = (weights < 0) | np.isinf(weights)
    if wrong.any():
        row = wrong.any(1).argmax()
        raise DataError(
            f"weights must be finite and not negative, but row {frame.index[row]} has {weights[wrong][0]:g}. "
            "Correct or drop that row."
        )
    return weights


def read_blocks(given: Any, frame: pd.DataFrame, argument: str = "bootstrap_blocking_variable") -> np.ndarray:
    """A code per row, in order of first appearance, and -1 where the block is missing."""
    table = per_row(argument, given, frame)
    if table.shape[1] != 1:
        raise DataError(f"{argument} must be one column of labels, not {table.shape[1]} columns.")
    return pd.factorize(table.iloc[:, 0])[0]


def weights_of_classes(given: Any, classes: Sequence[Hashable], codes: np.ndarray) -> np.ndarray:
    """The weight of each row's class, from "balanced", a dict by class, or one weight per class."""
    if isinstance(given, str):
        if given != "balanced":
            raise ArgumentError(
                f"class_weights must be 'balanced', a dict by class or a list, not {given!r}."
            )
        return 1 / np.bincount(codes)[codes]
    if isinstance(given, Mapping | pd.Series):
        position = {key: k for k, level in enumerate(classes) for key in (str(level), level)}
        listed: Any = [1.0] * len(classes)
        for level, weight in given.items():
            if level not in position:
                raise ArgumentError(
                    f"class_weights names {level!r}, which is not a class.{suggest(level, classes)} "
                    f"The classes are {list(classes)}."
                )
            listed[position[level]] = weight
        given = listed
    weights = np.asarray(given)
    if weights.dtype.kind not in "iuf" or weights.shape != (len(classes),):
        raise ArgumentTypeError(f"class_weights needs one number for each of the classes {list(classes)}.")
    if not (np.isfinite(weights) & (weights >= 0)).all():
        raise ArgumentError(f"class_weights must be finite and not negative, not {weights.tolist()}.")
    return weights.astype(float)[codes]
