"""Data as users have it: containers, dtypes, names and text that should not be a factor."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from pycito.errors import CitoError, CitoWarning, DataError
from pycito.formula import Encoder, as_frame

DAYS = ["1970-01-02", None, "1970-01-04", "1970-01-05"]
DATES = [day and datetime.date.fromisoformat(day) for day in DAYS]
NUMBERS = [1, None, 3, 4]
WORDS = ["b", None, "a", "b"]
FLAGS = [True, None, False, True]


def encode(column, formula="~ v"):
    encoder, columns = Encoder.fit(formula, {"v": column})
    fitted = encoder.design(columns).x
    np.testing.assert_array_equal(encoder.design(encoder.read({"v": column})).x, fitted)
    return encoder, fitted


@pytest.mark.parametrize(
    "column",
    [
        *(
            pd.Series(NUMBERS, dtype=t)
            for t in ("float16", "float32", "Int8", "Float64", "int8[pyarrow]", object)
        ),
        pd.Series(NUMBERS, dtype=float).astype("Sparse"),
        pd.Series([Decimal(1), pd.NA, 3.0, np.int8(4)], dtype=object),
        pd.Series([n and Decimal(n) for n in NUMBERS], dtype=pd.ArrowDtype(pa.decimal128(5, 2))),
        pd.Series(DATES, dtype=object),
        pd.Series(DATES, dtype="date32[pyarrow]"),
        pd.to_datetime(DAYS).as_unit("s"),
        pd.to_datetime(DAYS, utc=True).tz_convert("Asia/Tokyo"),
        pd.Series(pd.to_datetime(DAYS, utc=True)).astype(object),
        pd.to_datetime(DAYS).to_period("D"),
        pd.to_timedelta(NUMBERS, unit="D"),
        pd.Series(pd.to_timedelta(NUMBERS, unit="D")).astype(object),
        np.ma.masked_invalid([1, np.nan, 3, 4]),
        pl.Series(NUMBERS),
        pl.Series(DATES),
        pl.Series(DATES).cast(pl.Datetime).dt.replace_time_zone("UTC").dt.convert_time_zone("Asia/Tokyo"),
    ],
    ids=lambda column: str(column.dtype),
)
def test_numeric_dtypes_agree(column):
    np.testing.assert_array_equal(
        encode(column, "~ v + I(v * v * 100)")[1].T, [[1, np.nan, 3, 4], [100, np.nan, 900, 1600]]
    )


@pytest.mark.parametrize(
    ("column", "name"),
    [
        *((pd.Series(WORDS, dtype=t), "vb") for t in (object, "string", "string[pyarrow]", "category")),
        (pd.Series(WORDS, dtype=pd.ArrowDtype(pa.string())), "vb"),
        (pd.Series(pd.arrays.ArrowExtensionArray(pa.array(pd.Categorical(WORDS)))), "vb"),
        *((pl.Series(WORDS, dtype=t), "vb") for t in (pl.String, pl.Categorical, pl.Enum(["a", "b"]))),
        *((pd.Series(FLAGS, dtype=t), "vTRUE") for t in (object, "boolean", "bool[pyarrow]", "category")),
        (pl.Series(FLAGS), "vTRUE"),
        (pd.cut([2, np.nan, 1, 2], [0, 1, 2]).as_unordered(), "v(1, 2]"),
    ],
    ids=lambda column: str(getattr(column, "dtype", "")),
)
def test_factor_dtypes_agree(column, name):
    encoder, x = encode(column)
    assert encoder.column_names == (name,)
    np.testing.assert_array_equal(x[:, 0], [1, np.nan, 0, 1])


@pytest.mark.parametrize("new", [[2.0], ["2"], pd.Categorical([2]), np.float32([2]), [Decimal(2)]])
def test_number_labels_match_across_types(new):
    encoder, _ = encode([1, 2, 3], "~ factor(v)")
    assert encoder.design(encoder.read({"v": new})).x.tolist() == [[1, 0]]


def test_labels_keep_their_precision():
    assert encode(np.float32([0.1, 0.2]), "~ factor(v)")[0].variables["v"].levels == (0.1, 0.2)
    assert encode([2**60, 2**60 + 1], "~ factor(v)")[0].variables["v"].levels == (2**60, 2**60 + 1)


def test_days_lead_back_to_timestamps():
    times = pd.DatetimeIndex(["2024-03-31 01:30:15.25", "1950-01-01"], tz="Europe/Berlin")
    encoder, x = encode(times)
    assert encoder.variables["v"].to_labels(x[:, 0]).tolist() == times.tolist()
    with pytest.raises(DataError, match="time zone"):
        encoder.read({"v": times.tz_localize(None)})


@pytest.mark.parametrize(
    ("column", "message"),
    [
        ([None] * 3, "only missing values"),
        ([[1], [2], [3]], "lists"),
        ([1j, 2j, 3j], "complex"),
        (pd.Series([1, np.inf, 2], index=list("pqr")), "'v' is infinite in row 'q'"),
        ([], "no rows"),
    ],
)
def test_unusable_columns_are_named(column, message):
    with pytest.raises(DataError, match=message):
        Encoder.fit("~ .", {"v": column})


def test_odd_names_and_any_index():
    frame = pd.DataFrame(np.arange(12).reshape(2, 6), ["r", "r"], ["y", 0, ("a", 1), "<b>`", "", "if"])
    encoder, columns = Encoder.fit("y ~ .", frame)
    assert encoder.column_names == ("`0`", "`('a', 1)`", "`<b>\\``", "``", "`if`")
    assert Encoder.fit("y ~ " + " + ".join(encoder.terms), frame)[0].terms == encoder.terms
    assert columns.index.tolist() == ["r", "r"]


def test_repeated_names_matter_only_when_used():
    frame = pd.DataFrame(np.eye(3), columns=["y", 1, "1"])
    assert Encoder.fit("y ~ 1", frame)[0].column_names == ()
    with pytest.raises(DataError, match="2 columns of the data are named '1'"):
        Encoder.fit("y ~ .", frame)


def test_columns_are_a_snapshot():
    array = np.ones((3, 2))
    frame = as_frame(array)
    assert np.shares_memory(frame.to_numpy(), array)
    _, columns = Encoder.fit("~ .", frame)
    array[:] = 7
    changed = columns.assign("X1", 5).take(slice(1, None))
    assert (columns["X1"].tolist(), changed["X1"].tolist(), changed["X2"].tolist()) == (
        [1] * 3,
        [5, 5],
        [1, 1],
    )
    assert not columns["X1"].flags.writeable


def test_containers_become_frames():
    import torch

    expected = pd.DataFrame({"X1": [1.0, 3], "X2": [2.0, 4]})
    rows = expected.to_numpy().tolist()
    for data in (
        rows,
        torch.tensor(rows, requires_grad=True),
        expected.to_dict("records"),
        pl.DataFrame(expected.to_dict("list")),
    ):
        pd.testing.assert_frame_equal(as_frame(data), expected, check_dtype=False)


@pytest.mark.parametrize("data", [None, "a.csv", np.ones((2, 2, 2)), [[1], [1, 2]], {"a": [1], "b": [1, 2]}])
def test_other_containers_are_refused(data):
    with pytest.raises(CitoError, match="newdata"):
        as_frame(data, "newdata")


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ([f"{n},5" for n in range(100)], "numbers as text.*'0,5'"),
        ([f"{n} kg" for n in range(100)], "numbers as text.*'0 kg'"),
        ([*np.arange(99) / 7, "n/a"], "numbers as text.*'n/a'"),
        ([*map(str, range(11)), "?"], r"numbers as text.*'\?'"),
        ([f"2020-01-{n:02}" for n in range(1, 30)], "dates as text"),
        ([f"user{n}" for n in range(100)], "looks like an ID.*'user0'"),
    ],
)
def test_text_that_is_no_factor_is_refused_unless_asked_for(values, message):
    frame = pd.DataFrame({"v": values})
    with pytest.raises(DataError, match=f"'v'.*{message}"):
        Encoder.fit("~ .", frame)
    for formula, data in [("~ factor(v)", frame), ("~ . + e(v)", frame), ("~ .", frame.astype("category"))]:
        assert len(Encoder.fit(formula, data)[0].variables["v"].levels) == len(values)


def test_a_response_of_numbers_as_text_is_refused():
    with pytest.raises(DataError, match="'y' holds numbers as text"):
        Encoder.fit("y ~ 1", {"y": [f"${n}" for n in range(50)]})


@pytest.mark.parametrize(
    "values", [list("abcd"), ["1", "2", "3"] * 4, ["10 mg", "20 mg"] * 50, ["1st", "2nd"]]
)
def test_small_factors_pass(values):
    assert encode(values, "~ .")[1].shape[1] == len(set(values)) - 1


@pytest.mark.parametrize(
    ("values", "message"), [(["Oak", "oak ", "ash"], "'Oak', 'oak '"), (["1", "2", "n/a"] * 9, "'n/a'")]
)
def test_doubtful_levels_are_pointed_out(values, message):
    with pytest.warns(CitoWarning, match=message):
        Encoder.fit("~ v", {"v": values})
