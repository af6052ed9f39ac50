"""Which effects the training rows can give, and which are left to the optimiser."""

from __future__ import annotations

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from pycito.explain.estimability.aliasing import MOST_COLUMNS, aliased_effects
from pycito.explain.estimability.infinite import Bounds
from pycito.explain.explainer import Explainer
from pycito.explain.population import fitted_rows
from pycito.fitting.fit import Fit

ByVariable = Mapping[str, np.ndarray]  # each with a first axis over the variable's `effect_labels`


class Estimability:
    """Each part is computed when it is first asked for."""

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
        return {
            name: flags & ~self.aliased[name][:, None] if flags.any() else flags
            for name, flags in found.items()
        }

    @cached_property
    def bounds(self) -> Bounds:
        return Bounds(self._explainer, self._rows, self._y)

    def missing(self, scale: str) -> ByVariable:
        """Shaped (effect, output on `scale`): whether there is no estimate."""
        outputs = np.zeros(len(self._explainer.predictor.names(scale)), bool)
        return {
            name: flags[:, None] | (self.infinite[name] if scale == "link" else outputs)
            for name, flags in self.aliased.items()
        }

    def without_interval(self, scale: str) -> ByVariable:
        """Shaped alike. The log odds of separated classes are as large as training happened to make them."""
        separated = self._explainer.separated_links if scale == "link" else False
        return {name: flags | separated for name, flags in self.missing(scale).items()}

    def further_errors(self, scale: str) -> ByVariable | None:
        """Shaped alike: standard errors that the members' spread lacks."""
        return self.bounds.unseen_errors() if scale == "response" else None

    def uncertain_points(self, scale: str, name: str, values: np.ndarray) -> np.ndarray:
        """`without_interval` along a variable's curve, shaped (point, output)."""
        each, flags = self._explainer.inputs[name], self.without_interval(scale)[name]
        if each.levels is None:
            return flags.repeat(len(values), 0)
        return np.insert(flags, each.reference, flags.all(0), 0)[each.positions(values)]

    def labels(self, flags: ByVariable) -> list[str]:
        """Of the flagged effects. A factor's name stands for all of its levels."""
        labels = []
        for name, each in self._explainer.inputs.items():
            own = [label for label, flag in zip(each.effect_labels, flags[name], strict=True) if flag.any()]
            labels += [name] if len(own) == len(flags[name]) > 1 else own
        return labels
