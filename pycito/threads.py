"""Running chunks of work on several cores.

The thread pools of torch and BLAS are held to one thread meanwhile. Their idle threads would spin on the
cores that the chunks need, which on a busy machine costs several times the work.
"""

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import AbstractContextManager, ExitStack, contextmanager
from contextvars import ContextVar
from functools import cache, wraps
from typing import NamedTuple, ParamSpec, TypeVar

import numpy as np
import torch
from threadpoolctl import ThreadpoolController

Item = TypeVar("Item")
Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")

_FEWEST_TILES_PER_THREAD = 4
_SIGNAL_PATIENCE = 0.1  # seconds; on Windows, Ctrl-C does not end a wait
_threads: ContextVar[int | None] = ContextVar("threads", default=None)
in_tile = ContextVar("in_tile", default=False)  # true in the work of `on_all_cores`
_blas_lock = threading.Lock()


class InnerThreads(NamedTuple):
    """The threads that each piece of work may use for its large operations."""

    blas: int = 1
    torch: int = 1


_NO_INNER_THREADS = InnerThreads()


def available_threads() -> int:
    """torch's own number, so that OMP_NUM_THREADS, torch.set_num_threads and joblib's limits all hold."""
    return torch.get_num_threads()


def run_all(
    work: Callable[[Item], None],
    items: Sequence[Item],
    workers: int,
    inner: InnerThreads = _NO_INNER_THREADS,
    cancel: Callable[[], None] = lambda: None,
) -> None:
    """Do `work` for all items. On an error or Ctrl-C, `cancel` tells those that are running to end."""

    def alone(item: Item) -> None:
        with _limited_torch(inner.torch):
            work(item)

    with _limited_blas(inner.blas):
        if workers == 1:
            for item in items:
                alone(item)
            return
        pool = ThreadPoolExecutor(workers)
        try:
            pending = {pool.submit(alone, item) for item in items}
            while pending:
                done, pending = wait(pending, _SIGNAL_PATIENCE, FIRST_EXCEPTION)
                for future in done:
                    future.result()
        except BaseException:
            cancel()
            raise
        finally:
            pool.shutdown(cancel_futures=True)


@contextmanager
def one_thread() -> Iterator[None]:
    """Hold BLAS and torch to one thread."""
    with _limited_blas(1), _limited_torch(1):
        yield


def with_own_threads(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Run `function` on one thread, and keep the others for its calls of `on_all_cores`."""

    @wraps(function)
    def limited(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Returned:
        token = _threads.set(_threads.get() or available_threads())
        try:
            with one_thread():
                return function(*args, **kwargs)
        finally:
            _threads.reset(token)

    return limited


def on_all_cores(work: Callable[[Item], None], tiles: Sequence[Item]) -> None:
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


def _limited_torch(threads: int) -> AbstractContextManager:
    """The limit holds for the calling thread only."""
    torch.get_num_threads()  # torch sets a new thread's count on first use, which would undo the limit
    return _pools("openmp").limit(limits=threads)


@contextmanager
def _limited_blas(threads: int) -> Iterator[None]:
    """BLAS has one count per process, so of several concurrent fits only the first sets and restores it."""
    with ExitStack() as undo:
        if _blas_lock.acquire(blocking=False):
            undo.callback(_blas_lock.release)
            undo.enter_context(_pools("blas").limit(limits=threads))
        yield
