"""Reading the numbers recorded from cito in tests/reference."""

import json
from pathlib import Path

import numpy as np
import pandas as pd


def load(name):
    return json.loads((Path(__file__).parent / "reference" / f"{name}.json").read_text(encoding="utf-8"))


def table(columns):
    return pd.DataFrame(
        {
            column["name"]: pd.Categorical(column["values"], column["levels"])
            if "levels" in column
            else column["values"]
            for column in columns
        }
    )


def as_coef(recorded, loss="mse"):
    """Recorded weights of a network without dropout, in the form of `coef()`."""
    net = {f"e_{j}.weight": np.array(matrix) for j, matrix in enumerate(recorded["embeddings"], 1)}
    for k, layer in enumerate(recorded["layers"]):
        net[f"l_{2 * k + 1}.weight"] = np.array(layer["weight"])
        if layer["bias"] is not None:
            net[f"l_{2 * k + 1}.bias"] = np.array(layer["bias"]).ravel()
    for k, slope in enumerate(recorded.get("prelu_slopes") or []):
        net[f"l_{2 * k + 2}.weight"] = np.array([slope])
    parameters = {}
    if recorded["loss_parameter"] is not None:
        raw = np.ravel(recorded["loss_parameter"]).astype(float)
        parameters = {"sigma": raw} if loss == "gaussian" else {"theta": 1 / (np.logaddexp(0, raw) + 1e-4)}
    return {"net_parameters": net, "loss_parameters": parameters}


def assert_close(actual, expected, tolerance=2e-4):
    np.testing.assert_allclose(np.asarray(actual, float), np.asarray(expected, float), tolerance, tolerance)


def assert_same_coef(actual, expected, tolerance=2e-4):
    for group, entries in expected.items():
        assert actual[group].keys() == entries.keys()
        for name, values in entries.items():
            assert actual[group][name].shape == values.shape
            assert_close(actual[group][name], values, tolerance)
