"""`checkpoint=`: when a job is written to its folder."""

import os
import secrets
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Self

from pycito.checks import call_with_dict, check_count, check_number, read_path
from pycito.errors import StorageError, warn
from pycito.fitting.job import Job
from pycito.storage.folder import Folder
from pycito.storage.records import Interval, Run
from pycito.storage.rows import fingerprints

_SHORTEST_PAUSE, _LONGEST_PAUSE = 1.0, 60.0  # seconds
_PAUSE_PER_WRITE = 20  # so that writing takes at most a twentieth of the time


@dataclass(frozen=True)
class Checkpoint:
    """Where and how often a fit writes checkpoints, as `config_checkpoint` returns it."""

    folder: Folder
    interval: Interval


def config_checkpoint(
    folder: str | os.PathLike, every: int | None = None, seconds: float | None = None, keep: int = 2
) -> Checkpoint:
    """Where and how often a fit writes checkpoints, from which ``pycito.resume`` finishes it.

    The first is written before the first epoch, and the last when training ends. They hold the data too.

    Parameters
    ----------
    folder
        It is created if need be, and must not hold another run.
    every, seconds
        Write after every so many epochs, or after the first epoch that ends so long after the last write.
        With neither, the pause grows from a second to a minute.
    keep
        How many of the latest snapshots to keep. Each has the best weights so far, and the last.

    Examples
    --------
    >>> import tempfile, plotly.data, pycito
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     checkpoint = config_checkpoint(folder, every=2, keep=3)
    ...     model = pycito.dnn("tip ~ .", plotly.data.tips(), epochs=4, checkpoint=checkpoint, verbose=False)
    ...     pycito.resume(folder).losses.equals(model.losses)
    True
    """
    interval = Interval(
        None if every is None else check_count("every", every, 1),
        None if seconds is None else check_number("seconds", seconds, 0),
        check_count("keep", keep, 1),
    )
    return Checkpoint(Folder(read_path("The checkpoint folder", folder)), interval)


def read_checkpoint(_: str, value: Any) -> Checkpoint | None:
    if isinstance(value, Mapping):
        return call_with_dict(config_checkpoint, {"folder": None, **value})
    return value if isinstance(value, Checkpoint | None) else config_checkpoint(value)


@contextmanager
def claim_for_new_run(checkpoint: Checkpoint | None) -> Iterator[None]:
    """To be entered before any tuning or training, so that a wrong folder costs no time."""
    if checkpoint is None:
        yield
        return
    with checkpoint.folder.claimed():
        checkpoint.folder.check_unused()
        yield


class Checkpointer:
    """The writer of a job's snapshots, which knows when the next is due."""

    def __init__(self, folder: Folder, run: Run, job: Job, rounds: int) -> None:
        self._folder, self._run, self._job, self._rounds = folder, run, job, rounds
        self._in_pilot, self._failing = bool(job.pilot.rivals), False
        self._began = time.monotonic()
        self._due = self._began + self._pause(0.0)
        folder.remove_partial_files()

    @classmethod
    def begin(
        cls, checkpoint: Checkpoint, job: Job, epoch: str | None, callbacks: list[str], hooks: list[str]
    ) -> Self:
        """Write the first checkpoint. If that fails, nothing is trained."""
        fit, folder = job.fit, checkpoint.folder
        run = Run(
            key=secrets.token_hex(16),
            dataset=fit.dataset,
            row_counts=replace(fit.row_counts, fingerprints=fingerprints(fit.dataset)),
            interval=checkpoint.interval,
            epoch=epoch,
            callbacks=tuple(callbacks),
            hooks=tuple(hooks),
        )
        rounds = max(len(member.history) for member in fit.members)
        folder.write_run(run, job)
        folder.write_snapshot(run, job, rounds)
        return cls(folder, run, job, rounds)

    def after_round(self, store: Callable[[], None]) -> None:
        if self._in_pilot and not self._job.pilot.rivals:
            self._in_pilot, self._rounds = False, 0
        self._rounds += 1
        every = self._run.interval.epochs
        if (every and self._rounds % every == 0) or time.monotonic() >= self._due:
            store()
            self.write()

    def write(self, final: bool = False) -> None:
        """A failure does not end the fit, which may well finish without a checkpoint."""
        began = time.monotonic()
        try:
            self._folder.write_snapshot(self._run, self._job, self._rounds, final)
            self._failing = False
        except StorageError as error:
            if not self._failing:
                warn(
                    "A checkpoint was skipped, and the one before it still holds. If it was the last, keep "
                    f"the model with model.save(path). {error}"
                )
            self._failing = True
        self._due = time.monotonic() + self._pause(time.monotonic() - began)

    def _pause(self, cost: float) -> float:
        interval = self._run.interval
        if interval.seconds is not None:
            return interval.seconds
        if interval.epochs:
            return float("inf")
        elapsed = time.monotonic() - self._began
        return max(min(max(elapsed, _SHORTEST_PAUSE), _LONGEST_PAUSE), _PAUSE_PER_WRITE * cost)
