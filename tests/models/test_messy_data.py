"""Tables as pandas.read_csv delivers them give the clean result, or a message that names the cause."""

import io

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from pycito import CitoError, CitoWarning, dnn
from tests.fitting import quick

ROWS = 120
RNG = np.random.default_rng(0)
X, K, G = RNG.uniform(1, 9, ROWS).round(2), RNG.integers(1, 5, ROWS), RNG.choice(["oak", "ash"], ROWS)
CLEAN = pd.DataFrame({"y": 2 * X - K + (G == "oak") + RNG.normal(size=ROWS), "x": X, "k": K, "g": G})
CSV = CLEAN.to_csv(index=False)
DAYS = pd.date_range("2024-01-01", periods=40).repeat(3)


def read(table, **options):
    return pd.read_csv(io.StringIO(table if isinstance(table, str) else table.to_csv(index=False)), **options)


def fitted(data, formula="y ~ ."):
    return dnn(formula, data, hidden=None, seed=1, verbose=False).predict().to_numpy()[:, 0]


def least_squares():
    design = np.c_[np.ones(ROWS), X, K, G == "oak"]
    return design @ np.linalg.lstsq(design, CLEAN.y, rcond=None)[0]


def with_first(column, *values):
    return CLEAN.assign(**{column: [*values, *CLEAN[column][len(values) :]]})


@pytest.mark.parametrize(
    "data",
    [
        read(CSV),
        read(CSV, dtype_backend="numpy_nullable"),
        read(CSV.replace(",", ";").replace(".", ","), sep=";", decimal=","),
        read(CLEAN.assign(x=X * 1e-12)),
        read(CLEAN.assign(x=X * 1e12)),
        read(CLEAN.assign(x=X * 100 + 1.7e12)),
        read(CLEAN.assign(x=48.137 + X * 1e-6)),
        read(
            CLEAN.assign(x=pd.Timestamp("2024-03-01") + pd.to_timedelta(X, "min")),
            parse_dates=["x"],
            date_format="ISO8601",
        ),
        CLEAN.set_axis(["y", 1, 2.5, "<script>"], axis=1),
        CLEAN.set_axis(pd.MultiIndex.from_arrays([G, K])),
        CLEAN.set_axis([np.nan] * ROWS),
    ],
)
def test_the_same_data_in_another_form_gives_least_squares(data):
    assert_allclose(fitted(data), least_squares(), atol=1e-3)


def test_arrow_dtypes_give_least_squares():
    pytest.importorskip("pyarrow")
    assert_allclose(fitted(read(CSV, dtype_backend="pyarrow")), least_squares(), atol=1e-3)


@pytest.mark.parametrize(("scale", "shift"), [(1e-12, 0), (1e12, 0), (1, 1e12)])
def test_a_response_of_any_magnitude(scale, shift):
    predicted = fitted(read(CLEAN.assign(y=CLEAN.y * scale + shift)))
    assert_allclose((predicted - shift) / scale, least_squares(), atol=1e-3)


def test_empty_rows_are_dropped():
    with pytest.warns(CitoWarning, match="Dropped 2 of 122"):
        assert_allclose(fitted(read(CSV + ",,,\n,,,\n")), least_squares(), atol=1e-3)


