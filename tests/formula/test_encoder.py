"""Responses, X and Y, new levels, missing values and embeddings."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from pycito.errors import CitoError, DataError
from pycito.formula import Encoder

NAN = np.nan
DATA = pd.DataFrame(
    {
        "y": [1.0, 2, 3, 4],
        "x": [1.0, 2, 4, 8],
        "g": list("aabc"),
        "k": [10, 2, 2, 10],
        "b": [True, False] * 2,
    },
    index=list("pqrs"),
)
GAPPY = pd.DataFrame(
    {"y": [1, 2, 3, NAN, 5, 6], "x": [1, NAN, 3, 100, 8, 50], "z": 1.0, "g": ["b", "b", None, "a", "a", "a"]}
)


@pytest.mark.parametrize(
    ("left", "names", "levels", "first"),
    [
        ("b", ("b",), (False, True), [1]),
        ("I(y > 2)", ("I(y > 2)",), (False, True), [0]),
        ("factor(k)", ("factor(k)",), (2, 10), [1]),
        ("ordered(g)", ("ordered(g)",), ("a", "b", "c"), [0]),
        ("cbind(won = y, k - y, b)", ("won", "k - y", "b"), None, [1, 9, 1]),
        ("cbind(y, y)", ("y", "y.1"), None, [1, 1]),
    ],
)
def test_responses(left, names, levels, first):
    encoder, columns = Encoder.fit(f"{left} ~ x", DATA)
    for rows in (columns, encoder.read(DATA[:1], response=True)):
        response = encoder.response(rows)
        assert (response.names, repr(response.levels), response.values[0].tolist()) == (
            names,
            repr(levels),
            first,
        )


def test_a_new_response_level_is_never_averaged():
    encoder, _ = Encoder.fit("g ~ x", DATA)
    with pytest.raises(DataError, match=r"response g has levels.*'d'"):
        encoder.read({"x": 1, "g": "d"}, response=True, unseen="average")


@pytest.mark.parametrize(
    "formula", ["y ~ log(x - 1)", "y ~ poly(log(x - 1), 2)", "log(y - 1) ~ x", "y ~ offset(log(x - 1))"]
)
def test_infinite_transforms_name_the_row(formula):
    def encode():
        encoder, columns = Encoder.fit(formula, DATA)
        encoder.design(columns)

    with pytest.raises(DataError, match=r"log\(.* is infinite in row 'p'.*log1p"):
        encode()


def test_offsets_add_up_and_are_no_variables():
    encoder, columns = Encoder.fit("y ~ g + offset(log(x)) + offset(k)", DATA)
    assert_allclose(encoder.design(columns).offset, np.log(DATA.x) + DATA.k)
    assert list(encoder.variables) == ["g"]


def test_variables_know_their_columns():
    encoder, columns = Encoder.fit("y ~ e(g) + factor(k) + x:b + I(x > 2) + I(y > 2)", DATA)
    assert encoder.column_names == ("factor(k)10", "I(x > 2)TRUE", "I(y > 2)TRUE", "x:bFALSE", "x:bTRUE")
    assert encoder.is_numeric.tolist() == [False, False, False, True, True]
    assert {v.name: (v.levels, v.columns, v.embedding, v.smooth) for v in encoder.variables.values()} == {
        "g": (("a", "b", "c"), (), 0, False),
        "k": ((2, 10), (0,), None, False),
        "x": (None, (1, 3, 4), None, True),
        "b": ((False, True), (3, 4), None, False),
        "y": (None, (2,), None, False),
    }
    assert (columns["k"].tolist(), columns["b"].tolist()) == ([1, 0, 0, 1], [1, 0, 1, 0])
    assert_array_equal(encoder.design_columns(columns, [4, 0]), encoder.design(columns).x[:, [4, 0]])
    assert encoder.design(columns.assign("k", 0).assign("b", 1)).x[3].tolist() == [0, 1, 1, 0, 8]


@pytest.mark.parametrize("right", ["x * g", "x:g", "relevel(g, 'b')", "ordered(g)", "interaction(g, b)"])
def test_a_new_level_is_the_average_of_the_training_levels(right):
    encoder, _ = Encoder.fit(f"y ~ {right}", DATA)
    new = DATA.assign(x=3.0)
    with pytest.raises(DataError, match="not trained on"):
        encoder.read(new.assign(g="new"))
    averaged = encoder.design(encoder.read(new.assign(g="new"), unseen="average")).x
    assert_allclose(averaged[0], encoder.design(encoder.read(new)).x.mean(axis=0))


def test_levels_that_need_no_dummy_pass():
    encoder, _ = Encoder.fit("y ~ I(g == 'a') + factor(k, levels = c(2, 3, 10))", DATA)
    new = {"g": pd.Categorical(["new"], ["unused", "new"]), "k": [3]}
    assert encoder.design(encoder.read(new)).x.tolist() == [[0, 1, 0]]


def test_missing_rows_are_traced_to_their_cause():
    encoder, columns = Encoder.fit("y ~ x + sqrt(x - 2) + e(g)", GAPPY)
    assert encoder.missing_by_variable(columns) == {"y": 1, "x": 1, "sqrt(x - 2)": 1, "g": 1}
    design = encoder.design(columns)
    assert design.complete.tolist() == [False] * 3 + [True] * 3
    assert design.codes[:3].tolist() == [[0]] * 3


def test_imputing_learns_from_training_rows_with_a_response():
    encoder, columns = Encoder.fit("y ~ log(x) + z + e(g)", GAPPY, impute=True, learn_rows=np.arange(6) < 5)
    design = encoder.design(columns)
    assert encoder.column_names == ("log(x)", "z", "is.na(x)TRUE", "is.na(g)TRUE")
    assert_allclose(design.x[1:3], [[np.log(3), 1, 1, 0], [np.log(3), 1, 0, 1]])
    assert design.codes[2] == [1]
    assert encoder.missing_by_variable(columns) == {"y": 1}
    new = encoder.design(encoder.read({"x": [None], "z": [None], "g": [NAN]}))
    assert_allclose(new.x, [[np.log(3), 1, 1, 1]])
    assert new.complete.all()


def test_an_offset_is_never_imputed():
    encoder, columns = Encoder.fit("y ~ x + offset(x)", GAPPY, impute=True)
    assert np.flatnonzero(~encoder.design(columns).complete).tolist() == [1]
    assert encoder.missing_by_variable(columns) == {"y": 1, "x": 1}


def test_embedding_arguments():
    start = pd.DataFrame([[3, 30], [1, 10], [2, 20], [9, 90]], index=list("cabz"))
    formula = "y ~ e(g, weights = w, train = FALSE, lambda = 1e-2, alpha = 0.5) + e(factor(k), 3L)"
    encoder, _ = Encoder.fit(formula, DATA, context={"w": start})
    g, k = encoder.embeddings
    assert (g.dim, g.train, g.lambda_, g.alpha) == (2, False, 0.01, 0.5)
    assert g.weights.tolist() == [[1, 10], [2, 20], [3, 30]]
    assert (k.column, k.levels, k.dim, k.weights, k.train, k.lambda_, k.alpha) == (
        "k",
        (2, 10),
        3,
        None,
        True,
        None,
        1,
    )
    design = encoder.design(encoder.read({"g": ["c", "new"], "k": [7, 10]}, unseen="average"))
    assert (design.codes.tolist(), design.complete.all(), design.x.shape) == (
        [[2, -1], [-1, 1]],
        True,
        (2, 0),
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("dim = 0", "dim in"),
        ("alpha = 2", "alpha in"),
        ("weights = v", "context"),
        ("weights = short", "each of the 3 levels"),
        ("weights = w, dim = 3", "2 columns"),
    ],
)
def test_bad_embedding_arguments(arguments, message):
    with pytest.raises(CitoError, match=message):
        Encoder.fit(f"y ~ e(g, {arguments})", DATA, context={"w": np.ones((3, 2)), "short": np.ones((2, 2))})


def test_new_data_may_be_one_row_but_need_names():
    encoder, _ = Encoder.fit("y ~ x + g + b", DATA)
    row = encoder.read(DATA.loc["r"])
    assert (row.index.tolist(), encoder.design(row).x.tolist()) == (["r"], [[4, 1, 0, 1]])
    with pytest.raises(DataError, match="no column names"):
        encoder.read(DATA.to_numpy())


def test_xy_from_arrays():
    X, Y = np.arange(8.0).reshape(4, 2), np.arange(12).reshape(4, 3)
    encoder, columns = Encoder.fit_xy(X, Y)
    assert (encoder.column_names, encoder.response(columns).names) == (("X1", "X2"), ("Y1", "Y2", "Y3"))
    new = encoder.read(X[:2], response=True, Y=Y[:2])
    assert_array_equal(encoder.design(new).x, X[:2])
    assert_array_equal(encoder.response(new).values, Y[:2])
    with pytest.raises(DataError, match="must have 2 columns"):
        encoder.read(Y)


def test_xy_may_share_names():
    encoder, columns = Encoder.fit_xy(DATA[["x", "g"]], DATA.b.rename("x"))
    assert_array_equal(encoder.design(columns).x[:, 0], DATA.x)
    assert encoder.response(columns).levels == (False, True)
    assert encoder.design(encoder.read([[5, "c"]])).x.tolist() == [[5, 0, 1]]
    with pytest.raises(DataError, match="must be given as Y"):
        encoder.read(DATA, response=True)


def test_xy_with_an_unnamed_categorical():
    encoder, columns = Encoder.fit_xy(DATA.x, pd.Categorical([3, 1, 3, 1], [3, 1]))
    response = encoder.response(columns)
    assert (response.names, response.levels, response.values[:, 0].tolist()) == (("Y",), (3, 1), [0, 1, 0, 1])


@pytest.mark.parametrize(
    ("Y", "message"), [(DATA.y[:3], "4 rows but Y has 3"), (DATA.y[::-1], "different order")]
)
def test_xy_rows_must_pair_plainly(Y, message):
    with pytest.raises(DataError, match=message):
        Encoder.fit_xy(DATA[["x"]], Y)
