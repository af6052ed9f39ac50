"""The default ALE of an additive model is the model's own curve, whatever the variable's distribution."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

from tests.explain.examples import estimates, fit, linear, sample, untrained

DISTRIBUTIONS = {
    "uniform": lambda rng, n: rng.uniform(0, 5, n),
    "heavy tail": lambda rng, n: rng.lognormal(0, 2, n),
    "counts": lambda rng, n: rng.poisson(2, n),
    "zeros": lambda rng, n: rng.exponential(1, n) * (rng.random(n) < 0.6),
    "code": lambda rng, n: np.where(rng.random(n) < 0.85, 0, rng.integers(80, 400, n)),
    "clusters": lambda rng, n: rng.choice([0, 50, 51], n) + rng.random(n) / 100,
    "two values": lambda rng, n: rng.choice([1, 7], n),
    "one far row": lambda rng, n: np.append(rng.random(n - 1), 9999),
}
TERMS = {
    "z": lambda z: z,
    "sqrt(z)": np.sqrt,
    "log(z + 0.001)": lambda z: np.log(z + 0.001),
    "sin(z)": np.sin,
    "I(z + 3 * (z > 0.5))": lambda z: z + 3 * (z > 0.5),
}


def table(distribution, rows, seed=0):
    """`a` is correlated with `z`."""
    z = DISTRIBUTIONS[distribution](np.random.default_rng(seed), rows)
    data = sample(rows, seed + 1)
    return data.assign(z=z, a=data.a + pd.Series(z).rank(pct=True))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.sampled_from(list(DISTRIBUTIONS)),
    st.sampled_from(list(TERMS)),
    st.sampled_from([40, 300, 3000, 12_000]),
    st.integers(0, 100),
)
def test_the_ale_is_the_term_itself(distribution, term, rows, seed):
    data = table(distribution, rows, seed)
    model, own = linear(f"y ~ {term} + I(a^2)", data, [2, 1], 5), 2 * TERMS[term](data.z)
    tolerance = 1e-5 * max(np.ptp(own), 1)
    for arguments in ({}, {"analytical": False}, {"analytical": False, "ALE_type": "equidistant"}):
        curve = model.ale("z", **arguments).to_frame()
        assert (curve["x"].min(), curve["x"].max()) == (data.z.min(), data.z.max())
        assert np.ptp(curve["estimate"] - 2 * TERMS[term](curve["x"])) < tolerance
    if rows <= 300:  # every value is a point of the curve
        heights = model.ale("z").to_frame().set_index("x")["estimate"][data.z]
        assert_allclose(heights, own + 5 + (data.a**2).mean(), atol=tolerance)


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
@pytest.mark.filterwarnings("ignore:.*far (from all others|outside the training range)")
def test_the_ale_of_a_network_with_one_input_is_its_prediction(distribution):
    data = table(distribution, 300)
    model = fit("y ~ z", data.assign(y=data.y + np.log1p(data.z)), epochs=5, ensemble=2)
    curve = model.ale().to_frame()
    assert_allclose(curve["estimate"], model.predict({"z": curve["x"]}, type="response")["y"], atol=1e-3)


@pytest.mark.parametrize("distribution", ["zeros", "code", "clusters", "two values"])
@pytest.mark.parametrize("term", ["sqrt(z)", "log(z + 0.001)"])
def test_importance_is_the_variance_of_the_term(distribution, term):
    data = table(distribution, 1000)
    own = TERMS[term](data.z)
    model = fit(f"y ~ a + {term}", data.assign(y=data.a + own), hidden=None)
    assert_allclose(estimates(model.importance("ale")), [data.a.var(), own.var()], 0.02)
    if distribution != "clusters":  # there no value is tied, and the slopes are what they are
        assert_allclose(estimates(model.importance("ce")), [data.a.var(), own.var()], 0.1)


@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_the_ale_of_an_additive_network_with_citos_optimiser_is_exact_too(distribution):
    data = table(distribution, 100)
    start = {"l_1.weight": np.eye(2), "l_1.bias": [-1.0, 0], "l_3.weight": [[1.0, 1.0]]}
    curve = untrained("y ~ z + a", data, hidden=2, start=start).ale("z").to_frame()
    assert np.ptp(curve["estimate"] - np.tanh(curve["x"] - 1)) < 1e-4


def test_citos_integral_gives_way_where_it_fails():
    data = table("zeros", 400)
    curve = linear("y ~ sqrt(z) * a", data, [1, 1, 0.01]).ale("z").to_frame()
    assert np.ptp(curve["estimate"] - np.sqrt(curve["x"])) < 0.05


def test_rows_that_a_step_would_take_out_of_a_transforms_domain_are_left_out():
    data = sample(200).assign(onset=np.arange(200) % 7, age=np.arange(200) % 7 + 1 + np.arange(200) % 5)
    summary = linear("y ~ log(age - onset)", data, [1]).summary()
    assert (summary.importance["estimate"] > 0).all()
    assert np.sign(summary.effects["estimate"]).tolist() == [1, -1]
