"""A model's figures, by name."""

from __future__ import annotations

from collections.abc import Callable
from inspect import signature
from typing import TYPE_CHECKING, Any

from pycito.checks import check_choice, check_names
from pycito.errors import ArgumentError
from pycito.models.curves import ResponseCurves
from pycito.models.explanations import Explanations
from pycito.report.network_figure import network_figure
from pycito.report.residual_figures import residuals_figure
from pycito.report.results import Result
from pycito.report.tuning_figure import tuning_figure

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


class Plots(Explanations, ResponseCurves):
    def plot(self, plot_type: str | None = None, **arguments: Any) -> Figure:
        """A plotly figure, which is not shown until you or the notebook do so.

        Parameters
        ----------
        plot_type
            "ALE", "PDP", "effects" or "importance"; "residuals" for quantile residuals and their Q-Q plot;
            "arch" for the network; "tuning" for the candidates of a tuned fit. By default "ALE", or "arch"
            for a model without a table.
        **arguments
            For ``ale``, ``pdp``, ``conditional_effects`` or ``importance``.
        """
        explanations: dict[str, Callable[..., Result]] = {
            "ALE": self.ale,
            "PDP": self.pdp,
            "effects": self.conditional_effects,
            "importance": self.importance,
        }
        if plot_type is None:
            plot_type = "arch" if self._has_only_arrays else "ALE"
        plot_type = plot_type.upper() if plot_type in ("ale", "pdp") else plot_type
        figures: dict[str, Callable[[], Figure]] = {
            "residuals": self._residuals_figure,
            "arch": lambda: network_figure(self._predictor),
            "tuning": lambda: tuning_figure(self._fit),
        }
        explain = explanations.get(check_choice("plot_type", plot_type, [*explanations, *figures]))
        check_names(f"plot({plot_type!r})", arguments, signature(explain).parameters if explain else ())
        return explain(**arguments).plot() if explain else figures[plot_type]()

    def _residuals_figure(self) -> Figure:
        try:
            residuals = self.residuals("quantile")
        except ArgumentError:  # the loss has no distribution
            residuals = self.residuals("response")
        predicted = self.predict(type="response").to_numpy()
        if predicted.shape != residuals.shape:  # one residual for all classes
            predicted = predicted.max(1, keepdims=True)
        return residuals_figure(residuals, predicted)
