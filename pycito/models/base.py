"""What every fitted model has: predictions, coefficients, its history, and more training."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd

from pycito.checks import check_choice, check_count, check_flag, suggest
from pycito.control.checkpoints import claim_for_new_run
from pycito.control.options import CONTROL_ARGUMENTS, Control
from pycito.control.rescue import Rescue
from pycito.control.running import finish
from pycito.errors import ArgumentError, ArgumentTypeError, TrainingError
from pycito.fitting.continuation import continue_fit
from pycito.fitting.fit import Fit
from pycito.fitting.start import basis_entries
from pycito.fitting.terms import channel_entries
from pycito.formula import Columns
from pycito.models.predictions import predict_features, predict_outputs
from pycito.nets.predictor import Predictor
from pycito.report.history import checks_table, history_table, hooks_table
from pycito.report.history_figure import history_figure
from pycito.report.overview import overview
from pycito.report.statuses import statuses
from pycito.storage.pickles import from_pickle, to_pickle
from pycito.threads import with_own_threads
from pycito.training.member import DIVERGED

if TYPE_CHECKING:
    from plotly.graph_objects import Figure


class MissingAttributeError(ArgumentError, AttributeError):
    """Also an AttributeError, so that `hasattr` and tools that list a model's attributes work."""


class Model:
    """A stack of trained networks, the members. A single fit is a stack of one."""

    def __init__(self, fit: Fit, use_model_epoch: str | None = None) -> None:
        self._fit = fit
        self._chosen_epoch = use_model_epoch
        self._cache: dict[Any, Any] = {}  # of all that depends on the weights in use

    def __repr__(self) -> str:
        return overview(type(self).__name__, self._fit, self._uses_best)

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_fit": to_pickle(self._fit), "_cache": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__ = state | {"_fit": from_pickle(state["_fit"])}

    @property
    def use_model_epoch(self) -> str:
        """Which weights predict: "best" (the default where there are validation rows) or "last"."""
        return self._chosen_epoch or ("best" if self._fit.has_validation else "last")

    @use_model_epoch.setter
    def use_model_epoch(self, value: str) -> None:
        self._chosen_epoch = check_choice("use_model_epoch", value, ("best", "last"))
        self._cache = {}

    @property
    def _uses_best(self) -> bool:
        return self.use_model_epoch == "best"

    @property
    def _predictor(self) -> Predictor:
        if "predictor" not in self._cache:
            self._cache["predictor"] = self._fit.predictor(self._uses_best)
        return self._cache["predictor"]

    def _columns(self, data: Any, unseen: str = "error") -> Columns:
        check_choice("unseen", unseen, ("error", "average"))
        return (
            self._fit.dataset.sample.columns if data is None else self._fit.encoder.read(data, unseen=unseen)
        )

    def _member(self, member: Any) -> Predictor:
        member = check_count("member", member, 0, len(self._fit.members) - 1)
        if self._fit.members[member].status == DIVERGED:
            raise TrainingError(
                f"Member {member} diverged, so it has no weights. See model.status for the others."
            )
        return self._fit.predictor(self._uses_best, [member])

    @property
    def losses(self) -> pd.DataFrame:
        """One row per member and epoch: ``member, epoch, train_l, valid_l, lr``, then the metrics."""
        return history_table(self._fit)

    @property
    def step_losses(self) -> pd.DataFrame:
        """The checks of ``validation_every``: ``member, epoch, step, valid_l, lr``, then the metrics."""
        return checks_table(self._fit)

    @property
    def hooks_result(self) -> pd.DataFrame:
        """What the ``hooks`` returned: ``member, epoch``, and a column for each hook."""
        return hooks_table(self._fit)

    @property
    def baseloss(self) -> float:
        """The loss of the intercept-only model."""
        return self._fit.baseloss

    @property
    def status(self) -> pd.Series:
        """Why each member stopped.

        "finished", "converged", "early_stopping", "stop_lr", "callback", "interrupted", "burnin" or
        "diverged"; or "no_finite_estimate" for a linear model with a coefficient that would grow for ever.
        """
        return pd.Series(statuses(self._fit), name="status").rename_axis("member")

    @property
    def tuning(self) -> pd.DataFrame | None:
        """One row per candidate of a tuned fit: ``train`` and ``test`` loss, ``status``, and its settings."""
        if self._fit.tuning is None:
            return None
        table = self._fit.tuning.copy()
        if "models" in table:
            table["models"] = [[type(self)(fit) for fit in fits] for fits in table["models"]]
        return table

    @property
    def models(self) -> list[Self]:
        """Each member as a model of its own."""
        fit = self._fit
        return [type(self)(replace(fit, members=[member]), self._chosen_epoch) for member in fit.members]

    @with_own_threads
    def predict(
        self,
        newdata: Any = None,
        type: str = "response",
        reduce: str = "mean",
        return_embeddings: bool = False,
        unseen: str = "error",
        layer: int | None = None,
    ) -> Any:
        """Predict new rows, or the rows that the model was fitted to.

        Parameters
        ----------
        newdata
            A table with the predictors' columns; an array for a model fitted with ``X=``; samples for a cnn;
            a dict like ``dataList`` for an mmn.
        type
            "response", "link", or "class" for the most probable class. The method's default is "response".
            That of the function ``pycito.predict`` is "link", as in cito.
        reduce
            "mean" or "median" over the members, or "none" to keep each.
        return_embeddings
            Give the last hidden layer instead; for a cnn, its flattened feature map. Units of different
            members do not correspond, so this is the first member's layer unless ``reduce="none"``.
        unseen
            "error", or "average" to give factor levels that the model has never met the average effect.
        layer
            With ``return_embeddings``, another hidden layer, counted from 0: an autoencoder's codes, say.

        Returns
        -------
        A DataFrame on the index of ``newdata`` with one column per output, and NaN for incomplete rows; a
        categorical Series for classes; with ``reduce="none"``, an array shaped (member, row, output).
        """
        check_choice("type", type, ("link", "response", "class"))
        check_choice("reduce", reduce, ("mean", "median", "none"))
        columns = self._columns(newdata, unseen)
        if check_flag("return_embeddings", return_embeddings):
            return predict_features(
                self._predictor, columns, reduce == "none", layer, self._fit.kind == "cnn"
            )
        if layer is not None:
            raise ArgumentError(
                "layer chooses the embeddings to return. Pass return_embeddings=True as well."
            )
        return predict_outputs(self._predictor, columns, type, reduce)

    def model_matrix(self, newdata: Any = None, unseen: str = "error") -> pd.DataFrame:
        """The network's inputs before scaling, under R's column names and without embedded columns.

        With ``unseen="average"``, the dummies of a new level hold the known levels' shares of the rows.
        """
        columns, encoder = self._columns(newdata, unseen), self._fit.encoder
        return pd.DataFrame(encoder.design(columns).x, columns.index, list(encoder.column_names), copy=True)

    def coef(self, member: int | None = None) -> dict[str, dict[str, np.ndarray]]:
        """Weights and loss parameters in the user's units, in the form that ``dnn(start=...)`` takes.

        With several members and none chosen, each array has a leading axis over the members in use.

        Returns
        -------
        ``{"net_parameters": {"l_1.weight": (out, in), "l_1.bias": (out,), ...}, "loss_parameters": {...}}``
        """
        predictor = self._predictor if member is None else self._member(member)
        net, scaling = predictor.net, predictor.scaling
        entries = basis_entries(scaling.basis) | channel_entries(net.towers)
        shared = {name: np.stack([array] * len(predictor)) for name, array in entries.items()}
        groups = {
            "net_parameters": net.named(scaling.to_user(net, predictor.weights.numpy())) | shared,
            "loss_parameters": {name: value.numpy() for name, value in predictor.parameters.items()},
        }
        which = slice(None) if member is None and len(self._fit.members) > 1 else 0
        return {
            key: {name: np.array(array[which]) for name, array in group.items()}
            for key, group in groups.items()
        }

    def embeddings(self, column: str, member: int = 0) -> pd.DataFrame:
        """One member's vectors for the levels of a column that the formula embeds with ``e()``."""
        net = self._fit.net
        embedded = [embedding.column for embedding in net.embeddings]
        if column not in embedded:
            known = (
                f"The embedded columns are {embedded}."
                if embedded
                else "Embed a factor with e() in the formula."
            )
            raise ArgumentError(
                f"The model has no embedding of {column!r}.{suggest(column, embedded)} {known}"
            )
        position = embedded.index(column)
        vectors = net.tables[position].of(self._member(member).weights[0].numpy())[:-1]
        levels = pd.Index(net.embeddings[position].levels, name=column)
        return pd.DataFrame(vectors.astype(float), levels, [f"dim_{k + 1}" for k in range(vectors.shape[1])])

    def analyze_training(self) -> Figure:
        """Training and validation loss by epoch, beside the baseline, and below them the metrics."""
        return history_figure(self._fit)

    def continue_training(
        self,
        epochs: int = 32,
        data: Any = None,
        changed_params: Mapping[str, Any] | None = None,
        init_optimizer: bool = False,
        *,
        X: Any = None,
        Y: Any = None,
        dataList: Any = None,
        unseen: str = "error",
        **changes: Any,
    ) -> Self:
        """Train on from the last weights, and return a new model. This one is left as it is.

        Parameters
        ----------
        epochs
            How many to add.
        data, X, Y, dataList
            New rows to train on instead of the earlier ones. Levels and scaling stay as first learnt.
        unseen
            "error", or "average" to train on rows with new levels too. Those levels get no effect of their
            own: they have the average effect, as in ``predict``.
        changed_params, **changes
            New values for ``optimizer``, ``lr``, ``lr_scheduler``, ``batchsize``, ``shuffle``, ``lambda_``,
            ``alpha``, ``dropout``, ``drop_last``, ``early_stopping``, ``burnin``, ``baseloss``,
            ``validation_every``, ``validation_batchsize``, ``device``, ``verbose``, ``plot`` and
            ``bootstrap_parallel``; with new rows, also for ``validation``, ``weights``, ``class_weights`` and
            ``bootstrap_blocking_variable``. ``callbacks``, ``hooks`` and ``checkpoint`` hold for one call.
            A cnn takes ``data_augmentation`` in place of ``dropout``, and an mmn ``fusion_dropout`` too.
        init_optimizer
            Restart the optimiser's state and the schedule, as cito always does.
        """
        if not isinstance(changed_params, Mapping | None):
            raise ArgumentTypeError(
                f"changed_params must be a dict such as {{'lr': 0.001}}, not {changed_params!r}."
            )
        changes = {"epochs": check_count("epochs", epochs), **(changed_params or {}), **changes}
        if "lambda" in changes:
            changes["lambda_"] = changes.pop("lambda")
        tables = [table for table in (data, X, dataList) if table is not None]
        if len(tables) > 1 or (Y is not None and not tables):
            raise ArgumentError("Give the new rows either as data, or as X and Y, or as dataList.")
        check_choice("unseen", unseen, ("error", "average"))
        with Rescue(self) as rescue:
            new_rows = None
            if tables:
                new_rows = (
                    self._fit.encoder.read(tables[0], unseen=unseen, response=True, Y=Y),
                    self._fit.encoder.lookup_frame(tables[0], Y),
                )
            control = Control.from_arguments({name: changes.pop(name, None) for name in CONTROL_ARGUMENTS})
            job = continue_fit(self._fit, changes, new_rows, check_flag("init_optimizer", init_optimizer))
            with claim_for_new_run(control.checkpoint):
                rescue.model = finish(job, control, type(self), self._chosen_epoch)
        return rescue.model
