"""One member's settings and its whole training state."""

from __future__ import annotations

import copy
import math
from dataclasses import dataclass, field, replace

import numpy as np

from pycito.data.resampling import Split
from pycito.training.optimizers import Optimizer
from pycito.training.schedules import Position, Schedule
from pycito.training.shrinkage import Shrinkage

FINISHED, CONVERGED, EARLY_STOPPING, BURNIN, DIVERGED = (
    "finished",
    "converged",
    "early_stopping",
    "burnin",
    "diverged",
)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """How a member trains, with nothing left unnamed."""

    automatic: bool  # chosen by the recipe, whose epoch loss weights batches by their rows
    optimizer: Optimizer | None  # None runs L-BFGS on all rows at once
    lr: float
    schedule: Schedule
    epochs: int
    batchsize: int
    shuffle: bool
    lambda_: float
    alpha: float
    shrinkage: Shrinkage | None
    early_stopping: int | None
    burnin: int | None

    @property
    def precise(self) -> bool:
        """L-BFGS stops on tiny changes of the loss, which float32 cannot resolve."""
        return self.optimizer is None

    def initial_moments(self, size: int) -> np.ndarray:
        moments = self.optimizer.initial_moments(size, self.lr) if self.optimizer else np.zeros((0, size))
        return moments.astype(np.float32)


@dataclass(kw_only=True, eq=False)
class Member:
    """Everything that training needs to go on. Its arrays are replaced, never changed in place."""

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
    part: int = 0  # of the problem that it trains on
    earlier_rows: int = 0  # that it trained on before it went on with new ones
    steps: int = 0
    first_loss: float = math.nan  # of the first batch
    best_loss: float = math.inf
    best_epoch: int = 0
    stalled: int = 0  # epochs since the best
    status: str = FINISHED
    history: list[tuple[float, float, float]] = field(default_factory=list)  # training, validation, rate
    completed: dict[bool, np.ndarray] = field(default_factory=dict)  # with the linear path, by best or last

    def copy(self) -> Member:
        return replace(self, rng=copy.deepcopy(self.rng), history=self.history.copy(), completed={})

    def network_weights(self, best: bool) -> np.ndarray:
        return self.best_weights if best else self.weights

    def predicting_weights(self, best: bool) -> np.ndarray:
        return self.completed.get(best, self.network_weights(best))

    def end_epoch(self, train_loss: float, valid_loss: float, lr: float) -> bool:
        """Record an epoch, move the schedule and decide whether to stop. Returns whether it is the best."""
        settings = self.settings
        self.history.append((train_loss, valid_loss, lr))
        self.epochs_left -= 1
        if not math.isfinite(train_loss):
            self.stop(DIVERGED)
            return False
        # An iteration on the way to convergence is no model to keep, unless the user asks to stop early.
        validated = len(self.split.valid) and (settings.optimizer or settings.early_stopping)
        monitored = valid_loss if validated else train_loss
        improved = monitored < self.best_loss
        if improved:
            self.best_loss, self.best_epoch, self.stalled = monitored, len(self.history), 0
        else:
            self.stalled += 1
        self.position = settings.schedule.advance(self.position, monitored)
        if settings.burnin and len(self.history) >= settings.burnin and train_loss > self.baseloss:
            self.stop(BURNIN)
        elif settings.early_stopping and self.stalled >= settings.early_stopping:
            self.stop(EARLY_STOPPING)
        return improved

    def stop(self, status: str) -> None:
        self.status, self.epochs_left = status, 0
