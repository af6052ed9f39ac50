"""The model itself: its predictions, weights and history, more training, and saving."""

import inspect
import os
import textwrap
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self, TypeVar

import numpy as np
import pandas as pd
import torch

from pycito.checks import check_choice, check_count, check_flag, check_path, check_seed, suggest
from pycito.control.checkpoints import claim_for_new_run
from pycito.control.options import Control
from pycito.control.rescue import Rescue
from pycito.control.running import finish
from pycito.errors import ArgumentError, ArgumentTypeError, TrainingError, warn
from pycito.explain.estimability.estimable import Estimability
from pycito.explain.explainer import Explainer
from pycito.explain.population import explainer_of
from pycito.families import Joint
from pycito.fitting.continuation import CHANGEABLE, continue_fit
from pycito.fitting.fit import Fit
from pycito.fitting.options import NetworkOptions
from pycito.fitting.plain_arguments import as_lists
from pycito.fitting.start import basis_entries
from pycito.fitting.terms import channel_entries
from pycito.formula import Columns
from pycito.formula.new_data import UNSEEN
from pycito.models.far_rows import OUTSIDE, report_far_values
from pycito.models.inference import Inference
from pycito.models.predictions import predict_features, predict_outputs
from pycito.nets.export import as_module
from pycito.nets.predictor import Predictor
from pycito.report.advice import advice, with_advice
from pycito.report.front import ParetoFront
from pycito.report.history import checks_table, history_table, hooks_table
from pycito.report.history_figure import history_figure
from pycito.report.overview import html_overview, overview
from pycito.report.statuses import statuses
from pycito.storage.model_file import save_model
from pycito.storage.pickles import from_pickle, to_pickle
from pycito.threads import with_own_threads
from pycito.training.dataset import Dataset
from pycito.training.member import DIVERGED

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

Cached = TypeVar("Cached")


class MissingAttributeError(ArgumentError, AttributeError):
    """An attribute that this model lacks. It is an AttributeError too, so that `hasattr` works."""


