"""What a user's callback sees and may answer, and the ready-made ones."""

import csv
import inspect
import math
import os
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd

from pycito.checks import check_count, check_number, check_path
from pycito.errors import ArgumentError, ArgumentTypeError
from pycito.storage.container import as_write_failure

_METHODS = ("on_start", "on_batch", "on_epoch")


@dataclass(frozen=True, kw_only=True)
class TrainingState:
    """One member after a batch or an epoch.

    Attributes
    ----------
    member, epoch, step
        Its number from 0, and its epochs and batches so far, this one included.
    train_l, lr
        Of this batch or epoch.
    valid_l, metrics
        From the latest validation: NaN before the first. ``metrics`` is a dict by name.
    seconds
        Since this call began to train.
    """

    member: int
    epoch: int
    step: int
    train_l: float
    valid_l: float
    lr: float
    metrics: dict[str, float]
    seconds: float
    _model: Callable[[], Any] | None = field(repr=False)

    @cached_property
    def model(self) -> Any:
        """A copy of this member as a model that predicts from its last weights. Take it within the call."""
        if self._model is None:
            raise ArgumentError(
                "Training has moved on since this state. Take state.model or state.losses within the "
                "callback, and keep that."
            )
        return self._model()

    def _expire(self) -> None:
        object.__setattr__(self, "_model", None)

    @property
    def losses(self) -> pd.DataFrame:
        """This member's whole epochs so far."""
        return self.model.losses.assign(member=self.member)


@dataclass(frozen=True)
class StopAndSave:
    """A callback's answer that stops the member and saves the model. None is the checkpoint folder."""

    path: Path | None


def stop_and_save(path: str | os.PathLike) -> StopAndSave:
    """A callback's answer that stops the member, and saves the model to ``path`` once all have stopped."""
    return StopAndSave(check_path("path", path))


class Callback:
    """An object that is called during training. Subclass it, and write the methods that you need.

    ``on_batch`` and ``on_epoch`` are called for each member with a ``TrainingState``. They return None to go
    on, or "stop" or ``stop_and_save(path)`` to stop that member.

    Examples
    --------
    >>> class StopIfNotLearning(Callback):
    ...     def on_epoch(self, state):
    ...         return "stop" if state.epoch >= 10 and state.train_l > state.model.baseloss else None
    """

    def on_start(self, losses: pd.DataFrame) -> None:
        """Before training, with the epochs that a continued or resumed fit has behind it."""

    def on_batch(self, state: TrainingState) -> Any:
        """After each step."""

    def on_epoch(self, state: TrainingState) -> Any:
        """After each epoch's validation."""

    def calls(self, method: str) -> bool:
        """Whether this callback has anything to do in `method`."""
        return getattr(type(self), method) is not getattr(Callback, method)


@dataclass(frozen=True)
class Function(Callback):
    """A plain function as a callback that has only `method`."""

    function: Callable[[TrainingState], Any]
    method: str = "on_epoch"

    def on_batch(self, state: TrainingState) -> Any:
        return self.function(state)

    on_epoch = on_batch

    def calls(self, method: str) -> bool:
        return method == self.method


def each_batch(function: Callable[[TrainingState], Any]) -> Callback:
    """Have a function called after each batch. A plain function in ``callbacks`` is called each epoch."""
    if not takes(function, 1):
        raise ArgumentTypeError(f"each_batch() takes a function of the training state, not {function!r}.")
    return Function(function, "on_batch")


def takes(function: Any, count: int) -> bool:
    """Whether it can be called with so many arguments."""
    try:
        inspect.signature(function).bind(*[None] * count)
    except TypeError:
        return False
    except ValueError:  # some built-in functions do not say
        pass
    return True


@dataclass(frozen=True)
class StopAt(Callback):
    """The callback that `stop_at` makes. A limit that was not given is infinite."""

    loss: float
    steps: float
    seconds: float

    @property
    def only_times(self) -> bool:
        return self.loss == -math.inf and self.steps == math.inf

    def on_batch(self, state: TrainingState) -> bool:
        return state.step >= self.steps

    def on_epoch(self, state: TrainingState) -> bool:
        loss = state.train_l if math.isnan(state.valid_l) else state.valid_l
        return loss <= self.loss or state.step >= self.steps or state.seconds >= self.seconds

    def calls(self, method: str) -> bool:
        return method == "on_epoch" or self.steps < math.inf


def stop_at(*, loss: float | None = None, steps: int | None = None, seconds: float | None = None) -> Callback:
    """A callback that stops each member at the first limit that it reaches.

    Parameters
    ----------
    loss
        An epoch's validation loss, or without validation rows its training loss, is at most this.
    steps
        It has taken this many steps in all.
    seconds
        The first epoch to end after this time is the last. The recipe shortens its schedule to fit, and
        leaves out its pilot if time is short.

    Examples
    --------
    >>> import plotly.data, pycito
    >>> model = pycito.dnn("tip ~ .", plotly.data.tips(), callbacks=stop_at(steps=10), verbose=False)
    >>> model.status[0]
    'callback'
    """
    if loss is None and steps is None and seconds is None:
        raise ArgumentError("stop_at() needs a limit: loss, steps or seconds.")
    return StopAt(
        -math.inf if loss is None else check_number("loss", loss),
        math.inf if steps is None else check_count("steps", steps, 1),
        math.inf if seconds is None else check_number("seconds", seconds, 0),
    )


@dataclass(frozen=True)
class CsvLog(Callback):
    """The callback that `log_csv` makes."""

    path: Path

    def on_start(self, losses: pd.DataFrame) -> None:
        with as_write_failure(self.path):
            if self.path.exists() and self.path.stat().st_size:
                with self.path.open("rb") as file:
                    if not file.readline(100).startswith(b"member,epoch,train_l,"):
                        raise ArgumentError(
                            f"log_csv would overwrite {self.path}, which is no log. Name another file."
                        )
            losses.to_csv(self.path, index=False)

    def on_epoch(self, state: TrainingState) -> None:
        values = state.train_l, state.valid_l, state.lr, *state.metrics.values()
        with as_write_failure(self.path), self.path.open("a", newline="") as file:
            row = [state.member, state.epoch, *("" if math.isnan(value) else value for value in values)]
            csv.writer(file, lineterminator=os.linesep).writerow(row)


def log_csv(path: str | os.PathLike) -> Callback:
    """A callback that writes the rows of ``model.losses`` to a file as they come, over any earlier log."""
    return CsvLog(check_path("path", path))


def read_callback(value: Any) -> Callback:
    """An entry of `callbacks`."""
    if isinstance(value, Callback):
        if not any(map(value.calls, _METHODS)):
            raise ArgumentTypeError(
                f"The callback {type(value).__name__} would never be called. Give it one of the methods "
                f"{', '.join(_METHODS)}."
            )
        return value
    if value is stop_at or value is log_csv:
        raise ArgumentTypeError(
            f"{value.__name__} makes a callback. Call it, as in stop_at(seconds=60) or log_csv('log.csv')."
        )
    if value is stop_and_save or isinstance(value, StopAndSave):
        raise ArgumentTypeError("stop_and_save(path) is a callback's answer. Return it from a function.")
    if isinstance(value, type) or not takes(value, 1):
        raise ArgumentTypeError(
            "callbacks takes pycito.Callback objects, and functions whose one argument is the training "
            f"state, not {value!r}."
        )
    return Function(value)
