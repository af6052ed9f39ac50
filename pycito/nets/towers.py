"""A tower: the part of a network that reads one input, a table or an array, before all are joined."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, fields
from functools import cached_property
from typing import Any

import numpy as np
import torch
from torch import Tensor

from pycito.arrays import Augmentation, Source, warn_of_other_range
from pycito.memory import RUN_CELLS, runs
from pycito.nets.layers import Layer
from pycito.nets.vision import Body
from pycito.nets.vision.backbone import Backbone
from pycito.threads import on_all_cores

_FEWEST_BATCHES = 8  # so that every core has some
_MOST_REMEMBERED = 2**29  # features


@dataclass(frozen=True, kw_only=True, eq=False)
class Tower:
    """The layers that read one input. An mmn names its towers; a model with one input does not."""

    name: str = ""
    layers: tuple[Layer, ...] = ()

    @property
    def prefix(self) -> str:
        """What leads the names of its weights."""
        return f"{self.name}." if self.name else ""


@dataclass(frozen=True, kw_only=True, eq=False)
class TableTower(Tower):
    """A tower that reads the vectors of its embeddings, and then its design columns."""

    embedded: tuple[int, ...]
    first_column: int
    n_columns: int

    @property
    def columns(self) -> slice:
        return slice(self.first_column, self.first_column + self.n_columns)


@dataclass(frozen=True, kw_only=True, eq=False)
class ArrayTower(Tower):
    """A tower whose body reads `(sample - center) / spread`, each of which has a value per channel."""

    array: int  # the position of its input among the encoder's
    body: Body
    center: np.ndarray
    spread: np.ndarray
    augmentation: Augmentation | None

    @property
    def input_statistics(self) -> tuple[np.ndarray, np.ndarray]:
        """What is subtracted from each channel and what it is divided by, here and within the body."""
        mean, sd = (self.body.mean, self.body.sd) if isinstance(self.body, Backbone) else (0, 1)
        return self.center + self.spread * mean, self.spread * sd

    def check_range(self, source: Source) -> None:
        """Only a tower that scales its input knows what to expect."""
        mean, sd = self.input_statistics
        if mean.any() or (sd != 1).any():
            warn_of_other_range(source, math.sqrt(np.mean(mean**2 + sd**2)))

    def standardized(self, batch: Tensor) -> Tensor:
        if self._shift_and_factor is None:
            return batch
        shift, factor = (torch.from_numpy(values).to(batch) for values in self._shift_and_factor)
        return (batch - shift).mul_(factor)

    @cached_property
    def _shift_and_factor(self) -> np.ndarray | None:
        if not self.center.any() and (self.spread == 1).all():
            return None
        both = np.array([self.center, 1 / self.spread], np.float32)
        return both.reshape(2, -1, *[1] * (len(self.body.input_shape) - 1))

    def features(self, weights: Tensor, source: Source) -> Tensor:
        """For the bodies' `weights` (member, body size), shaped (member, row, feature)."""
        if not self.body.fixed:
            return self._computed(weights, source)
        known = self._remembered.get(source.key)
        if known is not None and (rows := known[0][source.positions]).min(initial=0) >= 0:
            features = known[1][None, torch.from_numpy(rows)].to(weights.dtype)
        else:
            features = self._computed(weights[:1], source)
        return features.expand(len(weights), -1, -1)

    def remember(self, source: Source, device: torch.device) -> Tensor | None:
        """A fixed body's features of the fit's own rows, computed once; None if they must not be kept."""
        if not self.body.fixed or len(source) * self.body.n_features > _MOST_REMEMBERED:
            return None
        features = self.features(torch.zeros(1, 0, dtype=torch.float32, device=device), source)[0].cpu()
        rows = np.full(len(source.store), -1)
        rows[source.positions] = np.arange(len(source))
        self._remembered[source.key] = rows, features
        return features

    @cached_property
    def _remembered(self) -> dict[str, tuple[np.ndarray, Tensor]]:
        return {}

    def _computed(self, weights: Tensor, source: Source) -> Tensor:
        """Each batch is read once for all members."""
        bodies = [self.body.bind(member) for member in weights]
        result = weights.new_empty(len(weights), len(source), self.body.n_features)
        step = min(RUN_CELLS // 2 // self.body.widest, math.ceil(len(source) / _FEWEST_BATCHES))

        def evaluate(rows: slice) -> None:
            with torch.inference_mode():
                batch = self.standardized(torch.from_numpy(source.read(np.r_[rows])).to(weights))
                for features, body in zip(result, bodies, strict=True):
                    features[rows] = body(batch)

        on_all_cores(evaluate, runs(len(source), step))
        return result

    def __getstate__(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in fields(self)}


def is_bare_table(towers: Sequence[Tower]) -> bool:
    """Whether they are one table without layers of its own."""
    return len(towers) == 1 and isinstance(towers[0], TableTower) and not towers[0].layers
