"""Rows that are copies of each other, as joins and oversampling make them."""

import numpy as np
import pandas as pd

from pycito.formula import Columns

_FIRST_COLUMNS = 4  # which settle most tables
_FEWEST_VALUES = 20  # of a continuous variable
_BY_CHANCE = 0.1  # the largest share of equal rows that chance may account for
_FEWEST_COPIES = 0.01  # of the rows; fewer do no harm


def copies_in(columns: Columns) -> np.ndarray | None:
    """A code for each set of copies. None if there are hardly any, or if rows may be equal by chance."""
    predictors, responses = (
        [column for value in values.values() for column in value.data.reshape(len(columns), -1).T]
        for values in (columns.predictors, columns.responses)
    )
    if columns.arrays or not predictors:
        return None
    whole = np.zeros(len(columns), np.uint64)
    for k, column in enumerate([*responses, *predictors]):
        whole += _hashed(column, k)
        if k < _FIRST_COLUMNS and len(pd.unique(whole)) >= (1 - _FEWEST_COPIES) * len(columns):
            return None
    _, first, codes = np.unique(whole, return_index=True, return_inverse=True)
    if (surplus := len(columns) - len(first)) <= _FEWEST_COPIES * len(columns):
        return None
    variables = [column[first] for column in (*responses, *predictors)]
    distinct = [
        len(values) if _is_continuous(values, len(first)) else 0 for values in map(np.unique, variables)
    ]
    if not any(distinct):
        return None
    # Rows that are equal by chance come with many more that differ in one variable alone.
    for k in {int(np.argmax(distinct)), *range(len(responses))}:
        equal = _pairs(variables[k]) / (len(first) * (len(first) - 1) / 2)
        if _pairs(whole[first] - _hashed(variables[k], k)) * equal > _BY_CHANCE * surplus * (1 - equal):
            return None
    return codes


def _is_continuous(values: np.ndarray, n_rows: int) -> bool:
    """For the distinct values of a column. Whole numbers count only if few rows share one."""
    if values.dtype.kind != "f" or len(values) < max(5, min(_FEWEST_VALUES, 0.9 * n_rows)):
        return False
    return bool((values % 1 > 0).any()) or len(values) > n_rows / 5


def _hashed(column: np.ndarray, position: int) -> np.ndarray:
    """Numbers that add up to a hash of a row."""
    return pd.util.hash_array(pd.util.hash_array(column + 0) + np.uint64(position))


def _pairs(values: np.ndarray) -> float:
    """How many are equal."""
    counts = np.unique(values, return_counts=True)[1].astype(float)
    return float(counts @ (counts - 1) / 2)
