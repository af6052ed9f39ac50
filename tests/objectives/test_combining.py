import numpy as np
import pytest
import statsmodels.api as sm
import torch
from scipy import optimize

from pycito import CitoWarning, dnn
from pycito.families import anneal, objective, objectives, quantile
from pycito.training.objectives.min_norm import min_norm_weights
from tests.families.examples import REAL, bind
from tests.fitting import members_of, quick
from tests.objectives.examples import MIXED, animals, parity, wages

WAYS = ["weights", "min_norm"]


def general_solver(gram):
    k, gram = len(gram), gram / gram.max()
    return optimize.minimize(
        lambda a: a @ gram @ a,
        np.full(k, 1 / k),
        jac=lambda a: 2 * gram @ a,
        bounds=[(0, 1)] * k,
        constraints=optimize.LinearConstraint(np.ones(k), 1, 1),
        method="SLSQP",
        options={"ftol": 1e-15},
    ).x


def fair(**options):
    return {"wage": "mse", "fair": objective(parity, on="wage", extra="group", **options)}


@pytest.mark.parametrize("k", [2, 3, 6])
def test_min_norm_agrees_with_a_general_solver(k):
    rng = np.random.default_rng(k)
    gradients = (rng.normal(size=(30, k, 10)) + rng.normal(size=(30, 1, 10))) * rng.lognormal(size=(30, k, 1))
    grams = gradients @ gradients.swapaxes(1, 2)
    found = min_norm_weights(grams)
    np.testing.assert_allclose(found, [general_solver(gram) for gram in grams], atol=2e-3)
    np.testing.assert_array_equal(found[3], min_norm_weights(grams[3:4])[0])
    assert (found == 0).any()


@pytest.mark.parametrize("k", [2, 3])
def test_min_norm_stays_on_the_simplex_for_degenerate_gradients(k):
    found = min_norm_weights(np.array([np.zeros((k, k)), np.ones((k, k)), np.full((k, k), np.nan)]))
    np.testing.assert_allclose(found, 1 / k)


@pytest.mark.parametrize("combine", WAYS)
def test_a_step_follows_torch(combine):
    data = animals(40).assign(mass=lambda d: d.mass / 2000)
    loss = objectives({"mass": "mse", "count": "poisson"}, combine, normalize=False)
    shared = {"loss": loss, "hidden": 5, "activation": "tanh", "optimizer": "sgd", "standardize": False}
    before, after = (quick("~ a + b", data, epochs=n, lr=0.1, batchsize=40, **shared) for n in (0, 1))
    start = [torch.tensor(value, requires_grad=True) for value in before.coef()["net_parameters"].values()]
    x, y = torch.tensor(data[["a", "b"]].to_numpy()), torch.tensor(data[["mass", "count"]].to_numpy())
    out = torch.tanh(x @ start[0].T + start[1]) @ start[2].T + start[3]
    losses = [(out[:, 0] - y[:, 0]).square().mean(), (out[:, 1].exp() - y[:, 1] * out[:, 1]).mean()]
    slopes = [torch.autograd.grad(loss, start, retain_graph=True) for loss in losses]
    gradients = np.array([np.concatenate([part.ravel() for part in slope]) for slope in slopes])
    weights = general_solver(gradients @ gradients.T) if combine == "min_norm" else np.full(2, 0.5)
    old, new = (
        np.concatenate([v.ravel() for v in m.coef()["net_parameters"].values()]) for m in (before, after)
    )
    np.testing.assert_allclose(new, old - 0.1 * weights @ gradients, atol=1e-5)
    recorded = after.losses[["mass_weight", "count_weight"]].to_numpy()[0]
    np.testing.assert_allclose(recorded / recorded.sum(), weights, atol=1e-4)


