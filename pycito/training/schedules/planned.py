"""Schedules that follow a plan, whatever the scores are."""

import math
from collections.abc import Callable
from dataclasses import MISSING, dataclass
from itertools import pairwise

import numpy as np

from pycito.checks import check_choice, check_count, check_flag, check_number
from pycito.errors import ArgumentError, ArgumentTypeError
from pycito.training.config import option
from pycito.training.schedules.base import Position, Schedule


@dataclass(frozen=True, kw_only=True, repr=False)
class Step(Schedule):
    """A rate that is multiplied by `gamma` every `step_size` epochs or batches."""

    name = "step"
    step_size: int = option(MISSING, check_count, 1)
    gamma: float = option(0.1, check_number, 0)
    unit: str = option("epoch", check_choice, ("epoch", "batch"))

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.counts_batches:
            check_number("gamma", self.gamma, 0, 1)

    @property
    def counts_batches(self) -> bool:
        return self.unit == "batch"

    def _after(self, base: float, steps: int) -> float:
        return base * self.gamma ** (steps // self.step_size)

    def _move(self, position: Position, loss: float, steps: int, rows: int) -> Position:
        base, epoch = position.base, position.epoch + 1
        if self.counts_batches:
            return Position(base, self._after(base, position.seen + steps), epoch, seen=position.seen + steps)
        return Position(base, position.lr * (1 if epoch % self.step_size else self.gamma), epoch)

    def _by_batch(self, position: Position, steps: int, batchsize: int) -> list[float]:
        return [self._after(position.base, position.seen + step) for step in range(steps)]


@dataclass(frozen=True, kw_only=True, repr=False)
class InverseTime(Schedule):
    """A rate that falls with the number of examples seen."""

    name = "inverse_time"
    decay: float = option(MISSING, check_number, 0)

    @property
    def counts_batches(self) -> bool:
        return True

    def _after(self, base: float, examples: int) -> float:
        return base / (1 + self.decay * examples)

    def _move(self, position: Position, loss: float, steps: int, rows: int) -> Position:
        seen = position.seen + rows
        return Position(position.base, self._after(position.base, seen), position.epoch + 1, seen=seen)

    def _by_batch(self, position: Position, steps: int, batchsize: int) -> list[float]:
        return [self._after(position.base, position.seen + step * batchsize) for step in range(steps)]


def _check_function(argument: str, value: object) -> object:
    if not callable(value):
        raise ArgumentTypeError(
            f"{argument} must be a function of the epoch, such as lambda epoch: 0.9, not {value!r}."
        )
    return value


@dataclass(frozen=True, kw_only=True, repr=False)
class Multiplicative(Schedule):
    """A rate that is multiplied by a function of the epoch."""

    name = "multiplicative"
    lr_lambda: Callable[[int], float] = option(MISSING, _check_function)  # noqa: RUF009

    def factor(self, epoch: int) -> float:
        return check_number(f"lr_lambda({epoch})", self.lr_lambda(epoch), 0)

    def _move(self, position: Position, loss: float, steps: int, rows: int) -> Position:
        return Position(position.base, position.lr * self.factor(position.epoch + 1), position.epoch + 1)


@dataclass(frozen=True, kw_only=True, repr=False)
class Lambda(Multiplicative):
    """The initial rate times a function of the epoch."""

    name = "lambda"

    def _begin(self, base: float, epochs: int) -> Position:
        return Position(base, base * self.factor(0))

    def _move(self, position: Position, loss: float, steps: int, rows: int) -> Position:
        return Position(position.base, position.base * self.factor(position.epoch + 1), position.epoch + 1)


@dataclass(frozen=True, kw_only=True, repr=False)
class Cycle(Schedule):
    """A curve over a number of epochs: those of the fit, unless an option says otherwise."""

    @property
    def fixed_length(self) -> int | None:
        return None

    def curve(self, base: float, epoch: int, length: int) -> float:
        raise NotImplementedError

    def at(self, base: float, epoch: int, length: int) -> Position:
        return Position(base, self.curve(base, epoch, length or 1), epoch, length)

    def _begin(self, base: float, epochs: int) -> Position:
        return self._extend(self.at(base, 0, self.fixed_length or epochs), epochs)

    def _extend(self, position: Position, epochs: int) -> Position:
        if position.epoch >= position.length:
            return self.at(position.base, 0, epochs)
        if self.fixed_length:
            return position
        return self.at(position.base, position.epoch, position.epoch + epochs)

    def _move(self, position: Position, loss: float, steps: int, rows: int) -> Position:
        return self.at(position.base, position.epoch + 1, position.length)


def _half_cosine(start: float, end: float, progress: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * progress)) / 2


