"""What a network under the recipe does with a raw table, and what other models keep doing."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
import torch
from numpy.testing import assert_allclose
from scipy import sparse

from pycito import CitoError, CitoWarning, dnn, load
from pycito.data.far_values import usual_ranges
from pycito.sklearn import DNNRegressor

AS_IN_R = [{"hidden": None}, {"optimizer": "sgd"}]


def table(n=600):
    rng = np.random.default_rng(0)
    town = rng.integers(60, size=n)
    d = pd.DataFrame({"a": rng.normal(size=n), "g": rng.choice(["north", "south"], n)})
    return d.assign(town=[f"town {k}" for k in town], y=rng.normal(d.a + 2 * (town % 2), 0.3))


DATA = table()


def fit(formula, data, **options):
    return dnn(formula, data, **{"epochs": 20, "seed": 1, "verbose": False} | options)


def test_rows_with_gaps_are_trained_on_and_predicted():
    data = DATA.assign(a=DATA.a.mask(DATA.index % 3 == 0))
    model = fit("y ~ a + g", data)
    assert "600 (gaps filled in 1 column" in repr(model)
    assert model.predict(data.assign(g=data.g.mask(data.index % 2 == 0))).notna().all(axis=None)
    assert model.predict_interval(data, "prediction")["lower"].notna().all()
    with pytest.warns(CitoWarning, match="no confidence interval"):
        assert model.predict_interval(data)["lower"].isna().equals(data.a.isna())
    for options in AS_IN_R:
        with pytest.warns(CitoWarning, match="Dropped 200 of 600"):
            fit("y ~ a + g", data, **options)


def test_new_levels_get_the_average_effect_with_one_warning():
    model, new = fit("y ~ .", DATA), DATA.head(3).assign(g=["east", "east", "north"], town="nowhere")
    with pytest.warns(
        CitoWarning, match="'g' has 'east' in 2 of 3 rows.*'town' has 'nowhere' in 3"
    ) as caught:
        found = model.predict_interval(new, "prediction")
    assert len(caught) == 1
    assert_allclose(found[["estimate"]], model.predict(new, unseen="average"), atol=1e-5)
    with pytest.raises(CitoError, match="'east'"):
        model.predict(new, unseen="error")


def test_a_misspelt_level_is_an_error_unless_training_had_such_twins():
    new = DATA.head(1).assign(g="North ")
    with pytest.raises(CitoError, match="only in case or spacing from 'north'"):
        fit("y ~ g", DATA).predict(new)
    with pytest.warns(CitoWarning, match="differ only in case"):
        model = fit("y ~ g", DATA.assign(g=DATA.g.mask(DATA.index < 9, "South")))
    with pytest.warns(CitoWarning, match="average effect"):
        model.predict(new)


@pytest.mark.parametrize("dtype", [str, "category"])
def test_many_levels_are_embedded_and_saved(dtype, tmp_path):
    data = DATA.astype({"town": dtype})
    model = fit("y ~ .", data[:450])
    assert model.embeddings("town").shape == (60, 6)
    assert model.score(data[450:])["loss"] < 0.25  # the noise is 0.09, and the towns add 1
    model.save(tmp_path / "model")
    assert_allclose(load(tmp_path / "model").predict(data), model.predict(data), atol=1e-5)


@pytest.mark.parametrize(
    ("formula", "options"),
    [("y ~ factor(town)", {}), ("y ~ town * a", {}), *(("y ~ town", o) for o in AS_IN_R)],
)
def test_dummies_stay_where_they_are_asked_for(formula, options):
    assert fit(formula, DATA, epochs=1, **options).model_matrix().shape[1] >= 59


@pytest.mark.parametrize(
    ("column", "cause"),
    [([f"r{k}x" for k in range(600)], "nearly every row"), ("same", "one value"), (np.nan, "or none")],
)
def test_a_dot_leaves_out_columns_that_say_nothing(column, cause):
    with pytest.warns(CitoWarning, match=f"{cause}.*'extra'"):
        model = fit("y ~ .", DATA.assign(extra=column))
    assert model.predict(DATA).equals(fit("y ~ .", DATA).predict(DATA))


def test_zero_and_one_are_binomial_under_the_recipe():
    data = DATA.assign(y=(DATA.a > 0).astype(int))
    assert fit("y ~ a", data).predict().equals(fit("y ~ a", data, loss="binomial").predict())
    named = fit("y ~ a", data, optimizer="sgd")
    assert named.predict().equals(fit("y ~ a", data, optimizer="sgd", loss="mse").predict())


def test_an_estimator_takes_a_sparse_matrix():
    dense = pd.get_dummies(DATA.town, dtype=float).to_numpy()
    found = [
        DNNRegressor(epochs=2, random_state=1).fit(x, DATA.y).predict(x)
        for x in (dense, sparse.csr_array(dense))
    ]
    assert_allclose(*found)


def test_an_estimator_fills_gaps_as_dnn_does():
    x = DATA[["a", "g"]].assign(a=DATA.a.mask(DATA.index < 50))
    found = DNNRegressor(epochs=20, random_state=1).fit(x, DATA.y).predict(x)
    assert_allclose(found, fit("y ~ a + g", x.assign(y=DATA.y)).predict()["y"], atol=1e-4)


def hourly(days, tz=None):
    times = pd.date_range("2021-03-01", periods=24 * days, freq="h", tz=tz)
    mean = 50 + 30 * np.isin(times.hour, (8, 17)) * (times.day_of_week < 5) + np.arange(len(times)) / 200
    return pd.DataFrame({"t": times, "mean": mean, "y": np.random.default_rng(0).normal(mean, 3)})


@pytest.mark.parametrize("tz", [None, "America/New_York"])
def test_a_timestamp_forecasts_its_cycles_and_its_trend_levels_off(tz, tmp_path):
    data = hourly(70, tz)
    past, future = data[: 24 * 56], data[24 * 57 :]
    model = fit("y ~ t", past, epochs=60)
    assert (model.predict(future).y - future["mean"]).abs().mean() < 2.5
    later = future.assign(t=future.t + pd.DateOffset(weeks=52))
    assert_allclose(model.predict(later), model.predict(future), atol=1e-4)
    as_text = future.t.dt.strftime("%Y-%m-%d %H:%M")
    assert model.predict(future.assign(t=as_text)).equals(model.predict(future))
    assert model.predict(future.assign(t=future.t.astype(str))).equals(model.predict(future))
    model.save(tmp_path / "model")
    assert_allclose(
        load(tmp_path / "model", data=past).pdp().to_frame()["estimate"],
        model.pdp().to_frame()["estimate"],
        1e-4,
    )


def test_the_explanations_of_a_timestamp_hold_all_of_its_terms():
    data = hourly(42)
    data["y"] += 40 * (data.t.dt.day_of_year == 75)
    model = fit("y ~ t", data, epochs=60)
    assert (model.predict(data).y - data.y)[data.t.dt.day_of_year == 75].abs().mean() < 10
    curve = model.pdp().to_frame()
    assert_allclose(curve["estimate"], model.predict({"t": pd.to_datetime(curve["x"])}).y, atol=1e-2)
    assert fit("y ~ t", hourly(42)).conditional_effects().to_frame()["estimate"][0] == pytest.approx(
        0.12, abs=0.04
    )


def test_a_no_data_code_is_named_and_spoils_no_other_row():
    data = DATA.assign(a=DATA.a.mask(DATA.index < 9, -9999))
    with pytest.warns(CitoWarning, match="-9999 in 9 of 600 rows of 'a'"):
        model = fit("y ~ a + town", data)
    assert model.score(DATA[9:])["loss"] < 0.12
    slope = model.conditional_effects().to_frame().iloc[0]
    assert abs(slope["estimate"] - 1) < 3 * slope["se"] < 0.06


@pytest.mark.parametrize("far", [9999, 4321])
def test_a_far_response_is_left_out_unless_it_is_wanted(far, tmp_path):
    counts = DATA.assign(y=np.random.default_rng(0).poisson(np.exp(2 + DATA.a)))
    data = counts.assign(y=counts.y.mask(counts.index == 0, far))
    with pytest.warns(CitoWarning, match=f"Left out.*{far} in 1 of 600"):
        model = fit("y ~ a", data, loss="nbinom")
    assert model.predict().equals(fit("y ~ a", counts[1:], loss="nbinom").predict())
    model.save(tmp_path / "model")
    assert len(load(tmp_path / "model", data=data).residuals()) == 599
    assert len(fit("y ~ a", counts.assign(y=data.y.replace(9999, 4321)), na_action="impute").predict()) == 600


@pytest.mark.parametrize("seed", range(5))
def test_heavy_tails_heaps_and_doses_are_not_far(seed):
    rng = np.random.default_rng(seed)
    columns = [rng.lognormal(0, 1.5, 2000), rng.choice([0, 1, 10, 1000], 2000), rng.poisson(0.1, 2000)]
    x = np.column_stack([*columns, np.where(rng.random(2000) < 0.85, -1, rng.uniform(80, 400, 2000))])
    assert_allclose(usual_ranges(x), [x.min(0), x.max(0)])
    assert_allclose(usual_ranges(np.r_[x, [[1e6, 99999, 999, -1e6]]]), [x.min(0), x.max(0)])


def test_rounding_noise_is_ignored():
    data = DATA.assign(zero=DATA.a + 0.1 - DATA.a - 0.1, tenth=DATA.a + 0.1 - DATA.a)
    model = fit("y ~ a + zero + tenth", data)
    assert_allclose(model.predict(data.assign(zero=0.0, tenth=0.1)), model.predict(data), atol=1e-5)
    assert fit("y ~ tiny", DATA.assign(tiny=DATA.a * 1e-16)).score()["r2"] > 0.4


def test_far_new_values_level_off_with_a_wider_interval():
    model, new = fit("y ~ a + town", DATA), DATA.loc[[0, 0, 0]].assign(a=[0, 100, 1000])
    with pytest.warns(CitoWarning, match="'a' in 2 of 3 rows") as caught:
        found = model.predict_interval(new, "prediction")
    assert len(caught) == 1
    assert found["estimate"].iloc[1] == pytest.approx(found["estimate"].iloc[2])
    assert found["lower"].iloc[1] < found["lower"].iloc[0]
    assert model.predict(new, outside="extend").y.iloc[2] > 100
    with pytest.raises(CitoError, match="far outside"):
        model.predict(new, outside="error")
    with pytest.warns(CitoWarning, match="extrapolate"):
        assert fit("y ~ a", DATA, hidden=None).predict(new).y.iloc[2] > 800


def test_the_exported_network_levels_off_and_has_all_basis_features():
    rng = np.random.default_rng(0)
    x = rng.lognormal(size=1000)
    model, new = fit("y ~ x", {"x": x, "y": np.sin(9 * x)}, epochs=None), np.r_[x[:50], 1.9 * x.max()]
    assert model.coef()["net_parameters"]["waves.weight"].shape[-1] == 18
    assert_allclose(model.net(torch.tensor(new[:, None])).detach(), model.predict({"x": new}), atol=1e-4)


def test_copies_stay_in_one_fold():
    rng = np.random.default_rng(0)
    noise = pd.DataFrame(rng.normal(size=(2200, 3)), columns=list("aby"))
    model = fit("y ~ .", pd.concat([noise[:200]] * 5), epochs=None)
    assert "copies of 200 rows" in repr(model)
    found = model.predict_interval(noise[200:], "prediction", 0.9)
    assert noise.y[200:].between(found["lower"], found["upper"]).mean() > 0.85
    assert_allclose(model.conditional_effects().to_frame()["se"], 200**-0.5, 0.3)


def test_rows_that_are_equal_by_chance_are_no_copies():
    rng = np.random.default_rng(0)
    replicated = pd.DataFrame({"x": rng.normal(size=100).repeat(6), "y": rng.integers(2, size=600)})
    rounded = pd.DataFrame({"x": rng.normal(size=3000).round(1), "y": rng.normal(size=3000).round(1)})
    assert not any("copies" in repr(fit("y ~ x", data, epochs=0)) for data in (replicated, rounded))


@pytest.mark.parametrize("options", [{}, {"hidden": None}, {"bootstrap": 3}, {"validation": 0.2}])
def test_counts_of_cases_are_repeated_rows(options, tmp_path):
    cases = DATA.assign(high=DATA.y > 1, size=np.digitize(DATA.a, [-1, 0, 1]))[["g", "size", "high"]]
    counts = cases.value_counts(sort=False).reset_index()
    model = fit("high ~ .", counts, weights="count", **options)
    expected = fit("high ~ .", counts.loc[counts.index.repeat(counts["count"]), list(cases)], **options)
    assert "counts of cases" in repr(model)
    for rows in (None, counts):
        found = model.conditional_effects(by="g", data=rows).to_frame()
        pd.testing.assert_frame_equal(
            found, expected.conditional_effects(by="g").to_frame(), check_dtype=False, check_categorical=False
        )
    assert_allclose(model.predict(), expected.predict(counts), atol=1e-6)
    assert len(model.residuals()) == len(model.simulate()) == len(model.score(per_row=True)) == len(counts)
    model.save(tmp_path / "model")
    assert repr(load(tmp_path / "model", data=counts).summary()) == repr(model.summary())


def test_weight_type_decides_what_weights_are():
    data = DATA.assign(w=np.arange(600) % 3, high=DATA.y > 1)
    assert "weighted" in repr(fit("y ~ a", data, weights="w"))
    assert "weighted" in repr(fit("high ~ g", data, weights="w", weight_type="sampling"))
    found = fit("y ~ a", data, weights="w", weight_type="frequency", hidden=None).coefficients().to_frame()
    assert_allclose(found["se"], smf.ols("y ~ a", data.loc[data.index.repeat(data.w)]).fit().bse, 1e-4)
    with pytest.raises(CitoError, match="whole number"):
        fit("y ~ a", data, weights=data.w / 2, weight_type="frequency")


def test_tiny_and_lopsided_noise_gives_about_the_baseline():
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.normal(size=(1000, 3)), columns=list("abc"))
    tiny = [fit("y ~ .", x[8 * k :][:8].assign(y=[0, 1] * 4), epochs=None) for k in range(4)]
    assert (
        np.mean(
            [
                model.predict(x.clip(-1.5, 1.5), outside="extend").y.between(0.05, 0.95).mean()
                for model in tiny
            ]
        )
        > 0.9
    )
    assert fit("y ~ .", x.assign(y=1 * (x.index == 0)), epochs=None).predict().y.max() < 0.01
    line = fit("y ~ a", x[:8].assign(y=2 * x.a), epochs=None)
    assert line.score()["r2"] > 0.95


def test_prediction_intervals_follow_a_spread_that_grows_with_the_mean():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"x": (x := rng.uniform(1, 10, 6000)), "y": rng.normal(x, x / 5)})
    found = fit("y ~ x", data[:2000]).predict_interval(data[2000:], "prediction", 0.9)
    covered = (
        data.y[2000:]
        .between(found["lower"], found["upper"])
        .groupby(pd.qcut(found["estimate"], 5, labels=False))
    )
    assert covered.mean().between(0.85, 0.95).all()


def test_an_id_is_known_among_copies_and_a_flag_needs_one_label():
    data = DATA.assign(id=[f"r{k}x" for k in range(600)], flag=np.where(DATA.a > 0, "Y", None))
    with pytest.warns(CitoWarning, match="as an ID does: 'id'"):
        model = fit("y ~ . - a", pd.concat([data, data[:200]]))
    assert model.predict(data).y.groupby(data.flag.isna()).mean().diff().iloc[1] < -1
    assert len(model.summary().importance) == 3


def test_a_frequent_code_is_named_and_a_frequent_response_is_kept():
    data = DATA.assign(
        weight=(180 + 20 * DATA.a).mask(DATA.index < 240, 999), price=np.where(DATA.a > 1, 99, DATA.y)
    )
    with pytest.warns(CitoWarning, match="999 in 240 of 600 rows of 'weight'"):
        fit("y ~ weight", data)
    with pytest.warns(CitoWarning, match="look like codes.*rows of 'price'"):
        assert fit("price ~ a", data).predict({"a": [2]}).price[0] > 80


def test_whole_survey_weights_get_a_warning():
    with pytest.warns(CitoWarning, match="survey weights"):
        fit("high ~ g", DATA.assign(high=DATA.y > 1, w=20 + DATA.index % 7), weights="w", hidden=None)


def test_a_forecast_allows_for_new_days_and_the_ale_of_a_date_does_not_drift():
    data, rng = hourly(120), np.random.default_rng(1)
    data["x"] = rng.normal(size=120).repeat(24) + rng.normal(0, 0.3, len(data))
    data["y"] += (10 + 3 * data.x) * rng.normal(size=120).repeat(24)
    model, future = fit("y ~ t + x", data[: 24 * 80]), data[24 * 80 :]
    found = model.predict_interval(pd.concat([future, data[:240]]), "prediction", 0.9)
    assert future.y.between(found["lower"][: len(future)], found["upper"][: len(future)]).mean() > 0.85
    widths = (found["upper"] - found["lower"]).to_numpy()
    assert widths[len(future) :].mean() < widths[:24].mean() / 1.5
    assert model.ale("t").to_frame()["estimate"].between(data.y.min(), data.y.max()).all()


def test_a_variable_of_many_embedded_levels_has_their_clustered_error():
    rng = np.random.default_rng(0)
    codes = pd.factorize(DATA.town)[0]
    data = DATA.assign(w=rng.lognormal(size=60)[codes])
    expected = smf.ols("y ~ w + a", data).fit(cov_type="cluster", cov_kwds={"groups": codes})
    assert fit("y ~ w + a + town", data).conditional_effects().to_frame()["se"][0] < 2 * expected.bse["w"]


def test_labels_among_numbers_are_embedded_with_a_warning():
    rain = DATA.a.round(1).astype(str)
    with pytest.warns(CitoWarning, match="numbers as text.*'T'"):
        model = fit("y ~ . - a", DATA.assign(rain=rain.mask(DATA.index < 30, "T")))
    assert "T" in model.embeddings("rain").index
    with pytest.raises(CitoError, match="numbers as text"):
        fit("y ~ .", DATA.assign(rain=rain.mask(DATA.index < 30, "n/a")))
