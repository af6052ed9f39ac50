"""Tuning beside scikit-learn's RandomizedSearchCV: tuning.py [--seeds N].

Both try 20 rates and penalties on 5 folds of 2,000 rows, with (50, 50) ReLU networks, Adam, batches of 200
and up to 100 epochs, and refit the winner. scikit-learn keeps its own rule for stopping early. The winners
are scored on 20,000 new rows.
"""

import argparse
import warnings
from functools import partial

import numpy as np
from scipy.stats import loguniform
from sklearn.model_selection import RandomizedSearchCV
from sklearn.neural_network import MLPRegressor
from speed import simulate
from timing import print_machine, print_table, race

from pycito import config_tuning, dnn, tune

ROWS, CANDIDATES = 2_000, 20


def tune_pycito(x: np.ndarray, y: np.ndarray, seed: int) -> np.ndarray:
    network = {"hidden": (50, 50), "activation": "relu", "optimizer": "adam", "epochs": 100, "batchsize": 200}
    tuned = {"lr": tune(1e-4, 1e-1), "lambda_": tune(1e-5, 1e-1), "tuning": config_tuning(steps=CANDIDATES)}
    model = dnn(X=x[:ROWS], Y=y[:ROWS], **network, **tuned, seed=seed, verbose=False)
    return model.predict(x[ROWS:]).to_numpy()[:, 0]


def tune_sklearn(x: np.ndarray, y: np.ndarray, seed: int) -> np.ndarray:
    network = MLPRegressor(hidden_layer_sizes=(50, 50), max_iter=100, batch_size=200, random_state=seed)
    # Its penalty is divided by the batch size, so this range reaches from none to too much, as ours does.
    ranges = {"learning_rate_init": loguniform(1e-4, 1e-1), "alpha": loguniform(1e-3, 1e1)}
    search = RandomizedSearchCV(network, ranges, n_iter=CANDIDATES, cv=5, n_jobs=2, random_state=seed)
    with warnings.catch_warnings(action="ignore"):
        return search.fit(x[:ROWS], y[:ROWS]).predict(x[ROWS:])


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    print_machine()
    x, y = simulate(ROWS + 20_000, 10)
    tune_sklearn(x[:50].repeat(41, 0)[:, :1], y[:50].repeat(41), 0)  # starts its workers
    results = []
    for seed in range(parser.parse_args().seeds):
        timed = race({tuner.__name__: partial(tuner, x, y, seed) for tuner in (tune_pycito, tune_sklearn)}, 1)
        (ours, _), (theirs, _) = timed.values()
        errors = [np.mean((predicted - y[ROWS:]) ** 2) for _, predicted in timed.values()]
        results.append(
            [seed, f"{ours:.2f}", f"{theirs:.2f}", f"{theirs / ours:.1f}x", *(f"{e:.4f}" for e in errors)]
        )
    print_table(["Seed", "pycito (s)", "scikit-learn (s)", "Lead", "pycito mse", "scikit-learn mse"], results)
