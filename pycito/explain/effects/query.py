"""Conditional effects: slopes of numbers, contrasts of levels, and mixed derivatives of pairs."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from pycito.errors import ArgumentError
from pycito.explain.effects.secants import Secant, contrasts_of_two_values, with_secants
from pycito.explain.effects.slopes import Runs, exact_slopes, finite_slopes, pairs_of
from pycito.explain.estimability.estimable import ByVariable, Estimability
from pycito.explain.explainer import Explainer
from pycito.explain.grids import grid_means, grid_rows
from pycito.explain.rows import PopulationMeans, Rows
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
    secants: Sequence[Mapping[str, Secant]]

    def __post_init__(self) -> None:
        if self.interactions and len(self._numbers) > MOST_INTERACTING:
            raise ArgumentError(
                f"interactions=True takes at most {MOST_INTERACTING} numeric variables, and this model has "
                f"{len(self._numbers):,}. Look at single pairs with ale('a:b')."
            )
        groups, effects = self.rows.n_groups, len(self.labels) * len(self._responses)
        if groups > 1 and groups * effects * self.explainer.members > MOST_GROUPED:
            raise ArgumentError(
                f"by forms {groups:,} groups, too many for {effects:,} effects in each. "
                "Use fewer groups, or pass the rows of one group at a time as data."
            )

    @cached_property
    def _numbers(self) -> list[str]:
        return self.explainer.numbers

    @property
    def _levels(self) -> dict[str, np.ndarray]:
        return self.explainer.levels([name for name in self.explainer.inputs if name not in self._numbers])

    @property
    def _responses(self) -> tuple[str, ...]:
        return self.explainer.predictor.names(self.scale)

    @cached_property
    def labels(self) -> list[str]:
        labels = [label for each in self.explainer.inputs.values() for label in each.effect_labels]
        return labels + [":".join(pair) for pair in pairs_of(self._numbers, self.interactions)]

    def _by_label(self, by_variable: ByVariable, of_pairs: np.ufunc) -> np.ndarray:
        """Shaped (label, response). A pair's value is that of its two variables, joined by `of_pairs`."""
        pairs = [
            of_pairs(by_variable[a], by_variable[b]) for a, b in pairs_of(self._numbers, self.interactions)
        ]
        return np.concatenate([np.zeros((0, len(self._responses)), bool), *by_variable.values(), *pairs])

    @property
    def _n_slopes(self) -> int:
        return len(self._numbers) + len(pairs_of(self._numbers, self.interactions))

    def _slopes(self) -> Runs:
        arguments = self.explainer, self.rows.columns, self._numbers, self.scale, self.interactions
        slopes = finite_slopes(*arguments, self.steps) if self.finite else exact_slopes(*arguments)
        contrasts = contrasts_of_two_values(self.explainer)
        for secants in [own for own in self.secants if own] or [{}]:
            slopes = with_secants(slopes, *arguments, {**contrasts, **secants}, self.steps)
        return slopes

    def _arrange(self, slopes: np.ndarray, at_levels: Mapping[str, np.ndarray]) -> np.ndarray:
        """In the order of `labels`. The third axis from the end runs over slopes, levels or effects."""
        parts, position = [], {name: j for j, name in enumerate(self._numbers)}
        for name, each in self.explainer.inputs.items():
            if name in position:
                parts.append(slopes.take([position[name]], -3))
            else:
                contrasts = at_levels[name] - at_levels[name].take([each.reference], -3)
                parts.append(np.delete(contrasts, each.reference, -3))
        return np.concatenate([*parts, slopes[..., len(position) :, :, :]], -3)

    def averages(
        self,
        estimability: Estimability,
        corrections: np.ndarray | None = None,
        untested: Collection[str] = (),
    ) -> pd.DataFrame:
        """One group of rows after another. `corrections` is (member, slope or contrast, response).

        The effects of the variables `untested` get no p-value.
        """
        explainer = self.explainer
        if corrections is not None:  # pairs have none
            corrections = np.pad(corrections, [(0, 0), (0, len(self.labels) - corrections.shape[1]), (0, 0)])
        slopes = PopulationMeans(self.rows, explainer.members, self._n_slopes, len(self._responses))
        for run, values in self._slopes():
            slopes.add(run, values)
        centers, draws = self._arrange(
            slopes.result(), grid_means(explainer, self.rows, self._levels, self.scale)
        )
        missing = estimability.missing(self.scale)
        estimates = np.where(self._by_label(missing, np.logical_or)[:, None], np.nan, centers.mean(0))
        draws = np.where(
            self._by_label(estimability.without_interval(self.scale), np.logical_or)[:, None], np.nan, draws
        )
        errors = estimability.further_errors(self.scale) if explainer.uncertainty.df else None
        further_se = 0.0 if errors is None else self._by_label(errors, np.minimum)
        tables = [
            explainer.uncertainty.table(
                self.labels,
                self._responses,
                draws[:, :, k],
                estimates[:, k],
                "two-sided",
                corrections,
                further_se,
            )
            for k in range(self.rows.n_groups)
        ]
        table = pd.concat(tables, ignore_index=True)
        no_test = self._by_label(
            {name: np.full(own.shape, name in untested) for name, own in missing.items()}, np.logical_or
        )
        return table.assign(p_value=table["p_value"].mask(np.resize(no_test.T, len(table))))

    @with_own_threads
    def by_row(self) -> pd.DataFrame:
        """Averaged over the members. With several responses, those are the first level of the columns."""
        columns, responses = self.rows.columns, self._responses
        if len(columns) * len(self.labels) * len(responses) > MOST_ROW_EFFECTS:
            raise ArgumentError(
                f"{len(self.labels) * len(responses):,} effects in each of {len(columns):,} rows are more "
                f"than {MOST_ROW_EFFECTS:,} values. Pass fewer rows as data."
            )
        slopes = np.empty((self._n_slopes, len(columns), len(responses)))
        for run, values in self._slopes():
            slopes[:, run] = values.mean(0)
        effects = self._arrange(slopes, grid_rows(self.explainer, columns, self._levels, self.scale))
        names = pd.MultiIndex.from_product([responses, self.labels], names=["response", "variable"])
        flat = effects.transpose(1, 2, 0).reshape(len(columns), len(names))
        return pd.DataFrame(flat, columns.index, names if len(responses) > 1 else names.droplevel(0))
