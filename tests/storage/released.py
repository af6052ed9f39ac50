"""The files that each version of the format keeps for the tests: python -m tests.storage.released FOLDER

The script uses only public functions, so that an earlier release can run it. It adds what the folder lacks:
the files of a released version are never written again.
"""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
import torch

import pycito
from tests.storage.examples import QUIET, fit_cnn, fit_mmn, images, inputs, table

HERE = Path(__file__).parent
SMALL = {"hidden": 3, "epochs": 4} | QUIET
OBJECTIVES = {"type": "objectives", "losses": {"y": "gaussian", "label": "binomial"}}
LAYERS = pycito.create_architecture(
    pycito.conv(2, normalization=True, activation="prelu"),
    pycito.avg_pool(),
    pycito.linear(4, normalization=True, activation="prelu", dropout=0.1),
    pycito.linear(3, activation="prelu", bias=False),
)


def student(pred, true, scale):
    return 2.5 * torch.log1p(((pred - true) / scale) ** 2 / 4) + scale.log()


def squash(x):
    return np.tanh(x)


def fit_dnn(**settings):
    formula = "count ~ ns(a, 2) + scale(b) + g + e(site, dim=2)"
    return pycito.dnn(formula, table(), loss="nbinom", bootstrap=3, **SMALL, **settings)


def fit_tuned():
    tuning = pycito.config_tuning(CV=2, steps=2, return_models=True)
    settings = {"lr": pycito.tune(0.01, 0.02), "tuning": tuning, "lr_scheduler": "divide_and_recover"}
    settings |= {"optimizer": "adam", "activation": "prelu", "validation": table(9), "hidden": [3, 2]}
    return pycito.dnn("label ~ a * g - 1", table(), **SMALL | settings)


def fit_custom():
    settings = {"loss": student, "custom_parameters": {"scale": 2.0}, "context": {"squash": squash}}
    return pycito.dnn("y ~ squash(a) + b", table(160), ensemble=2, **SMALL, **settings)


# For each file: its fit, new rows, and what `load` is passed. Without rows, the file has them.
MODELS = {
    "dnn": (fit_dnn, table(5), {"data": table()}),
    "objectives": (
        lambda: pycito.dnn("~ a + g", table(), loss=OBJECTIVES, optimizer="adam", **SMALL),
        table(5),
        {},
    ),
    "cnn": (
        lambda: fit_cnn(ensemble=1, data_augmentation="flip"),
        images(5),
        {"X": images(), "Y": table()["label"]},
    ),
    "mmn": (
        lambda: fit_mmn(optimizer="sgd", lr_scheduler="reduce_on_plateau", validation=0.2, metrics="rmse"),
        inputs(5),
        {"data": inputs()},
    ),
    "glm": (lambda: pycito.dnn("count ~ a + g", table(), loss="poisson", hidden=None, **QUIET), table(5), {}),
    "tuned": (fit_tuned, table(5), {}),
    "custom": (fit_custom, table(5), {"loss": student, "context": {"squash": squash}}),
    "norms": (
        lambda: pycito.cnn(images(), table()["y"], LAYERS, epochs=2, ensemble=2, **QUIET),
        images(5),
        {},
    ),
}
PICKLED = ("tuned", "mmn", "objectives")


def other_objects():
    """What users pickle besides models: results, arguments and an estimator."""
    from pycito.sklearn import DNNRegressor

    model, rows = pycito.dnn("y ~ a + b + e(site)", table(20), bootstrap=2, **SMALL), table(20)
    optimizer, schedule = pycito.config_optimizer("adam"), pycito.config_lr_scheduler("step", step_size=2)
    estimator = DNNRegressor(optimizer=optimizer, lr_scheduler=schedule, hidden=3, epochs=2, random_state=1)
    weighted = pycito.objective("mse", weight=pycito.anneal(0, 1, 2))
    results = {
        "summary": model.summary(),
        "pair": model.ale("a:b"),
        "curves": model.pdp("b"),
        "cnn": fit_cnn().summary(),
    }
    results["mmn"] = fit_mmn(ensemble=1).summary()
    return {
        "results": results,
        "tables": {name: result.to_frame().to_json() for name, result in results.items()},
        "loss": pycito.objectives({"y": weighted, "count": "poisson"}),
        "estimator": estimator.fit(rows[["a", "b"]], rows["y"]),
        "predicted": estimator.predict(rows[["a", "b"]]).tolist(),
    }


def results_of(model, name):
    return {
        "predictions": model.predict(MODELS[name][1], type="link").to_numpy().tolist(),
        "train_l": list(model.losses["train_l"]),
    }


def write_files(folder):
    folder.mkdir(exist_ok=True)
    listed = folder / "expected.json"
    expected = json.loads(listed.read_text()) if listed.exists() else {}
    for name, (fit, _, passed) in MODELS.items():
        if name not in expected:
            model = fit()
            model.save(folder / f"{name}.pycito", keep_data=not passed.keys() & {"data", "X"})
            expected[name] = results_of(model, name)
            expected[name]["continued"] = results_of(model.continue_training(2), name)
    listed.write_text(json.dumps(expected) + "\n")
    if not (folder / "checkpoint").exists():
        fit_dnn(checkpoint=pycito.config_checkpoint(folder / "checkpoint", every=2, keep=9))
        for file in (folder / "checkpoint").iterdir():
            if file.stem not in ("data", "epoch-000002"):
                file.unlink()
    if not (folder / "models.pickle").exists():
        models = {name: pycito.load(folder / f"{name}.pycito", **MODELS[name][2]) for name in PICKLED}
        (folder / "models.pickle").write_bytes(pickle.dumps(models))
    if not (folder / "others.pickle").exists():
        (folder / "others.pickle").write_bytes(pickle.dumps(other_objects()))


if __name__ == "__main__":
    write_files(Path(sys.argv[1]))
