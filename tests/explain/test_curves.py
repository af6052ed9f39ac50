import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import logit

from tests.explain.examples import estimates, fit, linear, sample, untrained

DATA = sample()


def slope(curve):
    return np.diff(curve["estimate"]) / np.diff(curve["x"].astype(float))


def test_pdp_and_ice_are_predictions_with_the_variable_set():
    data = DATA.assign(y=np.arange(120) % 4)
    model = untrained("y ~ a * f + log(p) + e(g, dim=2) + offset(log(p))", data, loss="poisson", ensemble=2)
    result = model.pdp(ice=True, resolution_ice=2)
    table = result.to_frame()
    assert table.columns.tolist() == ["variable", "response", "x", "estimate", "se", "lower", "upper"]
    for row in table.groupby("variable").tail(2).itertuples():
        expected = model.predict(data.assign(**{row.variable: row.x}), type="response")
        assert_allclose(row.estimate, expected.mean(), 1e-5)
    for (variable, x), curve in result.ice.groupby(["variable", "x"], sort=False):
        assert_allclose(
            curve[["estimate"]], model.predict(data.assign(**{variable: x}), type="response"), 1e-5
        )


def test_many_distinct_values_give_a_bounded_grid():
    data = sample(5000)
    model = linear("y ~ a + I(a^2)", data, [0, 1])
    pdp, ale = model.pdp().to_frame(), model.ale().to_frame()
    assert_allclose(pdp["x"], data.a.quantile(np.linspace(0, 1, 200), "nearest"))
    assert_allclose(pdp["estimate"], pdp["x"] ** 2, atol=1e-4)
    assert len(ale) == 2000
    assert np.ptp(ale["estimate"] - ale["x"] ** 2) < 0.05


@pytest.mark.parametrize(
    "arguments", [{}, {"analytical": False}, {"analytical": False, "ALE_type": "equidistant"}]
)
def test_ale_recovers_an_additive_model(arguments):
    table = linear("y ~ p + b + f", DATA, [2, 1, 3, -1]).ale(**arguments).to_frame()
    assert_allclose(slope(table[table.variable == "p"]), 2, 1e-5)
    levels = table[table.variable == "f"]
    assert levels["x"].tolist() == ["u", "v", "w"]
    assert_allclose(np.diff(levels["estimate"]), [3, -4], 1e-5)


def test_curves_of_factors_and_numbers_share_their_height():
    model = untrained("y ~ a + f + e(g)", DATA.assign(y=np.arange(120) % 9), loss="poisson")
    for center, height in ((False, model.predict(type="response").mean().item()), (True, 0)):
        for name, curve in model.ale(center=center).to_frame().groupby("variable"):
            assert_allclose(curve.set_index("x")["estimate"][DATA[name]].mean(), height, 1e-6, 1e-12)


def test_the_ale_of_an_ordered_factor_uses_the_rows_of_neighbouring_levels():
    data = DATA.assign(f=pd.Categorical(DATA.f, ordered=True))
    table = linear("y ~ b * f", data, [0, 0, 1]).ale("f").to_frame()
    assert_allclose(
        np.diff(table["estimate"]), [DATA.b[DATA.f != "w"].mean(), DATA.b[DATA.f != "u"].mean()], 1e-5
    )


def test_a_pair_shows_only_the_interaction():
    data = sample(3000)
    assert_allclose(linear("y ~ a * b", data, [1, 2, 0]).ale("a:b").to_frame()["estimate"], 0, atol=1e-4)
    table = linear("y ~ a * b", data, [1, 2, 1]).ale(("a", "b"), K=20).to_frame()
    inner = table[table.x.between(-2, 2) & table.x2.between(-3, 5)]
    assert_allclose(inner["estimate"], (inner.x - data.a.mean()) * (inner.x2 - data.b.mean()), atol=0.4)


def test_a_pair_leaves_cells_without_rows_blank():
    data = DATA.assign(b=DATA.a + 0.1 * DATA.b)
    result = linear("y ~ a * b", data, [0, 0, 1]).ale("a:b")
    surface = result.to_frame().pivot(index="x", columns="x2", values="estimate")
    filled = pd.crosstab(pd.qcut(data.a, 10), pd.qcut(data.b, 10)).to_numpy() > 0
    areas = np.outer(np.diff(surface.index), np.diff(surface.columns))
    assert_allclose(np.diff(np.diff(surface, axis=0))[filled], areas[filled], atol=1e-4)
    assert surface.iloc[:3, -3:].isna().all(axis=None)
    drawn = result.plot().data[0]
    counts = np.histogram2d(data.a, data.b, [drawn.x, drawn.y])[0]
    assert np.array_equal(np.isfinite(drawn.z).T, counts > 0)
    assert np.diff(drawn.x).max() < 0.11 * np.ptp(data.a)


