"""The training loop when the workers of the user's joblib backend run the chunks."""

import math
import pickle
import signal
import sys
import threading
from collections.abc import Generator, Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from typing import Any

from pycito.errors import ArgumentError, warn
from pycito.memory import runs
from pycito.threads import one_thread
from pycito.training.parallel.chunks import Stack, chunked, stacked
from pycito.training.progress import Progress
from pycito.training.runs import ChunkRunner, TrainingHooks, number_chunks

States = list[dict[str, Any]]  # of a chunk's members

_UNCHANGED = ("settings", "split", "hook_results")  # a member's fields that need not travel back


def remote_workers(stacks: Sequence[Stack], wanted: int | None, training_hooks: TrainingHooks) -> int:
    """How many workers are to train these members; 0 to train here."""
    members = [member for stack in stacks for member in stack.members]
    if len(members) < 2 or stacks[0].tensors.device.type != "cpu":
        return 0
    if training_hooks.every_iteration and not members[0].settings.optimizer:  # L-BFGS would lose its memory
        return 0
    workers = cluster_workers(wanted)
    if workers and training_hooks.after_step:
        warn(
            "A callback runs after each batch, so the members train in this process and not on joblib's "
            "workers. Use callbacks that run after each epoch, or pass bootstrap_parallel=False."
        )
        return 0
    return workers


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


def train_on_cluster(
    stacks: Sequence[Stack], workers: int, progress: Progress, training_hooks: TrainingHooks
) -> None:
    """Train a copy of each chunk on a worker, and take over its members' state as soon as it is back."""
    import joblib

    members = [member for stack in stacks for member in stack.members]
    if len({member.chunk for member in members}) < workers:  # a resumed fit's chunks may be too few
        for member in members:
            member.chunk = None
    chunks = chunked(stacked(stacks), workers)
    number_chunks(chunks)
    after_round = training_hooks.after_round or (lambda store: None)
    by_epoch = bool(training_hooks.after_round and members[0].settings.optimizer)
    streams = joblib.parallel.get_active_backend()[0].supports_return_generator
    # As bytes, the rows are part of each task. dask would scatter arrays, which are lost with their worker.
    pickled_rows = cache(_pickled)

    def task(number: int) -> Any:
        tensors, members = chunks[number]
        epochs = 1 if by_epoch else math.inf
        return joblib.delayed(_on_worker)(number, pickled_rows(tensors), _pickled(list(members)), epochs)

    def answers(numbers: list[int]) -> Generator[tuple[int, States], None, None]:
        # A backend that answers only when all its tasks are done, as Ray does, gets one per worker at a time.
        for some in runs(len(numbers), len(numbers) if streams else workers):
            yield from parallel(map(task, numbers[some]))

    order = "generator_unordered" if streams else "list"
    with joblib.Parallel(workers, return_as=order, pre_dispatch=workers) as parallel:
        while active := [number for number, chunk in enumerate(chunks) if chunk.epochs_left]:
            with _prompt_interrupt(progress), _aborted_on_error(answers(active)) as returned:
                for number, states in returned:
                    before = chunks[number].epochs_left
                    for member, state in zip(chunks[number].members, states, strict=True):
                        vars(member).update(state)
                    progress.advance(before - chunks[number].epochs_left)
                    if not by_epoch:
                        after_round(lambda: None)  # members that have come back are up to date
                    progress.check()
            if by_epoch:
                after_round(lambda: None)


def _on_worker(number: int, tensors: bytes, members: bytes, epochs: float) -> tuple[int, States]:
    """A worker's task. It takes one core, as the backend counts one worker per core."""
    chunk = Stack(pickle.loads(tensors), pickle.loads(members))
    runner = ChunkRunner(chunk, Progress(0, "", verbose=False), None)
    with one_thread():
        runner.advance(epochs)
    runner.store()
    return number, [
        {k: v for k, v in vars(member).items() if k not in _UNCHANGED} for member in chunk.members
    ]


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
