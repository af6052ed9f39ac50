"""Through one code, the best that any network can do is a curve."""

import numpy as np
import pandas as pd
import pytest

from pycito import dnn


@pytest.fixture
def table():
    return pd.DataFrame(np.random.default_rng(0).uniform(1, 2, (100, 4)), columns=["x", "z", "v", "y"])


def has_linear_path(*given, **arguments):
    model = dnn(*given, **{"hidden": 1, "epochs": 0, "seed": 1, "verbose": False} | arguments)
    return "linear.weight" in model.coef()["net_parameters"]


def test_the_predictions_of_one_code_lie_on_a_line(table):
    model = dnn("cbind(z, x) ~ x + z", table, hidden=1, ensemble=1, epochs=20, seed=1, verbose=False)
    assert model.predict(type="response").corr().abs().min().min() == pytest.approx(1, abs=1e-4)


@pytest.mark.parametrize(
    "formula",
    [
        "cbind(x, z) ~ x + z",
        "cbind(v, z) ~ x + z + v",
        "cbind(z, x, y) ~ x + z",
        "cbind(z, x) ~ scale(x) + I(100 * z + 3)",
        "cbind(z + x, z - x) ~ x + z",
        "cbind(log(z), exp(x)) ~ x + z",
    ],
)
def test_responses_that_repeat_the_inputs_get_no_linear_path(table, formula):
    assert not has_linear_path(formula, table)


def test_arrays_are_recognised_by_their_values(table):
    X = table.to_numpy()
    assert not has_linear_path(X=X, Y=((X - X.mean(0)) / X.std(0))[:, ::-1].round(3))
    assert not has_linear_path(X=(X > 1.5) * 1.0, Y=(X > 1.5)[:, [2, 0]] * 1.0, loss="binomial")


@pytest.mark.parametrize(
    "formula",
    ["cbind(y, v) ~ x + z", "I(2 * x) ~ x + z", "cbind(x > 1.9, y > 1.5, v > 1.5) ~ I(x > 1.9) + z"],
)
def test_regressions_keep_their_linear_path(table, formula):
    assert has_linear_path(formula, table)
