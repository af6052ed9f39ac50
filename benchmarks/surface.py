"""Importing, predicting and large fits, and how they grow: surface.py."""

import compileall
import statistics
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import psutil
from timing import print_machine, print_table

import pycito

PLAIN = {"hidden": (50, 50), "activation": "relu", "optimizer": "adam", "epochs": 10, "batchsize": 200}
IMPORT = "import time, pandas, torch; t = time.perf_counter(); import pycito; print(time.perf_counter() - t)"


def simulate(rows: int, columns: int) -> pd.DataFrame:
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x")
    return table.assign(y=table["x0"] * table["x1"] + rng.normal(size=rows))


def fit(table: pd.DataFrame, **settings: Any) -> pycito.CitoDNN:
    return pycito.dnn("y ~ .", table, seed=0, verbose=False, **settings)


def seconds(call: Callable[[], object], runs: int = 1) -> float:
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def peak_gigabytes(call: Callable[[], object]) -> float:
    """The rise of the resident memory, sampled from another thread."""
    process, done = psutil.Process(), threading.Event()
    sizes = [process.memory_info().rss]

    def watch() -> None:
        while not done.wait(0.005):
            sizes.append(process.memory_info().rss)

    threading.Thread(target=watch).start()
    try:
        call()
    finally:
        done.set()
    return (max(sizes) - sizes[0]) / 1e9


def row(name: str, call: Callable[[], object]) -> list[str]:
    taken: list[float] = []
    memory = peak_gigabytes(lambda: taken.append(seconds(call)))
    return [name, f"{taken[0]:.3g}", f"{memory:.2f}"]


def measure() -> Iterator[list[str]]:
    compileall.compile_dir(Path(pycito.__file__).parent, quiet=1)  # as installing it does
    imports = [float(subprocess.check_output([sys.executable, "-c", IMPORT])) for _ in range(5)]
    yield ["`import pycito`, after torch and pandas", f"{statistics.median(imports):.2f}", ""]
    table = simulate(2_000, 10)
    model, one = fit(table, bootstrap=30, epochs=10), table.head(1)
    yield [
        "Predict one row, 30 members of the recipe",
        f"{seconds(partial(model.predict, one), 200):.2g}",
        "",
    ]
    for rows in (500_000, 5_000_000):
        yield row(f"Predict {rows:,} rows, the same model", partial(model.predict, simulate(rows, 10)))
    for members in (100, 1_000):
        name = f"{members:,} bootstraps of 2,000 x 10, 10 epochs"
        yield row(name, partial(fit, table, bootstrap=members, **PLAIN))
    for rows, columns in ((2_000, 500), (2_000, 5_000), (100_000, 10), (1_000_000, 10)):
        yield row(
            f"One fit of {rows:,} x {columns:,}, 10 epochs", partial(fit, simulate(rows, columns), **PLAIN)
        )


if __name__ == "__main__":
    print_machine()
    print_table(["Job", "Seconds", "Further GB at the peak"], measure())
