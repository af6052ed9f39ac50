"""Advice on samples, architectures and the terms of an mmn."""

from functools import partial

import numpy as np
import pytest
import torch

from pycito import conv, create_architecture, linear, max_pool, transfer
from tests.advice.following import IMAGES, INPUTS, TABLE, N, X, Y, case, fit_cnn, fit_mmn, follow, gaps, of

PIXELS = np.random.default_rng(0).integers(256, size=(N, 3, 8, 8), dtype=np.uint8)
LAST, SERIES, GREY = np.moveaxis(PIXELS, 1, -1), IMAGES[:, 0, 0], IMAGES[:, 0]
HOLED = np.where(np.arange(7) == 0, np.nan, IMAGES)
ONE_HOLED = np.concatenate([HOLED[:1], IMAGES[1:]])
predict = of(fit_cnn, X=PIXELS / 255)("predict")


def layered(layers):
    return fit_cnn(architecture=create_architecture(*layers))


def lazy(called):
    module = torch.nn.Sequential(torch.nn.Flatten(), torch.nn.LazyLinear(2))
    if called:
        module(torch.from_numpy(IMAGES))
    return layered([transfer(module)])


def terms(says, wrong, *right, **entries):
    return case(
        says,
        fit_mmn,
        {"formula": wrong, "dataList": INPUTS | entries},
        *({"formula": each} for each in right),
    )


SAMPLES = [
    case("X[:, None]", fit_cnn, {"X": SERIES}, {"X": SERIES[:, None]}),
    case("np.moveaxis(X, -1, 1)", fit_cnn, {"X": LAST}, {"X": np.moveaxis(LAST, -1, 1)}),
    case("np.moveaxis(X, -1, 1)", fit_cnn, {"X": list(LAST)}, {"X": np.moveaxis(list(LAST), -1, 1)}),
    case("Use np.abs", fit_cnn, {"X": IMAGES * 1j}, {"X": np.abs(IMAGES * 1j)}),
    case("astype(float)", fit_cnn, {"X": IMAGES.astype(str)}, {"X": IMAGES.astype(str).astype(float)}),
    case("sorted() or list()", fit_cnn, {"X": iter(IMAGES)}, {"X": list(iter(IMAGES))}),
    case("np.nan_to_num", fit_cnn, {"X": HOLED}, {"X": np.nan_to_num(HOLED)}),
    case(
        "Use 'flip' or 'noise'",
        fit_cnn,
        {"X": SERIES[:, None], "data_augmentation": "rotate90"},
        {"data_augmentation": ["flip", "noise"]},
    ),
    case(
        "as data_augmentation",
        fit_cnn,
        {"image_transformation_functions": torch.rand_like},
        {"image_transformation_functions": None, "data_augmentation": torch.rand_like},
    ),
    case(
        "np.moveaxis(X, -1, 1)", predict, {"newdata": LAST / 255}, {"newdata": np.moveaxis(LAST / 255, -1, 1)}
    ),
    case(
        "np.moveaxis(X, -1, 0)",
        predict,
        {"newdata": LAST[0] / 255},
        {"newdata": np.moveaxis(LAST[0] / 255, -1, 0)},
    ),
    case("by 255", predict, {"newdata": PIXELS}, {"newdata": PIXELS / 255}),
    case(
        "fit again with X[:, None]",
        of(fit_cnn, X=GREY)("predict"),
        {"newdata": GREY[:, None]},
        partial(of(fit_cnn, X=GREY[:, None])("predict"), newdata=GREY[:, None]),
    ),
    case("samples=", of(fit_cnn)("gradient_maps"), {"data": ONE_HOLED}, {"samples": [1, 2]}),
    case(
        "one for each of 2 channels",
        of(fit_cnn)("gradient_maps"),
        {"baseline": [0] * 3, "samples": 0},
        *({"baseline": b} for b in (0, [0, 1], IMAGES[1])),
    ),
]

