"""Values against SciPy, statsmodels and mpmath, and parameters recovered from simulated data."""

import math

import mpmath
import numpy as np
import pytest
import statsmodels.api as api
import torch
from scipy import special, stats
from statsmodels.genmod import families as sm

from pycito.families import quantile
from tests.families.examples import (
    AMOUNTS,
    BINARY,
    COUNTS,
    EXAMPLES,
    POSITIVE,
    REAL,
    ROWS,
    TRIALS,
    bind,
    gradients,
    identity_units,
    links,
    numeric,
    parameters_of,
    tensor,
)

ETA = np.random.default_rng(4).normal(0, 1.5, (ROWS, 2))


def nll(loss, response, eta, as_cito=False, **given):
    family, y = bind(loss, response, as_cito)
    return family.nll(tensor(eta)[None], tensor(y)[None], parameters_of(family, y, **given))[0].numpy()


def with_zeros(counts, y):
    return np.log(0.2 * (y == 0) + 0.8 * counts.pmf(y))


MU, P = np.exp(ETA), special.expit(ETA)
DENSITIES = {
    "gaussian": ({"sigma": [0.5, 35]}, lambda y: stats.norm(ETA, [0.5, 35]).logpdf(y)),
    "gaussian-log": ({"sigma": 2}, lambda y: stats.norm(MU, 2).logpdf(y)),
    "nbinom": ({"theta": 2.5}, lambda y: stats.nbinom(2.5, 2.5 / (2.5 + MU)).logpmf(y)),
    "nbinom-fixed": ({}, lambda y: stats.nbinom(2.5, 2.5 / (2.5 + MU)).logpmf(y)),
    "zip": ({"zero_inflation": 0.2}, lambda y: with_zeros(stats.poisson(MU), y)),
    "zinb": ({"zero_inflation": 0.2, "theta": 3}, lambda y: with_zeros(stats.nbinom(3, 3 / (3 + MU)), y)),
    "gamma": ({"shape": 4}, lambda y: stats.gamma(4, scale=MU / 4).logpdf(y)),
    "inverse-gaussian": ({"dispersion": 0.5}, lambda y: sm.InverseGaussian().loglike_obs(y, MU, scale=0.5)),
    "beta": ({"precision": 7}, lambda y: stats.beta(7 * P, 7 * (1 - P)).logpdf(y)),
}


@pytest.mark.parametrize("as_cito", [False, True])
@pytest.mark.parametrize("name", DENSITIES)
def test_density(name, as_cito):
    given, log_density = DENSITIES[name]
    expected = -log_density(EXAMPLES[name][1].values)
    np.testing.assert_allclose(nll(*EXAMPLES[name], ETA, as_cito, **given), expected, rtol=1e-8)


def test_heteroscedastic_density():
    expected = -stats.norm(ETA, MU[::-1]).logpdf(REAL.values)
    np.testing.assert_allclose(nll("heteroscedastic", REAL, np.hstack([ETA, ETA[::-1]])), expected)


@pytest.mark.parametrize("link", [links.Probit, links.CLogLog, links.LogLog, links.Cauchy, links.Log])
def test_binomial_links(link):
    eta = -np.abs(ETA[:, :1]) / 2 - 0.01 if link is links.Log else ETA[:, :1] / 2
    successes, failures = np.hsplit(TRIALS.values, 2)
    expected = -stats.binom(successes + failures, link().inverse(eta)).logpmf(successes)
    np.testing.assert_allclose(nll(sm.Binomial(link()), TRIALS, eta), expected, rtol=1e-8)


@pytest.mark.parametrize("link", [links.Identity(), links.Sqrt(), links.InversePower(), links.Power(-2)])
def test_power_links(link):
    expected = -stats.poisson(link.inverse(MU)).logpmf(COUNTS.values)
    np.testing.assert_allclose(nll(sm.Poisson(link, check_link=False), COUNTS, MU), expected)


