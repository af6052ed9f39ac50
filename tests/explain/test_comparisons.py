"""Differences, ratios and odds ratios of average predictions."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import expit, logit
from statsmodels.tools.numdiff import approx_fprime

from pycito import CitoError, dnn


def table(n):
    rng = np.random.default_rng(0)
    d = pd.DataFrame({"age": rng.normal(50, 10, n), "sex": rng.choice(["f", "m"], n)})
    d = d.assign(t=rng.binomial(1, expit((d.age - 50) / 10)), ward=rng.choice(list("abc"), n))
    return d.assign(ill=rng.binomial(1, risk(d)), y=rng.normal(d.t * (1 + (d.sex == "m")) + d.age / 10 - 5))


def risk(d):
    return expit((d.age - 50) / 15 - 1 + d.t * (0.3 + (d.sex == "m")))


DATA, LINKS = table(3000), {"difference": lambda x: x, "ratio": np.log, "odds_ratio": logit}


@pytest.fixture(scope="module")
def network():
    return dnn("ill ~ t + age + sex + ward", DATA, loss="binomial", epochs=10, seed=1, verbose=False)


@pytest.mark.parametrize("scale", LINKS)
@pytest.mark.parametrize(("variable", "values"), [("t", None), ("age", (40, 65)), ("sex", ("m", "f"))])
def test_a_glm_has_the_standardised_risks_and_the_delta_method(scale, variable, values):
    classical, link = smf.logit("ill ~ t * sex + age", DATA).fit(disp=False), LINKS[scale]
    formula = classical.model.formula
    designs = [
        smf.logit(formula, pd.concat([DATA.assign(**{variable: v}), DATA])).exog for v in values or (0, 1)
    ]

    def contrast(coefficients):
        return np.diff([link(expit(x[: len(DATA)] @ coefficients).mean()) for x in designs])

    gradient = approx_fprime(classical.params.to_numpy(), contrast, centered=True).ravel()
    se = np.sqrt(gradient @ classical.cov_params() @ gradient)
    expected = contrast(classical.params) + np.array([0, -1.96, 1.96]) * se
    model = dnn(formula, DATA, loss="binomial", hidden=None, verbose=False)
    found = model.comparisons(variable, values, scale).to_frame()[["estimate", "lower", "upper"]].iloc[0]
    assert_allclose(found if scale == "difference" else np.log(found), expected, atol=se / 100)


@pytest.mark.parametrize("scale", LINKS)
def test_a_network_covers_the_truth_within_and_between_groups(network, scale):
    means = [LINKS[scale](risk(DATA.assign(t=t)).groupby(DATA.sex).mean().to_numpy()) for t in (0, 1)]
    truths = np.r_[means[1] - means[0], np.diff(means[1] - means[0])]
    found = pd.concat(
        network.comparisons("t", scale=scale, by="sex", pairwise=p).to_frame() for p in (False, True)
    )
    assert found["sex"].tolist() == ["f", "m", "m - f" if scale == "difference" else "m / f"]
    truths = truths if scale == "difference" else np.exp(truths)
    assert (abs(found["estimate"] - truths) < 3 * found["se"]).all()
    assert found["p_value"].iloc[2] < 0.01


def test_a_difference_between_levels_is_their_average_effect(network):
    effects = network.conditional_effects(by=["sex", "t"]).to_frame().query("variable.str.startswith('ward')")
    found = network.comparisons("ward", by=["sex", "t"]).to_frame()
    pd.testing.assert_frame_equal(found, effects.reset_index(drop=True), rtol=1e-6)


def test_a_difference_between_groups_is_not_shrunk():
    data = DATA.head(500)
    expected = smf.ols("y ~ t * sex + age", data).fit(cov_type="HC2")
    model = dnn("y ~ t + sex + age", data, epochs=2, seed=1, verbose=False)
    found = model.comparisons("t", by="sex", pairwise=True).to_frame().iloc[0]
    assert abs(found["estimate"] - expected.params["t:sex[T.m]"]) < found["se"]
    assert found["se"] == pytest.approx(expected.bse["t:sex[T.m]"], rel=0.25)
    for rows, by in ((data.assign(copy=data.sex), "copy"), (DATA.tail(2000), "sex")):
        other = model.comparisons("t", by=by, pairwise=True, data=rows).to_frame().iloc[0]
        assert_allclose(other[["estimate", "se"]].tolist(), found[["estimate", "se"]].tolist(), 0.05)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"variable": "age"}, r"values=\(0, 1\)"),
        ({"variable": "age", "values": (1, 2, 3)}, "two values of 'age'"),
        ({"variable": "ward", "values": ("a", "z")}, "ward"),
        ({"variable": ["t", "sex"]}, "one predictor"),
        ({"variable": "t", "pairwise": True}, "by="),
        ({"variable": "t", "scale": "log"}, "odds_ratio"),
    ],
)
def test_bad_arguments_name_the_fix(network, arguments, message):
    with pytest.raises(CitoError, match=message):
        network.comparisons(**arguments)


def test_a_ratio_needs_positive_means():
    with pytest.raises(CitoError, match="scale='difference'"):
        dnn("I(y - 9) ~ t", DATA, hidden=None, verbose=False).comparisons("t", scale="ratio")
