"""Running chunks of work on several cores.

The thread pools of torch and BLAS are held to one thread meanwhile. Their idle threads would spin on the
cores that the chunks need, which on a busy machine costs several times the work.
"""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache, wraps
from typing import NamedTuple, ParamSpec, TypeVar

import numpy as np
import torch
from threadpoolctl import ThreadpoolController

Task = TypeVar("Task")
Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")

_FEWEST_TILES_PER_THREAD = 4
_SIGNAL_PATIENCE = 0.1  # seconds; on Windows, Ctrl-C does not end a wait
_threads: ContextVar[int | None] = ContextVar("threads", default=None)
in_tile = ContextVar("in_tile", default=False)  # true in the work of `on_all_cores`
_blas_lock = threading.Lock()


class InnerThreads(NamedTuple):
    """What each task may use for its own large operations."""

    blas: int = 1
    torch: int = 1


_NO_INNER_THREADS = InnerThreads()


def available_threads() -> int:
    """torch's own number, so that OMP_NUM_THREADS, torch.set_num_threads and joblib's limits all hold."""
    return torch.get_num_threads()


def run_all(
    work: Callable[[Task], None],
    tasks: Sequence[Task],
    workers: int,
    inner: InnerThreads = _NO_INNER_THREADS,
    cancel: Callable[[], None] = lambda: None,
) -> None:
    """Do all tasks. On an error or Ctrl-C, `cancel` tells those that are running to end."""

    def alone(task: Task) -> None:
        torch.get_num_threads()  # torch sets a new thread's count on first use, which would undo the limit
        with _pools("openmp").limit(limits=inner.torch):  # holds for this thread only
            work(task)

    with _limited_blas(inner.blas):
        if workers == 1:
            for task in tasks:
                alone(task)
            return
        pool = ThreadPoolExecutor(workers)
        try:
            pending = {pool.submit(alone, task) for task in tasks}
            while pending:
                done, pending = wait(pending, _SIGNAL_PATIENCE, FIRST_EXCEPTION)
                for each in done:
                    each.result()
        except BaseException:
            cancel()
            raise
        finally:
            pool.shutdown(cancel_futures=True)


def with_own_threads(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Run `function` on one thread, and keep the others for its calls of `on_all_cores`."""

    @wraps(function)
    def limited(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Returned:
        token, results = _threads.set(_threads.get() or available_threads()), []
        try:
            run_all(lambda _: results.append(function(*args, **kwargs)), [None], 1)
        finally:
            _threads.reset(token)
        return results[0]

    return limited


def on_all_cores(work: Callable[[Task], None], tiles: Sequence[Task]) -> None:
    workers = max(1, min(_threads.get() or available_threads(), len(tiles) // _FEWEST_TILES_PER_THREAD))

    def work_through(first: int) -> None:
        token = in_tile.set(True)
        try:
            with np.errstate(invalid="ignore", over="ignore", under="ignore"):
                for tile in tiles[first::workers]:
                    work(tile)
        finally:
            in_tile.reset(token)

    run_all(work_through, range(workers), workers)


@cache
def blas_kernels() -> set[str | None]:
    """The processors that the loaded BLAS libraries have chosen their kernels for, where they say so."""
    return {pool.get("architecture") for pool in _pools("blas").info()} or {None}


@cache
def _pools(api: str) -> ThreadpoolController:
    return ThreadpoolController().select(user_api=api)


@contextmanager
def _limited_blas(threads: int) -> Iterator[None]:
    """BLAS has one count per process, so of several concurrent fits only the first sets and restores it."""
    with ExitStack() as undo:
        if _blas_lock.acquire(blocking=False):
            undo.callback(_blas_lock.release)
            undo.enter_context(_pools("blas").limit(limits=threads))
        yield
