import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
import torch
from numpy.testing import assert_allclose
from scipy.stats import t

import pycito
from pycito import CitoError, CitoWarning
from pycito.nets.activations import ACTIVATIONS
from tests.explain.examples import estimates, fit, linear, sample, untrained

DATA = sample()
COLUMNS = ["variable", "response", "estimate", "se", "lower", "upper", "p_value"]


def predicted(model, scale="response", **changes):
    return model.predict(DATA.assign(**changes), type=scale).to_numpy()


def test_one_effect_per_variable_through_transforms():
    model = linear("y ~ a + I(a^2) + log(p) + f + a:f", DATA, [1, 2, 3, 4, 5, 6, 7])
    values = model.conditional_effects().values
    assert values.columns.tolist() == ["a", "p", "f[v]", "f[w]"]
    assert_allclose(values["a"], 1 + 4 * DATA.a + 6 * (DATA.f == "v") + 7 * (DATA.f == "w"), atol=1e-5)
    assert_allclose(values["p"], 3 / DATA.p, 1e-5)
    assert_allclose(values["f[w]"], 5 + 7 * DATA.a, atol=1e-4)
    assert_allclose(estimates(model.conditional_effects()), values.mean(), 1e-9)


@pytest.mark.parametrize("method", ["analytical", "finite"])
def test_the_interaction_of_a_product_is_its_coefficient(method):
    model = linear("y ~ a * b + p", DATA, [0, 0, 2, 1])
    found = estimates(model.conditional_effects(interactions=True, method=method))
    assert_allclose(found[["a:b", "a:p", "b:p", "a", "p"]], [1, 0, 0, DATA.b.mean(), 2], atol=1e-5)


def test_exact_and_finite_derivatives_agree_through_a_network():
    data = DATA.assign(y=np.arange(len(DATA)) % 4)
    model = untrained(
        "y ~ poly(a, 2) + b * log(p) + e(g, dim=2) + offset(b * log(p) / 9)", data, loss="poisson"
    )
    exact = model.conditional_effects(interactions=True).values
    finite = model.conditional_effects(interactions=True, method="finite", epsilon=1e-5).values
    assert_allclose(exact, finite, 1e-3, 2e-4)
    change = predicted(model, p=DATA.p + 0.01) - predicted(model, p=DATA.p - 0.01)
    assert_allclose(exact["p"], change[:, 0] / 0.02, 1e-2, 1e-4)


@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_contrasts_are_differences_of_predictions(activation):
    model = untrained(
        "y ~ a * f + e(g, dim=2) + offset(b)",
        DATA,
        activation=activation,
        bias=[True, False, True],
        ensemble=2,
    )
    values = model.conditional_effects().values
    assert_allclose(values[["f[w]"]], predicted(model, f="w") - predicted(model, f="u"), atol=1e-5)
    assert_allclose(values[["g[D]"]], predicted(model, g="D") - predicted(model, g="A"), atol=1e-5)


def test_the_default_recipe_is_explained_as_it_predicts():
    model = fit("y ~ a + b + f + e(g)", DATA, epochs=10)
    values = model.conditional_effects().values
    assert_allclose(values[["f[v]"]], predicted(model, f="v") - predicted(model, f="u"), atol=1e-5)
    assert_allclose(
        values[["a"]],
        (predicted(model, a=DATA.a + 0.01) - predicted(model, a=DATA.a - 0.01)) / 0.02,
        atol=2e-3,
    )
    # An ensemble's spread is no standard error.
    assert estimates(model.conditional_effects(debias=False), "se").isna().all()


@pytest.mark.parametrize(("loss", "oracle"), [("binomial", smf.logit), ("poisson", smf.poisson)])
def test_a_glm_has_the_margins_of_statsmodels(loss, oracle):
    data = sample(400)
    data["y"] = (data.y > 1).astype(int)
    margins = oracle("y ~ a + b", data).fit(disp=0, cov_type="HC0").get_margeff()
    assert_allclose(
        estimates(fit("y ~ a + b", data, hidden=None, loss=loss).conditional_effects()), margins.margeff, 1e-4
    )
    table = fit("y ~ a + b", data, hidden=None, loss=loss, bootstrap=100).conditional_effects().to_frame()
    assert table.columns.tolist() == COLUMNS
    assert_allclose(table["se"], margins.margeff_se, 0.3)


