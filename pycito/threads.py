"""Running chunks on several cores, without the thread pools of torch and BLAS fighting them."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, contextmanager
from functools import cache
from typing import TypeVar

import torch
from threadpoolctl import ThreadpoolController

Task = TypeVar("Task")

_blas_lock = threading.Lock()


def available_threads() -> int:
    """torch's own number, so that OMP_NUM_THREADS, torch.set_num_threads and joblib's limits all hold."""
    return torch.get_num_threads()


def run_all(
    work: Callable[[Task], None],
    tasks: Sequence[Task],
    workers: int,
    blas_threads: int = 1,
    cancel: Callable[[], None] = lambda: None,
) -> None:
    """Do all tasks. On an error or Ctrl-C, `cancel` tells those that are running to end."""

    def alone(task: Task) -> None:
        torch.get_num_threads()  # torch sets a new thread's count on first use, which would undo the limit
        with _pools("openmp").limit(limits=1):  # holds for this thread only
            work(task)

    with _limited_blas(blas_threads):
        if workers == 1:
            for task in tasks:
                alone(task)
            return
        pool = ThreadPoolExecutor(workers)
        try:
            for done in as_completed([pool.submit(alone, task) for task in tasks]):
                done.result()
        except BaseException:
            cancel()
            raise
        finally:
            pool.shutdown(cancel_futures=True)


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
