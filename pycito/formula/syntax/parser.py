"""Reads the part of R's grammar that formulas use. The text is never run as Python."""

import re
from typing import NamedTuple, NoReturn

from pycito.errors import FormulaError
from pycito.formula.limits import MAX_LENGTH, MAX_NESTING
from pycito.formula.syntax import nodes
from pycito.formula.syntax.dialects import in_r_dialect
from pycito.formula.syntax.nodes import KEYWORDS, NAME_PATTERN, Call, Literal, Name, Node, Operation, Sum

_TOKEN = re.compile(
    rf"""(?P<space>\s+|\#[^\n]*)
    |(?P<number>(?:0[xX][0-9a-fA-F]{{1,16}}|(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?)L?)
    |(?P<name>(?:{NAME_PATTERN}:::?)?{NAME_PATTERN}|_[\w.]*)
    |(?P<quoted>`(?:[^`\\]|\\.)*+`)
    |(?P<text>"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+')
    |(?P<symbol>%[\w/*]*%|\*\*|[<>=!]=|&&|\|\||.)""",
    re.VERBOSE | re.DOTALL,
)
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|.)", re.DOTALL)

_INFIX = {
    "~": 1,
    **dict.fromkeys(["|", "||"], 2),
    **dict.fromkeys(["&", "&&"], 3),
    **dict.fromkeys(["==", "!=", "<", "<=", ">", ">="], 5),
    **dict.fromkeys(["+", "-"], 6),
    **dict.fromkeys(["*", "/"], 7),
    **dict.fromkeys(["%%", "%/%", "%in%"], 8),
    ":": 9,
    "^": 11,
}
_PREFIX = {"~": 1, "!": 4, "+": 10, "-": 10}
_HINTS = {
    "$": "Name the column alone, and pass its table as data.",
    "[": "Indexing is not offered; make the column in the data first.",
    "%": "The remainder is written %%.",
    "=": "Compare with ==, and separate the response from the predictors with ~.",
    **dict.fromkeys("\"'`", "This quote is never closed."),
}
_DEFAULT_HINT = "Join terms with +, and put `backticks` around a column name with spaces or symbols."


class _Token(NamedTuple):
    """A word of the formula. `kind` is a group of `_TOKEN`, or "end" after the last one."""

    kind: str
    text: str
    position: int


def parse(text: str) -> Node:
    if len(text) > MAX_LENGTH:
        raise FormulaError(
            f"The formula has {len(text):,} characters; the limit is {MAX_LENGTH:,}. "
            "Write . for all other columns."
        )
    parser = _Parser(text)
    node = parser.expression(0, 0)
    parser.expect("")  # the end
    _check_height(node)
    return node


def _unquote(text: str) -> str:
    def unescape(match: re.Match[str]) -> str:
        code = match[1]
        return chr(int(code[1:], 16)) if len(code) > 1 else {"n": "\n", "t": "\t", "r": "\r"}.get(code, code)

    return _ESCAPE.sub(unescape, text[1:-1])


def _check_depth(depth: int) -> None:
    if depth > MAX_NESTING:
        raise FormulaError(
            f"The formula is nested more than {MAX_NESTING} levels deep. Compute that column in the data."
        )


def _check_height(node: Node, depth: int = 0) -> None:
    """A chain such as a * b * c deepens the tree without deepening the parser."""
    _check_depth(depth)
    if not isinstance(node, Literal | Name):
        for arg in node.args:
            _check_height(arg, depth + 1)


class _Parser:
    """A parser by precedence climbing, and its place among the tokens."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.tokens = [
            _Token(str(match.lastgroup), "^" if match[0] == "**" else match[0], match.start())
            for match in _TOKEN.finditer(text)
            if match.lastgroup != "space"
        ]
        self.tokens.append(_Token("end", "", len(text)))
        self.at = 0

    @property
    def next(self) -> _Token:
        return self.tokens[self.at]

    def advance(self) -> _Token:
        self.at += 1
        return self.tokens[self.at - 1]

    def accept(self, symbol: str) -> bool:
        found = self.next.text == symbol
        self.at += found
        return found

    def expect(self, symbol: str) -> None:
        if not self.accept(symbol):
            self.fail()

    def fail(self) -> NoReturn:
        kind, text, position = self.next
        before = self.text[max(position - 40, 0) : position]
        if kind == "end":
            raise FormulaError(f"The formula ends too early, after {before!r}. Is a term or a ) missing?")
        raise FormulaError(
            f"The formula has an unexpected {text[:40]!r} at character {position + 1}, after {before!r}. "
            + _HINTS.get(text, _DEFAULT_HINT)
        )

    def expression(self, floor: int, depth: int) -> Node:
        """Read on while the operators bind more tightly than `floor`."""
        _check_depth(depth)
        node = self.operand(depth + 1)
        while (power := _INFIX.get(self.next.text, 0)) > floor:
            if self.next.text in ("+", "-"):
                args, signs = [node], ["+"]
                while self.next.text in ("+", "-"):
                    signs.append(self.advance().text)
                    args.append(self.expression(power, depth + 1))
                node = Sum(tuple(args), tuple(signs))
                continue
            symbol = self.advance().text
            groups_right = symbol == "^"
            node = Operation(symbol, (node, self.expression(power - groups_right, depth + 1)))
            if power == _INFIX["<"] == _INFIX.get(self.next.text):
                raise FormulaError("Comparisons cannot be chained. Write a < x & x < b.")
        return node

    def operand(self, depth: int) -> Node:
        kind, text, _ = self.next
        if kind in ("symbol", "end") and text not in (*_PREFIX, "(", "["):
            self.fail()
        self.advance()
        if text in _PREFIX:
            return Operation(text, (self.expression(_PREFIX[text], depth),))
        if text == "(":
            inner = self.expression(0, depth)
            self.expect(")")
            return Operation("(", (inner,))
        if text == "[":
            return nodes.call("c", *self.arguments("]", depth)[0])
        if kind == "number":
            digits = text.removesuffix("L")
            number = float.fromhex(digits) if "x" in digits.lower() else float(digits)
            return Literal(number, nodes.format_number(number))
        if kind == "text":
            return Literal(_unquote(text), nodes.quote(_unquote(text), '"'))
        if text in KEYWORDS:
            return Literal(KEYWORDS[text], text)
        name = _unquote(text) if kind == "quoted" else text
        return in_r_dialect(Call(name, *self.arguments(")", depth))) if self.accept("(") else Name(name)

    def arguments(self, closer: str, depth: int) -> tuple[tuple[Node, ...], tuple[str | None, ...]]:
        args: list[Node] = []
        keywords: list[str | None] = []
        while not self.accept(closer):
            if args:
                self.expect(",")
            kind, text, _ = self.next
            if kind in ("name", "quoted", "text") and self.tokens[self.at + 1].text == "=":
                keywords.append(text if kind == "name" else _unquote(text))
                self.at += 2
            else:
                keywords.append(None)
            args.append(self.expression(0, depth))
        return tuple(args), tuple(keywords)
