"""1,000 bootstraps on 2,000 rows beside a lean torch loop on the same GPU: gpu.py [--device D] [--runs N].

Both train (50, 50) ReLU networks with Adam for 100 epochs in batches of 200. The loop trains one replicate
after another, so it is timed on a few of them and scaled to all.
"""

import argparse
import sys
from functools import partial

import numpy as np
import pandas as pd
import torch
from peers import EPOCHS, HIDDEN, LR, dense, simulate
from timing import print_table, race
from torch import nn

from pycito import CitoError, dnn
from pycito.training.parallel.devices import check_device

ROWS, COLUMNS, BATCH = 2_000, 10, 200
FEW = 10  # replicates that the loop trains, and that the CPU repeats


def fit_pycito(table: pd.DataFrame, device: str, replicates: int) -> np.ndarray:
    """Each replicate's final loss."""
    settings = {"hidden": HIDDEN, "activation": "relu", "optimizer": "adam", "lr": LR, "epochs": EPOCHS}
    model = dnn(
        "y ~ .",
        table,
        **settings,
        batchsize=BATCH,
        bootstrap=replicates,
        device=device,
        seed=0,
        verbose=False,
    )
    return model.losses["train_l"].to_numpy()[EPOCHS - 1 :: EPOCHS]


def fit_torch(device: str, x: np.ndarray, y: np.ndarray, batch: int, seed: int) -> float:
    """One replicate. It reads from the GPU only once, at the end."""
    torch.manual_seed(seed)
    rows = np.random.default_rng(seed).integers(len(x), size=len(x))
    inputs, targets = torch.from_numpy(x[rows]).to(device), torch.from_numpy(y[rows, None]).to(device)
    net = dense([x.shape[1], *HIDDEN, 1]).to(device)
    optimizer = torch.optim.Adam(net.parameters(), LR, fused=True)
    for _ in range(EPOCHS):
        order, losses = torch.randperm(len(x), device=device), []
        for some_x, some_y in zip(inputs[order].split(batch), targets[order].split(batch), strict=True):
            optimizer.zero_grad()
            loss = nn.functional.mse_loss(net(some_x), some_y)
            loss.backward()
            optimizer.step()
            losses.append(loss.detach())
    return float(torch.stack(losses).mean())


def measure(device: str, replicates: int, runs: int) -> list[str]:
    x, y = simulate(ROWS, COLUMNS)
    table = pd.DataFrame(x).add_prefix("x").assign(y=y)

    def loop(count: int) -> list[float]:
        return [fit_torch(device, x, y, BATCH, seed) for seed in range(count)]

    loop(1)  # these load the GPU's kernels, which no contender pays for
    fit_pycito(table, device, 2)
    contenders = {"pycito": partial(fit_pycito, table, device, replicates), "loop": partial(loop, FEW)}
    (seconds, losses), (for_few, loop_losses) = race(contenders, runs).values()
    for_all = for_few * replicates / FEW
    means = (losses.mean(), np.mean(loop_losses), losses[:FEW].mean(), fit_pycito(table, "cpu", FEW).mean())
    return [
        f"{seconds:.2f}",
        f"{for_all:.1f}",
        f"{for_all / seconds:.1f}x",
        "{:.3f} / {:.3f}".format(*means[:2]),
        "{:.4f} / {:.4f}".format(*means[2:]),
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--replicates", type=int, default=1000)
    parser.add_argument("--runs", type=int, default=3)
    given = parser.parse_args()
    try:
        gpu = check_device(given.device)
    except CitoError:
        sys.exit(f"This benchmark needs a GPU, and torch finds no {given.device!r}.")
    print(f"{torch.cuda.get_device_name(gpu) if gpu.type == 'cuda' else gpu}; torch {torch.__version__}")
    header = ["pycito (s)", "torch loop (s)", "Lead", "Final loss", f"First {FEW}: GPU / CPU"]
    print_table(header, [measure(given.device, given.replicates, given.runs)])
