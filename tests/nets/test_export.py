"""`model.net` is the model's `predict()`, in plain torch."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose

from pycito import cnn, conv, create_architecture, linear, max_pool, mmn, quantile, simulate_shapes
from pycito.families import objectives
from pycito.nets.activations import ACTIVATIONS
from pycito.nets.vision import transfer
from tests.fitting import quick

SHORT = {"epochs": 2, "seed": 1, "verbose": False}


def matrix(model, data=None):
    return torch.tensor(model.model_matrix(data).to_numpy())


def codes(model, data, *columns):
    return torch.tensor(np.column_stack([model.embeddings(c).index.get_indexer(data[c]) for c in columns]))


def check(model, inputs, expected=None, export=False):
    expected, net = model.predict(type="link") if expected is None else expected, model.net
    assert_allclose(net(*inputs).detach(), expected, rtol=1e-5, atol=1e-5)
    assert b"pycito" not in pickle.dumps(net)
    if export:
        rows = torch.export.Dim("rows")
        program = torch.export.export(net, tuple(inputs), dynamic_shapes=[{0: rows}] * len(inputs)).module()
        for n in (1, 7):
            assert_allclose(program(*(each[:n] for each in inputs)).detach(), expected[:n], 1e-5, 1e-5)


def test_the_recipe_with_waves_embeddings_and_an_offset(rows):
    rows = pd.concat([rows, rows], ignore_index=True).assign(b=lambda table: table["b"] + 1e12)
    model = quick("count ~ a + b + e(site, dim=2) + e(g) + offset(log(w))", rows, loss="poisson", ensemble=2)
    assert "waves" in repr(model)
    assert "linear path" in repr(model)
    new = rows.assign(site=rows["site"].mask(rows.index < 3, "new"))
    inputs = [matrix(model), codes(model, new, "site", "g"), torch.tensor(np.log(rows["w"].to_numpy()))]
    check(model, inputs, model.predict(new, type="link", unseen="average"), export=True)


@pytest.mark.parametrize(
    ("formula", "settings"),
    [
        ("label ~ a * g", {"bootstrap": 3}),
        ("y ~ a + g", {"hidden": None, "epochs": None}),
        ("y ~ 1", {"optimizer": "sgd"}),
        ("cbind(y, count) ~ a", {"loss": quantile([0.45, 0.5, 0.55]), "optimizer": "sgd", "ensemble": 2}),
        ("~ a", {"loss": objectives({"y": quantile([0.4, 0.6]), "label": "softmax", "count": "poisson"})}),
        ("y ~ a + b", {"loss": "heteroscedastic", "bias": False, "dropout": 0.3}),
        ("y ~ a", {"hidden": [4] * len(ACTIVATIONS), "activation": list(ACTIVATIONS), "optimizer": "adam"}),
    ],
)
def test_tables(rows, formula, settings):
    model = quick(formula, rows, **settings)
    check(model, [matrix(model)])


def test_it_is_a_copy_that_can_be_trained_and_draws_no_random_numbers(rows):
    model = quick("y ~ a + g", rows)
    before, state = model.predict(), torch.get_rng_state()
    with torch.inference_mode():
        net = model.net
    assert torch.equal(state, torch.get_rng_state())
    assert_allclose(net.float()(matrix(model).float()).detach(), before, rtol=1e-5)
    net(matrix(model)).sum().backward()
    assert all(each.grad is not None for each in net.parameters())
    for tensor in net.state_dict().values():
        tensor.zero_()
    check(model, [matrix(model)], before)
    assert model.predict().equals(before)


@pytest.mark.parametrize("freeze", [True, False])
def test_a_backbone(freeze):
    images, labels = simulate_shapes(20, 8, seed=1)
    with torch.random.fork_rng():
        backbone = torch.nn.Sequential(torch.nn.Conv2d(1, 2, 3), torch.nn.ReLU(), torch.nn.Flatten())
    model = cnn(images, labels, create_architecture(transfer(backbone, freeze=freeze)), ensemble=2, **SHORT)
    check(model, [torch.as_tensor(images)], export=freeze)


def test_tables_and_arrays_together(rows):
    images, _ = simulate_shapes(len(rows), 8, seed=1)
    layers = conv(2, normalization=True), max_pool(), linear(3, normalization=True, activation="prelu")
    inputs = {"images": 255 * images, "table": rows, "y": rows["y"], "small": create_architecture(*layers)}
    formula = "y ~ cnn(X=images, architecture=small) + dnn(~ a + e(g), data=table) + dnn(~ b, data=table)"
    model = mmn(formula, inputs, ensemble=2, **SHORT)
    check(model, [matrix(model), codes(model, rows, "g"), torch.as_tensor(255 * images)], export=True)
