"""The automatic recipe as a statistical tool."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from pycito import dnn
from pycito.fitting.recipe import choices
from pycito.nets.basis import BasisFeatures
from tests.fitting import members_of, quick
from tests.recordings import assert_close


def fit(formula, data, **arguments):
    return dnn(formula, data, seed=1, verbose=False, **arguments)


def normal_table(rows, columns, seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(rng.normal(size=(rows, columns))).add_prefix("x"), rng


@pytest.fixture(scope="module")
def wavy():
    table, rng = normal_table(600, 3)
    table["x1"] = np.exp(table["x1"])
    table["g"] = rng.choice(list("abc"), 600)
    table["y"] = np.sin(4 * table["x0"]) + np.log(table["x1"]) * table["x2"] + rng.normal(0, 0.1, 600)
    return table, fit("y ~ x0 + sqrt(x1) + x2 * g", table)


def test_a_rough_function_gets_flexible_networks(wavy):
    assert [member.settings.shrinkage for member in members_of(wavy[1])].count(choices.FLEXIBLE) >= 3
    assert wavy[1].losses.groupby("member")["valid_l"].min().mean() < 0.1


def test_few_signals_among_many_columns_get_sparse_networks():
    table, rng = normal_table(2100, 300)
    table["y"] = 2 * table["x0"] - table["x1"] + rng.normal(0, 0.5, len(table))
    model = fit("y ~ .", table[:100])
    assert [member.settings.shrinkage for member in members_of(model)].count(choices.SPARSE) > 5
    assert model.score(table[100:])["r2"] > 0.8


def test_explanations_follow_the_basis_features(wavy):
    table, model = wavy[0][:40], wavy[1]
    assert model.coef()["net_parameters"]["waves.weight"].any()
    exact = model.conditional_effects(table, interactions=True).to_frame()
    finite = model.conditional_effects(table, interactions=True, method="finite", epsilon=1e-6).to_frame()
    assert_close(exact["estimate"], finite["estimate"], 5e-3)
    for name in ("x1", "x2", "g"):
        curve = model.pdp(name, table).to_frame()[::9]
        assert_close(
            curve["estimate"], [model.predict(table.assign(**{name: x})).mean().iloc[0] for x in curve["x"]]
        )


def test_the_basis_features_are_part_of_coef(wavy):
    table, model = wavy
    twin = fit("y ~ x0 + sqrt(x1) + x2 * g", table[:30], start=model.coef(), epochs=0)
    assert_close(twin.predict(table, outside="extend"), model.predict(table), 1e-5)


@pytest.mark.parametrize("seed", range(5))
def test_basis_features_are_smooth_bounded_and_flat_far_out(seed):
    rng = np.random.default_rng(seed)
    x = np.c_[
        rng.lognormal(size=500),
        rng.exponential(size=500) * rng.integers(2, size=500),
        rng.integers(3, size=500),
    ]
    basis = BasisFeatures.learn(x, [0, 1, 2], 6)
    assert basis.columns.tolist() == [0, 1]
    at = x[:, :2]
    assert_close(basis.of(at, slope=True), (basis.of(at + 1e-6) - basis.of(at - 1e-6)) / 2e-6, 1e-6)
    assert_close(basis.of(at + 1e3, slope=True), 0, 1e-12)


def test_a_linear_trend_is_not_bent():
    table, rng = normal_table(1000, 2)
    table["x0"] = rng.standard_t(3, 1000)
    model = fit("y ~ .", table.assign(y=3 * table["x0"] + rng.normal(0, 0.5, 1000)))
    far = np.array([-10, -7, -4, 4, 7, 10])
    np.testing.assert_allclose(model.predict({"x0": far, "x1": 0 * far})["y"], 3 * far, 0.05)


@pytest.mark.parametrize("epoch", ["best", "last"])
def test_no_linear_trend_is_left_in_a_members_residuals(rows, epoch):
    model = quick("y ~ a + b + g + offset(a)", rows, bootstrap=3, weights="w", epochs=3)
    model.use_model_epoch = epoch
    for member, predicted in zip(members_of(model), model.predict(reduce="none")[..., 0], strict=True):
        drawn = rows.assign(left=rows["y"] - predicted).iloc[member.split.train]
        assert abs(smf.wls("left ~ a + b + g", drawn, weights=drawn["w"]).fit().tvalues).max() < 0.7


def test_an_effect_is_not_spread_over_a_correlated_predictor():
    table, rng = normal_table(1000, 5)
    table["x1"] = 0.9 * table["x0"] + np.sqrt(0.19) * table["x1"]
    table["y"] = table["x0"] + table["x4"] + rng.normal(0, 0.3, 1000)
    effects = fit("y ~ .", table).conditional_effects().to_frame()["estimate"]
    np.testing.assert_allclose(effects, [1, 0, 0, 0, 1], atol=0.05)


def test_the_pilot_does_not_depend_on_the_number_of_members(rows):
    for kind, counts in (("ensemble", (1, 7)), ("bootstrap", (2, 6))):
        few, many = (quick("y ~ a + b", rows, epochs=None, **{kind: count}) for count in counts)
        assert len(few.status) == counts[0]
        assert_close(few.predict(reduce="none"), many.predict(reduce="none")[: counts[0]], 2e-3)


def test_named_settings_are_obeyed(rows):
    named = {
        "hidden": (7,),
        "activation": "tanh",
        "lr": 0.002,
        "epochs": 20,
        "batchsize": 11,
        "validation": 0,
    }
    model = fit("y ~ a", rows, **named, ensemble=2)
    assert model.coef()["net_parameters"]["l_1.weight"].shape == (2, 7, 1)
    assert len(model.losses) == 40
    assert model.losses["lr"].max() == pytest.approx(0.002, rel=0.01)
    assert model.losses["valid_l"].isna().all()
    assert "7 tanh" in repr(model)
    assert members_of(model)[0].steps == 20 * 11


def test_a_named_penalty_or_missing_bias_is_not_undone(rows):
    assert fit("y ~ a + b", rows, lambda_=10).predict()["y"].std() < 0.01 * rows["y"].std()
    assert_close(fit("y ~ a + b", rows, bias=False, epochs=3).predict({"a": [0], "b": [0]}), 0)


@pytest.mark.parametrize("seed", range(3))
def test_counts_with_wild_outliers_do_not_diverge(seed):
    table, rng = normal_table(500, 3, seed)
    table["x0"], table["x1"] = rng.lognormal(0, 2.5, 500), rng.standard_cauchy(500)
    table["y"] = rng.negative_binomial(0.5, 0.5 / (0.5 + 20 * table["x0"] ** 0.7))
    model = fit("y ~ .", table, loss="poisson", bootstrap=6)
    assert set(model.status) == {"finished"}
    assert model.predict(type="response", reduce="median")["y"].max() < 100 * table["y"].max()


def test_the_average_slope_of_a_bounded_predictor_is_not_biased_by_its_edges():
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.uniform(-3, 3, (2000, 2)), columns=["s", "a"])
    table["y"] = np.sin(table["s"]) + table["a"] + rng.normal(0, 0.3, 2000)
    effects = fit("y ~ .", table).conditional_effects().to_frame()["estimate"]
    np.testing.assert_allclose(effects, [np.cos(table["s"]).mean(), 1], atol=0.03)
