"""Functions written for one network, run in a stack."""

import warnings

import numpy as np
import pytest
import torch

from pycito import dnn
from pycito.errors import ArgumentError, CitoError, CitoWarning
from pycito.families import wants_weights
from tests.families.examples import CLASSES, REAL, ROWS, bind, gradients, identity_units, tensor

MIXING = torch.tensor([[1.0, 0.5], [0.0, 2.0]])


def rmse(pred, true):
    return (pred - true).square().mean().sqrt()


def branching(pred, true):
    return (pred - true).abs().mean() if pred.mean() > 0 else rmse(pred, true)


def normal(pred, true, log_sigma):
    return -torch.distributions.Normal(pred, log_sigma.exp()).log_prob(true)


def in_place(pred, true):
    true -= 1
    return (pred.view(-1) - true.view(-1)).square().mean()


FUNCTIONS = {
    "scalar": rmse,
    "branching": branching,
    "distribution": normal,
    "in-place": in_place,
    "per-row": lambda pred, true: (pred - true).square().sum(1),
    "per-output": lambda pred, true: (pred - true).square().mean(0),
    "coupled-rows": lambda pred, true: (pred - pred.logsumexp(0)) * true,
    "float32-constant": lambda pred, true: ((pred - true) @ MIXING).square(),
    "module": torch.nn.HuberLoss(),
}


@pytest.mark.parametrize("real_rows", [[ROWS] * 4, [ROWS, 7, 7, 7], [ROWS, 7, 0, 1]])
@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_member_gets_what_the_function_gives_it_alone(name, real_rows):
    function, start = FUNCTIONS[name], {"log_sigma": [0.0, 1.0]} if name == "distribution" else {}
    family, y = bind(function, REAL, as_cito=True, custom_parameters=start)
    rng = np.random.default_rng(9)
    eta, raw = tensor(rng.normal(size=(4, ROWS, 2))), tensor(rng.normal(size=(4, family.n_parameters)))
    eta[0] = torch.nan
    share = tensor([(np.arange(ROWS) < rows) / max(rows, 1) for rows in real_rows])[..., None]
    losses = family.loss(eta, tensor(y)[None], share, family.parameters(raw))
    by_eta, by_raw = gradients(family, eta, tensor(y)[None], share, raw)
    assert losses[0].isnan()
    for member, rows in list(enumerate(real_rows))[1:]:
        pred, values = eta[member].float().requires_grad_(), raw[member].float().requires_grad_()
        alone = 0 * (pred.sum() + values.sum())
        if rows:
            alone += function(pred[:rows], tensor(y[:rows]).float(), *[values] * len(start)).mean()
        expected = [alone.detach(), *torch.autograd.grad(alone, (pred, values))]
        ours = [losses[member], by_eta[member], by_raw[member]]
        torch.testing.assert_close(ours, expected, rtol=1e-4, atol=1e-5, check_dtype=False)


def test_the_baseline_fits_custom_parameters_but_training_starts_from_the_users():
    start = {"log_sigma": torch.zeros(1, 2, requires_grad=True)}
    family, y = bind(normal, REAL, as_cito=True, custom_parameters=start)
    baseline = family.baseline(y, None, None)
    np.testing.assert_allclose(baseline.intercept, y.mean(0), rtol=1e-5)
    np.testing.assert_allclose(baseline.parameters["log_sigma"].exp(), [[y.std(0)]], rtol=1e-5)
    units = family.units(y, None, standardize=True, center=True)
    assert units.target_scale.tolist() == [1, 1]
    assert family.initial_raw(baseline, units, np.random.default_rng(0)).tolist() == [0, 0]
    assert family.raw_from({"log_sigma": [2, 3]}, np.zeros(2), identity_units(family, y)).tolist() == [2, 3]
    assert family.parameter_labels() == {"log_sigma": [("log_sigma[0, 0]", ""), ("log_sigma[0, 1]", "")]}


def test_a_factor_arrives_as_indicators():
    family, y = bind(torch.nn.functional.cross_entropy, CLASSES)
    assert family.link_names == ("a", "b", "c")
    expected = bind(None, CLASSES)[0].baseline(CLASSES.values, None, None).loss
    assert family.baseline(y, None, None).loss == pytest.approx(expected)


