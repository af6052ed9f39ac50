"""Effects of numbers whose slopes at the rows say little: two values, heaps, and separated classes."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import expit

from pycito.explain.effects.secants import Secant
from tests.explain.examples import estimates, fit, linear, sample, untrained

DATA = sample(400)
RNG = np.random.default_rng(5)
DATA["male"] = RNG.integers(0, 2, 400)
DATA["lived"] = RNG.binomial(1, expit(1.5 + DATA.a - 3 * DATA.male))
DATA["z"] = RNG.exponential(1, 400) * (RNG.random(400) < 0.7)


def change(model, data, name, low, high):
    above, below = (model.predict(data.assign(**{name: x}), type="response") for x in (high, low))
    return (above - below).iloc[:, 0]


@pytest.mark.parametrize(
    "values", [(0, 1), (1.0, 2.0), (-3, 10), tuple(pd.to_datetime(["2020-01-01", "2021-01-01"]))]
)
def test_a_number_with_two_values_gets_the_change_between_them(values):
    data = DATA.assign(male=np.array(values)[DATA.male])
    model = fit("lived ~ a + male", data, loss="binomial", epochs=10, ensemble=2)
    expected = change(model, data, "male", *values)
    for method in ("analytical", "finite"):
        effects = model.conditional_effects(method=method, debias=False)
        assert_allclose(effects.values["male"], expected, atol=1e-5)
        assert_allclose(estimates(effects)["male"], expected.mean(), 1e-4)
    for curve in (model.ale("male"), model.ale("male", analytical=False), model.pdp("male")):
        assert curve.to_frame()["x"].tolist() == list(values)
        assert_allclose(np.diff(curve.to_frame()["estimate"]), expected.mean(), 1e-4)
    variance = DATA.male.var(ddof=0)
    assert_allclose(estimates(model.importance("ale"))["male"], variance * expected.mean() ** 2, 1e-3)
    assert_allclose(estimates(model.importance("ce"))["male"], variance * (expected**2).mean(), 0.1)


def test_a_logistic_regression_has_the_dummy_margins_of_statsmodels():
    margins = smf.logit("lived ~ a + male", DATA).fit(disp=0).get_margeff(dummy=True)
    model = fit("lived ~ a + male", DATA, loss="binomial", hidden=None)
    assert_allclose(estimates(model.conditional_effects()), margins.margeff, 1e-4)


def test_the_interaction_with_two_values_is_the_change_of_the_slope():
    data = DATA.assign(male=5 * DATA.male, tall=(DATA.b > 1) * 2)
    model = linear("y ~ a * male + male:tall", data, [1, 1, 2, 3])
    found = estimates(model.conditional_effects(interactions=True))
    assert_allclose(found[["a:male", "male:tall", "a:tall"]], [2 * 5, 3 * 5 * 2, 0], atol=1e-4)


@pytest.mark.parametrize(
    ("term", "function"), [("sqrt(z)", np.sqrt), ("log(z + 0.001)", lambda z: np.log(z + 0.001))]
)
def test_an_unbounded_slope_at_a_heap_gives_way_to_the_change_to_other_rows(term, function):
    effects = linear(f"y ~ {term} + a", DATA, [1, 1]).conditional_effects()
    zeros = DATA.z == 0
    reached = np.sort(DATA.z)[zeros.sum() + zeros.sum() // 2]
    assert_allclose(effects.values["z"][zeros], (function(reached) - function(0)) / reached, 1e-5)
    assert "between observed values" in repr(effects)


def test_a_network_that_is_flat_at_each_code_has_the_effect_of_its_steps():
    data = DATA.assign(k=np.arange(400) % 3)
    weights = {"l_1.weight": [[20.0], [20.0]], "l_1.bias": [-10.0, -30.0], "l_3.weight": [[1.0, 1.0]]}
    model = untrained("y ~ k", data, hidden=2, start=weights)
    assert_allclose(estimates(model.conditional_effects()), 2, 1e-4)
    assert_allclose(estimates(model.importance("ce")), (2 * data.k).var(ddof=0), 1e-4)


def test_sound_slopes_stay_derivatives():
    data = DATA.assign(k=np.arange(400) % 4, count=np.arange(400) % 7)
    margins = smf.poisson("count ~ k + z", data).fit(disp=0).get_margeff()
    effects = fit("count ~ k + z", data, loss="poisson", hidden=None).conditional_effects()
    assert_allclose(estimates(effects), margins.margeff, 1e-3)
    assert "between observed values" not in repr(effects)


def apart(direction):
    """Two classes with a wide gap between them, across `direction` in the plane of a and b."""
    data = sample(600).assign(b=lambda own: (own.b - 1) / 2)
    score = data[["a", "b"]] @ np.array(direction) / np.linalg.norm(direction)
    return data.assign(y=score > 0)[score.abs() > 0.4]


@pytest.mark.filterwarnings("ignore:The predictors separate")
@pytest.mark.parametrize("arguments", [{"hidden": None}, {"epochs": 30, "ensemble": 2}])
@pytest.mark.parametrize("direction", [(1, 0), (1, 1)])
def test_separated_classes_show_what_decides_them(direction, arguments):
    data = apart(direction)
    model = fit("y ~ a + b + p", data, loss="binomial", **arguments)
    spans = model.ale().to_frame().groupby("variable")["estimate"].agg(np.ptp)
    assert model.ale().to_frame()["estimate"].between(0, 1).all()
    assert spans["a"] > 0.9 > 0.1 > spans["p"]
    for result in (model.conditional_effects(), model.importance("ale"), model.importance("ce")):
        assert estimates(result)["a"] > 0.05 > abs(estimates(result)["p"])


def test_a_class_that_is_only_rare_or_steep_keeps_its_slopes():
    for slope, intercept in ((3, 0), (0.5, -8)):
        effects = linear("lived ~ a", DATA, [slope], intercept, loss="binomial").conditional_effects()
        chances = expit(intercept + slope * DATA.a)
        assert_allclose(effects.values["a"], slope * chances * (1 - chances), 1e-4)


def test_a_heap_at_the_end_of_a_scale_steps_to_its_neighbour():
    secant = Secant.across_ties(np.r_[np.ones(400), np.arange(2.0, 11).repeat(20)])
    assert secant.points[:, 0].tolist() == [1, 2]


def test_a_small_separated_class_leaves_the_effects_of_the_others_alone():
    rng = np.random.default_rng(0)
    data = pd.DataFrame({"a": rng.normal(size=300), "b": rng.normal(size=300) + 20 * (np.arange(300) < 10)})
    data["y"] = np.where(data.b > 10, "far", np.where(rng.logistic(2 * data.a) > 0, "up", "down"))
    model = fit("y ~ a + b", data, hidden=None)
    slope = (model.predict(data.assign(a=data.a + 1e-4)) - model.predict(data))["up"].mean() / 1e-4
    effects = model.conditional_effects().to_frame().set_index(["variable", "response"])["estimate"]
    assert_allclose(effects["a", "up"], slope, 1e-3)
    assert effects["b", "far"] > 0.02
