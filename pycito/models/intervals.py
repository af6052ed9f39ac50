"""The uncertainty of predictions and of loss parameters."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd

from pycito.checks import check_choice, check_number
from pycito.errors import ArgumentError
from pycito.explain.population import uncertainty_of
from pycito.inference.intervals import confidence_intervals, prediction_intervals
from pycito.inference.parameters import parameter_table
from pycito.models.explaining import Explaining
from pycito.report.notes import uncertainty_note
from pycito.report.results import Result
from pycito.threads import with_own_threads
from pycito.training.dataset import Dataset


class Intervals(Explaining):
    @with_own_threads
    def predict_interval(
        self,
        newdata: Any = None,
        kind: str = "confidence",
        level: float = 0.95,
        unseen: str = "error",
        *,
        Y: Any = None,
        weights: Any = None,
    ) -> pd.DataFrame:
        """Predictions on the response scale, with intervals.

        Parameters
        ----------
        newdata, unseen
            As in ``predict``. Prediction intervals for counts of successes also need the response's columns,
            for each row's number of trials.
        Y
            Those columns, for a model fitted with ``X=`` and ``Y=``.
        weights
            The trials of the rows of ``newdata``, as in ``simulate``.
        kind
            "confidence" covers the mean response, and needs a bootstrap. "prediction" covers a new
            observation, and is calibrated on the rows that members did not train on.
        level
            The share of cases that an interval is to cover.

        Returns
        -------
        ``response, estimate, se, lower, upper`` on the index of ``newdata``, one response after another.
        ``se`` is always that of the estimate.
        """
        check_choice("kind", kind, ("confidence", "prediction"))
        level, fit = check_number("level", level, 0, 1, ends="()"), self._fit
        family, uncertainty, columns = fit.family, uncertainty_of(fit), self._columns(newdata, unseen)
        if kind == "confidence":
            if uncertainty.df is None:
                raise ArgumentError(
                    "Confidence intervals come from the spread of bootstrap replicates, and this model has "
                    "fewer than two. Fit with bootstrap=30 or more."
                )
            widened = self._estimability.bounds.widened if isinstance(fit.data, Dataset) else None
            return confidence_intervals(self._predictor, uncertainty, columns, level, widened)
        if family.classes is not None and len(family.response_names) > 1 and not family.needs_trials:
            raise ArgumentError(
                "kind='prediction' needs a response on a scale, and this one is a class. Use "
                "predict(type='response') for the chance of each class, or kind='confidence'."
            )
        dataset, counts = fit.dataset.validation or fit.dataset, self._counts(newdata, Y, unseen)
        shares = self._trials_of_shares(newdata, Y, weights)
        calibrating = (
            self._held_out("A prediction interval", shared=True)
            if dataset is fit.dataset
            else np.ones((len(self._predictor), len(dataset.y)), bool)
        )
        return prediction_intervals(
            self._predictor, uncertainty, dataset, calibrating, columns, counts, shares, level
        )

    @property
    def loss_parameters(self) -> Result:
        """The loss's own parameters, such as ``sigma`` or ``theta``: the members' medians, as a result."""
        uncertainty = uncertainty_of(self._fit)
        return Result(
            "Loss parameters", parameter_table(self._predictor, uncertainty), [uncertainty_note(uncertainty)]
        )
