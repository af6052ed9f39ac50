"""A model in a notebook, and as a torch module."""

from __future__ import annotations

from typing import TYPE_CHECKING

import torch

from pycito.models.base import Model
from pycito.nets.export import as_module
from pycito.report.advice import advice, with_advice
from pycito.report.overview import html_overview

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


class Display(Model):
    def _repr_html_(self) -> str:
        return html_overview(type(self).__name__, self._fit, self._uses_best)

    def analyze_training(self) -> Figure:
        """Training and validation loss by epoch, beside the baseline, and below them the metrics.

        If the fit ended above its baseline, was still improving or overfitted, a note says what to try.
        """
        return with_advice(super().analyze_training(), advice(self._fit, self._uses_best))

    @property
    def net(self) -> torch.nn.Module:
        """The model as a plain torch module in evaluation mode. Each access makes a new copy.

        Its output is on the link scale, as float64 shaped (row, output), and the inverse link of it is
        ``predict()``. For one member or an identity link, it equals ``predict(type="link")``. Otherwise it is
        the link of the members' mean response, where ``predict(type="link")`` is the mean of their links.

        It takes those of these arguments that the model has, in this order:

        x
            ``model_matrix()``, shaped (row, column).
        codes
            Integers shaped (row, embedding): positions in ``embeddings(column).index``, or -1 for the
            average level.
        offset
            The sum of the formula's offsets, shaped (row,).
        array_0, array_1, ...
            The samples of each array input, shaped (row, channel, *spatial), after any transform of yours.

        Examples
        --------
        >>> import plotly.data, pycito
        >>> model = pycito.dnn("tip ~ total_bill + day", plotly.data.tips(), epochs=5, verbose=False)
        >>> model.net(torch.tensor(model.model_matrix().to_numpy())).shape
        torch.Size([244, 1])
        """
        return as_module(self._predictor)
