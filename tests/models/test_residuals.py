"""Residuals, draws and the residual plot of weighted rows, against statsmodels and against counts."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose
from scipy import special, stats

from pycito import CitoError, dnn, objectives
from tests.fitting import quick

LOG = sm.families.links.Log()


@pytest.fixture(scope="module")
def data():
    rng = np.random.default_rng(3)
    x, n = rng.normal(size=400), rng.integers(2, 30, 400)
    mean, chance = np.exp(0.5 + 0.4 * x), special.expit(x)
    table = pd.DataFrame({"x": x, "n": n, "w": rng.uniform(0.2, 6, 400), "k": rng.binomial(n, chance)})
    table[["u", "v", "t"]] = rng.multinomial(n, special.softmax(np.outer(x, [0, 1, -1]), 1))
    return table.assign(
        share=table["k"] / n,
        hit=rng.binomial(1, chance),
        count=rng.negative_binomial(3, 3 / (3 + mean)),
        y=rng.normal(x, 3 / np.sqrt(n)),
        size=rng.gamma(n, mean / n),
        label=rng.choice(list("abc"), 400),
    )


def glm(formula, data, loss, weights=None):
    return dnn(formula, data, loss=loss, weights=weights, hidden=None, seed=1, verbose=False)


@pytest.mark.parametrize(
    ("response", "family", "weights"),
    [
        ("share", sm.families.Binomial(), "n"),
        ("hit", sm.families.Binomial(), "w"),
        ("count", sm.families.Poisson(), "w"),
        ("count", sm.families.NegativeBinomial(alpha=0.3), "w"),
    ],
)
def test_pearson_residuals_of_counts_are_those_of_glm(data, response, family, weights):
    theirs = sm.GLM.from_formula(f"{response} ~ x", data, family=family, var_weights=data[weights]).fit()
    ours = glm(f"{response} ~ x", data, family, weights).residuals("pearson")
    assert_allclose(ours[response], theirs.resid_pearson, atol=1e-3)


@pytest.mark.parametrize(
    ("response", "loss", "family"),
    [
        ("y", "mse", sm.families.Gaussian()),
        ("y", "gaussian", sm.families.Gaussian()),
        ("size", "gamma", sm.families.Gamma(LOG)),
        ("size", "inverse-gaussian", sm.families.InverseGaussian(LOG)),
        ("size", {"type": "tweedie", "power": 1.8}, sm.families.Tweedie(var_power=1.8)),
    ],
)
def test_those_of_measurements_are_also_divided_by_the_dispersion(data, response, loss, family):
    theirs = sm.GLM.from_formula(f"{response} ~ x", data, family=family, var_weights=data["n"]).fit()
    ours = glm(f"{response} ~ x", data, loss, "n").residuals("pearson")[response]
    scale = theirs.resid_pearson.std() / ours.std()
    assert_allclose(ours * scale, theirs.resid_pearson, atol=1e-3)
    assert scale**2 == pytest.approx(theirs.scale, rel=0.15)  # theirs is by moments, ours by likelihood


def test_a_row_of_weight_zero_changes_no_other_residual(data):
    ours = glm("y ~ x", data, "mse", data["n"].mask(data.index < 200, 0)).residuals("pearson")["y"]
    assert (ours[:200] == 0).all()
    assert_allclose(ours[200:], glm("y ~ x", data[200:], "mse", "n").residuals("pearson")["y"], atol=1e-3)


@pytest.mark.parametrize(
    ("shares", "loss", "counts", "of_counts"),
    [
        ("k / n", "binomial", "cbind(k, n - k)", "binomial"),
        ("cbind(u / n, v / n, t / n)", "cross-entropy", "cbind(u, v, t)", "multinomial"),
    ],
)
def test_shares_with_trials_as_weights_are_their_counts(data, shares, loss, counts, of_counts):
    ours, counted = glm(f"{shares} ~ x", data, loss, "n"), glm(f"{counts} ~ x", data, of_counts)
    for kind in ("pearson", "quantile"):
        assert_allclose(ours.residuals(kind), counted.residuals(kind), atol=2e-3)
    assert stats.kstest(ours.residuals("quantile").iloc[:, 0], "norm").pvalue > 0.05
    assert ours.plot("residuals").layout.yaxis.title.text == "quantile residual"

    new = pd.DataFrame({"x": 0.5, "n": [4, 40, np.nan]})
    chance = ours.predict(new).iloc[0, 0]
    draws = ours.simulate(2000, new, seed=1).to_numpy().reshape(3, 2000, -1)[..., 0]
    assert set(draws[0]) == {0, 0.25, 0.5, 0.75, 1}
    assert_allclose(draws.var(1), chance * (1 - chance) / new["n"], rtol=0.1)
    assert ours.simulate(3, data, seed=1).equals(ours.simulate(3, seed=1))
    with pytest.raises(CitoError, match="trials as weights"):
        ours.simulate(1, new[["x"]])
    assert ours.simulate(2, new[["x"]], 1, weights=new["n"]).equals(ours.simulate(2, new, 1))


def test_shares_get_the_prediction_intervals_of_their_counts(data):
    settings = {"hidden": None, "loss": "binomial", "bootstrap": 20, "seed": 1, "verbose": False}
    ours = dnn("share ~ x", data, weights="n", **settings)
    counted = dnn(
        "cbind(k, f) ~ x", data.assign(k=(data["share"] * data["n"]).round()).eval("f = n - k"), **settings
    )
    new = pd.DataFrame({"x": 0.5, "n": [5, 50, 500]}).eval("k = 0").eval("f = n")
    ends = [each.predict_interval(new, "prediction", 0.9)[["lower", "upper"]] for each in (ours, counted)]
    assert_allclose(*ends, atol=0.005)
    chance = ours.predict(new).iloc[0, 0]
    assert_allclose(ends[0].iloc[2], np.divide(stats.binom.interval(0.9, 500, chance), 500), atol=0.02)
    assert ours.predict_interval(new[["x"]], "prediction", 0.9, weights=new["n"])["upper"].equals(
        ends[0]["upper"]
    )
    own = ours.predict_interval(kind="prediction", level=0.9)
    assert 0.88 < data["share"].between(own["lower"], own["upper"]).mean() < 0.98


def test_shares_in_whole_percent_still_count_their_trials(data):
    exact, rounded = (glm("share ~ x", each, "binomial", "n") for each in (data, data.round({"share": 2})))
    assert_allclose(rounded.residuals("quantile"), exact.residuals("quantile"), atol=0.02)


def test_other_weights_are_not_taken_for_trials(data):
    model = glm("share ~ x", data, "binomial", data["n"] + 1)
    with pytest.raises(CitoError, match="numbers of trials"):
        model.simulate()
    assert model.plot("residuals").layout.yaxis.title.text == "Pearson residual"


def test_each_objective_takes_its_own_weights(data):
    losses, weights = {"share": "binomial", "y": "gaussian"}, {"share": "n", "y": "w"}
    both = glm("~ x", data, objectives(losses), data[list(weights.values())])
    for name, loss in losses.items():
        alone = glm(f"{name} ~ x", data, loss, weights[name])
        assert_allclose(both.residuals("pearson")[name], alone.residuals("pearson")[name], atol=5e-3)
    successes = both.simulate(seed=1)["sim_1"]["share"] * data["n"]
    assert_allclose(successes, successes.round(), atol=1e-9)
    assert successes.max() > 20


@pytest.mark.parametrize("order", [["label", "count"], ["count", "label"]])
def test_the_plot_puts_each_residual_beside_its_own_prediction(data, order):
    losses = {name: "softmax" if name == "label" else "poisson" for name in order}
    model = quick("~ x", data, loss=objectives(losses))
    predicted, residuals = model.predict(), model.residuals("quantile")
    expected = {"count": predicted["count"], "label": predicted.drop(columns="count").max(axis=1)}
    drawn = {each.name: each for each in model.plot("residuals").data if each.xaxis == "x"}
    for name in order:
        assert_allclose(drawn[name].x, np.sort(expected[name]))
        assert_allclose(drawn[name].y, residuals[name].iloc[np.argsort(expected[name].to_numpy())])
