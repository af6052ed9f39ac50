"""Time and memory of the explanations, beside cito's recorded times and scikit-learn in the same run.

OMP_NUM_THREADS=1 python benchmarks/explanations.py [--large]
"""

import argparse
import resource
import sys
import time
import timeit
import warnings

import numpy as np
import pandas as pd
import torch
from sklearn.exceptions import ConvergenceWarning
from sklearn.inspection import partial_dependence, permutation_importance
from sklearn.neural_network import MLPRegressor

from pycito import dnn

GRID, REPEATS = 200, 10


def simulate(rows):
    rng = np.random.default_rng(1)
    x = pd.DataFrame(rng.standard_normal((rows, 10)), columns=[f"x{k}" for k in range(10)])
    return x, np.sin(x.x0) + x.x1 * x.x2 + x.x3 + rng.normal(0, 0.5, rows)


def fastest(calls, rounds=7):
    """Milliseconds. The calls take turns, so that a busy machine slows them alike."""
    times = [[timeit.timeit(call, number=1) for call in calls] for _ in range(rounds)]
    return 1000 * np.min(times, 0)


def compare():
    x, y = (values.to_numpy() for values in simulate(2000))
    models = [
        dnn(
            X=x,
            Y=y,
            hidden=(50, 50),
            activation=activation,
            optimizer="adam",
            epochs=20,
            ce=False,
            seed=1,
            verbose=False,
        )
        for activation in ("relu", "selu", "silu")
    ]
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        peer = MLPRegressor(hidden_layer_sizes=(50, 50), max_iter=20, random_state=1).fit(x, y)
    tasks = {
        "summary": (lambda model: model.summary(), 240, None),
        "summary with permutation": (
            lambda model: model.summary("permutation", n_permute=REPEATS),
            1400,
            None,
        ),
        "permutation importance": (
            lambda model: model.importance("permutation", n_permute=REPEATS),
            None,
            lambda: permutation_importance(peer, x, y, n_repeats=REPEATS, random_state=1),
        ),
        "ALE": (lambda model: model.ale(), 270, None),
        "PDP": (
            lambda model: model.pdp(),
            21000,
            lambda: [partial_dependence(peer, x, [k], grid_resolution=GRID) for k in range(x.shape[1])],
        ),
    }
    print(f"One network (50, 50), 2,000 rows, 10 predictors, {torch.get_num_threads()} thread(s); ms.\n")
    print("| | relu | selu | silu | cito (recorded) | scikit-learn (relu) |\n" + "| --- " * 6 + "|")
    for name, (ours, cito, theirs) in tasks.items():
        calls = [lambda model=model, ours=ours: ours(model) for model in models]
        times = fastest([*calls, theirs] if theirs else calls, 3 if name == "PDP" else 15)
        cells = [f"{own:.0f}" for own in times[:3]]
        cells.append(f"{cito:,} ({cito / times[1]:.0f}x selu)" if cito else "")
        cells.append(f"{times[3]:.0f} ({times[3] / times[0]:.1f}x)" if theirs else "")
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


def large():
    x, y = simulate(100_000)
    model = dnn(X=x, Y=y, bootstrap=100, epochs=1, seed=1, verbose=False)
    tasks = {
        "summary": model.summary,
        "ALE": model.ale,
        "PDP of one variable": lambda: model.pdp("x0"),
        "prediction intervals": lambda: model.predict_interval(kind="prediction"),
    }
    print(
        "\n100 members, 100,000 rows.\n\n| After | Seconds | Peak memory of the process (MB) |\n"
        + "| --- " * 3
        + "|"
    )
    for name, task in tasks.items():
        started = time.perf_counter()
        task()
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (
            2**20 if sys.platform == "darwin" else 2**10
        )
        print(f"| {name} | {time.perf_counter() - started:.1f} | {peak:,.0f} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--large", action="store_true", help="also 100 members on 100,000 rows")
    with_large = parser.parse_args().large
    compare()
    if with_large:
        large()
