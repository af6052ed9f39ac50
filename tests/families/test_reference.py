"""cito's recorded losses. Its defects are tested against other sources in test_likelihoods.py."""

import json
from pathlib import Path

import numpy as np
import pytest
import torch
from statsmodels.genmod import families as sm

from pycito.errors import DataError
from pycito.families.mvp import joint_nll
from tests.families.examples import bind, factor, gradients, identity_units, links, numeric, tensor

RECORDING = json.loads((Path(__file__).parents[1] / "reference" / "losses.json").read_text())
COLUMNS = {column["name"]: column for column in RECORDING["data"]}
CASES = {case["id"]: case for case in RECORDING["cases"]}
REFUSED_BY_CITO = [name for name, case in CASES.items() if case["expected"] == "error"]
AMBIGUOUS = ["binomial_three_levels", "binomial_strings", "binomial_three_columns"]
TARGETS = [
    name
    for name, case in CASES.items()
    if name not in [*REFUSED_BY_CITO, "gaussian_scale_outside_limits"] and "known_issue" not in case
]


def response_of(text):
    names = text.removeprefix("cbind(").removesuffix(")").split(", ")
    column = COLUMNS[names[0]]
    if column["type"] in ("double", "integer"):
        return numeric(np.transpose([COLUMNS[name]["values"] for name in names]), *names)
    levels = column.get("levels") or sorted(set(column["values"]))
    return factor([levels.index(value) for value in column["values"]], levels, text)


def bind_case(case):
    loss = sm.Poisson(links.Identity()) if case["link"] == "identity" else case["loss"]
    return bind(loss, response_of(case["response"]), as_cito=True)


def assert_recorded(ours, recorded):
    np.testing.assert_allclose(np.ravel(ours), np.ravel(recorded), rtol=2e-4, atol=2e-4)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("name", TARGETS)
def test_recorded_case(name, dtype):
    case, expected = CASES[name], CASES[name]["expected"]
    family, y = bind_case(case)
    eta, targets = tensor(case["network_output"])[None].to(dtype), tensor(y)[None].to(dtype)
    raw = tensor(case["loss_parameter"] or []).reshape(1, -1).to(dtype)
    share, parameters = eta.new_full((1, len(y), 1), 1 / len(y)), family.parameters(raw)
    assert len(family.link_names) == expected["n_outputs"]
    assert_recorded(family.mean(eta, parameters), expected["inverse_link"])
    if "noise" in case:
        return
    by_eta, by_raw = gradients(family, eta, targets, share, raw)
    assert_recorded(family.loss(eta, targets, share, parameters), expected["mean"])
    assert_recorded(by_eta, expected["gradient_output"])
    if case["loss"] != "mvp":  # whose gradient at loadings of 0 is Monte Carlo noise
        assert_recorded(family.nll(eta, targets, parameters), expected["elementwise"])
        assert_recorded(by_raw, expected["gradient_parameter"] or [])


@pytest.mark.parametrize("name", TARGETS)
def test_start_and_baseline(name):
    case, expected = CASES[name], CASES[name]["expected"]
    family, y = bind_case(case)
    baseline = family.baseline(y, None, None)
    raw = family.initial_raw(baseline, identity_units(family, y), np.random.default_rng(0))
    np.testing.assert_allclose(raw, np.ravel(expected["initial_loss_parameter"] or []), atol=2e-3)
    if family.n_parameters or case["loss"] == "mae" or name == "clogit_several_ones":
        # cito does not fit these.
        assert baseline.loss < expected["baseline_loss"] + 2e-4
    else:
        assert_recorded(baseline.loss, expected["baseline_loss"])


def test_mvp_with_the_recorded_noise():
    case = CASES["mvp_recorded_noise"]
    eta, loadings = (tensor(case[key]).requires_grad_() for key in ("network_output", "loss_parameter"))
    shifts = (tensor(case["noise"]) @ loadings.T).permute(1, 2, 0)
    loss = joint_nll(eta[None], tensor(bind_case(case)[1])[None], shifts[None]).mean()
    loss.backward()
    assert_recorded(loss.item(), case["expected"]["mean"])
    assert_recorded(eta.grad, case["expected"]["gradient_output"])
    assert_recorded(loadings.grad, case["expected"]["gradient_parameter"])


@pytest.mark.parametrize("name", [name for name in REFUSED_BY_CITO if name not in AMBIGUOUS])
def test_a_plain_response_that_cito_refuses_has_its_entropy_as_baseline(name):
    family, y = bind_case(CASES[name])
    observed = family.observed(y).mean(0)
    chances = observed[observed > 0] if len(observed) > 1 else np.append(observed, 1 - observed)
    assert family.baseline(y, None, None).loss == pytest.approx(-chances @ np.log(chances), abs=1e-5)


@pytest.mark.parametrize("name", AMBIGUOUS)
def test_an_ambiguous_binomial_is_refused(name):
    with pytest.raises(DataError, match=r"has 3.*Use loss="):
        bind_case(CASES[name])


@pytest.mark.parametrize("name", ["binomial_far", "bernoulli_far"])
def test_far_outputs_give_the_true_loss(name):
    family, y = bind_case(CASES[name])
    eta = tensor(CASES[name]["network_output"])[None].float()
    assert family.nll(eta, tensor(y)[None].float(), {}).mean().item() == pytest.approx(30, abs=1e-4)


def test_custom_loss_with_weights():
    case, response = RECORDING["observation_weights_with_custom_loss"], response_of("y")
    family, y = bind(lambda pred, true, weights: weights * (pred - true) ** 2, response, n_weights=1)
    y = np.column_stack([y, COLUMNS["w"]["values"]])
    terms = family.nll(tensor(case["network_output"])[None], tensor(y)[None], {})
    assert_recorded(terms.mean(), case["expected"]["mean"])
    assert family.baseline(y, None, None).intercept == pytest.approx(np.average(y[:, 0], weights=y[:, -1]))
