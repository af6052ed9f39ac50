"""How well a model fits: scores, residuals, simulated responses and intervals."""

from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from pycito.checks import check_choice, check_count, check_flag, check_number, check_seed
from pycito.errors import ArgumentError, warn
from pycito.explain.debiased.bands import mean_intervals
from pycito.explain.population import uncertainty_of
from pycito.families import Family, Joint, Parameters
from pycito.families.numerics import to_tensor
from pycito.formula import Columns
from pycito.inference.intervals import confidence_intervals, prediction_intervals
from pycito.inference.parameters import parameter_table
from pycito.inference.ranges import mean_range
from pycito.memory import CACHE_CELLS, runs
from pycito.models.base import Model
from pycito.models.far_rows import widened_outside
from pycito.models.predictions import require_held_out
from pycito.models.trials import observed_counts, trials_of_shares
from pycito.nets.predictor import Predictor
from pycito.report.notes import uncertainty_note
from pycito.report.results import Result
from pycito.threads import with_own_threads
from pycito.training.dataset import Dataset
from pycito.training.metrics import objective_columns

MOST_SIMULATED = 2 * 10**9


class Diagnostics(Model):
    """The methods that compare a model with data. Its members act as one, whose mean is their average."""

    @with_own_threads
    def _pooled(self, columns: Columns, predictor: Predictor) -> tuple[Tensor, Parameters]:
        """`eta` shaped (1, row, output) with NaN in incomplete rows, and the loss parameters."""
        family = predictor.family
        pooled = torch.from_numpy(np.empty((1, len(columns), predictor.net.n_outputs)))
        for rows, design in predictor.chunks(columns):
            eta = family.pool(predictor.eta(design), predictor.parameters)
            pooled[:, rows] = eta.masked_fill(torch.from_numpy(~design.complete)[:, None], np.nan)
        return pooled, family.pool_parameters(predictor.parameters)

    def _fitted(self) -> tuple[Tensor, Tensor, Parameters]:
        """`eta`, the targets and all parameters of the response's distribution, on the training rows."""
        dataset = self._fit.dataset
        (eta, parameters), y = (
            self._pooled(dataset.sample.columns, self._predictor),
            torch.from_numpy(dataset.y)[None],
        )
        parameters |= self._fit.family.residual_parameters(eta, y, dataset.weights)
        return eta, y, parameters | trials_of_shares(self._fit)

    def score(
        self,
        data: Any = None,
        Y: Any = None,
        *,
        weights: Any = None,
        unseen: str = "warn",
        outside: str = "warn",
        per_row: bool = False,
    ) -> pd.Series:
        """The loss beside its baseline, and the usual metrics of that kind of response.

        Parameters
        ----------
        data, Y
            Rows with their response; for a model fitted with ``X=`` and ``Y=``, those two. By default the
            rows that the model was fitted to.
        weights
            Row weights of ``data``. By default the column that the fit used, if ``data`` has it.
        unseen, outside
            As in ``predict``.
        per_row
            Give each complete row's own loss instead, without its weight, on the rows' index.

        Returns
        -------
        A Series with ``loss``, ``baseline`` (the fit's intercept-only model on these rows) and the metrics.
        Several objectives also give each one's own loss, as ``<name>_l``.
        """
        fit = self._fit
        if data is None and (Y is not None or weights is not None):
            raise ArgumentError("Y and weights describe the rows of data. Pass data as well.")
        dataset = fit.dataset if data is None else self._dataset(data, Y, weights, unseen)
        columns = dataset.sample.columns
        eta, parameters = self._pooled(
            columns, self._predictor_for(None if data is None else columns, outside)
        )
        if check_flag("per_row", per_row):
            terms = fit.family.row_losses(eta, torch.from_numpy(dataset.y)[None], parameters)
            return pd.Series(terms[0].numpy(), columns.index, name="loss").iloc[dataset.sample.originals]
        losses = {
            "loss": dataset.loss(fit.family, eta[0].numpy(), parameters),
            "baseline": dataset.baseline_loss(fit.family, fit.baseline),
        }
        if isinstance(fit.family, Joint):
            scores = fit.family.scores(eta, dataset.y, dataset.weights, parameters)
            losses |= zip(objective_columns(fit.family)[0], scores, strict=True)
        metrics = fit.family.metrics(fit.family.mean(eta, parameters), dataset.y, dataset.weights)
        return pd.Series(losses | metrics, name="score")

    def residuals(self, type: str = "response", seed: int | None = None) -> pd.DataFrame:
        """Residuals of the rows that the model was fitted to, one column per response.

        Parameters
        ----------
        type
            "response" is observed minus predicted. "pearson" divides that by its standard deviation,
            which falls with the root of the row's weight, as in R's ``glm``.
            "quantile" is standard normal if the likelihood is right, and randomised for discrete responses.
        seed
            For that randomisation; by default the fit's own, so that repeated calls agree.
        """
        check_choice("type", type, ("response", "pearson", "quantile"))
        fit, (eta, y, parameters) = self._fit, self._fitted()
        family, names, sample = fit.family, fit.family.response_names, fit.dataset.sample
        if type == "quantile":
            below, at = family.cdf(eta, y, parameters)
            rng = np.random.default_rng(self._seed(seed))
            tiny = np.finfo(float).eps
            levels = (below + rng.random(at.shape) * (at - below)).clip(tiny, 1 - tiny)
            values = torch.special.ndtri(torch.from_numpy(levels)).numpy()
            names = family.cdf_names
        else:
            values = family.observed(y) - family.mean(eta, parameters).numpy()
        if type == "pearson":
            variance, weights = family.variance(eta, y, parameters), sample.weights
            weights = (
                weights if sample.counts is None else sample.counts.repeat(sample.counts.clip(1))[:, None]
            )
            values = values if weights is None else values * np.sqrt(family.prior_weights(weights))
            with np.errstate(divide="ignore", invalid="ignore"):
                values = np.where(values == 0, 0, values / np.sqrt(variance))
        return pd.DataFrame(values[0], sample.columns.index, pd.Index(names, name=type)).iloc[
            sample.originals
        ]

    def simulate(
        self,
        nsim: int = 1,
        newdata: Any = None,
        seed: int | None = None,
        unseen: str = "warn",
        *,
        Y: Any = None,
        weights: Any = None,
        outside: str = "warn",
    ) -> pd.DataFrame:
        """Draw responses from the fitted likelihood.

        Parameters
        ----------
        nsim, seed
            How many responses to draw for each row, and the seed for it.
        newdata, unseen, outside
            As in ``predict``.
        Y
            Counts of successes take each row's number of trials from the response's columns. ``newdata``
            needs those too, or for a model fitted with ``X=`` and ``Y=``, they come here.
        weights
            The trials of the rows of ``newdata``, for shares that were fitted with their trials as weights.
            By default the column that the fit used.

        Returns
        -------
        A DataFrame with the columns ``sim_1`` to ``sim_<nsim>``, and NaN for incomplete rows. With several
        response columns, those are a second level: ``draws["sim_1"]`` is one simulated table.
        """
        fit, nsim = self._fit, check_count("nsim", nsim, 1)
        family, rng = fit.family, np.random.default_rng(check_seed(seed))
        parameters, counts = self._fitted()[2], observed_counts(fit, newdata, Y)
        columns, trials = self._columns(newdata, unseen), None if counts is None else to_tensor(counts)[None]
        parameters |= trials_of_shares(fit, newdata, Y, weights)
        eta = self._pooled(columns, self._predictor_for(None if newdata is None else columns, outside))[0]
        if nsim * eta.numel() > MOST_SIMULATED:
            raise ArgumentError(
                f"nsim={nsim} asks for more than {MOST_SIMULATED:,} values. Simulate in parts."
            )

        etas = eta.expand(nsim, -1, -1)
        parts = runs(nsim, CACHE_CELLS // max(eta.numel(), 1))
        draws = np.concatenate([family.sample(etas[part], trials, parameters, rng) for part in parts])
        return _simulated_table(draws, family, columns.index)

    @with_own_threads
    def predict_interval(
        self,
        newdata: Any = None,
        kind: str = "confidence",
        level: float = 0.95,
        unseen: str = "warn",
        *,
        Y: Any = None,
        weights: Any = None,
        outside: str = "warn",
    ) -> pd.DataFrame:
        """Predictions on the response scale, with intervals.

        Parameters
        ----------
        newdata, unseen, outside
            As in ``predict``. Prediction intervals for counts of successes also need the response's columns,
            for each row's number of trials.
        Y
            Those columns, for a model fitted with ``X=`` and ``Y=``.
        weights
            The trials of the rows of ``newdata``, as in ``simulate``.
        kind
            "confidence" covers the mean response. "prediction" covers a new
            observation, and is calibrated on the rows that members did not train on.
        level
            The share of cases that an interval is to cover.

        Returns
        -------
        ``response, estimate, se, lower, upper`` on the index of ``newdata``, one response after another.
        ``se`` is that of the mean response; for a prediction interval, a bootstrap's.
        """
        check_choice("kind", kind, ("confidence", "prediction"))
        level, fit = check_number("level", level, 0, 1, ends="()"), self._fit
        columns = self._columns(newdata, unseen)
        predictor = self._predictor_for(None if newdata is None else columns, outside)
        if kind == "confidence":
            table = self._confidence_intervals(predictor, columns, level)
        else:
            counts, shares = observed_counts(fit, newdata, Y), trials_of_shares(fit, newdata, Y, weights)
            table = self._prediction_intervals(predictor, columns, level, counts, shares)
        return table if newdata is None else widened_outside(predictor, columns, table)

    def _prediction_intervals(
        self,
        predictor: Predictor,
        columns: Columns,
        level: float,
        counts: np.ndarray | None,
        shares: Parameters,
    ) -> pd.DataFrame:
        fit, family = self._fit, self._fit.family
        if family.classes is not None and len(family.response_names) > 1 and not family.needs_trials:
            raise ArgumentError(
                "kind='prediction' needs a response on a scale, and this one is a class. Use "
                "predict(type='response') for the chance of each class, or kind='confidence'."
            )
        uncertainty, dataset = uncertainty_of(fit), fit.dataset.validation or fit.dataset
        if dataset is fit.dataset:
            held = require_held_out(fit, "A prediction interval", shared=True)
        else:
            held = np.ones((len(predictor), len(dataset.y)), bool)
        return prediction_intervals(predictor, uncertainty, dataset, held, columns, counts, shares, level)

    def _confidence_intervals(self, predictor: Predictor, columns: Columns, level: float) -> pd.DataFrame:
        fit = self._fit
        if (uncertainty := uncertainty_of(fit)).df:  # a bootstrap serves a model without its rows alike
            widened = self._estimability.bounds.widened if isinstance(fit.data, Dataset) else None
            return confidence_intervals(predictor, uncertainty, columns, level, widened)
        explainer, debiased = self._inference.members, self._inference.debiased
        if not debiased and explainer.uncertainty.df is None:
            raise ArgumentError(
                "This model's confidence intervals come from the spread of bootstrap replicates, and it has "
                "fewer than two. Fit with bootstrap=30 or more."
            )
        bounds = mean_range(fit.family)
        better = partial(mean_intervals, debiased, level=level, bounds=bounds) if debiased else None
        widened = self._estimability.bounds.widened
        predictor = predictor if debiased else explainer.predictor
        table = confidence_intervals(predictor, explainer.uncertainty, columns, level, widened, better)
        if debiased and debiased.sample.complete and (table["estimate"].notna() & table["se"].isna()).any():
            warn(
                "Rows with a gap get no confidence interval, as it comes from the complete rows. Fit with "
                "bootstrap=30 for one, or pass kind='prediction'."
            )
        return table

    @property
    def loss_parameters(self) -> Result:
        """The loss's own parameters, such as ``sigma`` or ``theta``: the members' medians, as a result."""
        uncertainty = uncertainty_of(self._fit)
        table = parameter_table(self._predictor, uncertainty)
        return Result("Loss parameters", table, [uncertainty_note(uncertainty)])


def _simulated_table(draws: np.ndarray, family: Family, index: pd.Index) -> pd.DataFrame:
    """From draws shaped (simulation, row, response), in which classes are codes."""
    labels = [f"sim_{k + 1}" for k in range(len(draws))]
    several = len(family.sample_names) > 1
    names = pd.MultiIndex.from_product([labels, family.sample_names]) if several else labels
    values = draws.swapaxes(0, 1).reshape(len(index), len(names))
    if not any(family.sample_classes):
        return pd.DataFrame(values, index, names)
    kinds = [classes and pd.CategoricalDtype(classes) for classes in family.sample_classes] * len(draws)
    columns = [
        pd.Categorical.from_codes(np.nan_to_num(column, nan=-1).astype(int), dtype=kind) if kind else column
        for column, kind in zip(values.T, kinds, strict=True)
    ]
    return pd.DataFrame(dict(enumerate(columns)), index).set_axis(names, axis=1)
