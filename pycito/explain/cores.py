"""Spreading an explanation's tiles over the cores.

Between the tiles lie many small operations. If the thread pools of torch and BLAS took those, their idle
threads would spin on the cores that the tiles need, which on a busy machine costs several times the work.
"""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import wraps
from typing import ParamSpec, TypeVar

import numpy as np

from pycito.threads import available_threads, run_all

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")
Tile = TypeVar("Tile")

_FEWEST_TILES_PER_THREAD = 4
_threads: ContextVar[int | None] = ContextVar("threads", default=None)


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


def on_all_cores(work: Callable[[Tile], None], tiles: Sequence[Tile]) -> None:
    workers = max(1, min(_threads.get() or available_threads(), len(tiles) // _FEWEST_TILES_PER_THREAD))

    def work_through(first: int) -> None:
        with np.errstate(invalid="ignore", over="ignore"):
            for tile in tiles[first::workers]:
                work(tile)

    run_all(work_through, range(workers), workers)
