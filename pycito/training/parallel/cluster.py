"""Chunks of members on the workers of the user's joblib backend.

joblib cannot address a worker, and what dask scatters is lost with the worker that holds it. So the first
tasks carry the problems, each worker keeps them, and one that lacks them hands its task back.
"""

from __future__ import annotations

import pickle
import signal
import sys
import threading
import uuid
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any
from weakref import WeakKeyDictionary

from pycito.errors import ArgumentError
from pycito.training.parallel.chunks import Stack
from pycito.training.progress import Progress
from pycito.training.tensors import TrainingTensors

Work = Callable[[Stack], None]
States = list[dict[str, Any]]

_KEPT_PARCELS = 2  # per worker
_CALLERS_OWN = ("settings", "split", "hook_results")  # of a member; training leaves them as they are


def cluster_workers(wanted: int | None) -> int:
    """How many workers of a configured backend to use, given `bootstrap_parallel`; 0 to train here."""
    if "joblib" not in sys.modules or wanted in (False, 1) or _in_dask_worker():
        return 0
    import joblib

    with joblib.parallel_config() as config:
        backend, n_jobs = joblib.parallel.get_active_backend()
        configured = config["backend"] is backend or n_jobs is not None
    if not configured or backend.nesting_level or getattr(backend, "supports_sharedmem", False):
        return 0
    if (wanted := wanted or n_jobs or -1) == 1:
        return 0
    workers = backend.effective_n_jobs(wanted)
    return min(workers, wanted) if wanted > 0 else workers  # dask counts all its threads, whatever is asked


def _in_dask_worker() -> bool:
    """There, joblib offers the whole cluster again, and does not say that the call is nested."""
    try:
        return "distributed" in sys.modules and bool(sys.modules["distributed"].get_worker())
    except ValueError:
        return False


@dataclass(eq=False)
class _Parcel:
    """Problems that are pickled together, so that the rows which they share are sent once."""

    key: str
    content: bytes
    copies_due: int

    def for_next_task(self) -> bytes | None:
        self.copies_due -= 1
        return self.content if self.copies_due >= 0 else None


_parcels: WeakKeyDictionary[TrainingTensors, tuple[_Parcel, int]] = (
    WeakKeyDictionary()
)  # with the place in it


class Cluster:
    """Inside it, the backend keeps its workers."""

    def __init__(self, chunks: Sequence[Stack], workers: int, progress: Progress) -> None:
        import joblib

        self._workers, self._progress = workers, progress
        if new := [each for each in dict.fromkeys(chunk.tensors for chunk in chunks) if each not in _parcels]:
            parcel = _Parcel(uuid.uuid4().hex, _pickled(new), workers)
            _parcels.update({tensors: (parcel, place) for place, tensors in enumerate(new)})
        self._streams = joblib.parallel.get_active_backend()[0].supports_return_generator
        self._parallel = joblib.Parallel(
            workers,
            return_as="generator_unordered" if self._streams else "list",
            batch_size=1,
            pre_dispatch=workers,
        )

    def __enter__(self) -> Cluster:
        self._parallel.__enter__()
        return self

    def __exit__(self, *error: object) -> None:
        self._parallel.__exit__(*error)

    def run(self, work: Work, chunks: Sequence[Stack], after_chunk: Callable[[], None]) -> None:
        """Do `work` on a copy of each chunk, and take over its members' new state as soon as it is back."""
        while chunks:
            returned = []
            with _prompt_interrupt(self._progress), _aborted_on_error(self._answers(work, chunks)) as answers:
                for number, states in answers:
                    if states is None:
                        returned.append(chunks[number])
                    else:
                        self._take_over(chunks[number], states)
                        after_chunk()
                    self._progress.check()
            for chunk in returned:
                parcel, _ = _parcels[chunk.tensors]
                parcel.copies_due = min(max(parcel.copies_due, 0) + 1, self._workers)
            chunks = returned

    def _answers(
        self, work: Work, chunks: Sequence[Stack]
    ) -> Generator[tuple[int, States | None], None, None]:
        from joblib import delayed

        def dataset(number: int) -> Any:
            tensors, members = chunks[number]
            parcel, place = _parcels[tensors]
            job = _pickled((work, place, list(members)))
            return delayed(_on_worker)(number, job, parcel.key, parcel.for_next_task())

        # A backend that answers only when all its tasks are done, as Ray does, gets one per worker at a time.
        wave = len(chunks) if self._streams else self._workers
        for start in range(0, len(chunks), wave):
            yield from self._parallel(map(dataset, range(len(chunks))[start : start + wave]))

    def _take_over(self, chunk: Stack, states: States) -> None:
        before = sum(member.epochs_left for member in chunk.members)
        for member, state in zip(chunk.members, states, strict=True):
            vars(member).update(state)
        self._progress.advance(before - sum(member.epochs_left for member in chunk.members))


def _pickled(value: object) -> bytes:
    from joblib import wrap_non_picklable_objects

    try:
        return pickle.dumps(wrap_non_picklable_objects(value, keep_wrapper=False), pickle.HIGHEST_PROTOCOL)
    except (pickle.PicklingError, TypeError) as error:
        raise ArgumentError(
            f"The fit cannot be sent to joblib's workers: {error}. Keep such objects out of the loss, "
            "metrics, schedule and transforms, or train in this process with bootstrap_parallel=False."
        ) from error


@contextmanager
def _aborted_on_error(answers: Generator) -> Iterator[Generator]:
    """joblib drops its tasks on an error, whereas merely closing its generator would also warn."""
    try:
        yield answers
    except BaseException as error:
        answers.throw(error)
        raise


@contextmanager
def _prompt_interrupt(progress: Progress) -> Iterator[None]:
    """No member is half updated in this process, so Ctrl-C need not wait for the next chunk."""
    deferring = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(deferring):
        yield
        return

    def interrupt(number: int, frame: Any) -> None:
        deferring(number, frame)
        progress.check()

    signal.signal(signal.SIGINT, interrupt)
    try:
        progress.check()
        yield
    finally:
        signal.signal(signal.SIGINT, deferring)


_unpacked: dict[str, list[TrainingTensors]] = {}  # on a worker, by parcel; the last was used most recently
_unpacking = threading.Lock()


def _on_worker(number: int, job: bytes, key: str, content: bytes | None) -> tuple[int, States | None]:
    with _unpacking:
        all_tensors = _unpacked.pop(key, None) or (pickle.loads(content) if content else None)
        if all_tensors is None:
            return number, None
        _unpacked[key] = all_tensors
        for old in list(_unpacked)[:-_KEPT_PARCELS]:
            del _unpacked[old]
    work, place, members = pickle.loads(job)
    work(Stack(all_tensors[place], members))
    return number, [
        {name: value for name, value in vars(member).items() if name not in _CALLERS_OWN}
        for member in members
    ]
