"""Array inputs, and formulas of dnn() and cnn() terms."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from pycito.errors import CitoError, CitoWarning, DataError
from pycito.formula import Encoder, read_multimodal

ROWS = 12
RNG = np.random.default_rng(0)
IMAGES = RNG.normal(size=(ROWS, 2, 4, 5)).astype(np.float32)
TABLE = pd.DataFrame(
    {"a": RNG.normal(size=ROWS), "b": RNG.uniform(1, 2, ROWS), "g": list("uvw") * 4, "h": list("ppqq") * 3},
    index=list("ABCDEFGHIJKL"),
)
Y = RNG.normal(size=ROWS)
MATRIX = RNG.normal(size=(ROWS, 2))
ARCHITECTURE = object()
DATA = {"y": Y, "table": TABLE, "images": IMAGES, "arch": ARCHITECTURE, "m": MATRIX, "z": list(range(ROWS))}
CNN = "cnn(X=images, architecture=arch)"


def fit(formula, changes=(), **options):
    data = DATA | dict(changes)
    return Encoder.fit_multimodal(read_multimodal(formula, data), data, **options)


def samples(source):
    return source.read(np.arange(len(source)))


def test_an_array_input_has_no_columns():
    labels = pd.Series(pd.Categorical(list("ab") * 6, ["b", "a"]), TABLE.index, name="kind")
    encoder, columns = Encoder.fit_array(IMAGES, labels)
    design = encoder.design(columns)
    assert (design.x.shape, encoder.variables, encoder.groups) == ((ROWS, 0), {}, ())
    assert encoder.arrays["X"].shape == (2, 4, 5)
    assert encoder.response(columns).levels == ("b", "a")
    assert columns.index.equals(TABLE.index)
    assert_array_equal(samples(design.take(np.array([3, 1])).arrays[0]), IMAGES[[3, 1]])
    assert_array_equal(samples(columns.take(slice(2, 4)).arrays["X"]), IMAGES[2:4])
    new = encoder.read(IMAGES[:2], response=True, Y=["a", "a"])
    assert_array_equal(encoder.response(new).values, [[1], [1]])
    assert encoder.lookup_frame(IMAGES[:2]).shape == encoder.lookup_frame(IMAGES[:2], [0, 1]).shape == (2, 0)
    with pytest.raises(DataError, match="given as Y"):
        encoder.read(IMAGES, response=True)
    with pytest.raises(DataError, match="Y has 3 rows but X has 12 samples"):
        Encoder.fit_array(IMAGES, Y[:3])


def test_digit_labels_sort_as_numbers_except_in_a_table_formula():
    labels = ["10", "2", "1"] * 4
    for encoder, columns in (Encoder.fit_array(IMAGES, labels), fit(f"y ~ {CNN}", {"y": labels})):
        response = encoder.response(columns)
        assert (response.levels, response.values[:3, 0].tolist()) == (("1", "2", "10"), [2, 1, 0])
    encoder, columns = Encoder.fit("y ~ a", TABLE.assign(y=labels))
    assert encoder.response(columns).levels == ("1", "10", "2")
    many = [str(k) for k in range(30)]
    encoder, columns = Encoder.fit_array(np.zeros((90, 1, 3)), many * 3)
    assert encoder.response(columns).levels == tuple(many)


@pytest.mark.parametrize(
    ("term", "name", "settings"),
    [
        ("dnn(~ a, table, c(20, 20), 'relu')", "table", {"hidden": [20, 20], "activation": "relu"}),
        ("dnn(formula=y ~ a, data=table, hidden=NULL, bias=True)", "table", {"hidden": None, "bias": True}),
        ("dnn('~ a', data='table', bias=c(TRUE, F))", "table", {"bias": [True, False]}),
        ("dnn(X=m, hidden=rep(5L, 2), dropout=[0, 0.5])", "m", {"hidden": [5, 5], "dropout": [0, 0.5]}),
        ("dnn(~ z, hidden=None)", "dnn", {"hidden": None}),
        ("cnn(images, architecture=arch)", "images", {"architecture": ARCHITECTURE}),
        ("cnn(images, NULL, arch)", "images", {"architecture": ARCHITECTURE}),
        ("cnn(images, arch)", "images", {"architecture": ARCHITECTURE}),
    ],
)
def test_arguments_of_a_term(term, name, settings):
    (found,) = read_multimodal(f"y ~ {term}", DATA).terms
    assert (found.kind, found.name, repr(found.settings)) == (term[:3], name, repr(settings))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("~ dnn(X=m)", "no response"),
        ("y ~ a + dnn(X=m)", "joined by +"),
        ("y ~ dnn(X=m, lr=0.1)", "no argument 'lr'"),
        ("y ~ dnn(X=m, hiden=3)", "Did you mean 'hidden'"),
        ("y ~ dnn(X=m, hidden=exec('1'))", "setting must be"),
        ("y ~ dnn(X=m, hidden=rep(rep(1, 1000), 1000))", "at most 1"),
        ("y ~ dnn(~ a, X=m)", "either a formula"),
        ("y ~ dnn(table)", r"dnn\(X=table\)"),
        ("y ~ dnn(~ a, data=tabel)", "Did you mean 'table'"),
        ("y ~ dnn(~ a) + dnn(X=table)", "'a' is not in dataList"),
        ("y ~ dnn(~ m)", r"dnn\(X=m\)"),
        ("y ~ dnn(z ~ a, table)", "has the response z"),
        ("y ~ dnn(~ 1, table)", "no predictors"),
        ("y ~ cnn(architecture=arch)", "needs X"),
        ("y ~ cnn(images, y, arch)", "no argument 'Y'"),
        ("yy ~ dnn(X=m)", "Did you mean 'y'"),
        ("y ~ dnn(~ log(short))", r"\['short'\] has 2 rows but dataList\['y'\] has 12"),
        ("y ~ cnn(few, arch)", r"\['y'\] has 12 rows but dataList\['few'\] has 5 samples"),
        ("shuffled ~ dnn(X=table)", "different order"),
    ],
)
def test_refusals(formula, message):
    with pytest.raises(CitoError, match=message):
        fit(formula, {"short": [1, 2], "few": IMAGES[:5], "shuffled": TABLE.a[::-1] + 1})


@pytest.mark.parametrize("impute", [False, True])
def test_each_term_is_coded_as_alone(impute):
    table = TABLE.assign(a=TABLE.a.mask(TABLE.index == "C"))
    sides = ["~ a + g + e(h, 2)", "~ a:g + log(b) + offset(b)", "~ g:h + e(factor(round(b)))"]
    terms = " + ".join(f"dnn({side}, data=table)" for side in sides)
    encoder, columns = fit(f"y ~ {CNN} + {terms}", {"table": table}, impute=impute)
    design = encoder.design(columns)
    for side, (span, embedded) in zip(sides, encoder.groups, strict=True):
        alone, rows = Encoder.fit(side, table, impute=impute)
        assert encoder.column_names[span] == alone.column_names
        assert_array_equal(design.x[:, span], alone.design(rows).x)
        assert [encoder.embeddings[at].levels for at in embedded] == [e.levels for e in alone.embeddings]
    assert_array_equal(design.offset, table.b)
    assert list(encoder.variables) == ["a", "g", "h", "b"]
    moved = encoder.design(columns.assign("a", columns["a"] + 1))
    change = (moved.x - design.x)[:, encoder.variables["a"].columns]
    assert_allclose(encoder.derivative(columns, "a")[3:], change[3:])
    assert_array_equal(samples(moved.arrays[0]), IMAGES)


def test_absent_levels_are_averaged_within_a_group():
    encoder, _ = fit("y ~ dnn(~ a + h, table) + dnn(~ b + g, table)")
    weight, bias = np.array([[9.0, 2, 4]]), np.array([1.0])
    encoder.average_absent(weight, bias, [np.array([0, 1]), np.array([0, 0.5, 0.5])], group=1)
    assert (weight.tolist(), bias.tolist()) == ([[9, -1, 1]], [4])


def test_a_gap_in_one_input_makes_the_row_incomplete():
    images = IMAGES.copy()
    images[4, 0, 0, 0] = np.nan
    changes = {"images": images, "z": [np.nan, *range(1, ROWS)]}
    encoder, columns = fit(f"y ~ dnn(~ z) + {CNN} + {CNN}", changes)
    assert list(encoder.arrays) == ["images", "images.1"]
    assert np.flatnonzero(~encoder.design(columns).complete).tolist() == [0, 4]
    assert encoder.missing_by_variable(columns) == {"z": 1, "images": 1}


def test_transforms_go_by_term_or_entry():
    encoder, _ = fit(f"y ~ {CNN} + {CNN}", transforms={"images": abs, "images.1": None})
    assert [each.transform for each in encoder.arrays.values()] == [abs, None]
    with pytest.raises(CitoError, match="Did you mean 'images'"):
        fit(f"y ~ {CNN}", transforms={"image": abs})


@pytest.mark.parametrize(
    ("left", "changes", "names", "values"),
    [
        ("y", {}, ("y",), Y[:, None]),
        ("y", {"y": MATRIX}, ("Y1", "Y2"), MATRIX),
        ("y", {"y": TABLE[["b"]] + 1}, ("b",), TABLE[["b"]] + 1),
        ("cbind(y, n - z)", {"n": 20}, ("y", "n - z"), np.c_[Y, 20 - np.arange(ROWS)]),
        ("log(b)", {}, ("log(b)",), np.log(TABLE[["b"]])),
        ("w", {"other": pd.DataFrame({"w": Y})}, ("w",), Y[:, None]),
    ],
)
def test_responses(left, changes, names, values):
    encoder, columns = fit(f"{left} ~ dnn(~ a, table)", changes)
    for rows in (columns, encoder.read(DATA | changes, response=True)):
        assert encoder.response(rows).names == names
        assert_array_equal(encoder.response(rows).values, values)


def test_a_mixed_response_from_a_table():
    model = read_multimodal("~ dnn(X=table)", DATA, default_response=["a", "g"])
    encoder, columns = Encoder.fit_multimodal(model, DATA, mixed=True)
    assert encoder.response(columns).column_levels == (None, ("u", "v", "w"))
    assert list(encoder.variables) == ["b", "h"]


@pytest.mark.parametrize("term", ["dnn(~ ., table)", "dnn(X=table)"])
@pytest.mark.parametrize(
    ("left", "y", "rest"),
    [
        ("log(b)", Y, "agh"),
        ("y", TABLE.b.to_numpy(), "agh"),
        ("y", torch.tensor(TABLE.b.to_numpy()).float(), "agh"),
        ("y", TABLE.g.astype("category"), "abh"),
        ("y", TABLE[["a", "b"]].to_numpy(), "gh"),
    ],
)
def test_the_response_never_enters_through_the_dot(term, left, y, rest):
    assert list(fit(f"{left} ~ {term}", {"y": y})[0].variables) == list(rest)


def test_a_namesake_of_the_response_must_be_asked_for():
    changes = {"table": TABLE[["a"]].assign(y=np.exp(Y))}
    with pytest.warns(CitoWarning, match="name of the response"):
        assert list(fit("y ~ dnn(~ ., table)", changes)[0].variables) == ["a"]
    encoder, columns = fit("y ~ dnn(~ . + y, table)", changes)
    assert_array_equal(encoder.design(columns).x[:, 1], np.exp(Y))


def test_names_come_from_the_dict():
    changes = {"k": [0.0], "w": np.eye(3), "power": 2}
    encoder, columns = fit("y ~ dnn(~ I(z^power) + ns(a, knots=k) + e(g, weights=w), table)", changes)
    assert_array_equal(encoder.design(columns).x[:, 0], np.arange(ROWS) ** 2)
    assert encoder.embeddings[0].dim == 3
    row = encoder.read({"table": TABLE.iloc[3], "z": 3})
    assert_allclose(encoder.design(row).x, encoder.design(columns).x[3:4])
    assert list(fit("y ~ dnn(~ ., hidden=sizes)", {"sizes": [4, 4]})[0].variables) == ["z"]


def test_columns_of_one_name():
    changes = {"n": MATRIX * [1, 2]}
    encoder, columns = fit("y ~ dnn(X=m) + dnn(X=n)", changes)
    assert encoder.column_names == ("X1", "m.X2", "X1", "n.X2")
    for rows in (columns, encoder.read({"m": MATRIX, **changes})):
        assert_array_equal(encoder.design(rows).x, np.c_[MATRIX, changes["n"]])
    with pytest.raises(DataError, match="'X1' differs between"):
        encoder.read({"m": MATRIX, "n": MATRIX + 1})


def test_lookup_frame():
    changes = {"other": TABLE[["b", "h"]].assign(b=0.0), "sizes": [4, 4], "w": np.ones(ROWS)}
    encoder, _ = fit(f"y ~ dnn(~ ., table) + {CNN}", changes, not_in_dot=["b"])
    frame = encoder.lookup_frame(DATA | changes)
    assert set(frame) == {"a", "g", "h", "y", "z", "w", "table.b", "other.b"}
    assert frame.index.equals(TABLE.index)
    assert_array_equal(frame["table.b"], TABLE.b)
    assert Encoder.fit("a ~ b", TABLE)[0].lookup_frame(TABLE) is TABLE


WORDS = st.sampled_from([*DATA, "a", "g", ".", "1", "NA", "NULL", "'z'", "c()", "~ a", "~ .", "~ e(g)"])
VALUES = WORDS | st.builds(str.format, st.sampled_from(["~ {}", "~ log({})", "c({})", "rep(2, {})"]), WORDS)
KEYWORDS = st.sampled_from(["", "", "", "X=", "data=", "formula=", "hidden=", "architecture="])
ARGUMENTS = st.lists(st.builds("{}{}".format, KEYWORDS, VALUES), min_size=1, max_size=2).map(", ".join)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.just("y") | WORDS, st.sampled_from(["dnn({})", "dnn({})", "cnn({}, architecture=arch)"]), ARGUMENTS)
def test_any_term_is_encoded_or_gives_a_cito_error(left, template, arguments):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", CitoWarning)
        try:
            encoder, columns = fit(f"{left} ~ dnn(~ b, table) + {template.format(arguments)}")
        except CitoError:
            return
    assert_array_equal(encoder.design(encoder.read(DATA)).x, encoder.design(columns).x)
    assert len(encoder.lookup_frame(DATA)) == ROWS


def test_the_encoder_keeps_no_rows():
    encoder, _ = fit(f"y ~ dnn(~ log(b) + a + z, table) + dnn(X=m) + {CNN}")
    stored = pickle.dumps(encoder)
    for values in (Y, TABLE.a.to_numpy(), MATRIX, IMAGES):
        first = values.flat[0]
        assert first.tobytes() not in stored
        assert first.tobytes()[::-1] not in stored
    assert b"pandas" not in stored
