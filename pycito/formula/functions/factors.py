"""Functions that make factors. Levels are learnt once, so new data cannot renumber them."""

import math
from collections.abc import Callable
from itertools import pairwise, product

import numpy as np

from pycito.formula.functions.args import Option, column_numbers, count, entries, fixed_numbers, flag, scalar
from pycito.formula.limits import MAX_COLUMNS, MAX_KNOTS
from pycito.formula.tables.levels import (
    as_written,
    collation_order,
    level_key,
    level_label,
    level_positions,
    sample_of,
)
from pycito.formula.tables.values import (
    MISSING,
    CallError,
    State,
    Value,
    coded,
    constant,
    lookup,
    recode,
    relabel,
)


def _with_used_levels(x: Value, state: State) -> Value:
    """`x` with the levels that occurred in training; text is sorted."""
    if "levels" not in state:
        counts = np.bincount(x.data[x.data != MISSING], minlength=len(x.levels))
        used = [x.levels[code] for code in np.flatnonzero(counts)]
        state["levels"] = tuple([used[at] for at in collation_order(used)] if x.kind == "text" else used)
    return recode(x, state["levels"])


def _with_labels(x: Value, labels: Value) -> Value:
    known = len(x.known_levels)
    given = [as_written(label) for label in entries(labels, "labels")]
    if len(given) == 1 < known:
        given = [f"{level_label(given[0])}{number + 1}" for number in range(known)]
    if len(given) != known or labels.missing().any():
        raise CallError(f"it needs one label for each of the {known} levels {sample_of(x.levels[:known])}.")
    merged = relabel(x, [*given, *x.levels[known:]])
    return merged._replace(new_levels=len(merged.levels) - len(level_positions(given)))


def factor(
    x: Value, levels: Option = None, labels: Option = None, *, ordered: Option = None, state: State
) -> Value:
    kind = "ordered" if flag(ordered, "ordered", x.kind == "ordered") else "factor"
    if levels is None:
        x = _with_used_levels(coded(x), state)
    else:
        given = coded(levels)
        declared = tuple(level for level in entries(given, "levels") if level is not None)
        if len(level_positions(declared)) < len(declared):
            raise CallError("a level is listed twice.")
        codes = recode(coded(x), declared).data
        x = Value(np.where(codes < len(declared), codes, MISSING), kind, x.rowwise, declared)
    return (x if labels is None else _with_labels(x, labels))._replace(kind=kind)


def as_factor(x: Value, *, state: State) -> Value:
    return x if x.kind in ("factor", "ordered") else factor(x, state=state)


def as_ordered(x: Value, levels: Option = None, labels: Option = None, *, state: State) -> Value:
    return factor(x, levels, labels, ordered=constant(True), state=state)


def categorical(
    x: Value,
    levels: Option = None,
    labels: Option = None,
    *,
    reference: Option = None,
    base: Option = None,
    state: State,
) -> Value:
    """C(). As in patsy, `reference` is a level or else a position from 0. R's `base` counts from 1."""
    x = factor(x, levels, labels, ordered=constant(False), state=state)
    if reference is None:
        return x if base is None else relevel(x, base, state=state)
    known, name = x.known_levels, scalar(reference, "the reference")
    is_position = isinstance(name, float) and name in range(-len(known), len(known))
    if is_position and level_key(name) not in level_positions(known):
        name = known[int(name)]
    return relevel(x, constant(level_key(name)), state=state)


def as_character(x: Value) -> Value:
    x = coded(x)
    return relabel(x, [level_label(level) for level in x.levels])._replace(kind="text")


def relevel(x: Value, ref: Value, *, state: State) -> Value:
    if not x.is_categorical:
        raise CallError("it needs a factor. Write relevel(factor(x), ref = ...).")
    x = as_factor(x, state=state)
    known = x.known_levels
    if ref.kind == "number":
        first = count(ref, "ref, as a number, is a position and", 1, len(known)) - 1
    else:
        name = scalar(ref, "ref")
        first = level_positions(known).get(level_key(name), MISSING)
        if first == MISSING:
            raise CallError(f"{name!r} is not one of the levels {sample_of(known)}.")
    return recode(x, (known[first], *known[:first], *known[first + 1 :]))._replace(kind="factor")


