"""The columns whose omission from a working model would bias one variable's effect.

They are what the other variables predict of it beyond a linear function, its rank, and its product with what
they predict of it. Each enters as far as the data asks for it, or as it costs no precision.
"""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from pycito.explain.debiased.sample import Sample
from pycito.explain.debiased.terms import (
    MOST_CROSSED_LEVELS,
    Term,
    Values,
    plain_term,
    position_term,
    product_term,
)
from pycito.explain.debiased.working_model import WorkingModel
from pycito.explain.dependence import MOST_DUMMIES, ROUNDING
from pycito.inference.evidence import beside

_NEGLIGIBLE = 0.01  # standard errors
_LITTLE_OVERLAP = 2.5  # a cost beyond which the bar for a number's confounder falls again


class Corrections:
    """Those of the variable `name`."""

    def __init__(self, sample: Sample, name: str) -> None:
        self._sample, self._covariate = sample, sample.explainer.covariates[name]
        self._own = list(self._covariate.variable.columns)

    def added_to(self, model: WorkingModel) -> WorkingModel:
        if not self._own:
            return model
        model = self._with_arrays(model)
        name, fit = self._covariate.name, model.regression
        has_curve = any(term.variables == (name,) for term in model.terms)
        terms = [] if has_curve else self._terms
        moving = [term.columns(self._sample.values)[0, :, 0] for term in terms]
        if not len(x := np.vstack([*moving, self._confounders])):
            return model
        found = beside(fit, x[:, None])
        information = found.information[:, 0, 0].clip(1e-9 * fit.curvatures.sum())
        squared_z = found.scores[:, 0] ** 2 / information / found.dispersions

        # By how much each column would raise the variance of the variable's effect, as a share of it.
        slopes = np.zeros((len(x), 1))
        if self._is_number and terms:
            slopes[0] = self._mean_slope(moving[0], fit.curvatures)
        variances = np.square(fit.errors[0][self._own]).sum(1).clip(np.finfo(float).tiny)
        shifts = (slopes - found.coefficients[:, 0, self._own]) ** 2 / variances
        cost = (shifts.max(1) * found.dispersions / information).clip(1e-12, 1e12)
        priced = cost.copy()
        if self._is_number:  # one that is mostly a curved function of others must not rely on the GLM
            priced[len(terms) :] = np.minimum(cost, _LITTLE_OVERLAP**4 / cost**3)[len(terms) :]
        # So high a bar that the column costs about 15% of the error where the GLM holds.
        bar = 2 + 3 * np.log(priced) - model.evidence
        odds = np.exp((squared_z - bar).clip(-50, 30) / 2)
        kept = odds / (1 + odds) * np.sqrt(cost) > _NEGLIGIBLE
        penalties = np.maximum(information / odds, fit.penalties[0])
        return model.with_corrections(terms, x, penalties, kept) if kept.any() else model

    def _with_arrays(self, model: WorkingModel) -> WorkingModel:
        """Networks fit arrays loosely, so the arrays' components enter unshrunk and without a test."""
        arrays, fit = self._sample.array_columns, model.regression
        if not len(arrays):
            return model
        others = np.delete(self._sample.x, self._own, 1)
        if model.network_fit is not None:
            others = np.column_stack([others, fit.x[:, model.n_moving - 1]])
        left = arrays - _least_squares(others, arrays.T).T @ others.T
        return model.with_corrections(
            [], left, np.full(len(left), fit.penalties[0]), np.ones(len(left), bool)
        )

    @property
    def _is_number(self) -> bool:
        return self._covariate.levels is None

    @cached_property
    def _terms(self) -> list[Term]:
        covariate, sample = self._covariate, self._sample
        if len(self._own) > 1:
            return []
        if self._is_number:
            return [term] if (term := position_term(covariate, sample.columns)) else []
        effect = plain_term(covariate, sample.columns)
        predicted = linear_prediction(sample, effect)
        return [product_term(effect, predicted)] if predicted and effect.shapes.size == 1 else []

    def _mean_slope(self, column: np.ndarray, weights: np.ndarray) -> float:
        """Of a function of the variable, by its column of the design."""
        values, first, codes = np.unique(
            self._sample.x[:, self._own[0]], return_index=True, return_inverse=True
        )
        slopes = np.gradient(column[first]) / np.gradient(values) if len(values) > 1 else values * 0
        return float(np.average(slopes[codes], weights=weights + 1e-300))

    @cached_property
    def _confounders(self) -> np.ndarray:
        """What the other variables predict of it beyond a linear function, standardised; (column, row)."""
        sample, covariate = self._sample, self._covariate
        if len(covariate.labels) > MOST_DUMMIES:
            return np.zeros((0, len(sample)))
        features = sample.dependence.features(covariate.name)
        targets = features[:1] if self._is_number else features[int(len(features) == 2) :]
        fitted, is_curved = sample.dependence.fitted(covariate.name, targets)
        if not self._is_number:  # a chance levels off, also where its log odds are linear
            fitted = (fitted + targets.mean(1, keepdims=True)).clip(0, 1)
        elif not is_curved:
            return np.zeros((0, len(sample)))
        others = np.delete(sample.x, self._own, 1)
        left = fitted - _least_squares(others, fitted.T).T @ others.T
        left = left[left.std(1) > 10 * ROUNDING * targets.std(1)]
        return left / left.std(1, keepdims=True)


def linear_prediction(sample: Sample, effect: Term) -> Term | None:
    """What the other variables predict of a term's columns by least squares, if there are any."""
    others = [
        plain_term(covariate, sample.columns)
        for name, covariate in sample.explainer.covariates.items()
        if name not in effect.variables and len(covariate.labels) <= MOST_CROSSED_LEVELS
    ]
    if not others:
        return None
    x = effect.columns(sample.values)[0]
    coefficients = _least_squares(_side_by_side(others, sample.values)[0], x - x.mean(0))
    names = tuple(term.variables[0] for term in others)
    return Term(names, lambda at: _side_by_side(others, at) @ coefficients, effect.shapes)


def _side_by_side(terms: Sequence[Term], values: Values) -> np.ndarray:
    parts = [term.columns(values) for term in terms]
    shape = np.broadcast_shapes(*(part.shape[:-1] for part in parts))
    return np.concatenate([np.broadcast_to(part, (*shape, part.shape[-1])) for part in parts], -1)


def _least_squares(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return np.linalg.solve(x.T @ x + 1e-8 * len(x) * np.eye(x.shape[1]), x.T @ y)
