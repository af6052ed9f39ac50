"""Samples, variances, distribution functions and scores."""

import numpy as np
import pytest
import torch
from scipy import stats
from sklearn import metrics

from pycito.errors import ArgumentError
from pycito.families import quantile
from tests.families.examples import BINARY, CLASSES, EXAMPLES, REAL, ROWS, TRIALS, bind, numeric, tensor

DRAWS = 10_000
SIMULATED = [name for name in EXAMPLES if not name.startswith(("quantile", "clogit-several"))]


def fitted(name, rows, members=1):
    """The baseline of an example, for copies of its first row."""
    family, y = bind(*EXAMPLES[name])
    baseline = family.baseline(y, None, None)
    eta = tensor(baseline.intercept).repeat(members, max(rows, ROWS), 1)
    parameters = {key: torch.cat([value] * members) for key, value in baseline.parameters.items()}
    parameters |= family.residual_parameters(eta[:, :ROWS], tensor(y)[None], None)
    return family, eta[:, :rows], tensor(y[0]).repeat(1, rows, 1), parameters


@pytest.mark.parametrize("name", SIMULATED)
def test_samples_follow_mean_variance_and_cdf(name):
    family, eta, y, parameters = fitted(name, DRAWS)
    rng = np.random.default_rng(7)
    draws = family.sample(eta, y, parameters, rng)
    assert draws.shape == (1, DRAWS, len(family.sample_names))
    residuals = family.observed(draws) - family.mean(eta, parameters).numpy()
    pearson = residuals / np.sqrt(family.variance(eta, y, parameters))
    np.testing.assert_allclose(pearson.mean(1), 0, atol=0.04)
    np.testing.assert_allclose(pearson.std(1), 1, atol=0.05)
    below, at = family.cdf(eta, tensor(draws), parameters)
    assert stats.kstest(rng.uniform(below, at).ravel(), "uniform").statistic < 0.02


@pytest.mark.parametrize("name", SIMULATED)
def test_missing_rows_and_diverged_members_give_nan(name):
    family, eta, y, parameters = fitted(name, 3, members=3)
    eta[1], eta[:, 0] = torch.nan, torch.nan
    for value in parameters.values():
        value[1] = torch.nan
    missing = eta.isnan().any(-1).numpy()
    draws = [family.sample(eta, given, parameters, np.random.default_rng(0)) for given in (y, None)]
    for values in (*draws, family.variance(eta, y, parameters), family.cdf(eta, y, parameters)[1]):
        np.testing.assert_array_equal(np.isnan(values).any(-1), missing)


@pytest.mark.parametrize(
    ("loss", "response", "reason"),
    [
        (quantile(0.5), REAL, "does not say how"),
        ("binomial", numeric([0.2, 0.5]), "numbers of trials"),
        ("binomial", numeric([[0.2, 1], [1, 1]]), "whole number of trials"),
        ("clogit", BINARY, "exactly one"),
    ],
)
def test_simulation_without_a_meaning_says_why(loss, response, reason):
    family, y = bind(loss, response)
    eta = torch.zeros(1, len(y), len(family.link_names)).double()
    with pytest.raises(ArgumentError, match=reason):
        family.sample(eta, tensor(y)[None], {}, np.random.default_rng(0))


def test_residual_sigma_is_weighted():
    family, y = bind("mse", numeric([1, 3]))
    found = family.residual_parameters(torch.zeros(1, 2, 1).double(), tensor(y)[None], np.array([[3], [1]]))
    assert found["sigma"].item() == pytest.approx(np.sqrt(12 / 4))


def test_predict_class():
    means = np.array([[0.2, 0.5, 0.3], [0.6, 0.3, 0.1], [np.nan] * 3])
    assert bind(None, CLASSES)[0].predict_class(means).tolist() == [1, 0, -1]
    assert bind("binomial", numeric([0, 1]))[0].predict_class(tensor(means[:, :1])).tolist() == [0, 1, -1]
    with pytest.raises(ArgumentError, match="type='response'"):
        bind("binomial", TRIALS)[0].predict_class(means[:, :1])


def test_scores_agree_with_scikit_learn():
    rng = np.random.default_rng(8)
    weights, chances = rng.random(ROWS), rng.dirichlet([1, 1, 1], ROWS)
    weighted = {"sample_weight": weights}

    family, y = bind("mse", REAL)
    mean = y + rng.normal(size=y.shape)
    assert family.metrics(mean, y, weights) == pytest.approx(
        {
            "rmse": np.sqrt(metrics.mean_squared_error(y, mean, **weighted)),
            "mae": metrics.mean_absolute_error(y, mean, **weighted),
            "r2": metrics.r2_score(y, mean, **weighted),
        }
    )

    family, y = bind(None, CLASSES)
    assert family.metrics(chances, y, weights) == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(y, chances.argmax(1), **weighted),
            "auc": metrics.roc_auc_score(y[:, 0], chances, multi_class="ovr", **weighted),
        }
    )

    family, y = bind("binomial", numeric(BINARY.values[:, 0]))
    tied = chances[:, :1].round(1)
    assert family.metrics(tied, y, weights) == pytest.approx(
        {
            "accuracy": metrics.accuracy_score(y, tied > 0.5, **weighted),
            "auc": metrics.roc_auc_score(y, tied, **weighted),
            "brier": metrics.brier_score_loss(y, tied, **weighted),
        }
    )


@pytest.mark.parametrize("name", EXAMPLES)
def test_the_baseline_has_finite_scores(name):
    family, eta, _, parameters = fitted(name, ROWS)
    mean = family.mean(eta[:, :1], parameters).expand(1, ROWS, -1)  # torch's last bit depends on the row
    scores = family.metrics(mean, family.encode(EXAMPLES[name][1]), None)
    assert scores
    assert np.isfinite(list(scores.values())).all()
    assert scores.get("auc", 0.5) == pytest.approx(0.5)
    assert scores.get("r2", 0) == pytest.approx(0, abs=0.1)
