"""Running a job to its end under the user's control."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeVar

from pycito.arrays.functions import name_of
from pycito.control.callbacks import Function
from pycito.control.checkpoints import Checkpointer
from pycito.control.options import Control
from pycito.control.supervisor import Supervisor
from pycito.errors import CitoError, TrainingError, warn
from pycito.report.live import meter_for, scene_of
from pycito.training.fit import Fit
from pycito.training.job import Job
from pycito.training.progress import Meter
from pycito.training.runs import UNSTEERED, Steering

Model = TypeVar("Model", bound=Any)


def finish(
    job: Job,
    control: Control,
    kind: type[Model],
    epoch: str | None = None,
    keeper: Checkpointer | None = None,
    meter: Meter | None = None,
) -> Model:
    """Train, and return a model of class `kind` that uses the best or last `epoch`.

    The caller has claimed any checkpoint folder. A resumed job comes with its `keeper`.
    """
    watched = bool(control.callbacks or control.hooks)
    if watched:  # each member's every epoch is to be seen, so none takes over a pilot's work
        job.pilot = replace(job.pilot, reused=False)
    progress, steering, supervisor = job.progress(), UNSTEERED, None
    progress.show_on(meter or meter_for(job.fit.options.run), lambda: scene_of(job))
    if watched:
        supervisor = Supervisor(control, job.fit, lambda fit: kind(fit, "last"), progress)
        steering = Steering(supervisor.after_step, supervisor.after_round, every_iteration=True)
    if control.checkpoint and not keeper:
        names = [
            name_of(each.function) if isinstance(each, Function) else type(each).__name__
            for each in control.callbacks
        ]
        keeper = Checkpointer.begin(control.checkpoint, job, epoch, names, list(control.hooks))
    # Watched L-BFGS pauses within its members' runs, and a snapshot there would lack its memory.
    resumable = not (watched and job.fit.settings.optimizer is None)
    try:
        job.run(progress, _kept(steering, keeper if resumable else None), _kept(UNSTEERED, keeper))
    except (KeyboardInterrupt, Exception) as error:
        # Neither Ctrl-C nor a slip in a callback is to cost the epochs so far.
        if isinstance(error, KeyboardInterrupt) or (watched and not isinstance(error, TrainingError)):
            _attach_model(error, job.standing(), lambda fit: kind(fit, epoch))
        raise
    if keeper:
        keeper.write(final=True)
    model = kind(job.fit, epoch)
    for path in supervisor.saves if supervisor else ():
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
    return model


def _kept(steering: Steering, keeper: Checkpointer | None) -> Steering:
    """Checkpoints come after callbacks, so that they have what those decided."""
    if keeper is None:
        return steering

    def after_round(store: Callable[[], None]) -> None:
        if steering.after_round:
            steering.after_round(store)
        keeper.after_round(store)

    return replace(steering, after_round=after_round)


def _attach_model(error: Any, fit: Fit, as_model: Callable[[Fit], Any]) -> None:
    """Ctrl-C stays a plain KeyboardInterrupt, for which alone Python ends a script as the shell expects."""
    model = error.model = as_model(fit) if any(member.history for member in fit.members) else None
    how = (
        "The model as of the last whole epoch is this exception's .model: in a notebook, "
        f"`import sys; model = sys.last_value.model`; in a script, `except {type(error).__name__} as stop: "
        "model = stop.model`. Go on with model.continue_training()."
    )
    if isinstance(error, KeyboardInterrupt):
        when = " before its first epoch ended." if model is None else f". {how}"
        error.args = (f"Training was interrupted{when}",)
    elif model is not None:
        error.add_note(how)
