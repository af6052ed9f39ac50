"""The whole dnn() call beside scikit-learn, a lean torch loop, skorch and JAX: speed.py [--runs N].

For one fit a peer counts with the better of one thread and all; for bootstraps it gets all cores.
"""

import argparse
import os
from collections.abc import Iterator
from functools import partial
from itertools import pairwise

import numpy as np
import pandas as pd
import torch
from peers import (
    AS_PEERS,
    EPOCHS,
    HIDDEN,
    bootstrap,
    fit_jax,
    fit_sklearn,
    fit_skorch,
    fit_torch,
    on_one_thread,
    simulate,
)
from timing import print_machine, print_table, race

from pycito import dnn

# rows, columns, batch, replicates
WORKLOADS = [(150, 4, 15, 100), (2_000, 10, 200, 100), (20_000, 20, 256, 20)]
HEADER = ["Rows x columns, batch", "Job", "pycito", "scikit-learn", "torch loop", "Lead", "skorch"]
HEADER += ["JAX, first call", "JAX, compiled", "GFLOP/s", "Final loss"]


def fit_pycito(table: pd.DataFrame, batch: int, bootstrap: int) -> float:
    model = dnn("y ~ .", table, **AS_PEERS, batchsize=batch, bootstrap=bootstrap, seed=0, verbose=False)
    return float(model.losses["train_l"].to_numpy()[EPOCHS - 1 :: EPOCHS].mean())


def gigaflops(rows: int, columns: int, members: int) -> float:
    """Of the matrix products: three for each layer, but the first passes no gradient on."""
    sizes = [inputs * outputs for inputs, outputs in pairwise([columns, *HIDDEN, 1])]
    return 2 * (3 * sum(sizes) - sizes[0]) * rows * EPOCHS * members / 1e9


def print_best_products(size: int = 2048) -> None:
    import jax.numpy as jnp

    matrix = np.ones((size, size), np.float32)
    tensor, array = torch.from_numpy(matrix), jnp.asarray(matrix)
    products = {
        "NumPy": lambda: matrix @ matrix,
        "torch": lambda: tensor @ tensor,
        "JAX": lambda: (array @ array).block_until_ready(),
    }
    rates = [f"{name} {2 * size**3 / 1e9 / seconds:.0f}" for name, (seconds, _) in race(products, 5).items()]
    print(f"GFLOP/s of a large matrix product on all cores: {', '.join(rates)}")


def measure(runs: int) -> Iterator[list[str]]:
    peers, cores = {"sklearn": fit_sklearn, "torch": fit_torch}, os.cpu_count() or 1
    for peer in (*peers.values(), fit_skorch):  # starts workers and loads libraries, which nobody pays for
        bootstrap(peer, *simulate(20, 4), 20, 8)
        peer(*simulate(20, 4), 20, 0)
    for rows, columns, batch, replicates in WORKLOADS:
        x, y = simulate(rows, columns)
        table = pd.DataFrame(x).add_prefix("x").assign(y=y)
        fit_pycito(table.head(20), batch, 0)
        single = {name: partial(peer, x, y, batch, 0) for name, peer in peers.items()}
        single |= {f"{name}, one thread": partial(on_one_thread, peer) for name, peer in single.items()}
        several = {name: partial(bootstrap, peer, x, y, batch, replicates) for name, peer in peers.items()}
        # skorch is far behind, so it fits once on each core, and its bootstrap is scaled up from that.
        skorch = race({"": partial(bootstrap, fit_skorch, x, y, batch, cores)}, 1)[""][0]
        for count, contenders in ((0, single), (replicates, several)):
            jax = partial(fit_jax, x, y, batch, count)
            first_call = race({"": partial(jax, compiled=False)}, 1)[""][0]
            ours = {"pycito": partial(fit_pycito, table, batch, count), "jax": partial(jax, compiled=True)}
            timed = race(ours | contenders, runs if count else 2 * runs - 1)
            best = [
                min(timed[key] for key in timed if key.startswith(name)) for name in ("pycito", *peers, "jax")
            ]
            own, sklearn, loop, compiled = (seconds for seconds, _ in best)
            yield [
                f"{rows:,} x {columns}, {batch}",
                f"{count} bootstraps" if count else "one fit",
                *(f"{seconds:.3g}" for seconds in (own, sklearn, loop)),
                f"{min(sklearn, loop) / own:.1f}x",
                *(f"{seconds:.3g}" for seconds in (skorch * max(1, count / cores), first_call, compiled)),
                f"{gigaflops(rows, columns, max(count, 1)) / own:.0f}",
                " / ".join(f"{loss:.3f}" for _, loss in best),
            ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=5)
    print_machine()
    print_best_products()
    print_table(HEADER, measure(parser.parse_args().runs))
