"""Functions and operators that work on one row at a time and learn nothing."""

import operator
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
import pandas as pd

from pycito.formula.functions.args import Option, count, elementwise, entries, fixed_numbers, flag, ranks
from pycito.formula.limits import MAX_COLUMNS
from pycito.formula.tables.levels import collation_key, level_key, level_positions, sample_of
from pycito.formula.tables.values import MISSING, CallError, Value, coded, constant, lookup, recode

_Function = Callable[..., Value]


def _unary(function: Callable[..., np.ndarray], kind: str = "number") -> _Function:
    return lambda x: elementwise(function, x, kind=kind)


def _binary(function: Callable[..., np.ndarray], kind: str = "number") -> _Function:
    return lambda x, y: elementwise(function, x, y, kind=kind)


def _special(name: str) -> _Function:
    def apply(x: Value) -> Value:
        from scipy import special

        return elementwise(getattr(special, name), x)

    return apply


def log(x: Value, base: Option = None) -> Value:
    if base is None:
        return elementwise(np.log, x)
    return elementwise(lambda a, b: np.log(a) / np.log(b), x, base)


def _round_to(x: np.ndarray, digits: np.ndarray) -> np.ndarray:
    """The nearer of the two neighbouring decimals, as floats; the even one on a tie."""
    factor = 10.0 ** np.floor(digits + 0.5)
    steps = np.floor(x * factor)
    down, up = steps / factor, np.ceil(x * factor) / factor
    rounded = np.where((x - down < up - x) | ((x - down == up - x) & (steps % 2 == 0)), down, up)
    return np.where(np.abs(steps) >= 1e15, x, rounded)


def round_(x: Value, digits: Option = None) -> Value:
    return elementwise(np.rint, x) if digits is None else elementwise(_round_to, x, digits)


def signif(x: Value, digits: Option = None) -> Value:
    def apply(a: np.ndarray, kept: np.ndarray) -> np.ndarray:
        factor = 10.0 ** (np.maximum(kept, 1) - 1 - np.floor(np.log10(np.abs(a))))
        return np.where(np.isfinite(factor * a), np.rint(a * factor) / factor, a)

    return elementwise(apply, x, digits or constant(6))


def _extreme(strict: np.ufunc, lenient: np.ufunc) -> _Function:
    def apply(*values: Value, na_rm: Option = None) -> Value:
        pick = lenient if flag(na_rm, "na.rm") else strict
        return elementwise(lambda *arrays: reduce(pick, arrays), *values)

    return apply


def _unknown_if_missing(test: Callable[..., Any], *arrays: np.ndarray) -> np.ndarray:
    return np.where(reduce(operator.or_, map(np.isnan, arrays)), np.nan, test(*arrays))


