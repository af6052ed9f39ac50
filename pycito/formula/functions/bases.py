"""Summaries, scaling, polynomials and splines. Each learns its constants from the training data, once.

`order` asks for a derivative by the first argument.
"""

from collections.abc import Callable
from itertools import product

import numpy as np

from pycito.formula.functions.args import Option, column_numbers, count, fixed_numbers, flag, numbers
from pycito.formula.limits import MAX_COLUMNS, MAX_DEGREE, MAX_KNOTS, check_design_size
from pycito.formula.tables.values import CallError, State, Value, constant


def _observed(x: np.ndarray) -> np.ndarray:
    finite = x[np.isfinite(x)]
    if not len(finite):
        raise CallError("there are no finite values to learn from.")
    return finite


def _summary(function: Callable[[np.ndarray], float]) -> Callable[..., Value]:
    def apply(x: Value, *, na_rm: Option = None, state: State) -> Value:
        if not state:
            state["value"] = float(function(_observed(numbers(x))))
        return constant(state["value"])

    return apply


def _variance(x: np.ndarray) -> float:
    return x.var(ddof=1) if len(x) > 1 else np.nan


def quantile(x: Value, probs: Option = None, na_rm: Option = None, *, state: State) -> Value:
    if not state:
        shares = np.linspace(0, 1, 5) if probs is None else fixed_numbers(probs, "probs")
        if ((shares < 0) | (shares > 1)).any():
            raise CallError("probs must be from 0 to 1.")
        state["value"] = np.quantile(_observed(numbers(x)), shares).tolist()
    return constant(state["value"])


def _scaling(option: Option, argument: str, learnt: list[float], neutral: float) -> list[float]:
    if option is None or option.kind == "logical":
        return learnt if flag(option, argument, True) else [neutral] * len(learnt)
    given = fixed_numbers(option, argument)
    if len(given) != len(learnt):
        raise CallError(f"{argument} must be TRUE, FALSE or one number per column.")
    return given.tolist()


def scale(x: Value, center: Option = None, scale: Option = None, *, state: State, order: int = 0) -> Value:
    data = numbers(x) if x.data.ndim == 2 else column_numbers(x)
    if not state:
        columns = [_observed(column) for column in np.atleast_2d(data.T)]
        centers = _scaling(center, "center", [float(column.mean()) for column in columns], 0.0)
        spreads = [
            float(np.sqrt(np.sum((column - middle) ** 2) / max(len(column) - 1, 1)))
            for column, middle in zip(columns, centers, strict=True)
        ]
        state.update(center=centers, scale=_scaling(scale, "scale", spreads, 1.0))
        if 0 in state["scale"]:
            raise CallError("the column is constant, so it cannot be scaled. Remove the term.")
    shifted = np.full_like(data, order == 1) if order else data - state["center"]
    return Value(shifted / state["scale"], names=x.names, suffixes=x.suffixes)


def _keep_gaps(basis: np.ndarray, x: np.ndarray) -> np.ndarray:
    """Missing and infinite inputs stay so, to be dropped or reported like any other."""
    gaps = ~np.isfinite(x)
    basis[gaps] = x[gaps, None]
    return basis


def _learn_polynomials(x: np.ndarray, degree: int) -> State:
    from formulaic import transforms

    x = _observed(x)
    if degree >= len(np.unique(x)):
        raise CallError(f"the degree must be below the number of distinct values, {len(np.unique(x))}.")
    center, spread = float(x.mean()), float(x.std())  # keeps high powers of large numbers finite
    learnt: State = {}
    transforms.poly((x - center) / spread, degree, _state=learnt)
    shifts = [float(learnt["alpha"][power]) for power in range(degree)]
    norms = [float(learnt["norms2"][power]) for power in range(degree + 1)]
    return {"center": center, "spread": spread, "shifts": shifts, "norms": norms}


def _polynomials(x: np.ndarray, degree: int, raw: bool, state: State, order: int) -> np.ndarray:
    """Degrees 1 to `degree`, (row, degree), by the three-term recurrence and its derivatives."""
    if not (raw or state):
        state.update(_learn_polynomials(x, degree))
    spread = state.get("spread", 1.0)
    z = (x - state.get("center", 0.0)) / spread
    shifts, norms = state.get("shifts", [0.0] * degree), np.array(state.get("norms", [1.0] * (degree + 1)))
    table = np.zeros((order + 1, degree + 1, len(x)))
    table[0, 0] = 1
    for nth, power in product(range(order + 1), range(degree)):
        table[nth, power + 1] = (z - shifts[power]) * table[nth, power]
        if nth:
            table[nth, power + 1] += nth * table[nth - 1, power]
        if power and not raw:
            table[nth, power + 1] -= norms[power] / norms[power - 1] * table[nth, power - 1]
    return _keep_gaps(table[order, 1:].T / (np.sqrt(norms[1:]) * spread**order), x)


