"""The terms that a working model may have beside the design: curves, products and indicators."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from itertools import combinations_with_replacement
from typing import NamedTuple

import numpy as np
import scipy

from pycito.explain.variables import Covariate
from pycito.formula import Columns

Values = Mapping[str, np.ndarray]  # by variable, each shaped (variant or 1, row or 1)

MOST_CROSSED_LEVELS = 12
_SINES, _FEW_SINES, _KNOTS = 24, 6, 9
_ROUGHNESS = np.array([[1.5], [5.0], [12.0]])  # frequencies up to which a curve's prior is about flat
_FEW_VALUES = 40
_EDGE = 1e-3  # of a variable's range; a curve levels off that far outside, so that its ends have slopes
_FAR = 4  # standard deviations
_EVIDENCE = 4.0  # that a term needs


class Term(NamedTuple):
    """Columns that are a function of some variables. `shapes` and `threshold` are those of a `Candidate`.

    In an average slope, each column's change counts by its `damping`.
    """

    variables: tuple[str, ...]
    columns: Callable[[Values], np.ndarray]  # shaped (variant or 1, row or 1, column)
    shapes: np.ndarray = np.ones((1, 1))
    threshold: float = _EVIDENCE
    damping: np.ndarray | None = None


def plain_term(covariate: Covariate, columns: Columns) -> Term:
    """A standardised number, held within a few standard deviations, or centred indicators of levels."""
    name, x = covariate.name, columns[covariate.name]
    if covariate.levels is not None and len(covariate.levels) > 2:
        codes = np.arange(len(covariate.levels))
        shares = (covariate.positions(x)[:, None] == codes).mean(0)
        shape = np.ones((1, len(codes)))
        return Term((name,), lambda at: (covariate.positions(at[name])[..., None] == codes) - shares, shape)
    read = _numbers(covariate)
    center, unit = read(x).mean(), read(x).std() or 1.0
    return Term((name,), lambda at: ((read(at[name]) - center) / unit).clip(-_FAR, _FAR)[..., None])


def position_term(covariate: Covariate, columns: Columns) -> Term | None:
    return _of_position(covariate, columns, lambda position: position, np.ones((1, 1)))


def curve_term(covariate: Covariate, columns: Columns) -> Term | None:
    """The position and sines of it. With priors that fall as the squared frequency, that is a spline."""
    distinct = len(np.unique(columns[covariate.name]))
    frequencies = np.arange(_SINES if distinct > _FEW_SINES else _FEW_SINES)

    def sines(position: np.ndarray) -> np.ndarray:
        return np.concatenate([np.pi * position, np.sin(np.pi * position * frequencies[1:])], -1)

    term = _of_position(covariate, columns, sines, 1 / (1 + (frequencies / _ROUGHNESS) ** 2))
    # The slopes of short waves cancel over a population, but over a sample's values they leave much noise.
    highest = max(2.5, min(distinct / 4, 1.6 * len(columns) ** 0.2))
    return term and term._replace(damping=1 / (1 + (frequencies / highest) ** 8))


def _of_position(
    covariate: Covariate, columns: Columns, basis: Callable[[np.ndarray], np.ndarray], shapes: np.ndarray
) -> Term | None:
    """Functions of a position from 0 to 1, which is half the variable's rank and half its value."""
    read, name = _numbers(covariate), covariate.name
    x = np.sort(read(columns[name]))
    low, span = x[0], x[-1] - x[0]
    if len(values := np.unique(x := (x - low) / (span or 1))) < 3:
        return None
    knots = np.unique(np.quantile(x, np.linspace(0, 1, _KNOTS)))
    ranks = np.searchsorted(x, knots) + np.searchsorted(x, knots, "right")
    position = scipy.interpolate.PchipInterpolator(knots, ((ranks - ranks[0]) / np.ptp(ranks) + knots) / 2)

    def function(x: np.ndarray) -> np.ndarray:
        return basis(position(x)[..., None])

    if len(values) <= _FEW_VALUES:  # no row tells of a wave between two of them
        function = scipy.interpolate.make_interp_spline(values, function(values), 1)
    return Term((name,), lambda at: function(((read(at[name]) - low) / span).clip(-_EDGE, 1 + _EDGE)), shapes)


def product_term(first: Term, second: Term, threshold: float = _EVIDENCE) -> Term:
    def products(at: Values) -> np.ndarray:
        crossed = first.columns(at)[..., None] * second.columns(at)[..., None, :]
        return crossed.reshape(*crossed.shape[:-2], -1)

    shape = np.ones((1, first.shapes.shape[1] * second.shapes.shape[1]))
    return Term(first.variables + second.variables, products, shape, threshold)


def candidate_terms(
    curved: Sequence[Covariate], crossed: Sequence[Covariate], columns: Columns
) -> list[Term]:
    """A curve and a square for each number of `curved`, and a product for each pair of `crossed`."""
    numbers = [covariate for covariate in curved if covariate.levels is None or covariate.is_ordered]
    terms = [term for covariate in numbers if (term := curve_term(covariate, columns))]
    plain = {
        c.name: plain_term(c, columns) for c in (*numbers, *crossed) if len(c.labels) <= MOST_CROSSED_LEVELS
    }
    terms += [product_term(plain[c.name], plain[c.name]) for c in numbers if c.levels is None]
    pairs = [
        (a, b)
        for a, b in combinations_with_replacement([c.name for c in crossed if c.name in plain], 2)
        if a != b
    ]
    threshold = max(_EVIDENCE, 2 * math.log(len(pairs) or 1))  # so that few of many enter by chance
    return terms + [product_term(plain[a], plain[b], threshold) for a, b in pairs]


def _numbers(covariate: Covariate) -> Callable[[np.ndarray], np.ndarray]:
    if covariate.levels is not None:
        return lambda x: covariate.positions(x).clip(0).astype(float)
    return lambda x: np.nan_to_num(x, nan=covariate.variable.fill or 0.0)
