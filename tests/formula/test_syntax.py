"""Formula text: Python spellings, context, mistakes and limits."""

import copy
import json
import pickle
import time
import warnings

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pycito.errors import CitoError, CitoWarning, DataError, FormulaError
from pycito.formula import Encoder
from pycito.formula.functions.registry import FUNCTIONS

DATA = pd.DataFrame(
    {
        "y": [1.0, 3, 2, 5, 4, 7],
        "x": [0.5, 1, 2, 3, 5, 8],
        "z": [2.0, -1, 0, np.nan, 1, 4],
        "g": list("abcabc"),
        "b": [True, False] * 3,
        "o": pd.Categorical(list("SLSLLS"), ["S", "L"], ordered=True),
    }
)


def matrix(formula, data=DATA, **options):
    encoder, columns = Encoder.fit(formula, data, **options)
    return encoder.design(columns).x


@pytest.mark.parametrize(
    ("python", "r"),
    [
        ("np.log(x) + np.maximum(x, 2) + np.where(b, x, 0)", "log(x) + pmax(x, 2) + ifelse(b, x, 0)"),
        ("C(g) + C(x) + C(o)", "g + factor(x) + factor(o, ordered = FALSE)"),
        ("I(x**2) + I(np.pi * x)", "I(x^2) + I(pi * x)"),
        ("poly(x, 2, raw=True) + I(b == False)", "poly(x, 2, raw = TRUE) + I(!b)"),
        ("bs(x, knots=[1, 3], include_intercept=True)", "bs(x, knots = c(1, 3), intercept = TRUE)"),
        ("(x + g)**2", "x * g"),
    ],
)
def test_python_spellings_equal_the_r_ones(python, r):
    np.testing.assert_array_equal(matrix(f"y ~ {python}"), matrix(f"y ~ {r}"))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x^2", r"write I\(x\^2\)"),
        ("y ~ g + log(x)**2", r"write I\(log\(x\)\^2\)"),
        ("y ~ xx", "Did you mean 'x'"),
        ("y ~ . - gg", "Did you mean 'g'"),
        ("y ~ sqr(x)", "Did you mean 'sqrt'"),
        ("y ~ poly(x, dgree = 2)", "Did you mean 'degree'"),
        ("y ~ e(g, dims = 2)", "Did you mean 'dim'"),
        ("y = x", "separate the response"),
        ("y + x", "has no ~"),
        ("y ~ x ~ z", "more than one ~"),
        ("y ~ log(x", "ends too early"),
        ("y ~ body mass", "backticks"),
        ("y ~ d$x", "Name the column alone"),
        ("y ~ 2 * x", r"inside I\(\)"),
        ("y ~ x + (1 | g)", r"e\(factor\(g\)\)"),
        ("y ~ x * e(g)", "cannot be part of an interaction"),
        ("y ~ e(g) + e(g, dim = 2)", "embedded twice"),
        ("y ~ x - offset(x)", "sign inside"),
        ("y ~ offset(g)", "one column of numbers"),
        ("y ~ log(g)", "numbers are needed"),
        ("y ~ mean(x)", "is a constant"),
        ("y ~ I(g == c('a', 'b'))", "%in%"),
        ("y ~ I(0 < x < 2)", "chained"),
        ("y ~ poly(x, 6)", "distinct values"),
        ("y ~ relevel(g, 'd')", "not one of the levels"),
        ("cbind(y, g) ~ x", "g holds labels"),
        ("y ~ eval('1')", "'eval' is unknown"),
        ("y ~ np.load('file')", "'load' is unknown"),
        ("y ~ log(x.size)", "'x.size' is not in"),
        ("y ~ " + "(" * 500 + "x" + ")" * 500, "nested more than"),
        ("y ~ x" + ":x" * 5000, "nested more than"),
        ("y ~ x" + " " * 1_000_000, "the limit is 1,000,000"),
        ("y ~ I(x %in% 1:1e12)", "250,000 entries"),
    ],
    ids=lambda text: text[:30],
)
def test_mistakes_name_their_fix(formula, message):
    with pytest.raises((FormulaError, DataError), match=message):
        Encoder.fit(formula, DATA)


