"""The left-hand side of a fitted formula."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from pycito.errors import DataError
from pycito.formula import learning
from pycito.formula.columns import Columns
from pycito.formula.evaluate import Evaluator
from pycito.formula.frames import Table
from pycito.formula.inputs import TRANSFORM_FIX
from pycito.formula.layout import Piece
from pycito.formula.levels import sample_of
from pycito.formula.nodes import Name, Node
from pycito.formula.reading import check_finite
from pycito.formula.response import Response
from pycito.formula.values import MISSING, Value, new_levels_in


@dataclass(frozen=True, eq=False)
class Outcome:
    side: learning.Side
    piece: Piece

    @classmethod
    def learn(cls, node: Node, table: Table, context: Mapping[str, Any]) -> tuple[Outcome, dict[str, Value]]:
        side, evaluator = learning.learn_side([node], table, context)
        learning.check_unasked_factors([node], evaluator)
        return cls(side, learning.learn_piece(node, evaluator)), dict(evaluator.values)

    @property
    def label(self) -> str:
        node = self.piece.node
        return node.name if isinstance(node, Name) and node.name else node.label

    def value(self, columns: Columns) -> Value:
        if columns.responses.keys() != self.side.variables.keys():
            raise DataError(f"These rows were read without the response, {self.label}.")
        value = self.piece.evaluate(Evaluator(columns.responses, len(columns), self.side.memory))
        if new := new_levels_in(value):
            raise DataError(
                f"The response {self.label} has levels the model was not trained on: {sample_of(new)}. "
                "Drop those rows, or refit with data that includes them."
            )
        check_finite(value.data, columns.index, f"The response {self.label}", TRANSFORM_FIX)
        return value

    def response(self, columns: Columns) -> Response:
        value = self.value(columns)
        if value.is_coded:
            codes = np.where(value.data == MISSING, np.nan, value.data)
            return Response(self.label, (self.label,), codes[:, None], self.piece.levels)
        if value.data.ndim == 1:
            return Response(self.label, (self.label,), value.data[:, None].copy())
        names = value.names or tuple(self.label + suffix for suffix in self.piece.suffixes)
        return Response(self.label, _distinct(names), value.data)


def _distinct(names: tuple[str, ...]) -> tuple[str, ...]:
    taken: dict[str, None] = {}
    for name in names:
        candidate, copies = name, 0
        while candidate in taken:
            copies += 1
            candidate = f"{name}.{copies}"
        taken[candidate] = None
    return tuple(taken)