def poly(*values: Value, degree: Option = None, raw: Option = None, state: State, order: int = 0) -> Value:
    if len(values) > 1 and degree is None and not values[-1].rowwise:
        values, degree = values[:-1], values[-1]
    highest, is_raw = count(degree, "degree", 1, MAX_DEGREE, default=1), flag(raw, "raw")
    if (highest + 1) ** len(values) > MAX_COLUMNS:
        raise CallError("it would have too many columns. Lower the degree or use fewer variables.")
    bases = [
        _polynomials(column_numbers(value), highest, is_raw, state.setdefault(str(at), {}), order)
        for at, value in enumerate(values)
    ]
    if len(bases) == 1:
        return Value(bases[0])
    exponents = product(range(highest + 1), repeat=len(bases))
    powers = [cell[::-1] for cell in exponents if 0 < sum(cell) <= highest]
    check_design_size(len(bases[0]), len(powers), "poly()")
    columns = [
        np.prod([basis[:, power - 1] for basis, power in zip(bases, cell, strict=True) if power], axis=0)
        for cell in powers
    ]
    return Value(np.column_stack(columns), names=tuple(".".join(map(str, cell)) for cell in powers))


def _knots(
    x: np.ndarray, degree: int, df: Option, knots: Option, boundary: Option, df_without: int
) -> list[float]:
    """The full knot vector. `df_without` is the basis's width without inner knots."""
    observed = _observed(x)
    ends = [observed.min(), observed.max()] if boundary is None else fixed_numbers(boundary, "Boundary.knots")
    if len(ends) != 2 or ends[0] == ends[1] or not np.isfinite(ends).all():
        raise CallError("a spline needs two distinct boundary knots, and a column that is not constant.")
    low, high = sorted(map(float, ends))
    if knots is None:
        wanted = max(count(df, "df", 1, MAX_KNOTS, default=1) - df_without, 0)
        inside = _observed(observed[(low <= observed) & (observed <= high)])
        inner = np.quantile(inside, np.linspace(0, 1, wanted + 2)[1:-1])
        # Ties can put a quantile on the boundary, where it would make the basis degenerate.
        free = [low, *inner[(low < inner) & (inner < high)], high]
        inner = np.where(inner == low, low + (free[1] - low) / 8, inner)
        inner = np.where(inner == high, high - (high - free[-2]) / 8, inner)
    else:
        inner = np.sort(fixed_numbers(knots, "knots"))
        if len(inner) > MAX_KNOTS or ((inner <= low) | (inner >= high)).any():
            raise CallError(f"it takes up to {MAX_KNOTS:,} knots, all strictly between {low:g} and {high:g}.")
    check_design_size(len(x), len(inner) + df_without, "a spline")
    return [low] * (degree + 1) + inner.tolist() + [high] * (degree + 1)


def _spline(knots: list[float], degree: int, x: np.ndarray, order: int) -> np.ndarray:
    from scipy.interpolate import BSpline

    return BSpline(knots, np.eye(len(knots) - degree - 1), degree)(x, nu=order)


def bs(
    x: Value,
    df: Option = None,
    knots: Option = None,
    degree: Option = None,
    intercept: Option = None,
    boundary_knots: Option = None,
    *,
    state: State,
    order: int = 0,
) -> Value:
    data, keep_first = column_numbers(x), flag(intercept, "intercept")
    power = count(degree, "degree", 1, MAX_DEGREE, default=3)
    if not state:
        state["knots"] = _knots(data, power, df, knots, boundary_knots, power + keep_first)
    return Value(_keep_gaps(_spline(state["knots"], power, data, order)[:, 1 - keep_first :], data))


def ns(
    x: Value,
    df: Option = None,
    knots: Option = None,
    intercept: Option = None,
    boundary_knots: Option = None,
    *,
    state: State,
    order: int = 0,
) -> Value:
    """Cubic B-splines, combined to have no curvature at the boundary, and straight beyond it."""
    data, keep_first = column_numbers(x), flag(intercept, "intercept")
    if not state:
        state["knots"] = _knots(data, 3, df, knots, boundary_knots, 1 + keep_first)

    def basis(at: np.ndarray, nth: int) -> np.ndarray:
        return _spline(state["knots"], 3, at, nth)[:, 1 - keep_first :]

    ends = np.array(state["knots"])[[0, -1]]
    inside = np.clip(data, *ends)
    values = basis(inside, order)
    if order == 0:
        values += (data - inside)[:, None] * basis(inside, 1)
    uncurved = np.linalg.qr(basis(ends, 2).T, mode="complete").Q[:, 2:]
    return Value(_keep_gaps(values @ uncurved, data))


FUNCTIONS: dict[str, Callable[..., Value]] = {
    "IQR": _summary(lambda x: np.ptp(np.quantile(x, [0.25, 0.75]))),
    "bs": bs,
    "center": lambda x, *, state, order=0: scale(x, scale=constant(False), state=state, order=order),
    "max": _summary(np.max),
    "mean": _summary(np.mean),
    "median": _summary(np.median),
    "min": _summary(np.min),
    "ns": ns,
    "poly": poly,
    "quantile": quantile,
    "scale": scale,
    "sd": _summary(lambda x: np.sqrt(_variance(x))),
    "std": _summary(np.std),
    "sum": _summary(np.sum),
    "var": _summary(_variance),
}
