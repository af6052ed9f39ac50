"""The rows that a fit uses: the complete ones, with their response, weights and blocks."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import pandas as pd

from pycito.data.options import RowOptions
from pycito.data.weights import read_blocks, read_weights
from pycito.errors import ArgumentError, DataError, FormulaError, warn
from pycito.formula import Columns, Design, Encoder, Response

FAR, CASES, COPIES = "far", "cases", "copies"


@dataclass(frozen=True, eq=False)
class Sample:
    """The complete rows of a data set. `kept` marks them among all rows that were given.

    Attributes
    ----------
    counts
        For a table of counts, those of the kept rows. Each is then repeated for each case, or once for none.
    steps
        What a fit did to its rows: it left out FAR responses, repeated CASES, or made COPIES blocks.
    """

    columns: Columns
    response: Response
    weights: np.ndarray | None  # (row, 1 or term)
    blocks: np.ndarray | None
    kept: np.ndarray
    counts: np.ndarray | None = None
    steps: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.columns)

    def take(self, rows: np.ndarray) -> Self:
        weights, blocks = (None if x is None else x[rows] for x in (self.weights, self.blocks))
        columns, response = self.columns.take(rows), self.response.take(rows)
        return replace(self, columns=columns, response=response, weights=weights, blocks=blocks)

    @property
    def repeats(self) -> np.ndarray:
        """How often it holds each of the rows that were given."""
        repeats = self.kept.astype(np.int64)
        repeats[self.kept] = 1 if self.counts is None else self.counts.clip(1)
        return repeats

    @property
    def originals(self) -> np.ndarray | slice:
        """One of its rows for each kept row that was given."""
        return slice(None) if self.counts is None else self.counts.clip(1).cumsum() - 1

    def validation_rows(self, validation: float | np.ndarray | str | None) -> float | np.ndarray:
        """A fraction as it is; positions or flags of the rows given as positions among the kept rows."""
        if not isinstance(validation, np.ndarray):
            return validation if isinstance(validation, float) else 0.0
        given = len(self.kept)
        if validation.dtype == bool:
            if len(validation) != given:
                raise ArgumentError(f"validation has {len(validation)} flags, but the data has {given} rows.")
            return np.flatnonzero(validation.repeat(self.repeats)) if validation.any() else 0.0
        if validation.min() < 0 or validation.max() >= given:
            outside = validation.min() if validation.min() < 0 else validation.max()
            raise ArgumentError(
                f"validation names row {outside:g}, but positions count from 0 to {given - 1} in this data."
            )
        return np.flatnonzero(np.isin(np.arange(given).repeat(self.repeats), validation))


def take_sample(
    encoder: Encoder, columns: Columns, frame: pd.DataFrame, options: RowOptions, is_new_fit: bool = False
) -> tuple[Sample, Design]:
    """Keep the complete rows, and say how many are lost and why. `frame` serves look-ups by column name."""
    response = encoder.response(columns)
    if response is None:
        raise FormulaError(f"The formula {encoder.formula!r} has no response. Write it left of the ~.")
    design = encoder.design(columns)
    weights = None if options.weights is None else read_weights(options.weights, frame)
    blocking = options.bootstrap_blocking_variable
    blocks = None if blocking is None else read_blocks(blocking, frame)

    gaps = {} if weights is None else {"weights": np.isnan(weights).any(1)}
    gaps |= {} if blocks is None else {"bootstrap_blocking_variable": blocks < 0}
    kept = design.complete & ~np.logical_or.reduce([np.isnan(response.values).any(1), *gaps.values()])
    if not len(kept):
        raise DataError("The data has no rows.")
    if kept.all():
        return Sample(columns, response, weights, blocks, kept), design

    causes = encoder.missing_by_variable(columns) | {name: int(gap.sum()) for name, gap in gaps.items()}
    _report_dropped(kept, causes, options.na_action, encoder, is_new_fit)
    rows = np.flatnonzero(kept)
    return Sample(columns, response, weights, blocks, kept).take(rows), design.take(rows)


def _report_dropped(
    kept: np.ndarray, causes: dict[str, int], na_action: str, encoder: Encoder, is_new_fit: bool
) -> None:
    """Only a new fit can take another formula or `na_action`, so other calls are not advised to."""
    worst = sorted((name for name, count in causes.items() if count), key=lambda name: -causes[name])
    where = ", ".join(f"{name}: {causes[name]}" for name in worst[:5]) + (", ..." if len(worst) > 5 else "")
    fills = is_new_fit and not encoder.imputes and not encoder.fillable.isdisjoint(worst)
    fill = ", or fill the predictors' gaps with na_action='impute'" if fills else ""
    if worst and worst[0] in {array.entry for array in encoder.arrays.values()}:
        fix = "replace NaN in the samples, as np.nan_to_num does"
    elif worst and is_new_fit and worst[0] in encoder.fillable:
        fix = f"leave the emptiest columns out{fill}"
    else:
        fix = f"supply the missing values{fill}"
    if not kept.any():
        raise DataError(f"The data has no complete rows (missing values in {where}). To get some, {fix}.")
    lost = f"{(~kept).sum()} of {len(kept)} rows"
    if na_action == "raise":
        drop = "Drop those rows or supply the values, as the fit has na_action='raise'"
        if is_new_fit:
            drop = f"Drop them with na_action='drop'{fill}"
        raise DataError(f"{lost} have missing values ({where}). {drop}.")
    more = f" Only {kept.sum()} are left. To keep more, {fix}." if 2 * kept.sum() < len(kept) else ""
    warn(f"Dropped {lost} because of missing values ({where}).{more}")
