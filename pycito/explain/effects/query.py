"""Conditional effects: slopes of numbers, contrasts of levels, and mixed derivatives of pairs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial, reduce

import numpy as np
import pandas as pd

from pycito.errors import ArgumentError
from pycito.explain.debiased.averages import Stencil
from pycito.explain.debiased.estimator import Debiased
from pycito.explain.effects.secants import Secants, contrasts_of_two_values, difference, stencil
from pycito.explain.effects.slopes import Runs, exact_slopes, finite_slopes, neighbours, pairs_of
from pycito.explain.estimability.estimable import ByVariable, Estimability
from pycito.explain.explainer import Explainer
from pycito.explain.grids import grid_means, grid_rows
from pycito.explain.perturbed_rows import PerturbedRows
from pycito.explain.rows import PopulationMeans, Rows
from pycito.formula import Columns
from pycito.inference.estimates import interval, p_value
from pycito.inference.uncertainty import estimate_table
from pycito.threads import with_own_threads

MOST_INTERACTING = 200
MOST_GROUPED = 2 * 10**7  # effects over all groups and members
MOST_ROW_EFFECTS = 2 * 10**8


@dataclass(frozen=True, eq=False)
class EffectQuery:
    """The effects of all variables on some rows.

    Attributes
    ----------
    steps
        Each number's step for finite differences.
    finite
        Whether to take those, and not derivatives.
    secants
        What replaces some derivatives. Where several apply, the last does.
    """

    explainer: Explainer
    rows: Rows
    scale: str
    interactions: bool
    steps: Mapping[str, float]
    finite: bool
    secants: Sequence[Secants]

    def __post_init__(self) -> None:
        if self.interactions and len(self.explainer.numbers) > MOST_INTERACTING:
            raise ArgumentError(
                f"interactions=True takes at most {MOST_INTERACTING} numeric variables, and this model has "
                f"{len(self.explainer.numbers):,}. Look at single pairs with ale('a:b')."
            )
        groups, effects = self.rows.n_groups, len(self.labels) * len(self._responses)
        if groups > 1 and groups * effects * self.explainer.members > MOST_GROUPED:
            raise ArgumentError(
                f"by forms {groups:,} groups, too many for {effects:,} effects in each. "
                "Use fewer groups, or pass the rows of one group at a time as data."
            )

    @cached_property
    def _levels(self) -> dict[str, np.ndarray]:
        return {
            n: v for n, v in self.explainer.levels().items() if self.explainer.covariates[n].has_contrasts
        }

    @cached_property
    def _pairs(self) -> list[tuple[str, str]]:
        return pairs_of(self.explainer.numbers, self.interactions)

    @property
    def _responses(self) -> tuple[str, ...]:
        return self.explainer.predictor.names(self.scale)

    @cached_property
    def labels(self) -> list[str]:
        labels = [
            label for covariate in self.explainer.covariates.values() for label in covariate.effect_labels
        ]
        return labels + [":".join(pair) for pair in self._pairs]

    def _by_label(self, by_variable: ByVariable, of_pairs: np.ufunc = np.logical_or) -> np.ndarray:
        """Shaped (label, response). A pair's value is that of its two variables, joined by `of_pairs`."""
        pairs = [of_pairs(by_variable[a], by_variable[b]) for a, b in self._pairs]
        return np.concatenate([np.zeros((0, len(self._responses)), bool), *by_variable.values(), *pairs])

    @cached_property
    def _derivatives(self) -> list[tuple[str, ...]]:
        """The variables of each slope, and then of each mixed derivative."""
        return [*((name,) for name in self.explainer.numbers), *self._pairs]

    def _slopes(self) -> Runs:
        explainer, columns = self.explainer, self.rows.columns
        if self.finite:
            slopes = finite_slopes(explainer, columns, self.steps, self.scale, self.interactions)
        else:
            slopes = exact_slopes(explainer, columns, explainer.numbers, self.scale, self.interactions)
        for secants in [secants for secants in self.secants if secants] or [{}]:
            slopes = self._with_secants(slopes, {**contrasts_of_two_values(explainer), **secants})
        return slopes

    def _with_secants(self, slopes: Runs, secants: Secants) -> Runs:
        """`slopes`, with each effect replaced that involves a secant."""
        replaced = {j: effect for j, effect in enumerate(self._derivatives) if secants.keys() & effect}
        kept = max((len(secant.points) for secant in secants.values()), default=1) ** (1 + self.interactions)
        for run, values in slopes:
            parts = PerturbedRows.in_runs(self.explainer.precise, self.rows.columns.take(run), kept=kept)
            for perturbed in parts if replaced else ():
                for j, effect in replaced.items():
                    change = difference(perturbed, effect, self.scale, secants, self.steps)
                    applies = reduce(np.logical_or, [secants[n].responses for n in effect if n in secants])
                    np.copyto(values[:, j, perturbed.run], change, where=applies & ~np.isnan(change))
            yield run, values

    def _arrange(self, slopes: np.ndarray, at_levels: Mapping[str, np.ndarray]) -> np.ndarray:
        """In the order of `labels`. The third axis from the end runs over slopes, levels or effects."""
        parts, position = [], {name: j for j, name in enumerate(self.explainer.numbers)}
        for name, covariate in self.explainer.covariates.items():
            if name in position:
                parts.append(slopes.take([position[name]], -3))
            else:
                contrasts = at_levels[name] - at_levels[name].take([covariate.reference], -3)
                parts.append(np.delete(contrasts, covariate.reference, -3))
        return np.concatenate([*parts, slopes[..., len(position) :, :, :]], -3)

    def averages(
        self, estimability: Estimability, debiased: Debiased | None, groups: pd.DataFrame | None
    ) -> tuple[pd.DataFrame, np.ndarray]:
        """The table, and for each effect whether it is debiased for all responses."""
        shape = (len(self.labels), self.rows.n_groups, len(self._responses))
        estimates, se, df = np.full((3, *shape), np.nan)
        if debiased:
            self._debias(debiased, estimates, se, df)
        is_left, uncertainty = np.isnan(df), self.explainer.uncertainty
        if is_left.any():
            centers, draws = self._of_members()
            found = uncertainty.interval(draws, centers.mean(0))
            estimates, se = (
                np.where(is_left, found["estimate"], estimates),
                np.where(is_left, found["se"], se),
            )
            df = np.where(is_left, uncertainty.df or np.nan, df)
        if self.scale == "response" and not np.isnan(se).all():
            se = np.hypot(se, self._by_label(estimability.bounds.unseen_errors(), np.minimum)[:, None])
        estimates = np.where(self._by_label(estimability.missing(self.scale))[:, None], np.nan, estimates)
        se = np.where(self._by_label(estimability.without_interval(self.scale))[:, None], np.nan, se)
        widened = se * np.where(is_left, uncertainty.widening, 1)
        numbers = interval(estimates, widened, df) | {"se": se, "p_value": p_value(estimates, widened, df)}
        return estimate_table(self.labels, self._responses, numbers, groups), ~is_left.any((1, 2))

    def _of_members(self) -> np.ndarray:
        """Shaped as the result of `PopulationMeans`."""
        slopes = PopulationMeans(
            self.rows, self.explainer.members, len(self._derivatives), len(self._responses)
        )
        for run, values in self._slopes():
            slopes.add(run, values)
        return self._arrange(slopes.result(), grid_means(self.explainer, self.rows, self._levels, self.scale))

    def _debias(self, debiased: Debiased, values: np.ndarray, se: np.ndarray, df: np.ndarray) -> None:
        """Fill in what the working models give. `df` stays NaN for the rest."""
        evaluation, covariates, start = debiased.evaluation(self.rows), self.explainer.covariates, 0
        for effect in [*((name,) for name in covariates), *self._pairs]:
            covariate = covariates[effect[0]]
            at = slice(start, start := start + len(covariate.effect_labels))
            if not all(map(debiased.covers, effect)):
                continue
            for variants, responses in self._stencils(evaluation.rows.columns, effect):
                found = debiased.means(evaluation, variants, self.scale)
                if variants.weights is None:
                    found = found.mapped(partial(_against, covariate.reference))
                is_known = responses & debiased.responses(self.scale)
                for whole, part in ((values, found.values), (se, found.se), (df, found.df)):
                    np.copyto(whole[at], part, where=is_known)

    def _stencils(
        self, columns: Columns, effect: tuple[str, ...]
    ) -> Iterator[tuple[Stencil, np.ndarray | bool]]:
        """How an effect is taken, and for which responses. Of several for one response, the last counts."""
        explainer, name = self.explainer, effect[0]
        if name in self._levels:
            yield Stencil({name: self._levels[name][:, None]}), True
            return
        contrasts = contrasts_of_two_values(explainer)
        plain, *separated = self.secants or [{}]
        if self.finite and effect == (name,) and name not in contrasts:
            below, x, above = neighbours(explainer, columns, name, self.steps[name])
            points = np.where(above > x, [x, above], [below, x])
            with np.errstate(divide="ignore"):
                yield (
                    Stencil({name: points}, np.array([[-1], [1]]) / np.diff(points, axis=0), is_slope=True),
                    True,
                )
        else:
            yield (
                Stencil(
                    *stencil(explainer, columns, effect, {**contrasts, **plain}, self.steps), is_slope=True
                ),
                True,
            )
        for secants in separated:
            if applying := [secants[n].responses for n in effect if n in secants]:
                yield (
                    Stencil(
                        *stencil(explainer, columns, effect, {**contrasts, **secants}, self.steps),
                        is_slope=True,
                    ),
                    applying[0],
                )

    @with_own_threads
    def by_row(self) -> pd.DataFrame:
        """Averaged over the members. With several responses, those are the first level of the columns."""
        columns, responses = self.rows.columns, self._responses
        if len(columns) * len(self.labels) * len(responses) > MOST_ROW_EFFECTS:
            raise ArgumentError(
                f"{len(self.labels) * len(responses):,} effects in each of {len(columns):,} rows are more "
                f"than {MOST_ROW_EFFECTS:,} values. Pass fewer rows as data."
            )
        slopes = np.empty((len(self._derivatives), len(columns), len(responses)))
        for run, values in self._slopes():
            slopes[:, run] = values.mean(0)
        effects = self._arrange(slopes, grid_rows(self.explainer, columns, self._levels, self.scale))
        names = pd.MultiIndex.from_product([responses, self.labels], names=["response", "variable"])
        flat = effects.transpose(1, 2, 0).reshape(len(columns), len(names))
        return pd.DataFrame(flat, columns.index, names if len(responses) > 1 else names.droplevel(0))


def _against(reference: int, at_levels: np.ndarray) -> np.ndarray:
    return np.delete(at_levels - at_levels[reference], reference, 0)
