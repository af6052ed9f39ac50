"""What a model has learnt about each variable: its importance and its curves, and the summary."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pycito.checks import check_choice, check_count, check_flag
from pycito.errors import ArgumentError
from pycito.explain.curves.ale import Binning, accumulate, mean_prediction
from pycito.explain.curves.cito_ale import integrated
from pycito.explain.curves.curve import Curve, curve_table, rug
from pycito.explain.curves.pair_ale import accumulate_pair
from pycito.explain.curves.pdp import individual_curves, partial_dependence
from pycito.explain.debiased.bands import Bands, Numbers
from pycito.explain.importance import permutation as measures
from pycito.explain.importance import variances
from pycito.explain.importance.conditional import ConditionalShuffle, affordable_repeats
from pycito.explain.population import held_out, new_rows, training_rows, uncertainty_of
from pycito.explain.rows import Rows
from pycito.explain.selection import blocks_in, read_rows, read_variables
from pycito.inference.ranges import UNBOUNDED, Range, mean_range
from pycito.models.effects import SCALES, EffectMethods
from pycito.models.predictions import require_held_out
from pycito.report import notes
from pycito.report.results import Curves, Importance, Result
from pycito.report.summary import Summary
from pycito.report.units import units_of
from pycito.threads import with_own_threads

MOST_POINTS = 1000  # for K, resolution_ice and n_permute


class Explanations(EffectMethods):
    """The methods that explain a model. Each explains every member in use, and then pools them."""

    def _rows(self, data: Any, unseen: str) -> Rows:
        return read_rows(self._fit, self._predictor, data, unseen)[0]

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
            check_choice("importance", importance, notes.IMPORTANCE_TITLES)
        check_choice("type", type, SCALES)
        return self._summary(importance, type, n_permute)

    def _summary(self, importance: str | None, scale: str, n_permute: int) -> Summary:
        return Summary(self._fit, self._uses_best, **self._summary_tables(importance, scale, n_permute))

    def _summary_tables(self, importance: str | None, scale: str, n_permute: int) -> dict[str, Result]:
        importances = self.importance(importance, type=scale, n_permute=n_permute)
        return {"importance": importances, "effects": self.conditional_effects(type=scale)}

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
        unseen: str = "warn",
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
        unseen
            As in ``predict``.

        Returns
        -------
        A result with the columns ``variable, response, estimate, se, lower, upper, p_value``.
        """
        self._need_variables("importance")
        fit, scale = self._fit, check_choice("type", type, SCALES)
        if method is None:
            method = "conditional" if uncertainty_of(fit).df and held_out(fit, shared=False).any() else "ale"
        check_choice("method", method, notes.IMPORTANCE_TITLES)
        repeats = check_count("n_permute", n_permute, 1, MOST_POINTS)
        seed = self._seed(seed)
        if Y is not None and data is None:
            raise ArgumentError("Y is the response of the rows of data. Pass data as well.")
        explainer = self._explainer
        if method in ("ale", "ce"):
            table = self._variances(method == "ale", self._rows(data, unseen), scale)
            footnotes = (
                [notes.SEPARATED_CURVES] if method == "ale" and explainer.separated_on(scale).any() else []
            )
        else:
            table = self._shuffled(method == "conditional", data, Y, unseen, repeats, seed)
            footnotes = [notes.ONE_SIDED] if table["p_value"].notna().any() else []
        uncertainty = explainer.uncertainty
        footnotes.append(notes.uncertainty_note(uncertainty) if uncertainty.df else notes.IMPORTANCE_ERRORS)
        return Importance(notes.IMPORTANCE_TITLES[method], table, footnotes)

    def _variances(self, of_ale: bool, rows: Rows, scale: str) -> pd.DataFrame:
        fit, explainer = self._fit, self._explainer
        responses = explainer.predictor.names(scale)
        if of_ale:
            centers = draws = variances.by_ale(explainer, rows, scale, as_cito=not fit.options.automatic)
            return variances.variance_table(explainer, responses, centers, draws)
        by_secant = {name for secants in self._secants(scale) for name in secants}
        both = variances.by_effects(explainer, rows, scale, by_secant)
        if fit.family.name == "cross-entropy":
            responses, both = (fit.dataset.sample.response.label,), both.sum(-1, keepdims=True)
        return variances.variance_table(explainer, responses, *both)

    def _shuffled(
        self, conditional: bool, data: Any, Y: Any, unseen: str, repeats: int, seed: int
    ) -> pd.DataFrame:
        fit, explainer = self._fit, self._explainer
        if data is None:
            dataset, blocks, rows = fit.dataset, fit.dataset.sample.blocks, training_rows(fit)
        else:
            dataset = self._dataset(data, Y, unseen=unseen)
            blocks = blocks_in(fit, fit.encoder.lookup_frame(data, Y), dataset.sample.kept)
            rows = new_rows(fit, dataset.sample.columns, dataset.sample.weights, blocks)
        if not conditional:
            plain = measures.plain_shuffle(rows, repeats, seed)
            return measures.by_permutation(explainer, rows, dataset, plain, repeats)
        held = require_held_out(fit, "The conditional importance", shared=False) if rows.trained_on else None
        predictions = explainer.members * len(rows) if held is None else held.sum()
        repeats = affordable_repeats(explainer, predictions, repeats)
        shuffle = ConditionalShuffle(explainer, rows, blocks, repeats, seed)
        return measures.by_conditional_permutation(explainer, rows, dataset, shuffle, repeats, held)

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
        unseen: str = "warn",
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
            Follow the change from each observed value to the next and, unless ``center``, add the mean
            prediction. Otherwise add up the differences across bins; such curves are always centred.
        K, ALE_type
            The most bins, and whether they are "quantile" or "equidistant".
        unseen
            As in ``predict``.

        Returns
        -------
        A result with the columns ``variable, response, x, estimate, se, lower, upper``; a pair adds ``x2``.
        """
        self._need_variables("ale")
        scale = check_choice("type", type, SCALES)
        binned = not check_flag("analytical", analytical)
        lifted = not check_flag("center", center) and not binned
        bins = check_count("K", K, 1, MOST_POINTS)
        binning = Binning(bins, check_choice("ALE_type", ALE_type, ("quantile", "equidistant")))
        chosen = read_variables(variable, self._fit, pairs=True)
        explainer, rows = self._inference.members, self._rows(data, unseen)
        singles = [names[0] for names in chosen if len(names) == 1]
        height = mean_prediction(explainer, rows, scale) if lifted and singles else None
        found = accumulate(explainer.precise, rows, singles, scale, binning if binned else None, height)
        if analytical and not self._fit.options.automatic:
            found = integrated(explainer, rows, found, scale, height)
        curves = [
            found[names[0]] if len(names) == 1 else accumulate_pair(explainer, rows, names, scale, binning)
            for names in chosen
        ]
        separated = explainer.separated_on(scale) & bool(singles)
        title = "Partial dependence in place of ALE" if separated.all() else "Accumulated local effects"
        are_chances = separated & (lifted and len(singles) == len(chosen))
        bounds = Range(np.where(are_chances, 0, -np.inf), np.where(are_chances, 1, np.inf))
        footnotes, limits = [notes.SEPARATED_CURVES] if separated.any() else [], mean_range(self._fit.family)
        heights = [curve.draws for curve in found.values()] if lifted and scale == "response" else []
        if any(((draws < limits.low) | (draws > limits.high)).any() for draws in heights):
            footnotes.append(notes.OUT_OF_RANGE)
        band = partial(Bands.of_ale, lifted=lifted, bounds=bounds)
        return self._curves(title, scale, curves, rows, footnotes, bounds, band)

    @with_own_threads
    def pdp(
        self,
        variable: Any = None,
        data: Any = None,
        type: str = "response",
        ice: bool = False,
        resolution_ice: int = 20,
        unseen: str = "warn",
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
        unseen
            As in ``predict``.

        Returns
        -------
        A result with the columns ``variable, response, x, estimate, se, lower, upper``.
        """
        self._need_variables("pdp")
        scale, ice = check_choice("type", type, SCALES), check_flag("ice", ice)
        resolution = check_count("resolution_ice", resolution_ice, 1, MOST_POINTS)
        names = [name for (name,) in read_variables(variable, self._fit, pairs=False)]
        explainer, rows = self._inference.members, self._rows(data, unseen)
        individual = individual_curves(explainer, rows, names, scale, resolution) if ice else None
        curves = partial_dependence(explainer, rows, names, scale)
        bounds = mean_range(self._fit.family) if scale == "response" else UNBOUNDED
        band = partial(Bands.of_pdp, bounds=bounds)
        return self._curves("Partial dependence", scale, curves, rows, [], bounds, band, individual)

    def _curves(
        self,
        title: str,
        scale: str,
        curves: list[Curve],
        rows: Rows,
        footnotes: list[str],
        bounds: Range,
        band: Callable[[Bands, Curve], Numbers],
        ice: pd.DataFrame | None = None,
    ) -> Curves:
        explainer, debiased = self._inference.members, self._inference.debiased
        numbers = [name for curve in curves for name in explainer.smooth(list(curve.x))]
        rugs = {name: rug(explainer, rows, name) for name in numbers}
        pairs = {":".join(curve.x): curve.tiles for curve in curves if curve.tiles}
        bands = debiased and debiased.responses(scale).any() and Bands(debiased, rows, scale)
        has_errors = explainer.uncertainty.df or bands
        uncertain = partial(self._estimability.uncertain_points, scale) if has_errors else None
        are_means = uncertain and scale == "response" and np.isfinite(bounds.low).any()
        widened = self._estimability.bounds.widened if are_means else None

        def debiased_band(curve: Curve) -> Numbers:
            is_covered = debiased and len(curve.x) == 1 and debiased.covers(*curve.x)
            return band(bands, curve) if bands and is_covered else {}

        table = curve_table(explainer, curves, scale, uncertain, bounds, widened, debiased_band)
        if uncertain and any(uncertain(name, x).any() for curve in curves for name, x in curve.x.items()):
            footnotes.append(notes.NO_BAND)
        has_bands = bands and len(pairs) < len(curves)
        footnotes.append(notes.DEBIASED_BANDS if has_bands else notes.uncertainty_note(explainer.uncertainty))
        units = units_of(self._fit.family, scale)
        return Curves(f"{title} on the {scale} scale", table, footnotes, rugs, pairs, units, ice)
