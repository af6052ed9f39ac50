"""Where a model's standard errors come from: working models, classical theory, or a bootstrap."""

from __future__ import annotations

from dataclasses import replace
from functools import cached_property

import numpy as np

from pycito.explain.debiased.averages import Stencil
from pycito.explain.debiased.estimator import Debiased
from pycito.explain.debiased.sample import Sample
from pycito.explain.explainer import Explainer
from pycito.explain.grids import grid_means
from pycito.explain.rows import Rows
from pycito.fitting.fit import Fit
from pycito.inference.classical import Covariance, covariance_of, has_classical_errors, nearby_members
from pycito.inference.estimates import Estimates
from pycito.inference.uncertainty import Uncertainty

_MOST_NEARBY_MEMBERS = 600


class Inference:
    """The sources of a fit's errors, each prepared when it is first needed. They need the fit's rows."""

    def __init__(self, fit: Fit, explainer: Explainer, best: bool) -> None:
        self._fit, self._explainer, self._best = fit, explainer, best

    @cached_property
    def debiased(self) -> Debiased | None:
        """For networks that the recipe has trained on a table."""
        fit = self._fit
        if (
            not fit.options.automatic
            or fit.net.is_linear
            or not fit.members[0].history
            or not fit.encoder.variables
        ):
            return None
        sample = Sample.of(fit, self._explainer)
        return Debiased(sample) if sample else None

    @cached_property
    def covariance(self) -> Covariance | None:
        return covariance_of(self._fit, self._best) if has_classical_errors(self._fit) else None

    @cached_property
    def classical(self) -> Explainer | None:
        """A GLM as members whose spread gives its classical errors."""
        if self.covariance is None:
            return None
        predictor, factor = nearby_members(self._fit, self.covariance)
        uncertainty = Uncertainty(self.covariance.df, factor=factor, kind=self.covariance.kind)
        return replace(
            self._explainer,
            predictor=predictor,
            uncertainty=replace(uncertainty, dispersion=self.covariance.dispersion),
        )

    @cached_property
    def members(self) -> Explainer:
        """Those to explain: a bootstrap's, a GLM's classical ones, or else members that give no errors."""
        is_left_alone = self._explainer.uncertainty.df or self._fit.net.size > _MOST_NEARBY_MEMBERS
        return self._explainer if is_left_alone else self.classical or self._explainer

    def means_at(self, rows: Rows, name: str, values: np.ndarray) -> tuple[Estimates, bool]:
        """The means (value, group, response) with a variable at each value, and whether they are debiased."""
        debiased = self.debiased
        if debiased and debiased.covers(name) and all(debiased.sample.scores):
            stencil = Stencil({name: values[:, None]})
            return debiased.means(debiased.evaluation(rows), stencil, "response"), True
        centers, draws = grid_means(self.members, rows, {name: values}, "response")[name]
        return self.members.uncertainty.estimates(draws, centers.mean(0)), False
