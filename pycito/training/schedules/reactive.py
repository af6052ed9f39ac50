"""Schedules that react to the monitored score. It comes to them as a loss: lower is better."""

import math
from dataclasses import dataclass

from pycito.checks import check_choice, check_count, check_flag, check_number
from pycito.training.config import option
from pycito.training.schedules.base import KEEP, RECOVER, Position, Schedule


@dataclass(frozen=True, kw_only=True, repr=False)
class ReduceOnPlateau(Schedule):
    """A rate that falls by `factor` after `patience` epochs without improvement."""

    name = "reduce_on_plateau"
    watches_scores = True
    mode: str | None = option(None, check_choice, ("min", "max"))
    factor: float = option(0.1, check_number, 0, 1, ends="()")
    patience: int = option(10, check_count)
    threshold: float = option(1e-4, check_number, 0)
    threshold_mode: str = option("rel", check_choice, ("rel", "abs"))
    cooldown: int = option(0, check_count)
    eps: float = option(1e-8, check_number, 0)

    def _maximises(self, higher_is_better: bool) -> bool:
        return self.mode == "max" if self.mode else higher_is_better

    def _floor(self, position: Position) -> float:
        return min(self.min_lr, position.base)  # torch leaves an lr that starts below min_lr as it is

    def improves(self, loss: float, best: float) -> bool:
        # The size of the best loss, not its sign, sets the margin: a log-likelihood can be negative.
        return best - loss > self.threshold * (abs(best) if self.threshold_mode == "rel" else 1)

    def _move(self, position: Position, loss: float, steps: int, rows: int) -> Position:
        lr, best, stalled, cooldown = position.lr, position.best, position.stalled + 1, position.cooldown
        if math.isfinite(loss) and (best is None or self.improves(loss, best)):
            best, stalled = loss, 0
        if cooldown:
            cooldown, stalled = cooldown - 1, 0
        if stalled > self.patience:
            lower = max(lr * self.factor, self.min_lr)
            lr, cooldown, stalled = lower if lr - lower > self.eps else lr, self.cooldown, 0
        return Position(position.base, lr, position.epoch + 1, 0, best, stalled, cooldown)


@dataclass(frozen=True, kw_only=True, repr=False)
class Newbob(Schedule):
    """A rate that falls by `decay` after each epoch whose relative gain is too small."""

    name = "newbob"
    watches_scores = True
    decay: float = option(0.5, check_number, 0, 1, ends="(]")
    threshold: float = option(-0.01, check_number)
    relative_to_lr: bool = option(False, check_flag)

    @property
    def window(self) -> int:
        return 1

    def change(self, new: float, old: float) -> float:
        # Finite also at new == 0, so that a position can be saved as JSON and changes can be averaged.
        return (new - old) / max(abs(new), 1e-100)

    def factor(self, change: float, epoch: int) -> float:
        return self.decay if change > self.threshold else 1

    def _move(self, position: Position, loss: float, steps: int, rows: int) -> Position:
        base, lr, epoch, last = position.base, position.lr, position.epoch + 1, position.last
        if not math.isfinite(loss):
            change = 0.0
        elif last is None:
            return Position(base, lr, epoch, last=loss)
        else:
            change, last = self.change(loss, last), loss
        if self.relative_to_lr and lr > 0:
            change *= base / lr
        changes = (*position.changes, change)[-self.window :]
        lr *= self.factor(sum(changes) / len(changes), epoch)
        return Position(base, lr, epoch, last=last, changes=changes)


@dataclass(frozen=True, kw_only=True, repr=False)
class NewbobAbsolute(Newbob):
    """Newbob on absolute changes."""

    name = "newbob_abs"

    def change(self, new: float, old: float) -> float:
        return new - old


@dataclass(frozen=True, kw_only=True, repr=False)
class NewbobMultiEpoch(Newbob):
    """Newbob on the mean change over several epochs."""

    name = "newbob_multi_epoch"
    num_epochs: int = option(5, check_count, 1)
    update_interval: int | None = option(None, check_count, 1)
    growth: float = option(1.0, check_number, 0, ends="(]")

    @property
    def window(self) -> int:
        return self.num_epochs

    def factor(self, change: float, epoch: int) -> float:
        if epoch % (self.update_interval or self.num_epochs):
            return 1
        return self.decay if change > self.threshold else self.growth


@dataclass(frozen=True, kw_only=True, repr=False)
class Divide(Schedule):
    """A rate that falls by `factor` after each epoch that is no new best."""

    name = "divide"
    watches_scores = True
    factor: float = option(0.5, check_number, 0, 1, ends="()")

    def _move(self, position: Position, loss: float, steps: int, rows: int) -> Position:
        lr, best, action = position.lr * self.factor, position.best, RECOVER
        if math.isfinite(loss) and (best is None or loss < best):
            lr, best, action = position.lr, loss, KEEP
        return Position(
            position.base, lr, position.epoch + 1, best=best, action=action if self.goes_back else ""
        )


@dataclass(frozen=True, kw_only=True, repr=False)
class DivideAndRecover(Divide):
    """Divide, which also goes back to the best weights."""

    name = "divide_and_recover"
    goes_back = True
