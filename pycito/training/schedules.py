"""Learning-rate schedules: pure functions of one member's state, which moves once an epoch."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from pycito.checks import check_choice, check_count, check_flag, check_number
from pycito.errors import ArgumentError, ArgumentTypeError
from pycito.training.config import Config


class Position(NamedTuple):
    """Where one member stands in its schedule."""

    base: float  # the rate that the user asked for
    lr: float  # the rate of the coming epoch
    epoch: int = 0
    length: int = 0  # of a cycle, in epochs
    best: float | None = None
    stalled: int = 0
    cooldown: int = 0


@dataclass(frozen=True, kw_only=True, repr=False)
class Schedule(Config):
    """A constant rate, and the base of all schedules."""

    name = "constant"

    def start(self, lr: float, epochs: int) -> Position:
        return Position(lr, lr)

    def resume(self, position: Position, epochs: int) -> Position:
        """The position from which training goes on for `epochs` more."""
        return position

    def advance(self, position: Position, loss: float) -> Position:
        """The position after an epoch that ended with the monitored `loss`."""
        return position

    def rates(self, position: Position, steps: int) -> list[float]:
        """The rate of each step of the coming epoch."""
        return [position.lr] * steps

    def momentum(self, position: Position) -> float | None:
        return None


@dataclass(frozen=True, kw_only=True, repr=False)
class Step(Schedule):
    name = "step"
    step_size: int
    gamma: float = 0.1

    def __post_init__(self) -> None:
        check_count("step_size", self.step_size, 1)
        check_number("gamma", self.gamma, 0)

    def advance(self, position: Position, loss: float) -> Position:
        epoch = position.epoch + 1
        return position._replace(epoch=epoch, lr=position.lr * (1 if epoch % self.step_size else self.gamma))


@dataclass(frozen=True, kw_only=True, repr=False)
class Multiplicative(Schedule):
    name = "multiplicative"
    lr_lambda: Callable[[int], float]

    def __post_init__(self) -> None:
        if not callable(self.lr_lambda):
            raise ArgumentTypeError(
                f"lr_lambda must be a function of the epoch, such as lambda epoch: 0.9, "
                f"not {self.lr_lambda!r}."
            )

    def factor(self, epoch: int) -> float:
        return check_number(f"lr_lambda({epoch})", self.lr_lambda(epoch), 0)

    def advance(self, position: Position, loss: float) -> Position:
        return position._replace(epoch=position.epoch + 1, lr=position.lr * self.factor(position.epoch + 1))


@dataclass(frozen=True, kw_only=True, repr=False)
class Lambda(Multiplicative):
    name = "lambda"

    def start(self, lr: float, epochs: int) -> Position:
        return Position(lr, lr * self.factor(0))

    def advance(self, position: Position, loss: float) -> Position:
        return position._replace(epoch=position.epoch + 1, lr=position.base * self.factor(position.epoch + 1))


@dataclass(frozen=True, kw_only=True, repr=False)
class ReduceOnPlateau(Schedule):
    name = "reduce_on_plateau"
    mode: str = "min"
    factor: float = 0.1
    patience: int = 10
    threshold: float = 1e-4
    threshold_mode: str = "rel"
    cooldown: int = 0
    min_lr: float = 0.0
    eps: float = 1e-8

    def __post_init__(self) -> None:
        check_choice("mode", self.mode, ("min", "max"))
        check_choice("threshold_mode", self.threshold_mode, ("rel", "abs"))
        check_number("factor", self.factor, 0, 1, ends="()")
        for option in ("patience", "cooldown"):
            check_count(option, getattr(self, option))
        for option in ("threshold", "min_lr", "eps"):
            check_number(option, getattr(self, option), 0)

    def improves(self, loss: float, best: float) -> bool:
        # The size of the best loss, not its sign, sets the margin: a log-likelihood can be negative.
        margin = self.threshold * (abs(best) if self.threshold_mode == "rel" else 1)
        return (best - loss if self.mode == "min" else loss - best) > margin

    def advance(self, position: Position, loss: float) -> Position:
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
class Cycle(Schedule):
    """A curve over a number of epochs: those of the fit, unless an option says otherwise."""

    @property
    def fixed_length(self) -> int | None:
        return None

    def curve(self, base: float, epoch: int, length: int) -> float:
        raise NotImplementedError

    def at(self, base: float, epoch: int, length: int) -> Position:
        return Position(base, self.curve(base, epoch, max(length, 1)), epoch, length)

    def start(self, lr: float, epochs: int) -> Position:
        return self.resume(self.at(lr, 0, self.fixed_length or epochs), epochs)

    def resume(self, position: Position, epochs: int) -> Position:
        if position.epoch >= position.length:
            return self.at(position.base, 0, epochs)
        return (
            position if self.fixed_length else self.at(position.base, position.epoch, position.epoch + epochs)
        )

    def advance(self, position: Position, loss: float) -> Position:
        return self.at(position.base, position.epoch + 1, position.length)


def _half_wave(start: float, end: float, progress: float) -> float:
    return end + (start - end) * (1 + math.cos(math.pi * progress)) / 2


@dataclass(frozen=True, kw_only=True, repr=False)
class Cosine(Cycle):
    name = "cosine"
    T_max: int | None = None
    eta_min: float = 0.0

    def __post_init__(self) -> None:
        if self.T_max is not None:
            check_count("T_max", self.T_max, 1)
        check_number("eta_min", self.eta_min, 0)

    @property
    def fixed_length(self) -> int | None:
        return self.T_max

    def curve(self, base: float, epoch: int, length: int) -> float:
        return _half_wave(base, self.eta_min, epoch / length)


@dataclass(frozen=True, kw_only=True, repr=False)
class WarmCosine(Cycle):
    """The automatic recipe's: a linear warm-up and a cosine decay, which move with every step."""

    name = "warm-up and cosine"
    warm_up: float = 0.1

    def curve(self, base: float, epoch: int, length: int) -> float:
        return base

    def rates(self, position: Position, steps: int) -> list[float]:
        progress = (position.epoch + (np.arange(steps) + 0.5) / steps) / position.length
        falling = (1 + np.cos(np.pi * np.maximum(progress - self.warm_up, 0) / (1 - self.warm_up))) / 2
        return (position.base * np.minimum(progress / self.warm_up, falling)).tolist()


