"""How well a model fits: scores, residuals and simulated responses."""

from __future__ import annotations

from typing import Any

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from pycito.checks import check_choice, check_count, check_flag, check_seed
from pycito.data.weights import read_weights
from pycito.errors import ArgumentError, DataError
from pycito.families import Head, Joint, Parameters, heads_of
from pycito.families.numerics import to_tensor
from pycito.families.responses import are_whole
from pycito.families.trials import TRIALS
from pycito.formula import Columns
from pycito.models.base import Model
from pycito.threads import with_own_threads
from pycito.training.dataset import Dataset
from pycito.training.metrics import objective_columns

MOST_SIMULATED = 2 * 10**9
_SIMULATED_AT_ONCE = 2**20


class Diagnostics(Model):
    """Several members act as one model here: the one whose mean is the average of theirs."""

    @with_own_threads
    def _pooled(self, columns: Columns) -> tuple[Tensor, Parameters]:
        """`eta` shaped (1, row, output) with NaN in incomplete rows, and the loss parameters."""
        predictor = self._predictor
        family = predictor.family
        pooled = torch.from_numpy(np.empty((1, len(columns), predictor.net.n_outputs)))
        for rows, design in predictor.chunks(columns):
            eta = family.pool(predictor.eta(design), predictor.parameters)
            pooled[:, rows] = eta.masked_fill(torch.from_numpy(~design.complete)[:, None], np.nan)
        return pooled, family.pool_parameters(predictor.parameters)

    def _fitted(self) -> tuple[Tensor, Tensor, Parameters]:
        """`eta`, the targets and all parameters of the response's distribution, on the training rows."""
        dataset = self._fit.dataset
        (eta, parameters), y = self._pooled(dataset.sample.columns), torch.from_numpy(dataset.y)[None]
        parameters |= self._fit.family.residual_parameters(eta, y, dataset.weights)
        return eta, y, parameters | self._weights_as_trials(dataset.sample.weights)

    @property
    def _shares_of_trials(self) -> list[Head]:
        """The responses that are shares, with their numbers of trials as the fit's weights."""
        y, weights = self._fit.dataset.y, self._fit.dataset.sample.weights
        if weights is None:
            return []
        heads = heads_of(self._fit.family)
        return [h for h in heads if h.family.weights_are_trials(y[:, h.targets], h.weights(weights))]

    def _weights_as_trials(self, weights: Any) -> Parameters:
        found: Parameters = {}
        for head in self._shares_of_trials:
            trials = np.nan_to_num(head.weights(weights))
            if not are_whole(trials):
                raise DataError("The response is a share, so weights must be whole numbers of trials.")
            found |= head.qualified({TRIALS: torch.from_numpy(trials.round())[None]})
        return found

    def _counts(self, newdata: Any, Y: Any, unseen: str) -> np.ndarray | None:
        """The targets of these rows if the loss takes their numbers of trials from them, else None."""
        fit = self._fit
        if newdata is None and Y is not None:
            raise ArgumentError("Y is the response of the rows of newdata. Pass newdata as well.")
        if not fit.family.needs_trials:
            return None
        if newdata is None:
            return fit.dataset.y
        response = fit.encoder.response(fit.encoder.read(newdata, unseen=unseen, response=True, Y=Y))
        return None if response is None else fit.family.encode(response)

    def score(
        self,
        data: Any = None,
        Y: Any = None,
        *,
        weights: Any = None,
        unseen: str = "error",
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
        unseen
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
        eta, parameters = self._pooled(dataset.sample.columns)
        if check_flag("per_row", per_row):
            terms = fit.family.row_losses(eta, torch.from_numpy(dataset.y)[None], parameters)
            return pd.Series(terms[0].numpy(), dataset.sample.columns.index, name="loss")
        losses = {
            "loss": dataset.loss(fit.family, eta[0].numpy(), parameters),
            "baseline": dataset.baseline_loss(fit.family, fit.baseline),
        }
        if isinstance(fit.family, Joint):
            scores = fit.family.scores(eta, dataset.y, dataset.weights, parameters)
            losses |= zip(objective_columns(fit.family)[0], scores, strict=True)
        metrics = fit.family.metrics(fit.family.mean(eta, parameters), dataset.y, dataset.weights)
        return pd.Series(losses | metrics, name="score")

    def _dataset(self, data: Any, Y: Any = None, weights: Any = None, unseen: str = "error") -> Dataset:
        """New rows with their response."""
        fit = self._fit
        return Dataset.of_new_rows(fit.encoder, fit.family, fit.options.rows, data, Y, weights, unseen)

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
        family, names = fit.family, fit.family.response_names
        if type == "quantile":
            below, at = family.cdf(eta, y, parameters)
            rng = np.random.default_rng(fit.options.seed if seed is None else check_seed(seed))
            tiny = np.finfo(float).eps
            levels = (below + rng.random(at.shape) * (at - below)).clip(tiny, 1 - tiny)
            values = torch.special.ndtri(torch.from_numpy(levels)).numpy()
            names = family.cdf_names
        else:
            values = family.observed(y) - family.mean(eta, parameters).numpy()
        if type == "pearson":
            variance, weights = family.variance(eta, y, parameters), fit.dataset.sample.weights
            values = values if weights is None else values * np.sqrt(family.prior_weights(weights))
            with np.errstate(divide="ignore", invalid="ignore"):
                values = np.where(values == 0, 0, values / np.sqrt(variance))
        return pd.DataFrame(values[0], fit.dataset.sample.columns.index, pd.Index(names, name=type))

    def simulate(
        self,
        nsim: int = 1,
        newdata: Any = None,
        seed: int | None = None,
        unseen: str = "error",
        *,
        Y: Any = None,
        weights: Any = None,
    ) -> pd.DataFrame:
        """Draw responses from the fitted likelihood.

        Parameters
        ----------
        nsim, seed
            How many responses to draw for each row, and the seed for it.
        newdata, unseen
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
        (eta, _, parameters), counts = self._fitted(), self._counts(newdata, Y, unseen)
        columns, trials = self._columns(newdata, unseen), None if counts is None else to_tensor(counts)[None]
        parameters |= self._trials_of_shares(newdata, Y, weights)
        eta = eta if newdata is None else self._pooled(columns)[0]
        if nsim * eta.numel() > MOST_SIMULATED:
            raise ArgumentError(
                f"nsim={nsim} asks for more than {MOST_SIMULATED:,} values. Simulate in parts."
            )

        step = max(1, _SIMULATED_AT_ONCE // max(eta.numel(), 1))
        sizes = [min(step, nsim - start) for start in range(0, nsim, step)]
        draws = np.concatenate(
            [family.sample(eta.expand(size, -1, -1), trials, parameters, rng) for size in sizes]
        )
        labels = [f"sim_{k + 1}" for k in range(nsim)]
        several = len(family.sample_names) > 1
        names = pd.MultiIndex.from_product([labels, family.sample_names]) if several else labels
        values = draws.swapaxes(0, 1).reshape(len(columns), len(names))
        if not any(family.sample_classes):
            return pd.DataFrame(values, columns.index, names)
        kinds = [classes and pd.CategoricalDtype(classes) for classes in family.sample_classes] * nsim
        drawn = {
            k: pd.Categorical.from_codes(np.nan_to_num(own, nan=-1).astype(int), dtype=kind) if kind else own
            for k, (own, kind) in enumerate(zip(values.T, kinds, strict=True))
        }
        return pd.DataFrame(drawn, columns.index).set_axis(names, axis=1)

    def _trials_of_shares(self, newdata: Any, Y: Any, weights: Any) -> Parameters:
        """The trials of these rows, for the responses that were fitted with theirs as weights."""
        if newdata is not None and self._shares_of_trials:
            return self._weights_as_trials(self._new_trials(newdata, Y, weights))
        if weights is not None:
            raise ArgumentError(
                "weights gives the trials of the rows of newdata, for shares that were fitted with their "
                "trials as weights. Leave it out."
            )
        return self._weights_as_trials(self._fit.dataset.sample.weights)

    def _new_trials(self, newdata: Any, Y: Any, weights: Any) -> np.ndarray:
        fit = self._fit
        frame = fit.encoder.lookup_frame(newdata, Y)
        weights = fit.options.rows.for_scoring(frame, weights).weights
        if weights is None:
            raise DataError(
                "The response is a share of the trials in the fit's weights, and newdata has no such "
                "column. Pass each row's number of trials as weights."
            )
        trials = read_weights(weights, frame)
        if trials.shape[1] not in (1, fit.family.n_terms):
            raise DataError(f"weights has {trials.shape[1]} columns. Give one, with each row's trials.")
        return trials
