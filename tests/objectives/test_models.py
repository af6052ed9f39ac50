import json
import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import torch
from scipy import stats

from pycito import cnn, config_tuning, conv, create_architecture, dnn, linear, mmn, tune
from pycito.errors import ArgumentError, CitoError, CitoWarning
from pycito.families import anneal, loss_to_plain, objective, objectives, quantile
from tests.fitting import quick
from tests.objectives.examples import MIXED, animals, parity, wages


@pytest.fixture(scope="module")
def model():
    return quick("~ .", animals(300), loss=objectives(MIXED), bootstrap=6, epochs=20)


def test_predictions_and_scores(model):
    data, mean = animals(300), model.predict(type="response")
    assert list(mean) == list(model.predict(type="link")) == ["mass", "sex_male", "count"]
    assert model.predict(type="class").sex.eq("male").equals(mean.sex_male > 0.5)
    assert model.predict(type="class", reduce="none").shape == (6, 300, 1)
    assert model.score()["count_l"] == pytest.approx(
        -stats.poisson.logpmf(data["count"], mean["count"]).mean()
    )
    assert model.score(per_row=True).mean() == pytest.approx(model.score()["loss"])
    assert pickle.loads(pickle.dumps(model)).predict(type="response").equals(mean)


def test_explanations_find_the_truth(model):
    effects = model.conditional_effects(type="link").to_frame().set_index(["variable", "response"]).estimate
    assert effects["a", "mass"] == pytest.approx(500, rel=0.1)
    assert effects["b", "count"] == pytest.approx(-0.4, abs=0.1)
    for curves in (model.ale("a").to_frame(), model.pdp("a").to_frame()):
        mass = curves[curves.response == "mass"]
        assert np.polyfit(mass.x.astype(float), mass.estimate, 1)[0] == pytest.approx(500, rel=0.15)
    assert "sex_male" in repr(model.summary())
    sigma = model.loss_parameters.to_frame().set_index("variable").estimate["mass.sigma"]
    assert sigma == pytest.approx(200, rel=0.15)


def test_residuals_simulation_and_intervals(model):
    np.testing.assert_allclose(model.residuals("quantile").std(), 1, atol=0.15)
    np.testing.assert_allclose(model.residuals("pearson").std(), 1, atol=0.15)
    drawn, new = model.simulate(2, seed=1)["sim_2"], animals(500, seed=1)
    assert set(drawn.sex) == {"male", "female"}
    assert drawn.mass.mean() == pytest.approx(4000, rel=0.03)
    band = model.predict_interval(new, kind="prediction", level=0.8).query("response == 'mass'")
    assert new.mass.between(band.lower, band.upper).mean() == pytest.approx(0.8, abs=0.08)
    assert model.predict_interval(new).query("response == 'sex_male'").upper.max() <= 1


def test_coef_starts_the_same_model(model):
    again = quick("~ .", animals(300), loss=objectives(MIXED), start=model.coef(0), epochs=0)
    np.testing.assert_allclose(again.score(), model.models[0].score(), rtol=1e-4)


def test_every_kind_of_objective_at_once():
    def laplace(pred, true, scale):
        return -torch.distributions.Laplace(pred, scale).log_prob(true)

    data = animals().assign(lost=3, kind=np.tile(list("xyz"), 40), effort=2.0)
    data = data.assign(p=data.a > 0, q=data.b > 0)
    losses = {
        "mass": objective("heteroscedastic", offset=False),
        "band": objective(quantile([0.1, 0.9]), "mass", offset=False),
        "robust": objective(laplace, "mass", custom_parameters={"scale": 100.0}, offset=False),
        "count": sm.families.NegativeBinomial(alpha=0.5),
        "also": objective("poisson", on="count"),
        "share": objective("binomial", ["count", "lost"]),
        "pair": objective("mvp", ["p", "q"]),
        "kind": "softmax",
        "fair": objective(parity, on="share", extra={"group": "sex"}),
    }
    model = quick("~ a + b + offset(log(effort))", data, loss=objectives(losses, "min_norm"), ensemble=2)
    predicted = model.predict(type="response")
    assert predicted.columns.is_unique
    assert predicted[["kind_x", "kind_y", "kind_z"]].sum(axis=1).to_numpy() == pytest.approx(1)
    doubled = model.predict(data.assign(effort=4.0), type="response") / predicted
    np.testing.assert_allclose(doubled[["mass", "count"]].mean(), [1, 2])
    assert np.isfinite(model.score()).all()
    assert {"robust.scale", "count.theta"} <= set(model.coef()["loss_parameters"])
    assert set(model.predict_interval(kind="prediction", level=0.5).response) >= {"mass", "share_count"}
    with pytest.raises(ArgumentError, match="nothing to simulate"):
        model.simulate()


def test_one_classifier_with_a_judge_acts_as_a_classifier():
    data = wages().assign(wage=lambda d: np.where(d.wage > 35_000, "high", "low"))

    def weighted(pred, true, group, weights):
        return parity(pred, true, group * weights)

    loss = objectives({"wage": "binomial", "fair": objective(weighted, on="wage", extra="group")})
    model = quick("~ .", data, loss=loss, class_weights="balanced", metrics="auc", ensemble=1, epochs=20)
    assert (model.predict(data[["a", "b"]], type="class") == data.wage).mean() > 0.7
    assert model.losses.auc.iloc[-1] > 0.7


