"""The right-hand side of a fitted formula: from columns to the inputs of a network."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache, cached_property
from itertools import pairwise, product
from typing import Any, NamedTuple

import numpy as np

from pycito.arrays import Source
from pycito.errors import FormulaError
from pycito.formula import learning
from pycito.formula.columns import Columns
from pycito.formula.embeddings import Embedding, embedded_node, evaluated_nodes, learn_embedding
from pycito.formula.functions.calculus import derivative_of
from pycito.formula.functions.evaluate import Evaluator
from pycito.formula.layout import Term, TermFactor, embedded_variables, lay_out, multiply_blocks
from pycito.formula.limits import check_design_size
from pycito.formula.syntax.bars import check_logical_or
from pycito.formula.syntax.nodes import Name, call
from pycito.formula.syntax.terms import Expansion
from pycito.formula.tables.frames import Table
from pycito.formula.tables.levels import sample_of
from pycito.formula.tables.reading import check_finite
from pycito.formula.tables.values import Value

TRANSFORM_FIX = "Drop such rows, or change the transform: log1p(x) is finite at 0, where log(x) is not."


@dataclass(frozen=True, eq=False)
class Design:
    """Encoded rows.

    Attributes
    ----------
    x
        float64, shaped (row, column) and stored by column, with NaN in incomplete cells.
    codes
        int64, shaped (row, embedding): -1 for a new level, 0 in incomplete rows.
    offset
        float64, shaped (row,), or None.
    complete
        Whether a row has all its predictors, samples and its offset. The response is not looked at.
    arrays
        The samples of each array input, in the encoder's order.
    """

    x: np.ndarray
    codes: np.ndarray
    offset: np.ndarray | None
    complete: np.ndarray
    arrays: tuple[Source, ...] = ()

    def take(self, rows: np.ndarray | slice) -> Design:
        offset = None if self.offset is None else self.offset[rows]
        arrays = tuple(source.take(rows) for source in self.arrays)
        return Design(self.x[rows], self.codes[rows], offset, self.complete[rows], arrays)


class Group(NamedTuple):
    """The design columns and the embeddings of one dnn term."""

    columns: slice
    embeddings: tuple[int, ...]


@dataclass(frozen=True, eq=False)
class RightHandSide:
    """A fitted right-hand side: its terms, offsets and embeddings. `embedded` has each one's factor."""

    side: learning.FormulaSide
    pieces: tuple[TermFactor, ...]
    terms: tuple[Term, ...]
    offsets: tuple[TermFactor, ...]
    embedded: tuple[TermFactor, ...]
    embeddings: tuple[Embedding, ...]
    group_ends: tuple[tuple[int, int], ...]  # per right-hand side, where its terms and embeddings end

    @classmethod
    def learn(
        cls,
        expansions: Sequence[Expansion],
        table: Table,
        context: Mapping[str, Any],
        impute: bool,
        rows: np.ndarray,
        intercept: bool,
    ) -> tuple[RightHandSide, dict[str, Value]]:
        """Fill values and level shares come from `rows`; levels and transforms, as in R, from all rows.

        The right-hand sides share variables but no pieces, so each is coded as it would be alone. Without
        an `intercept`, the first factor gets a dummy for every level, also if it is ordered.
        """
        nodes = [node for expansion in expansions for node in evaluated_nodes(expansion)]
        side, evaluator = learning.learn_side(nodes, table, context)
        pieces: list[TermFactor] = []
        embedded: list[TermFactor] = []
        offsets: list[TermFactor] = []
        embeddings: list[Embedding] = []
        products: list[tuple[int, ...]] = []
        fills: dict[str, float] = {}
        ends, whole = [], None
        for expansion in expansions:
            for node in expansion.pieces:
                check_logical_or(node, evaluator)
            learning.check_bare_columns(expansion.pieces, evaluator, expansion.only_in_dot)
            added = [learning.learn_piece(node, evaluator) for node in expansion.pieces]
            groups = [learning.learn_piece(embedded_node(node), evaluator) for node in expansion.embeddings]
            offsets += [learning.learn_offset(node, evaluator) for node in expansion.offsets]
            for piece in added:
                learning.check_contrasts(piece)
            for node, piece in zip(expansion.embeddings, groups, strict=True):
                embeddings.append(learn_embedding(node, piece, replace(evaluator, values={}), context))
            factors = [at for term in expansion.terms for at in term if added[at].levels]
            if factors and not intercept and whole is None:
                added[factors[0]] = replace(added[factors[0]], coding="dummy")
                whole = len(pieces) + factors[0]
            products += [tuple(len(pieces) + at for at in term) for term in expansion.terms]
            pieces += added
            embedded += groups
            labels = {piece.node.label for piece in added}
            for name in dict.fromkeys(name for piece in added + groups for name in piece.variables if impute):
                value, indicator = evaluator.values[name], call("is.na", Name(name))
                fills[name] = learning.learn_fill(name, value, rows)
                if value.missing()[rows].any() and indicator.label not in labels:
                    products.append((len(pieces),))
                    pieces.append(learning.learn_piece(indicator, evaluator))
            ends.append((len(products), len(embeddings)))
        embedded_names = [embedding.column for embedding in embeddings]
        if len(set(embedded_names)) < len(embedded_names):
            raise FormulaError(f"A column is embedded twice among {sample_of(embedded_names)}. Keep one e().")

        terms = lay_out(products, pieces, whole)
        evaluator = replace(evaluator, fills=fills, user_context=None)
        specials = tuple(offsets), tuple(embedded), tuple(embeddings)
        inputs = cls(side, tuple(pieces), terms, *specials, tuple(ends))
        inputs._check_size(evaluator.rows)
        side = learning.place_variables(side, evaluator, pieces, terms, embedded_variables(embedded, pieces))
        inputs = replace(inputs, side=side)
        if any(piece.levels for piece in pieces):
            columns = Columns(table.frame.index, dict(evaluator.values), {})
            for gaps in inputs.gaps(columns).values():
                rows = rows & ~gaps
            inputs = replace(inputs, pieces=tuple(learning.with_shares(p, evaluator, rows) for p in pieces))
        return inputs, dict(evaluator.values)

    @property
    def width(self) -> int:
        return self.terms[-1].stop if self.terms else 0

    @cached_property
    def groups(self) -> tuple[Group, ...]:
        starts = [0, *(term.stop for term in self.terms)]
        return tuple(
            Group(slice(starts[low[0]], starts[high[0]]), tuple(range(low[1], high[1])))
            for low, high in pairwise([(0, 0), *self.group_ends])
        )

    def terms_of(self, group: int | None) -> Sequence[Term]:
        """A group's terms, with its columns counted from 0. None stands for all terms."""
        if group is None:
            return self.terms
        span = self.groups[group].columns
        within = [term for term in self.terms if span.start <= term.start < span.stop]
        return [replace(term, start=term.start - span.start, stop=term.stop - span.start) for term in within]

    @cached_property
    def _fills(self) -> dict[str, float]:
        return {name: v.fill for name, v in self.side.variables.items() if v.fill is not None}

    @property
    def fillable(self) -> set[str]:
        """The columns whose gaps imputing closes. It leaves those of an offset open."""
        used = {name for piece in self.pieces + self.embedded for name in piece.variables}
        return used - {name for piece in self.offsets for name in piece.variables}

    def label(self, term: Term) -> str:
        return ":".join(self.pieces[at].node.label for at in term.pieces)

    def evaluator(self, columns: Columns, impute: bool = True) -> Evaluator:
        return Evaluator(columns.predictors, len(columns), self.side.memory, self._fills if impute else {})

    def _check_size(self, rows: int) -> None:
        if self.terms:
            check_design_size(rows, self.width, self._widest)

    @cached_property
    def _widest(self) -> str:
        return self.label(max(self.terms, key=lambda term: term.stop - term.start))

    def _piece_values(self, columns: Columns, finite: bool = True) -> Callable[[TermFactor], Value]:
        """Evaluates each piece once. Infinite values are refused, or without `finite` become NaN."""
        filled, unfilled = self.evaluator(columns), self.evaluator(columns, impute=False)

        @cache
        def value_of(piece: TermFactor) -> Value:
            value = piece.evaluate(unfilled if piece in self.offsets else filled)
            if piece.coding == "number" and not piece.is_column:
                if not finite:
                    return value._replace(data=np.where(np.isinf(value.data), np.nan, value.data))
                check_finite(value.data, columns.index, piece.node.label, TRANSFORM_FIX)
            return value

        return value_of

    def _term_block(
        self, term: Term, value_of: Callable[[TermFactor], Value], columns: Columns
    ) -> np.ndarray:
        pieces = zip((self.pieces[at] for at in term.pieces), term.drop_first, strict=True)
        block = multiply_blocks([piece.block(value_of(piece), drop) for piece, drop in pieces])
        if len(term.pieces) > 1:
            check_finite(block.T, columns.index, self.label(term), "Rescale the columns in this product.")
        return block

    def design(self, columns: Columns) -> Design:
        self._check_size(len(columns))
        value_of = self._piece_values(columns)
        x = np.empty((self.width, len(columns)))
        for term in self.terms:
            x[term.start : term.stop] = self._term_block(term, value_of, columns)
        incomplete = np.zeros(len(columns), dtype=bool)
        for piece in self.pieces + self.embedded + self.offsets:
            incomplete |= value_of(piece).missing()
        for source in columns.arrays.values():
            incomplete |= ~source.complete()
        codes = np.empty((len(columns), len(self.embedded)), dtype=np.int64)
        for at, piece in enumerate(self.embedded):
            codes[:, at] = known_codes(piece, value_of(piece))
        codes[incomplete] = 0
        offsets = [value_of(piece).data.ravel() for piece in self.offsets]
        offset = np.sum(offsets, axis=0) if offsets else None
        return Design(x.T, codes, offset, ~incomplete, tuple(columns.arrays.values()))

    def _select(
        self, positions: Sequence[int], rows: int, block_of: Callable[[Term], np.ndarray]
    ) -> np.ndarray:
        """The design columns at `positions`, from the blocks of only the terms that hold them."""
        selected = np.empty((len(positions), rows))
        block_of = cache(block_of)
        for at, position in enumerate(positions):
            term = self.terms[bisect_right(self.terms, position, key=lambda term: term.stop)]
            selected[at] = block_of(term)[position - term.start]
        return selected.T

    def design_columns(self, columns: Columns, positions: Sequence[int]) -> np.ndarray:
        value_of = self._piece_values(columns, finite=False)
        return self._select(positions, len(columns), lambda term: self._term_block(term, value_of, columns))

    def derivative(self, columns: Columns, names: Sequence[str]) -> np.ndarray:
        evaluator, value_of = self.evaluator(columns), self._piece_values(columns)
        spreads = {name: self.side.variables[name].spread for name in names}

        @cache
        def piece_block(at: int, drop_first: bool, by: tuple[str, ...]) -> np.ndarray | None:
            piece = self.pieces[at]
            if not by:
                return piece.block(value_of(piece), drop_first)
            if piece.coding != "number" or not set(by) <= set(piece.variables):
                return None
            slope = derivative_of(piece.node, by, evaluator, spreads)
            return None if slope is None else np.broadcast_to(slope, (piece.width, len(columns)))

        def term_block(term: Term) -> np.ndarray:
            """The product rule: each differentiation falls on one of the pieces."""
            total = np.zeros((term.stop - term.start, len(columns)))
            for targets in product(term.pieces, repeat=len(names)):
                blocks = [
                    piece_block(at, drop, tuple(n for n, to in zip(names, targets, strict=True) if to == at))
                    for at, drop in zip(term.pieces, term.drop_first, strict=True)
                ]
                present = [block for block in blocks if block is not None]
                if len(present) == len(blocks):
                    total += multiply_blocks(present)
            return total

        return self._select(self.side.variables[names[0]].columns, len(columns), term_block)

    def gaps(self, columns: Columns) -> dict[str, np.ndarray]:
        """The incomplete rows, by the column or term that causes them."""
        value_of = self._piece_values(columns)
        found: dict[str, np.ndarray] = {}
        for piece in self.pieces + self.embedded + self.offsets:
            unfilled = [name for name in piece.variables if name not in self._fills or piece in self.offsets]
            add_gaps(found, piece, value_of(piece), {name: columns.predictors[name] for name in unfilled})
        return found


def known_codes(piece: TermFactor, value: Value) -> np.ndarray:
    return np.where(value.data < len(piece.levels), value.data, -1)


def add_gaps(
    found: dict[str, np.ndarray], piece: TermFactor, value: Value, sources: Mapping[str, Value]
) -> None:
    """Blame a piece's missing rows on its columns, and what these do not explain on the piece itself."""
    gaps = value.missing()
    if not gaps.any():
        return
    causes = {name: gaps & source.missing() for name, source in sources.items()}
    unexplained = gaps & ~np.any(list(causes.values()), axis=0)
    for cause, rows in [*causes.items(), (piece.node.label, unexplained)]:
        if rows.any():
            found[cause] = found.get(cause, False) | rows