def test_an_output_outside_a_links_range_is_led_back():
    family, y = bind(sm.Poisson(links.Identity()), numeric([2, 5]))
    eta = tensor([[[-3], [0]]])
    assert (family.mean(eta, {}) > 0).all()
    assert (gradients(family, eta, tensor(y)[None], torch.ones_like(eta), torch.empty(1, 0))[0] < 0).all()


def test_sigma_below_zero_is_not_stuck():
    family, y = bind("gaussian", REAL, as_cito=True)
    eta, raw = tensor(ETA)[None], tensor([[-0.5, 35]])
    torch.testing.assert_close(family.parameters(raw)["sigma"], raw.abs())
    by_raw = gradients(family, eta, tensor(y)[None], torch.ones(1, ROWS, 1).double(), raw)[1]
    expected = ((1 - ((ETA - y) / raw.numpy()) ** 2) / raw.numpy()).sum(0) / 2
    np.testing.assert_allclose(by_raw[0], expected)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    ("count", "eta", "theta"), [(7, -15, 1), (0, 15, 1), (3, 300, 0.5), (2**23, 16, 20), (5, 1.5, 5e3)]
)
def test_nbinom_far_out(count, eta, theta, dtype):
    def exact(eta, raw):
        mean, size = mpmath.exp(eta), 1 / (mpmath.log1p(mpmath.exp(raw)) + mpmath.mpf("1e-4"))
        ways = mpmath.loggamma(count + size) - mpmath.loggamma(size) - mpmath.loggamma(count + 1)
        return (size + count) * mpmath.log(size + mean) - size * mpmath.log(size) - count * eta - ways

    family, y = bind("nbinom", numeric([count]), as_cito=True)
    raw = tensor(family.raw_from({"theta": theta}, np.zeros(1), identity_units(family, y)))[None].to(dtype)
    inputs = [raw.new_tensor([[[value]]]) for value in (eta, count, 1)]
    ours = [family.loss(*inputs, family.parameters(raw)), *gradients(family, *inputs, raw)]
    with mpmath.workdps(50):
        expected = [float(mpmath.diff(exact, (eta, raw.item()), order)) for order in [(0, 0), (1, 0), (0, 1)]]
    np.testing.assert_allclose([value.item() for value in ours], expected, rtol=1e-5)


def test_probit_tail():
    expected = -float(mpmath.log(mpmath.ncdf(-100)))
    np.testing.assert_allclose(nll(sm.Binomial(links.Probit()), numeric([1, 0]), [[-100], [100]]), expected)


@pytest.mark.parametrize("power", [1.02, 1.3, 1.5, 1.8, 1.98])
@pytest.mark.parametrize("dispersion", [0.002, 0.05, 0.3, 1, 30])
def test_tweedie_is_a_poisson_sum_of_gammas(power, dispersion):
    y, mean = AMOUNTS.values[:10], POSITIVE.values[:10] * 1.1
    number, shape = mean ** (2 - power) / (dispersion * (2 - power)), (2 - power) / (power - 1)
    n = np.arange(1, 50 + 2 * number.max(), dtype=int)[:, None, None]
    amounts = stats.gamma(n * shape, scale=mean / (number * shape)).logpdf(np.where(y > 0, y, 1))
    expected = np.where(y > 0, -special.logsumexp(stats.poisson(number).logpmf(n) + amounts, 0), number)
    ours = nll("tweedie", numeric(y), np.log(mean), dispersion=dispersion, power=power)
    np.testing.assert_allclose(ours, expected, rtol=1e-7, atol=2e-6)


