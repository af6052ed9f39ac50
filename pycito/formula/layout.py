"""Which design columns each term has, and how they are computed from its pieces."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import product

import numpy as np

from pycito.formula.functions.calendar import DAYS
from pycito.formula.functions.evaluate import Evaluator
from pycito.formula.syntax.nodes import Call, Name, Node
from pycito.formula.tables.levels import Levels, is_stand_in, level_label
from pycito.formula.tables.values import MISSING, Value, coded, lookup, recode


@dataclass(frozen=True, eq=False)
class TermFactor:
    """An expression that terms multiply, such as `log(x)` in `log(x):g`; formulaic calls it a factor."""

    node: Node
    variables: tuple[str, ...]
    coding: str  # "number", "dummy", or "rank" for an ordered factor
    suffixes: tuple[str, ...] = ("",)  # of a number's columns
    levels: Levels = ()
    shares: tuple[float, ...] = ()  # of each level among the training rows

    @property
    def is_column(self) -> bool:
        return isinstance(self.node, Name)

    @property
    def function(self) -> str:
        return self.node.function if isinstance(self.node, Call) else ""

    @property
    def is_day(self) -> bool:
        """Whether its levels are the days of a date, of which new ones are no surprise."""
        return self.function in DAYS

    @property
    def lacks_names(self) -> bool:
        """Whether it was saved without the names of unused levels, which then look like new ones."""
        return any(map(is_stand_in, self.levels))

    @property
    def width(self) -> int:
        """The number of columns with no level left out."""
        return len(self.levels if self.coding == "dummy" else self.suffixes)

    def evaluate(self, evaluator: Evaluator) -> Value:
        value = evaluator(self.node)
        return value if self.coding == "number" else recode(coded(value), self.levels)

    def names(self, drop_first: bool) -> list[str]:
        suffixes = map(level_label, self.levels[drop_first:]) if self.coding == "dummy" else self.suffixes
        return [self.node.label + suffix for suffix in suffixes]

    def block(self, value: Value, drop_first: bool) -> np.ndarray:
        """The columns of an evaluated piece, shaped (column, row). A new level is the average level."""
        if self.coding == "number":
            return np.atleast_2d(value.data.T)
        codes, known = value.data, len(self.levels)
        if self.coding == "rank":
            average = np.dot(self.shares, np.arange(1, known + 1))
            return lookup([*range(1, known + 1), *[average] * value.new_levels], codes)[None]
        dummies = codes == np.arange(int(drop_first), known)[:, None]
        missing, new = codes == MISSING, codes >= known
        if missing.any() or new.any():
            dummies = dummies.astype(float)
            dummies[:, missing] = np.nan
            dummies[:, new] = np.array(self.shares[drop_first:])[:, None]
        return dummies


def embedded_variables(embedded: Sequence[TermFactor], factors: Sequence[TermFactor]) -> dict[str, int]:
    """The embeddings that stand for a variable. That of a date's days is only a part of the date's effect."""
    dates = {factor.variables[0] for factor in factors if factor.function == "calendar"}
    return {f.variables[0]: j for j, f in enumerate(embedded) if not (f.is_day and f.variables[0] in dates)}


@dataclass(frozen=True)
class Term:
    """A product of pieces. Among its columns the first piece varies fastest."""

    pieces: tuple[int, ...]
    drop_first: tuple[bool, ...]  # per piece: whether its reference level has no column
    widths: tuple[int, ...]
    start: int
    stop: int

    def names(self, pieces: Sequence[TermFactor]) -> list[str]:
        parts = [pieces[at].names(drop) for at, drop in zip(self.pieces, self.drop_first, strict=True)]
        return [":".join(reversed(cell)) for cell in product(*reversed(parts))]


def lay_out(
    terms: Sequence[tuple[int, ...]], pieces: Sequence[TermFactor], whole: int | None
) -> tuple[Term, ...]:
    """A factor loses its first level if the rest of the term is empty or within an earlier term.

    The piece `whole` stands in for the intercept, so it keeps all its levels in its first term.
    """
    laid: list[Term] = []
    earlier: set[frozenset[int]] = {frozenset()}
    holding: dict[int, list[frozenset[int]]] = {}

    def is_covered(rest: frozenset[int]) -> bool:
        return rest in earlier or any(rest <= other for other in holding.get(min(rest), ()))

    for term in terms:
        members = frozenset(term)
        kept = None if whole in holding else whole
        dummies = {at for at in term if at != kept and pieces[at].coding == "dummy"}
        drops = tuple(at in dummies and is_covered(members - {at}) for at in term)
        widths = tuple(pieces[at].width - drop for at, drop in zip(term, drops, strict=True))
        start = laid[-1].stop if laid else 0
        laid.append(Term(term, drops, widths, start, start + math.prod(widths)))
        earlier.add(members)
        for at in term:
            holding.setdefault(at, []).append(members)
    return tuple(laid)


def multiply_blocks(blocks: Sequence[np.ndarray]) -> np.ndarray:
    """Every product of one column from each block; all are shaped (column, row)."""

    def cross(fast: np.ndarray, slow: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            return (slow[:, None] * fast).reshape(len(slow) * len(fast), fast.shape[1])

    return reduce(cross, blocks)
