"""Tables and models with known answers."""

import numpy as np
import pandas as pd

from pycito import dnn


def sample(rows=120, seed=0):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(
        {
            "a": rng.normal(size=rows),
            "b": rng.normal(1, 2, rows),
            "p": rng.uniform(0.5, 3, rows),
            "f": rng.choice(["u", "v", "w"], rows),
            "g": rng.choice(list("ABCDE"), rows),
        }
    )
    return data.assign(y=data.a + 0.5 * data.b + (data.f == "v") + rng.normal(size=rows))


def fit(formula, data, **arguments):
    return dnn(formula, data, **{"seed": 1, "verbose": False} | arguments)


def untrained(formula, data, **arguments):
    return fit(
        formula, data, **{"epochs": 0, "optimizer": "sgd", "hidden": (7, 6), "activation": "tanh"} | arguments
    )


def linear(formula, data, slopes, intercept=0.0, **arguments):
    start = {"net_parameters": {"l_1.weight": np.array([slopes], float), "l_1.bias": np.array([intercept])}}
    return untrained(formula, data, hidden=None, activation=None, start=start, **arguments)


def estimates(result, column="estimate"):
    return result.to_frame().set_index("variable")[column]