def test_mvp_is_close_to_the_normal_integral():
    patterns, eta = np.array(list(np.ndindex(2, 2, 2))), np.array([0.3, -0.5, 0.1])
    loadings = np.array([[1.0, 0.2], [-0.7, 0.6], [0.4, 1.1]])
    chances = np.exp(-nll("mvp", numeric(patterns), np.tile(eta, (8, 1)), loadings=loadings))[:, 0]
    family, y = bind("mvp", BINARY)
    correlation = parameters_of(family, y, loadings=loadings)["correlation"][0].numpy()
    expected = [
        stats.multivariate_normal(cov=correlation * np.outer(signs, signs), seed=0).cdf(signs * eta)
        for signs in 2 * patterns - 1
    ]
    np.testing.assert_allclose(chances, expected, atol=0.01)
    assert chances.sum() == pytest.approx(1)
    np.testing.assert_allclose(chances @ patterns, family.mean(tensor(eta), {}), atol=0.015)


def test_mvp_recovers_correlations():
    rng = np.random.default_rng(5)
    loadings = rng.normal(0, 0.8, (6, 2))
    covariance = loadings @ loadings.T + np.eye(6)
    family, y = bind("mvp", numeric(rng.multivariate_normal(rng.normal(0, 0.5, 6), covariance, 20_000) > 0))
    sd = np.sqrt(np.diag(covariance))
    fitted = family.baseline(y, None, None).parameters["correlation"][0]
    np.testing.assert_allclose(fitted, covariance / np.outer(sd, sd), atol=0.05)


def test_mvp_takes_a_covariance():
    family, y = bind("mvp", BINARY)
    covariance = np.eye(3) + np.outer([1, -0.5, 2], [1, -0.5, 2])
    np.testing.assert_allclose(parameters_of(family, y, covariance=covariance)["covariance"][0], covariance)


@pytest.mark.parametrize(
    ("name", "truth"),
    [("zinb", {"theta": 3, "zero_inflation": 0.3}), ("tweedie", {"dispersion": 2, "power": 1.4})],
)
def test_parameters_are_recovered(name, truth):
    family, y = bind(name, numeric([0, 1]))
    eta, rng = torch.full((1, 6000, 1), 2.0).double(), np.random.default_rng(6)
    baseline = family.baseline(
        family.sample(eta, None, parameters_of(family, y, **truth), rng)[0], None, None
    )
    assert {key: value.item() for key, value in baseline.parameters.items()} == pytest.approx(truth, rel=0.1)


def test_baselines_agree_with_statsmodels():
    y, offset, ones = COUNTS.values[:, :1], ETA[:, :1] / 3, np.ones(ROWS)
    fit = api.NegativeBinomial(y, ones, offset=offset[:, 0]).fit(method="newton", disp=False)
    baseline = bind("nbinom", numeric(y))[0].baseline(y, None, offset)
    ours = [baseline.intercept[0], 1 / baseline.parameters["theta"].item(), -baseline.loss * ROWS]
    np.testing.assert_allclose(ours, [*fit.params, fit.llf], rtol=1e-4)

    probit = sm.Binomial(links.Probit())
    fit = api.GLM(TRIALS.values, ones, probit, offset=offset[:, 0]).fit()
    baseline = bind(probit, TRIALS)[0].baseline(TRIALS.values, None, offset)
    np.testing.assert_allclose(
        [*baseline.intercept, -baseline.loss * ROWS], [*fit.params, fit.llf], rtol=1e-5
    )


def test_the_baseline_of_mae_is_the_median():
    family, y = bind("mae", REAL)
    np.testing.assert_allclose(family.baseline(y, None, None).intercept, np.median(y, 0))


def test_quantiles_have_the_pinball_loss_and_do_not_cross():
    y = REAL.values[:, :1]
    expected = np.maximum([0.1, 0.7] * (y - ETA), [0.9, 0.3] * (ETA - y)).mean(1)
    np.testing.assert_allclose(nll(quantile([0.7, 0.1]), numeric(y), ETA)[:, 0], expected)
    family, _ = bind(quantile([0.1, 0.7]), REAL)
    assert family.response_names == ("y_q0.1", "z_q0.1", "y_q0.7", "z_q0.7")
    assert family.mean(tensor([[[5, 1, 2, math.pi]]]), {}).tolist() == [[[2, 1, 5, math.pi]]]
