"""Responses that mix numbers and factors."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from pycito.errors import CitoError, DataError
from pycito.formula import Encoder

DATA = pd.DataFrame(
    {
        "mass": [1.5, 2, 3, 4],
        "sex": ["m", "f", None, "f"],
        "count": [1, 2, 4, 8],
        "alive": [True, False, True, True],
        "stage": pd.Categorical(["old", "young", "old", "old"], ["young", "old"], ordered=True),
        "x": [0.0, 1, 2, 3],
    }
)
NAMES = ["mass", "sex", "count", "alive", "stage"]
FITS = {
    "cbind": lambda: Encoder.fit(f"cbind({', '.join(NAMES)}) ~ .", DATA, mixed=True),
    "sum": lambda: Encoder.fit(f"{' + '.join(NAMES)} ~ .", DATA, mixed=True),
    "default": lambda: Encoder.fit("~ .", DATA, mixed=True, default_response=NAMES),
    "table": lambda: Encoder.fit_xy(DATA[["x"]], DATA[NAMES], mixed=True),
}


def assert_same(response, expected):
    for field in ("label", "names", "levels", "column_levels"):
        assert getattr(response, field) == getattr(expected, field)
    assert_array_equal(response.values, expected.values)


def alone(left):
    encoder, columns = Encoder.fit(f"{left} ~ x", DATA)
    return encoder.response(columns)


@pytest.mark.parametrize("way", FITS)
def test_each_column_is_what_it_would_be_alone(way):
    encoder, columns = FITS[way]()
    response = encoder.response(columns)
    assert encoder.column_names == ("x",)
    assert response.levels is None
    assert response.column_levels == (None, ("f", "m"), None, (False, True), ("young", "old"))
    for name in NAMES:
        assert_same(response.columns([name]), alone(name))
    assert_same(response.columns(["alive", "mass"]), alone("cbind(alive, mass)"))
    assert encoder.missing_by_variable(columns) == {"sex": 1}
    assert_same(encoder.response(encoder.read(DATA[:1], response=True)), response.take([0]))


def test_expressions_and_names():
    left = "cbind(log(count), s = sex, cbind(count, count + 1), factor(count))"
    encoder, columns = Encoder.fit(f"{left} ~ x", DATA, mixed=True)
    response = encoder.response(columns)
    assert response.names == ("log(count)", "s", "count", "count + 1", "factor(count)")
    assert_array_equal(response.values[3], [np.log(8), 0, 8, 9, 3])
    assert_same(response.columns(["log(count)"]), alone("log(count)"))


def test_a_sum_is_arithmetic_unless_mixed():
    assert_array_equal(alone("mass + count").values, [[2.5], [4], [7], [12]])


def test_a_written_response_wins_over_the_default():
    encoder, columns = Encoder.fit("sex ~ x", DATA, mixed=True, default_response=["mass"])
    assert_same(encoder.response(columns), alone("sex"))


def test_refusals():
    encoder, columns = FITS["sum"]()
    response = encoder.response(columns)
    with pytest.raises(DataError, match=r"response sex has levels.*'x'"):
        encoder.read(DATA.assign(sex="x"), response=True)
    with pytest.raises(DataError, match="'sex' holds labels"):
        response.columns(["mass", "sex"])
    with pytest.raises(DataError, match="Did you mean 'mass'"):
        response.columns(["mas"])
    with pytest.raises(CitoError, match="sex holds labels"):
        alone("cbind(mass, sex)")
    with pytest.raises(CitoError, match="Put arithmetic in I"):
        Encoder.fit("sex + mass - count ~ x", DATA, mixed=True)
