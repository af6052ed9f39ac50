"""Debiased effects and bands, against classical fits and known truths. Coverage is in benchmarks/."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

from pycito import conv, create_architecture, dnn, linear, max_pool, mmn, simulate_shapes
from pycito.families.links import Link
from pycito.inference.regression import Regression
from pycito.inference.scores import MeanScore


def normal(seed, n, columns="abc"):
    rng = np.random.default_rng(seed)
    return rng, pd.DataFrame(rng.normal(size=(n, len(columns))), columns=list(columns))


def fit(formula, data, **options):
    return dnn(formula, data, **{"epochs": 10, "seed": 1, "verbose": False} | options)


def effects(model, **options):
    return model.conditional_effects(**options).to_frame().set_index("variable")


def is_near(found, truth, errors=3):
    return np.all(np.abs(found["estimate"] - truth) < errors * found["se"])


def test_the_errors_of_a_regression_are_the_sandwich():
    rng, d = normal(0, 3000)
    x, y, groups = sm.add_constant(d.to_numpy()), rng.normal(d.a, np.exp(d.b / 2)), np.arange(3000) // 5
    score = MeanScore(Link(), y, np.ones(3000), lambda eta, mean: np.ones_like(mean))
    for clusters, options in (
        (None, {"cov_type": "HC2"}),
        (groups, {"cov_type": "cluster", "cov_kwds": {"groups": groups}}),
    ):
        found, expected = (
            Regression(score, 0 * y, x, np.full(4, 1e-9), np.zeros(4), clusters),
            sm.OLS(y, x).fit(**options),
        )
        assert_allclose(found.coefficients, expected.params, atol=1e-6)
        assert_allclose(np.linalg.norm(found.errors[0], axis=1), expected.bse, 0.01)


@pytest.mark.parametrize("options", [{}, {"bootstrap": 10}, {"ensemble": 1}, {"epochs": 1}])
def test_correlated_predictors_have_the_effects_of_the_glm_however_the_networks_shrink_them(options):
    rng, d = normal(1, 400)
    d["b"] = 0.95 * d.a + 0.31 * d.b
    d["y"] = rng.binomial(1, expit(3 * d.a - 2.5 * d.b + d.c))
    expected = smf.logit("y ~ a + b + c", d).fit(disp=False).get_margeff()
    found = effects(fit("y ~ .", d, loss="binomial", **options))
    assert is_near(found, expected.margeff, 0.7)
    assert_allclose(found["se"], expected.margeff_se, 0.25)


@pytest.mark.parametrize("seed", range(3))
def test_curved_confounding_is_removed(seed):
    rng, d = normal(seed, 1500)
    risk = d.a.abs() + 0.5 * d.b * d.c
    d["t"] = rng.binomial(1, expit(2 * (risk - 0.8)))
    d["y"] = rng.normal(0.3 * d.t + risk)
    assert smf.ols("y ~ a + b + c + t", d).fit().params["t"] > 0.9
    found = effects(fit("y ~ .", d)).loc["t"]
    assert is_near(found, 0.3)
    assert found["se"] < 0.09


@pytest.mark.parametrize("seed", range(3))
def test_a_variable_that_only_mirrors_a_curve_has_no_effect(seed):
    rng, d = normal(seed, 300)
    d = d.assign(b=d.a**2 + 0.5 * d.b, y=rng.normal(d.a + 0.5 * d.a**2))
    assert is_near(effects(fit("y ~ .", d)), [1, 0, 0])


def test_the_networks_remove_confounding_that_no_curve_or_product_holds():
    rng, d = normal(0, 3000)
    risk = 2 * np.tanh(d.a * d.b * d.c)
    d = d.assign(t=(t := rng.binomial(1, expit(2 * risk))), y=rng.normal(0.3 * t + risk, 0.5))
    assert smf.ols("y ~ a + b + c + t", d).fit().params["t"] > 1.2
    assert effects(dnn("y ~ .", d, seed=1, verbose=False)).loc["t", "estimate"] == pytest.approx(0.3, abs=0.1)


def test_a_variable_of_the_site_has_the_sites_as_its_sample():
    rng, d = normal(2, 300, "x")
    site = np.arange(300) // 10
    d = d.assign(site=site.astype(str), w=rng.normal(size=30)[site])
    d["y"] = rng.normal(0.5 * d.w + d.x + rng.normal(size=30)[site])
    expected = smf.ols("y ~ w + x", d).fit(cov_type="cluster", cov_kwds={"groups": site})
    model = fit("y ~ w + x + e(site)", d)
    found = effects(model).loc["w"]
    assert is_near(found, expected.params["w"], 1)
    assert found["se"] == pytest.approx(expected.bse["w"], rel=0.3)
    assert "levels of an embedded factor" in " ".join(repr(model.conditional_effects()).split())


def test_blocks_widen_the_errors_as_they_do_those_of_least_squares():
    rng, d = normal(3, 600, "ab")
    site = np.arange(600) // 10
    d = d.assign(site=site, a=rng.normal(size=60)[site])
    d["y"] = rng.normal(d.a + rng.normal(size=60)[site], 0.5)
    expected = smf.ols("y ~ a + b", d).fit(cov_type="cluster", cov_kwds={"groups": site})
    ratios = effects(fit("y ~ a + b", d, bootstrap_blocking_variable="site"))["se"] / expected.bse[1:]
    assert ratios.between(0.9, 1.5).all()
    assert effects(fit("y ~ a + b", d))["se"]["a"] < 0.7 * expected.bse["a"]


def test_a_group_within_one_block_has_no_error():
    rng, d = normal(3, 200, "ab")
    d = d.assign(site=np.arange(200) // 10, y=rng.normal(d.a))
    model = fit("y ~ a + b", d, bootstrap_blocking_variable="site")
    found = model.comparisons("a", (0, 1), by=d.site.clip(upper=1))
    assert found.to_frame()["se"].isna().tolist() == [True, False]
    assert "within one block" in repr(found)


@pytest.mark.parametrize("seed", range(3))
def test_noise_that_goes_with_each_value_does_not_swamp_a_slope(seed):
    rng, d = normal(seed, 600, "b")
    d["a"] = rng.integers(30, size=600)
    found = effects(fit("y ~ a + b", d.assign(y=rng.normal(0.2 * d.a + rng.normal(0, 0.5, 30)[d.a]))))
    assert found.loc["a", "estimate"] == pytest.approx(0.2, abs=0.06)
    assert found.loc["a", "se"] < 0.025


def test_the_changes_of_classes_add_up_to_zero_and_cover_a_multinomial_truth():
    rng, d = normal(0, 1000)

    def chances(a):
        return softmax(np.c_[-3 * a, 0 * a + 1, 3 * a + 2 * d.b], 1)

    model = fit("y ~ .", d.assign(y=np.array(list("uvw"))[rng.multinomial(1, chances(d.a)).argmax(1)]))
    found = model.comparisons("a", (0, 1.5)).to_frame()
    assert is_near(found, (chances(0 * d.a + 1.5) - chances(0 * d.a)).mean(0))
    assert found["estimate"].sum() == pytest.approx(0, abs=1e-12)
    assert_allclose(effects(model)["estimate"].groupby("variable").sum(), 0, atol=1e-12)


def test_a_product_has_its_coefficient_also_beside_a_number_with_two_values():
    rng, d = normal(0, 400, "ab")
    d.insert(0, "t", rng.integers(2, size=400))
    found = effects(fit("y ~ .", d.assign(y=rng.normal(0.5 * d.t * d.a + d.a * d.b))), interactions=True)
    assert is_near(found.loc[["t:a", "t:b", "a:b"]], [0.5, 0, 1])


def test_filled_gaps_make_up_no_effect():
    rng, d = normal(4, 1000)
    d = d.assign(t=rng.binomial(1, expit(d.a)), y=rng.normal(d.a), a=d.a.mask(rng.random(1000) < 0.4))
    assert smf.ols("y ~ a + t", d.fillna(0)).fit().pvalues["t"] < 0.001
    assert is_near(effects(fit("y ~ .", d, na_action="impute")), [1, 0, 0, 0])


def test_effects_follow_the_units():
    rng, d = normal(5, 200)
    d["y"] = rng.normal(np.sin(2 * d.a) + d.b)
    plain = effects(fit("y ~ a + b + c", d, epochs=1))
    scaled = effects(fit("y ~ a + b + c", d.assign(a=1e6 * d.a + 1e7, y=1e-3 * d.y + 5), epochs=1))
    assert_allclose(
        scaled[["estimate", "se"]] * np.array([[1e9], [1e3], [1e3]]), plain[["estimate", "se"]], 0.01, 1e-3
    )


@pytest.mark.parametrize(
    ("loss", "draw"),
    [
        ("poisson", lambda rng, mean: rng.poisson(mean)),
        ("nbinom", lambda rng, mean: rng.negative_binomial(2, 2 / (2 + mean))),
        ("zip", lambda rng, mean: rng.poisson(2 * mean) * rng.integers(2, size=len(mean))),
        ("gamma", lambda rng, mean: rng.gamma(3, mean / 3)),
        ("mae", lambda rng, mean: mean + rng.standard_t(2, len(mean))),
    ],
)
def test_each_loss_covers_its_effects(loss, draw):
    rng, d = normal(6, 1000)
    mean = np.exp(1 + 0.4 * d.a - 0.2 * d.b**2)
    found = effects(fit("y ~ .", d.assign(y=draw(rng, mean)), loss=loss))
    assert is_near(found, [0.4 * mean.mean(), (-0.4 * d.b * mean).mean(), 0])
    assert found["p_value"]["a"] < 1e-4


def test_bands_cover_a_narrow_bump_that_the_networks_miss():
    rng, d = normal(7, 600)

    def bump(x):
        return 2 * np.exp(-8 * x**2)

    model = fit("y ~ .", d.assign(y=rng.normal(bump(d.a) + d.b)), epochs=3)
    for curve in (model.pdp("a").to_frame(), model.ale("a").to_frame()):
        truth = bump(curve["x"]) + d.b.mean()
        assert curve["estimate"].max() < 1.5
        assert ((curve["lower"] <= truth) & (truth <= curve["upper"])).mean() > 0.85
        assert curve["se"].median() < 0.25
    found, truth = model.predict_interval(d), bump(d.a) + d.b
    assert ((found["lower"] <= truth) & (truth <= found["upper"])).mean() > 0.85
    assert_allclose(found["estimate"], model.predict(d).iloc[:, 0], atol=1e-5)


def test_an_mmn_covers_a_slope_that_goes_with_the_image():
    rng, (images, _) = np.random.default_rng(0), simulate_shapes(300, 10, seed=1)
    area = images.mean((1, 2, 3)) / images.mean((1, 2, 3)).std()
    table = pd.DataFrame({"tied": area + rng.normal(size=300), "free": rng.normal(size=300)})
    data = {"y": rng.normal(table["free"] + area), "table": table, "images": images}
    data["arch"] = create_architecture(conv(4), max_pool(), linear())
    model = mmn("y ~ dnn(X=table) + cnn(images, arch)", data, epochs=5, seed=1, verbose=False)
    assert is_near(effects(model), [0, 1])
    assert effects(model)["se"].max() < 0.12


def test_a_named_optimiser_and_a_custom_loss_keep_what_the_networks_do():
    rng, d = normal(8, 100)
    for options in ({"optimizer": "sgd"}, {"loss": lambda pred, true: (pred - true).square().mean()}):
        model = fit("y ~ .", d.assign(y=rng.normal(d.a)), bootstrap=3, **options)
        pd.testing.assert_frame_equal(effects(model), effects(model, debias=False))
        assert "Bootstrap standard errors" in repr(model.conditional_effects())


def test_a_loss_that_ignores_a_shift_has_the_errors_of_its_classical_fit():
    def cox(pred, true):
        """Breslow's partial likelihood of times that are all observed."""
        at_risk = true[:, :1] <= true[:, 0]
        return (pred[:, 0].expand_as(at_risk).masked_fill(~at_risk, -np.inf).logsumexp(1) - pred[:, 0]).mean()

    rng, d = normal(9, 300)
    time = rng.exponential(np.exp(-d.a + 0.3 * d.b))
    model = dnn("time ~ .", d.assign(time=time), loss=cox, bootstrap=8, seed=1, verbose=False)
    ratios = effects(model)["se"].to_numpy() / sm.PHReg(time, d).fit().bse
    assert ((ratios > 0.25) & (ratios < 4)).all()
    assert model.pdp("a").to_frame()["se"].median() < 0.3  # the members agree on the level
