"""Bad input is refused before training, and odd input works."""

import numpy as np
import pandas as pd
import pytest
import torch

from pycito import CitoError, CitoWarning, dnn
from pycito.fitting import job
from tests.fitting import quick


@pytest.fixture
def no_training(monkeypatch):
    monkeypatch.setattr(job, "train", lambda *_: pytest.fail("training started"))


@pytest.mark.usefixtures("no_training")
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"epoch": 3}, "no argument 'epoch'. Did you mean 'epochs'"),
        ({"lambda": 0.1}, "Did you mean 'lambda_'"),
        ({"formula": "y ~ sitte"}, "'sitte'.*Did you mean 'site'"),
        ({"formula": "~ a"}, "no response"),
        ({"formula": np.zeros((3, 2))}, r"dnn\(X=X, Y=y\)"),
        ({"data": None}, "either a formula and data, or X and Y"),
        ({"loss": "poison"}, "Did you mean 'poisson'"),
        ({"formula": "a ~ b", "loss": "poisson"}, "'a'|a "),
        ({"formula": "label ~ b", "loss": "mse"}, "label"),
        ({"formula": "count ~ b", "loss": "binomial"}, "count"),
        ({"hidden": (5, 0)}, "hidden must be at least 1"),
        ({"hidden": "wide"}, "hidden must be a number"),
        ({"hidden": (10**5, 10**5)}, "exceed the limit"),
        ({"activation": "rellu"}, "Did you mean 'relu'"),
        ({"activation": ["relu"] * 3}, "activation has 3 values.*2"),
        ({"bias": 1.5}, "bias must be True or False"),
        ({"dropout": 1}, "dropout must be at least 0 and below 1"),
        ({"lr": 0}, "lr must be above 0"),
        ({"lr": np.nan}, "lr must be finite"),
        ({"epochs": 2.5}, "epochs must be a whole number"),
        ({"batchsize": 0}, "batchsize must be at least 1"),
        ({"lambda_": -1}, "lambda_ must be at least 0"),
        ({"alpha": 2}, "alpha must be at least 0 and at most 1"),
        ({"optimizer": "Adam"}, "Did you mean 'adam'"),
        ({"optimizer": torch.optim.Adam}, "config_optimizer"),
        ({"validation": 1}, "validation must be at least 0 and below 1"),
        ({"validation": [120]}, "from 0 to 119"),
        ({"validation": range(120)}, "none is left to train on"),
        ({"validation": [0.5]}, "row positions"),
        ({"early_stopping": 0}, "early_stopping must be at least 1"),
        ({"bootstrap": -1}, "bootstrap must be at least 0"),
        ({"bootstrap": True}, "bootstrap must be a number"),
        ({"bootstrap": 5, "ensemble": 2}, "cannot be combined"),
        ({"bootstrap_blocking_variable": "Site"}, "Did you mean 'site'"),
        ({"weights": "a"}, "not negative"),
        ({"weights": "g"}, "weights must be numbers"),
        ({"weights": [1, 2]}, "2 rows, but the data has 120"),
        ({"weights": np.ones((120, 2))}, "weights has 2 columns"),
        ({"weights": np.zeros(120)}, "Every row has weight 0"),
        ({"weights": pd.Series(1.0, range(119, -1, -1))}, "another order"),
        ({"class_weights": "balanced"}, "needs one class per row"),
        ({"formula": "label ~ a", "class_weights": {"lwo": 2}}, "Did you mean 'low'"),
        ({"na_action": "omit"}, "drop, impute, raise"),
        ({"seed": -1}, "seed must be at least 0"),
        ({"device": "gpu"}, "not offered"),
        ({"device": "cuda:99"}, "not available"),
        ({"start": {"l_2.weight": 0}}, "which this model lacks"),
        ({"start": {"l_1.weight": np.zeros((1, 8))}}, r"needs \(8, 1\)"),
        ({"start": {"l_1.bias": np.zeros((2, 8))}, "bootstrap": 3}, "holds 2 members"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_refused(rows, arguments, message):
    with pytest.raises(CitoError, match=message) as caught:
        quick(**{"formula": "y ~ a", "data": rows} | arguments)
    assert isinstance(caught.value, ValueError | TypeError)


@pytest.mark.usefixtures("no_training")
@pytest.mark.parametrize("column", ["a", "y", "w"])
def test_infinite_values_are_named(rows, column):
    rows.loc[7, column] = np.inf
    with pytest.raises(CitoError, match=rf"(?s)(?=.*7)(?=.*{'weights' if column == 'w' else column})"):
        quick("y ~ a", rows, weights="w")


@pytest.mark.usefixtures("no_training")
def test_tables_without_complete_rows(rows):
    with pytest.raises(CitoError, match="rows"):
        quick("y ~ a", rows.iloc[:0])
    rows.loc[:60, "a"] = rows.loc[60:, "b"] = np.nan
    with pytest.raises(CitoError, match=r"no complete rows.*a: 61, b: 60.*impute"):
        quick("y ~ a + b", rows, na_action="drop")


def test_dropped_rows_are_counted_and_change_nothing_else(rows):
    gaps = rows.copy()
    gaps.loc[[1, 2], "a"] = gaps.loc[[2, 3], "y"] = gaps.loc[9, "w"] = np.nan
    with pytest.warns(CitoWarning, match="Dropped 4 of 120 rows.*a: 2.*weights: 1") as caught:
        model = dnn("y ~ a", gaps, weights="w", na_action="drop", epochs=2, seed=1, verbose=False)
    assert caught[0].filename == __file__
    assert model.predict().equals(
        dnn("y ~ a", gaps.dropna(), weights="w", epochs=2, seed=1, verbose=False).predict()
    )
    with pytest.raises(CitoError, match="3 of 120 rows have missing values"):
        quick("y ~ a", gaps, na_action="raise")


@pytest.mark.parametrize(
    "settings", [{}, {"bootstrap": 8}, {"optimizer": "sgd"}, {"hidden": None}, {"validation": 0.1}]
)
def test_four_rows_and_one_predictor(settings):
    table = pd.DataFrame({"x": [1, 2, 3, 4], "y": [10, 21, 29, 41]})
    model = dnn("y ~ x", table, **settings, seed=0, verbose=False)
    assert model.score()["loss"] < model.baseloss / 2


@pytest.mark.parametrize("settings", [{}, {"hidden": None, "epochs": None}])
def test_a_constant_column_has_no_effect(rows, settings):
    model = quick("y ~ a + constant", rows.assign(constant=0.1), **settings)
    np.testing.assert_array_equal(model.predict(rows.assign(constant=50.0)), model.predict())


def test_a_constant_response_is_predicted(rows):
    np.testing.assert_allclose(quick("y ~ a", rows.assign(y=7.0), epochs=50).predict(), 7, atol=0.02)
