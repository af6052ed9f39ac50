"""Finds what each name in a multi-modal formula stands for, and gives every variable a name of its own."""

from collections.abc import Collection, Iterable, Mapping
from typing import Any

import numpy as np
import pandas as pd

from pycito.checks import suggest
from pycito.errors import DataError, FormulaError, warn
from pycito.formula.embeddings import evaluated_nodes
from pycito.formula.functions.evaluate import CONSTANTS
from pycito.formula.multimodal.branches import Branch, Multimodal
from pycito.formula.multimodal.entries import (
    Entries,
    Origin,
    VariableOrigins,
    fingerprint,
    is_single,
    is_vector,
)
from pycito.formula.syntax import nodes as syntax
from pycito.formula.syntax.nodes import Call, Name, Node, Operation, format_name, name_uses, names_in
from pycito.formula.syntax.terms import Expansion, expand, names_within
from pycito.formula.tables.levels import distinct


class Resolver:
    """A search for what names mean: a column of the term's table, else in `context`, else an entry."""

    def __init__(
        self, model: Multimodal, entries: Entries, context: Mapping[str, Any], not_in_dot: Collection[str]
    ) -> None:
        self._model, self._entries, self._context, self._not_in_dot = model, entries, context, not_in_dot
        self._terms = [term for term in model.terms if term.kind == "dnn"]
        self._constants: set[str] = set()
        found = {name: self._find_response(name, parent) for name, parent in name_uses(model.response)}
        self._responses = {name: origins for name, origins in found.items() if origins}
        columns = [entries.column(origin) for origins in found.values() for origin in origins]
        if not columns:
            raise FormulaError(f"The response {model.response.label} names no column of data.")
        self._rows = len(columns[0])
        self._precision = np.float32 if any(column.dtype == np.float32 for column in columns) else np.float64
        self._fingerprints = {fingerprint(column, self._precision) for column in columns}

    def resolve(self) -> tuple[VariableOrigins, Node, list[Expansion]]:
        """The response and each dnn term's expansion, in the variables of the catalogue."""
        expanded = [self._expand(term) for term in self._terms]
        names = self._name(origin for _, origins in expanded for origin in origins.values())
        expansions = [
            expansion.renamed({name: names[origin] for name, origin in origins.items()})
            for expansion, origins in expanded
        ]
        outcomes = self._name(origin for origins in self._responses.values() for origin in origins)
        columns = {name: [outcomes[origin] for origin in found] for name, found in self._responses.items()}
        nodes = {name: syntax.bound_columns(parts) for name, parts in columns.items()}
        used = dict.fromkeys(origin.entry for origin in [*names, *outcomes])
        headers = {entry: tuple(map(str, self._entries.table(entry).frame.columns)) for entry in used}
        catalogue = VariableOrigins(_by_variable(names), _by_variable(outcomes), headers)
        return catalogue, syntax.substitute(self._model.response, nodes), expansions

    def _find_response(self, name: str, parent: Node | None) -> list[Origin]:
        entries = self._entries
        if name in entries.data and not is_single(entries.data[name]):
            return [Origin(name, column) for column in entries.table(name, "Y").positions]
        known = list(entries.data)
        for tables in ([term.entry for term in self._terms if term.entry], entries.named_tables()):
            holders = [Origin(entry, name) for entry in tables if name in entries.table(entry).positions]
            if len(holders) > 1 and len({fingerprint(entries.column(origin)) for origin in holders}) > 1:
                raise DataError(
                    f"The response {name!r} is unclear: {entries.label(holders[0].entry)} and "
                    f"{entries.label(holders[-1].entry)} have different columns of that name. "
                    "Make it an entry of dataList."
                )
            if holders:
                return holders[:1]
            known += [column for entry in tables for column in entries.table(entry).positions]
        if parent is not None and (name in entries.data or name in self._context or name in CONSTANTS):
            self._constants.add(name)
            return []
        raise DataError(
            f"The response {name!r} is neither data in dataList nor a column of one of its tables."
            + suggest(name, known)
        )

    def _expand(self, term: Branch) -> tuple[Expansion, dict[str, Origin]]:
        assert term.predictors is not None
        columns = self._columns(term)
        left_out, named = {*self._not_in_dot, *self._in_offsets(columns)}, names_in(term.predictors)
        for name, origin in columns.items() if "." in named else ():
            if self._is_response(origin):
                left_out.add(name)
            elif name in self._responses and name not in named:
                left_out.add(name)
                warn(
                    f"Column {name!r} of {self._entries.label(origin.entry)} has the name of the response "
                    "but other values; it is left out. "
                    f"If it is a predictor, write ~ . + {format_name(name)}."
                )
        response = self._model.response if isinstance(self._model.response, Name) else None
        if response and response.name in columns and not self._is_response(columns[response.name]):
            response = None  # within this term, its name means another column
        expansion = expand(term.predictors, response, list(columns), left_out)
        nodes = evaluated_nodes(expansion)
        if not nodes:
            raise FormulaError(f"The dnn() term {term.name!r} has no predictors. Give it some, or remove it.")
        origins = {}
        for name, parent in (use for node in nodes for use in name_uses(node)):
            if found := self._find_predictor(name, parent, term, columns):
                origins[name] = found
            else:
                self._constants.add(name)
        return expansion, origins

    def _columns(self, term: Branch) -> dict[str, Origin]:
        """What a dot may stand for: the table's columns, or the vectors that serve no other purpose."""
        if term.entry is not None:
            return {name: Origin(term.entry, name) for name in self._entries.table(term.entry).positions}
        arrays = {other.entry for other in self._model.terms if other.kind == "cnn"}
        settings = {id(value) for other in self._model.terms for value in other.settings.values()}
        vectors = [name for name in self._entries.vectors() if id(self._entries.data[name]) not in settings]
        return {name: Origin(name, name) for name in vectors if name not in arrays}

    def _in_offsets(self, columns: Mapping[str, Origin]) -> list[str]:
        """Those of a term's columns that the offset of any term reads."""
        return [
            name
            for term in self._terms
            if term.predictors is not None
            for name in names_within("offset", term.predictors)
            if name in columns and self._columns(term).get(name, Origin(name, name)) == columns[name]
        ]

    def _is_response(self, origin: Origin) -> bool:
        table = self._entries.table(origin.entry)
        column = table.frame.iloc[:, table.positions[origin.column][0]]
        return fingerprint(column, self._precision) in self._fingerprints

    def _find_predictor(
        self, name: str, parent: Node | None, term: Branch, columns: Mapping[str, Origin]
    ) -> Origin | None:
        """None for a constant."""
        entries = self._entries
        if term.entry is not None and name in columns:
            return columns[name]
        if name == "." or (parent is not None and name in self._context):
            return None
        if name not in entries.data:
            if parent is not None and name in CONSTANTS:
                return None
            where = "dataList" if term.entry is None else f"{entries.label(term.entry)} or dataList"
            hint = suggest(name, [*columns, *entries.data]) or " A term's table is given as data=."
            raise DataError(f"Column {name!r} is not in {where}.{hint}")
        value = entries.data[name]
        if is_single(value) or (_is_setting(name, parent) and is_vector(value) and len(value) != self._rows):
            return None
        header = list(entries.table(name).positions)
        if len(header) != 1:
            raise DataError(
                f"{entries.label(name)} has {len(header):,} columns, so it cannot be one variable. "
                f"Give it a term of its own: dnn(X={format_name(name)})."
            )
        return Origin(name, header[0])

    def _name(self, origins: Iterable[Origin]) -> dict[Origin, str]:
        """Equal columns of one name are one variable. Unequal ones become `entry.column`."""
        twins: dict[str, list[Origin]] = {}
        for origin in dict.fromkeys(origins):
            twins.setdefault(origin.column, []).append(origin)
        names: dict[Origin, str] = {}
        for column, group in twins.items():
            agree = len(group) == 1 or len({_coding(self._entries.column(origin)) for origin in group}) == 1
            if column not in self._constants:
                names |= {origin: column for origin in group if agree or origin.entry == column}
        clashing = [origin for group in twins.values() for origin in group if origin not in names]
        taken = list(set(names.values()))
        qualified = distinct([*taken, *(f"{entry}.{column}" for entry, column in clashing)])[len(taken) :]
        names.update(zip(clashing, qualified, strict=True))
        return {origin: names[origin] for group in twins.values() for origin in group}


def _is_setting(name: str, parent: Node | None) -> bool:
    """Whether the name stands where several constants may, as in bs(x, knots=k) or x %in% k."""
    if isinstance(parent, Call) or (isinstance(parent, Operation) and parent.function == "%in%"):
        return parent.args[0] != Name(name)
    return False


def _coding(column: pd.Series) -> tuple[Any, ...]:
    """Equal for columns that give the same design columns."""
    dtype = column.dtype
    declared = (*dtype.categories, dtype.ordered) if isinstance(dtype, pd.CategoricalDtype) else None
    return fingerprint(column), dtype.kind == "b", declared


def _by_variable(names: Mapping[Origin, str]) -> dict[str, tuple[Origin, ...]]:
    origins: dict[str, tuple[Origin, ...]] = {}
    for origin, name in names.items():
        origins[name] = (*origins.get(name, ()), origin)
    return origins
