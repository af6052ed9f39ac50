"""Small multi-modal data, and short seeded fits to it."""

import numpy as np
import pandas as pd

from pycito import cnn, conv, create_architecture, linear, max_pool, mmn

SMALL = create_architecture(conv(3, activation="tanh"), max_pool(), linear(4, activation="tanh"))
FORMULA = "y ~ dnn(~ a + b + g, data=table, hidden=5) + cnn(X=images, architecture=arch)"
QUICK = {"epochs": 2, "seed": 1, "verbose": False}


def inputs(n=42, shape=(2, 6, 7), seed=0):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {"a": rng.normal(size=n), "b": rng.normal(50, 10, n), "g": rng.permutation(np.resize(list("uvw"), n))}
    )
    table["site"] = np.arange(n) % 12
    brightness = rng.normal(size=n)
    images = (rng.normal(3, 1, (*shape, n)) + brightness).astype(np.float32)
    y = table["a"].to_numpy() + brightness + rng.normal(0, 0.3, n)
    label = np.array(["low", "mid", "top"])[np.digitize(y, [-0.5, 0.5])]
    return {"table": table, "images": np.moveaxis(images, -1, 0), "y": y, "label": label, "arch": SMALL}


def quick_cnn(data, architecture=SMALL, response="y", **arguments):
    return cnn(data["images"], data[response], architecture, **QUICK | _two(arguments) | arguments)


def quick_mmn(data, formula=FORMULA, **arguments):
    return mmn(formula, data, **QUICK | {"fusion_hidden": 6} | _two(arguments) | arguments)


def _two(arguments):
    return {} if arguments.keys() & {"bootstrap", "optimizer"} else {"ensemble": 2}


def rows_of(data, rows):
    return {
        name: value if name == "arch" else value.iloc[rows] if name == "table" else value[rows]
        for name, value in data.items()
    }
