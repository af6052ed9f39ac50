"""Ways to combine several objectives, compared on held-out rows.

python benchmarks/objectives.py FOLDER, where the folder holds penguins.csv and salamanders.csv.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

from pycito import dnn
from pycito.families import objectives

SPLITS = 5
WAYS = {"plain sum": {"normalize": False}, "weights": {}, "min_norm": {"combine": "min_norm"}}
TRAINING = {"recipe": {}, "adam": {"optimizer": "adam", "validation": 0.2}}


def cases(folder):
    penguins = pd.read_csv(folder / "penguins.csv").dropna()
    salamanders = pd.read_csv(folder / "salamanders.csv").drop(columns="site")
    yield "penguins", penguins, {"body_mass_g": "gaussian", "sex": "binomial", "species": "softmax"}
    yield "penguins, mse", penguins, {"body_mass_g": "mse", "sex": "binomial"}
    yield "salamanders", salamanders, {"count": "poisson", "mined": "binomial", "Wtemp": "gaussian"}


def held_out_losses(data, losses, way, training, seed):
    test = np.random.default_rng(seed).random(len(data)) < 0.25
    model = dnn("~ .", data[~test], loss=objectives(losses, **way), seed=seed, verbose=False, **training)
    return model.score(data[test])[[f"{name}_l" for name in losses]]


def conflict(way, seed):
    """The worse R² of two responses, a million times apart in scale, that must share one hidden unit."""
    a, b, c = np.random.default_rng(0).normal(size=(3, 400))
    data = {"a": a, "b": b, "large": 1000 * (a + 0.1 * c), "small": (0.6 * a + 0.8 * b) / 1000}
    loss = objectives({"large": "mse", "small": "mse"}, **way)
    model = dnn("~ .", data, loss=loss, hidden=1, optimizer="adam", validation=0.25, seed=seed, verbose=False)
    return model.score()[["large_r2", "small_r2"]].min()


if __name__ == "__main__":
    worse = pd.DataFrame({name: [conflict(way, seed) for seed in range(10)] for name, way in WAYS.items()})
    print("conflict", worse.agg(["median", "min", "max"]).round(2), sep="\n", flush=True)
    for title, data, losses in cases(Path(sys.argv[1])):
        table = {
            (how, name): sum(held_out_losses(data, losses, way, training, seed) for seed in range(SPLITS))
            for how, training in TRAINING.items()
            for name, way in WAYS.items()
        }
        print(title, (pd.DataFrame(table).T / SPLITS).round(3), sep="\n", flush=True)
