"""Derivatives of design columns, against closed forms and differences of the design."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from pycito.formula import Encoder

RNG = np.random.default_rng(1)
DATA = pd.DataFrame({"x": RNG.uniform(0.1, 0.9, 30), "z": RNG.uniform(1.5, 2, 30), "g": list("abc") * 10})
UNARY = (
    "abs acos asin asinh atan atanh cos cosh exp expm1 lgamma log log10 log1p log2 plogis pnorm qlogis qnorm "
    "sin sinh sqrt np.square tan tanh scale center floor as.numeric"
)


def differences(function, columns, name, step):
    up, down = (function(columns.assign(name, columns[name] + sign * step)) for sign in (1, -1))
    return (up - down) / (2 * step)


@pytest.mark.parametrize(
    "right",
    [
        "x * z * g + x:I(x^2)",
        " + ".join(f"{name}(x)" for name in UNARY.split()),
        "I(x^z) + I(z^x) + I(z/x - x) + I(-x * z) + log(z, x) + log(x, z) + atan2(x, z) + acosh(x + z)",
        "I(z %% x) + pmin(x, z - 1.2, 0.7) + ifelse(x > 0.5, x^2, z) + np.clip(x * z, 0.5, 1)",
        "I(x - mean(x)) + I(x^0) + I(x^1)",
        "poly(x, 4):z + poly(x * z, 2, raw = TRUE) + bs(log(x), 4)",
        "ns(z, 2):x + ns(x, knots = 0.5, Boundary = c(0.3, 0.7))",
        "poly(x, z, degree = 2) + cbind(x, x * z) + f(x, z) + log(f(z, x)):x",
    ],
    ids=lambda text: text[:20],
)
def test_derivatives_match_differences(right):
    encoder, columns = Encoder.fit(f"~ z + {right}", DATA, context={"f": lambda a, b: np.exp(a) * b**2})
    at = list(encoder.variables["x"].columns)
    expected = differences(lambda rows: encoder.design(rows).x[:, at], columns, "x", 1e-6)
    assert_allclose(encoder.derivative(columns, "x"), expected, rtol=1e-7, atol=1e-7)
    for other in "xz":
        expected = differences(lambda rows: encoder.derivative(rows, "x"), columns, other, 1e-5)
        assert_allclose(encoder.derivative(columns, "x", other), expected, rtol=1e-4, atol=1e-4)


def test_products_are_exact():
    encoder, columns = Encoder.fit("~ x * z", DATA)
    assert encoder.derivative(columns, "x").tolist() == [[1, z] for z in DATA.z]
    assert encoder.derivative(columns, "x", "z").tolist() == [[0, 1]] * 30


@pytest.mark.parametrize("function", ["log", "own_log"])
@pytest.mark.parametrize("x", [DATA.x * 1e-12, DATA.x * 1e12, np.logspace(-12, 12, 25)])
def test_any_magnitude(function, x):
    encoder, columns = Encoder.fit(f"~ {function}(x)", {"x": x}, context={"own_log": np.log})
    assert_allclose(encoder.derivative(columns, "x")[:, 0], 1 / x, rtol=1e-7)


@pytest.mark.parametrize("origin", [0, 1.7e9])
def test_a_user_function_near_zero_and_far_from_it(origin):
    x = origin + np.array([0, 1e-13, 1, 50, 300])
    encoder, columns = Encoder.fit(
        "~ wave(x)", {"x": x}, context={"wave": lambda t: 2 + np.sin((t - origin) / 100)}
    )
    assert_allclose(encoder.derivative(columns, "x")[:, 0], np.cos((x - origin) / 100) / 100, rtol=1e-7)


def test_edges_are_finite_and_steps_are_flat():
    formula = "~ I(x > 0) + round(x) + I(x^2) + sqrt(x) + asin(x) + root(x)"
    encoder, columns = Encoder.fit(formula, {"x": [0, 0.5, 1]}, context={"root": np.sqrt})
    slopes = encoder.derivative(columns, "x")
    assert slopes[:, :3].tolist() == [[0, 0, 0], [0, 0, 1], [0, 0, 2]]
    assert np.isfinite(slopes).all()
    assert (slopes[:, 3:] > 0).all()
