"""Small data of each kind, and the comparison of two models."""

import numpy as np
import pandas as pd

import pycito

QUIET = {"seed": 1, "verbose": False}


def table(n=60):
    """Made without a random generator, whose numbers may change with NumPy's version."""
    k = np.arange(n)
    rows = pd.DataFrame({"a": np.sin(k * 1.7).round(3), "b": 50 + (k * 37) % 23})
    rows["g"], rows["site"] = np.array(list("uvw"))[k % 3], [f"s{i * 7 % 10}" for i in k]
    rows["y"] = (3 * rows["a"] + rows["b"] / 10 + (rows["g"] == "w") + np.cos(k * 2.9)).round(3)
    rows["count"] = (rows["y"] ** 2 // 8).astype(int)
    rows["label"] = np.where(rows["y"] > 6.5, "high", "low")
    return rows


def images(n=60):
    pixels = (np.arange(n * 36).reshape(n, 1, 6, 6) * 31) % 17
    return (pixels / 32 + table(n)["a"].to_numpy()[:, None, None, None] / 4).astype(np.float32).round(3)


def small_architecture():
    layers = pycito.conv(2, normalization=True), pycito.max_pool(), pycito.linear(3)
    return pycito.create_architecture(*layers)


def inputs(n=60):
    rows = table(n)
    return {"images": images(n), "table": rows[["a", "g"]], "y": rows["y"], "small": small_architecture()}


MMN_FORMULA = "y ~ dnn(~ a + g, data=table, hidden=3) + cnn(X=images, architecture=small)"


def fit_cnn(**arguments):
    return pycito.cnn(images(), table()["label"], small_architecture(), **{"epochs": 2} | QUIET | arguments)


def fit_mmn(**arguments):
    return pycito.mmn(MMN_FORMULA, inputs(), **{"epochs": 2, "fusion_hidden": 3} | QUIET | arguments)


def assert_same(first, second, newdata=None):
    """The same weights, best and last. Losses are summed per stack, whose size may differ."""
    assert type(first) is type(second)
    assert first.use_model_epoch == second.use_model_epoch
    assert repr(first) == repr(second)
    pd.testing.assert_frame_equal(first.losses, second.losses, rtol=1e-13, atol=0)
    for epoch in ("best", "last"):
        one, other = (type(model)(model._fit, epoch) for model in (first, second))
        np.testing.assert_array_equal(
            one.predict(newdata, type="link", reduce="none"),
            other.predict(newdata, type="link", reduce="none"),
        )
        np.testing.assert_equal(one.coef(), other.coef())
