"""Expands a formula into its terms, in R's order."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import cast

from pycito.checks import suggest
from pycito.errors import ArgumentTypeError, FormulaError, warn
from pycito.formula.limits import MAX_PRODUCTS
from pycito.formula.syntax import nodes as syntax
from pycito.formula.syntax.bars import refuse_random_effects
from pycito.formula.syntax.nodes import Call, Literal, Name, Node, Operation, Sum, names_in, substitute
from pycito.formula.syntax.parser import parse

DOT = Name(".")
_SPECIALS = ("e", "offset")  # terms that are not design columns

_Terms = dict[frozenset[int], None]  # an ordered set; a term is the set of its pieces' positions


@dataclass(frozen=True)
class Expansion:
    """A right-hand side as its terms. A piece is an expression that terms multiply, such as `log(x)`."""

    pieces: list[Node]
    terms: list[tuple[int, ...]]  # ascending positions in `pieces`
    offsets: list[Node]
    embeddings: list[Call]
    only_in_dot: set[str]  # columns that no term names by itself
    names: list[str]  # all that the formula mentions, in order of appearance

    def renamed(self, names: Mapping[str, str]) -> Expansion:
        nodes: dict[str, Node] = {old: Name(new) for old, new in names.items()}
        return Expansion(
            pieces=[substitute(node, nodes) for node in self.pieces],
            terms=self.terms,
            offsets=[substitute(node, nodes) for node in self.offsets],
            embeddings=[cast(Call, substitute(node, nodes)) for node in self.embeddings],
            only_in_dot={names.get(name, name) for name in self.only_in_dot},
            names=[names.get(name, name) for name in self.names],
        )


def split_formula(formula: str) -> tuple[Node | None, Node]:
    """The response, if there is one, and the right-hand side."""
    if not isinstance(formula, str):
        raise ArgumentTypeError(
            f'formula must be text such as "y ~ x + z", not {type(formula).__name__}. '
            "Pass arrays as X= and Y=."
        )
    node = parse(formula)
    if not (isinstance(node, Operation) and node.function == "~"):
        raise FormulaError('The formula has no ~. Write it as "response ~ predictors", such as "y ~ x + z".')
    if any(isinstance(side, Operation) and side.function == "~" for side in node.args):
        raise FormulaError("The formula has more than one ~. Join several responses with cbind(a, b).")
    return (node.args[0] if len(node.args) == 2 else None), node.args[-1]


def read_formula(formula: str, default_response: Sequence[str]) -> tuple[str, Node | None, Node]:
    """The text and the two sides, with the columns `default_response` in place of a missing left side."""
    response, right = split_formula(formula)
    if response is not None or not default_response:
        return formula.strip(), response, right
    response = syntax.bound_columns(list(dict.fromkeys(map(str, default_response))))
    return f"{response.label} {formula.strip()}", response, right


def expand(
    right: Node, response: Node | None, columns: Sequence[str], left_out: Iterable[str] = ()
) -> Expansion:
    """Expand `right`. Its dot is the `columns` but those in the response, e(), offset() and `left_out`."""
    refuse_random_effects(right)
    taken = {*names_within("e", right), *names_within("offset", right), *left_out}
    expander = _Expander(columns, taken.union(names_in(response) if response else ()))
    if response is not None:
        expander.register(response)
    expanded = sorted(expander.expand(right), key=len)
    nodes = expander.nodes
    if response is not None and frozenset([0]) in expanded:
        warn(f"The response {response.label} is also on the right-hand side; that term is left out.")
        expanded.remove(frozenset([0]))

    calls = {at: node for at, node in enumerate(nodes) if isinstance(node, Call)}
    special = {at: node for at, node in calls.items() if node.function in _SPECIALS}
    for term in expanded:
        if len(term) > 1 and (inside := term & special.keys()):
            raise FormulaError(f"{nodes[min(inside)].label} cannot be part of an interaction. Add it with +.")
    alone = [special[min(term)] for term in expanded if min(term) in special]
    terms = [sorted(term) for term in expanded if min(term) not in special]

    # cito rewrites the formula from its sorted terms, so these set the order within an interaction's name.
    order = sorted(dict.fromkeys(chain.from_iterable(terms)), key=lambda at: nodes[at] is not response)
    rank = {at: new for new, at in enumerate(order)}
    return Expansion(
        pieces=[nodes[at] for at in order],
        terms=[tuple(sorted(rank[at] for at in term)) for term in terms],
        offsets=[_offset_argument(node) for node in alone if node.function == "offset"],
        embeddings=[node for node in alone if node.function == "e"],
        only_in_dot=set(expander.dot) - expander.named,
        names=list(dict.fromkeys(chain.from_iterable(map(names_in, nodes)))),
    )


def _offset_argument(node: Call) -> Node:
    if len(node.args) != 1:
        raise FormulaError(f"{node.label} needs exactly one argument, as in offset(log(effort)).")
    return node.args[0]


def names_within(function: str, node: Node) -> list[str]:
    """The names in the main argument of each term that calls `function`."""
    if isinstance(node, Sum | Operation):
        return [name for arg in node.args for name in names_within(function, arg)]
    if isinstance(node, Call) and node.function == function and node.args:
        return names_in(node.args[node.keywords.index(None) if None in node.keywords else 0])
    return []


def has_intercept(right: Node) -> bool:
    """As in R, the last 0 or 1 decides, and subtracting one means the other."""
    return [True, *_intercept_marks(right, True)][-1]


def _intercept_marks(node: Node, added: bool) -> list[bool]:
    match node:
        case Literal(value):
            return [bool(value) == added]
        case Sum(args, signs):
            parts = zip(args, signs, strict=True)
            return [mark for arg, sign in parts for mark in _intercept_marks(arg, added == (sign == "+"))]
        case Operation("-", (inner,)):
            return _intercept_marks(inner, not added)
        case Operation("^", (base, _)):
            return _intercept_marks(base, added)
        case Operation("(" | "+" | ":" | "*" | "/", args):
            return [mark for arg in args for mark in _intercept_marks(arg, added)]
    return []


class _Expander:
    """The state of one expansion: the pieces met so far, and how many products it has taken."""

    def __init__(self, columns: Sequence[str], taken: set[str]) -> None:
        self.columns = dict.fromkeys(columns)
        self.dot = [name for name in self.columns if name not in taken]
        self.nodes: list[Node] = []
        self.positions: dict[str, int] = {}
        self.named: set[str] = set()
        self.products = 0
        self.has_dot = False

    def register(self, node: Node) -> frozenset[int]:
        if node.label not in self.positions:
            self.positions[node.label] = len(self.nodes)
            self.nodes.append(node)
        return frozenset([self.positions[node.label]])

    @cached_property
    def dot_terms(self) -> _Terms:
        return {self.register(Name(name)): None for name in self.dot}

    def expand(self, node: Node) -> _Terms:
        match node:
            case Name("."):
                self.spend(len(self.dot) if self.has_dot else 0)
                self.has_dot = True
                return self.dot_terms
            case Literal(value):
                if value not in (0, 1):
                    raise FormulaError(
                        f"{node.label} cannot be a term. Write a column's name bare or in `backticks`, "
                        "and arithmetic inside I(), as in I(2 * x)."
                    )
                return {}
            case Sum(args, signs):
                return self.add(zip(signs, args, strict=True))
            case Operation("(", (inner,)):
                return self.expand(inner)
            case Operation("+" | "-" as sign, (inner,)):
                return self.add([(sign, inner)])
            case Operation("^", (base, exponent)):
                return self.power(node, base, exponent)
            case Operation(":" | "*" | "/" as symbol, (left, right)):
                return self.combine(symbol, self.expand(left), self.expand(right))
            case Operation("%in%", (left, right)) if not (isinstance(right, Call) and right.function == "c"):
                inner_terms, outer_terms = self.expand(left), self.expand(right)
                return self.combine(":", inner_terms, {frozenset().union(*outer_terms): None})
            case Name(name):
                self.named.add(name)
        return {self.register(node): None}

    def add(self, parts: Iterable[tuple[str, Node]]) -> _Terms:
        terms: _Terms = {}
        for sign, part in parts:
            if sign == "+":
                terms.update(self.expand(part))
                continue
            for term in self.expand(part):
                if term not in terms:
                    self.check_removal(term)
                terms.pop(term, None)
        return terms

    def check_removal(self, term: frozenset[int]) -> None:
        """Removing an absent term does nothing, which would hide a typo or a sign."""
        for node in (self.nodes[at] for at in term):
            if isinstance(node, Name) and node.name not in self.columns:
                raise FormulaError(
                    f"The formula removes {node.name!r}, but the data have no such column."
                    + suggest(node.name, self.columns)
                )
            if isinstance(node, Call) and node.function == "offset":
                raise FormulaError(f"{node.label} cannot be subtracted. Put the sign inside: offset(-x).")

    def power(self, node: Node, base: Node, exponent: Node) -> _Terms:
        terms = self.expand(base)
        if len(terms) == 1 and DOT.name not in names_in(base):
            raise FormulaError(
                f"In a formula, {node.label} means crossing terms, so it is the same as {base.label}. "
                f"For the power, write I({node.label})."
            )
        degree = exponent.value if isinstance(exponent, Literal) else None
        if not (isinstance(degree, float) and degree >= 1 and degree.is_integer()):
            raise FormulaError(f"The power in {node.label} must be a whole number from 1, as in (a + b)^2.")
        crossed = terms
        for _ in range(min(int(degree), len(terms) + 1) - 1):
            crossed = self.combine(":", terms, crossed)
        return crossed

    def spend(self, products: int) -> None:
        self.products += products
        if self.products > MAX_PRODUCTS:
            raise FormulaError(
                f"The formula has too many terms: expanding it takes more than {MAX_PRODUCTS:,} products. "
                "Leave out the interactions; a network with hidden layers learns them by itself."
            )

    def combine(self, symbol: str, left: _Terms, right: _Terms) -> _Terms:
        """Apply one of formulaic's operators. It sees positions only, never the user's text."""
        # Loaded here so that additive formulas do not pay for the import.
        from formulaic.parser import DefaultOperatorResolver
        from formulaic.parser.types import Factor, OrderedSet, Term

        if not (left and right):
            return {} if symbol == ":" else left | right
        self.spend(len(left) * len(right))
        operands = (OrderedSet(Term(map(Factor, map(str, term))) for term in side) for side in (left, right))
        (operator,) = DefaultOperatorResolver().operator_table[symbol]
        combined = operator.to_terms(*operands)
        return {frozenset(int(factor.expr) for factor in term.factors): None for term in combined}