@pytest.mark.parametrize("data", [None, sample(150, seed=5)])
def test_the_standard_error_carries_the_sampling_of_the_predictors(data):
    model = linear(
        "y ~ a * b", DATA, [0, 0, 1], bootstrap=300
    )  # identical members, in which the effect of a is b
    rows = DATA if data is None else data
    assert_allclose(estimates(model.conditional_effects(data), "se")["a"], rows.b.sem(), 0.15)
    grouped = (
        model.conditional_effects(data, by="f" if data is not None else DATA.f)
        .to_frame()
        .query("variable == 'a'")
    )
    assert grouped["f"].tolist() == ["u", "v", "w"]
    assert_allclose(grouped["se"], rows.groupby("f").b.sem(), 0.15)
    assert_allclose(grouped["estimate"], rows.groupby("f").b.mean(), atol=0.06 if data is None else 1e-5)


def test_the_training_table_as_data_changes_nothing():
    model = untrained("y ~ a + f", DATA, bootstrap=5)
    pd.testing.assert_frame_equal(
        model.conditional_effects(DATA).to_frame(), model.conditional_effects().to_frame()
    )


def test_few_blocks_widen_the_intervals():
    row = (
        untrained("y ~ a", DATA, bootstrap=31, bootstrap_blocking_variable="g")
        .conditional_effects()
        .to_frame()
        .iloc[0]
    )

    df, se = 1 / (1 / 30 + 1 / 4), row.se * np.sqrt(32 / 31 * 5 / 4 * len(DATA) / (len(DATA) - 2))
    assert_allclose((row.upper - row.estimate) / se, t.ppf(0.975, df))
    assert_allclose(row.p_value, 2 * t.sf(abs(row.estimate) / se, df))


def test_rows_count_by_their_weights():
    model = linear("y ~ a * b", DATA, [0, 0, 1], weights="p")
    assert_allclose(estimates(model.conditional_effects())["a"], np.average(DATA.b, weights=DATA.p), 1e-5)
    assert_allclose(
        estimates(model.conditional_effects(DATA[:50]))["a"],
        np.average(DATA.b[:50], weights=DATA.p[:50]),
        1e-5,
    )


def test_groups_follow_the_rows_that_were_kept():
    data = DATA.assign(a=DATA.a.mask(DATA.index < 7))
    with pytest.warns(CitoWarning, match="Dropped 7"):
        model = linear("y ~ a * b + f", data, [0, 0, 0, 0, 1])
    expected = data[7:].groupby("f").b.mean()
    for by in ("f", data.f, data.f[7:], data.f.tolist()):
        assert_allclose(estimates(model.conditional_effects(by=by))["a"], expected, 1e-5)
    with pytest.warns(CitoWarning, match="Left out 7 of 120"):
        result = model.conditional_effects(data, by="f")
    assert_allclose(estimates(result)["a"], expected, 1e-5)
    assert result.values.index.equals(data.index[7:])


def test_steps_ordered_factors_and_booleans_get_contrasts():
    data = DATA.assign(
        k=np.tile([4, 6, 8], 40),
        n=np.arange(120),
        o=pd.Categorical(np.roll(DATA.f, 1), ["w", "v", "u"], ordered=True),
        t=DATA.a > 0,
    )
    model = linear(
        "y ~ factor(k) + I(n >= 50) + o + t + relevel(factor(f), ref='v')", data, [1, 2, 3, 4, 5, 6, 7]
    )
    expected = {
        "k[6]": 1,
        "k[8]": 2,
        "n[50 to 119]": 3,
        "o[v]": 4,
        "o[u]": 8,
        "t[True]": 5,
        "f[u]": 6,
        "f[w]": 7,
    }
    assert estimates(model.conditional_effects()).to_dict() == pytest.approx(expected, abs=1e-4)


def test_an_embedded_number_has_the_levels_of_its_embedding():
    data = DATA.assign(n=np.arange(120))
    model = untrained("y ~ a + e(factor(n %/% 50))", data)
    values = model.conditional_effects().values
    assert values.columns.tolist() == ["a", "n[50 to 99]", "n[100 to 119]"]
    assert_allclose(values[["n[100 to 119]"]], predicted(model, n=110) - predicted(model, n=3), atol=1e-6)


