"""The model that `cnn` returns."""

import numpy as np

from pycito.models.fitted import Fitted
from pycito.nets.fused import FusedNet
from pycito.nets.vision import Body


class CitoCNN(Fitted):
    """Convolutional networks fitted to arrays, as ``cnn`` returns them."""

    def _backbone(self) -> tuple[Body, np.ndarray, np.ndarray, np.ndarray]:
        """What `transfer` takes over: the first member's body, its weights, and the channels' scaling."""
        predictor = self._predictor
        assert isinstance(predictor.net, FusedNet)
        ((tower, placed),) = predictor.net.on_arrays
        return tower.body, predictor.weights[0, placed.body].numpy().copy(), tower.center, tower.spread