@dataclass(frozen=True, kw_only=True, repr=False)
class Cosine(Cycle):
    """A rate that falls along half a cosine."""

    name = "cosine"
    T_max: int | None = option(None, check_count, 1)
    eta_min: float = option(0.0, check_number, 0)

    @property
    def fixed_length(self) -> int | None:
        return self.T_max

    def curve(self, base: float, epoch: int, length: int) -> float:
        return _half_cosine(base, self.eta_min, epoch / length)


@dataclass(frozen=True, kw_only=True, repr=False)
class WarmCosine(Cycle):
    """The automatic recipe's schedule: a linear warm-up and a cosine decay, which move with every step."""

    name = "warm-up and cosine"
    warm_up: float = option(0.1, check_number, 0, 1, ends="()")

    @property
    def counts_batches(self) -> bool:
        return True

    def curve(self, base: float, epoch: int, length: int) -> float:
        progress = (epoch + 0.5) / length
        if progress < self.warm_up:
            return base * progress / self.warm_up
        return _half_cosine(base, 0, (progress - self.warm_up) / (1 - self.warm_up))

    def _by_batch(self, position: Position, steps: int, batchsize: int) -> list[float]:
        progress = (position.epoch + (np.arange(steps) + 0.5) / steps) / position.length
        falling = (1 + np.cos(np.pi * np.maximum(progress - self.warm_up, 0) / (1 - self.warm_up))) / 2
        return (position.base * np.minimum(progress / self.warm_up, falling)).tolist()


@dataclass(frozen=True, kw_only=True, repr=False)
class OneCycle(Cycle):
    """A rate that rises to a peak and then falls, while the momentum does the opposite."""

    name = "one_cycle"
    max_lr: float | None = option(None, check_number, 0, ends="(]")
    total_steps: int | None = option(None, check_count, 1)
    epochs: int | None = option(None, check_count, 1)
    steps_per_epoch: int = option(1, check_count, 1)
    pct_start: float = option(0.3, check_number, 0, 1)
    anneal_strategy: str = option("cos", check_choice, ("cos", "linear"))
    cycle_momentum: bool = option(True, check_flag)
    base_momentum: float = option(0.85, check_number, 0, 1, ends="[)")
    max_momentum: float = option(0.95, check_number, 0, 1, ends="[)")
    div_factor: float = option(25.0, check_number, 0, ends="(]")
    final_div_factor: float = option(1e4, check_number, 0, ends="(]")
    three_phase: bool = option(False, check_flag)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.max_lr and self.reference_batchsize:
            raise ArgumentError("reference_batchsize scales lr, which max_lr replaces. Give the peak as lr.")

    @property
    def fixed_length(self) -> int | None:
        return self.total_steps or (self.epochs and self.epochs * self.steps_per_epoch)

    def _extend(self, position: Position, epochs: int) -> Position:
        position = super()._extend(position, epochs)
        if position.epoch + epochs > position.length:
            raise ArgumentError(
                f"one_cycle moves once an epoch and has {position.length - position.epoch} steps left, "
                f"too few for epochs={epochs}. Raise total_steps, or leave it out."
            )
        return position

    def curve(self, base: float, epoch: int, length: int) -> float:
        peak = self.max_lr or base
        first = peak / self.div_factor
        return self._follow(first, peak, first / self.final_div_factor, epoch, length)

    def momentum(self, position: Position) -> float | None:
        if not self.cycle_momentum:
            return None
        high = self.max_momentum
        return self._follow(high, self.base_momentum, high, position.epoch, position.length)

    def _follow(self, first: float, turn: float, last: float, epoch: int, length: int) -> float:
        rise = self.pct_start * length - 1
        back = [(2 * rise, first)] if self.three_phase else []
        corners = [(0.0, first), (rise, turn), *back, (length - 1, last)]
        for (begin, start), (finish, end) in pairwise(corners):
            if begin <= epoch <= finish and finish > begin:
                progress = (epoch - begin) / (finish - begin)
                linear = self.anneal_strategy == "linear"
                return start + (end - start) * progress if linear else _half_cosine(start, end, progress)
        return last
