"""Evaluates expressions on columns, with the allow-listed functions and those in `context`."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from pycito.checks import suggest
from pycito.errors import FormulaError
from pycito.formula.functions.args import entries
from pycito.formula.functions.registry import FUNCTIONS, bind, builtin_name, signature_of
from pycito.formula.syntax.nodes import Call, Literal, Name, Node, Operation, Sum
from pycito.formula.tables.reading import read_column
from pycito.formula.tables.values import CallError, State, Value, constant, lookup

CONSTANTS: dict[str, Any] = {
    **dict.fromkeys(["T", "True"], True),
    **dict.fromkeys(["F", "False"], False),
    **dict.fromkeys(["pi", "np.pi", "math.pi"], math.pi),
    **dict.fromkeys(["np.e", "math.e"], math.e),
    **dict.fromkeys(["np.inf", "math.inf"], math.inf),
    **dict.fromkeys(["np.nan", "math.nan", "None"], math.nan),
}


@dataclass(frozen=True)
class TransformState:
    """The constants, functions and transform states that expressions need, gathered while fitting."""

    context: dict[str, Any] = field(default_factory=dict)  # the entries of `context` that are used
    states: dict[str, State] = field(default_factory=dict)  # by the label of the call that learnt


@dataclass(frozen=True)
class Evaluator:
    """A function from an expression to its value on some rows. `fills` stand in for missing values."""

    values: Mapping[str, Value]
    rows: int
    memory: TransformState
    fills: Mapping[str, float] = field(default_factory=dict)
    user_context: Mapping[str, Any] | None = None  # given only while fitting

    def __call__(self, node: Node) -> Value:
        if isinstance(node, Name) and node.name in self.values:
            return self._column(node.name)
        with np.errstate(all="ignore"):
            return self._evaluate(node)

    def per_row(self, node: Node) -> Value:
        value = self(node)
        if not value.rowwise:
            raise FormulaError(
                f"{node.label} is a constant, but a value for each row is needed. Use a column of the data."
            )
        return value

    def _column(self, name: str) -> Value:
        value = self.values[name]
        if name in self.fills and (gaps := value.missing()).any():
            return value._replace(data=np.where(gaps, value.data.dtype.type(self.fills[name]), value.data))
        return value

    def _in_context(self, name: str) -> bool:
        if self.user_context is not None and name in self.user_context:
            entry = self.user_context[name]
            self.memory.context.setdefault(name, entry if callable(entry) else _plain_constant(name, entry))
        return name in self.memory.context

    def _evaluate(self, node: Node) -> Value:
        try:
            match node:
                case Literal(value):
                    return constant(math.nan if value is None else value)
                case Name(name):
                    return self._name(name)
                case Sum(args, signs):
                    total = self._evaluate(args[0])
                    for sign, arg in zip(signs[1:], args[1:], strict=True):
                        total = FUNCTIONS[sign](total, self._evaluate(arg))
                    return total
                case Call(spelling) if self._is_user_function(spelling):
                    return self._user_call(node)
                case Call() if node.function == "cbind":
                    return self._cbind(node)
            return self._builtin_call(node)
        except CallError as error:
            raise FormulaError(f"In {node.label[:200]}, {error}") from None

    def _name(self, name: str) -> Value:
        if name in self.values:
            return self._column(name)
        if self._in_context(name):
            if callable(self.memory.context[name]):
                raise CallError(f"a function stands where a value is needed. Call it: {name}(x).")
            return constant(self.memory.context[name])
        if name not in CONSTANTS:
            raise CallError("a constant is needed, but there is none of that name. Pass it in context.")
        return constant(CONSTANTS[name])

    def _builtin_call(self, node: Call | Operation) -> Value:
        name = builtin_name(node)
        if name in ("e", "offset", "~"):
            raise CallError(f"{name} cannot stand inside another expression.")
        if name not in FUNCTIONS:
            known = [*FUNCTIONS, "cbind", "offset", *(self.user_context or ())]
            raise CallError(
                f"the function {name!r} is unknown.{suggest(name, known)} "
                f"Pass a function of your own as context={{{name!r}: function}}."
            )
        function = FUNCTIONS[name]
        rest, bound = bind(node, function)
        evaluate = (replace(self, fills={}) if name == "is.na" else self)._evaluate
        arguments: dict[str, Any] = {parameter: evaluate(arg) for parameter, arg in bound.items()}
        if signature_of(function).learns:
            arguments["state"] = self.memory.states.setdefault(node.label, {})
        if isinstance(node, Call) and node.order:
            arguments["order"] = node.order
        return function(*map(evaluate, rest), **arguments)

    def _cbind(self, node: Call) -> Value:
        blocks: list[np.ndarray] = []
        names: list[str] = []
        suffixes: list[str] = []
        for keyword, arg in zip(node.keywords, node.args, strict=True):
            value = self._evaluate(arg)
            if value.is_coded:
                raise CallError(
                    f"{arg.label} holds labels, but several columns can only be joined if they are numbers "
                    "or booleans. Convert it, or model it by itself."
                )
            if not value.rowwise and len(value.data) != 1:
                raise CallError(f"{arg.label} must be a column or a single number.")
            blocks.append(value.data if value.rowwise else np.repeat(value.data, self.rows))
            name = keyword or (arg.name if isinstance(arg, Name) else "")
            if value.data.ndim == 2:
                names += value.names or [(name or arg.label) + suffix for suffix in value.column_names]
                suffixes += value.suffixes or value.column_names
            else:
                names.append(name or arg.label)
                suffixes.append(name)
        if not blocks:
            raise CallError("an argument is missing.")
        if not any(suffixes):
            suffixes = [str(at + 1) for at in range(len(names))]
        return Value(np.column_stack(blocks), names=tuple(names), suffixes=tuple(suffixes))

    def _is_user_function(self, name: str) -> bool:
        return callable((self.user_context or self.memory.context).get(name)) and self._in_context(name)

    def _user_call(self, node: Call) -> Value:
        function = self.memory.context[node.spelling]
        values = [self._evaluate(arg) for arg in node.args]
        result = _call_user(function, node, values, self.rows)
        if self.user_context is not None and result.rowwise and self.rows > 3:
            half = self.rows // 2
            halves = [value._replace(data=value.data[:half]) if value.rowwise else value for value in values]
            if not _agree(_call_user(function, node, halves, half), result._replace(data=result.data[:half])):
                raise CallError(
                    "a row's result depends on the other rows, so predictions would change with the rows "
                    "asked for. Pass summaries as arguments, as in f(x, mean(x)): those are stored."
                )
        return result


def _plain_constant(name: str, entry: Any) -> Any:
    array = np.asarray(entry, dtype=object)
    if array.ndim > 1 or not all(isinstance(item, str | int | float | np.generic) for item in array.flat):
        raise CallError(f"context[{name!r}] must be a function, a number, text or a flat list of them.")
    return np.asarray(entry).tolist()


def _for_user(value: Value) -> Any:
    if not value.rowwise:
        found = entries(value, "it")
        if value.kind == "number":
            found = [int(entry) if entry.is_integer() and abs(entry) < 2**53 else entry for entry in found]
        return found[0] if len(found) == 1 else np.array(found)
    if value.is_coded:
        return lookup(value.levels, value.data, None)
    return value.data.astype(bool if value.kind == "logical" and not value.missing().any() else float)


def _call_user(function: Callable[..., Any], node: Call, values: list[Value], rows: int) -> Value:
    arguments = list(zip(node.keywords, map(_for_user, values), strict=True))
    try:
        result = function(
            *(argument for keyword, argument in arguments if keyword is None),
            **{keyword: argument for keyword, argument in arguments if keyword is not None},
        )
        if not any(value.rowwise for value in values):
            return constant(result)
        if np.shape(result)[:1] != (rows,):
            raise ValueError(f"it must return one value per row, not the shape {np.shape(result)}")
        if np.ndim(result) == 2:
            return Value(np.array(result, dtype=float))
        column = pd.Series(result)
        if column.dtype.kind == "f":  # an infinity is reported later, with the row's label
            return Value(column.to_numpy(dtype=float, na_value=np.nan))
        return read_column(column, node.label)[0]
    except Exception as error:
        raise FormulaError(f"The function in {node.label} failed: {type(error).__name__}: {error}") from error


def _agree(first: Value, second: Value) -> bool:
    if first.is_coded or second.is_coded:
        return np.array_equal(_for_user(first), _for_user(second))
    tolerance = 1e-6 * np.abs(second.data[np.isfinite(second.data)]).max(initial=0)
    same_shape = first.data.shape == second.data.shape
    return same_shape and np.allclose(first.data, second.data, rtol=0, atol=tolerance, equal_nan=True)