def test_huge_expansions_are_refused_at_once():
    wide = pd.DataFrame(np.ones((3, 100)))
    start = time.process_time()
    with pytest.raises(FormulaError, match="too many terms"):
        Encoder.fit("~ .^5", wide)
    ids = pd.DataFrame({"id": pd.Categorical(np.arange(100_000) // 2)})
    with pytest.raises(DataError, match=r"100,000 rows and 49,999 columns.*widest part is id"):
        Encoder.fit("~ id", ids)
    assert time.process_time() - start < 3


def test_long_sums_need_no_recursion():
    wide = pd.DataFrame(np.ones((2, 1500))).add_prefix("v")
    total = " + ".join(wide)
    assert matrix(f"~ {total} + I({total})", wide)[0, -2:].tolist() == [1, 1500]


def test_response_on_the_right_is_left_out():
    with pytest.warns(CitoWarning, match="also on the right"):
        encoder, _ = Encoder.fit("y ~ x + y", DATA)
    assert encoder.column_names == ("x",)


def test_summaries_are_stored_from_training():
    encoder, _ = Encoder.fit("y ~ I((x - mean(x)) / sd(x)) + I(x > median(x)) + I(x / max(x))", DATA)
    expected = [(100 - DATA.x.mean()) / DATA.x.std(), 1, 100 / 8]
    np.testing.assert_allclose(encoder.design(encoder.read({"x": 100})).x, [expected])


def test_context_gives_functions_and_constants():
    context = {"hinge": lambda x, at: np.maximum(x - at, 0), "k": 2, "keep": ["a", "c"], "x": 99}
    found = matrix("y ~ hinge(x, at = k) + I(g %in% keep)", context=context)
    np.testing.assert_array_equal(found.T, [[0, 0, 0, 1, 3, 6], [1, 0, 1, 1, 0, 1]])


def test_a_context_function_may_make_a_factor():
    context = {"side": lambda g: np.where(g == "a", "left", "right")}
    encoder, _ = Encoder.fit("y ~ side(g)", DATA, context=context)
    assert encoder.column_names == ("side(g)right",)
    assert encoder.design(encoder.read({"g": ["b"]})).x.tolist() == [[1]]


@pytest.mark.parametrize(
    ("function", "message"),
    [(lambda x: x - x.mean(), "depends on the other rows"), (np.diff, "per row"), (str.upper, "TypeError")],
)
def test_unusable_context_functions_are_reported(function, message):
    with pytest.raises(FormulaError, match=message):
        Encoder.fit("y ~ f(x)", DATA, context={"f": function})


def test_encoder_and_columns_survive_copying():
    formula = "y ~ poly(x, 2) * b + ns(z, 2) + cut(x, 2) + scale(z) + e(g) + offset(log(x))"
    encoder, columns = Encoder.fit(formula, DATA, impute=True, context={"unused": lambda: None})
    expected = encoder.design(columns).x
    for twin, rows in (copy.deepcopy((encoder, columns)), pickle.loads(pickle.dumps((encoder, columns)))):
        np.testing.assert_array_equal(twin.design(rows).x, expected)
        np.testing.assert_array_equal(twin.design(twin.read(DATA)).x, expected)
    assert json.loads(json.dumps(encoder._inputs.side.memory.states))["scale(z)"]["center"] == [1.2]


ATOMS = [
    *DATA,
    ".",
    "0",
    "1",
    "2",
    "2.5",
    "1e308",
    "Inf",
    "NA",
    "NULL",
    "TRUE",
    "'a'",
    "c(1, 2)",
    "cbind(x, z)",
]
OPERATORS = ["+", "-", "*", "/", ":", "^", "%in%", "%%", "==", "<", "&", "|", "~"]
CALLS = [
    *filter(str.isalpha, FUNCTIONS),
    *(name for name in FUNCTIONS if "." in name),
    "e",
    "offset",
    "cbind",
]
KEYWORDS = ["", "", "", "", "df=", "levels=", "labels=", "degree=", "knots=", "dim=", "weights=", "raw="]
EXPRESSIONS = st.recursive(
    st.sampled_from(ATOMS),
    lambda inner: (
        st.builds("({} {} {})".format, inner, st.sampled_from(OPERATORS), inner)
        | st.builds(
            "{}({})".format,
            st.sampled_from(CALLS),
            st.lists(st.builds("{}{}".format, st.sampled_from(KEYWORDS), inner), max_size=3).map(", ".join),
        )
    ),
    max_leaves=6,
)
SOUP = st.lists(st.sampled_from([*ATOMS, *OPERATORS, *"()[],='\"`\\!# ", "log("]), max_size=10).map("".join)


@settings(max_examples=500, derandomize=True, deadline=None, database=None)
@given(st.sampled_from(["y ~ {}", "{} ~ x", "y ~ I({})"]), EXPRESSIONS | SOUP | st.text(max_size=12))
def test_any_text_is_encoded_or_gives_a_cito_error(template, text):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", CitoWarning)
        try:
            encoder, columns = Encoder.fit(template.format(text), DATA)
            design = encoder.design(columns)
            encoder.response(columns)
        except CitoError:
            return
    assert design.x.shape == (len(DATA), len(encoder.column_names))
    assert np.isfinite(design.x[design.complete]).all()
