"""One member's settings and its whole training state."""

from __future__ import annotations

import copy
import math
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from pycito.data.resampling import Split
from pycito.training.metrics import Metric
from pycito.training.objectives.pareto import Front
from pycito.training.optimizers import Optimizer
from pycito.training.schedules import Position, Schedule
from pycito.training.step.shrinkage import Shrinkage

FINISHED, CONVERGED, EARLY_STOPPING = "finished", "converged", "early_stopping"
BURNIN, DIVERGED = "burnin", "diverged"
STOP_LR, STOPPED, INTERRUPTED = "stop_lr", "callback", "interrupted"

Record = tuple[float, ...]  # the values of LOSS_COLUMNS, and then those of further columns
LOSS_COLUMNS = ("train_l", "valid_l", "lr")


class Monitor(NamedTuple):
    """The recorded column that decides which epoch is best."""

    column: int  # of a record
    higher_is_better: bool = False


TRAINING_LOSS, VALIDATION_LOSS = Monitor(0), Monitor(1)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How a member trains, with nothing left unnamed but the monitors, which follow each member's split."""

    automatic: bool  # chosen by the recipe, whose epoch loss weights batches by their rows
    optimizer: Optimizer | None  # None runs L-BFGS on all rows at once
    lr: float
    schedule: Schedule
    epochs: int
    batchsize: int
    shuffle: bool
    drop_last: bool
    lambda_: float
    alpha: float
    shrinkage: Shrinkage | None
    early_stopping: int | None
    burnin: int | None
    validation_every: int | None
    validation_batchsize: int | None
    metrics: tuple[Metric, ...]
    monitor: Monitor | None
    schedule_monitor: Monitor | None
    shrinks_levels: bool = False  # whether the vectors of rare levels decay faster

    @property
    def precise(self) -> bool:
        """L-BFGS stops on tiny changes of the loss, which float32 cannot resolve."""
        return self.optimizer is None

    def initial_moments(self, size: int) -> np.ndarray:
        moments = self.optimizer.initial_moments(size, self.lr) if self.optimizer else np.zeros((0, size))
        return moments.astype(np.float32, copy=False)

    def first_position(self) -> Position:
        return self.schedule.start(self.lr, self.epochs, self.batchsize)


class Recovery(NamedTuple):
    """What a schedule can go back to."""

    weights: np.ndarray
    moments: np.ndarray
    steps: int


@dataclass(kw_only=True, eq=False)
class Member:
    """One network with all that training needs to go on. Its arrays are replaced, never changed in place."""

    index: int  # which of the seed's random streams and resamples are this member's
    settings: Settings
    split: Split
    rng: np.random.Generator
    weights: np.ndarray
    best_weights: np.ndarray
    moments: np.ndarray
    position: Position
    level_rows: list[np.ndarray]  # per factor, the training rows that each level has had
    baseloss: float  # of this member's rows
    epochs_left: int
    part: int = 0  # of the `TrainingTensors` that it trains on
    chunk: int | None = None  # while it trains; a resumed fit keeps its chunks, and so its rounding
    earlier_rows: int = 0  # that it trained on before it went on with new ones
    steps: int = 0  # of the optimiser, which a restart or a recovery sets back
    batches: int = 0  # trained on in all
    first_loss: float = math.nan  # of the first batch
    best_loss: float = math.inf  # the monitored value, negated if higher is better
    best_epoch: int = 0
    stalled: int = 0  # epochs since the best
    status: str = FINISHED
    recovery: Recovery | None = None
    front: Front | None = None  # of several objectives
    history: list[Record] = field(default_factory=list)
    checks: list[tuple[int, int, Record]] = field(default_factory=list)  # within epochs: epoch, step, record
    hook_results: list[tuple[int, dict[str, Any]]] = field(default_factory=list)  # by epoch and hook
    with_linear_path: dict[bool, np.ndarray] = field(default_factory=dict)  # the best (True) or last weights

    def copy(self) -> Member:
        lists = {name: getattr(self, name).copy() for name in ("history", "checks", "hook_results")}
        return replace(self, rng=copy.deepcopy(self.rng), with_linear_path={}, chunk=None, **lists)

    @property
    def rows_per_epoch(self) -> int:
        rows, batchsize = len(self.split.train), self.settings.batchsize
        return rows - rows % batchsize if self.settings.drop_last and rows > batchsize else rows

    def network_weights(self, best: bool) -> np.ndarray:
        return self.best_weights if best else self.weights

    def predicting_weights(self, best: bool) -> np.ndarray:
        return self.with_linear_path.get(best, self.network_weights(best))

    def _monitor(self) -> Monitor:
        settings = self.settings
        # An iteration on the way to convergence is no model to keep, unless the user asks to stop early.
        validated = len(self.split.valid) and (settings.optimizer or settings.early_stopping)
        return settings.monitor or (VALIDATION_LOSS if validated else TRAINING_LOSS)

    def _is_new_best(self, record: Record, monitor: Monitor, epoch: int) -> bool:
        value = -record[monitor.column] if monitor.higher_is_better else record[monitor.column]
        if value < self.best_loss:
            self.best_loss, self.best_epoch = value, epoch
            return True
        return False

    def check(self, step: int, record: Record) -> bool:
        """Record a validation within an epoch. Returns whether it is the best."""
        epoch = len(self.history) + 1
        self.checks.append((epoch, step, record))
        return self._is_new_best(record, self._monitor(), epoch)

    def end_epoch(self, record: Record, batches: int, failed: bool = False) -> bool:
        """Record an epoch, move the schedule and decide whether to stop. Returns whether it is the best.

        An epoch that `failed` counts as one whose loss is not finite.
        """
        settings, monitor, train_loss = self.settings, self._monitor(), record[0]
        self.history.append(record)
        self.epochs_left -= 1
        self.batches += batches
        epoch, finite = len(self.history), math.isfinite(train_loss) and not failed
        column, higher_is_better = settings.schedule_monitor or monitor
        score, rows = record[column] if finite else math.nan, self.rows_per_epoch
        self.position = position = settings.schedule.advance(
            self.position, score, higher_is_better, batches, rows
        )
        if not finite and not position.recovers:
            self.stop(DIVERGED)
            return False
        improved = finite and self._is_new_best(record, monitor, epoch)
        self.stalled = 0 if self.best_epoch == epoch else self.stalled + 1
        if settings.burnin and epoch >= settings.burnin and train_loss > self.baseloss:
            self.stop(BURNIN)
        elif settings.early_stopping and self.stalled >= settings.early_stopping:
            self.stop(EARLY_STOPPING)
        elif position.stops:
            self.stop(STOP_LR)
        return improved

    def stop(self, status: str) -> None:
        self.status, self.epochs_left = status, 0
