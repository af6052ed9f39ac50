"""Fits against statsmodels and against the truth of simulated data."""

import tracemalloc

import numpy as np
import pandas as pd
import plotly.data
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
import torch
from scipy import stats
from sklearn.metrics import log_loss, r2_score

from pycito import CitoError, CitoWarning, dnn, quantile
from tests.fitting import quick
from tests.recordings import assert_close, assert_same_coef

families = sm.families


def glm(formula, data, **arguments):
    return dnn(formula, data, hidden=None, seed=1, verbose=False, **arguments)


def coefficients(model):
    """In the order of statsmodels' formulas: the intercept, the factor, the numbers."""
    net = model.coef()["net_parameters"]
    return np.r_[net["l_1.bias"], net["l_1.weight"][0]]


@pytest.mark.parametrize(
    ("response", "loss", "family"),
    [
        ("y", None, families.Gaussian()),
        ("y", "gaussian", families.Gaussian()),
        ("hit", "binomial", families.Binomial()),
        ("hit", *[families.Binomial(families.links.Probit())] * 2),
        ("count", "poisson", families.Poisson()),
        ("y", "gamma", families.Gamma(families.links.Log())),
    ],
)
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("offset", [False, True])
def test_no_hidden_layer_is_the_glm(rows, response, loss, family, weighted, offset):
    rows["twin"] = 1e4 * (rows["b"] + np.random.default_rng(1).normal(0, 0.05, len(rows)))
    formula = f"{response} ~ g + a + b + twin"
    extras = {"var_weights": rows["w"] if weighted else None, "offset": np.log(rows["w"]) if offset else None}
    expected = smf.glm(formula, rows, family=family, **extras).fit(tol=1e-12)
    model = glm(formula + " + offset(log(w))" * offset, rows, loss=loss, weights="w" if weighted else None)
    assert model.status.tolist() == ["converged"]
    assert_close((coefficients(model) - expected.params) / expected.bse, 0, 0.005)
    assert_close(model.predict(type="response").iloc[:, 0], expected.fittedvalues, 1e-3)


def test_negative_binomial_with_theta():
    rng = np.random.default_rng(2)
    table = pd.DataFrame({"x": rng.uniform(0, 100, 1500)})
    table["y"] = rng.negative_binomial(2, 2 / (2 + np.exp(0.02 * table["x"])))
    expected = smf.negativebinomial("y ~ x", table).fit(method="newton", disp=False)
    model = glm("y ~ x", table, loss="nbinom")
    estimates = np.r_[coefficients(model), 1 / model.coef()["loss_parameters"]["theta"]]
    assert_close((estimates - expected.params) / expected.bse, 0, 0.005)


def test_quantiles_of_a_linear_model(rows):
    model = glm("y ~ a + b", rows, loss=quantile([0.25, 0.75]))
    for column, level in zip(model.predict().T.to_numpy(), (0.25, 0.75), strict=True):
        assert_close(column, smf.quantreg("y ~ a + b", rows).fit(level).fittedvalues, 2e-3)


def test_a_lasso_without_hidden_layers_matches_its_solution(rows):
    table = rows[["y", "a", "b", "w"]].apply(stats.zscore, ddof=1)
    expected = smf.ols("y ~ a + b + w", table).fit_regularized(alpha=[0, 0.1, 0.1, 0.1], L1_wt=1)
    assert_close(coefficients(glm("y ~ a + b + w", table, lambda_=0.2, alpha=0)), expected.params, 0.01)


@pytest.mark.parametrize(
    ("loss", "draw", "truth"),
    [
        ("gaussian", lambda rng, f: 1000 * f + rng.normal(0, 300, f.shape), {"sigma": 300}),
        ("nbinom", lambda rng, f: rng.negative_binomial(3, 3 / (3 + np.exp(1.5 + f))), {"theta": 3}),
        (
            "zip",
            lambda rng, f: rng.poisson(np.exp(1.5 + f)) * (rng.random(f.shape) > 0.3),
            {"zero_inflation": 0.3},
        ),
    ],
)
def test_defaults_recover_loss_parameters(loss, draw, truth):
    rng = np.random.default_rng(3)
    x = rng.normal(size=(2000, 2))
    model = dnn(
        X=x, Y=draw(rng, np.sin(2 * x[:, 0]) + 0.3 * x[:, 1]), loss=loss, ensemble=2, seed=1, verbose=False
    )
    for name, value in truth.items():
        assert model.coef()["loss_parameters"][name].mean() == pytest.approx(value, rel=0.12)


