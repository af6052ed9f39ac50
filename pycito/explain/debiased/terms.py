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
_FAR = 4  # standard deviations
CURVE_EVIDENCE = 4.0


class Term(NamedTuple):
    """Columns that are a function of some variables. `shapes` and `threshold` are those of a `Candidate`."""

    variables: tuple[str, ...]
    columns: Callable[[Values], np.ndarray]  # shaped (variant or 1, row or 1, column)
    shapes: np.ndarray = np.ones((1, 1))
    threshold: float = CURVE_EVIDENCE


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
    """A smooth position from 0 to 1, which is half the variable's rank and half its value."""
    read, name = _numbers(covariate), covariate.name
    x = np.sort(read(columns[name]))
    if np.count_nonzero(np.diff(x)) < 2:
        return None
    knots = np.unique(np.quantile(x, np.linspace(0, 1, _KNOTS)))
    ranks = np.searchsorted(x, knots) + np.searchsorted(x, knots, "right")
    values, low, span = _unit_range(knots), knots[0], np.ptp(knots)
    position = scipy.interpolate.PchipInterpolator(values, (_unit_range(ranks) + values) / 2)
    return Term((name,), lambda at: position(((read(at[name]) - low) / span).clip(0, 1))[..., None])


def curve_term(covariate: Covariate, columns: Columns) -> Term | None:
    """The position and sines of it. With priors that fall as the squared frequency, that is a cubic spline."""
    if (position := position_term(covariate, columns)) is None:
        return None
    frequencies = np.arange(_SINES if len(np.unique(columns[covariate.name])) > _FEW_SINES + 1 else _FEW_SINES)

    def sines(at: Values) -> np.ndarray:
        angle = np.pi * position.columns(at)
        return np.concatenate([angle, np.sin(angle * frequencies[1:])], -1)

    return Term(position.variables, sines, 1 / (1 + (frequencies / _ROUGHNESS) ** 2))


def product_term(first: Term, second: Term, threshold: float = CURVE_EVIDENCE) -> Term:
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
    threshold = max(CURVE_EVIDENCE, 2 * math.log(len(pairs) or 1))  # so that few of many enter by chance
    return terms + [product_term(plain[a], plain[b], threshold) for a, b in pairs]


def _numbers(covariate: Covariate) -> Callable[[np.ndarray], np.ndarray]:
    if covariate.levels is not None:
        return lambda x: covariate.positions(x).clip(0).astype(float)
    return lambda x: np.nan_to_num(x, nan=covariate.variable.fill or 0.0)


def _unit_range(x: np.ndarray) -> np.ndarray:
    return (x - x[0]) / (x[-1] - x[0])
