"""A fit's settings, after a way through JSON, repeat it."""

import json

import numpy as np
import pandas as pd
import pytest
from statsmodels.genmod import families as sm

import pycito
from pycito import CitoError, CitoWarning, config_lr_scheduler, config_optimizer, config_tuning, tune
from tests.fitting import quick
from tests.storage.examples import assert_same, fit_cnn, fit_mmn, images, inputs, table


def through_json(model):
    return json.loads(json.dumps(model.settings, allow_nan=False))


@pytest.mark.parametrize(
    "arguments",
    [
        {"loss": pycito.quantile([0.2, 0.7])},
        {"loss": sm.Binomial(sm.links.Probit())},
        {"seed": None, "hidden": "auto"},
        {"hidden": None, "epochs": None, "weights": np.linspace(1, 2, 120), "bootstrap": np.int64(2)},
        {
            "optimizer": config_optimizer("adam", betas=(0.8, 0.9)),
            "lr_scheduler": config_lr_scheduler("step", step_size=2, learning_rates={1: 0.1}),
            "hidden": np.array([3, 4]),
            "early_stopping": np.inf,
            "validation": pd.Series(np.arange(120) % 4 == 0),
            "class_weights": {1: 2},
            "bootstrap_blocking_variable": pd.Series(list("abcd") * 30),
            "metrics": ("auc",),
            "start": {"net_parameters": {"l_1.bias": np.ones(3, np.float32)}},
        },
        {
            "hidden": tune((2, 1), (9, 2)),
            "lr": tune(),
            "tuning": config_tuning(CV=2, steps=2, blocking="site"),
        },
        {"hidden": tune(values=[(2, 1), (3, 2)]), "tuning": config_tuning(CV=2, steps=2)},
    ],
)
def test_settings_repeat_a_dnn(rows, reloaded, arguments):
    context = {"k": 2, "unused": rows}
    model = quick("hit ~ I(a * k) + g", rows, **{"loss": "binomial", "context": context} | arguments)
    assert_same(pycito.dnn(data=rows, **through_json(model)), model)
    assert reloaded(model, keep_data=True).settings == model.settings


def test_settings_repeat_a_fit_to_arrays():
    model = fit_cnn(data_augmentation=("flip", "noise"))
    assert_same(pycito.cnn(images(), table()["label"], **through_json(model)), model)
    model = fit_mmn(fusion_activation="tanh")
    assert_same(pycito.mmn(dataList=inputs(), **through_json(model)), model)
    model = pycito.dnn(X=table()[["a", "b"]], Y=table()["y"], epochs=2, verbose=False)
    assert_same(pycito.dnn(X=table()[["a", "b"]], Y=table()["y"], **through_json(model)), model)


def test_functions_stay_and_data_is_left_out(rows, reloaded):
    def absolute(pred, true):
        return (pred - true).abs()

    model = quick("y ~ a", rows, loss=absolute, weights=rows["w"], validation=rows[:9])
    with pytest.warns(CitoWarning, match="lack weights and validation"):
        settings = reloaded(model, loss=absolute).settings
    assert_same(pycito.dnn(data=rows, weights=rows["w"], validation=rows[:9], **settings), model)


def test_changing_the_settings_does_not_change_the_model(rows):
    model = quick("y ~ a", rows)
    model.settings["hidden"].append(1)
    assert model.settings["hidden"] == [8, 6]


@pytest.mark.parametrize("wrong", [{"lr": {"tune": {"low": 1}}}, {"lr": {"tune": 3}}, {"tuning": {"cv": 3}}])
def test_wrong_dicts_for_tuning(rows, wrong):
    with pytest.raises(CitoError, match="tun"):
        quick("y ~ a", rows, **wrong)