def test_without_hidden_layers_each_response_gets_its_glm():
    data = animals()
    model = dnn("mass + sex + count ~ a + b", data, hidden=None, loss=objectives(MIXED), verbose=False)
    x, predicted = sm.add_constant(data[["a", "b"]]), model.predict(type="response")
    for column, y, family in [
        ("mass", data.mass, sm.families.Gaussian()),
        ("sex_male", data.sex == "male", sm.families.Binomial()),
        ("count", data["count"], sm.families.Poisson()),
    ]:
        np.testing.assert_allclose(predicted[column], sm.GLM(y, x, family).fit().fittedvalues, rtol=1e-3)
    assert model.score()["mass_l"] == pytest.approx(-sm.OLS(data.mass, x).fit().llf / len(data))


def test_a_trade_off_reaches_the_closed_form():
    data = wages()
    model = dnn("~ .", data, hidden=None, loss=objectives(fair(weight=7), normalize=False), verbose=False)
    x, group = sm.add_constant(data[["a", "b"]]).to_numpy(), (data.group == "y").to_numpy(float)
    c = x.T @ (group - group.mean()) / len(x)
    exact = np.linalg.solve(x.T @ x / len(x) + 7 * np.outer(c, c), x.T @ data.wage / len(x))
    np.testing.assert_allclose(model.predict().wage, x @ exact, rtol=1e-4)


def absolute(pred, true):
    return (pred - true).abs()


@pytest.mark.parametrize("combine", WAYS)
@pytest.mark.parametrize("loss", ["mse", "gaussian", "gamma", quantile([0.2, 0.8]), absolute])
def test_units_of_a_response_do_not_matter(combine, loss):
    data, loss = animals(), objectives({"mass": loss, "sex": "binomial"}, combine)
    grams, tons = (
        quick("~ a + b", data.assign(mass=data.mass * unit), loss=loss, optimizer="sgd", lr=0.05)
        for unit in (1, 1e-6)
    )
    first, second = (model.predict(type="response").to_numpy() for model in (grams, tons))
    np.testing.assert_allclose(first[:, :-1], second[:, :-1] * 1e6, rtol=1e-3)
    np.testing.assert_allclose(first[:, -1], second[:, -1], atol=1e-3)
    np.testing.assert_allclose(grams.losses.train_l, tons.losses.train_l, atol=1e-3)
    assert grams.baseloss == pytest.approx(1)


def test_units_do_not_move_a_trade_off():
    data = wages()
    first, second = (
        quick("~ .", data.assign(wage=data.wage * unit), loss=objectives(fair()), ensemble=2).predict() / unit
        for unit in (1, 1e-4)
    )
    np.testing.assert_allclose(first, second, rtol=2e-3)


def test_the_recipe_leaves_a_trade_off_in_place():
    data, gaps = wages(), []
    for weight in (0, 10):
        model = dnn("~ .", data, loss=objectives(fair(weight=weight)), ensemble=1, seed=1, verbose=False)
        gaps.append(abs(model.predict().wage.groupby(data.group).mean().diff().iloc[1]))
        assert model.score()["r2"] > 0.4
    assert gaps[1] < gaps[0] / 4


def test_normalising_beats_the_plain_sum_on_the_worse_objective():
    """One hidden unit cannot serve both responses, and the plain sum gives it to the large one."""
    rng = np.random.default_rng(0)
    a, b, c = rng.normal(size=(3, 400))
    data = {"a": a, "b": b, "large": 1000 * (a + 0.1 * c), "small": (0.6 * a + 0.8 * b) / 1000}
    worse = {}
    for normalize in (False, True):
        loss = objectives({"large": "mse", "small": "mse"}, normalize=normalize)
        model = quick("~ .", data, loss=loss, hidden=1, optimizer="adam", epochs=60, validation=0.25)
        worse[normalize] = model.score()[["large_r2", "small_r2"]].min()
    # They correlate by 0.6: serving one explains 0.6 ** 2 of the other, and an even split 0.8 of both.
    assert worse[False] == pytest.approx(0.36, abs=0.07)
    assert worse[True] == pytest.approx(0.8, abs=0.04)


