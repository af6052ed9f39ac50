"""The functions that a formula may call, and R's way of matching their arguments."""

import inspect
from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple

from pycito.checks import suggest
from pycito.formula.functions import arithmetic, bases, calendar, factors
from pycito.formula.syntax.nodes import Call, Node, Operation
from pycito.formula.tables.values import CallError, Value

FUNCTIONS: dict[str, Callable[..., Value]] = (
    arithmetic.FUNCTIONS | factors.FUNCTIONS | bases.FUNCTIONS | calendar.FUNCTIONS
)

_SYNONYMS = {
    **{f"arc{name}": f"a{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh", "tan2")},
    "&&": "&",
    "||": "|",
    "absolute": "abs",
    "as.double": "as.numeric",
    "as.vector": "I",
    "ceil": "ceiling",
    "isnan": "is.na",
    "maximum": "pmax",
    "minimum": "pmin",
    "power": "^",
    "standardize": "scale",
    "where": "ifelse",
}
_KEYWORD_SYNONYMS = {"include_intercept": "intercept", "decimals": "digits"}


class Signature(NamedTuple):
    """The parameters of a function that a formula can set, and whether it `learns` from the data."""

    positional: tuple[str, ...]
    named: tuple[str, ...]
    required: tuple[str, ...]
    variadic: bool
    learns: bool


def builtin_name(node: Call | Operation) -> str:
    return _SYNONYMS.get(node.function, node.function)


@cache
def signature_of(function: Callable[..., Any]) -> Signature:
    parameters = inspect.signature(function).parameters
    open_to_users = [p for p in parameters.values() if p.name not in ("state", "order")]
    named = [p for p in open_to_users if p.kind != p.VAR_POSITIONAL]
    return Signature(
        positional=tuple(p.name for p in named if p.kind == p.POSITIONAL_OR_KEYWORD),
        named=tuple(p.name for p in named),
        required=tuple(p.name for p in named if p.default is p.empty),
        variadic=len(named) < len(open_to_users),
        learns="state" in parameters,
    )


def _parameter(keyword: str, names: tuple[str, ...]) -> str:
    """The parameter that `keyword` spells or, as R allows, uniquely begins."""
    wanted = _KEYWORD_SYNONYMS.get(keyword, keyword.lower().replace(".", "_"))
    matches = [wanted] if wanted in names else [name for name in names if name.startswith(wanted)]
    if len(matches) != 1:
        offered = [name.rstrip("_").replace("_", ".") for name in names]
        listed = f"It takes: {', '.join(offered)}." if offered else "It takes none by name."
        raise CallError(f"there is no argument {keyword!r}.{suggest(keyword, offered)} {listed}")
    return matches[0]


def bind(node: Call | Operation, function: Callable[..., Any]) -> tuple[list[Node], dict[str, Node]]:
    """Match names first and fill the free parameters in order. Returns the variadic rest, and the matches."""
    signature = signature_of(function)
    keywords = node.keywords if isinstance(node, Call) else (None,) * len(node.args)
    unnamed: list[Node] = []
    bound: dict[str, Node] = {}
    for keyword, arg in zip(keywords, node.args, strict=True):
        if keyword is None:
            unnamed.append(arg)
        elif (name := _parameter(keyword, signature.named)) in bound:
            raise CallError(f"{keyword} is given twice.")
        else:
            bound[name] = arg
    free = [name for name in signature.positional if name not in bound]
    bound.update(zip(free, unnamed, strict=False))
    rest = unnamed[len(free) :]
    if bool(rest) != signature.variadic:
        raise CallError("there are too many arguments." if rest else "an argument is missing.")
    bound = {name: arg for name, arg in bound.items() if arg.label not in ("NULL", "None")}
    for name in signature.required:
        if name not in bound:
            raise CallError(f"the argument {name.rstrip('_')} is missing.")
    return rest, bound
