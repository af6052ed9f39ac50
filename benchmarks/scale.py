"""Default fits of very long and very wide tables, each in a process of its own: scale.py."""

import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pandas as pd
from timing import print_machine, print_table

from pycito import dnn

CASES = [  # rows, numeric columns, embedded levels
    (1_000_000, 20, 0),
    (1_000_000, 5, 50_000),
    (100, 2_000, 0),
]


def measure(rows: int, columns: int, levels: int) -> list[str]:
    rng, total = np.random.default_rng(0), rows + 5_000
    table = pd.DataFrame(rng.normal(size=(total, columns))).add_prefix("x")
    table["y"] = (
        2 * table["x0"] + np.sin(2 * table["x1"]) + table["x2"] * table["x3"] + rng.normal(size=total)
    )
    if levels:
        codes = rng.integers(levels, size=total)
        table["g"] = pd.Categorical.from_codes(codes, [f"level {k}" for k in range(levels)])
        table["y"] += rng.normal(size=levels)[codes]
    start = time.perf_counter()
    model = dnn("y ~ . + e(g, dim=4)" if levels else "y ~ .", table[:rows], seed=0, verbose=False)
    seconds = time.perf_counter() - start
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e6)
    score = model.score(table[rows:])
    name = f"{rows:,} x {columns:,}" + f", {levels:,} embedded levels" * bool(levels)
    return [name, f"{seconds:.1f}", f"{peak:.2f}", f"{score['loss']:.2f}", f"{score['baseline']:.2f}"]


if __name__ == "__main__":
    print_machine()
    with ProcessPoolExecutor(1, max_tasks_per_child=1) as pool:
        header = ["Table", "Seconds", "Peak GB of the process", "mse on new rows (noise: 1)", "Baseline"]
        print_table(header, pool.map(measure, *zip(*CASES, strict=True)))
