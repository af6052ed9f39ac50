"""The options that say which rows count, how much, and for which member."""

import numbers
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import pandas as pd

from pycito.checks import check_choice, check_count, check_number
from pycito.errors import ArgumentError, ArgumentTypeError
from pycito.option import OptionGroup, option, optional

MOST_MEMBERS = 100_000
SEPARATE = "a separate data set"  # stands for it in the options, which keep no table


def separate_rows(validation: Any) -> tuple[Any, Any] | None:
    """The inputs and the `Y` of a `validation` that is a data set, or None if it chooses among rows."""
    if isinstance(validation, Mapping) or hasattr(validation, "columns"):
        return validation, None
    is_pair = isinstance(validation, tuple | list) and len(validation) == 2
    if is_pair and not isinstance(validation[0], numbers.Number | np.generic):
        return validation[0], validation[1]
    return None


def _check_validation(name: str, validation: Any) -> float | np.ndarray | str:
    if separate_rows(validation) or (isinstance(validation, str) and validation == SEPARATE):
        return SEPARATE
    if isinstance(validation, numbers.Real):
        return check_number(name, 0 if validation is False else validation, 0, 1, ends="[)")
    rows = np.array(validation)
    if rows.ndim == 1 and not len(rows):
        return 0.0
    are_whole = rows.dtype.kind in "biu" or (rows.dtype.kind == "f" and (rows == rows.round()).all())
    if rows.ndim != 1 or not are_whole:
        raise ArgumentTypeError(
            "validation must be a fraction such as 0.2, row positions counted from 0, "
            "one True or False per row, or other data: a table, or a pair (X, Y)."
        )
    return rows


def _check_replicates(name: str, value: Any) -> int:
    return 0 if value is None or value is False else check_count(name, value, 0, MOST_MEMBERS)


@dataclass(frozen=True, kw_only=True, eq=False)
class RowOptions(OptionGroup):
    """Which rows are used and held out, their weights, and how many members draw from them."""

    weights: Any = option(None, None, "A column name, one weight per row, or one per row and response.")
    weight_type: str = option(
        "auto",
        partial(check_choice, choices=("auto", "frequency", "sampling")),
        '"frequency" weights count cases, as if rows were repeated. Of "sampling" weights only the ratios '
        'matter. Under the recipe, "auto" takes whole numbers as counts if all variables are discrete.',
    )
    class_weights: Any = option(None, None, '"balanced", a dict by class, or one weight per class.')
    validation: float | np.ndarray | str | None = option(
        None,
        optional(_check_validation),
        "Rows that no member trains on: a fraction, positions from 0, a flag per row, or other data in the "
        "form of the fit's own, with ``(X, Y)`` as a pair [0]. Left unnamed, the recipe holds out other rows "
        "for each member.",
    )
    bootstrap: int = option(
        None,
        _check_replicates,
        "The number of bootstrap replicates, which give effects and predictions their standard errors.",
    )
    ensemble: int | None = option(
        None, optional(check_count, 1, MOST_MEMBERS), "How many networks to average without a bootstrap [1]."
    )
    bootstrap_blocking_variable: Any = option(
        None, None, "A column name or a label per row. Rows of one label are resampled and held out together."
    )
    na_action: str = option(
        "auto",
        partial(check_choice, choices=("auto", "drop", "impute", "raise")),
        'For incomplete rows: "drop" with a warning, "impute" the predictors, or "raise". "auto" imputes '
        "for a network under the recipe, and else drops.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.bootstrap and (self.ensemble or 1) > 1:
            raise ArgumentError(
                "bootstrap and ensemble cannot be combined: each replicate is one network, and predictions "
                "already average the replicates. Leave out ensemble."
            )

    def for_scoring(self, frame: pd.DataFrame, weights: Any) -> Self:
        """The options for rows that are only scored: the fit's weights apply if `frame` has their column."""
        if weights is None and np.isscalar(self.weights) and str(self.weights) in map(str, frame.columns):
            weights = self.weights
        return replace(self, weights=weights, bootstrap_blocking_variable=None)
