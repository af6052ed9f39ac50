"""Each variable's effect and importance, and their summary."""

from __future__ import annotations

from typing import Any

import pandas as pd

from pycito.checks import check_choice, check_count, check_flag, check_number, check_seed
from pycito.errors import ArgumentError
from pycito.explain.components import predicted_by_arrays
from pycito.explain.effects.bias import effect_bias
from pycito.explain.effects.query import EffectQuery
from pycito.explain.effects.slopes import finite_steps
from pycito.explain.importance import permutation as measures
from pycito.explain.importance import variances
from pycito.explain.importance.conditional import ConditionalShuffle, affordable_repeats
from pycito.explain.population import held_out, new_rows, training_rows, uncertainty_of
from pycito.explain.rows import Rows
from pycito.explain.selection import blocks_in, read_groups, read_rows
from pycito.models.explaining import MOST_POINTS, SCALES, Explaining
from pycito.report.notes import (
    IMPORTANCE_TITLES,
    ONE_SIDED,
    SEPARATED_CURVES,
    effect_notes,
    estimability_notes,
    secant_notes,
    uncertainty_note,
)
from pycito.report.results import Effects, Importance, Result
from pycito.report.summary import Summary
from pycito.threads import with_own_threads

_TINY_STEP = 1e-4  # standard deviations; stands for a derivative beside a contrast


class Explanations(Explaining):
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
        check_choice("type", type, SCALES)
        return self._summary(importance, type, n_permute)

    def _summary(self, importance: str | None, scale: str, n_permute: int) -> Summary:
        return Summary(self._fit, self._uses_best, **self._summarised(importance, scale, n_permute))

    def _summarised(self, importance: str | None, scale: str, n_permute: int) -> dict[str, Result]:
        return {
            "importance": self.importance(importance, type=scale, n_permute=n_permute),
            "effects": self.conditional_effects(type=scale),
        }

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
            A column name or one label per row: average within each group.
        unseen
            As in ``predict``.

        Returns
        -------
        A result with the columns ``variable, response, estimate, se, lower, upper, p_value``, after that of
        the groups. Its ``values`` are each row's effects.
        """
        self._need_variables("conditional_effects")
        scale, interactions = check_choice("type", type, SCALES), check_flag("interactions", interactions)
        finite = check_choice("method", method, ("analytical", "finite")) == "finite"
        epsilon = check_number("epsilon", epsilon, 0, ends="(]")
        key = ("effects", scale, interactions, finite and epsilon) if data is None and by is None else None
        if key in self._cache:
            return self._cache[key]
        fit, explainer = self._fit, self._explainer
        rows, kept = read_rows(fit, explainer.predictor, data, unseen)
        if by is not None:
            rows, name, labels = read_groups(by, fit, data, rows, kept)
        step = epsilon if finite else _TINY_STEP
        steps = finite_steps(rows.columns, fit.dataset.sample.columns, explainer.numbers, step)
        secants = [] if finite else self._secants(scale)
        query = EffectQuery(explainer, rows, scale, interactions, steps, finite, secants)
        checks_bias = explainer.uncertainty.df and fit.net.linear_path and fit.members[0].history
        corrections, determined = (
            effect_bias(explainer, training_rows(fit), fit.dataset, scale) if checks_bias else (None, [])
        )
        untested = (
            predicted_by_arrays(explainer, fit.dataset.sample.columns) if explainer.uncertainty.df else []
        )
        table = query.averages(self._estimability, corrections, untested)
        if by is not None:
            table.insert(0, "group" if name in table else name, labels.repeat(len(table) // len(labels)))
        notes = [
            *estimability_notes(explainer, self._estimability, scale),
            *secant_notes(secants),
            *effect_notes(
                explainer,
                len(rows),
                [n for n in determined if not self._estimability.aliased[n].all()],
                untested,
            ),
        ]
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
        check_choice("method", method, IMPORTANCE_TITLES)
        repeats = check_count("n_permute", n_permute, 1, MOST_POINTS)
        seed = fit.options.seed if seed is None else check_seed(seed)
        if Y is not None and data is None:
            raise ArgumentError("Y is the response of the rows of data. Pass data as well.")
        explainer = self._explainer
        if method in ("ale", "ce"):
            table = self._variances(method == "ale", self._rows(data, unseen), scale)
            notes = [SEPARATED_CURVES] * bool(method == "ale" and explainer.separated_on(scale).any())
        else:
            table = self._shuffled(method == "conditional", data, Y, unseen, repeats, seed)
            notes = [ONE_SIDED] * bool(table["p_value"].notna().any())
        return Importance(IMPORTANCE_TITLES[method], table, [*notes, uncertainty_note(explainer.uncertainty)])

    def _variances(self, of_ale: bool, rows: Rows, scale: str) -> pd.DataFrame:
        fit, explainer = self._fit, self._explainer
        responses = explainer.predictor.names(scale)
        if of_ale:
            centers = draws = variances.by_ale(explainer, rows, scale, as_cito=not fit.options.automatic)
            return variances.variance_table(explainer, responses, centers, draws)
        both = variances.by_effects(
            explainer, rows, scale, {name for own in self._secants(scale) for name in own}
        )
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
            return measures.by_permutation(
                explainer, rows, dataset, measures.plain_shuffle(rows, repeats, seed), repeats
            )
        held = self._held_out("The conditional importance", shared=False) if rows.trained_on else None
        repeats = affordable_repeats(
            explainer, explainer.members * len(rows) if held is None else held.sum(), repeats
        )
        shuffle = ConditionalShuffle(explainer, rows, blocks, repeats, seed)
        return measures.by_conditional_permutation(explainer, rows, dataset, shuffle, repeats, held)
