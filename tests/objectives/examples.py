"""Tables with several responses, and a loss for fairness."""

import numpy as np
import pandas as pd

MIXED = {"mass": "gaussian", "sex": "binomial", "count": "poisson"}


def animals(rows=120, seed=0):
    rng = np.random.default_rng(seed)
    a, b = rng.normal(size=(2, rows))
    return pd.DataFrame(
        {
            "a": a,
            "b": b,
            "mass": 4000 + 500 * a + 200 * rng.normal(size=rows),
            "sex": np.where(b + rng.logistic(size=rows) > 0, "male", "female"),
            "count": rng.poisson(np.exp(0.5 + 0.4 * a - 0.4 * b)),
        }
    )


def wages(rows=300, seed=0):
    """`a` gives the group away, and `b` does not."""
    rng = np.random.default_rng(seed)
    group = rng.random(rows) < 0.5
    a, b = 2 * group + rng.normal(size=rows), rng.normal(size=rows)
    wage = 30_000 + 5000 * (a + b + 0.3 * rng.normal(size=rows))
    return pd.DataFrame({"a": a, "b": b, "wage": wage, "group": np.where(group, "x", "y")})


def parity(pred, true, group, strength=1.0):
    return strength * ((pred - pred.mean()) * (group - group.mean())).mean() ** 2