def interaction(*values: Value, drop: Option = None, sep: Option = None, state: State) -> Value:
    if not all(value.rowwise for value in values):
        raise CallError("every argument must be a column.")
    parts = [as_factor(value, state=state.setdefault(str(at), {})) for at, value in enumerate(values)]
    sizes = [len(part.levels) for part in parts]
    if not 0 < math.prod(sizes) <= MAX_COLUMNS:
        raise CallError(f"it would have {math.prod(sizes):,} levels; the limit is {MAX_COLUMNS:,}.")
    codes = np.ravel_multi_index([part.data for part in parts], sizes, mode="clip", order="F")
    codes[np.any([part.missing() for part in parts], axis=0)] = MISSING
    cells = product(*(map(level_label, part.levels) for part in reversed(parts)))
    separator = str(scalar(sep, "sep", "."))
    crossed = relabel(Value(codes, "factor"), [separator.join(reversed(cell)) for cell in cells])
    if flag(drop, "drop"):
        return _with_used_levels(crossed, state)
    return recode(crossed, state.setdefault("levels", crossed.levels))


def _break_points(x: np.ndarray, breaks: Value) -> list[float]:
    points = fixed_numbers(breaks, "breaks")
    if len(points) == 1:
        intervals = count(breaks, "the number of intervals", 2, MAX_KNOTS)
        finite = x[np.isfinite(x)]
        if not len(finite) or finite.min() == finite.max():
            raise CallError("the column is constant, so it cannot be split.")
        points = np.linspace(finite.min(), finite.max(), intervals + 1)
        points[[0, -1]] += np.array([-1, 1]) * np.ptp(finite) / 1000
    if len(points) < 2 or len(np.unique(points)) < len(points):
        raise CallError(f"breaks must be two or more distinct numbers, not {sample_of(points.tolist())}.")
    return sorted(points.tolist())


def _interval_labels(points: list[float], digits: int, right: bool, closed: bool) -> list[str]:
    # R pads the two infinities to one width.
    infinities = {math.inf: " Inf" if points[0] == -math.inf else "Inf", -math.inf: "-Inf"}
    for precision in range(digits, 18):
        ends = [infinities.get(point, f"{point + 0.0:.{precision}g}") for point in points]
        if len(set(ends)) == len(ends):
            break
    labels = [f"({low},{high}]" if right else f"[{low},{high})" for low, high in pairwise(ends)]
    if closed:
        outer = 0 if right else -1
        labels[outer] = f"[{labels[outer][1:-1]}]"
    return labels


def cut(
    x: Value,
    breaks: Value,
    labels: Option = None,
    include_lowest: Option = None,
    right: Option = None,
    dig_lab: Option = None,
    ordered_result: Option = None,
    *,
    state: State,
) -> Value:
    data = column_numbers(x)
    to_right, closed = flag(right, "right", True), flag(include_lowest, "include.lowest")
    if not state:
        state["breaks"] = _break_points(data, breaks)
        digits = count(dig_lab, "dig.lab", 1, 17, default=3)
        state["levels"] = tuple(_interval_labels(state["breaks"], digits, to_right, closed))
    points, levels = state["breaks"], state["levels"]
    places = np.searchsorted(points, data, side="left" if to_right else "right")
    codes = lookup([MISSING, *range(len(levels))], places, MISSING)
    if closed:
        codes[data == points[0 if to_right else -1]] = 0 if to_right else len(levels) - 1
    result = Value(codes, "ordered" if flag(ordered_result, "ordered_result") else "factor", levels=levels)
    if labels is not None and labels.kind == "logical" and not flag(labels, "labels"):
        return Value(lookup(range(1, len(levels) + 1), codes))
    return result if labels is None else _with_labels(result, labels)


FUNCTIONS: dict[str, Callable[..., Value]] = {
    "C": categorical,
    "as.character": as_character,
    "as.factor": as_factor,
    "as.ordered": as_ordered,
    "cut": cut,
    "droplevels": factor,
    "factor": factor,
    "interaction": interaction,
    "ordered": as_ordered,
    "relevel": relevel,
}

# These see a number only as a label.
LABEL_READERS = ("C", "as.character", "as.factor", "as.ordered", "factor", "interaction", "ordered")
