"""Conditional effects: slopes of numbers, contrasts of levels, and mixed derivatives of pairs."""

from __future__ import annotations

from collections.abc import Collection, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

from pycito.errors import ArgumentError
from pycito.explain.grids import grid_means, grid_rows
from pycito.explain.rows import PopulationMeans, Rows
from pycito.explain.slopes import Runs, exact_slopes, finite_slopes, pairs_of
from pycito.explain.subject import Subject
from pycito.threads import with_own_threads

MOST_INTERACTING = 200
MOST_GROUPED = 2 * 10**7  # effects over all groups and members
MOST_ROW_EFFECTS = 2 * 10**8


@dataclass(frozen=True, eq=False)
class EffectQuery:
    """`steps` gives each numeric variable's step for finite differences; None asks for derivatives."""

    subject: Subject
    rows: Rows
    scale: str
    interactions: bool = False
    steps: Mapping[str, float] | None = None

    def __post_init__(self) -> None:
        if self.interactions and len(self._smooth) > MOST_INTERACTING:
            raise ArgumentError(
                f"interactions=True takes at most {MOST_INTERACTING} numeric variables, and this model has "
                f"{len(self._smooth):,}. Look at single pairs with ale('a:b')."
            )
        groups, effects = self.rows.n_groups, len(self.labels) * len(self._responses)
        if groups > 1 and groups * effects * self.subject.members > MOST_GROUPED:
            raise ArgumentError(
                f"by forms {groups:,} groups, too many for {effects:,} effects in each. "
                "Use fewer groups, or pass the rows of one group at a time as data."
            )

    @cached_property
    def _smooth(self) -> list[str]:
        return self.subject.smooth(list(self.subject.inputs))

    @property
    def _levels(self) -> dict[str, np.ndarray]:
        return self.subject.levels(list(self.subject.inputs))

    @property
    def _responses(self) -> tuple[str, ...]:
        return self.subject.predictor.names(self.scale)

    @cached_property
    def labels(self) -> list[str]:
        labels = []
        for name, each in self.subject.inputs.items():
            contrasts = [f"{name}[{label}]" for k, label in enumerate(each.labels) if k != each.reference]
            labels += [name] if each.levels is None else contrasts
        return labels + [":".join(pair) for pair in pairs_of(self._smooth, self.interactions)]

    def _involves(self, names: Collection[str]) -> list[bool]:
        """For each of `labels`, whether it is an effect of one of these variables."""
        singles = [
            name in names
            for name, each in self.subject.inputs.items()
            for _ in range(1 if each.levels is None else len(each.labels) - 1)
        ]
        return singles + [a in names or b in names for a, b in pairs_of(self._smooth, self.interactions)]

    @property
    def _n_slopes(self) -> int:
        return len(self._smooth) + len(pairs_of(self._smooth, self.interactions))

    def _slopes(self) -> Runs:
        arguments = self.subject, self.rows.columns, self._smooth, self.scale, self.interactions
        return exact_slopes(*arguments) if self.steps is None else finite_slopes(*arguments, self.steps)

    def _arrange(self, slopes: np.ndarray, at_levels: Mapping[str, np.ndarray]) -> np.ndarray:
        """In the order of `labels`. The third axis from the end runs over slopes, levels or effects."""
        parts, position = [], {name: j for j, name in enumerate(self._smooth)}
        for name, each in self.subject.inputs.items():
            if name in position:
                parts.append(slopes.take([position[name]], -3))
            else:
                contrasts = at_levels[name] - at_levels[name].take([each.reference], -3)
                parts.append(np.delete(contrasts, each.reference, -3))
        return np.concatenate([*parts, slopes[..., len(position) :, :, :]], -3)

    def averages(self, corrections: np.ndarray | None = None, untested: Collection[str] = ()) -> pd.DataFrame:
        """One group of rows after another. `corrections` is (member, slope or contrast, response).

        The effects of the variables `untested` get no p-value.
        """
        subject = self.subject
        if corrections is not None:  # pairs have none
            corrections = np.pad(corrections, [(0, 0), (0, len(self.labels) - corrections.shape[1]), (0, 0)])
        slopes = PopulationMeans(self.rows, subject.members, self._n_slopes, len(self._responses))
        for run, values in self._slopes():
            slopes.add(run, values)
        centers, draws = self._arrange(
            slopes.result(), grid_means(subject, self.rows, self._levels, self.scale)
        )
        estimates = centers.mean(0)
        tables = [
            subject.uncertainty.table(
                self.labels, self._responses, draws[:, :, k], estimates[:, k], "two-sided", corrections
            )
            for k in range(self.rows.n_groups)
        ]
        table = pd.concat(tables, ignore_index=True)
        return table.assign(
            p_value=table["p_value"].mask(np.resize(self._involves(untested), len(table)).astype(bool))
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
        slopes = np.empty((self._n_slopes, len(columns), len(responses)))
        for run, values in self._slopes():
            slopes[:, run] = values.mean(0)
        effects = self._arrange(slopes, grid_rows(self.subject, columns, self._levels, self.scale))
        names = pd.MultiIndex.from_product([responses, self.labels], names=["response", "variable"])
        flat = effects.transpose(1, 2, 0).reshape(len(columns), len(names))
        return pd.DataFrame(flat, columns.index, names if len(responses) > 1 else names.droplevel(0))
