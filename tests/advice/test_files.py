"""Advice on saved models, checkpoints and folders of images."""

from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch

import pycito
from pycito import config_lr_scheduler, create_architecture, transfer
from tests.advice.following import (
    IMAGES,
    INPUTS,
    TABLE,
    X,
    Y,
    case,
    fit,
    fit_cnn,
    fit_mmn,
    fit_xy,
    follow,
)

MODULE = transfer(torch.nn.Conv2d(2, 2, 3))


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def halved(x):
    return x / 2


def squares(pred, true):
    return (pred - true) ** 2


def error(true, pred):
    return float(abs(true - pred).mean())


def reloaded(fitting=fit, then="residuals", **arguments):
    def call(keep_data=False, **passed):
        fitting(**arguments).save("model", keep_data=keep_data)
        model = pycito.load("model", **passed)
        return model.continue_training(1) if then == "continue_training" else getattr(model, then)()

    return call


def continued(**arguments):
    return reloaded(then="continue_training", **arguments)


ROWS, SAMPLES = {"data": TABLE}, {"X": IMAGES, "Y": Y}
DECAY = config_lr_scheduler("lambda", lr_lambda=halved)
LOADING = [
    case("pycito.load(path, data=...)", reloaded(), {}, ROWS, {"keep_data": True}),
    case("pycito.load(path, X=..., Y=...)", reloaded(fit_xy), {}, {"X": X, "Y": Y}, {"keep_data": True}),
    case("pycito.load(path, X=..., Y=...)", reloaded(fit_cnn), {}, SAMPLES, {"keep_data": True}),
    case("pycito.load(path, dataList=...)", reloaded(fit_mmn), {}, {"dataList": INPUTS}, {"keep_data": True}),
    case("Y=", reloaded(fit_xy), {"X": X}, {"Y": Y}),
    case("Pass weights=", reloaded(weights=TABLE["m"]), ROWS, {"weights": TABLE["m"]}),
    case("Pass validation=", reloaded(validation=TABLE[:9]), ROWS, {"validation": TABLE[:9]}),
    case("in the same order", reloaded(), {"data": TABLE[::-1]}, ROWS),
    case(
        "context={'f': ...}",
        reloaded(formula="y ~ f(a)", context={"f": halved}),
        ROWS,
        {"context": {"f": halved}},
    ),
    case("loss=squares", continued(loss=squares), ROWS, {"loss": squares}),
    case("metrics=", continued(metrics=error), ROWS, {"metrics": error}),
    case(
        "lr_scheduler=",
        continued(lr_scheduler=DECAY),
        ROWS,
        {"lr_scheduler": DECAY},
        {"lr_scheduler": halved},
    ),
    case(
        "data_augmentation=",
        continued(fitting=fit_cnn, data_augmentation=halved),
        SAMPLES,
        {"data_augmentation": halved},
    ),
    case(
        "image_transformation_functions=",
        reloaded(fit_cnn, image_transformation_functions=halved),
        SAMPLES,
        {"image_transformation_functions": halved},
    ),
    case(
        "architecture=",
        reloaded(fit_cnn, architecture=create_architecture(MODULE)),
        SAMPLES,
        {"architecture": create_architecture(MODULE)},
    ),
]


def twice(second):
    if not Path("run").exists():
        fit(checkpoint="run")
    return fit(checkpoint=second)


def by_class():
    image = pytest.importorskip("PIL.Image")
    for k, pixels in enumerate(np.random.default_rng(0).integers(256, size=(12, 8, 8), dtype=np.uint8)):
        Path("photos", "ab"[k % 2]).mkdir(parents=True, exist_ok=True)
        image.fromarray(pixels).save(f"photos/{'ab'[k % 2]}/{k}.png")
    return "photos"


def from_subfolders():
    files = sorted(Path("photos").glob("*/*.png"))
    return fit_cnn(X=files, Y=[file.parent.name for file in files], loss="cross-entropy")


def from_npy(read):
    np.save("images.npy", IMAGES)
    return fit_cnn(X=read("images.npy"))


FOLDERS = [
    case(
        "'), or name another folder",
        twice,
        {"second": "run"},
        {"second": "other"},
        partial(pycito.resume, "run"),
    ),
    case("Path(folder).glob('*/*.png')", lambda: pycito.cnn(by_class()), {}, from_subfolders),
    case("give a list of files", lambda: fit_cnn(X=by_class()), {}, from_subfolders),
    case(
        "np.load('images.npy', mmap_mode='r')",
        from_npy,
        {"read": str},
        {"read": partial(np.load, mmap_mode="r")},
    ),
    case(
        "pycito.stop_and_save(path)",
        fit,
        {"callbacks": lambda state: "stop_and_save"},
        {"callbacks": lambda state: pycito.stop_and_save("model")},
    ),
]


def resumed(**passed):
    def interrupt(state):
        if state.epoch == 1:
            raise KeyError

    if not Path("run").exists():
        with pytest.raises(KeyError):
            fit(epochs=3, checkpoint="run", callbacks=interrupt)
    return pycito.resume("run", **passed)


def opened(path):
    if not Path("run").exists():
        fit(checkpoint="run")
    return pycito.load(path(), data=TABLE)


def with_settings(arguments):
    loss = pycito.objectives(
        {"y": pycito.objective(lambda pred, true, own: squares(pred, true), arguments=arguments), "k": "mse"}
    )
    fit(formula="~ a", loss=loss).save("model")
    return pycito.load("model", data=TABLE)


def with_alpha(*functions):
    tifffile = pytest.importorskip("tifffile")
    files = [f"{k}.tif" for k in range(12)]
    for file, pixels in zip(
        files, np.random.default_rng(0).integers(256, size=(12, 8, 8, 4), dtype=np.uint8), strict=True
    ):
        tifffile.imwrite(file, pixels, photometric="rgb", extrasamples=["unassalpha"])
    return fit_cnn(
        X=files, Y=Y[:12], image_transformation_functions=[*functions, lambda x: x.mean(0, keepdim=True)]
    )


RUNS = [
    case("An empty list goes on without them", resumed, {}, {"callbacks": []}),
    case(
        "name its folder", opened, {"path": lambda: next(Path("run").glob("data*"))}, {"path": lambda: "run"}
    ),
    case(
        "Give numbers, text or arrays",
        with_settings,
        {"arguments": {"own": object()}},
        {"arguments": {"own": np.ones(2)}},
    ),
    case(
        "lambda x: x[[0, 1, 2, 3]] or lambda x: x[:3]",
        with_alpha,
        {},
        partial(with_alpha, lambda x: x[[0, 1, 2, 3]]),
        partial(with_alpha, lambda x: x[:3]),
    ),
]


@pytest.mark.parametrize(("says", "mistaken", "fixes"), LOADING + FOLDERS + RUNS)
def test_the_advice_works(says, mistaken, fixes):
    follow(says, mistaken, fixes)