def test_members_that_diverged_do_not_count():
    model = untrained("y ~ a + f", DATA, bootstrap=4)
    members = model._fit.members
    broken = replace(members[1], status="diverged", weights=members[1].weights * np.nan)
    with_it, without = (
        type(model)(replace(model._fit, members=[members[0], *extra, *members[2:]]))
        for extra in ([broken], [])
    )
    pd.testing.assert_frame_equal(with_it.summary().to_frame(), without.summary().to_frame())
    assert "3 used" in repr(with_it.summary())


def test_an_offset_counts_only_for_a_variable_that_is_also_a_predictor():
    model = linear("y ~ p + offset(log(p)) + offset(b)", DATA, [2])
    assert model.conditional_effects().values.columns.tolist() == ["p"]
    assert_allclose(model.conditional_effects().values["p"], 2 + 1 / DATA.p, 1e-6)
    with pytest.raises(CitoError, match="only in an offset"):
        model.ale("b")


def test_dates_have_effects_per_day():
    data = DATA.assign(day=pd.date_range("2020-01-01", periods=120, freq="2D", tz="Europe/Berlin"))
    model = fit("y ~ day", data.assign(y=np.arange(120.0)), hidden=None)
    assert_allclose(estimates(model.conditional_effects()), 0.5, 1e-3)
    assert "per day" in repr(model.summary())
    assert model.pdp().to_frame()["x"].tolist() == data.day.tolist()


def test_finite_steps_stay_where_the_transform_is_defined():
    data = DATA.assign(p=np.linspace(0.001, 0.999, 120))
    values = (
        linear("y ~ qlogis(p) + a", data, [1, 1])
        .conditional_effects(method="finite", interactions=True)
        .values
    )
    assert (values["p"] > 3.9).all()
    assert_allclose(values["p:a"], 0, atol=1e-6)


@pytest.mark.parametrize(("x_unit", "y_unit"), [(1e-12, 1e12), (1e12, 1e-12), (1e60, 1e60)])
def test_results_scale_with_the_units(x_unit, y_unit):
    plain, scaled = (
        fit("y ~ a + b + f", data, bootstrap=4, epochs=3)
        for data in (DATA, DATA.assign(a=DATA.a * x_unit, y=DATA.y * y_unit))
    )
    for column in ("estimate", "se"):
        expected = estimates(plain.conditional_effects(), column) * y_unit / [x_unit, 1, 1, 1]
        assert_allclose(estimates(scaled.conditional_effects(), column), expected, 1e-2)
        for method in ("ale", "ce", "conditional"):
            expected = estimates(plain.importance(method), column) * y_unit**2
            assert_allclose(estimates(scaled.importance(method), column), expected, 2e-2)


def test_a_constant_column_has_no_importance_and_no_estimate():
    summary = fit("y ~ a + c", DATA.assign(c=3.0), bootstrap=4, epochs=3).summary()
    assert summary.importance.iloc[1][["estimate", "se", "p_value"]].tolist() == [0, 0, 1]
    assert summary.effects[["estimate", "se", "p_value"]].isna().to_numpy().tolist() == [
        [False] * 3,
        [True] * 3,
    ]


def test_thousands_of_levels_give_every_contrast_and_a_short_display():
    data = sample(6000).assign(g=[f"L{k % 3000}" for k in range(6000)])
    summary = untrained("y ~ e(g) + a", data, bootstrap=2).summary()
    assert len(summary.effects) == 3000
    assert np.isfinite(summary.effects[["estimate", "se"]]).all(axis=None)
    assert len(repr(summary).splitlines()) < 40
    assert "on a sample of 174 rows" in repr(summary)
    assert "\na " in repr(summary).split("Average effects")[1]


