"""A response along one variable, or over two, for each member."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pycito.errors import DataError
from pycito.explain.rows import Rows
from pycito.explain.subject import Subject

_RUG_MARKS = 150


@dataclass(frozen=True, eq=False)
class Curve:
    """`x` holds each variable's value at each point, and `draws` is shaped (member, point, response)."""

    x: dict[str, np.ndarray]
    draws: np.ndarray


def observed_values(subject: Subject, rows: Rows, name: str) -> tuple[np.ndarray, np.ndarray]:
    """A variable's values, and which rows have both a value and a weight."""
    x = rows.columns[name]
    counted = subject.inputs[name].observed(x) & (rows.weights > 0)
    if not counted.any():
        raise DataError(f"Column {name!r} has only missing values in these rows. Pass other rows as data.")
    return x, counted


def evenly_ranked(ordered: np.ndarray, most: int) -> np.ndarray:
    """At most `most` distinct ones of these ascending values, with the first and the last."""
    if len(ordered) > most:
        ordered = ordered[np.linspace(0, len(ordered) - 1, most).round().astype(int)]
    return np.unique(ordered)


def rug(subject: Subject, rows: Rows, name: str) -> np.ndarray:
    """Observed values that show where the rows lie."""
    x, counted = observed_values(subject, rows, name)
    return subject.inputs[name].show(evenly_ranked(np.sort(x[counted]), _RUG_MARKS))


def stack_tables(parts: Sequence[dict[str, np.ndarray]]) -> pd.DataFrame:
    """A column that only some parts have is NaN in the others."""
    names = dict.fromkeys(name for part in sorted(parts, key=len, reverse=True) for name in part)
    columns = {
        name: np.concatenate([part.get(name, np.full(len(part["x"]), np.nan)) for part in parts])
        for name in names
    }
    return pd.DataFrame(columns, copy=False).infer_objects()


def curve_table(subject: Subject, curves: Iterable[Curve], scale: str) -> pd.DataFrame:
    """`variable, response, x, estimate, se, lower, upper`, and `x2` where there is a pair."""
    responses, parts = np.array(subject.predictor.names(scale), object), []
    for curve in curves:
        points = curve.draws.shape[1]
        part = {
            "variable": np.array([":".join(curve.x)], object).repeat(points * len(responses)),
            "response": responses.repeat(points),
        }
        for column, (name, x) in zip(("x", "x2"), curve.x.items(), strict=False):
            part[column] = np.tile(subject.inputs[name].show(x), len(responses))
        numbers = subject.uncertainty.interval(curve.draws)
        parts.append(part | {column: values.T.ravel() for column, values in numbers.items()})
    return stack_tables(parts)
