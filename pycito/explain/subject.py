"""What is explained: the members in use, their variables, and what their spread means."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from pycito.explain.uncertainty import Uncertainty
from pycito.explain.variables import Input
from pycito.formula import Columns
from pycito.nets.predictor import Predictor


@dataclass(frozen=True, eq=False)
class Subject:
    predictor: Predictor
    inputs: dict[str, Input]
    uncertainty: Uncertainty
    seed: int

    @property
    def members(self) -> int:
        return len(self.predictor)

    @cached_property
    def precise(self) -> Subject:
        """The same networks in float64, for derivatives and small differences."""
        return replace(self, predictor=replace(self.predictor, weights=self.predictor.weights.double()))

    def smooth(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if self.inputs[name].levels is None]

    def levels(self, names: Sequence[str]) -> dict[str, np.ndarray]:
        """The levels of those variables that have no slope."""
        return {name: levels for name in names if (levels := self.inputs[name].levels) is not None}


def runs(length: int, step: int) -> list[slice]:
    step = max(step, 1)
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def row_runs(columns: Columns, step: int) -> Iterator[tuple[slice, Columns]]:
    for run in runs(len(columns), step):
        yield run, columns.take(run) if len(columns) > step else columns