class Model:
    """A stack of trained networks, the members. A single fit is a stack of one."""

    def __init__(self, fit: Fit, use_model_epoch: str | None = None) -> None:
        self._fit = fit
        self._chosen_epoch = use_model_epoch
        self._cache: dict[Any, Any] = {}  # of all that depends on the weights in use

    def __repr__(self) -> str:
        return overview(type(self).__name__, self._fit, self._uses_best)

    def _repr_html_(self) -> str:
        return html_overview(type(self).__name__, self._fit, self._uses_best)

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

    def _cached(self, key: Any, make: Callable[[], Cached]) -> Cached:
        if key not in self._cache:
            self._cache[key] = make()
        return self._cache[key]

    @property
    def _predictor(self) -> Predictor:
        return self._cached("predictor", lambda: self._fit.predictor(self._uses_best))

    @property
    def _explainer(self) -> Explainer:
        return self._cached("explainer", lambda: explainer_of(self._fit, self._predictor))

    @property
    def _estimability(self) -> Estimability:
        return self._cached("estimability", lambda: Estimability(self._fit, self._explainer))

    @property
    def _inference(self) -> Inference:
        return self._cached("inference", lambda: Inference(self._fit, self._explainer, self._uses_best))

    def _columns(self, data: Any, unseen: str = "warn") -> Columns:
        """The inputs of new rows, or else of those that the model was fitted to."""
        check_choice("unseen", unseen, UNSEEN)
        if data is None:
            sample = self._fit.dataset.sample
            return sample.columns if sample.counts is None else sample.columns.take(sample.originals)
        self._check_ranges(columns := self._fit.encoder.read(data, unseen=unseen))
        return columns

    def _predictor_for(self, new: Columns | None, outside: str) -> Predictor:
        """The one that treats numbers outside the training range as asked. It reports those of `new` rows."""
        predictor, scaling = self._predictor, self._fit.scaling
        if check_choice("outside", outside, OUTSIDE) == "extend":
            return replace(predictor, scaling=replace(scaling, extents=scaling.extents.extended()))
        if new is not None:
            report_far_values(predictor, new, outside == "error")
        return predictor

    def _dataset(self, data: Any, Y: Any = None, weights: Any = None, unseen: str = "warn") -> Dataset:
        """New rows with their response."""
        fit = self._fit
        dataset = Dataset.of_new_rows(fit.encoder, fit.family, fit.options.rows, data, Y, weights, unseen)
        self._check_ranges(dataset.sample.columns)
        return dataset

    def _check_ranges(self, columns: Columns) -> None:
        sources = [columns.arrays[name] for name in self._fit.encoder.arrays]
        for tower, _ in self._fit.net.on_arrays:
            tower.check_range(sources[tower.array])

    def _seed(self, seed: Any) -> int:
        """By default the fit's, so that repeated calls agree."""
        return self._fit.options.seed if seed is None else check_seed(seed)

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
        prefix = self._fit.options.network.prefix
        table = self._fit.tuning.rename(columns={name: prefix + name for name in NetworkOptions.declared()})
        if "models" in table:
            table["models"] = [[type(self)(fit) for fit in fits] for fits in table["models"]]
        return table

    @property
    def models(self) -> list[Self]:
        """Each member as a model of its own."""
        fit = self._fit
        return [type(self)(replace(fit, members=[member]), self._chosen_epoch) for member in fit.members]

    @property
    def pareto_front(self) -> ParetoFront:
        """The best trade-offs between the objectives, with ``to_frame()``, ``plot()`` and ``[entry]``."""
        if not isinstance(self._fit.family, Joint):
            raise MissingAttributeError(
                f"A Pareto front needs several objectives, and this model has the one loss "
                f"{self._fit.family.name!r}. Fit with loss=objectives({{...}})."
            )
        return ParetoFront(self._fit, type(self))

    @property
    def settings(self) -> dict[str, Any]:
        """The fit's arguments and seed, for JSON or YAML: ``dnn(data=df, **settings)`` repeats the fit.

        Functions and modules of yours stay in it as they are. After ``continue_training``, these are still
        the settings of the first fit.

        Examples
        --------
        >>> import plotly.data, pycito
        >>> tips = plotly.data.tips()
        >>> model = pycito.dnn("tip ~ .", tips, epochs=2, verbose=False)
        >>> pycito.dnn(data=tips, **model.settings).predict().equals(model.predict())
        True
        """
        if not self._fit.call:
            raise MissingAttributeError(
                "This model has no record of its arguments, as it is a candidate of a tuned fit. "
                "print(model) shows what was used."
            )
        withheld: list[str] = []
        settings = as_lists(self._fit.call, withheld)
        if withheld:
            warn(f"The settings lack {' and '.join(withheld)}, given as data. Add that to repeat the fit.")
        return settings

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

    @with_own_threads
    def predict(
        self,
        newdata: Any = None,
        type: str = "response",
        reduce: str = "mean",
        return_embeddings: bool = False,
        unseen: str = "warn",
        layer: int | None = None,
        outside: str = "warn",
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
            Levels that the model has never met get the average effect: with a warning for "warn", and without
            one for "average". "error" refuses them.
        layer
            With ``return_embeddings``, another hidden layer, counted from 0: an autoencoder's codes, say.
        outside
            For numbers far outside the training range. "warn" names them, and a network under the recipe
            levels off there. "extend" extrapolates in silence, and "error" refuses them.

        Returns
        -------
        A DataFrame on the index of ``newdata`` with one column per output, and NaN for incomplete rows; a
        categorical Series for classes; with ``reduce="none"``, an array shaped (member, row, output).
        """
        check_choice("type", type, ("link", "response", "class"))
        check_choice("reduce", reduce, ("mean", "median", "none"))
        columns = self._columns(newdata, unseen)
        predictor = self._predictor_for(None if newdata is None else columns, outside)
        if check_flag("return_embeddings", return_embeddings):
            flattened = self._fit.kind == "cnn"
            return predict_features(predictor, columns, reduce == "none", layer, flattened)
        if layer is not None:
            raise ArgumentError(
                "layer chooses the embeddings to return. Pass return_embeddings=True as well."
            )
        return predict_outputs(predictor, columns, type, reduce)

    def model_matrix(self, newdata: Any = None, unseen: str = "warn") -> pd.DataFrame:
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
            how = "Embed a factor with e() in the formula."
            fix = f"The embedded columns are {embedded}." if embedded else how
            raise ArgumentError(f"The model has no embedding of {column!r}.{suggest(column, embedded)} {fix}")
        position = embedded.index(column)
        vectors = net.tables[position].of(self._member(member).weights[0].numpy())[:-1]
        levels = pd.Index(net.embeddings[position].levels, name=column)
        return pd.DataFrame(vectors.astype(float), levels, [f"dim_{k + 1}" for k in range(vectors.shape[1])])

    def analyze_training(self) -> "Figure":
        """Training and validation loss by epoch, beside the baseline, and below them the metrics.

        If the fit ended above its baseline, was still improving or overfitted, a note says what to try.
        """
        return with_advice(history_figure(self._fit), advice(self._fit, self._uses_best))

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
            New values for ``dropout`` and for
            {changeable}.
            With new rows, also for ``validation``, ``weights``, ``class_weights`` and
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
        check_choice("unseen", unseen, UNSEEN)
        with Rescue(self) as rescue:
            encoder, new_rows = self._fit.encoder, None
            if tables:
                columns = encoder.read(tables[0], unseen=unseen, response=True, Y=Y)
                new_rows = columns, encoder.lookup_frame(tables[0], Y)
            control = Control(**{name: changes.pop(name) for name in Control.pick(changes)})
            job = continue_fit(self._fit, changes, new_rows, check_flag("init_optimizer", init_optimizer))
            with claim_for_new_run(control.checkpoint):
                rescue.model = finish(job, control, type(self), self._chosen_epoch)
        return rescue.model

    continue_training.__doc__ = (inspect.getdoc(continue_training) or "").replace(
        "{changeable}", "\n    ".join(textwrap.wrap(", ".join(f"``{name}``" for name in CHANGEABLE), 100))
    )

    @with_own_threads
    def save(self, path: str | os.PathLike, keep_data: bool = False) -> None:
        """Write the model to one file, from which ``pycito.load`` reads it in this or any later release.

        The file holds no code. An earlier file at ``path`` is replaced only once the new one is whole.

        Parameters
        ----------
        path
            A file in an existing folder, by custom with the suffix ".pycito".
        keep_data
            Also write the rows that the model was fitted to, images included. Explanations, residuals and
            further training need them; without this, pass them to ``load``.

        Examples
        --------
        >>> import tempfile, plotly.data, pycito
        >>> tips = plotly.data.tips()
        >>> model = pycito.dnn("tip ~ .", tips, epochs=2, verbose=False)
        >>> with tempfile.TemporaryDirectory() as folder:
        ...     model.save(f"{folder}/tips.pycito")
        ...     pycito.load(f"{folder}/tips.pycito").predict(tips).equals(model.predict(tips))
        True
        """
        path = check_path("path", path).resolve()  # a link stays, and its target is replaced
        save_model(path, self._fit, self._chosen_epoch, check_flag("keep_data", keep_data))