@pytest.mark.parametrize(
    "form",
    [
        "{} kg",
        "EUR {}",
        "R$ {}",
        "₹{}",
        "ca. {}",
        "'{}",
        '="{}"',
        "{} millimetres",
        "{} mg/100ml",
        "{} ± 0.1",
    ],
)
def test_dressed_numbers_are_refused(form):
    with pytest.raises(CitoError, match=r"'x' holds numbers as text.*1\.\d.*pd.to_numeric"):
        fitted(read(CLEAN.assign(x=list(map(form.format, X.round(1))))), "y ~ x")


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d.%m.%Y", "%d %B %Y", "%b %d, %Y", "%d-%b-%y"])
def test_dates_as_text_are_refused(form):
    with pytest.raises(CitoError, match=r"'x' holds dates as text.*pd.to_datetime"):
        fitted(read(CLEAN.assign(x=DAYS.strftime(form))))


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (read(with_first("x", "#DIV/0!")), "'x'.*'#DIV/0!'"),
        (read(CSV + CSV), "'y' holds numbers as text.*'y'"),
        (read(CLEAN.assign(plot=[f"p{row}" for row in range(ROWS)])), r"'plot'.*ID.*'p0'.*\. - plot"),
        (read(CLEAN.assign(y=[f"p{row}" for row in range(ROWS)])), "'y'.*would become a class"),
        (read(CSV.replace("\n", ",\n")), "'Unnamed: 4' has only missing values"),
        (read(CSV.replace(",", ";")), "sep=';'"),
        (read("Trees,,,\n" + CSV), "skiprows="),
        (read(CSV, index_col=0), "reset_index"),
        (read("y,x\n"), "no rows"),
        (CLEAN.set_axis(list("yxxg"), axis=1), "2 columns of the data are named 'x'"),
    ],
)
def test_errors_name_the_cause(data, message):
    with pytest.raises(CitoError, match=message):
        fitted(data)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (with_first("k", "n.d."), "'k' holds numbers as text.*'n.d.'"),
        (with_first("k", "<1"), "'k' holds numbers as text.*'<1'"),
        (CLEAN.assign(x=[f"{value:.0f} kg" for value in X]), "'x' holds numbers as text.*'1 kg'"),
        (CLEAN.assign(x=[f"{row % 24:02}:30" for row in range(ROWS)]), "'x' holds times as text"),
        (with_first("g", " "), "blank value"),
        (with_first("g", "Oak "), "case or outer spaces: 'oak', 'Oak '"),
        (with_first("g", "oak."), "'oak', 'oak.'"),
        (with_first("g", "oak\u200b"), r"oak\\u200b"),
        (with_first("g", "ch\xeane", "che\u0302ne"), "Unicode form"),
        (CLEAN.to_csv(), "'Unnamed: 0' looks like an ID.*index_col"),
        (CLEAN.assign(TreeID=RNG.permutation(ROWS)), "'TreeID' looks like an ID"),
        (CLEAN[["y", "x", "y"]], "'y.1' is a copy of the response"),
        (CSV + f"{CLEAN.y.sum()},{X.sum():.1f},{K.sum()},Total\n", "sums of the other rows in.*'x', 'k'"),
    ],
)
def test_doubts_are_pointed_out(data, message):
    with pytest.warns(CitoWarning, match=message):
        dnn("y ~ .", read(data), epochs=0, na_action="impute", verbose=False)


@pytest.mark.parametrize(
    "levels",
    [
        ["1", "2", "3", "4+"],
        ["18-24", "25-34", "35-44", "45-54", "55-64", "65+"],
        ["A+", "A-", "A", "+", "-"],
        ["4A", "4B", "5A", "5B", "6A", "6B"],
        [f"site {k}" for k in range(30)],
        [f"A{k:02}.1" for k in range(30)],
        [f"{k} {name}" for k, name in enumerate(["Agriculture and fishing", "Mining and quarrying"] * 15)],
    ],
)
def test_real_factors_pass_in_silence(levels):
    model = dnn("y ~ .", read(CLEAN[["y"]].assign(f=np.resize(levels, ROWS))), epochs=0, verbose=False)
    assert len(model.pdp("f").to_frame()) == len(levels)


def test_a_named_counter_passes_in_silence():
    model = dnn("y ~ . + id", CLEAN[["y"]].assign(id=range(ROWS), time=range(ROWS)), epochs=0, verbose=False)
    assert list(model.model_matrix()) == ["id", "time"]


@pytest.mark.parametrize(("repeats", "dtype"), [(1, "category"), (3, "category"), (3, object)])
def test_an_id_that_is_let_through_is_pointed_out(repeats, dtype):
    data = pd.DataFrame(np.random.default_rng(0).normal(size=(180, 2)), columns=["y", "x"])
    data["plant_id"] = pd.Series([f"p{k // repeats}x" for k in range(180)], dtype=dtype)
    with pytest.warns(CitoWarning, match=f"'plant_id' looks like an ID: it has {180 // repeats} different"):
        quick("y ~ .", data, optimizer="sgd")
    assert quick("y ~ . + plant_id", data, optimizer="sgd").model_matrix().shape[1] == 180 // repeats


def test_losing_most_rows_names_the_column_and_the_way_out(rows):
    data = rows.assign(sparse=rows["a"].where(np.arange(len(rows)) < 12))
    with pytest.warns(CitoWarning, match="sparse: .*Only 12 are left.*na_action='impute'"):
        quick("y ~ a + sparse", data, na_action="drop")


def test_grouping_by_several_columns_equals_grouping_by_their_combinations(rows):
    model = quick("y ~ a + g + site", rows)
    several = model.conditional_effects(by=["g", "site"]).to_frame()
    one = model.conditional_effects(by=rows.groupby(["g", "site"]).ngroup()).to_frame()
    assert list(several.columns[:3]) == ["g", "site", "variable"]
    pd.testing.assert_frame_equal(several.iloc[:, 2:], one.iloc[:, 1:])
