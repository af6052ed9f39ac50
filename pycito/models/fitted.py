"""All that the three kinds of model have in common."""

from collections.abc import Callable
from contextlib import suppress
from inspect import signature
from typing import TYPE_CHECKING, Any

import numpy as np

from pycito.checks import check_choice, check_names
from pycito.errors import ArgumentError
from pycito.families import Head, heads_of
from pycito.models.diagnostics import Diagnostics
from pycito.models.explanations import Explanations
from pycito.report.network_figure import network_figure
from pycito.report.residual_figures import residuals_figure
from pycito.report.results import Result
from pycito.report.tuning_figure import tuning_figure

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


class FittedModel(Diagnostics, Explanations):
    """A model with its diagnostics, its explanations, and the figures of both."""

    def plot(self, plot_type: str | None = None, **arguments: Any) -> "Figure":
        """A plotly figure, which is not shown until you or the notebook do so.

        Parameters
        ----------
        plot_type
            "ALE", "PDP", "effects" or "importance"; "residuals" for quantile residuals and their Q-Q plot,
            or Pearson or plain ones where the loss gives no others; "arch" for the network; "tuning" for the
            candidates of a tuned fit. By default "ALE", or "arch" for a model without a table.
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
            "arch": self._architecture_figure,
            "tuning": lambda: tuning_figure(self._fit),
        }
        explain = explanations.get(check_choice("plot_type", plot_type, [*explanations, *figures]))
        check_names(f"plot({plot_type!r})", arguments, signature(explain).parameters if explain else ())
        return explain(**arguments).plot() if explain else figures[plot_type]()

    def _architecture_figure(self) -> "Figure":
        return network_figure(self._predictor)

    def _residuals_figure(self) -> "Figure":
        for kind in ("quantile", "pearson"):
            with suppress(ArgumentError):  # the loss has no distribution, or not even a variance
                residuals = self.residuals(kind)
                break
        else:
            residuals = self.residuals("response")
        predicted = self.predict().to_numpy()
        if residuals.columns.name == "quantile":
            predicted = np.hstack([_beside_cdf(head, predicted) for head in heads_of(self._fit.family)])
        return residuals_figure(residuals, predicted)


def _beside_cdf(head: Head, predicted: np.ndarray) -> np.ndarray:
    """A column per quantile residual. Classes share one, which goes with the largest probability."""
    means = predicted[:, head.responses]
    return means if means.shape[1] == len(head.family.cdf_names) else means.max(1, keepdims=True)