def test_defaults_recover_the_correlations_of_a_multivariate_probit():
    rng = np.random.default_rng(4)
    truth = np.array([[1, 0.6, -0.4], [0.6, 1, -0.25], [-0.4, -0.25, 1]])
    x = rng.normal(size=(2000, 1))
    present = x * [1, -0.5, 0.5] + rng.multivariate_normal(np.zeros(3), truth, len(x)) > 0
    model = dnn(X=x, Y=present.astype(int), loss="mvp", ensemble=1, seed=1, verbose=False)
    np.testing.assert_allclose(model.coef()["loss_parameters"]["correlation"], truth, atol=0.1)


def test_groups_with_the_same_slope_cluster_in_the_embedding():
    rng = np.random.default_rng(5)
    group, x = rng.integers(24, size=1500), rng.normal(size=1500)
    table = pd.DataFrame(
        {"g": pd.Categorical(group), "x": x, "y": (group % 3 - 1) * x + rng.normal(0, 0.3, 1500)}
    )
    vectors = dnn("y ~ x + e(g, dim=2)", table, ensemble=1, seed=1, verbose=False).embeddings("g")
    distances = np.linalg.norm(vectors.to_numpy()[:, None] - vectors.to_numpy(), axis=-1) + np.diag(
        [np.inf] * 24
    )
    assert list(vectors.index) == list(range(24))
    assert (distances.argmin(1) % 3 == np.arange(24) % 3).all()


@pytest.mark.parametrize(
    ("table", "formula", "loss", "share"),
    [
        ("iris", "species ~ . - species_id", None, 0.3),
        ("gapminder", "lifeExp ~ year + pop + gdpPercap + continent", None, 0.3),
        ("gapminder", "gdpPercap ~ year + pop + lifeExp + e(country, dim=3)", "mse", 0.3),
        ("tips", "size ~ .", "poisson", 0.99),
        ("tips", "time ~ .", "binomial", 0.9),
    ],
)
def test_defaults_beat_the_baseline_on_held_out_raw_rows(table, formula, loss, share):
    shuffled = getattr(plotly.data, table)().sample(frac=1, random_state=0)
    held = len(shuffled) // 3
    score = dnn(formula, shuffled[held:], loss=loss, seed=1, verbose=False).score(shuffled[:held])
    assert score["loss"] < share * score["baseline"]


@pytest.mark.parametrize("absent", ["u", "v"])
@pytest.mark.parametrize("term", ["g + a", "g * a", "e(g, dim=2) + a"])
def test_a_level_without_rows_gets_the_average_effect(rows, term, absent):
    rows["g"] = rows["g"].astype("category")
    seen = rows[rows["g"] != absent]
    model = quick(f"y ~ {term}", seen, hidden=None, optimizer="adam")
    predicted = model.predict(pd.DataFrame({"g": list("uvw"), "a": 1.5}, list("uvw")))["y"]
    assert predicted[absent] == pytest.approx(predicted @ seen["g"].value_counts(normalize=True), rel=1e-5)
    new = pd.DataFrame({"g": ["z"], "a": 1.5})
    assert model.predict(new, unseen="average")["y"][0] == pytest.approx(predicted[absent], rel=1e-5)
    with pytest.raises(CitoError, match="'z'"):
        model.predict(new, unseen="error")


@pytest.mark.parametrize("term", ["site", "e(site)"])
def test_each_member_averages_the_levels_that_it_did_not_draw(rows, term):
    model = quick(
        f"y ~ {term}", rows, hidden=None, optimizer="sgd", bootstrap=4, bootstrap_blocking_variable="site"
    )
    for member, predicted in zip(model._fit.members, model.predict(reduce="none")[..., 0], strict=True):
        undrawn = np.setdiff1d(np.arange(len(rows)), member.split.train)
        assert len(undrawn)
        assert_close(predicted[undrawn], predicted[member.split.train].mean(), 1e-5)


def test_given_embeddings_stay_frozen_and_are_matched_by_name(rows):
    vectors = pd.DataFrame([[3.0, 4.0], [1.0, 2.0], [5.0, 6.0]], list("vuw"))
    model = quick("y ~ e(g, weights=vectors, train=FALSE)", rows, context={"vectors": vectors}, lambda_=0.1)
    np.testing.assert_array_equal(model.embeddings("g", member=1), vectors.sort_index())
    with pytest.raises(CitoError, match=r"no embedding of 'a'.*\['g'\]"):
        model.embeddings("a")


