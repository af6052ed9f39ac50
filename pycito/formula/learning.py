"""Learns from the training data what each side of a formula needs: types, levels and constants."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from pycito.errors import DataError, FormulaError
from pycito.formula.functions.calculus import is_smooth
from pycito.formula.functions.evaluate import CONSTANTS, Evaluator, TransformState
from pycito.formula.functions.factors import LABEL_READERS, as_factor
from pycito.formula.layout import Term, TermFactor
from pycito.formula.syntax.nodes import Call, Name, Node, name_uses, names_in
from pycito.formula.tables import guards
from pycito.formula.tables.frames import Table
from pycito.formula.tables.values import BOOLEAN_LEVELS, Value, coded
from pycito.formula.variables import Variable, learn_variable


@dataclass(frozen=True, eq=False)
class FormulaSide:
    """One side of a fitted formula: the columns that it reads, and what its transforms have learnt."""

    variables: dict[str, Variable]
    memory: TransformState

    def read(self, table: Table) -> dict[str, Value]:
        return {name: variable.read(table.column(name)) for name, variable in self.variables.items()}


def learn_side(
    nodes: Iterable[Node], table: Table, context: Mapping[str, Any]
) -> tuple[FormulaSide, Evaluator]:
    """Read the columns that `nodes` use. The evaluator fills the side's memory as it meets each call."""
    as_labels: dict[str, bool] = {}
    for node in nodes:
        for name, parent in name_uses(node):
            if name == "." and name not in table.positions:
                raise FormulaError(f"In {node.label}, a dot cannot stand for columns. Name each of them.")
            if name in table.positions or parent is None or not (name in context or name in CONSTANTS):
                as_labels[name] = as_labels.get(name, True) and _reads_labels(parent, context)
    for name in as_labels:
        table.position(name)  # a wrong name is reported before anything is read
    rows = len(table.frame)
    if not rows:
        raise DataError(f"There are no rows in {table.argument}.")
    variables, values = {}, {}
    for name, labels in as_labels.items():
        variables[name], values[name] = learn_variable(table.column(name), name, labels)
        guards.warn_of_near_twins(name, values[name])
    side = FormulaSide(variables, TransformState())
    return side, Evaluator(values, rows, side.memory, user_context=context)


def _reads_labels(node: Node | None, context: Mapping[str, Any]) -> bool:
    return isinstance(node, Call) and node.function in LABEL_READERS and node.spelling not in context


def learn_piece(node: Node, evaluator: Evaluator) -> TermFactor:
    value = evaluator.per_row(node)
    variables = tuple(name for name in names_in(node) if name in evaluator.values)
    if not value.is_categorical:
        is_wide = value.data.ndim == 2 and value.data.shape[1] > 1
        return TermFactor(
            node, variables, "number", (value.suffixes or value.column_names) if is_wide else ("",)
        )
    if value.kind == "text" and not isinstance(node, Name):
        value = as_factor(value, state={})
    levels = BOOLEAN_LEVELS if value.kind == "logical" else value.known_levels
    if not levels:
        raise DataError(f"{node.label} has only missing values, so no row is complete.")
    return TermFactor(node, variables, "rank" if value.kind == "ordered" else "dummy", levels=levels)


def learn_offset(node: Node, evaluator: Evaluator) -> TermFactor:
    piece = learn_piece(node, evaluator)
    if piece.coding != "number" or piece.width != 1:
        raise DataError(f"The offset {node.label} must be one column of numbers.")
    return piece


def check_bare_columns(
    nodes: Iterable[Node], evaluator: Evaluator, from_dot: Collection[str] = (), is_response: bool = False
) -> None:
    """Check the columns that no function says how to read."""
    for name, value in ((node.name, evaluator(node)) for node in nodes if isinstance(node, Name)):
        if value.kind == "text":
            guards.check_text(name, value, from_dot=name in from_dot, is_response=is_response)
        if name in from_dot and value.kind == "number":
            guards.warn_of_row_number(name, value)
        elif name in from_dot and value.kind in ("text", "factor"):
            guards.warn_of_thin_levels(name, value)


def check_contrasts(piece: TermFactor) -> None:
    if piece.coding == "dummy" and len(piece.levels) < 2:
        raise DataError(
            f"{piece.node.label} has a single level, {piece.levels[0]!r}, but a factor needs two or more. "
            "Leave it out of the formula or drop it from the data."
        )


def learn_fill(name: str, value: Value, rows: np.ndarray) -> float:
    """The median, or the code of the most frequent level."""
    observed = rows & ~value.missing()
    if not observed.any():
        raise DataError(f"Column {name!r} has no values in the training rows to impute from. Leave it out.")
    if value.is_categorical:
        return int(np.bincount(coded(value).data[observed]).argmax())
    return float(np.median(value.data[observed]))


def with_shares(piece: TermFactor, evaluator: Evaluator, rows: np.ndarray) -> TermFactor:
    if piece.coding == "number":
        return piece
    known = len(piece.levels)
    counts = np.bincount(piece.evaluate(evaluator).data[rows], minlength=known)[:known]
    shares = counts / counts.sum() if counts.any() else np.full(known, 1 / known)
    return replace(piece, shares=tuple(shares.tolist()))


def place_variables(
    side: FormulaSide,
    evaluator: Evaluator,
    pieces: Sequence[TermFactor],
    terms: Sequence[Term],
    embedded: Mapping[str, int],
) -> FormulaSide:
    """Tell each variable where it enters the design."""
    columns: dict[str, list[int]] = {name: [] for name in side.variables}
    for term in terms:
        for name in {name for at in term.pieces for name in pieces[at].variables}:
            columns[name].extend(range(term.start, term.stop))
    smooth, transformed = set(), set()
    for piece in pieces:
        for name in piece.variables if piece.coding == "number" else ():
            if side.variables[name].levels is None and is_smooth(piece.node, name, side.memory.context):
                smooth.add(name)
                if not piece.is_column:
                    transformed.add(name)
    variables = {
        name: replace(
            variable,
            columns=tuple(columns[name]),
            embedding=embedded.get(name),
            smooth=name in smooth,
            fill=evaluator.fills.get(name),
            spread=_spread(evaluator.values[name].data) if name in transformed else 1.0,
        )
        for name, variable in side.variables.items()
    }
    return replace(side, variables=variables)


def _spread(x: np.ndarray) -> float:
    size = float(np.nanmax(np.abs(x))) or 1.0
    return size * (float(np.nanstd(x / size)) or 1.0)
