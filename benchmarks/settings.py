"""The time of dnn() under each loss and optimiser, as a multiple of mse with Adam: settings.py [--runs N]."""

import argparse
from functools import partial

import numpy as np
import pandas as pd
from timing import print_machine, print_table, race

from pycito import dnn, quantile

WORKLOADS = [(150, 4, 15, 0), (2_000, 10, 200, 0), (150, 4, 15, 30)]  # rows, columns, batch, replicates
RESPONSES = {
    **dict.fromkeys(["mse", "mae", "gaussian", "heteroscedastic", "quantile", "custom"], "real"),
    **dict.fromkeys(["binomial", "bernoulli"], "I(real > 0)"),
    **dict.fromkeys(["cross-entropy", "multinomial", "clogit"], "label"),
    **dict.fromkeys(["poisson", "nbinom", "zip", "zinb"], "count"),
    **dict.fromkeys(["gamma", "inverse-gaussian"], "exp(real / 2)"),
    "beta": "I(1 / (1 + exp(real)))",
    "tweedie": "I(count * exp(real / 4))",
    "mvp": "cbind(real > 0, count > 0, x0 + real > 1)",
}
LOSSES = {"quantile": quantile([0.1, 0.5, 0.9]), "custom": lambda pred, true: (pred - true).square()}
OPTIMIZERS = ["sgd", "adamw", "adadelta", "adagrad", "rmsprop", "rprop"]


def relative_times(rows: int, columns: int, batch: int, replicates: int, runs: int) -> list[str]:
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x")
    predictors = " + ".join(table.columns)
    table["real"] = table["x0"] * table["x1"] / 2 + rng.normal(size=rows)
    table["count"] = rng.poisson(np.exp(table["real"] / 2))
    table["label"] = pd.qcut(table["real"], 3).astype(str)

    def fit(loss: str, optimizer: str) -> None:
        steps = {"optimizer": optimizer, "lr": 0.003, "batchsize": batch, "bootstrap": replicates}
        formula = f"{RESPONSES[loss]} ~ {predictors}"
        dnn(formula, table, activation="relu", loss=LOSSES.get(loss, loss), **steps, seed=0, verbose=False)

    contenders = {loss: partial(fit, loss, "adam") for loss in RESPONSES}
    timed = race(contenders | {name: partial(fit, "mse", name) for name in OPTIMIZERS}, runs, rest=0)
    return [f"{seconds / timed['mse'][0]:.1f}" for seconds, _ in timed.values()]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    print_machine()
    columns = [relative_times(*workload, parser.parse_args().runs) for workload in WORKLOADS]
    header = [f"{n:,} x {p}" + f", {count} bootstraps" * bool(count) for n, p, _, count in WORKLOADS]
    print_table(["Loss or optimiser", *header], zip([*RESPONSES, *OPTIMIZERS], *columns, strict=True))