def test_a_pair_with_a_factor_beside_single_curves():
    table = linear("y ~ a * f", DATA, [1, 1, 1, 2, 0]).ale(["a", "a:f"]).to_frame()
    assert table.loc[table.variable == "a", "x2"].isna().all()
    pair = table[table.variable == "a:f"]
    assert_allclose(slope(pair[pair.x2 == "v"]) - slope(pair[pair.x2 == "u"]), 2, 1e-4)


def test_imputed_rows_stay_out_of_the_curve_of_their_variable():
    data = DATA.assign(
        a=DATA.a.mask(DATA.index % 5 == 0),
        f=DATA.f.mask(DATA.index % 7 == 0),
        g=DATA.g.mask(DATA.index % 9 == 0),
    )
    model = fit("y ~ a + b + f + e(g)", data, na_action="impute", bootstrap=3, epochs=3)
    assert_allclose(model.ale("a").to_frame()["x"], np.sort(data.a.dropna()))
    results = [model.importance(method) for method in ("ale", "ce", "permutation", "conditional")]
    results += [model.ale(), model.ale(analytical=False), model.ale("a:f"), model.pdp(ice=True)]
    results += [
        model.conditional_effects(method=method, interactions=True) for method in ("analytical", "finite")
    ]
    assert all(np.isfinite(estimates(result, "se")).all() for result in results)


@pytest.mark.parametrize("values", [[2.0] * 12, [0.0] * 11 + [1.0], [0.0, 1.0] * 6, [0.0] + [1.0] * 11])
@pytest.mark.parametrize("kind", ["quantile", "equidistant"])
def test_ties_leave_fewer_bins(values, kind):
    model = untrained("y ~ a + c", DATA[:12].assign(c=values))
    table = pd.concat([model.ale("c", analytical=False, ALE_type=kind).to_frame(), model.ale("c").to_frame()])
    assert len(table) <= 4
    assert np.isfinite(table["estimate"]).all()


@pytest.mark.parametrize("rows", [1, 2])
def test_a_row_or_two_can_be_explained(rows):
    model, data = linear("y ~ a + f", DATA, [2, 1, 3], bootstrap=3), DATA[:rows]
    for method in ("analytical", "finite"):
        assert_allclose(estimates(model.conditional_effects(data, method=method)), [2, 1, 3], 1e-5)
    results = [model.importance(method, data) for method in ("ale", "ce", "permutation", "conditional")]
    results += [model.ale(data=data), model.ale(data=data, analytical=False), model.pdp(data=data, ice=True)]
    assert all(np.isfinite(estimates(result)).all() for result in results)


def test_the_partial_dependence_of_a_probability_stays_between_0_and_1():
    model = fit("y ~ a", DATA.assign(y=DATA.a + DATA.b / 4 > 0), hidden=None, loss="binomial", bootstrap=4)
    table = model.pdp().to_frame()
    below, at, above = logit(table[["lower", "estimate", "upper"]].to_numpy().T)
    assert np.isfinite([below, above]).all()
    assert_allclose(above - at, at - below, 1e-4)
    assert model.pdp(type="link").to_frame()["lower"].min() < 0


@pytest.mark.parametrize("far", [0.0, 1e9])
def test_a_far_row_does_not_drown_the_steps_of_few_values(far):
    data = DATA.assign(two=DATA.index % 2, three=DATA.index % 3)
    weights = {"l_1.weight": [[1, -2, 0.5]], "l_1.bias": [20.0], "l_3.weight": [[1.0]], "l_3.bias": [0.0]}
    start = {"net_parameters": {name: np.array(values) for name, values in weights.items()}}
    model = untrained("y ~ a + two + three", data, hidden=(1,), activation="relu", start=start)
    table = model.ale(["two", "three"], data.assign(a=data.a.mask(data.index == 0, far)), center=True)
    assert_allclose(table.to_frame()["estimate"], [1, -1, -0.5, 0, 0.5], atol=1e-5)