def test_effects_are_kept_until_the_weights_change():
    model = fit("y ~ a + b", DATA, optimizer="adam", epochs=100, validation=0.3, early_stopping=2)
    first = model.conditional_effects()
    before = first.to_frame(), first.values
    for frame in (first.to_frame(), first.values, model.summary().effects):
        frame.iloc[:, -1] = 9.0
    assert model.conditional_effects() is first
    assert first.to_frame().equals(before[0])
    assert pickle.loads(pickle.dumps(first)).values.equals(before[1])
    model.use_model_epoch = "last"
    assert not model.conditional_effects().to_frame().equals(before[0])
    forgetful = untrained("y ~ a", DATA, ce=False)
    assert forgetful.conditional_effects() is not forgetful.conditional_effects()


@pytest.mark.parametrize("mode", [torch.no_grad, torch.inference_mode])
def test_works_without_autograd_and_leaves_global_state_alone(mode):
    def explain():
        model = untrained("y ~ a + b + e(g)", DATA.assign(y=np.arange(120) % 5), loss="zip", bootstrap=3)
        results = model.conditional_effects(interactions=True), model.summary(), model.ale(), model.pdp()
        return pd.concat([result.to_frame() for result in results])

    state, threads = torch.get_rng_state(), torch.get_num_threads()
    with mode():
        inside = explain()
        assert not torch.is_grad_enabled()
    pd.testing.assert_frame_equal(inside, explain())
    assert torch.equal(state, torch.get_rng_state())
    assert torch.get_num_threads() == threads


def test_results_do_not_depend_on_how_the_work_is_split(monkeypatch):
    def explain():
        model = untrained("y ~ a * f + b + e(g)", DATA, bootstrap=5)
        results = (
            model.conditional_effects(by="g"),
            model.summary(),
            model.ale(),
            model.pdp(),
            model.ale("a:b"),
        )
        return pd.concat([result.to_frame()[["estimate", "se"]] for result in results])

    whole = explain()
    small = {
        "perturbed_rows._MOST_ROWS": 50,
        "perturbed_rows.CACHE_CELLS": 3000,
        "effects.slopes.RUN_CELLS": 1,
        "effects.slopes.CACHE_CELLS": 1,
        "importance.permutation.RUN_CELLS": 1,
    }
    for name, value in small.items():
        monkeypatch.setattr(f"pycito.explain.{name}", value)
    monkeypatch.setattr("pycito.threads.available_threads", lambda: 2)
    assert_allclose(explain(), whole, atol=1e-5)


def test_function_forms():
    model = untrained("y ~ a", DATA)
    assert (
        pycito.conditionalEffects(model) is pycito.conditional_effects(model) is model.conditional_effects()
    )
    assert repr(pycito.summary(model)) == repr(model.summary())
    assert pycito.ALE(model, "a").to_frame().equals(model.ale().to_frame())
    assert pycito.PDP(model, variable=0).to_frame().equals(model.pdp().to_frame())
    assert pycito.plot(model) == model.ale().plot()


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("conditional_effects", {"type": "respons"}, "Did you mean 'response'"),
        ("conditional_effects", {"epsilon": 0}, "epsilon must be above 0"),
        ("conditional_effects", {"by": "g"}, "Pass the table as data"),
        ("conditional_effects", {"by": [1, 2]}, "by has 2 rows"),
        ("conditional_effects", {"data": DATA[:0]}, "no complete row"),
        ("summary", {"importance": "shap"}, "importance='shap'"),
        ("summary", {"n_permute": 0}, "n_permute"),
        ("importance", {"method": "conditional"}, "bootstrap=30"),
        ("importance", {"Y": DATA.y}, "Pass data"),
        ("ale", {"variable": "aa"}, "Did you mean 'a'"),
        ("ale", {"variable": "a:a"}, "two different"),
        ("ale", {"variable": []}, "no predictor"),
        ("ale", {"K": 0}, "K must be"),
        ("pdp", {"variable": 2}, "variable must be"),
        ("predict_interval", {}, "bootstrap=30"),
        ("predict_interval", {"kind": "prediction"}, "validation=0.2"),
        ("predict_interval", {"level": 95}, "level must be"),
        ("plot", {"plot_type": "architecture"}, "arch"),
        ("plot", {"ice": True}, "no argument 'ice'"),
    ],
)
def test_bad_arguments_name_the_fix(method, arguments, message):
    with pytest.raises(CitoError, match=message):
        getattr(untrained("y ~ a + f", DATA), method)(**arguments)
