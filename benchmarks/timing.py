"""Timing contenders side by side, and printing the result."""

import os
import platform
import statistics
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from importlib.metadata import version
from typing import Any

from threadpoolctl import threadpool_info


def race(
    contenders: Mapping[str, Callable[[], Any]], runs: int, rest: float = 0.2
) -> dict[str, tuple[float, Any]]:
    """Each contender's median seconds and last result. They take turns, so drift hits all alike."""
    seconds: dict[str, list[float]] = {name: [] for name in contenders}
    results = {}
    for _ in range(runs):
        for name, contender in contenders.items():
            time.sleep(rest)  # lets the spinning threads of the one before go to sleep
            start = time.perf_counter()
            results[name] = contender()
            seconds[name].append(time.perf_counter() - start)
    return {name: (statistics.median(seconds[name]), results[name]) for name in contenders}


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    print(f"\n| {' | '.join(header)} |\n|{'---|' * len(header)}")
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def print_machine() -> None:
    kernels = {pool["architecture"] for pool in threadpool_info() if pool["internal_api"] == "openblas"}
    libraries = ", ".join(f"{name} {version(name)}" for name in ("torch", "numpy", "scikit-learn"))
    print(f"{os.cpu_count()} cores, {platform.machine()}; {libraries}; OpenBLAS kernel {', '.join(kernels)}")
