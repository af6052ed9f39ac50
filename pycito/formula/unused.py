"""Finds the levels that no row of a fit has, and takes their names out of an encoder.

Each keeps its place under a stand-in name, so that codes, design columns and weights stay as they are.
"""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
import pandas as pd

from pycito.formula.columns import Columns
from pycito.formula.embeddings import Embedding
from pycito.formula.encoder import Encoder
from pycito.formula.functions.evaluate import Evaluator
from pycito.formula.functions.registry import FUNCTIONS, bind, builtin_name
from pycito.formula.layout import TermFactor
from pycito.formula.learning import FormulaSide
from pycito.formula.response import Response
from pycito.formula.syntax.nodes import Call, Literal, Name, Node, Operation, Sum
from pycito.formula.tables.levels import Levels, is_stand_in, level_key, stand_in
from pycito.formula.tables.values import Value
from pycito.formula.variables import Variable

_COMPARISONS = ("==", "!=", "%in%", "is.na")
_KEEP_NAMES = ("(", "I", "C", "factor", "as.factor", "as.character", "droplevels", "relevel", "interaction")

Labelled = TypeVar("Labelled", TermFactor, Embedding, Variable)


@dataclass(frozen=True, eq=False)
class UnusedLevels:
    """A stand-in for each unused level, by its key. A name that any part of the model needs has none."""

    stand_ins: dict[str, str]

    @classmethod
    def find(
        cls,
        encoder: Encoder,
        tables: Sequence[Columns],
        trained: Sequence[np.ndarray],
        classes: Iterable[Hashable],
    ) -> UnusedLevels:
        """`trained` marks further levels to keep: of each embedding, then of each dummy-coded factor."""
        inputs, outcome = encoder._inputs, encoder._outcome
        factors = [*inputs.embedded, *(piece for piece in inputs.pieces if piece.coding == "dummy")]
        needed = [*classes]
        for piece, flags in zip(factors, trained, strict=True):
            needed += [piece.levels[code] for code in np.flatnonzero(flags)]
        pieces = [*inputs.pieces, *inputs.offsets, *(replace(p, coding="dummy") for p in inputs.embedded)]
        unused, kept = _sort_levels(inputs.side, pieces, list(map(inputs.evaluator, tables)))
        if outcome is not None:
            evaluators = [Evaluator(table.responses, len(table), outcome.side.memory) for table in tables]
            of_response = _sort_levels(outcome.side, outcome.pieces, evaluators)
            unused, kept = unused + of_response[0], kept + of_response[1]
        keys = set(map(level_key, needed + kept))
        spare = [key for key in dict.fromkeys(map(level_key, unused)) if key not in keys]
        free = (name for name in map(stand_in, range(1, len(keys) + len(spare) + 1)) if name not in keys)
        return cls(dict(zip(spare, free, strict=False)))

    def levels(self, levels: Levels) -> Levels:
        return tuple(self.stand_ins.get(level_key(level), level) for level in levels)

    def encoder(self, encoder: Encoder) -> Encoder:
        inputs, outcome = encoder._inputs, encoder._outcome
        inputs = replace(
            inputs,
            side=self._side(inputs.side),
            pieces=self._renamed(inputs.pieces),
            embedded=self._renamed(inputs.embedded),
            embeddings=self._renamed(inputs.embeddings),
        )
        if outcome is not None:
            outcome = replace(outcome, side=self._side(outcome.side), pieces=self._renamed(outcome.pieces))
        variables = {name: inputs.side.variables[name] for name in encoder.variables}
        return replace(encoder, variables=variables, _inputs=inputs, _outcome=outcome)

    def columns(self, columns: Columns) -> Columns:
        predictors, responses = (
            {name: value._replace(levels=self.levels(value.levels)) for name, value in values.items()}
            for values in (columns.predictors, columns.responses)
        )
        return replace(columns, predictors=predictors, responses=responses)

    def response(self, response: Response) -> Response:
        by_column = tuple(levels and self.levels(levels) for levels in response.column_levels)
        levels = response.levels and self.levels(response.levels)
        return replace(response, levels=levels, column_levels=by_column)

    def _renamed(self, parts: Iterable[Labelled]) -> tuple[Labelled, ...]:
        return tuple(replace(p, levels=self.levels(p.levels)) if p.levels else replace(p) for p in parts)

    def _side(self, side: FormulaSide) -> FormulaSide:
        variables = dict(zip(side.variables, self._renamed(side.variables.values()), strict=True))
        return FormulaSide(variables, replace(side.memory, states=self._states(side.memory.states)))

    def _states(self, states: Mapping[str, Any]) -> dict[str, Any]:
        nested = {name: self._states(state) for name, state in states.items() if isinstance(state, dict)}
        levels = {"levels": self.levels(states["levels"])} if "levels" in states else {}
        return {**states, **nested, **levels}


def _sort_levels(
    side: FormulaSide, pieces: Sequence[TermFactor], evaluators: Sequence[Evaluator]
) -> tuple[list[Hashable], list[Hashable]]:
    """The levels of one side of a formula that no row has, and those that it needs."""
    context = side.memory.context
    computed = {name for p in pieces for name in _computed_with(p.node, p.coding == "dummy", context)}
    unused: list[Hashable] = []
    needed: list[Hashable] = [level for piece in pieces for level in _constants(piece.node, context)]

    def sort(levels: Levels, values: Sequence[Value]) -> bool:
        present = {value.levels[code] for value in values for code in pd.unique(value.data) if code >= 0}
        listed = [*levels, *(level for value in values for level in value.levels[len(levels) :])]
        absent = [level for level in listed if level not in present and not is_stand_in(level)]
        needed.extend([*present, *filter(is_stand_in, listed)])
        unused.extend(absent)
        return bool(absent)

    thinned = set()
    for name, variable in side.variables.items():
        if name in computed or variable.kind == "logical":
            needed += variable.levels or ()
        elif variable.levels and sort(variable.levels, [evaluator(Name(name)) for evaluator in evaluators]):
            thinned.add(name)
    for piece in pieces:
        if piece.levels and thinned & set(piece.variables) and _keeps_names(piece.node, context):
            sort(piece.levels, [piece.evaluate(evaluator) for evaluator in evaluators])
        else:
            needed += piece.levels
    return unused, needed


def _keeps_names(node: Node, context: Mapping[str, Any]) -> bool:
    """Whether the levels of `node` are named after those of its arguments."""
    if not isinstance(node, Call | Operation):
        return isinstance(node, Name)
    name = builtin_name(node)
    by_user = isinstance(node, Call) and node.spelling in context
    return name in _KEEP_NAMES and not by_user and "labels" not in bind(node, FUNCTIONS[name])[1]


def _computed_with(node: Node, by_name: bool, context: Mapping[str, Any]) -> Iterator[str]:
    """The columns whose levels mean something without rows: a rank, a code or a function's value."""
    if isinstance(node, Name):
        yield from () if by_name else [node.name]
    elif not isinstance(node, Literal):
        compares = not isinstance(node, Sum) and builtin_name(node) in _COMPARISONS
        for arg in node.args:
            yield from _computed_with(arg, compares or (by_name and _keeps_names(node, context)), context)


def _constants(node: Node, context: Mapping[str, Any]) -> Iterator[Hashable]:
    """What the formula spells out, as in relevel(g, "a")."""
    if isinstance(node, Literal):
        yield node.value
    elif isinstance(node, Name):
        entry = context.get(node.name, [])
        yield from entry if isinstance(entry, list) else [entry]
    else:
        for arg in node.args:
            yield from _constants(arg, context)
