"""The model that `cnn` returns."""

from typing import TYPE_CHECKING

import numpy as np

from pycito.models.on_arrays import OnArrays
from pycito.nets.vision import Body
from pycito.report.summary import NetworkSummary
from pycito.report.towers_figure import cnn_steps

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


class CitoCNN(OnArrays):
    """Convolutional networks fitted to arrays, as ``cnn`` returns them."""

    def _architecture_figure(self) -> "Figure":
        return cnn_steps(self._fit.net).plot()

    def _summary(self, importance: str | None, scale: str, n_permute: int) -> NetworkSummary:
        if importance is not None:
            self._need_variables("importance")
        return NetworkSummary(self._fit, self._uses_best)

    def _backbone(self) -> tuple[Body, np.ndarray, np.ndarray, np.ndarray]:
        """What `transfer` takes over: the first member's body, its weights, and the channels' scaling."""
        predictor = self._predictor
        ((tower, placed),) = predictor.net.on_arrays
        return tower.body, predictor.weights[0, placed.body].numpy().copy(), tower.center, tower.spread
