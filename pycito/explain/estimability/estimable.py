"""Which effects the training rows can give, and which are left to the optimiser."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from pycito.explain.estimability.aliasing import MOST_COLUMNS, aliased_effects
from pycito.explain.estimability.infinite import ResponsesAtBounds
from pycito.explain.estimability.null_space import null_space
from pycito.explain.explainer import Explainer
from pycito.explain.population import fitted_rows
from pycito.fitting.fit import Fit

ByVariable = Mapping[str, np.ndarray]  # each with a first axis over the variable's `effect_labels`


class Estimability:
    """The checks of a fit's effects against its rows. Each is made when it is first asked for."""

    def __init__(self, fit: Fit, explainer: Explainer) -> None:
        self._explainer, self._converges = explainer, fit.settings.precise
        self._rows, self._y = fitted_rows(fit)

    @cached_property
    def aliased(self) -> ByVariable:
        """Whether other variables could take the effect's place."""
        return aliased_effects(self._explainer, self._rows, self._converges)

    @cached_property
    def infinite(self) -> ByVariable:
        """Shaped (effect, link output): whether an effect's best value is infinite, unless it is aliased."""
        is_narrow = self._explainer.predictor.net.n_design <= MOST_COLUMNS
        found = self.bounds.infinite_effects(any_direction=self._converges and is_narrow)
        return {n: flags & ~self.aliased[n][:, None] if flags.any() else flags for n, flags in found.items()}

    @cached_property
    def bounds(self) -> ResponsesAtBounds:
        return ResponsesAtBounds(self._explainer, self._rows, self._y)

    @cached_property
    def open_coefficients(self) -> np.ndarray:
        """For a GLM, shaped (output, design column + intercept): which are aliased or infinite."""
        design, net = self.bounds.design, self._explainer.predictor.net
        is_open = np.tile(design.open_columns(null_space(design.z)), (net.n_outputs, 1))
        for outputs, null in self.bounds.infinite_directions if self._converges else ():
            is_open[outputs] |= design.open_columns(null)
        return is_open[:, : net.linear_term.shape[1]]

    def missing(self, scale: str) -> ByVariable:
        """Shaped (effect, output on `scale`): whether there is no estimate."""
        outputs = np.zeros(self._explainer.n_responses(scale), bool)
        return {
            name: flags[:, None] | (self.infinite[name] if scale == "link" else outputs)
            for name, flags in self.aliased.items()
        }

    def without_interval(self, scale: str) -> ByVariable:
        """Shaped alike. The log odds of separated classes are as large as training happened to make them."""
        separated = self._explainer.separated_links if scale == "link" else False
        return {name: flags | separated for name, flags in self.missing(scale).items()}

    def uncertain_points(self, scale: str, name: str, values: np.ndarray) -> np.ndarray:
        """`without_interval` along a variable's curve, shaped (point, output)."""
        covariate, flags = self._explainer.covariates[name], self.without_interval(scale)[name]
        if covariate.levels is None:
            return flags.repeat(len(values), 0)
        return np.insert(flags, covariate.reference, flags.all(0), 0)[covariate.positions(values)]

    def open_contrasts(self, name: str, values: np.ndarray) -> np.ndarray:
        """Whether the change from the first of a variable's values to each other one is aliased."""
        covariate, flags = self._explainer.covariates[name], self.aliased[name]
        if covariate.levels is None:
            return flags.repeat(len(values) - 1)
        by_value = np.insert(flags, covariate.reference, False)[covariate.positions(values)]
        return by_value[1:] | by_value[0]

    def labels(self, flags: ByVariable) -> list[str]:
        """Of the flagged effects. A factor's name stands for all of its levels."""
        labels = []
        for name, covariate in self._explainer.covariates.items():
            flagged = [label for k, label in enumerate(covariate.effect_labels) if flags[name][k].any()]
            labels += [name] if len(flagged) == len(flags[name]) > 1 else flagged
        return labels
