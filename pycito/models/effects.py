"""The estimates that a paper reports: average effects, comparisons and coefficients."""

from typing import Any

import numpy as np
import pandas as pd

from pycito.checks import check_choice, check_flag, check_number
from pycito.errors import ArgumentError
from pycito.explain import comparisons
from pycito.explain.coefficients import coefficient_table
from pycito.explain.effects.query import EffectQuery
from pycito.explain.effects.secants import Secant, needed_secants
from pycito.explain.effects.slopes import finite_steps
from pycito.explain.population import training_rows
from pycito.explain.rows import Rows
from pycito.explain.selection import read_groups, read_rows, read_variables
from pycito.inference.uncertainty import estimate_table
from pycito.models.base import Model
from pycito.report import notes
from pycito.report.results import Comparisons, Effects, Result
from pycito.report.tables import shorten
from pycito.threads import with_own_threads

SCALES = ("response", "link")
_TINY_STEP = 1e-4  # standard deviations; stands for a derivative beside a contrast


class EffectMethods(Model):
    """The methods that estimate how the response changes with a variable."""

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

    @with_own_threads
    def conditional_effects(
        self,
        data: Any = None,
        interactions: bool = False,
        type: str = "response",
        method: str = "analytical",
        epsilon: float = 0.1,
        by: Any = None,
        unseen: str = "warn",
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
        unseen: str = "warn",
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
