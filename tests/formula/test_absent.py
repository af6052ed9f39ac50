"""Levels without training rows, against averaging the first layer's outputs by brute force."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

from pycito.formula import Encoder

DATA = pd.DataFrame(product("abcd", "uvw", [False, True], [0.5, 2.0]), columns=["g", "h", "b", "x"])
SHARES = [
    {"g": [0.5, 0, 0.2, 0.3]},
    {"g": [0, 0.75, 0, 0.25]},
    {"h": [0, 0.4, 0.6]},
    {"g": [0, 0.1, 0.2, 0.7], "h": [0, 0, 1], "b": [0, 1]},
]


def check(formula, shares, has_bias):
    encoder, columns = Encoder.fit(formula, DATA)
    factors = [name for name in dict.fromkeys(":".join(encoder.terms).split(":")) if name != "x"]
    assert encoder.level_counts == tuple(DATA[name].nunique() for name in factors)
    assert [codes.tolist() for codes in encoder.level_codes(columns)] == [
        columns[f].tolist() for f in factors
    ]
    rng = np.random.default_rng(0)
    weight, bias = rng.normal(size=(3, len(encoder.column_names))), rng.normal(size=3) * has_bias

    def outputs():
        return (encoder.design(columns).x @ weight.T + bias).reshape(4, 3, 2, 2, 3)

    expected = outputs()
    for name, share in shares.items():
        by_level = np.moveaxis(expected, DATA.columns.get_loc(name), -1)
        by_level[..., np.equal(share, 0)] = (by_level @ share)[..., None]
    encoder.average_absent(weight, bias if has_bias else None, [shares.get(name) for name in factors])
    np.testing.assert_allclose(outputs(), expected, atol=1e-12)


@pytest.mark.parametrize("shares", SHARES)
@pytest.mark.parametrize(
    "right",
    ["g + h + x", "g * x", "g * h * b * x", "g:h", "g/h/x", "x:g + x:h", "g:h + g:b", "g:b + h:b + x"],
)
def test_absent_levels_get_the_average_output(right, shares):
    check(f"~ {right}", shares, has_bias=True)


@pytest.mark.parametrize(("right", "shares"), [("g * x", SHARES[0]), ("g + h:b", SHARES[1])])
def test_without_a_bias(right, shares):
    check(f"~ {right}", shares, has_bias=False)
