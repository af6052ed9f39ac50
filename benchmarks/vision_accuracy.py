"""Held-out scores of cnn() and mmn() with default settings: vision_accuracy.py [--seeds N] [--only TEXT]."""

import argparse
import time
from functools import partial

import numpy as np
import pandas as pd
from sklearn.datasets import load_digits, load_sample_images
from timing import print_machine, print_table

from pycito import cnn, conv, create_architecture, dnn, linear, max_pool, mmn, simulate_shapes, transfer

TEST = 450
OWN = {"Default": None, "conv, max_pool, linear": create_architecture(conv(), max_pool(), linear())}
RESNETS = {
    f"Frozen resnet18, {label}": create_architecture(transfer("resnet18", pretrained))
    for label, pretrained in (("pretrained", True), ("untrained", False))
}


def digits(seed: int):
    data = load_digits()
    order = np.random.default_rng(seed).permutation(len(data.target))
    return data.images[order, None], pd.Series(data.target[order], dtype="category")


def shapes(n: int, size: int, seed: int):
    return simulate_shapes(n + TEST, size, seed=seed)


def spectra(n: int, seed: int):
    """The width of one peak, at any place and height, in noise and on a sloping baseline."""
    rng, t, size = np.random.default_rng(seed), np.linspace(0, 1, 128), (n + TEST, 1)
    width, place, height = (rng.uniform(*ends, size) for ends in ((1, 4), (0.1, 0.9), (0.5, 1.5)))
    x = height * np.exp(-0.5 * (100 * (t - place) / width) ** 2) + rng.normal(0, 0.3, size) * t
    return rng.normal(x, 0.1)[:, None], pd.Series(rng.normal(width[:, 0], 0.2))


def photos(n: int, seed: int, size: int = 48):
    """Crops of the upper and lower halves of two photos. Test crops come from other columns."""
    rng = np.random.default_rng(seed)
    halves = [photo[top : top + 213] for photo in load_sample_images().images for top in (0, 213)]
    labels, crops = rng.integers(4, size=n + TEST), []
    for k, label in enumerate(labels):
        top, left = rng.integers(213 - size), 64 * (2 * rng.integers(5) + (k >= n)) + rng.integers(64 - size)
        crops.append(halves[label][top : top + size, left : left + size].transpose(2, 0, 1) / 255)
    return np.array(crops), pd.Series(labels, dtype="category")


def grey_photos(n: int, seed: int):
    """Which of the two photos a crop is from, without colour, brightness or contrast to go by."""
    crops, halves = photos(n, seed)
    grey = crops.mean(1, keepdims=True)
    grey -= grey.min((2, 3), keepdims=True)
    return grey / grey.max((2, 3), keepdims=True), (halves.astype(int) // 2).astype("category")


TASKS = {
    "Digits, 1,347 of 8 x 8: accuracy": (digits, OWN),
    "Shapes, 300 of 28 x 28: accuracy": (partial(shapes, 300, 28), OWN),
    "Shapes, 1,000 of 32 x 32: accuracy": (partial(shapes, 1000, 32), OWN),
    "Spectra, 300 of 128: R²": (partial(spectra, 300), OWN),
    "Spectra, 3,000 of 128: R²": (partial(spectra, 3000), OWN),
    "Photo crops, 300 of 48 x 48: accuracy": (partial(photos, 300), RESNETS),
    "Photo crops in grey, 300 of 48 x 48: accuracy": (partial(grey_photos, 300), RESNETS),
}


def scored(make, architecture, seed: int) -> tuple[float, float]:
    x, y = make(seed)
    began = time.process_time()
    model = cnn(x[:-TEST], y[:-TEST], architecture, seed=seed, verbose=False)
    seconds, scores = time.process_time() - began, model.score(x[-TEST:], Y=y[-TEST:])
    return scores["accuracy" if "accuracy" in scores else "r2"], seconds


def joined(seed: int, n: int = 600) -> list[float]:
    """Three R², and then the slopes. `a` goes with the shape's area, so the table alone overrates it."""
    rng, (images, labels) = np.random.default_rng(seed), shapes(n, 20, seed)
    area = images.mean((1, 2, 3))
    area = (area - area.mean()) / area.std()
    table = pd.DataFrame(rng.normal(size=(len(area), 3)) + np.outer(area, [1, 0, 0]), columns=list("abc"))
    y = rng.normal(table.to_numpy() @ [2, -1, 0] + area + 2 * labels.cat.codes.to_numpy(), 0.5)
    data = {"y": y, "table": table, "images": rng.normal(images, 0.1)}
    train, test = ({name: own[rows] for name, own in data.items()} for rows in (slice(n), slice(n, None)))
    quiet = {"seed": seed, "verbose": False}
    both = mmn("y ~ dnn(X=table) + cnn(X=images)", train, **quiet)
    scores = [
        both.score(test),
        dnn(X=train["table"], Y=train["y"], **quiet).score(test["table"], Y=test["y"]),
        cnn(train["images"], train["y"], **quiet).score(test["images"], Y=test["y"]),
    ]
    return [*(score["r2"] for score in scores), *both.conditional_effects().to_frame()["estimate"]]


def spanned(values, digits: int = 3) -> str:
    return f"{min(values):.{digits}f} to {max(values):.{digits}f}"


def rows(seeds: range, only: str):
    for task, (make, architectures) in TASKS.items():
        for name, architecture in architectures.items():
            if only in f"{task} {name}":
                scores, seconds = zip(*(scored(make, architecture, seed) for seed in seeds), strict=True)
                yield task, name, spanned(scores), f"{np.median(seconds):.0f} s"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--only", default="")
    arguments = parser.parse_args()
    seeds = range(21, 21 + arguments.seeds)
    print_machine()
    print_table(["Task", "Architecture", "Held-out score", "CPU time"], rows(seeds, arguments.only))
    if arguments.only in "mmn":
        header = ["R² of mmn", "Table alone", "Image alone", "Slope 2", "Slope -1", "Slope 0"]
        print_table(header, [[spanned(each, 2) for each in zip(*map(joined, seeds), strict=True)]])
