"""The rows that a fit uses: the complete ones, with their response, weights and blocks."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
import pandas as pd

from pycito.data.options import RowOptions
from pycito.data.weights import read_blocks, read_weights
from pycito.errors import ArgumentError, DataError, FormulaError, warn
from pycito.formula import Columns, Design, Encoder, Response


@dataclass(frozen=True, eq=False)
class Sample:
    """`kept` marks, among the rows given, those that every other field describes."""

    columns: Columns
    response: Response
    weights: np.ndarray | None  # (row, 1 or term)
    blocks: np.ndarray | None
    kept: np.ndarray

    def __len__(self) -> int:
        return len(self.columns)

    def validation_rows(self, validation: float | np.ndarray | str | None) -> float | np.ndarray:
        """A fraction as it is; positions or flags of the rows given as positions among the kept rows."""
        if not isinstance(validation, np.ndarray):
            return validation if isinstance(validation, float) else 0.0
        given = len(self.kept)
        if validation.dtype == bool:
            if len(validation) != given:
                raise ArgumentError(f"validation has {len(validation)} flags, but the data has {given} rows.")
            return np.flatnonzero(validation[self.kept]) if validation.any() else 0.0
        if validation.min() < 0 or validation.max() >= given:
            outside = validation.min() if validation.min() < 0 else validation.max()
            raise ArgumentError(
                f"validation names row {outside:g}, but positions count from 0 to {given - 1} in this data."
            )
        return np.flatnonzero(np.isin(np.flatnonzero(self.kept), validation))


def take_sample(
    encoder: Encoder, columns: Columns, frame: pd.DataFrame, options: RowOptions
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
    _report_dropped(kept, causes, options.na_action, {each.entry for each in encoder.arrays.values()})
    rows = np.flatnonzero(kept)
    sample = Sample(columns.take(rows), response.take(rows), _rows(weights, rows), _rows(blocks, rows), kept)
    return sample, design.take(rows)


def _rows(values: np.ndarray | None, rows: np.ndarray) -> np.ndarray | None:
    return None if values is None else values[rows]


def _report_dropped(kept: np.ndarray, causes: dict[str, int], na_action: str, arrays: set[str]) -> None:
    worst = sorted(((count, name) for name, count in causes.items() if count), key=lambda cause: -cause[0])
    where = ", ".join(f"{name}: {count}" for count, name in worst[:5]) + ", ..." * (len(worst) > 5)
    # Imputing fills no gap in a sample.
    in_arrays = [name in arrays for _, name in worst]
    fills = na_action != "impute" and not all(in_arrays)
    fill = ", or fill the predictors' gaps with na_action='impute'" * fills
    if not kept.any():
        fix = (
            "Replace NaN in the samples, as np.nan_to_num does"
            if any(in_arrays[:1])
            else f"Leave the emptiest columns out of the formula{fill}"
        )
        raise DataError(f"The data has no complete rows (missing values in {where}). {fix}.")
    lost = f"{(~kept).sum()} of {len(kept)} rows"
    if na_action == "raise":
        raise DataError(f"{lost} have missing values ({where}). Drop them with na_action='drop'{fill}.")
    is_most = 2 * kept.sum() < len(kept) and not any(in_arrays[:1])
    fix = f" Only {kept.sum()} are left. To keep more, leave the emptiest columns out of the formula{fill}."
    warn(f"Dropped {lost} because of missing values ({where}).{fix * bool(is_most)}")
