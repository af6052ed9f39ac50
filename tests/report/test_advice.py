"""A model says when its training went wrong, and it is right about that."""

import html
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pycito import dnn, load
from pycito.families import objectives
from tests.fitting import quick


def table(n, seed, noise=0.5):
    rng = np.random.default_rng(seed)
    data = pd.DataFrame(rng.normal(size=(n, 6)), columns=list("abcdef"))
    return data.assign(y=data["a"] + data["b"] ** 2 + rng.normal(0, noise, n))


NEW = table(2000, 99)


def said(model):
    """The advice, which is the same in the text, the HTML and the figure, and without the data."""
    text = " ".join(repr(model).partition("Advice:")[2].split())
    assert text in html.unescape(model._repr_html_())
    assert text in " ".join(
        note.text.replace("<br>", " ") for note in model.analyze_training().layout.annotations
    )
    assert repr(type(model)(replace(model._fit, data=model._fit.row_counts), model.use_model_epoch)) == repr(
        model
    )
    return text


@pytest.mark.parametrize("settings", [{}, {"optimizer": "adam"}, {"hidden": None}, {"epochs": 0}])
def test_a_healthy_fit_gets_none(settings):
    assert not said(dnn("y ~ a + b", table(300, 0), seed=1, verbose=False, **settings))


def test_above_the_baseline(tmp_path):
    model = quick("y ~ .", table(200, 0), optimizer="sgd", lr=1e-6)
    assert re.search("above the baseline.*lr", said(model))
    assert model.score()["loss"] > model.baseloss
    model.save(tmp_path / "model")
    assert said(load(tmp_path / "model")) == said(model)
    assert not said(quick("y ~ 1", table(200, 0), optimizer="sgd", lr=1e-6))


def test_still_improving_and_more_epochs_help():
    model = quick("y ~ .", table(400, 0), optimizer="adam", lr=0.003, epochs=20, validation=0.2)
    assert re.search("still improving.*continue_training", said(model))
    assert model.continue_training(40).score(NEW)["loss"] < 0.8 * model.score(NEW)["loss"]


def test_overfitted_and_the_best_epoch_helps():
    settings = {"hidden": (50, 50), "optimizer": "adam", "epochs": 150, "validation": 0.4}
    model = quick("y ~ .", table(150, 0, noise=2), **settings)
    assert re.search("overfitted.*uses its best epoch.*early_stopping", said(model))
    best = model.score(NEW)["loss"]
    model.use_model_epoch = "last"
    assert "use_model_epoch = 'best'" in said(model)
    assert model.score(NEW)["loss"] > best
    assert not said(quick("y ~ .", table(150, 0, noise=2), early_stopping=10, **settings))


def test_names_stay_text_in_a_models_display(rows):
    def loss(pred, true):
        return (pred - true) ** 2

    loss.__name__ = "<script>"
    data = rows.rename(columns={"g": "<script>", "a": "$a$"})
    model = quick("y ~ `$a$` + e(`<script>`)", data, loss=loss)
    shown = model._repr_html_()
    assert "<script" not in shown + model.analyze_training().to_json()
    assert "e(&lt;script&gt;: 3 x 1)" in shown
    assert "$" not in re.sub('<div class="tex2jax_ignore mathjax_ignore">.*?</div>', "", shown)


def test_the_names_of_objectives_stay_text(rows):
    data = rows.rename(columns={"y": "<script>", "count": "$n$"})
    model = quick("~ a", data, loss=objectives({"<script>": "mse", "$n$": "poisson"}), metrics="rmse")
    figure = str([model.analyze_training().to_dict(), model.pareto_front.plot().to_dict()])
    assert "$" not in figure
    assert "<script" not in figure + model._repr_html_() + model.pareto_front._repr_html_()


def test_rows_learnt_by_heart_beside_a_level_validation_loss():
    settings = {"hidden": (100, 100), "activation": "relu", "optimizer": "adam", "validation": 0.3}
    model = quick("y ~ .", table(200, 0), epochs=100, **settings)
    assert re.search("overfitted.*uses its best epoch", said(model))
    assert model.losses["train_l"].iloc[-1] < 0.25 / 4  # far below the noise


def test_a_short_run_of_sgd_is_told_of_more_epochs():
    model = quick("y ~ .", table(400, 0), hidden=(50, 50), optimizer="sgd", epochs=10)
    assert re.search("still improving.*more epochs", said(model))
    assert "larger lr" not in said(model)  # its loss already jumps about
    assert model.continue_training(90).score(NEW)["loss"] < 0.8 * model.score(NEW)["loss"]


def test_a_slow_run_is_told_of_a_larger_lr():
    settings = {"hidden": (50, 50), "optimizer": "sgd", "epochs": 60, "validation": 0.2}
    model = quick("y ~ a + b", table(400, 0), lr=0.0005, **settings)
    assert re.search("still improving.*larger lr than 0.0005", said(model))
    faster = quick("y ~ a + b", table(400, 0), lr=0.01, **settings)
    assert faster.score(NEW)["loss"] < 0.8 * model.score(NEW)["loss"]
