"""What is at the root of each kind of file."""

from __future__ import annotations

from dataclasses import dataclass

from pycito.fitting.fit import Fit
from pycito.fitting.recipe.pilot import Pilot
from pycito.fitting.row_counts import RowCounts
from pycito.training.dataset import Dataset


@dataclass(frozen=True, eq=False)
class SavedModel:
    """What a model's file holds."""

    fit: Fit
    epoch: str | None  # the user's choice of use_model_epoch


@dataclass(frozen=True)
class Interval:
    """When snapshots are written, and how many are kept."""

    epochs: int | None
    seconds: float | None
    keep: int


@dataclass(frozen=True, kw_only=True, eq=False)
class Run:
    """What stays the same throughout a run with checkpoints, and is written once."""

    key: str
    dataset: Dataset
    row_counts: RowCounts
    interval: Interval
    epoch: str | None
    callbacks: tuple[str, ...]  # their names
    hooks: tuple[str, ...]


@dataclass(frozen=True, kw_only=True, eq=False)
class Snapshot:
    """A job between two epochs. Its rows are in the run with the same `key`."""

    key: str
    fit: Fit
    pilot: Pilot
    rounds: int  # that the pilot, or after it the members, have behind them
