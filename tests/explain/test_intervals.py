"""Intervals and loss parameters, and every explanation under every loss."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import expit, logit

from pycito import CitoError, CitoWarning, quantile
from tests.explain.examples import estimates, fit, sample


def responses(rows, seed):
    data, rng = sample(rows, seed), np.random.default_rng(seed + 100)
    rate, chance = np.exp(2 + data.a / 2), expit(data.a)
    return data.assign(
        skewed=data.a + rng.exponential(2, rows),
        fanning=rng.normal(data.a, np.exp(data.a / 2)),
        count=rng.poisson(rate),
        spread=rng.poisson(rate * rng.gamma(3, 1 / 3, rows)),
        zeros=rng.poisson(rate) * (rng.random(rows) > 0.3),
        size=rng.gamma(3, rate / 3),
        rain=rng.gamma(rng.poisson(rate / 5), 2),
        share=rng.beta(8 * chance, 8 - 8 * chance),
        hit=rng.binomial(1, chance),
        miss=rng.binomial(1, 1 - chance),
        wins=rng.binomial(30, chance),
        draws=rng.poisson(10, rows),
    ).eval("fails = 30 - wins")


def absolute(pred, true, shift):
    return (pred + shift - true).abs()


DATA, NEW = responses(600, 1), responses(3000, 2)
CONTINUOUS = {
    "mse": ("skewed", "mse"),
    "mae": ("skewed", "mae"),
    "gaussian": ("y", "gaussian"),
    "several": ("cbind(y, skewed)", "gaussian"),
    "heteroscedastic": ("fanning", "heteroscedastic"),
    "quantile": ("fanning", quantile([0.1, 0.5, 0.9])),
    "gamma": ("size", "gamma"),
    "beta": ("share", "beta"),
    "proportions": ("share", "binomial"),
    "custom": ("skewed", absolute),
}
DISCRETE = {
    "poisson": ("count", "poisson"),
    "overdispersed": ("spread", "poisson"),
    "nbinom": ("spread", "nbinom"),
    "zip": ("zeros", "zip"),
    "zinb": ("zeros", "zinb"),
    "tweedie": ("rain", "tweedie"),
    "binomial": ("cbind(wins, fails)", "binomial"),
    "multinomial": ("cbind(wins, fails, draws)", "multinomial"),
    "bernoulli": ("hit", "binomial"),
    "mvp": ("cbind(hit, miss)", "mvp"),
}
LOSSES = CONTINUOUS | DISCRETE | {"classes": ("g", "cross-entropy"), "clogit": ("g", "clogit")}


@cache
def model_of(name, **options):
    response, loss = LOSSES[name]
    extra = {"custom_parameters": {"shift": 0.1}} if name == "custom" else {}
    return fit(
        f"{response} ~ a + b + f", DATA, loss=loss, hidden=8, epochs=15, bootstrap=10, **extra, **options
    )


def coverage(model, level=0.9):
    table = model.predict_interval(NEW, "prediction", level)
    counts = list(model._fit.family.sample_names)
    shares = NEW[counts].div(NEW[counts].sum(axis=1), axis=0) if model._fit.family.needs_trials else NEW
    return np.array(
        [shares[name].between(part.lower, part.upper).mean() for name, part in table.groupby("response")]
    )


@pytest.mark.parametrize("name", CONTINUOUS)
def test_prediction_intervals_cover_as_promised(name):
    assert_allclose(coverage(model_of(name)), 0.9, atol=0.035)


@pytest.mark.parametrize("name", DISCRETE)
def test_discrete_responses_are_covered_at_least_as_promised(name):
    covered = coverage(model_of(name))
    assert (covered > 0.87).all()
    assert (covered < 0.97).all() or name in ("bernoulli", "mvp")


@pytest.mark.parametrize(
    "arguments", [{}, {"optimizer": "adam", "validation": 0.5}, {"hidden": None, "validation": 0.5}]
)
def test_held_out_rows_calibrate_without_a_bootstrap(arguments):
    model = fit("skewed ~ a + b", DATA, **arguments | ({} if "hidden" in arguments else {"epochs": 15}))
    assert_allclose(coverage(model, 0.8), 0.8, atol=0.05)
    assert model.predict_interval(kind="prediction")["se"].isna().all()


def test_intervals_have_the_shape_of_the_likelihood():
    ends = pd.DataFrame({"a": [-1.5, 1.5], "b": 1.0, "f": "u"})
    for name in ("heteroscedastic", "quantile", "gamma", "nbinom"):
        width = model_of(name).predict_interval(ends, "prediction").eval("upper - lower")
        assert width[1] > 2 * width[0]
    counts = model_of("zip").predict_interval(NEW, "prediction")
    assert (counts["lower"] == 0).all()
    assert (counts["upper"] % 1 == 0).all()


def test_confidence_intervals_of_a_linear_model_are_those_of_least_squares():
    new = NEW[:4].set_axis(list("wxyz"))
    expected = smf.ols("y ~ a + b", DATA).fit().get_prediction(new).summary_frame(0.1)
    table = fit("y ~ a + b", DATA, hidden=None, bootstrap=200).predict_interval(new, level=0.9)
    assert table.columns.tolist() == ["response", "estimate", "se", "lower", "upper"]
    assert table.index.equals(new.index)
    assert_allclose(table["se"], expected["mean_se"], 0.2)
    assert_allclose(table[["lower", "upper"]], expected[["mean_ci_lower", "mean_ci_upper"]], atol=0.04)


@pytest.mark.parametrize("kind", ["confidence", "prediction"])
@pytest.mark.parametrize("name", ["mse", "tweedie", "zinb", "binomial"])
def test_incomplete_rows_give_nan(name, kind):
    model, new = model_of(name, na_action="drop"), NEW[:3].assign(a=[0, np.nan, 1])
    table = model.predict_interval(new, kind)
    assert table.drop(columns="response").isna().sum(axis=1).tolist() == [0, 4, 0]
    assert_allclose(table[["estimate"]], model.predict(new, type="response"))
    assert model.predict_interval(new[:0], kind).empty


def test_too_few_held_out_rows_are_pointed_out():
    model = fit("y ~ a", DATA[:40], hidden=None, validation=0.25)
    with pytest.warns(CitoWarning, match="Only 10 rows"):
        model.predict_interval(kind="prediction")


def test_classes_have_only_confidence_intervals():
    table = model_of("classes").predict_interval(NEW[:50])
    assert table["response"].unique().tolist() == list("ABCDE")
    assert table[["lower", "upper"]].stack().between(0, 1).all()
    with pytest.raises(CitoError, match="chance of each class"):
        model_of("classes").predict_interval(kind="prediction")


def test_loss_parameters():
    sigma = model_of("several").loss_parameters.to_frame()
    assert sigma[["variable", "response"]].to_numpy().tolist() == [["sigma", "y"], ["sigma", "skewed"]]
    assert_allclose(sigma["estimate"], np.median(model_of("several").coef()["loss_parameters"]["sigma"], 0))
    assert (sigma["lower"] < sigma["estimate"]).all()
    assert_allclose(sigma["estimate"], [1, 2], 0.2)
    assert model_of("mse").loss_parameters.to_frame().empty
    assert estimates(model_of("custom").loss_parameters).index.tolist() == ["shift"]


@pytest.mark.parametrize("name", LOSSES)
def test_every_explanation_covers_every_loss(name):
    model = model_of(name)
    results = [
        model.importance(method, n_permute=2) for method in ("ale", "ce", "permutation", "conditional")
    ]
    assert all(estimates(result).groupby("variable").sum().idxmax() == "a" for result in results) or name in (
        "classes",
        "clogit",
        "gaussian",
        "several",
    )
    for scale in ("link", "response"):
        results += [
            model.conditional_effects(interactions=True, type=scale),
            model.ale(["b", "a:f"], type=scale),
        ]
        change = model.predict(DATA.assign(f="w"), type=scale) - model.predict(DATA.assign(f="u"), type=scale)
        levels = model.pdp("f", type=scale).to_frame().pivot(index="x", columns="response", values="estimate")
        assert_allclose((levels.loc["w"] - levels.loc["u"])[change.columns], change.mean(), atol=1e-4)
    for result in [*results, model.loss_parameters]:
        assert np.isfinite(result.to_frame()[["estimate", "se", "lower"]]).all(axis=None)
    assert len(model.plot("residuals").data) >= 3


@pytest.mark.parametrize("name", LOSSES)
@pytest.mark.parametrize("outside", ["warn", "extend"])
@pytest.mark.filterwarnings("ignore:Values lie far outside")
def test_an_interval_holds_its_estimate_however_far_the_row(name, outside):
    model, new = model_of(name), NEW[:40].assign(a=np.linspace(-40, 40, 40))
    for kind in ("confidence", "prediction")[: 1 if name in ("classes", "clogit") else 2]:
        for level in (0.2, 0.95):
            table = model.predict_interval(new, kind, level, outside=outside)
            assert table["estimate"].between(table["lower"], table["upper"]).all()
            assert name != "gamma" or (table["lower"] > 0).all()


@pytest.mark.parametrize(("response", "oracle"), [("hit", smf.logit), ("count", smf.poisson)])
def test_intervals_of_probabilities_and_rates_are_those_of_the_glm(response, oracle):
    data, new = DATA[:150], pd.DataFrame({"a": [-5.0, 0, 5]})
    expected = oracle(f"{response} ~ a", data).fit(disp=0, cov_type="HC0").get_prediction(new, which="linear")
    model = fit(
        f"{response} ~ a",
        data,
        loss=LOSSES["bernoulli" if response == "hit" else "poisson"][1],
        hidden=None,
        bootstrap=150,
    )
    ends = model.predict_interval(new)[["lower", "upper"]].to_numpy()
    ends = logit(ends) if response == "hit" else np.log(ends)
    assert (np.abs(ends - expected.conf_int()) < 0.25 * np.diff(expected.conf_int())).all()
