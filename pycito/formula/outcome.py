"""The left-hand side of a fitted formula."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from pycito.errors import DataError, FormulaError
from pycito.formula import learning
from pycito.formula.columns import Columns
from pycito.formula.functions.evaluate import Evaluator
from pycito.formula.inputs import TRANSFORM_FIX, add_gaps
from pycito.formula.layout import TermFactor
from pycito.formula.response import Response
from pycito.formula.syntax.nodes import Call, Name, Node, Sum, call, name_uses
from pycito.formula.tables.frames import Table
from pycito.formula.tables.guards import MANY_LEVELS
from pycito.formula.tables.levels import Levels, distinct, sample_of
from pycito.formula.tables.reading import check_finite
from pycito.formula.tables.values import Value, new_levels_in

_DIGITS = re.compile(r"-?[0-9]{1,18}")


@dataclass(frozen=True, eq=False)
class LeftHandSide:
    """A fitted left-hand side. It is one piece, or in a mixed response one per argument of cbind()."""

    side: learning.FormulaSide
    label: str
    pieces: tuple[TermFactor, ...]
    names: tuple[str, ...]  # one per piece

    @classmethod
    def learn(
        cls, node: Node, table: Table, context: Mapping[str, Any], mixed: bool
    ) -> tuple[LeftHandSide, dict[str, Value]]:
        names, nodes = zip(*(_parts(node) if mixed else [(_name(node), node)]), strict=True)
        side, evaluator = learning.learn_side(nodes, table, context)
        learning.check_bare_columns(nodes, evaluator, is_response=True)
        pieces = tuple(learning.learn_piece(part, evaluator) for part in nodes)
        return cls(side, names[0] if len(names) == 1 else node.label, pieces, names), dict(evaluator.values)

    def values(self, columns: Columns) -> list[Value]:
        if columns.responses.keys() != self.side.variables.keys():
            raise DataError(f"These rows were read without the response, {self.label}.")
        evaluator = Evaluator(columns.responses, len(columns), self.side.memory)
        values = [piece.evaluate(evaluator) for piece in self.pieces]
        for name, piece, value in zip(self.names, self.pieces, values, strict=True):
            # An unnamed level may be that of a dropped row. In any other row, the loss refuses it.
            if (new := new_levels_in(value)) and not piece.lacks_names:
                raise DataError(
                    f"The response {name} has levels the model was not trained on: {sample_of(new)}. "
                    "Drop those rows, or refit with data that includes them."
                )
            check_finite(value.data, columns.index, f"The response {name}", TRANSFORM_FIX)
        return values

    def gaps(self, columns: Columns) -> dict[str, np.ndarray]:
        """The rows without a response, by the column or expression that causes them."""
        found: dict[str, np.ndarray] = {}
        for piece, value in zip(self.pieces, self.values(columns), strict=True):
            add_gaps(found, piece, value, {name: columns.responses[name] for name in piece.variables})
        return found

    def response(self, columns: Columns) -> Response:
        blocks: list[np.ndarray] = []
        names: list[str] = []
        levels: list[Levels | None] = []
        for name, piece, value in zip(self.names, self.pieces, self.values(columns), strict=True):
            blocks.append(np.where(value.missing(), np.nan, value.data) if value.is_coded else value.data)
            labels = value.names or [name + suffix for suffix in piece.suffixes]
            names += labels
            levels += [value.levels if new_levels_in(value) else piece.levels or None] * len(labels)
        lone_levels = levels[0] if len(levels) == 1 else None
        return Response(self.label, distinct(names), np.column_stack(blocks), lone_levels, tuple(levels))


def _name(node: Node) -> str:
    return node.name if isinstance(node, Name) and node.name else node.label


def _parts(node: Node, name: str | None = None) -> list[tuple[str, Node]]:
    """The named columns of a mixed response: `a + b` or `cbind(a, b)`."""
    if isinstance(node, Sum) and "+" in node.signs[1:] and name is None:
        if "-" in node.signs:
            raise FormulaError(
                f"In the response {node.label}, + separates columns, so - is unclear. Put arithmetic in I()."
            )
        node = call("cbind", *node.args)
    if isinstance(node, Call) and node.function == "cbind" and node.args:
        arguments = zip(node.args, node.keywords, strict=True)
        return [part for arg, keyword in arguments for part in _parts(arg, keyword or _name(arg))]
    return [(name or _name(node), node)]


def with_digits_in_order(table: Table, response: Node) -> Table:
    """Text labels such as "2" and "10" as categories in numeric order, unless an expression converts them."""
    frame = table.frame.copy(deep=False)
    for name, parent in name_uses(response):
        is_bare = parent is None or isinstance(parent, Sum) or getattr(parent, "function", None) == "cbind"
        if is_bare and name in table.positions and pd.api.types.infer_dtype(table.column(name)) == "string":
            labels = table.column(name).dropna().unique()
            if len(labels) <= max(MANY_LEVELS, len(frame) / 2) and all(map(_DIGITS.fullmatch, labels)):
                ordered = sorted(labels, key=lambda label: (int(label), label))
                frame.isetitem(table.positions[name][0], pd.Categorical(table.column(name), ordered))
    return Table(frame, table.argument)
