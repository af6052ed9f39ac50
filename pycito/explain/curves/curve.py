"""A response along one variable, or over two, for each member."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd

from pycito.errors import DataError
from pycito.explain.explainer import Explainer
from pycito.explain.grids import MANY_LEVELS
from pycito.explain.rows import Rows
from pycito.inference.ranges import UNBOUNDED, Range
from pycito.inference.uncertainty import Widening, without_interval

_RUG_MARKS, _SPANNING_VALUES = 150, 16


class Tiles(NamedTuple):
    """The rectangles in which a pair is drawn. Wide cells are split, so that parts without rows stay blank.

    Attributes
    ----------
    edges, places
        For each variable: the tiles' edges, and their middles as fractional positions among its points.
    filled
        Whether each tile holds rows.
    """

    names: tuple[str, ...]
    edges: tuple[np.ndarray, ...]
    places: tuple[np.ndarray, ...]
    filled: np.ndarray

    def heights(self, surface: np.ndarray) -> np.ndarray:
        """From the heights at the points to those of the tiles."""
        for places in self.places:
            below, above = surface[np.floor(places).astype(int)], surface[np.ceil(places).astype(int)]
            surface = (below + (above - below) * (places % 1)[:, None]).T
        return np.where(self.filled, surface, np.nan)


@dataclass(frozen=True, eq=False)
class Curve:
    """Each member's response at some points."""

    x: dict[str, np.ndarray]  # each variable's value at each point
    draws: np.ndarray  # (member, point, response)
    tiles: Tiles | None = None  # only for a pair


def observed_values(explainer: Explainer, rows: Rows, name: str) -> tuple[np.ndarray, np.ndarray]:
    """A variable's values, and which rows have both a value and a weight."""
    x = rows.columns[name]
    counted = explainer.covariates[name].observed(x) & (rows.weights > 0)
    if not counted.any():
        raise DataError(f"Column {name!r} has only missing values in these rows. Pass other rows as data.")
    return x, counted


def evenly_ranked(ordered: np.ndarray, most: int) -> np.ndarray:
    """At most `most` distinct ones of these ascending values, with the first and the last."""
    if len(ordered) > most:
        ordered = ordered[np.linspace(0, len(ordered) - 1, most).round().astype(int)]
    return np.unique(ordered)


def nearest(knots: np.ndarray, x: np.ndarray) -> np.ndarray:
    return np.searchsorted(knots[:-1] / 2 + knots[1:] / 2, x)


def row_shares(explainer: Explainer, rows: Rows, name: str, points: np.ndarray) -> np.ndarray:
    """The share of a variable's observed rows at each point. A row between two points is split among them."""
    covariate, (x, counted) = explainer.covariates[name], observed_values(explainer, rows, name)
    x = x[counted] if covariate.levels is None else covariate.levels[covariate.positions(x[counted])]
    beyond, below = np.modf(np.interp(x, points, np.arange(len(points))))
    parts = rows.weights[counted] * np.stack([1 - beyond, beyond])
    mass = np.bincount(np.concatenate([below, below + 1]).astype(int), parts.ravel(), len(points) + 1)
    return mass[:-1] / mass.sum()


def covering_sample(explainer: Explainer, rows: Rows, names: Iterable[str], size: int) -> Rows:
    """About `size` random rows, and some that span each variable's values and stand only for themselves."""
    if len(rows) <= size:
        return rows
    counts, drawn = np.zeros(len(rows)), rows.drawn(size, explainer.seed)
    counts[drawn] = max(1, np.count_nonzero(rows.weights) / size)
    for name in names:
        x, counted = observed_values(explainer, rows, name)
        first = np.flatnonzero(counted)[np.unique(x[counted], return_index=True)[1]]
        most = _SPANNING_VALUES if explainer.smooth([name]) else MANY_LEVELS + 1
        spanning = first[evenly_ranked(np.arange(len(first)), most)]
        counts[spanning] = counts[spanning].clip(1)
    return replace(rows, weights=rows.weights * counts).take(np.flatnonzero(counts))


def rug(explainer: Explainer, rows: Rows, name: str) -> np.ndarray:
    """Observed values that show where the rows lie."""
    x, counted = observed_values(explainer, rows, name)
    return explainer.covariates[name].show(evenly_ranked(np.sort(x[counted]), _RUG_MARKS))


def stack_tables(parts: Sequence[dict[str, np.ndarray]]) -> pd.DataFrame:
    """A column that only some parts have is NaN in the others."""
    names = dict.fromkeys(name for part in sorted(parts, key=len, reverse=True) for name in part)
    columns = {
        name: np.concatenate([part.get(name, np.full(len(part["x"]), np.nan)) for part in parts])
        for name in names
    }
    return pd.DataFrame(columns, copy=False).infer_objects()


def curve_table(
    explainer: Explainer,
    curves: Iterable[Curve],
    scale: str,
    uncertain: Callable[[str, np.ndarray], np.ndarray] | None,
    bounds: Range = UNBOUNDED,
    widened: Widening | None = None,
    band: Callable[[Curve], dict[str, np.ndarray]] | None = None,
) -> pd.DataFrame:
    """`variable, response, x, estimate, se, lower, upper`, and `x2` where there is a pair.

    `uncertain` tells for a variable's values, by (point, response), where the members' spread is no error.
    What `band` gives for a curve takes the place of that spread.
    """
    responses, parts = np.array(explainer.predictor.names(scale), object), []
    for curve in curves:
        points, label = curve.draws.shape[1], np.array([":".join(curve.x)], object)
        part = {"variable": label.repeat(points * len(responses)), "response": responses.repeat(points)}
        for column, (name, x) in zip(("x", "x2"), curve.x.items(), strict=False):
            part[column] = np.tile(explainer.covariates[name].show(x), len(responses))
        numbers = explainer.uncertainty.interval(curve.draws, bounds=bounds)
        if band and (debiased := band(curve)):
            numbers = {
                name: np.where(np.isnan(debiased["se"]), x, debiased[name]) for name, x in numbers.items()
            }
        numbers = widened(numbers, curve.x) if widened else numbers
        if uncertain:
            numbers = without_interval(numbers, np.any([uncertain(n, x) for n, x in curve.x.items()], 0))
        parts.append(part | {column: values.T.ravel() for column, values in numbers.items()})
    return stack_tables(parts)
