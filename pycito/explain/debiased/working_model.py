"""The working model of one response: the GLM, the terms that the data supports, and the networks."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress

import numpy as np

from pycito.explain.debiased.sample import Sample
from pycito.explain.debiased.terms import Term, Values, candidate_terms
from pycito.inference.evidence import Candidate, Selection, weigh
from pycito.inference.regression import Regression
from pycito.inference.scores import Score

MOST_MEMBERS = 10  # that are evaluated at other values of a variable
_WEAK_PRIOR = 10  # the standard deviation of a coefficient that is not to be shrunk, in `Score.unit`s
_MOST_CURVED, _MOST_CROSSED, _MOST_RESPONSES = 60, 20, 20
_SELECTED_ROWS = 20_000
# Evidence is twice the log of a Bayes factor. The networks' bar is high, since they have seen the other rows,
# and have stopped training by these.
_NETWORK_EVIDENCE, _FIRST_TERM_EVIDENCE = 10.0, 3.0
_UNDERSMOOTHING = 6  # an average wants less shrinkage than a prediction does


@dataclass(frozen=True, eq=False)
class WorkingModel:
    """A regression whose columns are, in this order, the sample's `x`, `terms`, the networks and `fixed`.

    Attributes
    ----------
    network_fit
        The networks' column is their linear predictor less this linear function of `x`. None without them.
    n_fixed
        The number of columns that are known only in the sample. They never change with the variable whose
        effect is sought, and count as zero in averages.
    evidence
        Against the GLM: by how much the strongest further term has passed its bar.
    """

    sample: Sample
    response: int
    regression: Regression
    terms: Sequence[Term]
    network_fit: np.ndarray | None = None
    n_fixed: int = 0
    evidence: float = 0.0

    @property
    def n_moving(self) -> int:
        return self.regression.x.shape[1] - self.n_fixed

    @cached_property
    def member_fits(self) -> np.ndarray:
        """What it makes of each member's difference from their mean, shaped (column, member)."""
        assert self.sample.outputs is not None
        outputs = self.sample.outputs[:MOST_MEMBERS, :, self.response]
        return self.regression.regress((outputs - outputs.mean(0)).T)

    def with_terms(self, terms: Sequence[Term], values: Values) -> WorkingModel:
        """With further terms, which are not shrunk. `values` are those of the sample."""
        added = np.hstack([_in_sample(term, values) for term in terms])
        penalties = np.full(added.shape[1], self.regression.penalties[0])
        at = self.n_moving - (self.network_fit is not None)
        return replace(
            self, regression=_inserted(self.regression, at, added, penalties), terms=[*self.terms, *terms]
        )

    def with_corrections(
        self, terms: Sequence[Term], x: np.ndarray, penalties: np.ndarray, kept: np.ndarray
    ) -> WorkingModel:
        """With those of the columns `x` (column, row) that are `kept`. The first ones are `terms`."""
        is_term = np.arange(len(x)) < len(terms)
        at = np.where(is_term, self.n_moving - (self.network_fit is not None), self.regression.x.shape[1])
        return replace(
            self,
            regression=_inserted(self.regression, at[kept], x[kept].T, penalties[kept]),
            terms=[*self.terms, *compress(terms, kept)],
            n_fixed=self.n_fixed + int((kept & ~is_term).sum()),
        )


def fit_working_models(sample: Sample) -> list[WorkingModel | None]:
    """One for each response that has an estimating equation."""
    glms = [_glm(sample, k, score) if score else None for k, score in enumerate(sample.scores)]
    terms = _candidates(sample, [glm for glm in glms if glm]) if len(glms) <= _MOST_RESPONSES else []
    rows = np.arange(len(sample))
    if len(rows) > _SELECTED_ROWS:
        rows = np.sort(
            np.random.default_rng(sample.explainer.seed).choice(rows, _SELECTED_ROWS, replace=False)
        )
    values = {name: x[:, rows] for name, x in sample.values.items()}
    candidates = [Candidate(_in_sample(term, values).T, term.shapes, term.threshold) for term in terms]
    return [glm and _with_networks(_with_selected(glm, terms, candidates, rows)) for glm in glms]


