"""Derivatives of expressions by a column: by rule where one is known, else numerically."""

import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial

import numpy as np

from pycito.formula.functions.evaluate import Evaluator
from pycito.formula.functions.registry import FUNCTIONS, bind, builtin_name
from pycito.formula.syntax.nodes import Call, Literal, Name, Node, Operation, Sum, call, names_in, substitute
from pycito.formula.syntax.parser import parse

_ONE = Literal(1.0, "1")
_BASES = ("bs", "center", "ns", "poly", "scale")

# Partial derivatives by parameter. Functions that are not listed are steps or constants.
_OF_X = {
    **dict.fromkeys(["(", "I", "as.numeric"], "1"),
    **dict.fromkeys(["exp", "expm1"], "exp(x)"),
    "abs": "sign(x)",
    "acos": "-1/sqrt(1 - x^2)",
    "acosh": "1/sqrt(x^2 - 1)",
    "asin": "1/sqrt(1 - x^2)",
    "asinh": "1/sqrt(x^2 + 1)",
    "atan": "1/(1 + x^2)",
    "atanh": "1/(1 - x^2)",
    "cos": "-sin(x)",
    "cosh": "sinh(x)",
    "log": "1/x",
    "log10": "1/x/log(10)",
    "log1p": "1/(1 + x)",
    "log2": "1/x/log(2)",
    "plogis": "plogis(x) * plogis(-x)",
    "pnorm": "exp(-x^2/2)/2.5066282746310002",
    "qlogis": "1/x/(1 - x)",
    "qnorm": "exp(qnorm(x)^2/2) * 2.5066282746310002",
    "sin": "cos(x)",
    "sinh": "cosh(x)",
    "sqrt": "0.5/sqrt(x)",
    "square": "2 * x",
    "tan": "1/cos(x)^2",
    "tanh": "1/cosh(x)^2",
}
_PARTIALS: dict[tuple[str, int], dict[str, str]] = {
    **{(name, 1): {"x": rule} for name, rule in _OF_X.items()},
    ("+", 1): {"x": "1"},
    ("-", 1): {"x": "-1"},
    ("*", 2): {"x": "y", "y": "x"},
    ("/", 2): {"x": "1/y", "y": "-x/y/y"},
    ("^", 2): {"x": "y * x^(y - (y != 0))", "y": "x^y * log(x)"},
    ("%%", 2): {"x": "1", "y": "-(x %/% y)"},
    ("atan2", 2): {"y": "x/(x^2 + y^2)", "x": "-y/(x^2 + y^2)"},
    ("log", 2): {"x": "1/x/log(base)", "base": "-log(x)/base/log(base)^2"},
    ("clip", 3): {"x": "x >= a_min & x <= a_max", "a_min": "x < a_min", "a_max": "x > a_max"},
}
_ZERO = Literal(0.0, "0")


class _NoRule(Exception):
    """The signal that an expression varies smoothly, but only its values are known."""


@cache
def _parse_rule(rule: str) -> Node:
    """The package keeps a function in the user's context from taking the built-in one's place."""
    return parse(re.sub(r"[\w.]+\(", r"base::\g<0>", rule))


def _apply_rule(rule: str, arguments: Mapping[str, Node]) -> Node:
    return substitute(_parse_rule(rule), {name: Operation("(", (arg,)) for name, arg in arguments.items()})


def _choose(test: Node, yes: Node | None, no: Node | None) -> Node | None:
    return (yes or no) and call("base::ifelse", test, yes or _ZERO, no or _ZERO)


def _total(parts: Sequence[tuple[str, Node]]) -> Node | None:
    signs, args = zip(("+", _ZERO), *parts, strict=True)
    return Sum(args, signs) if parts else None


