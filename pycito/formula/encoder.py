"""A formula fitted to training data, which encodes those and any later rows in the same way."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple, TypedDict, Unpack

import numpy as np
import pandas as pd

from pycito.arrays import Source
from pycito.errors import ArgumentError, ArgumentTypeError, DataError
from pycito.formula.absent import AbsentLevels
from pycito.formula.columns import Columns
from pycito.formula.embeddings import Embedding
from pycito.formula.inputs import Design, Group, RightHandSide, known_codes
from pycito.formula.layout import TermFactor
from pycito.formula.multimodal.branches import Multimodal
from pycito.formula.multimodal.entries import ArrayInput, Entries, VariableOrigins
from pycito.formula.multimodal.resolving import Resolver
from pycito.formula.new_data import NewData, by_entry
from pycito.formula.outcome import LeftHandSide, with_digits_in_order
from pycito.formula.raw_columns import adapted
from pycito.formula.response import Response
from pycito.formula.syntax.nodes import Node, bound_columns
from pycito.formula.syntax.terms import DOT, Expansion, expand, read_formula
from pycito.formula.tables.frames import Table, as_frame, named_frame, pair_rows, rows_of
from pycito.formula.tables.guards import warn_of_copied_response, warn_of_totals_row
from pycito.formula.tables.levels import level_key, level_positions
from pycito.formula.variables import Variable

# The first fit fills this dict, so that later ones share its samples and what was computed of them.
_Opened = dict[str, Source] | None


class LearnOptions(TypedDict, total=False):
    """The keywords that every constructor of an Encoder takes."""

    impute: bool
    adapt: bool  # whether factors with many levels are embedded, and IDs left out
    learn_rows: np.ndarray | None  # fill values and level shares come from those that have a response
    mixed: bool  # whether `cbind(a, b)` or `a + b` may join numbers and factors
    intercept: bool  # whether the model has one: a hidden layer's biases stay in spite of `0 +`


class _TrainingData(NamedTuple):
    """The tables, arrays and constants in which the names of a formula are looked up."""

    predictors: Table
    responses: Table
    arrays: dict[str, Source]
    context: Mapping[str, Any]


@dataclass(frozen=True, eq=False, repr=False)
class Encoder:
    """A fitted formula, which turns tables into the inputs and the response of a network.

    Attributes
    ----------
    formula
        The formula as text, for printing.
    variables
        The predictor columns in order of appearance, without those that only an offset uses.
    arrays
        The array inputs, one per cnn term, by name.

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
    _inputs: RightHandSide
    _outcome: LeftHandSide | None
    _from_xy: bool = False
    arrays: dict[str, ArrayInput] = field(default_factory=dict)
    _catalogue: VariableOrigins | None = None  # None if the data are one table

    def __repr__(self) -> str:
        return f"Encoder({self.formula!r})"

    @classmethod
    def fit(
        cls,
        formula: str,
        frame: Any,
        *,
        context: Mapping[str, Any] | None = None,
        not_in_dot: Collection[str] = (),
        default_response: Sequence[str] = (),
        **options: Unpack[LearnOptions],
    ) -> tuple[Encoder, Columns]:
        """Fit a formula. `default_response` names the columns to use if it has no left side."""
        formula, response, right = read_formula(formula, default_response)
        table = Table(as_frame(frame), "the data")
        expansion = expand(right, response, list(table.positions), not_in_dot)
        data = _TrainingData(table, table, {}, _checked(context))
        return _learn(formula, [expansion], response, data, **options)

    @classmethod
    def fit_xy(cls, X: Any, Y: Any, **options: Unpack[LearnOptions]) -> tuple[Encoder, Columns]:
        """Fit all columns of `X` to all columns of `Y`. Rows pair by position."""
        x_table, (y_table, response) = Table(as_frame(X, "X"), "X"), _response_table(Y)
        pair_rows([rows_of("X", X, x_table.frame), rows_of("Y", Y, y_table.frame)])
        expansion = expand(DOT, None, list(x_table.positions))
        data = _TrainingData(x_table, y_table, {}, {})
        encoder, columns = _learn(f"{response.label} ~ .", [expansion], response, data, **options)
        return replace(encoder, _from_xy=True), columns

    @classmethod
    def fit_array(
        cls, X: Any, Y: Any, *, transform: Any = None, opened: _Opened = None, **options: Unpack[LearnOptions]
    ) -> tuple[Encoder, Columns]:
        """Fit the samples of `X`, the one array input, to all columns of `Y`. Rows pair by position."""
        y_table, response = _response_table(Y)
        entries = Entries({"X": X}, None)
        arrays, sources = _open_once(entries, {"X": ArrayInput("X", (), transform)}, opened)
        index = entries.pair([], sources, [rows_of("Y", Y, y_table.frame)])
        data = _TrainingData(entries.gather({}, index), with_digits_in_order(y_table, response), sources, {})
        encoder, columns = _learn(f"{response.label} ~ X", [], response, data, **options)
        return replace(encoder, arrays=arrays, _from_xy=True, _catalogue=VariableOrigins()), columns

    @classmethod
    def fit_multimodal(
        cls,
        multimodal: Multimodal,
        data_list: Mapping[str, Any],
        *,
        transforms: Mapping[str, Any] | None = None,
        opened: _Opened = None,
        context: Mapping[str, Any] | None = None,
        not_in_dot: Collection[str] = (),
        **options: Unpack[LearnOptions],
    ) -> tuple[Encoder, Columns]:
        """Fit all terms. `transforms` are by the name of a cnn term, or of the entry that it reads."""
        entries, context = Entries(data_list, "dataList"), _checked(context)
        catalogue, response, expansions = Resolver(multimodal, entries, context, not_in_dot).resolve()
        arrays, sources = _open_once(entries, multimodal.array_inputs(transforms or {}), opened)
        index = entries.pair([catalogue.predictors, catalogue.responses], by_entry(arrays, sources))
        responses = with_digits_in_order(entries.gather(catalogue.responses, index), response)
        predictors = entries.gather(catalogue.predictors, index)
        data = _TrainingData(predictors, responses, sources, {**data_list, **context})
        encoder, columns = _learn(multimodal.formula, expansions, response, data, **options)
        return replace(encoder, arrays=arrays, _catalogue=catalogue), columns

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

    @property
    def groups(self) -> tuple[Group, ...]:
        """One per dnn term; a plain formula is one term."""
        return self._inputs.groups

    @property
    def fillable(self) -> set[str]:
        """The columns in which a gap costs no row once they are imputed."""
        return self._inputs.fillable.difference(self._outcome.side.variables if self._outcome else ())

    @cached_property
    def calendars(self) -> dict[str, int | None]:
        """The dates that enter with their cycles, each with the position of its days' embedding, if any."""
        days = {piece.variables[0]: j for j, piece in enumerate(self._inputs.embedded) if piece.is_day}
        dates = [piece.variables[0] for piece in self._inputs.pieces if piece.function == "calendar"]
        return {name: days.get(name) for name in dates}

    def embedding_codes(self, columns: Columns, position: int) -> np.ndarray:
        """`design(columns).codes[:, position]` without the other terms."""
        piece = self._inputs.embedded[position]
        return known_codes(piece, piece.evaluate(self._inputs.evaluator(columns)))

    @property
    def imputes(self) -> bool:
        return any(variable.fill is not None for variable in self.variables.values())

    @property
    def row_arguments(self) -> tuple[str, ...]:
        """The arguments in which the fit was given its rows."""
        if self._from_xy:
            return "X", "Y"
        return ("data",) if self._catalogue is None else ("dataList",)

    @property
    def _new_data(self) -> NewData:
        return NewData(self._inputs, self._outcome, self._from_xy, self.arrays, self._catalogue)

    def read(self, data: Any, *, unseen: str = "error", response: bool = False, Y: Any = None) -> Columns:
        """Check new data against the training columns. `unseen="average"` lets new levels through."""
        return self._new_data.read(data, unseen, response, Y)

    def lookup_frame(self, data: Any, Y: Any = None) -> pd.DataFrame:
        """The table, with a row per sample, in which weights, blocks and groups are looked up by name."""
        return self._new_data.lookup_frame(data, Y)

    def design(self, columns: Columns) -> Design:
        """Encode rows. Each row's result is independent of the others."""
        return self._inputs.design(columns)

    def design_columns(self, columns: Columns, positions: Sequence[int]) -> np.ndarray:
        """`design(columns).x[:, positions]` without the other terms; NaN where a transform is infinite."""
        return self._inputs.design_columns(columns, positions)

    def derivative(self, columns: Columns, name: str, other: str | None = None) -> np.ndarray:
        """The derivative of `variables[name].columns` by `name`, and then by `other`: (row, column)."""
        names = [name] if other is None else [name, other]
        for by in names:
            if by not in self.variables or self.variables[by].levels is not None:
                raise ArgumentError(f"{by!r} is not a numeric predictor, so there is no derivative by it.")
        return self._inputs.derivative(columns, names)

    def response(self, columns: Columns) -> Response | None:
        return None if self._outcome is None else self._outcome.response(columns)

    def missing_by_variable(self, columns: Columns) -> dict[str, int]:
        """How many rows each column, array or term that gives NaN makes incomplete. Causes may share rows."""
        gaps = self._outcome.gaps(columns) if self._outcome is not None and columns.responses else {}
        for cause, rows in self._inputs.gaps(columns).items():
            gaps[cause] = gaps.get(cause, False) | rows
        for entry, source in by_entry(self.arrays, columns.arrays).items():
            gaps[entry] = gaps.get(entry, False) | ~source.complete()
        return {cause: int(rows.sum()) for cause, rows in gaps.items() if rows.any()}

    @cached_property
    def _dummy_pieces(self) -> list[TermFactor]:
        return [piece for piece in self._inputs.pieces if piece.coding == "dummy"]

    @property
    def level_counts(self) -> tuple[int, ...]:
        """The number of levels of each dummy-coded factor."""
        return tuple(len(piece.levels) for piece in self._dummy_pieces)

    def level_codes(self, columns: Columns) -> list[np.ndarray]:
        """Each dummy-coded factor's codes; -1 for a missing or new level."""
        evaluator = self._inputs.evaluator(columns)
        return [known_codes(piece, piece.evaluate(evaluator)) for piece in self._dummy_pieces]

    def reference_level(self, name: str) -> int:
        """The position, among a factor's levels, of the one that the formula compares the others with."""
        positions = level_positions(self.variables[name].levels or ())
        firsts = (level_key(piece.levels[0]) for piece in self._dummy_pieces if piece.variables == (name,))
        return next((positions[first] for first in firsts if first in positions), 0)

    @cached_property
    def _absent_levels(self) -> dict[tuple[int | None, bool], AbsentLevels]:
        """Filled on demand, by group and whether there is a bias."""
        return {}

    def average_absent(
        self,
        weight: np.ndarray,
        bias: np.ndarray | None,
        shares: Sequence[np.ndarray | None],
        group: int | None = None,
    ) -> None:
        """Change a first layer in place, so that levels with share 0 act as the average of the others.

        `weight` is shaped (out, design column) and `bias` (out,). `shares` has an entry per dummy-coded
        factor. Rows of present levels keep their output. An absent reference level needs a bias or
        marginal columns to be shifted into; where there are none, that term leaves it as it is.
        With `group`, `weight` has only that group's columns, while `shares` still lists every factor.
        """
        key = group, bias is not None
        if key not in self._absent_levels:
            self._absent_levels[key] = AbsentLevels(self._inputs.pieces, self._inputs.terms_of(group), key[1])
        self._absent_levels[key].average(weight, bias, shares)