def _and(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.where((a == 0) | (b == 0), 0.0, _unknown_if_missing(np.logical_and, a, b))


def _not(a: np.ndarray) -> np.ndarray:
    return _unknown_if_missing(np.logical_not, a)


def _or(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return _not(_and(_not(a), _not(b)))


def _per_level(value: Value, table: list[Any]) -> Value:
    return Value(lookup(table, value.data).astype(float), rowwise=value.rowwise)


def _comparable(x: Value, y: Value, by_order: bool) -> tuple[Value, Value]:
    """Numbers that compare as `x` and `y` do, where `x` is coded."""
    if y.kind == "date":
        return as_date(x), y
    if x.kind == "ordered" and by_order:
        matched = recode(coded(y), x.levels)
        if matched.new_levels and y.is_coded:
            raise CallError(f"{matched.levels[-1]!r} is not one of the levels {sample_of(x.levels)}.")
        return x, y if matched.new_levels else matched._replace(kind="ordered")
    if by_order and (x.kind == "factor" or not y.is_coded):
        raise CallError(
            f"the labels {sample_of(x.levels, 3)} have no order. "
            "Use == or %in%, or make the column numeric or an ordered category."
        )
    y = coded(y)
    keys = sorted({level_key(level) for level in x.levels + y.levels}, key=collation_key if by_order else str)
    place = level_positions(keys)
    first, second = (_per_level(side, [place[level_key(level)] for level in side.levels]) for side in (x, y))
    return first, second


def _comparison(test: Callable[[Any, Any], Any]) -> _Function:
    by_order = test not in (operator.eq, operator.ne)

    def apply(x: Value, y: Value) -> Value:
        if y.kind == "ordered" or (y.is_coded and not x.is_coded):
            y, x = _comparable(y, x, by_order)
        elif x.is_coded:
            x, y = _comparable(x, y, by_order)
        return elementwise(partial(_unknown_if_missing, test), x, y, kind="logical")

    return apply


def is_in(x: Value, table: Value) -> Value:
    wanted = entries(table, "the right side of %in%")
    if x.is_coded or table.is_coded:
        x, keys = coded(x), set(map(level_key, wanted))
        found = lookup([level_key(level) in keys for level in x.levels], x.data, table.missing().any())
    else:
        found = np.isin(x.data, table.data) | (np.isnan(x.data) & table.missing().any())
    return Value(found.astype(float), "logical", x.rowwise)


def ifelse(test: Value, yes: Value, no: Value) -> Value:
    def choose(condition: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        return np.where(np.isnan(condition), np.nan, np.where(condition != 0, a, b))

    if not (yes.is_coded or no.is_coded):
        kind = "logical" if yes.kind == no.kind == "logical" else "number"
        return elementwise(choose, test, yes, no, kind=kind)
    yes = coded(yes)
    no = recode(coded(no), yes.levels)
    sides = (Value(side.data.astype(float), rowwise=side.rowwise) for side in (yes, no))
    chosen = elementwise(choose, test, *sides)
    if chosen.data.ndim == 2:
        raise CallError("a matrix cannot hold text.")
    return Value(np.nan_to_num(chosen.data, nan=MISSING).astype(np.intp), "text", chosen.rowwise, no.levels)


def as_numeric(x: Value) -> Value:
    if x.kind == "text":
        return _per_level(x, pd.to_numeric(pd.Series(x.levels, dtype=object), errors="coerce").tolist())
    return Value(ranks(x), rowwise=x.rowwise) if x.is_coded else x._replace(kind="number")


def as_date(x: Value) -> Value:
    if not x.is_coded:
        return elementwise(np.floor, x, kind="date")
    try:
        times = np.array([level_key(level).replace("/", "-") for level in x.levels], dtype="datetime64[s]")
    except ValueError as error:
        raise CallError(f'dates must be written like "2021-03-31" ({error}).') from None
    days = (times - np.datetime64(0, "s")) / np.timedelta64(1, "D")
    return _per_level(x, days.tolist())._replace(kind="date")


def concatenate(*values: Value) -> Value:
    if sum(len(value.data) for value in values) > MAX_COLUMNS:
        raise CallError(f"a constant may have {MAX_COLUMNS:,} entries at most.")
    joined = [entry for value in values for entry in entries(value, "each argument")]
    if any(value.is_coded for value in values):
        return constant(np.array(joined, dtype=object))
    kinds = {value.kind for value in values}
    return Value(np.array(joined, dtype=float), kinds.pop() if len(kinds) == 1 else "number", rowwise=False)


def seq(from_: Value, to: Value, by: Option = None, length_out: Option = None) -> Value:
    bounds = np.concatenate([fixed_numbers(value, "the limits") for value in (from_, to, by) if value])
    if len(bounds) != 2 + (by is not None) or not np.isfinite(bounds).all():
        raise CallError("a sequence needs single finite numbers.")
    start, stop = bounds[:2]
    if length_out is not None:
        return constant(np.linspace(start, stop, count(length_out, "length.out", 1, MAX_COLUMNS)))
    step = bounds[2] if by else np.copysign(1, stop - start)
    steps = np.floor((stop - start) / step + 1e-10)
    if not 0 <= steps < MAX_COLUMNS:
        raise CallError(f"a sequence must have from 1 to {MAX_COLUMNS:,} entries.")
    return constant(start + step * np.arange(steps + 1))


def _sign(function: np.ufunc) -> _Function:
    return lambda x, y=None: elementwise(function, constant(0) if y is None else x, y or x)


_NUMPY_NAMES = (
    "abs sqrt exp expm1 log1p log2 log10 sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh "
    "floor trunc sign square"
)
_SCIPY_NAMES = {"plogis": "expit", "qlogis": "logit", "pnorm": "ndtr", "qnorm": "ndtri", "lgamma": "gammaln"}
_COMPARISONS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}

FUNCTIONS: dict[str, _Function] = {
    **{name: _unary(getattr(np, name)) for name in _NUMPY_NAMES.split()},
    **{name: _special(scipy_name) for name, scipy_name in _SCIPY_NAMES.items()},
    **{symbol: _comparison(getattr(operator, name)) for symbol, name in _COMPARISONS.items()},
    "(": lambda x: x,
    "I": lambda x: x,
    "+": _sign(np.add),
    "-": _sign(np.subtract),
    "*": _binary(np.multiply),
    "/": _binary(np.divide),
    "^": _binary(np.power),
    "%%": _binary(np.mod),
    "%/%": _binary(np.floor_divide),
    "%in%": is_in,
    "&": _binary(_and, "logical"),
    "|": _binary(_or, "logical"),
    "!": _unary(_not, "logical"),
    ":": seq,
    "as.Date": as_date,
    "as.integer": lambda x: elementwise(np.trunc, as_numeric(x)),
    "as.logical": _unary(lambda a: _not(_not(a)), "logical"),
    "as.numeric": as_numeric,
    "atan2": lambda y, x: elementwise(np.arctan2, y, x),
    "c": concatenate,
    "ceiling": _unary(np.ceil),
    "clip": lambda x, a_min, a_max: elementwise(np.clip, x, a_min, a_max),
    "ifelse": ifelse,
    "is.na": lambda x: Value(x.missing().astype(float), "logical", x.rowwise),
    "log": log,
    "pmax": _extreme(np.maximum, np.fmax),
    "pmin": _extreme(np.minimum, np.fmin),
    "round": round_,
    "seq": seq,
    "signif": signif,
    "xor": _binary(partial(_unknown_if_missing, np.logical_xor), "logical"),
}
