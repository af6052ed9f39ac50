"""What a model has learnt, with its uncertainty."""

from __future__ import annotations

from collections.abc import Callable
from inspect import signature
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from pycito.checks import check_choice, check_count, check_flag, check_names, check_number, check_seed
from pycito.errors import ArgumentError
from pycito.explain import importance as measures
from pycito.explain.ale import Binning, accumulate, accumulate_pair, mean_prediction
from pycito.explain.bias import effect_bias
from pycito.explain.conditional import ConditionalShuffle, affordable_repeats
from pycito.explain.curves import Curve, curve_table, rug
from pycito.explain.effects import EffectQuery
from pycito.explain.intervals import confidence_intervals, prediction_intervals, response_range
from pycito.explain.parameters import parameter_table
from pycito.explain.pdp import individual_curves, partial_dependence
from pycito.explain.population import held_out, new_rows, subject_of, training_rows, uncertainty_of
from pycito.explain.rows import Rows
from pycito.explain.saturation import is_saturated
from pycito.explain.selection import blocks_in, read_groups, read_rows, read_variables
from pycito.explain.slopes import finite_steps
from pycito.explain.subject import Subject
from pycito.models.diagnostics import Diagnostics
from pycito.report.network_figure import network_figure
from pycito.report.notes import IMPORTANCE_TITLES, ONE_SIDED, SATURATED, effect_notes, uncertainty_note
from pycito.report.residual_figures import residuals_figure
from pycito.report.results import Curves, Effects, Importance, Result
from pycito.report.summary import Summary
from pycito.report.tuning_figure import tuning_figure
from pycito.threads import with_own_threads

if TYPE_CHECKING:
    from plotly.graph_objects import Figure

_SCALES = ("response", "link")
MOST_POINTS = 1000  # for K, resolution_ice and n_permute