def test_cnn_and_mmn():
    data = animals(48)
    images = (
        np.random.default_rng(0).normal(size=(48, 1, 6, 6)) * 0.1 + data.a.to_numpy()[:, None, None, None]
    )
    net = create_architecture(conv(3), linear(6))
    loss = objectives({"mass": "gaussian", "sex": "binomial"})
    shared = {"loss": loss, "epochs": 25, "ensemble": 1, "seed": 1, "verbose": False}
    first = cnn(images, data[["mass", "sex"]], net, **shared)
    inputs = {"images": images, "net": net, "b": data.b, "mass": data.mass, "sex": data.sex}
    second = mmn("~ cnn(X=images, architecture=net) + dnn(~ b)", inputs, **shared)
    for model in (first, second):
        assert model.score()["mass_r2"] > 0.5
        assert type(model.pareto_front[0]) is type(model)


def test_min_norm_passes_each_gradient_through_a_body():
    """Equal objectives have one gradient, however they are weighted."""
    rng = np.random.default_rng(0)
    images, Y = rng.normal(size=(20, 1, 6, 6)), pd.DataFrame({"y": rng.normal(size=20)})
    net = create_architecture(conv(3, normalization=True), linear(6, normalization=True, dropout=0.2))
    shared = {"optimizer": "sgd", "lr": 0.05, "batchsize": 10, "epochs": 4, "seed": 1, "verbose": False}
    first, second = (
        cnn(
            images,
            Y,
            net,
            loss=objectives({"y": "mse", "same": objective("mse", on="y")}, way, False),
            **shared,
        )
        for way in ("weights", "min_norm")
    )
    np.testing.assert_allclose(first.predict(), second.predict(), atol=1e-4)


def test_tuning_and_a_separate_validation_set():
    tuning = config_tuning(CV=2, steps=2)
    model = quick("~ .", animals(), loss=objectives(MIXED), lr=tune(), tuning=tuning, ensemble=1)
    assert (model.tuning.test < 1.1).any()
    new = animals(50, seed=2)
    model = quick("~ .", animals(), loss=objectives(MIXED), validation=new, optimizer="adam")
    assert model.losses.count_l.min() == pytest.approx(
        min(entry.score(new)["count_l"] for entry in model.pareto_front)
    )


@pytest.mark.parametrize(
    "loss",
    [
        "poisson",
        quantile([0.1, 0.9]),
        sm.families.NegativeBinomial(sm.families.links.Sqrt(), alpha=0.5),
        objectives(
            {"count": sm.families.Poisson(), "q": objective("mae", "count", weight=anneal(0, 0.5, 2))}
        ),
    ],
)
def test_the_plain_form_gives_the_same_fit(loss):
    plain = json.loads(json.dumps(loss_to_plain(loss)))
    first, second = (quick("count ~ a", animals(), loss=form, ensemble=1) for form in (loss, plain))
    assert first.predict(type="link").equals(second.predict(type="link"))
    assert first.settings["loss"] == second.settings["loss"] == plain


def test_a_function_has_no_plain_form():
    loss = objectives({"wage": "mse", "fair": objective(parity, on="wage", extra="group")})
    with pytest.raises(ArgumentError, match="'parity' is a function"):
        loss_to_plain(loss)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: objectives({"mass": "mse"}), "2 to 100"),
        (lambda: objectives(MIXED, "mgda"), "combine='mgda'"),
        (lambda: objectives({"mas": "mse", "sex": "binomial"}), "Did you mean 'mass'"),
        (lambda: objectives({"mass": "mse", "sex": "binomial"}), "No objective uses 'count'"),
        (lambda: objectives(MIXED | {"sex": "poisson"}), "In the objective 'sex'"),
        (lambda: objectives(MIXED | {"x": objective("mse", on="count")}), "log link"),
        (lambda: objectives(MIXED | {"x": objective("mse", on="cont")}), "Did you mean 'count'"),
        (lambda: objectives(MIXED | {"x": objective(parity, on="mass")}), "group"),
        (lambda: objectives(MIXED | {"train": objective("mse", "mass")}), "clashes"),
        (lambda: objectives(MIXED | {"mass": objective("mse", weight=2)}, "min_norm"), "finds the weights"),
        (lambda: objective("mse", weight=anneal(1, -1, -1)), "at least 0"),
        (lambda: objective("mse", extra="sex"), "written as a function"),
        (lambda: anneal(0, -1, 1), "never lead"),
        (lambda: MIXED, "write objectives"),
        (lambda: {"type": "nbinom", "teta": 1}, "Did you mean 'theta'"),
    ],
)
def test_bad_objectives_are_refused(make, message):
    with pytest.raises(CitoError, match=message):
        quick("mass + sex + count ~ a", animals(), loss=make())


@pytest.mark.parametrize(
    ("formula", "labels", "classes"),
    [
        ("y ~ x", list("abcbc"), ["b", "c"]),
        ("y ~ x", ["1", "10", "2", "10", "2"], ["10", "2"]),
        ("factor(y) ~ x", [1, 2, 3, 2, 3], ["2", "3"]),
        ("y ~ x", pd.Categorical(list("abcbc")), ["a", "b", "c"]),
    ],
)
def test_a_class_of_dropped_rows_is_no_output_unless_declared(formula, labels, classes):
    data = pd.DataFrame({"y": labels, "x": [np.nan, 1, 2, 2, 1]})
    with pytest.warns(CitoWarning, match="Dropped 1"):
        model = dnn(formula, data, na_action="drop", epochs=0, verbose=False)
    assert list(model.predict(type="link")) == classes
