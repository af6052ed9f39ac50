"""What a model has learnt about each variable: its effect, its importance and its curves."""

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pycito.checks import check_choice, check_count, check_flag, check_number
from pycito.errors import ArgumentError
from pycito.explain import comparisons
from pycito.explain.coefficients import coefficient_table
from pycito.explain.curves.ale import Binning, accumulate, mean_prediction
from pycito.explain.curves.cito_ale import integrated
from pycito.explain.curves.curve import Curve, curve_table, rug
from pycito.explain.curves.pair_ale import accumulate_pair
from pycito.explain.curves.pdp import individual_curves, partial_dependence
from pycito.explain.debiased.bands import Bands, Numbers
from pycito.explain.effects.query import EffectQuery
from pycito.explain.effects.secants import Secant, needed_secants
from pycito.explain.effects.slopes import finite_steps
from pycito.explain.importance import permutation as measures
from pycito.explain.importance import variances
from pycito.explain.importance.conditional import ConditionalShuffle, affordable_repeats
from pycito.explain.population import held_out, new_rows, training_rows, uncertainty_of
from pycito.explain.rows import Rows
from pycito.explain.selection import blocks_in, read_groups, read_rows, read_variables
from pycito.inference.ranges import UNBOUNDED, Range, mean_range
from pycito.inference.uncertainty import estimate_table
from pycito.models.base import Model
from pycito.models.predictions import require_held_out
from pycito.report import notes
from pycito.report.results import Comparisons, Curves, Effects, Importance, Result
from pycito.report.summary import Summary
from pycito.report.tables import shorten
from pycito.report.units import units_of
from pycito.threads import with_own_threads

SCALES = ("response", "link")
MOST_POINTS = 1000  # for K, resolution_ice and n_permute
_TINY_STEP = 1e-4  # standard deviations; stands for a derivative beside a contrast


