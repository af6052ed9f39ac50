"""The public names, signatures and table columns, on which code outside the project relies."""

import inspect

import numpy as np
import pandas as pd
import pytest
import torch
from plotly.graph_objects import Figure

import pycito
from pycito import CitoDNN, dnn

QUICK = {"epochs": 2, "seed": 1, "verbose": False}
TRAINING = """loss custom_parameters weights optimizer lr lr_scheduler epochs batchsize shuffle lambda_ alpha
    validation early_stopping burnin baseloss bootstrap bootstrap_blocking_variable bootstrap_parallel tuning
    device verbose plot hooks ce seed standardize ensemble na_action class_weights start callbacks checkpoint
    metrics"""
ON_ARRAYS = "data_augmentation image_transformation_functions"
ESTIMATES = ["variable", "response", "estimate", "se", "lower", "upper", "p_value"]
CURVES = ["variable", "response", "x", "estimate", "se", "lower", "upper"]

# Each function starts with these arguments, and has the defaults that are given.
SIGNATURES = {
    "tune": "lower, upper, fixed, additional, values",
    "config_tuning": "CV=5, steps=10, parallel, NGPU, cancel, bootstrap_final, bootstrap_parallel, blocking, "
    "return_models",
    "config_optimizer": "type",
    "config_lr_scheduler": "type",
    "create_architecture": "layers, default_n_neurons=10, default_n_kernels=10, default_kernel_size, "
    "default_stride, default_padding, default_dilation, default_bias, default_activation, "
    "default_normalization, default_dropout",
    "conv": "n_kernels, kernel_size, stride, padding, dilation, bias, activation, normalization, dropout",
    "max_pool": "kernel_size, stride, padding, dilation",
    "avg_pool": "kernel_size, stride, padding",
    "linear": "n_neurons, bias, activation, normalization, dropout",
    "transfer": "name, pretrained=True, freeze=True, rgb=True",
    "simulate_shapes": "n, size, channels=1, seed",
    "load": "path, data=None",
    "resume": "folder",
}
METHODS = {
    "predict": "newdata=None, type='response', reduce='mean', return_embeddings=False, unseen='warn'",
    "predict_interval": "newdata=None, kind='confidence', level=0.95",
    "summary": "importance=None, type='response', n_permute=10",
    "conditional_effects": "data=None, interactions=False, type='response', method='analytical', "
    "epsilon=0.1, by=None",
    "importance": "method",
    "ale": "variable=None, data=None, type='response', analytical=True, center=False, K=10, "
    "ALE_type='quantile'",
    "pdp": "variable=None, data=None, type='response', ice=False, resolution_ice=20",
    "continue_training": "epochs=32, data=None, changed_params=None, init_optimizer=False",
    "coef": "member=None",
    "embeddings": "column, member=0",
    "residuals": "type='response'",
    "simulate": "nsim=1, newdata=None, seed=None",
    "score": "data",
    "model_matrix": "newdata=None",
    "plot": "plot_type",
    "save": "path, keep_data=False",
}


@pytest.fixture
def model(rows):
    return dnn("y ~ a + g + e(site, dim=2)", rows, loss="gaussian", bootstrap=3, **QUICK)


@pytest.mark.parametrize(
    ("function", "positional", "keywords"),
    [
        (pycito.dnn, "formula data", "X Y hidden activation bias dropout context"),
        (pycito.cnn, "X Y architecture", ON_ARRAYS),
        (
            pycito.mmn,
            "formula dataList",
            f"fusion_hidden fusion_activation fusion_bias fusion_dropout {ON_ARRAYS}",
        ),
    ],
)
def test_a_fitting_function_takes_every_training_argument_by_name_only(function, positional, keywords):
    parameters = inspect.signature(function).parameters
    by_position = [name for name, each in parameters.items() if each.kind is not each.KEYWORD_ONLY]
    assert by_position == positional.split()
    assert set(f"{keywords} {TRAINING}".split()) <= set(parameters)


@pytest.mark.parametrize("name", [*SIGNATURES, *METHODS])
def test_arguments_keep_their_order_and_defaults(name):
    function = getattr(pycito if name in SIGNATURES else CitoDNN, name)
    actual = [each for each in inspect.signature(function).parameters.values() if each.name != "self"]
    promised = (SIGNATURES | METHODS)[name].split(", ")
    for text, each in zip(promised, actual[: len(promised)], strict=True):
        assert text in (each.name, f"{each.name}={each.default!r}")


def test_the_top_level_names():
    names = """dnn cnn mmn CitoDNN CitoCNN CitoMMN quantile objectives CitoError CitoWarning predict summary
        coef residuals plot analyze_training continue_training conditional_effects conditionalEffects ALE PDP
        maxPool avgPool"""
    assert {*names.split(), *SIGNATURES} <= set(pycito.__all__)


def test_results_have_their_columns_a_figure_and_a_display(model):
    importances = [model.importance(method) for method in ["ale", "ce", "permutation", "conditional"]]
    results = [(each, ESTIMATES) for each in [model.conditional_effects(), *importances]]
    for result, columns in [*results, (model.ale(), CURVES), (model.pdp(), CURVES)]:
        assert list(result.to_frame()) == columns
        assert isinstance(result.plot(), Figure)
        assert "<table" in result._repr_html_()
    summary = model.summary()
    assert list(summary.importance) == list(summary.effects) == ESTIMATES
    assert list(summary.importance["variable"]).count("g") == 1
    assert {"g[v]", "g[w]"} <= set(summary.effects["variable"])


def test_a_models_tables_have_their_labels(model, rows):
    new = rows.head(4).set_axis(list("wxyz"))
    for scale in ["link", "response"]:
        predicted = model.predict(new, type=scale)
        assert (list(predicted.index), list(predicted), predicted.columns.name) == (
            list("wxyz"),
            ["y"],
            scale,
        )
    assert model.predict(new, reduce="none").shape == (3, 4, 1)
    assert list(model.predict_interval(new)) == ["response", "estimate", "se", "lower", "upper"]
    assert list(model.losses) == ["member", "epoch", "train_l", "valid_l", "lr"]
    assert list(model.model_matrix()) == ["a", "gv", "gw"]
    assert model.embeddings("site").shape == (rows["site"].nunique(), 2)
    assert list(model.loss_parameters.to_frame()["variable"]) == ["sigma"]
    assert len(model.models) == len(model.status) == 3
    assert isinstance(model.net, torch.nn.Module)


def test_without_a_bootstrap_only_the_recipe_has_errors(rows):
    model = dnn("label ~ a + g", rows, **QUICK)
    errors = ["se", "lower", "upper", "p_value"]
    assert model.summary().effects[errors].notna().all(axis=None)
    named = dnn("label ~ a + g", rows, optimizer="sgd", **QUICK)
    assert named.summary().effects[errors].isna().all(axis=None)
    assert isinstance(model.predict(type="class").dtype, pd.CategoricalDtype)


def test_coefficients_have_citos_names(rows):
    settings = {"optimizer": "sgd", "hidden": [4, 3], "dropout": [0.1, 0], "bootstrap": 2}
    model = dnn("count ~ a + e(g)", rows, loss="nbinom", **settings, **QUICK)
    one = model.coef(member=0)
    assert list(one["loss_parameters"]) == ["theta"]
    layers = {f"l_{k}.{part}" for k in (1, 4, 6) for part in ("weight", "bias")}
    assert set(one["net_parameters"]) == {"e_1.weight", *layers}
    assert np.shape(model.coef()["net_parameters"]["l_4.weight"]) == (2, 3, 4)
