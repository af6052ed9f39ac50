"""The automatic recipe learns. benchmarks/vision_accuracy.py runs whole ensembles on more tasks."""

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits

from pycito import cnn, conv, create_architecture, linear, max_pool, mmn, simulate_shapes
from pycito.fitting.recipe.array_choices import choose_architecture

ONE = {"ensemble": 1, "seed": 1, "verbose": False}


def test_one_default_network_reads_digits():
    digits, order = load_digits(), np.random.default_rng(0).permutation(1797)
    x, y = digits.images[order, None], pd.Series(digits.target[order], dtype="category")
    assert cnn(x[:1200], y[:1200], **ONE).score(x[1200:], Y=y[1200:])["accuracy"] > 0.97


def test_an_mmn_separates_a_slope_from_the_image_that_it_goes_with():
    rng, (images, _) = np.random.default_rng(0), simulate_shapes(600, 10, seed=1)
    area = 10 * images.mean((1, 2, 3))
    table = pd.DataFrame({"a": area + rng.normal(size=600), "b": rng.normal(size=600)})
    y = 2 * table["a"] - table["b"] + 2 * area + rng.normal(0, 0.5, 600)
    data = {"y": y, "table": table, "images": rng.normal(images, 0.1)}
    train, test = ({name: own[rows] for name, own in data.items()} for rows in (slice(300), slice(300, None)))
    train["arch"] = create_architecture(conv(), max_pool(), linear())
    model = mmn("y ~ dnn(X=table) + cnn(images, arch)", train, **ONE)
    assert model.score(test)["loss"] < 0.75  # the noise is 0.25, and the table alone leaves 2
    of_network = model.conditional_effects(debias=False).to_frame()
    np.testing.assert_allclose(of_network["estimate"], [2, -1], atol=0.15)


@pytest.mark.parametrize("shape", [(1, 1), (2, 5), (1, 5000), (200, 3, 3), (3, 9, 130), (1, 5, 33, 2)])
def test_the_default_architecture_suits_any_shape(shape):
    body, _ = choose_architecture(shape).build(shape)
    assert max(body.steps[-2].shape[1:]) <= 4
    images = np.random.default_rng(0).normal(size=(9, *shape))
    assert np.isfinite(cnn(images, np.arange(9), epochs=1, **ONE).predict()).all(axis=None)


def test_more_work_gets_fewer_members():
    def members(n, size):
        return len(cnn(*simulate_shapes(n, size, seed=1), epochs=0, verbose=False).status)

    assert (members(100, 12), members(300, 96)) == (5, 1)
