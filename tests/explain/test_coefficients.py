"""Coefficients and classical errors of models without hidden layers, against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.special import expit, softmax

from pycito import CitoError, dnn

FAMILIES, LOG = sm.families, sm.families.links.Log()


def table(n=400):
    rng = np.random.default_rng(0)
    d = pd.DataFrame(
        {"a": rng.normal(50, 10, n), "arm": rng.choice(list("abc"), n), "site": np.arange(n) // 8}
    )
    eta = (d.a - 50) / 20 + 0.5 * (d.arm == "b") + rng.normal(0, 0.3, n)[d.site]
    chances = softmax(np.c_[0 * eta, eta, -eta], 1)
    return d.assign(
        y=rng.normal(eta),
        hit=rng.binomial(1, expit(eta)),
        wins=rng.binomial(5, expit(eta)),
        count=rng.negative_binomial(2, 2 / (2 + np.exp(1 + eta))),
        zeros=rng.poisson(np.exp(1 + eta)) * rng.binomial(1, 0.7, n),
        cost=rng.gamma(3, np.exp(eta) / 3),
        label=np.array(list("uvw"))[rng.multinomial(1, chances).argmax(1)],
        copies=rng.integers(1, 4, n),
        time=rng.uniform(1, 3, n),
    )


DATA = table()
GLMS = [
    ("y", "mse", FAMILIES.Gaussian()),
    ("y", "gaussian", FAMILIES.Gaussian()),
    ("hit", "binomial", FAMILIES.Binomial()),
    ("count", "poisson", FAMILIES.Poisson()),
    ("cost", "gamma", FAMILIES.Gamma(LOG)),
]


def glm(response, loss, data=DATA, terms="a + arm", **options):
    return dnn(f"{response} ~ {terms}", data, loss=loss, hidden=None, seed=1, verbose=False, **options)


def agrees(model, estimates, errors, tolerance=2e-3):
    """statsmodels lists the factor before the number."""
    found = model.coefficients().to_frame().set_index("variable").loc[["(Intercept)", "armb", "armc", "a"]]
    assert_allclose((found["estimate"] - np.asarray(estimates)) / np.asarray(errors), 0, atol=0.01)
    assert_allclose(found["se"], errors, tolerance)
    return found


@pytest.mark.parametrize(("response", "loss", "family"), GLMS)
def test_a_glm_has_the_table_of_statsmodels(response, loss, family):
    expected = smf.glm(f"{response} ~ a + arm", DATA, family=family).fit(use_t=response in ("y", "cost"))
    found = agrees(glm(response, loss), expected.params, expected.bse)
    assert_allclose(found["p_value"], expected.pvalues, atol=2e-3)
    assert_allclose(found["upper"] - found["lower"], np.ptp(expected.conf_int().to_numpy(), 1), 2e-3)


@pytest.mark.parametrize(("response", "loss", "family"), GLMS[:4])
@pytest.mark.parametrize("options", [{}, {"bootstrap": 3}])
def test_blocks_make_the_errors_cluster_robust(response, loss, family, options):
    model = glm(response, loss, bootstrap_blocking_variable="site", **options)
    expected = smf.glm(f"{response} ~ a + arm", DATA, family=family)
    expected = expected.fit(cov_type="cluster", cov_kwds={"groups": DATA.site})
    agrees(model, expected.params, expected.bse)
    assert "Cluster-robust" in repr(model.coefficients())


def test_counts_of_trials_offsets_and_frequencies():
    trials = smf.glm("wins + I(5 - wins) ~ a + arm", DATA, family=FAMILIES.Binomial()).fit()
    agrees(glm("cbind(wins, 5 - wins)", "binomial"), trials.params, trials.bse)
    rates = smf.glm("count ~ a + arm", DATA, family=FAMILIES.Poisson(), exposure=DATA.time).fit()
    agrees(glm("count", "poisson", terms="a + arm + offset(log(time))"), rates.params, rates.bse)
    expanded = smf.logit("hit ~ a + arm", DATA.loc[DATA.index.repeat(DATA.copies)]).fit(disp=False)
    agrees(glm("hit", "binomial", weights="copies"), expanded.params, expanded.bse)
    weighted = smf.wls("y ~ a + arm", DATA, weights=DATA.time).fit()
    agrees(glm("y", "mse", weights="time"), weighted.params, weighted.bse)


def test_losses_with_parameters_have_the_observed_information():
    nbinom = smf.negativebinomial("count ~ a + arm", DATA).fit(disp=False, maxiter=500)
    agrees(glm("count", "nbinom"), nbinom.params[:4], nbinom.bse[:4])
    design = nbinom.model.exog
    inflated = sm.ZeroInflatedPoisson(DATA.zeros, design).fit(disp=False, maxiter=500)
    covariance = np.linalg.inv(-sm.tools.numdiff.approx_hess(inflated.params, inflated.model.loglike))
    agrees(glm("zeros", "zip"), inflated.params[1:], np.sqrt(covariance.diagonal()[1:]), 5e-3)


def test_classes_are_given_against_the_first():
    expected = smf.mnlogit("code ~ a + arm", DATA.assign(code=pd.factorize(DATA.label, sort=True)[0])).fit(
        disp=0
    )
    found = glm("label", "softmax").coefficients().to_frame().set_index(["response", "variable"])
    for k, label in enumerate("vw"):
        own = found.loc[label].loc[["(Intercept)", "armb", "armc", "a"]]
        assert_allclose(own["estimate"], expected.params[k], atol=2e-3)
        assert_allclose(own["se"], expected.bse[k], 2e-3)


def test_effects_and_mean_predictions_have_the_errors_of_the_delta_method():
    model, expected = glm("hit", "binomial"), smf.logit("hit ~ a + arm", DATA).fit(disp=False)
    slope = model.conditional_effects().to_frame().iloc[0]
    assert slope["se"] == pytest.approx(expected.get_margeff().margeff_se[-1], rel=2e-3)
    expected = smf.glm("hit ~ a + arm", DATA, family=FAMILIES.Binomial()).fit().get_prediction(DATA.head())
    found = model.predict_interval(DATA.head())
    assert_allclose(found[["lower", "upper"]], expected.conf_int(), 2e-3)


def test_what_the_rows_cannot_give_has_no_coefficient():
    data = DATA.assign(twice=2 * DATA.a, count=DATA["count"] * (DATA.arm != "c"))
    found = glm("count", "poisson", data, "a + twice + arm + time").coefficients().to_frame()
    assert found["variable"][found["estimate"].isna()].tolist() == ["a", "twice", "armc"]
    expected = smf.poisson("count ~ a + arm + time", data[data.arm != "c"]).fit(disp=False)
    assert found["se"].iloc[-1] == pytest.approx(expected.bse["time"], rel=2e-3)


def test_overdispersed_counts_get_a_note_and_a_network_has_no_coefficients():
    assert "times as much as the loss assumes" in " ".join(
        repr(glm("count", "poisson").coefficients()).split()
    )
    with pytest.raises(CitoError, match="hidden=None"):
        dnn("y ~ a", DATA, epochs=1, verbose=False).coefficients()
