"""Names, matrices, responses and errors against recordings from R."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from pycito.errors import DataError
from pycito.formula import Encoder

HERE = Path(__file__).parent
REFERENCE = json.loads((HERE.parent / "reference" / "formulas.json").read_text(encoding="utf-8"))
RECORDED = json.loads((HERE / "r_cases.json").read_text(encoding="utf-8"))  # by record_from_r.R
MESSAGES = {
    "missing_column": "is not in",
    "unseen_level": "not trained on",
    "type_mismatch": "wrong type",
    "single_level": "single level",
    "embedding_not_categorical": "needs a categorical column",
}


def to_frame(columns):
    def convert(column):
        kind, values = column["type"], column["values"]
        if kind in ("factor", "ordered"):
            return pd.Categorical(values, column["levels"], ordered=kind == "ordered")
        return pd.to_datetime(values) if kind == "date" else pd.Series(values)

    return pd.DataFrame({column["name"]: convert(column) for column in columns})


DATA = to_frame(REFERENCE["data"])


def assert_close(actual, expected):
    expected = np.array(expected, dtype=float).reshape(actual.shape)
    np.testing.assert_allclose(actual, expected, rtol=1e-10, atol=1e-10)


def check_response(response, expected, kept):
    assert response.label == expected["label"]
    if "levels" in expected:
        assert [str(level) for level in response.levels] == expected["levels"]
        assert [expected["levels"][int(code)] for code in response.values[kept, 0]] == expected["values"]
    else:
        assert_close(response.values[kept], expected["values"])
    for name, r_name in zip(response.names, expected.get("columns", ()), strict=False):
        assert name == (r_name or "n - succ")


@pytest.mark.parametrize(
    "case", [c for c in REFERENCE["cases"] if c["id"] != "embedding_with_dot"], ids=lambda case: case["id"]
)
def test_reference_case(case):
    fit, frame = case["fit"], DATA[case["data_columns"]]
    if "error" in fit:
        with pytest.raises(DataError, match=MESSAGES[fit["error"]]):
            Encoder.fit(case["formula"], frame)
        return
    encoder, columns = Encoder.fit(case["formula"], frame)
    design, response = encoder.design(columns), encoder.response(columns)
    kept = design.complete if response is None else design.complete & ~np.isnan(response.values).any(axis=1)
    assert list(encoder.terms) == fit["terms"]
    assert list(encoder.column_names) == fit["columns"]
    assert list(encoder.term_of_column) == fit["term_of_column"]
    assert np.flatnonzero(kept).tolist() == fit["rows_kept"]
    assert_close(design.x[kept], fit["x"])
    assert (design.offset is None) == ("offset" not in fit)
    if "offset" in fit:
        assert_close(design.offset[kept], fit["offset"])
    assert (response is None) == (fit["response"] is None)
    if response is not None:
        check_response(response, fit["response"], kept)
    embeddings = fit.get("embeddings", [])
    assert [(e.column, list(e.levels), e.dim, e.lambda_) for e in encoder.embeddings] == [
        (e["column"], e["levels"], e["args"].get("dim", 1), e["args"].get("lambda")) for e in embeddings
    ]
    assert design.codes[kept].T.tolist() == [e["codes"] for e in embeddings]

    if predict := case.get("predict"):
        if "error" in predict:
            with pytest.raises(DataError, match=MESSAGES[predict["error"]]):
                encoder.read(to_frame(predict["newdata"]))
            return
        new = encoder.design(encoder.read(to_frame(predict["newdata"])))
        assert_close(new.x, predict["x"])
        assert np.flatnonzero(new.complete).tolist() == predict["rows_complete"]
        assert new.codes.T.tolist() == [e["codes"] for e in predict.get("embeddings", [])]


def test_dot_leaves_out_an_embedded_column():
    encoder, _ = Encoder.fit("y ~ . + e(g)", DATA[["y", "x", "z", "g"]])
    assert encoder.column_names == ("x", "z")
    assert encoder.variables["g"].embedding == 0


@pytest.mark.parametrize("case", RECORDED["cases"], ids=lambda case: case["formula"][:60])
def test_recorded_case(case):
    frame = DATA[["y", "x", "z", "g", "h"]] if re.search(r"[ (]\.(?!\d)", case["formula"]) else DATA
    encoder, columns = Encoder.fit(case["formula"], frame[:10])
    assert list(encoder.terms) == case["terms"]
    assert list(encoder.column_names) == case["columns"]
    assert_close(encoder.design(columns).x, case["x"])
    last_row = encoder.design(encoder.read(frame[9:10])).x
    assert_close(last_row, case["x"][len(case["x"]) - last_row.size :])
    if case["new"] is not None:  # R cannot predict where it would have to remember breaks or levels
        assert_close(encoder.design(encoder.read(frame[10:])).x, case["new"])


@pytest.mark.filterwarnings("ignore:.*differ only in case")
def test_text_levels_sort_as_in_r():
    encoder, _ = Encoder.fit("~ word", {"word": sorted(RECORDED["sorted"])})
    assert list(encoder.variables["word"].levels) == RECORDED["sorted"]
