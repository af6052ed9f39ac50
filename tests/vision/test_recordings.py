import numpy as np
import pandas as pd
import pytest

from pycito import cnn, mmn
from tests import recordings

RECORDED = recordings.load("architectures")
GIVEN = {"optimizer": "sgd", "epochs": 0, "verbose": False}


def weights_of(steps, prefix=""):
    entries = ("weight", "bias", "running_mean", "running_var")
    return {
        f"{prefix}l_{k}.{name}": np.array(step[name])
        for k, step in enumerate(steps, 1)
        for name in entries
        if step.get(name) is not None
    }


def labels_of(case):
    return pd.Series(np.resize(case["output_names"], len(case["expected"]["link"])))


def assert_predicts(model, newdata, case, start):
    expected = case["expected"]
    for data in (None, newdata):
        for scale in ("link", "response"):
            recordings.assert_close(model.predict(data, type=scale), expected[scale])
        assert list(model.predict(data, type="link").columns) == case["output_names"]
        assert list(model.predict(data, type="class")) == expected["class"]
        recordings.assert_close(model.predict(data, return_embeddings=True), expected["embeddings"])
    for name, values in start.items():
        recordings.assert_close(model.coef()["net_parameters"][name], values)


@pytest.mark.parametrize("case", RECORDED["cnn_cases"], ids=lambda case: case["id"])
def test_a_cnn_predicts_as_cito_does(case):
    x, start = np.array(case["input"]), weights_of(case["steps"])
    model = cnn(x, labels_of(case), {"layers": case["layers"]}, start=start, **GIVEN)
    assert_predicts(model, x, case, start)
    steps = model.summary().to_frame()
    assert steps["n_parameters"].tolist() == [step["n_parameters"] for step in case["steps"]]
    assert [list(shape) for shape in steps["output_shape"]] == [s["output_shape"] for s in case["steps"]]


@pytest.mark.parametrize("standardize", [True, False])
@pytest.mark.parametrize("case", RECORDED["mmn_cases"], ids=lambda case: case["id"])
def test_an_mmn_predicts_as_cito_does(case, standardize):
    (images, table), fusion = case["branches"], case["fusion"]
    data = {
        "y": labels_of(case),
        "images": np.array(images["input"]),
        "arch": {"layers": images["layers"]},
        "table": recordings.table(table["data"]),
        "widths": table["hidden"],
    }
    start = weights_of(images["steps"], "images.") | weights_of(table["steps"], "table.")
    start |= weights_of(fusion["steps"]) | {"e_1.weight": np.array(table["embeddings"][0])}
    term = f"dnn({table['formula']}, data=table, hidden=widths, activation='{table['activation']}')"
    model = mmn(
        f"y ~ cnn(X=images, architecture=arch) + {term}",
        data,
        fusion_hidden=fusion["hidden"],
        fusion_activation=fusion["activation"],
        start=start,
        standardize=standardize,
        **GIVEN,
    )
    assert_predicts(model, data, case, start)
    assert f"with {case['n_parameters']} parameters" in model.plot("arch").layout.title.text
