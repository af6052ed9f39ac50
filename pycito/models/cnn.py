"""The model that `cnn` returns."""

import numpy as np

from pycito.models.on_arrays import OnArrays
from pycito.nets.fused import FusedNet
from pycito.nets.vision import Body
from pycito.report.summary import NetworkSummary


class CitoCNN(OnArrays):
    """Convolutional networks fitted to arrays, as ``cnn`` returns them."""

    def _summary(self, importance: str | None, scale: str, n_permute: int) -> NetworkSummary:
        if importance is not None:
            self._need_variables("importance")
        return NetworkSummary(self._fit, self._uses_best)

    def _backbone(self) -> tuple[Body, np.ndarray, np.ndarray, np.ndarray]:
        """What `transfer` takes over: the first member's body, its weights, and the channels' scaling."""
        predictor = self._predictor
        assert isinstance(predictor.net, FusedNet)
        ((tower, placed),) = predictor.net.on_arrays
        return tower.body, predictor.weights[0, placed.body].numpy().copy(), tower.center, tower.spread
