"""Bootstraps on threads and on joblib's workers, all on this machine: cluster.py [backend ...].

The backends are loky and dask, and ray if it is named.
"""

import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from typing import Any

import joblib
import numpy as np
import pandas as pd
from peers import AS_PEERS, simulate
from timing import print_machine, print_table, race

from pycito import dnn

CORES = os.cpu_count() or 1


def start(backend: str, running: ExitStack) -> None:
    if backend == "dask":
        from dask.distributed import Client

        running.enter_context(
            Client(n_workers=CORES, threads_per_worker=1, host="127.0.0.1", dashboard_address=None)
        )
    elif backend == "ray":
        os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
        import ray.util.joblib

        running.enter_context(ray.init("local", num_cpus=CORES, include_dashboard=False))
        ray.util.joblib.register_ray()


def fit(table: pd.DataFrame, backend: str, **settings: Any) -> np.ndarray:
    with joblib.parallel_config(backend=backend, n_jobs=CORES):
        return np.asarray(dnn("y ~ .", table, bootstrap=100, seed=0, verbose=False, **settings).predict())


def measure(backends: list[str]) -> Iterator[list[str]]:
    usual, small = (
        pd.DataFrame(x).add_prefix("x").assign(y=y) for x, y in (simulate(2_000, 10), simulate(150, 4))
    )
    reference = None
    for backend in ["threading", *backends]:
        with ExitStack() as running:
            start(backend, running)
            (first, _), (later, found) = (race({"": partial(fit, usual, backend)}, n)[""] for n in (1, 3))
            short, _ = race({"": partial(fit, small, backend, **AS_PEERS, batchsize=15)}, 5)[""]
        reference = found if reference is None else reference
        yield [
            backend,
            f"{first:.1f}",
            f"{later:.1f}",
            f"{np.abs(found - reference).max():.1g}",
            f"{short:.2f}",
        ]


if __name__ == "__main__":
    print_machine()
    header = ["Backend", "First call", "Later calls", "Largest difference from threads", "150 x 4 with Adam"]
    print_table(header, measure(sys.argv[1:] or ["loky", "dask"]))
