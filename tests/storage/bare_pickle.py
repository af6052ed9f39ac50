"""Writes `bare.pickle`: models as commit 1ed6e93 pickled them, before there was a file format.

It has been run once, with that commit's pycito first on the path.
"""

import pickle
from pathlib import Path

import pandas as pd
import torch

import pycito
from tests.storage.examples import QUIET, table

FILE = Path(__file__).with_name("bare.pickle")


def fit_models():
    rows, small = table(30), {"hidden": 2, "epochs": 3} | QUIET
    formula = "count ~ ns(a, 2) + g + e(site, dim=2)"
    rising = pycito.config_lr_scheduler("reduce_on_plateau", mode="max", patience=0)
    tuning = pycito.config_tuning(CV=2, steps=2, return_models=True)
    return {
        "bootstrap": pycito.dnn(formula, rows, loss="nbinom", bootstrap=2, **small),
        "glm": pycito.dnn("label ~ a", rows, hidden=None, **QUIET),
        "custom": pycito.dnn(
            "log(y) ~ a",
            rows,
            loss=torch.nn.functional.l1_loss,
            optimizer="adam",
            lr_scheduler=rising,
            **small,
        ),
        "tuned": pycito.dnn("y ~ a", rows, optimizer="sgd", lr=pycito.tune(), tuning=tuning, **small),
    }


def results_of(model):
    tables = (
        model.predict(table(5), type="link"),
        model.summary().effects["estimate"],
        model.continue_training(3).predict(type="link"),
    )
    return [each.to_numpy().tolist() for each in tables]


if __name__ == "__main__":
    pd.set_option("future.infer_string", False)  # so that pandas 2 reads it too
    models = fit_models()
    FILE.write_bytes(pickle.dumps((models, {name: results_of(model) for name, model in models.items()})))
