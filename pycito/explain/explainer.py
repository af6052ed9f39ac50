"""What is explained: the members in use, their variables, and what their spread means."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pycito.explain.variables import Input
from pycito.families import heads_of
from pycito.formula import Columns
from pycito.inference.uncertainty import Uncertainty
from pycito.memory import runs
from pycito.nets.predictor import Predictor


@dataclass(frozen=True, eq=False)
class Explainer:
    """A model as its explanations see it.

    Attributes
    ----------
    separated
        For each response, whether it is a class that the model tells apart almost surely.
    """

    predictor: Predictor
    inputs: dict[str, Input]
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

    def first(self, members: int) -> Explainer:
        return replace(self, predictor=self.predictor.select(slice(members)))

    def separated_on(self, scale: str) -> np.ndarray:
        """For each output on `scale`, whether it is flat at the rows because its class is separated."""
        return np.full(len(self.predictor.names(scale)), self.separated if scale == "response" else False)

    @property
    def separated_links(self) -> np.ndarray:
        """The same classes, for each output on the link scale."""
        flags, separated = np.zeros(len(self.predictor.names("link")), bool), self.separated_on("response")
        for head in heads_of(self.predictor.family):
            if separated[head.responses].any():
                flags[head.outputs] = separated[head.responses]
        return flags

    @cached_property
    def numbers(self) -> list[str]:
        """The variables with one effect under their own name: a slope, or the change between two values."""
        return [name for name, each in self.inputs.items() if each.levels is None or each.has_two_values]

    def smooth(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if self.inputs[name].levels is None]

    def levels(self, names: Sequence[str]) -> dict[str, np.ndarray]:
        """The levels of those variables that have no slope."""
        return {name: levels for name in names if (levels := self.inputs[name].levels) is not None}


def row_runs(columns: Columns, step: int) -> Iterator[tuple[slice, Columns]]:
    for run in runs(len(columns), step):
        yield run, columns.take(run) if len(columns) > step else columns
