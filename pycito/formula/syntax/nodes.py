"""The syntax tree of an R expression. Each node's `label` is its text as R prints it."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

KEYWORDS: dict[str, float | None] = {
    "TRUE": True,
    "FALSE": False,
    "NULL": None,
    "NA": math.nan,
    "NA_real_": math.nan,
    "NA_integer_": math.nan,
    "NA_character_": math.nan,
    "NaN": math.nan,
    "Inf": math.inf,
}
NAME_PATTERN = r"(?:[^\W\d_]|\.(?!\d))[\w.]*"

_SYNTACTIC = re.compile(NAME_PATTERN)
_RESERVED = {*KEYWORDS, "if", "else", "repeat", "while", "function", "for", "in", "next", "break"}
_ESCAPES = str.maketrans({"\\": "\\\\", "\n": "\\n", "\t": "\\t", "\r": "\\r"})
_UNSPACED = {"/", "^", ":", "%%", "%/%"}
_PACKAGE = re.compile(r"^(?:(?:base|stats|splines|cito):::?|(?:np|numpy|math)\.)")


def quote(text: str, mark: str) -> str:
    return mark + text.translate(_ESCAPES).replace(mark, "\\" + mark) + mark


def format_name(name: str) -> str:
    return name if _SYNTACTIC.fullmatch(name) and name not in _RESERVED else quote(name, "`")


def format_number(number: float) -> str:
    """Up to 15 significant digits, in scientific notation only where that is shorter."""
    if not math.isfinite(number):
        return {"inf": "Inf", "-inf": "-Inf"}.get(str(number), "NaN")
    mantissa, exponent = f"{number:.14e}".split("e")
    mantissa = mantissa.rstrip("0").rstrip(".")
    decimals = max(len(mantissa.partition(".")[2]) - int(exponent), 0)
    return min(f"{number + 0.0:.{decimals}f}", f"{mantissa}e{exponent}", key=len)


@dataclass(frozen=True)
class Literal:
    """A number, a quoted text or a keyword such as TRUE."""

    value: float | str | None
    label: str


@dataclass(frozen=True)
class Name:
    """The name of a column or of a constant."""

    name: str

    @cached_property
    def label(self) -> str:
        return format_name(self.name)


@dataclass(frozen=True)
class Sum:
    """A run of + and -, kept flat so that thousands of terms need no recursion."""

    args: tuple[Node, ...]
    signs: tuple[str, ...]  # the first is always "+"

    @cached_property
    def label(self) -> str:
        return " ".join(f"{sign} {arg.label}" for sign, arg in zip(self.signs, self.args, strict=True))[2:]


@dataclass(frozen=True)
class Operation:
    """A prefix or infix operator, or "(" for brackets."""

    function: str
    args: tuple[Node, ...]

    @cached_property
    def label(self) -> str:
        labels = [arg.label for arg in self.args]
        if len(labels) == 1:
            return self.function + labels[0] + (")" if self.function == "(" else "")
        return (self.function if self.function in _UNSPACED else f" {self.function} ").join(labels)


@dataclass(frozen=True)
class Call:
    """A call of a function, which `spelling` names as the formula does."""

    spelling: str
    args: tuple[Node, ...]
    keywords: tuple[str | None, ...]  # one per argument
    order: int = 0  # above 0, that derivative of a basis by its argument

    @cached_property
    def function(self) -> str:
        """The function's name without a package such as `splines::` or `np.`."""
        return _PACKAGE.sub("", self.spelling)

    @cached_property
    def label(self) -> str:
        arguments = (
            arg.label if keyword is None else f"{format_name(keyword)} = {arg.label}"
            for keyword, arg in zip(self.keywords, self.args, strict=True)
        )
        return f"{self.spelling}({', '.join(arguments)})"


Node = Literal | Name | Sum | Operation | Call


def call(function: str, *args: Node) -> Call:
    return Call(function, args, (None,) * len(args))


def bound_columns(names: Sequence[str]) -> Node:
    """The expression that stands for these columns, side by side."""
    return Name(names[0]) if len(names) == 1 else call("cbind", *map(Name, names))


def substitute(node: Node, nodes: Mapping[str, Node]) -> Node:
    """`node` with some of its names replaced."""
    if isinstance(node, Literal | Name):
        return nodes.get(node.name, node) if isinstance(node, Name) else node
    return replace(node, args=tuple(substitute(arg, nodes) for arg in node.args))


def name_uses(node: Node, parent: Node | None = None) -> Iterator[tuple[str, Node | None]]:
    """Each name in `node`, from left to right, with the node that holds it."""
    if isinstance(node, Name):
        yield node.name, parent
    elif not isinstance(node, Literal):
        for arg in node.args:
            yield from name_uses(arg, node)


def names_in(node: Node) -> list[str]:
    return list(dict.fromkeys(name for name, _ in name_uses(node)))
