"""A formula fitted to training data, which encodes those and any later rows in the same way."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from pycito.checks import check_choice, suggest
from pycito.errors import ArgumentError, ArgumentTypeError, DataError
from pycito.formula.absent import AbsentLevels
from pycito.formula.columns import Columns
from pycito.formula.embeddings import Embedding
from pycito.formula.frames import Table, as_frame, check_paired, named_frame
from pycito.formula.inputs import Design, Inputs, known_codes
from pycito.formula.layout import Piece
from pycito.formula.levels import sample_of
from pycito.formula.nodes import Node, bound_columns
from pycito.formula.outcome import Outcome
from pycito.formula.response import Response
from pycito.formula.terms import DOT, Expansion, expand, read_formula
from pycito.formula.values import new_levels_in
from pycito.formula.variables import Variable


@dataclass(frozen=True, eq=False, repr=False)
class Encoder:
    """Turns tables into the inputs and the response of a network.

    Attributes
    ----------
    formula
        The formula as text, for printing.
    variables
        The predictor columns in order of appearance, without those that only an offset uses.

    Examples
    --------
    >>> table = {"y": [1, 2, 4], "x": [0.5, 1.5, 2.0], "g": ["a", "b", "a"]}
    >>> encoder, columns = Encoder.fit("y ~ x * g", table)
    >>> encoder.column_names
    ('x', 'gb', 'x:gb')
    >>> encoder.design(encoder.read({"x": [3], "g": ["b"]})).x
    array([[3., 1., 3.]])
    """

    formula: str
    variables: dict[str, Variable]
    _inputs: Inputs
    _outcome: Outcome | None
    _from_xy: bool = False

    def __repr__(self) -> str:
        return f"Encoder({self.formula!r})"

    @classmethod
    def fit(
        cls,
        formula: str,
        frame: Any,
        *,
        context: Mapping[str, Any] | None = None,
        impute: bool = False,
        learn_rows: np.ndarray | None = None,
        not_in_dot: Collection[str] = (),
        mixed: bool = False,
        default_response: Sequence[str] = (),
    ) -> tuple[Encoder, Columns]:
        """Fit a formula. Fill values and level shares come from the `learn_rows` that have a response.

        With `mixed`, `cbind(a, b)` or `a + b` may join numbers and factors. `default_response` names the
        columns to use if the formula has no left side.
        """
        formula, response, right = read_formula(formula, default_response)
        if not isinstance(context, Mapping | None):
            raise ArgumentTypeError(f"context must be a dict by name, not {type(context).__name__}.")
        table = Table(as_frame(frame), "the data")
        expansion = expand(right, response, list(table.positions), not_in_dot)
        return cls._learn(
            formula, expansion, table, response, table, context or {}, impute, learn_rows, mixed
        )

    @classmethod
    def fit_xy(
        cls,
        X: Any,
        Y: Any,
        *,
        impute: bool = False,
        learn_rows: np.ndarray | None = None,
        mixed: bool = False,
    ) -> tuple[Encoder, Columns]:
        """Fit all columns of `X` to all columns of `Y`. Rows pair by position."""
        x_table, y_table = Table(as_frame(X, "X"), "X"), Table(named_frame(Y, "Y", "Y")[0], "Y")
        check_paired(X, Y, x_table.frame, y_table.frame)
        if not y_table.positions:
            raise DataError("Y has no columns.")
        response = bound_columns(list(y_table.positions))
        expansion = expand(DOT, None, list(x_table.positions))
        encoder, columns = cls._learn(
            f"{response.label} ~ .", expansion, x_table, response, y_table, {}, impute, learn_rows, mixed
        )
        return replace(encoder, _from_xy=True), columns

    @classmethod
    def _learn(
        cls,
        formula: str,
        expansion: Expansion,
        table: Table,
        response: Node | None,
        response_table: Table,
        context: Mapping[str, Any],
        impute: bool,
        learn_rows: np.ndarray | None,
        mixed: bool,
    ) -> tuple[Encoder, Columns]:
        columns = Columns(table.frame.index.copy(), {}, {})
        rows = np.ones(len(columns), dtype=bool) if learn_rows is None else np.asarray(learn_rows)
        if rows.dtype != bool or rows.shape != (len(columns),):
            raise ArgumentError(f"learn_rows must be one boolean for each of the {len(columns):,} rows.")
        outcome = None
        if response is not None:
            outcome, responses = Outcome.learn(response, response_table, context, mixed)
            columns = replace(columns, responses=responses)
            for gaps in outcome.gaps(columns).values():
                rows = rows & ~gaps
        inputs, predictors = Inputs.learn(expansion, table, context, impute, rows)
        used = [inputs.side.variables[name] for name in expansion.names if name in predictors]
        variables = {v.name: v for v in used if v.columns or v.embedding is not None}
        return cls(formula, variables, inputs, outcome), replace(columns, predictors=predictors)

    @cached_property
    def terms(self) -> tuple[str, ...]:
        """R's term labels, without offsets and embeddings."""
        return tuple(map(self._inputs.label, self._inputs.terms))

    @cached_property
    def column_names(self) -> tuple[str, ...]:
        return tuple(name for term in self._inputs.terms for name in term.names(self._inputs.pieces))

    @cached_property
    def term_of_column(self) -> tuple[int, ...]:
        return tuple(at for at, term in enumerate(self._inputs.terms) for _ in range(term.start, term.stop))

    @cached_property
    def is_numeric(self) -> np.ndarray:
        """Per design column: False for pure dummies and missingness indicators."""
        pieces = self._inputs.pieces
        by_term = [any(pieces[at].coding != "dummy" for at in term.pieces) for term in self._inputs.terms]
        return np.array([by_term[at] for at in self.term_of_column], dtype=bool)

    @property
    def embeddings(self) -> tuple[Embedding, ...]:
        return self._inputs.embeddings

    def read(self, data: Any, *, unseen: str = "error", response: bool = False, Y: Any = None) -> Columns:
        """Check new data against the training columns. `unseen="average"` lets new levels through."""
        check_choice("unseen", unseen, ("error", "average"))
        table = Table(self._new_frame(data), "the new data")
        columns = Columns(table.frame.index.copy(), self._inputs.side.read(table), {})
        if unseen == "error":
            self._refuse_new_levels(columns)
        if response and self._outcome is not None:
            names = list(self._outcome.side.variables)
            if Y is not None:
                y_frame, unnamed = named_frame(Y, "Y", "Y")
                check_paired(data, Y, table.frame, y_frame)
                if unnamed or len(names) == y_frame.shape[1] == 1:
                    y_frame = _by_position(y_frame, names, "Y")
                table = Table(y_frame, "Y")
            elif self._from_xy and (shared := [name for name in names if name in columns.predictors]):
                raise DataError(
                    f"X and Y both had a column {shared[0]!r}, so the response must be given as Y."
                )
            columns = replace(columns, responses=self._outcome.side.read(table))
            self._outcome.values(columns)
        return columns

    def _new_frame(self, data: Any) -> pd.DataFrame:
        needed = list(self._inputs.side.variables)
        if isinstance(data, pd.Series) and needed and set(needed) <= set(map(str, data.index)):
            return data.to_frame().T  # one row, as frame.iloc[0] gives it
        frame, unnamed = named_frame(data, "the new data")
        if unnamed and self._from_xy:
            return _by_position(frame, needed, "The new data")
        if unnamed and not set(needed) <= set(frame.columns):
            raise DataError(
                "The new data have no column names, but the model was fitted with a formula. "
                f"Pass a data frame or a dict with the columns {sample_of(needed, 10)}."
            )
        return frame

    def _refuse_new_levels(self, columns: Columns) -> None:
        evaluator = self._inputs.evaluator(columns, impute=False)
        for piece in self._inputs.pieces + self._inputs.embedded:
            if piece.levels and (new := new_levels_in(piece.evaluate(evaluator))):
                subject = f"Column {piece.variables[0]!r}" if piece.is_column else piece.node.label
                hint = suggest(new[0], piece.levels[:1000]) if isinstance(new[0], str) else ""
                raise DataError(
                    f"{subject} has levels the model was not trained on: {sample_of(new)}.{hint} Drop those "
                    'rows, refit with data that includes them, or pass unseen="average".'
                )

    def design(self, columns: Columns) -> Design:
        """Encode rows. Each row's result is independent of the others."""
        return self._inputs.design(columns)

    def design_columns(self, columns: Columns, positions: Sequence[int]) -> np.ndarray:
        """`design(columns).x[:, positions]`, without computing the other terms."""
        return self._inputs.design_columns(columns, positions)

    def derivative(self, columns: Columns, name: str, other: str | None = None) -> np.ndarray:
        """The derivative of `variables[name].columns` by `name`, and then by `other`: (row, column)."""
        names = [name] if other is None else [name, other]
        for each in names:
            if each not in self.variables or self.variables[each].levels is not None:
                raise ArgumentError(f"{each!r} is not a numeric predictor, so there is no derivative by it.")
        return self._inputs.derivative(columns, names)

    def response(self, columns: Columns) -> Response | None:
        return None if self._outcome is None else self._outcome.response(columns)

    def missing_by_variable(self, columns: Columns) -> dict[str, int]:
        """How many rows each column, or term that gives NaN, makes incomplete. Causes may share rows."""
        gaps = self._outcome.gaps(columns) if self._outcome is not None and columns.responses else {}
        for cause, rows in self._inputs.gaps(columns).items():
            gaps[cause] = gaps.get(cause, False) | rows
        return {cause: int(rows.sum()) for cause, rows in gaps.items()}

    @cached_property
    def _dummy_pieces(self) -> list[Piece]:
        return [piece for piece in self._inputs.pieces if piece.coding == "dummy"]

    @property
    def level_counts(self) -> tuple[int, ...]:
        """The number of levels of each dummy-coded factor."""
        return tuple(len(piece.levels) for piece in self._dummy_pieces)

    def level_codes(self, columns: Columns) -> list[np.ndarray]:
        """Each dummy-coded factor's codes; -1 for a missing or new level."""
        evaluator = self._inputs.evaluator(columns)
        return [known_codes(piece, piece.evaluate(evaluator)) for piece in self._dummy_pieces]

    @cached_property
    def _absent_levels(self) -> dict[bool, AbsentLevels]:
        return {bias: AbsentLevels(self._inputs.pieces, self._inputs.terms, bias) for bias in (False, True)}

    def average_absent(
        self, weight: np.ndarray, bias: np.ndarray | None, shares: Sequence[np.ndarray | None]
    ) -> None:
        """Change a first layer in place, so that levels with share 0 act as the average of the others.

        `weight` is shaped (out, design column) and `bias` (out,). `shares` has an entry per dummy-coded
        factor. Rows of present levels keep their output. An absent reference level needs a bias or
        marginal columns to be shifted into; where there are none, that term leaves it as it is.
        """
        self._absent_levels[bias is not None].average(weight, bias, shares)


def _by_position(frame: pd.DataFrame, names: list[str], subject: str) -> pd.DataFrame:
    if frame.shape[1] != len(names):
        raise DataError(
            f"{subject} must have {len(names):,} columns, as in training, not {frame.shape[1]:,}. "
            "Arrays are shaped (row, column), also for a single row."
        )
    renamed = frame.copy(deep=False)
    renamed.columns = names
    return renamed