def _differentiate(node: Node, name: str, context: Mapping[str, object]) -> Node | None:
    """The derivative as an expression; None where it is zero throughout."""
    if isinstance(node, Literal | Name):
        return _ONE if node == Name(name) else None

    def inner(arg: Node) -> Node | None:
        return _differentiate(arg, name, context)

    if isinstance(node, Sum):
        slopes = zip(node.signs, map(inner, node.args), strict=True)
        return _total([(sign, slope) for sign, slope in slopes if slope])
    function = builtin_name(node)
    by_user = isinstance(node, Call) and callable(context.get(node.spelling))
    if by_user or function in ("cbind", "lgamma") or (function == "poly" and len(names_in(node)) > 1):
        if any(map(inner, node.args)):
            raise _NoRule
        return None
    rest, bound = bind(node, FUNCTIONS[function])
    if function == "ifelse":
        return _choose(bound["test"], inner(bound["yes"]), inner(bound["no"]))
    if function in ("pmin", "pmax"):
        chosen = None
        for arg in reversed(rest):
            chosen = _choose(_apply_rule("!is.na(x) & x == y", {"x": arg, "y": node}), inner(arg), chosen)
        return chosen
    if isinstance(node, Call) and function in _BASES:
        if any(map(inner, rest[1:])):
            raise _NoRule
        slope = inner(rest[0] if rest else bound["x"])
        return slope and Operation("*", (replace(node, order=node.order + 1), slope))
    parts = [
        ("+", Operation("*", (_apply_rule(rule, bound), slope)))
        for parameter, rule in _PARTIALS.get((function, len(bound)), {}).items()
        if (slope := inner(bound[parameter]))
    ]
    return _total(parts)


def is_smooth(node: Node, name: str, context: Mapping[str, object]) -> bool:
    try:
        return _differentiate(node, name, context) is not None
    except _NoRule:
        return True


def derivative_of(
    node: Node, names: Sequence[str], evaluator: Evaluator, spreads: Mapping[str, float]
) -> np.ndarray | None:
    """The derivative by each of `names` in turn, shaped (column or 1, row or 1); None where it is zero."""
    if not names:
        return np.atleast_2d(evaluator(node).data.T)

    def lower(at: Evaluator) -> np.ndarray:
        found = derivative_of(node, names[:-1], at, spreads)
        return np.zeros((1, 1)) if found is None else found

    numerical = partial(_difference_quotient, lower, evaluator, names[-1], spreads[names[-1]])
    derived: Node | None = node
    try:
        for name in names:
            derived = derived and _differentiate(derived, name, evaluator.memory.context)
    except _NoRule:
        return numerical() if all(is_smooth(node, name, evaluator.memory.context) for name in names) else None
    if derived is None:
        return None
    exact = np.atleast_2d(evaluator(derived).data.T)
    if isinstance(node, Name):
        return exact
    defined = np.isfinite(np.atleast_2d(evaluator(node).data.T))
    at_edge = defined & ~np.isfinite(exact)  # such as sqrt(x) at 0
    if at_edge.any():
        exact = np.where(at_edge, numerical(), exact)
    return np.where(defined, exact, np.nan)


def _difference_quotient(
    function: Callable[[Evaluator], np.ndarray], evaluator: Evaluator, name: str, spread: float
) -> np.ndarray:
    """Central differences over a ladder of steps, of which each row takes its most stable."""
    column = evaluator(Name(name))
    x = column.data

    def at(moved: np.ndarray) -> np.ndarray:
        return function(replace(evaluator, values={**evaluator.values, name: column._replace(data=moved)}))

    def quotient(low: np.ndarray, high: np.ndarray) -> np.ndarray:
        return (at(high) - at(low)) / (high - low)

    with np.errstate(all="ignore"):
        here = at(x)
        size = np.where(x == 0, spread, np.abs(x))
        step = np.maximum(1e-6 * spread, 4 * np.spacing(size))
        forward = quotient(x, x + step)
        best = np.where(np.isfinite(forward), forward, quotient(x - step, x))
        least_error = np.full(best.shape, np.inf)
        largest, smallest = 1e-2 * spread, np.maximum(1e-6 * np.minimum(size, spread), 4 * np.spacing(size))
        previous = np.full(best.shape, np.nan)
        for share in np.linspace(0, 1, 10):
            step = largest * (smallest / largest) ** share
            current = quotient(x - step, x + step)
            error = np.abs(current - previous) + np.finfo(float).eps * np.abs(here) / step
            better = error < least_error
            best, least_error = np.where(better, current, best), np.where(better, error, least_error)
            previous = current
    return best