@dataclass(frozen=True, kw_only=True, repr=False)
class OneCycle(Cycle):
    name = "one_cycle"
    max_lr: float | None = None
    total_steps: int | None = None
    epochs: int | None = None
    steps_per_epoch: int = 1
    pct_start: float = 0.3
    anneal_strategy: str = "cos"
    cycle_momentum: bool = True
    base_momentum: float = 0.85
    max_momentum: float = 0.95
    div_factor: float = 25.0
    final_div_factor: float = 1e4
    three_phase: bool = False

    def __post_init__(self) -> None:
        for option in ("total_steps", "epochs", "steps_per_epoch"):
            if getattr(self, option) is not None:
                check_count(option, getattr(self, option), 1)
        for option in ("max_lr", "div_factor", "final_div_factor"):
            if getattr(self, option) is not None:
                check_number(option, getattr(self, option), 0, ends="(]")
        for option in ("base_momentum", "max_momentum"):
            check_number(option, getattr(self, option), 0, 1, ends="[)")
        for option in ("cycle_momentum", "three_phase"):
            check_flag(option, getattr(self, option))
        check_number("pct_start", self.pct_start, 0, 1)
        check_choice("anneal_strategy", self.anneal_strategy, ("cos", "linear"))

    @property
    def fixed_length(self) -> int | None:
        return self.total_steps or (self.epochs and self.epochs * self.steps_per_epoch)

    def resume(self, position: Position, epochs: int) -> Position:
        position = super().resume(position, epochs)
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
        corners = [(0.0, first), (rise, turn), *[(2 * rise, first)] * self.three_phase, (length - 1, last)]
        for (begin, start), (finish, end) in pairwise(corners):
            if begin <= epoch <= finish and finish > begin:
                progress = (epoch - begin) / (finish - begin)
                linear = self.anneal_strategy == "linear"
                return start + (end - start) * progress if linear else _half_wave(start, end, progress)
        return last


SCHEDULES: dict[str, type[Schedule]] = {
    kind.name: kind for kind in (Lambda, Multiplicative, ReduceOnPlateau, OneCycle, Step, Cosine)
}


def config_lr_scheduler(type: str, verbose: bool = False, **options: Any) -> Schedule:
    """A learning-rate schedule, for ``dnn(lr_scheduler=...)``. It moves once an epoch.

    Parameters
    ----------
    type
        "lambda", "multiplicative", "reduce_on_plateau", "one_cycle", "step" or "cosine".
    verbose
        Print every option with its value.
    **options
        The options of that scheduler in ``torch.optim.lr_scheduler``. "one_cycle" and "cosine" take their
        length from the fit's ``epochs``, and "one_cycle" its ``max_lr`` from ``lr``, unless given here.

    Examples
    --------
    >>> config_lr_scheduler("step", step_size=20, gamma=0.5)
    step(step_size=20, gamma=0.5)
    """
    kind = SCHEDULES[check_choice("lr_scheduler", type, SCHEDULES)]
    return kind.build(f"The scheduler {type!r}", options, verbose)
