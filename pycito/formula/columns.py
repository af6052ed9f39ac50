"""The snapshot of a table that a model works on."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from pycito.arrays import Source
from pycito.formula.tables.values import MISSING, Value, coded


@dataclass(frozen=True, eq=False)
class Columns:
    """The columns that a model uses, copied out of the user's table and normalised.

    `columns[name]` is read-only: float64 with NaN for a numeric variable, else level codes from 0.
    A missing level is -1, and levels let through by `unseen="average"` follow the known ones.
    """

    index: pd.Index
    predictors: dict[str, Value]
    responses: dict[str, Value]  # apart, as X and Y may share names
    arrays: dict[str, Source] = field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, name: str) -> np.ndarray:
        value = self.predictors[name] if name in self.predictors else self.responses[name]
        view = (coded(value) if value.is_categorical else value).data.view()
        view.flags.writeable = False
        return view

    def take(self, rows: np.ndarray | slice) -> Columns:
        predictors, responses = (
            {name: value._replace(data=value.data[rows]) for name, value in values.items()}
            for values in (self.predictors, self.responses)
        )
        arrays = {name: source.take(rows) for name, source in self.arrays.items()}
        return Columns(self.index[rows], predictors, responses, arrays)

    def assign(self, name: str, values: Any) -> Columns:
        """A copy with one predictor replaced by a scalar or an array, in the form of `columns[name]`."""
        old = self.predictors[name]
        data = np.array(values, dtype=np.intp if old.is_coded else float)
        if old.kind == "logical":
            data[data == MISSING] = np.nan
        new = old._replace(data=np.broadcast_to(data, len(self)))
        return replace(self, predictors=self.predictors | {name: new})
