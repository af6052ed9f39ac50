"""Arguments in the plain form in which a fit keeps them."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pycito.data.options import RowOptions
from pycito.fitting.row_counts import Withheld
from pycito.formula import as_frame

PER_ROW = ("weights", "bootstrap_blocking_variable")


def is_per_row(value: Any) -> bool:
    """Whether it holds a value per row, and not a column's name."""
    return value is not None and not np.isscalar(value)


def plain_weights(weights: Any) -> Any:
    if not is_per_row(weights) or isinstance(weights, Withheld):
        return weights
    values = as_frame(weights, "weights").astype("Float64").to_numpy(float, na_value=np.nan, copy=True)
    return values[:, 0] if values.shape[1] == 1 else values


def plain_blocks(blocks: Any) -> Any:
    """Labels become numbers, which group the rows in the same way."""
    if not is_per_row(blocks) or isinstance(blocks, Withheld):
        return blocks
    codes = pd.factorize(as_frame(blocks, "blocks").iloc[:, 0])[0]
    return codes if codes.min(initial=0) >= 0 else np.where(codes < 0, np.nan, codes)


def plain_row_options(rows: RowOptions) -> RowOptions:
    """Without the user's own objects, which may be of any library."""
    by_class = rows.class_weights
    if isinstance(by_class, Mapping | pd.Series):
        by_class = {level: float(weight) for level, weight in by_class.items()}
    elif by_class is not None and not isinstance(by_class, str):
        by_class = np.asarray(by_class).tolist()
    return replace(
        rows,
        weights=plain_weights(rows.weights),
        bootstrap_blocking_variable=plain_blocks(rows.bootstrap_blocking_variable),
        class_weights=by_class,
    )


def as_lists(value: Any, withheld: list[str]) -> Any:
    """A copy with lists for arrays. Entries that are withheld are left out, and added to `withheld`."""
    if isinstance(value, dict):
        withheld += (lacking := [name for name, entry in value.items() if isinstance(entry, Withheld)])
        return {name: as_lists(entry, withheld) for name, entry in value.items() if name not in lacking}
    if isinstance(value, list):
        return [as_lists(entry, withheld) for entry in value]
    return value.tolist() if isinstance(value, np.ndarray) else value
