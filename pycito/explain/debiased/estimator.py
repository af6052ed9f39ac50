"""The debiased estimates of one fit: which working model serves which variable, on which rows."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from pycito.explain.debiased.averages import GROUP, Evaluation, Stencil
from pycito.explain.debiased.corrections import Corrections
from pycito.explain.debiased.groups import terms_by_group, widening_by_group
from pycito.explain.debiased.sample import Sample, are_far
from pycito.explain.debiased.terms import plain_term, product_term
from pycito.explain.debiased.working_model import WorkingModel, fit_working_models
from pycito.explain.rows import Rows
from pycito.families import heads_of
from pycito.families.categorical import Softmax
from pycito.families.mvp import MultivariateProbit
from pycito.inference.estimates import Estimates

Models = list[WorkingModel | None]

_MOST_AVERAGED_ROWS, _MOST_GROUP_COLUMNS = 20_000, 600


class Debiased:
    """A fit's working models, each fitted when it is first needed."""

    def __init__(self, sample: Sample) -> None:
        self.sample, self.explainer = sample, sample.explainer
        self._by_factor: dict[str | None, Models] = {}
        self._by_variable: dict[str, Models] = {}

    def covers(self, name: str) -> bool:
        """All variables but the embedded factors with too many levels for their rows."""
        return self.explainer.covariates[name].variable.embedding is None or name in self.sample.by_indicators

    def models(self, factor: str | None = None) -> Models:
        """Those for predictions, or for the variables that are constant within an embedded `factor`."""
        if factor not in self._by_factor:
            self._by_factor[factor] = fit_working_models(
                self.sample.between(factor) if factor else self.sample
            )
        return self._by_factor[factor]

    def models_for(self, name: str) -> Models:
        """Those for one variable's effects, which also hold what the other variables predict of it."""
        if name not in self._by_variable:
            models = self.models(self.sample.fixing_factor(name))
            corrections = Corrections(next(model.sample for model in models if model), name)
            self._by_variable[name] = [model and corrections.added_to(model) for model in models]
        return self._by_variable[name]

    def without_gaps(self, rows: Rows) -> Rows:
        """The rows that have a weight, without the gaps and far values that the sample leaves out."""
        kept = rows.weights > 0
        usual = kept & ~are_far(self.explainer, rows.columns) if rows.trained_on else kept
        kept = usual if usual.any() else kept
        for name in self.sample.complete:
            observed = kept & self.explainer.covariates[name].observed(rows.columns[name])
            kept = observed if observed.any() else kept
        return rows if kept.all() else rows.take(np.flatnonzero(kept))

    def evaluation(
        self, rows: Rows, most: int = _MOST_AVERAGED_ROWS, with_networks: bool = False
    ) -> Evaluation:
        """Of at most so many rows. A difference from the networks hardly depends on which those are."""
        rows = self.without_gaps(rows)
        some = rows.thinned(most, self.explainer.seed)
        return Evaluation(
            self.explainer, some, (len(some) / len(rows)) ** 0.5 if with_networks else 1, with_networks
        )

    def responses(self, scale: str) -> np.ndarray:
        """Which of the outputs on `scale` a working model stands for."""
        has_model = np.array([score is not None for score in self.sample.scores])
        return has_model if scale == "response" else has_model @ self._link_factors() > 0

    def _link_factors(self) -> np.ndarray:
        """Shaped (response, output): from effects on the working models' links to those on the model's.

        An output that none of them stands for has NaN.
        """
        family = self.explainer.predictor.family
        factors = np.zeros((len(family.response_names), len(family.link_names)))
        for head in heads_of(family):
            block = factors[head.responses, head.outputs]
            if isinstance(head.family, Softmax):  # the outputs of two classes share the log odds
                np.fill_diagonal(block, 0.5 if len(block) == 2 else 0)
            else:
                np.fill_diagonal(block, not isinstance(head.family, MultivariateProbit))
        return np.where(factors.any(0), factors, np.nan)

    def means(self, evaluation: Evaluation, stencil: Stencil, scale: str) -> Estimates:
        """Shaped (item, group, response)."""
        names = list(stencil.setting)
        models = self.models_for(names[0])
        sample = next(model.sample for model in models if model)
        plain = [plain_term(self.explainer.covariates[name], sample.columns) for name in names]
        effect = plain[0] if len(names) == 1 else product_term(plain[0], plain[1])
        terms, values = [effect] if len(names) > 1 else [], dict(sample.values)
        widening = np.ones(count := evaluation.rows.n_groups)
        if (groups := evaluation.rows.fitted_groups) is not None and count > 1:
            values[GROUP] = groups[None, sample.positions]
            by_group = terms_by_group(sample, effect, values, count)
            if sum(term.shapes.shape[1] for term in by_group) > _MOST_GROUP_COLUMNS:
                widening *= np.nan
            elif by_group:
                terms, widening = terms + by_group, widening_by_group(sample, values[GROUP][0], count)
        if terms:
            models = [model and model.with_terms(terms, values) for model in models]
        means = evaluation.means(models, stencil, scale)
        means = replace(means, errors=means.errors * widening[:, None, None])
        for classes in sample.classes if scale == "response" else ():
            means = _adding_up(means, classes, stencil.weights is None)
        if scale == "link":
            factors = self._link_factors()
            source, factor = np.nan_to_num(factors).argmax(0), factors.max(0)
            df = np.asarray(means.df)[source]
            means = Estimates(
                means.values[..., source] * factor, means.errors[:, :, source] * factor[:, None], df
            )
        return means


def _adding_up(means: Estimates, classes: slice, are_chances: bool) -> Estimates:
    """Chances of classes are made to add up to 1, and their changes to 0. What that takes counts as error."""
    own, shift = means.values[..., classes], np.zeros_like(means.values)
    shares = own if are_chances else np.abs(own)
    with np.errstate(invalid="ignore"):
        shares = np.nan_to_num(shares / shares.sum(-1, keepdims=True))
    shift[..., classes] = (are_chances - own.sum(-1, keepdims=True)) * shares
    return Estimates(means.values + shift, np.concatenate([means.errors, shift[..., None]], -1), means.df)