LAYERS = [
    case("create_architecture(*layers)", layered, {"layers": [[conv(2)]]}, {"layers": [conv(2)]}),
    case("as conv()", layered, {"layers": [conv]}, {"layers": [conv()]}),
    case(
        "transfer() as the first layer",
        layered,
        {"layers": [conv(2), torch.nn.Conv2d(2, 2, 3)]},
        {"layers": [transfer(torch.nn.Conv2d(2, 2, 3)), linear(2)]},
    ),
    case(
        "Only linear() layers", layered, {"layers": [linear(2), conv(2)]}, {"layers": [linear(2), linear(2)]}
    ),
    case("one per spatial axis", layered, {"layers": [conv(2, (3, 3, 3))]}, {"layers": [conv(2, (3, 3))]}),
    case(
        "Use less padding",
        layered,
        {"layers": [max_pool(2, padding=2)]},
        {"layers": [max_pool(2, padding=1)]},
    ),
    case(
        "a smaller kernel, padding",
        layered,
        {"layers": [conv(2, 7, padding=0)]},
        {"layers": [conv(2, 7, padding=1)]},
    ),
    case("Call it once before transfer()", lazy, {"called": False}, {"called": True}),
]

TERMS = [
    terms("go inside a dnn() term", "y ~ a + offset(b)", "y ~ dnn(~ a + offset(b), data=table)"),
    terms("dnn(X=table)", "y ~ dnn(table)", "y ~ dnn(X=table)"),
    terms("without one: ~ a + b", "y ~ dnn(label ~ a + b, data=table)", "y ~ dnn(~ a + b, data=table)"),
    terms("given as data=", "y ~ dnn(~ site)", "y ~ dnn(~ site, data=table)"),
    terms("dnn(X=pair)", "y ~ dnn(~ pair)", "y ~ dnn(X=pair)", pair=X.to_numpy()),
    terms(
        "write their names",
        "y ~ dnn(X=table, hidden=max(3, 2))",
        "y ~ dnn(X=table, hidden=widths)",
        widths=[3, 3],
    ),
    terms(
        "write ~ . + y",
        "y ~ dnn(~ ., data=other)",
        "y ~ dnn(~ . + y, data=other)",
        other=X.assign(y=TABLE["k"]),
    ),
    case(
        "Make it an entry of dataList",
        fit_mmn,
        {
            "formula": "k ~ dnn(~ a, data=one) + dnn(~ b, data=two)",
            "dataList": (TWO := {"one": TABLE, "two": TABLE.assign(k=Y)}),
        },
        {"dataList": TWO | {"k": Y}},
    ),
    case(
        ".to_numpy()",
        fit_mmn,
        {"dataList": INPUTS | {"y": Y[::-1]}},
        {"dataList": INPUTS | {"y": Y[::-1].to_numpy()}},
    ),
    case(
        "na_action='impute'",
        fit_mmn,
        {
            "dataList": INPUTS | {"table": gaps("a")},
            "na_action": "raise",
            "bootstrap": 3,
            "bootstrap_blocking_variable": "site",
        },
        {"na_action": "impute"},
        {"na_action": "impute", "validation": 0.3},
        {"na_action": "impute", "optimizer": "auto"},
    ),
]

RAGGED = [IMAGES[0, :, :5], *IMAGES[1:]]
ENDLESS = np.where(np.isnan(ONE_HOLED), np.inf, ONE_HOLED)
LISTS = [
    case("resize or pad them", fit_cnn, {"X": RAGGED}, {"X": [each[:, :5] for each in RAGGED]}),
    case("Replace them", fit_cnn, {"X": ENDLESS}, {"X": np.nan_to_num(ENDLESS, posinf=0)}),
    case(
        "with NaN in those that are missing",
        of(fit_cnn)("predict"),
        {"newdata": [None, *IMAGES[1:]]},
        {"newdata": [np.full(IMAGES.shape[1:], np.nan), *IMAGES[1:]]},
    ),
    case(
        "Use conv() layers",
        fit_cnn,
        {"X": GREY, "architecture": transfer("resnet18", pretrained=False)},
        {"architecture": conv(2)},
    ),
    case(
        "training settings go to mmn()",
        fit_mmn,
        {"formula": "y ~ dnn(X=table, lr=0.1)"},
        {"formula": "y ~ dnn(X=table)", "lr": 0.1},
    ),
    terms("Compute it first", "y ~ dnn(X=scale(table))", "y ~ dnn(X=scaled)", scaled=X / X.std()),
]


@pytest.mark.parametrize(("says", "mistaken", "fixes"), SAMPLES + LAYERS + TERMS + LISTS)
def test_the_advice_works(says, mistaken, fixes):
    follow(says, mistaken, fixes)
