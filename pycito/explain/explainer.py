"""What is explained: the members in use, their variables, and what their spread means."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pycito.explain.variables import Covariate
from pycito.families import heads_of
from pycito.formula import Columns
from pycito.inference.uncertainty import Uncertainty
from pycito.memory import runs
from pycito.nets.predictor import Predictor

ByName = dict[str, np.ndarray]  # an array for each variable

_FAR_INPUT = 100  # in the units that the network sees


@dataclass(frozen=True, eq=False)
class Explainer:
    """A model as its explanations see it.

    Attributes
    ----------
    separated
        For each response, whether it is a class that the model tells apart almost surely.
    """

    predictor: Predictor
    covariates: dict[str, Covariate]
    uncertainty: Uncertainty
    seed: int
    separated: np.ndarray | bool = False

    @property
    def members(self) -> int:
        return len(self.predictor)

    @cached_property
    def precise(self) -> Explainer:
        """The same networks in float64, for derivatives and small differences."""
        return replace(self, predictor=replace(self.predictor, weights=self.predictor.weights.double()))

    def for_wide_steps(self, columns: Columns) -> Explainer:
        """The networks in the faster float32, unless a far row's rounding would drown even a wide step."""
        inputs = (self.predictor.inputs(design.x) for _, design in self.predictor.chunks(columns))
        is_cheap = self.predictor.weights.itemsize == 4 or self.predictor.net.is_linear
        if is_cheap or any((x.abs() > _FAR_INPUT).any() for x in inputs):
            return self
        return replace(self, predictor=replace(self.predictor, weights=self.predictor.weights.float()))

    def n_responses(self, scale: str) -> int:
        return len(self.predictor.names(scale))

    def separated_on(self, scale: str) -> np.ndarray:
        """For each output on `scale`, whether it is flat at the rows because its class is separated."""
        return np.full(self.n_responses(scale), self.separated if scale == "response" else False)

    @property
    def separated_links(self) -> np.ndarray:
        """The same classes, for each output on the link scale."""
        flags, separated = np.zeros(self.n_responses("link"), bool), self.separated_on("response")
        for head in heads_of(self.predictor.family):
            if separated[head.responses].any():
                flags[head.outputs] = separated[head.responses]
        return flags

    @cached_property
    def numbers(self) -> list[str]:
        """The variables with one effect under their own name: a slope, or the change between two values."""
        return [covariate.name for covariate in self.covariates.values() if not covariate.has_contrasts]

    def smooth(self, names: Iterable[str] | None = None) -> list[str]:
        """The variables that have a slope, among `names` or among all."""
        return [n for n in (self.covariates if names is None else names) if self.covariates[n].levels is None]

    def levels(self, names: Iterable[str] | None = None) -> ByName:
        """The levels of the others."""
        names = self.covariates if names is None else names
        return {name: levels for name in names if (levels := self.covariates[name].levels) is not None}


def row_runs(columns: Columns, step: int) -> Iterator[tuple[slice, Columns]]:
    for run in runs(len(columns), step):
        yield run, columns.take(run) if len(columns) > step else columns