def test_an_embeddings_own_penalty_replaces_the_models(rows):
    settings = {"optimizer": "sgd", "epochs": 1, "batchsize": 120, "lr": 0.1}
    free, own, both = (
        quick(f"y ~ e(g, dim=2{own})", rows, **settings, lambda_=shared).embeddings("g").to_numpy()
        for own, shared in (("", 0), (", lambda=0.5", 0), (", lambda=0.5", 3))
    )
    start = quick("y ~ e(g, dim=2)", rows, **settings | {"epochs": 0}).embeddings("g").to_numpy()
    assert_close(own, free - 0.1 * 0.5 * start / np.linalg.norm(start), 1e-6)
    assert_close(both, own, 1e-6)


def test_many_levels_need_no_dummy_matrix():
    rng = np.random.default_rng(6)
    table = pd.DataFrame(
        {"g": pd.Categorical(rng.integers(20_000, size=50_000)), "y": rng.normal(size=50_000)}
    )
    tracemalloc.start()
    model = quick("y ~ e(g, dim=2)", table, epochs=1, ensemble=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert len(model.embeddings("g")) == table["g"].nunique()
    assert peak < 50e6


def test_whole_weights_equal_repeated_rows(rows):
    rows["times"] = np.arange(len(rows)) % 3
    settings = {"optimizer": "sgd", "batchsize": 1000, "standardize": False, "loss": "cross-entropy"}
    weighted = quick("label ~ a", rows, **settings, weights=rows["times"] * 1000)
    repeated = quick("label ~ a", rows.loc[rows.index.repeat(rows["times"])], **settings)
    assert_same_coef(weighted.coef(), repeated.coef())
    assert_close(weighted.losses, repeated.losses)
    assert weighted.baseloss == pytest.approx(repeated.baseloss)


def test_weights_follow_their_rows_through_resampling(rows):
    model = glm("y ~ a", rows, weights="w", bootstrap=3, validation=0.2)
    model.use_model_epoch = "last"
    for member, own in zip(model._fit.members, model.models, strict=True):
        drawn, held = rows.iloc[member.split.train], rows.iloc[member.split.valid]
        expected = smf.wls("y ~ a", drawn, weights=drawn["w"]).fit()
        assert_close(coefficients(own), expected.params)
        errors = (expected.predict(held) - held["y"]) ** 2
        assert_close(own.losses["valid_l"].iloc[-1], np.average(errors, weights=held["w"]))


def test_a_weight_matrix_weights_each_response(rows):
    weights = np.c_[rows["w"], 1 / rows["w"]]
    predicted = glm("cbind(y, b) ~ a", rows, weights=weights).predict()
    for name, own in zip("yb", weights.T, strict=True):
        assert_close(predicted[name], smf.wls(f"{name} ~ a", rows, weights=own).fit().fittedvalues)


@pytest.mark.parametrize("class_weights", [{1: 4}, [0.5, 2], "balanced"])
def test_class_weights(rows, class_weights):
    share = rows["hit"].mean()
    ratio = (1 - share) / share if class_weights == "balanced" else 4
    expected = smf.glm(
        "hit ~ a", rows, family=families.Binomial(), var_weights=np.where(rows["hit"], ratio, 1)
    )
    assert_close(
        coefficients(glm("hit ~ a", rows, loss="binomial", class_weights=class_weights)),
        expected.fit().params,
    )


def test_a_custom_loss_with_parameters_and_weights(rows):
    def normal(pred, true, weights, log_sigma):
        return -weights * torch.distributions.Normal(pred, log_sigma.exp()).log_prob(true)

    model = glm(
        "y ~ a + b", rows, loss=normal, weights="w", custom_parameters={"log_sigma": 0.0}, bootstrap=2
    )
    for member, own in zip(model._fit.members, model.models, strict=True):
        drawn = rows.iloc[member.split.train]
        expected = smf.wls("y ~ a + b", drawn, weights=drawn["w"]).fit()
        assert_close(coefficients(own), expected.params, 1e-3)
        assert_close(
            np.exp(2 * own.coef()["loss_parameters"]["log_sigma"]), expected.ssr / drawn["w"].sum(), 1e-3
        )


def test_imputed_values_come_from_the_training_rows(rows):
    rows.loc[::10, "a"] = np.nan
    rows.loc[61::2, "a"] += 1000
    model = quick("y ~ a", rows, na_action="impute", validation=range(60, 120))
    matrix = model.model_matrix()
    assert list(matrix.columns) == ["a", "is.na(a)TRUE"]
    assert_close(matrix.iloc[::10], [[rows["a"][:60].median(), 1]] * 12)
    assert model.predict(rows, outside="extend").notna().all(axis=None)


def test_score(rows):
    train, test = rows[:80], rows[80:]
    model = quick("y ~ a + b", train, bootstrap=3)
    score, predicted = model.score(test), model.predict(test)["y"]
    assert_close(score["loss"], ((predicted - test["y"]) ** 2).mean())
    assert_close(score["baseline"], ((train["y"].mean() - test["y"]) ** 2).mean())
    assert_close(score["r2"], r2_score(test["y"], predicted))
    model = quick("label ~ a + b", train, bootstrap=3)
    assert_close(model.score(test)["loss"], log_loss(test["label"], model.predict(test, type="response")))
    assert_close(model.score(test)["accuracy"], (model.predict(test, type="class") == test["label"]).mean())


def test_residuals(rows):
    expected = smf.glm("count ~ a + b", rows, family=families.Poisson()).fit()
    model = glm("count ~ a + b", rows, loss="poisson")
    assert_close(model.residuals()["count"], expected.resid_response)
    assert_close(model.residuals("pearson")["count"], expected.resid_pearson)
    levels, law = stats.norm.cdf(model.residuals("quantile")["count"]), stats.poisson(expected.fittedvalues)
    assert ((law.cdf(rows["count"] - 1) < levels + 1e-5) & (levels < law.cdf(rows["count"]) + 1e-5)).all()


@pytest.mark.parametrize(
    ("response", "loss"),
    [
        *(("y", loss) for loss in ("mse", "mae", "gaussian", "gamma", "heteroscedastic")),
        *(("count", loss) for loss in ("poisson", "nbinom", "zip", "zinb", "tweedie")),
        *(("label", loss) for loss in ("cross-entropy", "multinomial")),
        ("hit", "bernoulli"),
        ("I(w / 4)", "beta"),
        ("cbind(count, 2 + hit)", "binomial"),
        ("cbind(count, 2 + hit, hit)", "multinomial"),
        ("cbind(y, b)", "gaussian"),
        ("cbind(hit, a > 0)", "mvp"),
    ],
)
def test_every_likelihood_scores_simulates_and_has_residuals_in_a_bootstrap(rows, response, loss):
    model = quick(
        f"{response} ~ a + e(g) + offset(a / 50)", rows, loss=loss, bootstrap=2, weights="w", epochs=20
    )
    assert model.score()["loss"] < model.baseloss * (1.02 if model.baseloss > 0 else 0.98) + 0.02
    assert np.isfinite(model.residuals()).all(axis=None)
    assert np.isfinite(model.residuals("pearson")).all(axis=None)
    new = rows[:3].assign(a=[0, np.nan, 1])
    draws = model.simulate(4, new, seed=1)
    assert draws.equals(model.simulate(4, new, seed=1))
    assert draws.isna().all(axis=1).tolist() == draws.isna().any(axis=1).tolist() == [False, True, False]


def test_simulations_follow_the_fitted_distribution(rows):
    model = glm("y ~ a + b", rows, loss="gaussian")
    draws, sigma = model.simulate(4000, rows[:2], seed=0), model.coef()["loss_parameters"]["sigma"][0]
    for own, mean in zip(draws.to_numpy(), model.predict(rows[:2])["y"], strict=True):
        assert stats.kstest(own, stats.norm(mean, sigma).cdf).pvalue > 0.001
    model = glm("label ~ a", rows)
    shares = model.simulate(2000, rows[:1], seed=0).iloc[0].value_counts(normalize=True).sort_index()
    np.testing.assert_allclose(shares, model.predict(rows[:1], type="response").iloc[0], atol=0.04)


def test_sigma_describes_the_residuals_of_a_precise_fit(rows):
    rows["t"] = rows["a"] + np.random.default_rng(7).normal(0, 0.01, len(rows))
    model = dnn("t ~ a + b", rows, loss="gaussian", seed=1, verbose=False)
    assert model.coef()["loss_parameters"]["sigma"].mean() == pytest.approx(0.01, rel=0.25)


def test_a_glm_with_validation_rows_is_still_the_converged_fit(rows):
    expected = smf.glm("hit ~ a + b", rows[20:], family=families.Binomial()).fit()
    assert_close(
        coefficients(glm("hit ~ a + b", rows, loss="binomial", validation=range(20))), expected.params
    )


def test_perfect_separation_is_reported(rows):
    with pytest.warns(CitoWarning, match="separate the classes perfectly"):
        glm("I(a > 0) ~ a", rows, loss="binomial")


def test_the_dot_leaves_out_the_weights(rows):
    table = rows[["y", "a", "w"]]
    assert list(quick("y ~ .", table, weights="w").model_matrix()) == ["a"]
    assert list(quick("y ~ . + w", table, weights="w").model_matrix()) == ["a", "w"]