class Explanations(Diagnostics):
    """Each explanation is computed for every member in use, and then pooled."""

    @property
    def _subject(self) -> Subject:
        if "subject" not in self._cache:
            self._cache["subject"] = subject_of(self._fit, self._predictor)
        return self._cache["subject"]

    def summary(self, importance: str | None = None, type: str = "response", n_permute: int = 10) -> Summary:
        """Each variable's importance and average effect, under a header that describes the fit.

        Parameters
        ----------
        importance
            A method of ``importance``. By default "ale", or "conditional" after a bootstrap.
        type
            The scale: "response" or "link".
        n_permute
            How often the importances that shuffle do so.

        Returns
        -------
        An object that prints both tables, and has them as the DataFrames ``importance`` and ``effects``.
        That of an mmn also has ``inputs``, from ``input_importance``. That of a cnn lists its layers instead.
        """
        if importance is not None:
            check_choice("importance", importance, IMPORTANCE_TITLES)
        check_choice("type", type, _SCALES)
        return self._summary(importance, type, n_permute)

    def _summary(self, importance: str | None, scale: str, n_permute: int) -> Summary:
        return Summary(self._fit, self._uses_best, **self._summarised(importance, scale, n_permute))

    def _summarised(self, importance: str | None, scale: str, n_permute: int) -> dict[str, Result]:
        return {
            "importance": self.importance(importance, type=scale, n_permute=n_permute),
            "effects": self.conditional_effects(type=scale),
        }

    @property
    def _has_only_arrays(self) -> bool:
        return bool(self._fit.encoder.arrays) and not self._fit.encoder.variables

    def _need_variables(self, method: str) -> None:
        if self._has_only_arrays:
            raise ArgumentError(
                f"{method}() describes the variables of a table, and this model has only array inputs. "
                "See gradient_maps() for what matters within a sample."
            )

    @with_own_threads
    def conditional_effects(
        self,
        data: Any = None,
        interactions: bool = False,
        type: str = "response",
        method: str = "analytical",
        epsilon: float = 0.1,
        by: Any = None,
    ) -> Effects:
        """The change of the prediction per unit of each variable, or from a factor's reference to each level.

        Parameters
        ----------
        data
            The rows to average over. By default those that the model was fitted to.
        interactions
            Add the mixed second derivative of each pair of numeric variables, as "a:b".
        type
            The scale: "response" or "link".
        method, epsilon
            "analytical" differentiates. "finite" takes steps of ``epsilon`` standard deviations, and so also
            sees the interactions of a piecewise linear network.
        by
            A column name or one label per row: average within each group.

        Returns
        -------
        A result with the columns ``variable, response, estimate, se, lower, upper, p_value``, after that of
        the groups. Its ``values`` are each row's effects.
        """
        self._need_variables("conditional_effects")
        scale, interactions = check_choice("type", type, _SCALES), check_flag("interactions", interactions)
        finite = check_choice("method", method, ("analytical", "finite")) == "finite"
        epsilon = check_number("epsilon", epsilon, 0, ends="(]")
        key = ("effects", scale, interactions, finite and epsilon) if data is None and by is None else None
        if key in self._cache:
            return self._cache[key]
        fit, subject = self._fit, self._subject
        rows, kept = read_rows(fit, subject.predictor, data)
        if by is not None:
            rows, name, labels = read_groups(by, fit, data, rows, kept)
        smooth = subject.smooth(list(subject.inputs))
        steps = finite_steps(rows.columns, fit.task.sample.columns, smooth, epsilon) if finite else None
        query = EffectQuery(subject, rows, scale, interactions, steps)
        checks_bias = subject.uncertainty.df and fit.net.linear_path and fit.members[0].history
        corrections, determined = (
            effect_bias(subject, training_rows(fit), fit.task, scale) if checks_bias else (None, [])
        )
        table = query.averages(corrections)
        if by is not None:
            table.insert(0, "group" if name in table else name, labels.repeat(len(table) // len(labels)))
        notes = [*self._slope_notes(smooth, rows, scale), *effect_notes(subject, len(rows), determined)]
        result = Effects(f"Average effects on the {scale} scale", table, notes, query)
        if key and fit.options.keeps_effects:
            self._cache[key] = result
        return result

    @with_own_threads
    def importance(
        self,
        method: str | None = None,
        data: Any = None,
        type: str = "response",
        n_permute: int = 10,
        seed: int | None = None,
        *,
        Y: Any = None,
    ) -> Importance:
        """How much each variable matters to the model.

        Parameters
        ----------
        method
            "ale" is the variance of the variable's ALE curve. "ce" is its mean squared effect times its
            variance. "permutation" is the relative rise of the loss when it is shuffled. "conditional" is the
            rise of the loss on held-out rows when only the part that the other variables do not predict is
            shuffled; it alone has a p-value. By default "ale", or "conditional" after a bootstrap.
        data, Y
            Other rows, with their response for the methods that shuffle. "conditional" needs unseen ones.
        type
            The scale of "ale" and "ce": "response" or "link".
        n_permute, seed
            How often to shuffle, and the seed for it: by default the fit's, so that repeated calls agree.

        Returns
        -------
        A result with the columns ``variable, response, estimate, se, lower, upper, p_value``.
        """
        self._need_variables("importance")
        fit, scale = self._fit, check_choice("type", type, _SCALES)
        if method is None:
            method = "conditional" if uncertainty_of(fit).df and held_out(fit, shared=False).any() else "ale"
        check_choice("method", method, IMPORTANCE_TITLES)
        repeats = check_count("n_permute", n_permute, 1, MOST_POINTS)
        seed = fit.options.seed if seed is None else check_seed(seed)
        if Y is not None and data is None:
            raise ArgumentError("Y is the response of the rows of data. Pass data as well.")
        subject = self._subject
        if method in ("ale", "ce"):
            rows = self._rows(data)
            table = (
                measures.by_ale(subject, rows, scale)
                if method == "ale"
                else measures.by_effects(subject, rows, scale, fit.task.sample.response.label)
            )
            notes = self._slope_notes(list(subject.inputs), rows, scale)
        else:
            table = self._shuffled(method == "conditional", data, Y, repeats, seed)
            notes = [ONE_SIDED] * bool(table["p_value"].notna().any())
        return Importance(IMPORTANCE_TITLES[method], table, [*notes, uncertainty_note(subject.uncertainty)])

    def _slope_notes(self, names: list[str], rows: Rows, scale: str) -> list[str]:
        subject = self._subject
        return [SATURATED] if subject.smooth(names) and is_saturated(subject, rows, scale) else []

    def _rows(self, data: Any) -> Rows:
        return read_rows(self._fit, self._predictor, data)[0]

    def _shuffled(self, conditional: bool, data: Any, Y: Any, repeats: int, seed: int) -> pd.DataFrame:
        fit, subject = self._fit, self._subject
        if data is None:
            task, blocks, rows = fit.task, fit.task.sample.blocks, training_rows(fit)
        else:
            task = self._task(data, Y)
            blocks = blocks_in(fit, fit.encoder.lookup_frame(data, Y), task.sample.kept)
            rows = new_rows(fit, task.sample.columns, task.sample.weights, blocks)
        if not conditional:
            return measures.by_permutation(
                subject, rows, task, measures.plain_shuffle(rows, repeats, seed), repeats
            )
        unseen = self._held_out("The conditional importance", shared=False) if rows.trained_on else None
        repeats = affordable_repeats(
            subject, subject.members * len(rows) if unseen is None else unseen.sum(), repeats
        )
        shuffle = ConditionalShuffle(subject, rows, blocks, repeats, seed)
        return measures.by_conditional_permutation(subject, rows, task, shuffle, repeats, unseen)

    def _held_out(self, purpose: str, shared: bool) -> np.ndarray:
        unseen = held_out(self._fit, shared)
        if not unseen.any():
            raise ArgumentError(
                f"{purpose} needs rows that a member was not trained on, and this fit has none. "
                "Fit with bootstrap=30, or with validation=0.2."
            )
        return unseen

    @with_own_threads
    def ale(
        self,
        variable: Any = None,
        data: Any = None,
        type: str = "response",
        analytical: bool = True,
        center: bool = False,
        K: int = 10,
        ALE_type: str = "quantile",
    ) -> Curves:
        """Accumulated local effects: response curves that stay valid when variables are correlated.

        Parameters
        ----------
        variable
            A name or a list of names; by default all. ``"a:b"`` or ``("a", "b")`` gives what a pair does
            beyond its two curves, always from bins and centred.
        data
            The rows to use. By default those that the model was fitted to.
        type
            The scale: "response" or "link".
        analytical, center
            Integrate the derivative and, unless ``center``, add the mean prediction. Otherwise add up the
            differences across bins; such curves are always centred.
        K, ALE_type
            The most bins, and whether they are "quantile" or "equidistant".

        Returns
        -------
        A result with the columns ``variable, response, x, estimate, se, lower, upper``; a pair adds ``x2``.
        """
        self._need_variables("ale")
        scale, analytical = check_choice("type", type, _SCALES), check_flag("analytical", analytical)
        lifted = not check_flag("center", center) and analytical
        binning = Binning(
            check_count("K", K, 1, MOST_POINTS),
            check_choice("ALE_type", ALE_type, ("quantile", "equidistant")),
        )
        chosen, subject, rows = (
            read_variables(variable, self._fit, pairs=True),
            self._subject,
            self._rows(data),
        )
        singles = [names[0] for names in chosen if len(names) == 1]
        found = accumulate(subject, rows, singles, scale, None if analytical else binning)
        height = mean_prediction(subject, rows, scale) if lifted and singles else 0
        curves = [
            Curve(found[names[0]].x, found[names[0]].draws + height)
            if len(names) == 1
            else accumulate_pair(subject, rows, names, scale, binning)
            for names in chosen
        ]
        table, notes = curve_table(subject, curves, scale), self._slope_notes(singles, rows, scale)
        return self._curves(f"Accumulated local effects on the {scale} scale", curves, table, rows, notes)

    @with_own_threads
    def pdp(
        self,
        variable: Any = None,
        data: Any = None,
        type: str = "response",
        ice: bool = False,
        resolution_ice: int = 20,
    ) -> Curves:
        """Partial dependence: the mean prediction with a variable set to one value in all rows.

        Parameters
        ----------
        variable
            A name or a list of names; by default all.
        data
            The rows to use. By default those that the model was fitted to. Of more than 10,000, a sample.
        type
            The scale: "response" or "link".
        ice, resolution_ice
            Also keep each row's own curve, in that many steps, as the result's ``ice``.

        Returns
        -------
        A result with the columns ``variable, response, x, estimate, se, lower, upper``.
        """
        self._need_variables("pdp")
        scale, ice = check_choice("type", type, _SCALES), check_flag("ice", ice)
        resolution = check_count("resolution_ice", resolution_ice, 1, MOST_POINTS)
        names = [name for (name,) in read_variables(variable, self._fit, pairs=False)]
        subject, rows = self._subject, self._rows(data)
        individual = individual_curves(subject, rows, names, scale, resolution) if ice else None
        curves = partial_dependence(subject, rows, names, scale)
        table = curve_table(subject, curves, scale)
        if scale == "response":
            low, high = response_range(self._fit.family)
            table["lower"], table["upper"] = table["lower"].clip(low, high), table["upper"].clip(low, high)
        return self._curves(f"Partial dependence on the {scale} scale", curves, table, rows, [], individual)

    def _curves(
        self,
        title: str,
        curves: list[Curve],
        table: pd.DataFrame,
        rows: Rows,
        notes: list[str],
        ice: pd.DataFrame | None = None,
    ) -> Curves:
        subject = self._subject
        rugs = {name: rug(subject, rows, name) for curve in curves for name in subject.smooth(list(curve.x))}
        pairs = {":".join(curve.x): tuple(curve.x) for curve in curves if len(curve.x) > 1}
        return Curves(title, table, [*notes, uncertainty_note(subject.uncertainty)], rugs, pairs, ice)

    @with_own_threads
    def predict_interval(
        self, newdata: Any = None, kind: str = "confidence", level: float = 0.95, unseen: str = "error"
    ) -> pd.DataFrame:
        """Predictions on the response scale, with intervals.

        Parameters
        ----------
        newdata, unseen
            As in ``predict``. Prediction intervals for counts of successes also need the response's columns,
            for each row's number of trials.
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
            return confidence_intervals(self._predictor, uncertainty, columns, level)
        if family.classes is not None and len(family.response_names) > 1 and not family.needs_trials:
            raise ArgumentError(
                "kind='prediction' needs a response on a scale, and this one is a class. Use "
                "predict(type='response') for the chance of each class, or kind='confidence'."
            )
        task, trials = fit.task.validation or fit.task, None
        calibrating = (
            self._held_out("A prediction interval", shared=True)
            if task is fit.task
            else np.ones((len(self._predictor), len(task.y)), bool)
        )
        if family.needs_trials:
            counted = columns if newdata is None else fit.encoder.read(newdata, unseen=unseen, response=True)
            response = fit.encoder.response(counted)
            trials = None if response is None else family.encode(response)
        return prediction_intervals(self._predictor, uncertainty, task, calibrating, columns, trials, level)

    @property
    def loss_parameters(self) -> Result:
        """The loss's own parameters, such as ``sigma`` or ``theta``: the members' medians, as a result."""
        uncertainty = uncertainty_of(self._fit)
        return Result(
            "Loss parameters", parameter_table(self._predictor, uncertainty), [uncertainty_note(uncertainty)]
        )

    def plot(self, plot_type: str | None = None, **arguments: Any) -> Figure:
        """A plotly figure, which is not shown until you or the notebook do so.

        Parameters
        ----------
        plot_type
            "ALE", "PDP", "effects" or "importance"; "residuals" for quantile residuals and their Q-Q plot;
            "arch" for the network; "tuning" for the candidates of a tuned fit. By default "ALE", or "arch"
            for a model without a table.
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
            "arch": lambda: network_figure(self._predictor),
            "tuning": lambda: tuning_figure(self._fit),
        }
        explain = explanations.get(check_choice("plot_type", plot_type, [*explanations, *figures]))
        check_names(f"plot({plot_type!r})", arguments, signature(explain).parameters if explain else ())
        return explain(**arguments).plot() if explain else figures[plot_type]()

    def _residuals_figure(self) -> Figure:
        try:
            residuals = self.residuals("quantile")
        except ArgumentError:  # the loss has no distribution
            residuals = self.residuals("response")
        predicted = self.predict(type="response").to_numpy()
        if predicted.shape != residuals.shape:  # one residual for all classes
            predicted = predicted.max(1, keepdims=True)
        return residuals_figure(residuals, predicted)
