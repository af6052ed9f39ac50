"""A checkpoint folder: the rows of one run, and its latest snapshots."""

from __future__ import annotations

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from filelock import FileLock, Timeout

from pycito.errors import StorageError, warn
from pycito.fitting.fit import Fit
from pycito.fitting.job import Job
from pycito.storage.container import PARTIAL, NewerFileError, as_damage
from pycito.storage.documents import Passed, read_record, write_record
from pycito.storage.records import Run, Snapshot
from pycito.storage.rows import Packing, check_same_rows, with_candidates

SUFFIX = ".checkpoint"
_RUN, _LOCK = f"data{SUFFIX}", ".lock"
_STAGES = ("pilot", "epoch", "final")
_SNAPSHOT = re.compile(rf"({'|'.join(_STAGES)})(?:-([0-9]+))?{re.escape(SUFFIX)}")


@dataclass(frozen=True)
class Folder:
    """The folder of one run's checkpoints."""

    path: Path

    def snapshots(self) -> list[Path]:
        """The oldest first."""
        found = [_SNAPSHOT.fullmatch(file.name) for file in self.path.glob(f"*{SUFFIX}")]
        order = {match[0]: (_STAGES.index(match[1]), int(match[2] or 0)) for match in found if match}
        return [self.path / name for name in sorted(order, key=order.__getitem__)]

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """No other run can use the folder meanwhile. The claim ends with the process, however that ends."""
        lock = FileLock(self.path / _LOCK, blocking=False)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout:
            raise StorageError(
                f"Another run is writing checkpoints to {str(self.path)!r}. Give each run its own folder."
            ) from None
        except OSError as error:
            raise StorageError(
                f"Checkpoints cannot be written to {str(self.path)!r}: {error.strerror}. Name another folder."
            ) from error
        try:
            yield
        finally:
            lock.release()

    def check_unused(self) -> None:
        if self.snapshots():
            raise StorageError(
                f"{str(self.path)!r} holds the checkpoints of another run, which are never overwritten. "
                f"Finish or reopen that run with pycito.resume({str(self.path)!r}), or name another folder."
            )

    def remove_partial_files(self) -> None:
        for partial in self.path.glob(f"{PARTIAL}*"):
            shutil.rmtree(partial, ignore_errors=True)

    def write_run(self, run: Run, job: Job) -> None:
        write_record(self.path / _RUN, replace(run, dataset=Packing().named_by_rows(job.fit).dataset))

    def write_snapshot(self, run: Run, job: Job, rounds: int, final: bool = False) -> None:
        """Older ones go only once this one is whole."""
        packing = Packing()

        def packed(model: Fit) -> Fit:
            named = packing.named_by_rows(model)
            return packing.as_it_is(
                replace(named, data=run.row_counts) if model.data is run.dataset else named
            )

        fit = with_candidates(job.fit, packed)
        name = "final" if final else f"{'pilot' if job.pilot.rivals else 'epoch'}-{rounds:06d}"
        path = self.path / f"{name}{SUFFIX}"
        write_record(path, Snapshot(key=run.key, fit=fit, pilot=job.pilot, rounds=rounds))
        files = self.snapshots()
        for old in files[: max(0, files.index(path) + 1 - run.interval.keep)]:
            with suppress(OSError):  # Windows keeps a file that is open elsewhere; the next write tries again
                old.unlink()

    def read(self, passed: Passed, snapshot: Path | None = None) -> tuple[Run, Job, int]:
        """The run, its job and the job's rounds: from `snapshot`, or the latest one that is whole."""
        files = [snapshot] if snapshot else self.snapshots()
        if not files:
            raise StorageError(
                f"There is no checkpoint in {str(self.path)!r}. Name the folder that the fit had as "
                "checkpoint=. A fit that ended before its training began has none: start it again."
            )
        try:
            saved = _latest_whole(files, passed)
        except StorageError:
            if snapshot or files == self.snapshots():
                raise
            return self.read(passed)  # a run that is still going has replaced them
        run = read_record(self.path / _RUN, Run, passed)
        if saved.key != run.key:
            raise StorageError(
                f"The files in {str(self.path)!r} come from different runs. Keep each run in its own folder."
            )
        with as_damage(self.path / _RUN):
            check_same_rows(
                run.dataset, run.row_counts.fingerprints
            )  # files of samples may have changed since
        fit = with_candidates(
            saved.fit,
            lambda model: replace(model, data=run.dataset) if model.data == run.row_counts else model,
        )
        return run, Job(fit, saved.pilot), saved.rounds


def _latest_whole(files: list[Path], passed: Passed) -> Snapshot:
    *earlier, latest = files
    try:
        return read_record(latest, Snapshot, passed)
    except StorageError as error:
        if not earlier or isinstance(error, NewerFileError) or not latest.exists():
            raise
        warn(f"{latest.name} cannot be read, so {earlier[-1].name} is used instead. {error}")
        return _latest_whole(earlier, passed)
