"""`model.net` is the model in plain torch: the inverse link of its output is `predict()`."""

import pickle

import numpy as np
import pandas as pd
import pytest
import torch
from numpy.testing import assert_allclose
from scipy import special
from statsmodels.genmod import families as sm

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


def softmax(out):
    return special.softmax(out, 1)


def check(model, inputs, expected=None, export=False, inverse=lambda out: out):
    expected, net = model.predict() if expected is None else expected, model.net
    assert_allclose(inverse(net(*inputs).detach().numpy()), expected, rtol=1e-5, atol=1e-5)
    assert b"pycito" not in pickle.dumps(net)
    if export:
        rows = torch.export.Dim("rows")
        program = torch.export.export(net, tuple(inputs), dynamic_shapes=[{0: rows}] * len(inputs)).module()
        for n in (1, 7):
            out = program(*(each[:n] for each in inputs)).detach().numpy()
            assert_allclose(inverse(out), expected[:n], 1e-5, 1e-5)


def test_the_recipe_with_waves_embeddings_and_an_offset(rows):
    rows = pd.concat([rows, rows], ignore_index=True).assign(b=lambda table: table["b"] + 1e12)
    model = quick("count ~ a + b + e(site, dim=2) + e(g) + offset(log(w))", rows, loss="poisson", ensemble=2)
    assert "basis features" in repr(model)
    assert "linear path" in repr(model)
    new = rows.assign(site=rows["site"].mask(rows.index < 3, "new"))
    inputs = [matrix(model), codes(model, new, "site", "g"), torch.tensor(np.log(rows["w"].to_numpy()))]
    check(model, inputs, model.predict(new, unseen="average"), export=True, inverse=np.exp)


@pytest.mark.parametrize(
    ("formula", "settings"),
    [
        ("y ~ a + g", {"hidden": None, "epochs": None}),
        ("y ~ 1", {"optimizer": "sgd"}),
        ("cbind(y, count) ~ a", {"loss": quantile([0.45, 0.5, 0.55]), "optimizer": "sgd", "ensemble": 2}),
        ("y ~ a + b", {"bias": False, "dropout": 0.3}),
        ("y ~ a", {"hidden": [4] * len(ACTIVATIONS), "activation": list(ACTIVATIONS), "optimizer": "adam"}),
    ],
)
def test_tables(rows, formula, settings):
    model = quick(formula, rows, **settings)
    check(model, [matrix(model)])
    check(model, [matrix(model)], model.predict(type="link"))


def with_link(family, link):
    return family(link), link.inverse


@pytest.mark.parametrize(
    ("response", "loss", "inverse"),
    [
        *[("label", loss, softmax) for loss in ("cross-entropy", "clogit")],
        ("cbind(count, hit)", "multinomial", softmax),
        *[("w", loss, np.exp) for loss in ("gamma", "inverse-gaussian", "tweedie")],
        *[("count", loss, np.exp) for loss in ("poisson", "nbinom")],
        ("hit", "binomial", special.expit),
        ("cbind(count, hit)", "binomial", special.expit),
        ("w / 4", "beta", special.expit),
        ("cbind(hit, count > 1)", "mvp", lambda out: special.expit(1.7012 * out)),
        ("y", "heteroscedastic", lambda out: out[:, :1]),
        *[
            ("hit", *with_link(sm.Binomial, link()))
            for link in (sm.links.Probit, sm.links.CLogLog, sm.links.LogLog, sm.links.Cauchy)
        ],
        ("count > 5", *with_link(sm.Binomial, sm.links.Log())),
        ("y", *with_link(sm.Gaussian, sm.links.Log())),
        ("y", *with_link(sm.Poisson, sm.links.Sqrt())),
        ("y", *with_link(sm.Gamma, sm.links.InversePower())),
        (
            "",
            objectives({"y": quantile([0.4, 0.6]), "label": "softmax", "count": "poisson"}),
            lambda out: np.hstack([out[:, :2], softmax(out[:, 2:5]), np.exp(out[:, 5:])]),
        ),
    ],
)
def test_the_inverse_link_of_the_output_is_the_mean_response(rows, response, loss, inverse):
    model = quick(f"{response} ~ a + g", rows, loss=loss, bootstrap=3)
    x, one = matrix(model), model.models[1]
    check(model, [x], inverse=inverse)
    check(one, [x], one.predict(type="link"))
    net = model.net
    assert_allclose(inverse(net.float()(x.float()).detach().numpy()), model.predict(), 1e-4, 1e-5)
    net(x.float()).square().sum().backward()
    assert all(each.grad.isfinite().all() for each in net.parameters())


def test_every_way_of_pooling_can_be_exported_and_traced(rows):
    rows = rows.assign(zeros=rows["count"], other=rows["hit"], rare=rows["count"] > 5, size=rows["y"])
    links = {"hit": sm.links.Probit(), "other": sm.links.LogLog(), "rare": sm.links.Log()}
    losses = {"y": "heteroscedastic", "label": "softmax", "zeros": "zip", "w": quantile([0.2, 0.8])}
    losses |= {name: sm.Binomial(link) for name, link in links.items()} | {"size": sm.Gamma()}
    model = quick("~ a", rows, loss=objectives(losses), ensemble=2)
    x, net = matrix(model), model.net
    expected = net(x).detach().numpy()
    check(model, [x], expected, export=True)
    for twin in torch.fx.symbolic_trace(net), pickle.loads(pickle.dumps(net)):
        assert_allclose(twin(x).detach(), expected, 1e-6, 1e-6)


def test_extra_zeros_are_taken_off_with_the_reported_share(rows):
    model = quick("count * hit ~ a", rows, loss="zip", bootstrap=4)
    share = model.loss_parameters.to_frame()["estimate"].item()
    check(model, [matrix(model)], inverse=lambda out: np.exp(out) * (1 - share))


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
    check(model, [torch.as_tensor(images)], export=freeze, inverse=softmax)


def test_tables_and_arrays_together(rows):
    images, _ = simulate_shapes(len(rows), 8, seed=1)
    layers = conv(2, normalization=True), max_pool(), linear(3, normalization=True, activation="prelu")
    inputs = {"images": 255 * images, "table": rows, "y": rows["hit"], "small": create_architecture(*layers)}
    formula = "y ~ cnn(X=images, architecture=small) + dnn(~ a + e(g), data=table) + dnn(~ b, data=table)"
    model = mmn(formula, inputs, loss="binomial", ensemble=2, **SHORT)
    arguments = [matrix(model), codes(model, rows, "g"), torch.as_tensor(255 * images)]
    check(model, arguments, export=True, inverse=special.expit)