def test_weights():
    def weighted(pred, true, weights):
        return (weights * (pred - true)).sum()

    assert [wants_weights(loss) for loss in (weighted, rmse, "mse", None)] == [True, False, False, False]
    family, y = bind(weighted, REAL, as_cito=True)
    family.check_weights()
    assert family.nll(tensor(y + 1)[None], tensor(y)[None], {})[0, 0].item() == pytest.approx(2 * ROWS)
    with pytest.raises(ArgumentError, match="argument named weights"):
        bind(rmse, REAL)[0].check_weights()


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda pred: pred, r"TypeError(?s:.*)loss\(pred, true\)"),
        (normal, "log_sigma(?s:.*)custom_parameters"),
        (lambda pred, true: 1.0, "torch tensor, not float"),
        (lambda pred, true: pred.detach() - true, "no gradient"),
        (lambda pred, true: pred[:, :1] - true[:, 0], r"shape \(11, 11\)"),
        (lambda pred, true: pred[:, 5], "IndexError"),
    ],
)
def test_a_broken_function_is_refused_at_once(function, message):
    with pytest.raises(CitoError, match=message):
        bind(function, REAL)


def test_a_parameter_without_values_is_refused():
    with pytest.raises(CitoError, match="'log_sigma' has no values"):
        bind(normal, REAL, custom_parameters={"log_sigma": []})


def test_a_parameter_that_the_function_does_not_name_gets_a_warning():
    with pytest.warns(CitoWarning, match="no argument 'scale'"):
        bind(rmse, REAL, custom_parameters={"scale": 1})


def curve(unit):
    x, noise = np.random.default_rng(0).normal(size=(2, 200))
    return {"x": x, "y": unit * (5 + np.sin(2 * x) + 0.2 * noise), "w": 1.0 + (x > 0), "o": unit * x}


def fit(data, formula="y ~ x", **arguments):
    return dnn(formula, data, **{"epochs": 60, "ensemble": 1, "seed": 1, "verbose": False} | arguments)


@pytest.mark.parametrize("unit", [1e-4, 1e4])
def test_the_recipe_trains_a_function_of_the_difference_as_well_in_any_unit(unit):
    def squared(pred, true, weights):
        return weights * (pred - true) ** 2

    data = curve(unit)
    ours, built_in = (fit(data, "y ~ x + offset(o)", loss=loss, weights="w") for loss in (squared, "mse"))
    np.testing.assert_allclose(ours.predict() / unit, built_in.predict() / unit, atol=0.1)
    errors = ours.predict().to_numpy()[:, 0] - data["y"]
    assert ours.score()["loss"] == pytest.approx(np.mean(data["w"] * errors**2))


@pytest.mark.parametrize("unit", [1e-4, 1e4])
def test_a_scale_is_found_from_a_first_value_in_other_units(unit):
    def gaussian(pred, true, sigma):
        return -torch.distributions.Normal(pred, sigma).log_prob(true)

    model = fit(curve(unit), loss=gaussian, custom_parameters={"sigma": 1.0})
    assert model.coef()["loss_parameters"]["sigma"] == pytest.approx(0.2 * unit, rel=0.3)
    with pytest.raises(ArgumentError, match="'sigma' above 0"):
        fit(curve(unit), loss=gaussian, custom_parameters={"sigma": 1.0}, start={"sigma": -1})


def test_a_reasonable_first_value_is_kept():
    model = fit(curve(1), loss=normal, custom_parameters={"log_sigma": 0.1}, epochs=0)
    assert model.coef()["loss_parameters"]["log_sigma"] == pytest.approx(0.1)


def test_the_function_sees_the_unscaled_response():
    data, seen = curve(1e4), []

    def recording(pred, true):
        seen.append(true.detach().numpy().ravel())
        return (pred - true).abs()

    model = fit(data, loss=recording, epochs=0)
    seen.clear()
    model.continue_training(1)
    assert np.isin(np.concatenate(seen).astype("float32"), data["y"].astype("float32")).all()


@pytest.mark.parametrize("loss", ["mae", torch.nn.L1Loss()])
def test_a_wild_response_does_not_spoil_the_median(loss):
    data = curve(1)
    data["y"][0] = 1e9
    assert np.abs(fit(data, loss=loss).predict().to_numpy()[1:, 0] - data["y"][1:]).mean() < 0.25


@pytest.mark.parametrize("threads", [1, 2])
def test_an_operation_that_vmap_cannot_batch_gives_no_warning(rows, threads):
    def loss(pred, true):
        return (pred - true) ** 2 - torch.special.log_ndtr(pred)

    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        dnn("y ~ a", rows, loss=loss, bootstrap=8, bootstrap_parallel=threads, epochs=2, verbose=False)
        assert "performance drop" not in str(warnings.filters)
    assert not caught