def _glm(sample: Sample, response: int, score: Score) -> WorkingModel:
    x = np.hstack([sample.x, *(_in_sample(term, sample.values) for term in sample.indicators)])
    offset = np.broadcast_to(sample.offsets(sample.design.offset)[:, response], len(x))
    start = np.zeros(x.shape[1])
    start[sample.x.shape[1] - 1] = score.start - offset.mean()
    _, curvatures = score.derivatives(offset + x @ start)
    fit = Regression(score, offset, x, np.full(len(start), 1e-3 * curvatures.mean()), start, sample.clusters)
    penalty = max(fit.dispersion / (_WEAK_PRIOR * score.unit) ** 2, 1e-10 * fit.curvatures.sum())
    penalties = np.full(len(start), penalty)
    penalties[sample.x.shape[1] - 1] *= 1e-12  # the response's level is free
    fit = Regression(score, offset, x, penalties, fit.coefficients, sample.clusters)
    return WorkingModel(sample, response, fit, sample.indicators)


def _candidates(sample: Sample, glms: Sequence[WorkingModel]) -> list[Term]:
    """Of many variables, those with the largest linear effects."""
    sizes = sum(np.abs(glm.regression.coefficients) / glm.regression.score.unit for glm in glms)
    covariates = [c for c in sample.explainer.covariates.values() if c.variable.embedding is None]
    covariates.sort(key=lambda c: -np.linalg.norm(np.take(sizes, c.variable.columns)))
    curved = [c for c in covariates if c.levels is None or c.is_ordered]
    return candidate_terms(curved[:_MOST_CURVED], covariates[:_MOST_CROSSED], sample.columns)


def _with_selected(
    glm: WorkingModel, terms: Sequence[Term], candidates: Sequence[Candidate], rows: np.ndarray
) -> WorkingModel:
    """The terms are chosen without the networks, so that their priors are as wide as their own effects."""
    fit = base = glm.regression
    if len(rows) < len(fit.eta):
        clusters = None if fit.clusters is None else fit.clusters[rows]
        base = Regression(
            fit.score.take(rows), fit.offset[rows], fit.x[rows], fit.penalties, fit.coefficients, clusters
        )
    selection = Selection(base, candidates)
    selection.search(_FIRST_TERM_EVIDENCE)
    if selection.chosen:
        selection.refit({k: penalties / _UNDERSMOOTHING for k, penalties in selection.chosen.items()})
    chosen = [terms[k] for k in selection.chosen]
    if base is not fit and chosen:
        x = np.hstack([fit.x, *(_in_sample(term, glm.sample.values) for term in chosen)])
        found = selection.regression
        fit = Regression(fit.score, fit.offset, x, found.penalties, found.coefficients, fit.clusters)
    return replace(
        glm,
        regression=selection.regression if base is fit else fit,
        terms=[*glm.terms, *chosen],
        evidence=selection.evidence,
    )


def _with_networks(model: WorkingModel) -> WorkingModel:
    """With what the members that held a row out predict for it beyond a linear function, if that helps."""
    sample, fit = model.sample, model.regression
    if sample.outputs is None:
        return model
    outputs = sample.outputs[..., model.response].T - fit.offset[:, None]
    linear = sample.linear_fit(outputs)
    unseen = (sample.unseen | ~sample.unseen.any(0)).T
    column = (outputs - sample.x @ linear).mean(1, where=unseen)
    if not column.std() > 1e-6 * fit.score.unit:
        return model
    evidence = model.evidence + weigh(fit, column[None] / column.std())[0] - _NETWORK_EVIDENCE
    if (evidence < 0 or fit.gradients @ column > 0) and not sample.needs_networks(model.response):
        return model
    regression = _inserted(fit, fit.x.shape[1], column[:, None], np.array([fit.dispersion]))
    return replace(
        model,
        regression=regression,
        network_fit=linear[:, :MOST_MEMBERS].mean(1),
        evidence=max(evidence, model.evidence),
    )


def _in_sample(term: Term, values: Values) -> np.ndarray:
    return term.columns(values)[0]


def _inserted(fit: Regression, at: np.ndarray | int, x: np.ndarray, penalties: np.ndarray) -> Regression:
    at = np.broadcast_to(at, len(penalties))
    penalties, start = np.insert(fit.penalties, at, penalties), np.insert(fit.coefficients, at, 0)
    return Regression(fit.score, fit.offset, np.insert(fit.x, at, x, 1), penalties, start, fit.clusters)