class Explanations(Model):
    """The methods that explain a model. Each explains every member in use, and then pools them."""

    @property
    def _has_only_arrays(self) -> bool:
        return bool(self._fit.encoder.arrays) and not self._fit.encoder.variables

    def _need_variables(self, method: str) -> None:
        if self._has_only_arrays:
            raise ArgumentError(
                f"{method}() describes the variables of a table, and this model has only array inputs. "
                "See gradient_maps() for what matters within a sample."
            )

    def _secants(self, scale: str) -> list[dict[str, Secant]]:
        fit, explainer = self._fit, self._explainer
        return self._cached(("secants", scale), lambda: needed_secants(explainer, training_rows(fit), scale))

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
    def conditional_effects(
        self,
        data: Any = None,
        interactions: bool = False,
        type: str = "response",
        method: str = "analytical",
        epsilon: float = 0.1,
        by: Any = None,
        unseen: str = "error",
        debias: bool = True,
    ) -> Effects:
        """The change of the prediction per unit of each variable, or from a factor's reference to each level.

        A number with two values gets the change from the lower to the higher. An effect that the data cannot
        give is NaN, and a note under the table says why.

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
            A column name, a list of names, or one label per row: average within each group.
        unseen
            As in ``predict``.
        debias
            Under the recipe, estimate the population's effects without the networks' shrinkage, and with
            standard errors. False averages what the networks do, and takes errors from a bootstrap.

        Returns
        -------
        A result with the columns ``variable, response, estimate, se, lower, upper, p_value``, after that of
        the groups. Its ``values`` are what the networks do in each row.
        """
        self._need_variables("conditional_effects")
        scale, interactions = check_choice("type", type, SCALES), check_flag("interactions", interactions)
        finite = check_choice("method", method, ("analytical", "finite")) == "finite"
        epsilon = check_number("epsilon", epsilon, 0, ends="(]")
        key = ("effects", scale, interactions, finite and epsilon, check_flag("debias", debias))
        is_plain = data is None and by is None
        if is_plain and key in self._cache:
            return self._cache[key]
        fit, explainer, estimability = self._fit, self._inference.members, self._estimability
        rows, groups = self._grouped_rows(data, by, unseen)
        step = epsilon if finite else _TINY_STEP
        steps = finite_steps(rows.columns, fit.dataset.sample.columns, explainer.numbers, step)
        secants, debiased = (
            [] if finite else self._secants(scale),
            self._inference.debiased if debias else None,
        )
        query = EffectQuery(explainer, rows, scale, interactions, steps, finite, secants)
        table, is_debiased = query.averages(estimability, debiased, groups)
        owners = [name for name, covariate in explainer.covariates.items() for _ in covariate.effect_labels]
        left = dict.fromkeys(name for name, flag in zip(owners, is_debiased, strict=False) if not flag)
        footnotes = [*notes.estimability_notes(explainer, estimability, scale), *notes.secant_notes(secants)]
        footnotes += notes.effect_notes(explainer, len(rows))
        footnotes += notes.method_notes(explainer, debiased, list(explainer.covariates), list(left))
        footnotes += notes.group_notes(table) if groups is not None and is_debiased.all() else []
        result = Effects(f"Average effects on the {scale} scale", table, footnotes, query)
        if is_plain and fit.options.ce:
            self._cache[key] = result
        return result

    def _grouped_rows(self, data: Any, by: Any, unseen: str) -> tuple[Rows, pd.DataFrame | None]:
        rows, kept = read_rows(self._fit, self._predictor, data, unseen)
        return (rows, None) if by is None else read_groups(by, self._fit, data, rows, kept)

    @with_own_threads
    def comparisons(
        self,
        variable: Any,
        values: Any = None,
        scale: str = "difference",
        by: Any = None,
        pairwise: bool = False,
        data: Any = None,
        unseen: str = "error",
    ) -> Comparisons:
        """The average prediction with a variable set to one value in all rows, against that with another.

        For a probability these are risk differences, risk ratios and marginal odds ratios.

        Parameters
        ----------
        variable
            The name of a predictor.
        values
            The pair ``(from, to)``. By default each level against the reference, or for a number with two
            values the higher against the lower.
        scale
            "difference", "ratio" or "odds_ratio".
        by
            A column name, a list of names, or one label per row: compare within each group.
        pairwise
            Give a row for each pair of groups instead: the later minus the earlier, or their ratio.
        data, unseen
            The rows to average over, as in ``conditional_effects``.

        Returns
        -------
        A result with the columns ``variable, response, estimate, se, lower, upper, p_value``, after those of
        the groups. A ratio is tested against 1.

        Examples
        --------
        >>> import plotly.data, pycito
        >>> model = pycito.dnn("tip ~ total_bill + smoker + time", plotly.data.tips(), seed=1, verbose=False)
        >>> model.comparisons("smoker", scale="ratio", by="time").to_frame()[["time", "variable"]]
             time     variable
        0  Dinner  smoker[Yes]
        1   Lunch  smoker[Yes]
        """
        self._need_variables("comparisons")
        check_choice("scale", scale, comparisons.SCALES)
        if check_flag("pairwise", pairwise) and by is None:
            raise ArgumentError("pairwise=True compares groups. Name them with by=.")
        if variable is None or pd.api.types.is_list_like(variable):
            raise ArgumentError(f"variable must be the name of one predictor, not {variable!r}.")
        ((name,),), inference = read_variables(variable, self._fit, pairs=False), self._inference
        explainer, estimability = inference.members, self._estimability
        points, labels = comparisons.read_values(explainer.covariates[name], values)
        rows, groups = self._grouped_rows(data, by, unseen)
        groups = comparisons.pair_labels(groups, scale) if pairwise and groups is not None else groups
        means, is_debiased = inference.means_at(rows, name, points)
        unseen_errors = estimability.bounds.unseen_at(name, points)[:, None]
        numbers = comparisons.compared(means, scale, pairwise, unseen_errors)
        is_open = estimability.open_contrasts(name, points)[:, None, None]
        numbers = {column: np.where(is_open, np.nan, x) for column, x in numbers.items()}
        table = estimate_table(labels, self._fit.family.response_names, numbers, groups)
        footnotes = notes.estimability_notes(explainer, estimability, "response") if is_open.any() else []
        footnotes += notes.method_notes(explainer, inference.debiased, [name], [] if is_debiased else [name])
        footnotes += notes.group_notes(table) if groups is not None and is_debiased else []
        start = shorten(
            explainer.covariates[name].show(points[:1])[0] if values is None else next(iter(values))
        )
        kind = scale.replace("_", " ").capitalize()
        title = f"{kind}s of average predictions against {shorten(name)} = {start}"
        return Comparisons(title, table, footnotes, scale)

    @with_own_threads
    def coefficients(self) -> Result:
        """The coefficients of a model with ``hidden=None``, on the link scale and in your units.

        Their standard errors are the classical ones, and cluster-robust with blocks. With a penalty, an
        embedding, a custom loss or a named optimiser they come from a bootstrap, if there is one.

        Returns
        -------
        A result with the columns ``variable, response, estimate, se, lower, upper, p_value``. The variables
        are the design's columns under R's names.

        Examples
        --------
        >>> import plotly.data, pycito
        >>> model = pycito.dnn("tip ~ total_bill + smoker", plotly.data.tips(), hidden=None, verbose=False)
        >>> model.coefficients().to_frame()[["variable", "estimate", "se"]].round(4)
              variable  estimate      se
        0  (Intercept)    0.9632  0.1644
        1   total_bill    0.1057  0.0074
        2    smokerYes   -0.1489  0.1352
        """
        if not self._fit.net.is_linear:
            raise ArgumentError(
                "coefficients() is for a model without hidden layers: fit with hidden=None. A network has "
                "conditional_effects() for its effects, and coef() for its weights."
            )
        explainer = self._inference.classical or self._explainer
        table = coefficient_table(explainer, self._estimability)
        footnotes = [notes.OPEN_COEFFICIENTS] if table["estimate"].isna().any() else []
        if table["response"].nunique() < self._fit.net.n_outputs:
            footnotes.append(notes.AGAINST_FIRST_CLASS)
        return Result("Coefficients", table, [*footnotes, notes.uncertainty_note(explainer.uncertainty)])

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
        unseen: str = "error",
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
        unseen: str = "error",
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
        unseen: str = "error",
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
