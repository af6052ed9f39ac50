"""Variables that never vary apart, so that the data cannot divide their joint effect between them.

A linear model is stopped only by linear relations. A network can also follow any curve, so for it a variable
and its logarithm are aliased too.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from pycito.explain.dependence import MOST_WITH_BENDS, Dependence
from pycito.explain.estimability.null_space import EXACT, BalancedDesign, null_space
from pycito.explain.explainer import Explainer
from pycito.explain.moments import standardised
from pycito.explain.rows import Rows

MOST_COLUMNS = 2000
# Only a solver that runs to convergence lets so slight a difference widen the intervals.
_ROUNDING = 3e-3  # of a standard deviation
_SAME_ORDER = 0.9999  # a correlation of ranks
_SAMPLE, _FEWEST_ROWS = 2000, 15  # with fewer rows, two variables could agree by chance
_RANKED_AT_ONCE, _FEW_VALUES = 1000, 12


def aliased_effects(explainer: Explainer, rows: Rows, converges: bool) -> dict[str, np.ndarray]:
    """A flag for each effect of each variable. `converges` marks an unpenalised linear model.

    With more columns than rows, all are linearly related. A penalised fit is made for that, so there only
    the relations of pairs count.
    """
    width = explainer.predictor.net.n_design
    aliased = {name: _without_rows(explainer, rows, name) for name in explainer.covariates}
    checks_rank = width <= MOST_COLUMNS and (converges or width < len(rows))
    if checks_rank:
        design = BalancedDesign(explainer, rows.columns)
        for name, flags in design.left_open(null_space(design.z, EXACT if converges else _ROUNDING)).items():
            aliased[name] |= flags
    is_curved = not explainer.predictor.net.is_linear
    if len(rows) >= _FEWEST_ROWS and (is_curved or not checks_rank):
        sample = rows.thinned(_SAMPLE, explainer.seed)
        names = set(_in_the_same_order(explainer, sample))
        if is_curved and len(explainer.covariates) <= MOST_WITH_BENDS:
            names |= {*_steps_of_few_values(explainer, rows), *_curved_functions(explainer, sample)}
        for name in names:
            aliased[name][:] = True
    return aliased


def _without_rows(explainer: Explainer, rows: Rows, name: str) -> np.ndarray:
    """For a number that is constant, and for levels that no row has."""
    covariate, x = explainer.covariates[name], rows.columns[name]
    if covariate.levels is None:
        return np.array([not np.fmin.reduce(x) < np.fmax.reduce(x)])
    absent = np.bincount(covariate.positions(x) + 1, minlength=len(covariate.levels) + 1)[1:] == 0
    return np.delete(absent | absent[covariate.reference], covariate.reference)


def _in_the_same_order(explainer: Explainer, rows: Rows) -> Iterator[str]:
    """Numbers that rank the rows alike or in reverse, such as Celsius and rounded Fahrenheit."""
    names = explainer.numbers
    ranks = np.array([_ranks(rows.columns[name]) for name in names], np.float32).reshape(-1, len(rows))
    for start in range(0, len(names), _RANKED_AT_ONCE):
        twins = np.abs(ranks[start : start + _RANKED_AT_ONCE] @ ranks.T) > _SAME_ORDER * len(rows)
        yield from (names[start + j] for j in np.flatnonzero(twins.sum(1) > 1))


def _ranks(x: np.ndarray) -> np.ndarray:
    """Standardised, with tied values at their middle rank."""
    _, codes, counts = np.unique(x, return_inverse=True, return_counts=True)
    return standardised(np.where(np.isnan(x), np.nan, (counts.cumsum() - counts / 2)[codes]))[0]


def _steps_of_few_values(explainer: Explainer, rows: Rows) -> Iterator[str]:
    """A number with few values, such as the day of the week, and the levels that are ranges of it.

    Other variables that it fixes are left alone: all properties of a site fix each other in that way.
    """
    stepped = [name for name in explainer.levels() if explainer.covariates[name].variable.embedding is None]
    for name in explainer.smooth() if stepped else ():
        if len(np.unique(rows.columns[name][:_SAMPLE])) > _FEW_VALUES:
            continue
        _, first, codes = np.unique(rows.columns[name], return_index=True, return_inverse=True)
        for other in stepped if len(first) <= min(_FEW_VALUES, len(rows) / 3) else ():
            x = rows.columns[other]
            # One more step than is needed lets a weekend lie at both ends of the week.
            is_range = 0 < np.count_nonzero(np.diff(x[first])) <= len(set(x[first].tolist()))
            if is_range and np.array_equal(x[first][codes], x):
                yield from (name, other)


def _curved_functions(explainer: Explainer, rows: Rows) -> Iterator[str]:
    """Numbers that are a square, a hinge or a product of others, and those others."""
    plain = {
        n: covariate for n, covariate in explainer.covariates.items() if covariate.variable.embedding is None
    }
    explainer, columns = replace(explainer, covariates=plain), replace(rows.columns, arrays={})
    dependence = Dependence(explainer, columns, None, np.random.default_rng(explainer.seed))
    for name in explainer.smooth():
        if sources := dependence.curved_sources(name):
            yield from (name, *sources)
