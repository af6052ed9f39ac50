"""What the training loop relies on, for every family."""

import pickle

import numpy as np
import pytest
import torch

from tests.families.examples import EXAMPLES, ROWS, bind, gradients, numeric, tensor

every_example = pytest.mark.parametrize("name", EXAMPLES)


def batch(name, as_cito=False, per_term=False, members=3):
    family, y = bind(*EXAMPLES[name], as_cito=as_cito)
    rng = np.random.default_rng(1)
    eta = tensor(rng.normal(0.5, 1.5, (members, ROWS, len(family.link_names))))
    share = tensor(rng.random((members, ROWS, family.n_terms if per_term else 1)) / ROWS)
    share[:, -2:] = 0
    targets = tensor([rng.permutation(y) for _ in range(members)])
    return family, eta, targets, share, tensor(rng.normal(0.5, 1, (members, family.n_parameters)))


@every_example
@pytest.mark.parametrize("variant", [False, True])
def test_closed_form_equals_autograd(name, variant):
    family, *inputs = batch(name, as_cito=variant, per_term=variant)
    expected = gradients(family, *inputs, by_autograd=True)
    torch.testing.assert_close(gradients(family, *inputs), expected, rtol=1e-8, atol=1e-10)
    single = gradients(family, *(x.float() for x in inputs))
    torch.testing.assert_close(single, expected, rtol=2e-3, atol=1e-5, check_dtype=False)


@every_example
def test_extreme_outputs_stay_finite_and_exact(name):
    family, eta, y, share, raw = batch(name)
    # The true loss of these overflows float32 sooner.
    reach = 30 if name in ("heteroscedastic", "gaussian-log", "inverse-gaussian") else 70
    inputs = [x.float() for x in ((eta * 40).clamp(-reach, reach), y, share, raw)]
    exact = [x.double() for x in inputs]
    ours, expected = gradients(family, *inputs), gradients(family, *exact, by_autograd=True)
    torch.testing.assert_close(ours, expected, rtol=1e-3, atol=1e-5, check_dtype=False)
    terms = [family.nll(x[0], x[1], family.parameters(x[3])) for x in (inputs, exact)]
    assert terms[0].dtype == torch.float32
    assert terms[0].isfinite().all()
    torch.testing.assert_close(*terms, rtol=1e-3, atol=1e-4, check_dtype=False)


@every_example
@pytest.mark.parametrize("poison", [torch.nan, torch.inf, -1e30])
def test_members_are_independent(name, poison):
    family, eta, y, share, raw = batch(name)
    eta[0], raw[0] = poison, poison

    def results(members):
        inputs = eta[members], y[members], share[members]
        loss = family.loss(*inputs, family.parameters(raw[members]))
        return [values[-1] for values in (loss, *gradients(family, *inputs, raw[members]))]

    torch.testing.assert_close(results(slice(None)), results(slice(2, 3)), rtol=1e-11, atol=1e-13)


@every_example
def test_members_can_share_one_response(name):
    family, eta, y, share, raw = batch(name)
    shared, copied, parameters = y[:1], y[:1].repeat(3, 1, 1), family.parameters(raw)
    assert family.nll(eta, shared, parameters).shape == (3, ROWS, family.n_terms)
    torch.testing.assert_close(*(family.nll(eta, targets, parameters) for targets in (shared, copied)))
    torch.testing.assert_close(*(gradients(family, eta, targets, share, raw) for targets in (shared, copied)))


@every_example
def test_a_missing_response_spoils_only_its_row(name):
    family, eta, _, _, raw = batch(name)
    response = EXAMPLES[name][1].take(np.arange(ROWS))
    response.values[0] = np.nan
    terms = family.nll(eta, tensor(family.encode(response))[None], family.parameters(raw))
    assert terms[:, 0].isnan().all()
    assert terms[:, 1:].isfinite().all()


@every_example
def test_standardising_keeps_the_gradients_direction(name):
    family, eta, y, share, raw = batch(name)
    eta = eta.abs() + 0.1
    units = family.units(y[0].numpy(), None, standardize=True, center=True)
    scaled_y = (y - tensor(units.target_shift)) / tensor(units.target_scale)
    scaled = gradients(family, eta, scaled_y, share, raw)[0]
    outputs = (eta * tensor(units.scale) + tensor(units.shift)).requires_grad_()
    family.loss(outputs, y, share, family.parameters(raw, units)).sum().backward()
    factor = (outputs.grad * scaled).sum((0, 1)) / scaled.square().sum((0, 1))
    assert (factor > 0).all()
    torch.testing.assert_close(outputs.grad, scaled * factor, rtol=1e-6, atol=1e-9)