def _learn(
    formula: str,
    expansions: Sequence[Expansion],
    response: Node | None,
    data: _TrainingData,
    impute: bool = False,
    adapt: bool = False,
    learn_rows: np.ndarray | None = None,
    mixed: bool = False,
    intercept: bool = True,
) -> tuple[Encoder, Columns]:
    columns = Columns(data.predictors.frame.index.copy(), {}, {}, data.arrays)
    rows = np.ones(len(columns), dtype=bool) if learn_rows is None else np.asarray(learn_rows)
    if rows.dtype != bool or rows.shape != (len(columns),):
        raise ArgumentError(f"learn_rows must be one boolean for each of the {len(columns):,} rows.")
    outcome = None
    if response is not None:
        outcome, responses = LeftHandSide.learn(response, data.responses, data.context, mixed)
        columns = replace(columns, responses=responses)
        for gaps in outcome.gaps(columns).values():
            rows = rows & ~gaps
    for source in data.arrays.values():
        rows = rows & source.complete()
    if adapt and len(columns):
        expansions = [adapted(expansion, data.predictors, data.context) for expansion in expansions]
    inputs, predictors = RightHandSide.learn(
        expansions, data.predictors, data.context, impute and bool(rows.any()), rows, intercept
    )
    in_dot = {name for expansion in expansions for name in expansion.only_in_dot}
    warn_of_copied_response(columns.responses, {n: v for n, v in predictors.items() if n in in_dot})
    warn_of_totals_row([*columns.responses.items(), *predictors.items()])
    names = [name for expansion in expansions for name in expansion.names if name in predictors]
    used = [inputs.side.variables[name] for name in names]
    variables = {v.name: v for v in used if v.columns or v.embedding is not None}
    return Encoder(formula, variables, inputs, outcome), replace(columns, predictors=predictors)


def _checked(context: Any) -> Mapping[str, Any]:
    if not isinstance(context, Mapping | None):
        raise ArgumentTypeError(f"context must be a dict by name, not {type(context).__name__}.")
    return context or {}


def _response_table(Y: Any) -> tuple[Table, Node]:
    table = Table(named_frame(Y, "Y", "Y")[0], "Y")
    if not table.positions:
        raise DataError("Y has no columns.")
    return table, bound_columns(list(table.positions))


def _open_once(
    entries: Entries, arrays: Mapping[str, ArrayInput], opened: _Opened
) -> tuple[dict[str, ArrayInput], dict[str, Source]]:
    """The `arrays` with their shapes, and their samples."""
    opened = {} if opened is None else opened
    opened.update(opened or entries.sources(arrays))
    return {name: array._replace(shape=opened[name].shape) for name, array in arrays.items()}, opened
