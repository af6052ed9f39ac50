"""The left-hand side of a formula, evaluated."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from pycito.checks import suggest
from pycito.errors import DataError
from pycito.formula.syntax.nodes import format_name
from pycito.formula.tables.levels import sample_of


@dataclass(frozen=True, eq=False)
class Response:
    """The values of a response: numbers in one or more columns, one factor as codes, or a mix of both.

    Attributes
    ----------
    label
        As the formula writes it: "y", "log(y)" or "cbind(wins, n - wins)".
    names
        One distinct, non-empty name per column of `values`.
    values
        float64, shaped (row, column), with NaN where missing. A factor has one column of codes from 0.
    levels
        A factor's labels as the user's data holds them (text, numbers, False and True); None for numbers
        and for several columns.
    column_levels
        The same for each column. Only in a mixed response does one of several columns have levels.
    """

    label: str
    names: tuple[str, ...]
    values: np.ndarray
    levels: tuple[Hashable, ...] | None = None
    column_levels: tuple[tuple[Hashable, ...] | None, ...] = ()

    def __post_init__(self) -> None:
        if not self.column_levels:
            object.__setattr__(self, "column_levels", (self.levels,) * len(self.names))

    def columns(self, names: str | Sequence[str]) -> Response:
        """The response that one column, or several of numbers or booleans, would be alone."""
        names = (names,) if isinstance(names, str) else tuple(names)
        for name in names:
            if name not in self.names:
                raise DataError(
                    f"The response has no column {name!r}.{suggest(name, self.names)} "
                    f"Its columns are: {sample_of(self.names, 10)}."
                )
        positions = [self.names.index(name) for name in names]
        values, levels = self.values[:, positions], [self.column_levels[at] for at in positions]
        if len(names) == 1:
            return Response(names[0], names, values, levels[0])
        for name, labels in zip(names, levels, strict=True):
            if labels is not None and not (len(labels) == 2 and labels[0] is False and labels[1] is True):
                raise DataError(
                    f"{name!r} holds labels, but several columns can only share a loss if they are numbers "
                    "or booleans. Give it a loss of its own."
                )
        return Response(f"cbind({', '.join(map(format_name, names))})", names, values)

    def take(self, rows: np.ndarray) -> Response:
        return replace(self, values=self.values[rows])