@every_example
@pytest.mark.parametrize("as_cito", [False, True])
def test_parameters_round_trip(name, as_cito):
    family, _, y, _, raw = batch(name, as_cito)
    family = pickle.loads(pickle.dumps(family))
    units = family.units(y[0].numpy(), None, standardize=True, center=True)
    parameters = family.parameters(raw[:1], units)
    given = {key: value[0].numpy() for key, value in parameters.items()}
    again = family.raw_from(given, np.zeros(family.n_parameters), units)
    torch.testing.assert_close(family.parameters(tensor(again)[None], units), parameters)
    labels = family.parameter_labels()
    assert {key: len(labels[key]) for key in labels} == {key: given[key].size for key in given}


@every_example
@pytest.mark.parametrize("extras", ["", "weights", "weights offset"])
def test_baseline_is_the_optimum(name, extras):
    family, y = bind(*EXAMPLES[name])
    rng, n_outputs = np.random.default_rng(2), len(family.link_names)
    weights = rng.uniform(0.3, 1.7, (ROWS, family.n_terms)) if extras else np.ones((ROWS, 1))
    offset = rng.uniform(0, 0.2, (ROWS, 1)) * family.offset_mask * ("offset" in extras)
    baseline = family.baseline(y, weights if extras else None, offset if "offset" in extras else None)
    units = family.units(y, None, standardize=False, center=True)
    given = {key: value[0].numpy() for key, value in baseline.parameters.items()}
    best = np.append(baseline.intercept, family.raw_from(given, np.zeros(family.n_parameters), units))
    steps = np.eye(len(best)) * 0.01
    points = tensor(np.vstack([best, best + steps, best - steps]))
    eta, parameters = points[:, None, :n_outputs] + tensor(offset), family.parameters(points[:, n_outputs:])
    losses = family.loss(eta, tensor(y)[None], tensor(weights / ROWS)[None], parameters)
    assert losses[0].item() == pytest.approx(baseline.loss, rel=1e-7)
    assert losses.min() > baseline.loss - max(1e-7, 10 * family.tolerance)


@pytest.mark.parametrize(
    ("loss", "value"),
    [(loss, 0) for loss in ("mse", "gaussian", "poisson", "nbinom", "zip", "zinb", "tweedie", "binomial")]
    + [(loss, 1) for loss in ("mae", "heteroscedastic", "bernoulli", "gamma", "inverse-gaussian", "tweedie")]
    + [("gaussian", 0.1), ("gaussian", 7e12), ("beta", 0.3)],
)
def test_a_constant_response_gives_a_finite_start(loss, value):
    family, y = bind(loss, numeric(np.full(7, value)))
    baseline, units = family.baseline(y, None, None), family.units(y, None, standardize=True, center=True)
    raw = family.initial_raw(baseline, units, np.random.default_rng(0))
    assert np.isfinite([baseline.loss, *baseline.intercept, *raw, *(1 / units.scale)]).all()
    mean = family.mean(tensor(baseline.intercept)[None, None], baseline.parameters)
    assert mean.item() == pytest.approx(value, rel=1e-3, abs=1e-3)


@pytest.mark.parametrize("size", [1e-12, 1e12])
def test_location_losses_are_standardised_without_the_offset(size):
    rng = np.random.default_rng(3)
    offset, rest = size * rng.normal(0, 100, (50, 1)), size * rng.normal(5, 2, (50, 1))
    family, y = bind("gaussian", numeric(offset + rest))
    units = family.units(y, offset, standardize=True, center=True)
    np.testing.assert_allclose([units.shift[0], units.scale[0]], [rest.mean(), rest.std()])
    assert family.initial_raw(family.baseline(y, None, offset), units, rng) == pytest.approx(0, abs=1e-6)
    uncentred = family.units(y, offset, standardize=True, center=False)
    np.testing.assert_allclose([uncentred.shift[0], uncentred.scale[0]], [0, np.sqrt(np.mean(rest**2))])


def test_merging_equal_rows_keeps_the_baseline():
    family, y = bind(*EXAMPLES["nbinom"])
    few, many = family.baseline(y, None, None), family.baseline(np.tile(y, (50, 1)), None, None)
    torch.testing.assert_close(many.parameters, few.parameters, rtol=1e-5, atol=0)
    assert many.loss == pytest.approx(few.loss)


@every_example
@pytest.mark.parametrize("size", [1, 30])
def test_pooled_members_have_the_average_mean(name, size):
    family, eta, _, _, raw = batch(name)
    eta[:, 0] = torch.nan
    eta, parameters = size * eta, family.parameters(raw)
    pooled = family.mean(family.pool(eta, parameters), family.pool_parameters(parameters))
    expected = family.mean(eta, parameters).mean(0, keepdim=True)
    torch.testing.assert_close(pooled, expected, rtol=1e-9, atol=1e-15, equal_nan=True)
