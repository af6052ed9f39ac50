"""Calling the user's callbacks and hooks from the loop, and acting on their answers."""

import inspect
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from pycito.checks import check_choice
from pycito.control.callbacks import StopAndSave, TrainingState, stop_and_save, takes
from pycito.control.options import Control
from pycito.fitting.fit import Fit
from pycito.report.history import history_table
from pycito.training.member import LOSS_COLUMNS, STOPPED, Member
from pycito.training.progress import Progress
from pycito.training.within_epoch import BatchResult


class Supervisor:
    """The caller of a fit's callbacks and hooks. `saves` gathers the paths of their `StopAndSave` answers."""

    def __init__(
        self, control: Control, fit: Fit, as_model: Callable[[Fit], Any], progress: Progress
    ) -> None:
        self._fit, self._as_model, self._progress = fit, as_model, progress
        self._on_batch = [watcher.on_batch for watcher in control.watchers if watcher.calls("on_batch")]
        self._on_epoch = [watcher.on_epoch for watcher in control.watchers if watcher.calls("on_epoch")]
        self._hooks = {name: _taking_state(hook) for name, hook in control.hooks.items()}
        self._columns = fit.recorded.names[len(LOSS_COLUMNS) :]
        self._numbers = {member: number for number, member in enumerate(fit.members)}
        self._seen = [len(member.history) for member in fit.members]
        self._began = time.monotonic()
        self.saves: set[Path | None] = set()
        for callback in control.watchers:
            callback.on_start(history_table(fit))

    @property
    def after_step(self) -> Callable[[BatchResult], bool] | None:
        return self._after_step if self._on_batch else None

    def _after_step(self, step: BatchResult) -> bool:
        member = step.member
        epoch = len(member.history) + 1
        latest = member.history[-1] if member.history else (math.nan,) * len(self._fit.recorded.names)
        if member.checks and member.checks[-1][0] == epoch:
            latest = member.checks[-1][2]
        record = (step.loss, latest[1], step.lr, *latest[len(LOSS_COLUMNS) :])
        with torch.inference_mode(False), np.errstate(all="warn", under="ignore"):
            return self._ask(self._on_batch, self._state(member, epoch, step.number, record, step.current))

    def after_round(self, store: Callable[[], None]) -> None:
        def current(member: Member) -> Member:
            store()
            return member.copy()

        for number, member in enumerate(self._fit.members):
            if (epoch := len(member.history)) == self._seen[number]:
                continue
            self._seen[number] = epoch
            state = self._state(member, epoch, member.batches, member.history[-1], partial(current, member))
            if self._hooks:
                member.hook_results.append((epoch, {name: hook(state) for name, hook in self._hooks.items()}))
            if self._ask(self._on_epoch, state) and member.epochs_left:
                self._progress.advance(member.epochs_left)
                member.stop(STOPPED)

    def _state(
        self, member: Member, epoch: int, step: int, record: tuple[float, ...], current: Callable[[], Member]
    ) -> TrainingState:
        train_l, valid_l, lr, *metrics = record
        return TrainingState(
            member=self._numbers[member],
            epoch=epoch,
            step=step,
            train_l=train_l,
            valid_l=valid_l,
            lr=lr,
            metrics=dict(zip(self._columns, metrics, strict=True)),
            seconds=time.monotonic() - self._began,
            _model=lambda: self._as_model(replace(self._fit, members=[current()])),
        )

    def _ask(self, callbacks: Sequence[Callable[[TrainingState], Any]], state: TrainingState) -> bool:
        """Whether any says stop. All are called, so that a log after a stopper still gets its last row."""
        answers = [self._means_stop(callback(state)) for callback in callbacks]
        state._expire()
        return any(answers)

    def _means_stop(self, answer: Any) -> bool:
        if answer is stop_and_save:
            answer = "stop_and_save"
        if isinstance(answer, torch.Tensor) and answer.numel() == 1:
            answer = answer.item()
        if isinstance(answer, str):
            word = check_choice("A callback's answer", answer.replace("-", "_"), ("stop", "stop_and_save"))
            answer = True if word == "stop" else StopAndSave(None)
        if isinstance(answer, StopAndSave):
            self.saves.add(answer.path)
            return True
        return isinstance(answer, bool | np.bool_) and bool(answer)


def _taking_state(hook: Callable[..., Any]) -> Callable[[TrainingState], Any]:
    """cito's hooks take no argument, and neither does a built-in one such as `time.time`."""
    return hook if takes(hook, 1) and not (inspect.isbuiltin(hook) and takes(hook, 0)) else lambda _: hook()
