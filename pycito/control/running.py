"""Running a job to its end under the user's control."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

from pycito.arrays.functions import name_of
from pycito.control.budget import Budget
from pycito.control.callbacks import Callback, Function
from pycito.control.checkpoints import Checkpointer
from pycito.control.options import Control
from pycito.control.rescue import attach_model
from pycito.control.supervisor import Supervisor
from pycito.errors import CitoError, TrainingError, warn
from pycito.fitting.job import Job
from pycito.report.live import meter_for, scene_of
from pycito.training.progress import Meter
from pycito.training.runs import RoundHook, TrainingHooks

AnyModel = TypeVar("AnyModel", bound=Any)


def finish(
    job: Job,
    control: Control,
    kind: type[AnyModel],
    epoch: str | None = None,
    writer: Checkpointer | None = None,
    meter: Meter | None = None,
) -> AnyModel:
    """Train, and return a model of class `kind` that uses the best or last `epoch`.

    The caller has claimed any checkpoint folder. A resumed job comes with its `writer`.
    """
    try:
        watched = bool(control.watchers or control.hooks)
        if watched:  # each member's every epoch is to be seen, so none takes over a pilot's work
            job.pilot = replace(job.pilot, reused=False)
        progress = job.progress()
        progress.show_on(meter or meter_for(job.fit.options.run), lambda: scene_of(job))
        supervisor = (
            Supervisor(control, job.fit, lambda fit: kind(fit, "last"), progress) if watched else None
        )
        if control.checkpoint and not writer:
            names = [_name_of(callback) for callback in control.callbacks]
            writer = Checkpointer.begin(control.checkpoint, job, epoch, names, list(control.hooks))
        budget = Budget(job, control.seconds, progress) if control.seconds < math.inf else None
        job.run(progress, *_steerings(job, supervisor, budget, writer))
        if writer:
            writer.write(final=True)
        model = kind(job.fit, epoch)
        for path in supervisor.saves if supervisor else ():
            _save(model, path, control)
        return model
    except BaseException as error:
        # Whatever ends the call, it is not to cost the epochs so far.
        if not isinstance(error, TrainingError):
            attach_model(error, lambda: kind(job.standing(), epoch) if job.has_trained else None)
        raise


def _name_of(callback: Callback) -> str:
    return name_of(callback.function) if isinstance(callback, Function) else type(callback).__name__


def _steerings(
    job: Job, supervisor: Supervisor | None, budget: Budget | None, writer: Checkpointer | None
) -> tuple[TrainingHooks, TrainingHooks]:
    """What is called while the members train, and while the pilot does."""
    steered = bool(supervisor or budget)
    # Steered L-BFGS pauses within its members' runs, and a snapshot there would lack its memory.
    resumable = not (steered and job.fit.settings.optimizer is None)
    # The members' snapshots have what callbacks decided. The pilot's are written before it may be given up.
    of_members = [part.after_round for part in (supervisor, budget, writer if resumable else None) if part]
    of_pilot = [writer.after_round if writer else None, budget.after_pilot_round if budget else None]
    after_step = supervisor.after_step if supervisor else None
    return TrainingHooks(after_step, _in_turn(of_members), steered), TrainingHooks(
        after_round=_in_turn(of_pilot)
    )


def _save(model: Any, path: Path | None, control: Control) -> None:
    """Do as a callback's `stop_and_save` asked. Without a path, the last checkpoint has done it."""
    if path:
        try:
            model.save(path)
        except CitoError as error:
            warn(f"stop_and_save failed, so call model.save(path) yourself. {error}")
    elif not control.checkpoint:
        warn(
            "A callback said 'stop_and_save', but there is no checkpoint folder, so nothing was saved. "
            "Call model.save(path), or return pycito.stop_and_save(path)."
        )


def _in_turn(hooks: Sequence[RoundHook | None]) -> RoundHook | None:
    def after_round(store: Callable[[], None]) -> None:
        for hook in filter(None, hooks):
            hook(store)

    return after_round if any(hooks) else None
