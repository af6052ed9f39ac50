"""The whole dnn() call beside scikit-learn's MLP and a lean torch loop: speed.py [--runs N].

All train (50, 50) ReLU networks with Adam for 100 epochs on the same batches and the mean squared error.
For one fit a peer counts with the better of one thread and all; for bootstraps it gets all cores from joblib.
"""

import argparse
import warnings
from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd
import torch
from joblib import Parallel, delayed
from sklearn.neural_network import MLPRegressor
from threadpoolctl import threadpool_limits
from timing import print_machine, print_table, race
from torch import nn

from pycito import dnn

HIDDEN, LR, EPOCHS = (50, 50), 0.003, 100
WORKLOADS = [
    (150, 4, 15, 100),
    (2_000, 10, 200, 100),
    (20_000, 20, 256, 20),
]  # rows, columns, batch, replicates

Peer = Callable[[np.ndarray, np.ndarray, int, int], float]


def simulate(rows: int, columns: int) -> tuple[np.ndarray, np.ndarray]:
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows, columns))
    y = np.sin(2 * x[:, 0]) + x[:, 1] * x[:, 2] + x[:, 3] + rng.normal(0, 0.5, rows)
    return x.astype(np.float32), ((y - y.mean()) / y.std()).astype(np.float32)


def fit_pycito(table: pd.DataFrame, batch: int, bootstrap: int) -> float:
    settings = {"hidden": HIDDEN, "activation": "relu", "optimizer": "adam", "lr": LR, "epochs": EPOCHS}
    model = dnn("y ~ .", table, **settings, batchsize=batch, bootstrap=bootstrap, seed=0, verbose=False)
    return float(model.losses["train_l"].to_numpy()[EPOCHS - 1 :: EPOCHS].mean())


def fit_sklearn(x: np.ndarray, y: np.ndarray, batch: int, seed: int) -> float:
    steps = {"batch_size": batch, "learning_rate_init": LR, "max_iter": EPOCHS, "n_iter_no_change": EPOCHS}
    with warnings.catch_warnings(action="ignore"):
        return (
            2 * MLPRegressor(hidden_layer_sizes=HIDDEN, alpha=0, random_state=seed, **steps).fit(x, y).loss_
        )


def fit_torch(x: np.ndarray, y: np.ndarray, batch: int, seed: int) -> float:
    torch.manual_seed(seed)
    inputs, targets = torch.from_numpy(x), torch.from_numpy(y)[:, None]
    net = nn.Sequential(
        nn.Linear(x.shape[1], HIDDEN[0]), nn.ReLU(), nn.Linear(*HIDDEN), nn.ReLU(), nn.Linear(HIDDEN[1], 1)
    )
    optimizer = torch.optim.Adam(net.parameters(), LR, fused=True)
    for _ in range(EPOCHS):
        order, losses = torch.randperm(len(x)), []
        for some_x, some_y in zip(inputs[order].split(batch), targets[order].split(batch), strict=True):
            optimizer.zero_grad()
            loss = nn.functional.mse_loss(net(some_x), some_y)
            loss.backward()
            optimizer.step()
            losses.append(loss.detach())
    return float(torch.stack(losses).mean())


def on_one_thread(peer: Callable[[], float]) -> float:
    threads = torch.get_num_threads()
    with threadpool_limits(1):
        torch.set_num_threads(1)
        loss = peer()
    torch.set_num_threads(threads)
    return loss


def replicate(peer: Peer, x: np.ndarray, y: np.ndarray, batch: int, seed: int) -> float:
    rows = np.random.default_rng(seed).integers(len(x), size=len(x))
    return peer(x[rows], y[rows], batch, seed)


def bootstrap(peer: Peer, x: np.ndarray, y: np.ndarray, batch: int, replicates: int) -> float:
    jobs = (delayed(replicate)(peer, x, y, batch, seed) for seed in range(replicates))
    return float(np.mean(Parallel(n_jobs=-1)(jobs)))


def measure(runs: int) -> Iterator[list[str]]:
    peers = {"sklearn": fit_sklearn, "torch": fit_torch}
    for peer in peers.values():  # starts the workers and loads the libraries, which no contender pays for
        bootstrap(peer, *simulate(20, 4), 20, 8)
        peer(*simulate(20, 4), 20, 0)
    for rows, columns, batch, replicates in WORKLOADS:
        x, y = simulate(rows, columns)
        table = pd.DataFrame(x).add_prefix("x").assign(y=y)
        fit_pycito(table.head(20), batch, 0)
        single = {name: partial(peer, x, y, batch, 0) for name, peer in peers.items()}
        single |= {f"{name}, one thread": partial(on_one_thread, peer) for name, peer in single.items()}
        several = {name: partial(bootstrap, peer, x, y, batch, replicates) for name, peer in peers.items()}
        for count, contenders in ((0, single), (replicates, several)):
            timed = race({"pycito": partial(fit_pycito, table, batch, count)} | contenders, runs)
            best = [min(timed[key] for key in timed if key.startswith(name)) for name in ("pycito", *peers)]
            yield [
                f"{rows:,} x {columns}, {batch}",
                f"{count} bootstraps" if count else "one fit",
                *(f"{seconds:.3f}" for seconds, _ in best),
                f"{min(best[1:])[0] / best[0][0]:.1f}x",
                " / ".join(f"{loss:.3f}" for _, loss in best),
            ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=3)
    print_machine()
    header = [
        "Rows x columns, batch",
        "Job",
        "pycito (s)",
        "scikit-learn (s)",
        "torch loop (s)",
        "Lead",
        "Final loss",
    ]
    print_table(header, measure(parser.parse_args().runs))
