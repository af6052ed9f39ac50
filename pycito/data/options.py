"""The arguments that say which rows count, how much, and for which member."""

from __future__ import annotations

import numbers
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from pycito.checks import check_choice, check_count, check_number
from pycito.errors import ArgumentError, ArgumentTypeError

MOST_MEMBERS = 100_000
SEPARATE = "a separate data set"  # stands for it in the options, which keep no table


@dataclass(frozen=True, kw_only=True, eq=False)
class RowOptions:
    validation: float | np.ndarray | str | None
    bootstrap: int
    ensemble: int | None
    bootstrap_blocking_variable: Any
    weights: Any
    class_weights: Any
    na_action: str

    def __post_init__(self) -> None:
        check_choice("na_action", self.na_action, ("drop", "impute", "raise"))
        unused = self.bootstrap is None or self.bootstrap is False
        checked = {
            "validation": _check_validation(self.validation),
            "bootstrap": 0 if unused else check_count("bootstrap", self.bootstrap, 0, MOST_MEMBERS),
            "ensemble": None
            if self.ensemble is None
            else check_count("ensemble", self.ensemble, 1, MOST_MEMBERS),
        }
        for name, value in checked.items():
            object.__setattr__(self, name, value)
        if self.bootstrap and (self.ensemble or 1) > 1:
            raise ArgumentError(
                "bootstrap and ensemble cannot be combined: each replicate is one network, and predictions "
                "already average the replicates. Leave out ensemble."
            )

    def for_scoring(self, frame: pd.DataFrame, weights: Any) -> RowOptions:
        """The options for rows that are only scored: the fit's weights apply if `frame` has their column."""
        if weights is None and np.isscalar(self.weights) and str(self.weights) in map(str, frame.columns):
            weights = self.weights
        return replace(self, weights=weights, bootstrap_blocking_variable=None)


def separate_rows(validation: Any) -> tuple[Any, Any] | None:
    """The inputs and the `Y` of a `validation` that is a data set, or None if it chooses among rows."""
    if isinstance(validation, Mapping) or hasattr(validation, "columns"):
        return validation, None
    is_pair = isinstance(validation, tuple | list) and len(validation) == 2
    if is_pair and not isinstance(validation[0], numbers.Number | np.generic):
        return validation[0], validation[1]
    return None


def _check_validation(validation: Any) -> float | np.ndarray | str | None:
    if validation is None:
        return None
    if separate_rows(validation) or (isinstance(validation, str) and validation == SEPARATE):
        return SEPARATE
    if isinstance(validation, numbers.Real):
        return check_number("validation", 0 if validation is False else validation, 0, 1, ends="[)")
    rows = np.array(validation)
    if rows.ndim == 1 and not len(rows):
        return 0.0
    if (
        rows.ndim != 1
        or rows.dtype.kind not in "biuf"
        or (rows.dtype.kind == "f" and (rows != rows.round()).any())
    ):
        raise ArgumentTypeError(
            "validation must be a fraction such as 0.2, row positions counted from 0, "
            "one True or False per row, or other data: a table, or a pair (X, Y)."
        )
    return rows