def test_annealing_moves_training_but_not_the_reported_loss():
    data, seen = wages(), set()

    def watched(pred, true, group, strength):
        seen.add(strength)
        return parity(pred, true, group, strength)

    ramp = anneal(0, 0.5, 1.25)
    fairness = objective(watched, on="wage", extra="group", weight=ramp, arguments={"strength": ramp})
    shared = {"optimizer": "sgd", "validation": 0.3, "validation_batchsize": 500}
    model = quick("~ .", data, loss=objectives({"wage": "mse", "fair": fairness}), **shared)
    assert model.losses.fair_weight.tolist() == [0, 0.5, 1, 1.25, 1.25]
    assert seen == {0.5, 1, 1.25}  # at weight 0 it is not called
    # valid_l is one fixed mix of the objectives in all epochs.
    assert sm.OLS(model.losses.valid_l, sm.add_constant(model.losses[["wage_l", "fair_l"]])).fit().ssr < 1e-12
    off = quick("~ .", data, loss=objectives(fair(weight=0)), epochs=1, lr=0.01 / 2.25, **shared)
    assert model.losses.wage_l[0] == pytest.approx(off.losses.wage_l[0], rel=1e-5)


@pytest.mark.parametrize("loss", [objectives(MIXED, "min_norm"), objectives(fair(weight=anneal(0, 0.2, 1)))])
def test_members_are_independent_and_continue_exactly(loss):
    data = wages() if "wage" in loss.each else animals()
    shared = {"loss": loss, "optimizer": "adam", "validation": 0.25, "dropout": 0.1}
    three, two = quick("~ .", data, bootstrap=3, **shared), quick("~ .", data, bootstrap=2, **shared)
    np.testing.assert_allclose(members_of(three)[1].weights, members_of(two)[1].weights, atol=1e-4)
    continued = quick("~ .", data, bootstrap=3, epochs=2, **shared).continue_training(3)
    assert continued.losses.equals(three.losses)
    assert continued.pareto_front.to_frame().equals(three.pareto_front.to_frame())


def test_an_objective_can_be_monitored():
    model = quick(
        "~ .", animals(), loss=objectives(MIXED), monitor="sex_l", metrics=["auc", "rmse"], epochs=20
    )
    assert [member.best_epoch for member in members_of(model)] == (
        model.losses.set_index("epoch").groupby("member").sex_l.idxmin().tolist()
    )
    assert list(model.losses)[-4:] == ["sex_auc", "mass_rmse", "sex_rmse", "count_rmse"]


def test_row_weights_reach_every_objective():
    def weighted(pred, true, weights):
        return (weights * (pred - true) ** 2).mean()

    data = animals().assign(w=np.tile([1, 3], 60))
    loss, repeated = objectives({"mass": weighted, "count": "poisson"}), data.loc[data.index.repeat(data.w)]
    first = dnn("~ a + b", data, hidden=None, loss=loss, weights="w", verbose=False)
    second = dnn("~ a + b", repeated, hidden=None, loss=loss, verbose=False)
    np.testing.assert_allclose(
        first.predict(data, type="link"), second.predict(data, type="link"), rtol=1e-3, atol=1e-3
    )
    assert first.score()["mass_l"] == pytest.approx(second.score()["mass_l"], rel=1e-4)


def test_an_unbounded_objective_is_named_and_keeps_its_first_guess():
    with pytest.warns(CitoWarning, match="falls without end"):
        family, y = bind(objectives({"y": lambda pred, true: -pred.exp(), "z": "mse"}), REAL)
    with pytest.warns(CitoWarning, match="falls without end"):
        assert family.baseline(y, None, None).intercept == pytest.approx(REAL.values.mean(0))


def test_huge_gradients_leak_no_overflow_warning():
    small = objective(lambda pred, true: pred**2, on="y")
    loss = objectives({"y": lambda pred, true: -(pred + 400).exp(), "z": "mse", "small": small})
    assert np.isfinite(bind(loss, REAL)[1]).all()  # the targets hold the factors that normalise
