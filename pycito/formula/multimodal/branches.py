"""Reads the formula of a multi-modal model into its dnn() and cnn() terms."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from pycito.checks import check_count, suggest
from pycito.errors import ArgumentError, FormulaError
from pycito.formula.limits import MAX_REPEATS
from pycito.formula.multimodal.entries import ArrayInput, Entries
from pycito.formula.syntax.bars import refuse_random_effects
from pycito.formula.syntax.nodes import Call, Literal, Name, Node, Operation, Sum
from pycito.formula.syntax.terms import DOT, read_formula, split_formula
from pycito.formula.tables.levels import as_written, distinct, sample_of

_SETTINGS = {"dnn": ("hidden", "activation", "bias", "dropout"), "cnn": ("architecture",)}
_POSITIONAL = {"dnn": ("formula", "data", *_SETTINGS["dnn"]), "cnn": ("X", "Y", "architecture")}
_WORDS = {"True": True, "T": True, "False": False, "F": False, "None": None}
_EXAMPLE = "y ~ dnn(~ a + b, data=table) + cnn(X=images, architecture=arch)"


@dataclass(frozen=True, eq=False)
class Branch:
    """One dnn() or cnn() term.

    Attributes
    ----------
    kind
        "dnn" or "cnn".
    name
        `entry`, or "dnn" without one. Repeats end in ".1", ".2" and so on.
    settings
        Those that the term gives, as plain values or as the objects that they name.
    entry
        The key of its table or array in `dataList`.
    predictors
        The right-hand side of a dnn term's formula.
    """

    kind: str
    name: str
    settings: dict[str, Any]
    entry: str | None
    predictors: Node | None = None


@dataclass(frozen=True, eq=False)
class Multimodal:
    """The parsed formula of an mmn."""

    formula: str
    response: Node
    terms: tuple[Branch, ...]

    def array_inputs(self, transforms: Mapping[str, Any]) -> dict[str, ArrayInput]:
        """One per cnn term, with the transform given for its name or else for its entry."""
        entries = {term.name: str(term.entry) for term in self.terms if term.kind == "cnn"}
        for name in transforms:
            if name not in entries and name not in entries.values():
                raise ArgumentError(
                    f"A transformation is given for {name!r}, which is not the input of a cnn() term."
                    f"{suggest(name, entries)} Those are: {sample_of(list(entries), 10) or 'none'}."
                )
        return {
            name: ArrayInput(entry, (), transforms.get(name, transforms.get(entry)))
            for name, entry in entries.items()
        }


def read_multimodal(
    formula: str, data_list: Mapping[str, Any], default_response: Sequence[str] = ()
) -> Multimodal:
    """Parse the formula and look up the names in its terms' arguments.

    >>> model = read_multimodal("y ~ dnn(X=table, hidden=c(20, 20))", {"y": [1, 2], "table": [[1], [2]]})
    >>> [(term.kind, term.name, term.settings) for term in model.terms]
    [('dnn', 'table', {'hidden': [20, 20]})]
    """
    formula, response, right = read_formula(formula, default_response)
    if response is None:
        raise FormulaError(f"The formula {formula!r} has no response. Write it left of the ~.")
    refuse_random_effects(right)
    entries = Entries(data_list, "dataList")
    terms = [_branch(node, response, entries) for node in _summands(right)]
    names = distinct(term.name for term in terms)
    return Multimodal(formula, response, tuple(replace(t, name=n) for t, n in zip(terms, names, strict=True)))


def _summands(node: Node) -> list[Call]:
    match node:
        case Sum(args, signs) if "-" not in signs:
            return [term for arg in args for term in _summands(arg)]
        case Operation("(", (inner,)):
            return _summands(inner)
        case Call() if node.function in _SETTINGS:
            return [node]
    raise FormulaError(
        f"The right-hand side must be dnn() and cnn() terms joined by +, but it has {node.label[:200]}. "
        f"Columns and offsets go inside a dnn() term: {_EXAMPLE}."
    )


def _arguments(node: Call) -> dict[str, Node]:
    """The arguments by name. As in the functions, X=NULL is the same as no X."""
    kind = node.function
    known = [name for name in dict.fromkeys([*_POSITIONAL[kind], "X"]) if name != "Y"]
    given: dict[str, Node] = {}
    unnamed: list[Node] = []
    for keyword, arg in zip(node.keywords, node.args, strict=True):
        if keyword is None:
            unnamed.append(arg)
        elif keyword in given:
            raise FormulaError(f"In {node.label}, {keyword} is given twice.")
        else:
            given[keyword] = arg
    free = [name for name in _POSITIONAL[kind] if name not in given]
    if len(unnamed) > len(free):
        raise FormulaError(f"{node.label} has too many arguments. It takes: {', '.join(known)}.")
    if "Y" in free and "architecture" in free and len(unnamed) < len(free):  # cnn(images, arch)
        free.remove("Y")
    given.update(zip(free, unnamed, strict=False))
    for name in ("formula", "data", "X", "Y"):
        if name in given and given[name].label in ("NULL", "None"):
            del given[name]
    for name in given:
        if name not in known:
            raise FormulaError(
                f"In a formula, {kind}() has no argument {name!r}.{suggest(name, known)} It takes: "
                f"{', '.join(known)}. The response stands left of the ~, and training settings go to mmn()."
            )
    return given


def _branch(node: Call, response: Node, entries: Entries) -> Branch:
    kind, given = node.function, _arguments(node)
    settings = {name: _setting(given[name], entries) for name in _SETTINGS[kind] if name in given}
    if kind == "cnn" and "X" not in given:
        raise FormulaError(f"{node.label} needs X, as in {_EXAMPLE}.")
    if kind == "dnn" and ("X" in given) == ("formula" in given or "data" in given):
        raise FormulaError(f"{node.label} needs either a formula and data, or X, as in {_EXAMPLE}.")
    source = given.get("X", given.get("data"))
    entry = None if source is None else _entry(source, node, entries)
    if kind == "cnn":
        return Branch(kind, str(entry), settings, entry)
    predictors = _predictors(given["formula"], response, entries) if "formula" in given else DOT
    return Branch(kind, entry or kind, settings, entry, predictors)


def _entry(node: Node, term: Call, entries: Entries) -> str:
    match node:
        case Name(name) | Literal(str() as name):
            entries.get(name)
            return name
    raise FormulaError(
        f"In {term.label}, {node.label} must be the name of an entry of dataList. "
        "Compute it first, and put the result there."
    )


def _predictors(node: Node, response: Node, entries: Entries) -> Node:
    """The right-hand side of a term's formula, which is written out, quoted or named."""
    match node:
        case Literal(str() as text):
            left, right = split_formula(text)
        case Name(name) if isinstance(entries.data.get(name), str):
            left, right = split_formula(entries.data[name])
        case Operation("~", args):
            left, right = (args[0] if len(args) == 2 else None), args[-1]
        case _:
            raise FormulaError(
                f"The first argument of dnn() must be a formula such as ~ a + b, not {node.label}. "
                "For all columns of a table or matrix, write dnn(X=table)."
            )
    if left is not None and left.label != response.label:
        raise FormulaError(
            f"A dnn() term has the response {left.label}, but the model's is {response.label}. "
            "Write the term's formula without one: ~ a + b."
        )
    return right


def _setting(node: Node, entries: Entries) -> Any:
    match node:
        case Literal(value):
            return as_written(value)
        case Name(name):
            return _WORDS[name] if name in _WORDS and name not in entries.data else entries.get(name)
        case Operation("(", (inner,)):
            return _setting(inner, entries)
        case Operation("-", (Literal(float()) as number,)):
            return -_setting(number, entries)
        case Call("c" | "list", args):
            return [item for arg in args for item in _as_list(_setting(arg, entries))]
        case Call("rep", (items, times), (None, None | "times")):
            repeated = _as_list(_setting(items, entries))
            most = MAX_REPEATS // max(len(repeated), 1)
            return repeated * check_count(f"times in {node.label}", _setting(times, entries), 0, most)
    raise FormulaError(
        f"A term's setting must be a number, text, TRUE, FALSE, NULL, c(...) or a name, not {node.label}. "
        "Put other values into dataList, and write their names."
    )


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else [value]
