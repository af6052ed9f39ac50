import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

from pycito import dnn
from pycito.explain.effects.bias import effect_bias
from pycito.explain.population import training_rows


def curved_table(rows, seed):
    """x2 has no effect, but is close to the square of x1, which has one."""
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["x1", "x2", "x3"])
    table["x2"] = table["x1"] ** 2 + 0.5 * table["x2"]
    table["y"] = table["x1"] + 0.5 * table["x1"] ** 2 + rng.normal(size=rows)
    return table.assign(count=rng.poisson(np.exp(0.5 * np.tanh(table["x1"] ** 2 - 1) + 1)))


@pytest.mark.parametrize(
    ("response", "family"), [("y", sm.families.Gaussian()), ("count", sm.families.Poisson())]
)
def test_the_correction_is_a_regression_on_what_the_others_do_not_predict(response, family):
    table = curved_table(3000, 0)
    model = dnn(
        f"{response} ~ x1 + x2 + x3", table, loss=family, hidden=None, bootstrap=2, seed=1, verbose=False
    )
    rows = training_rows(model._fit)
    on_link, on_response = (
        effect_bias(model._explainer, rows, model._fit.dataset, scale).corrections[0, :, 0]
        for scale in ("link", "response")
    )
    eta = model.predict(type="link", reduce="none")[0, :, 0]
    own_part = table["x2"] - table["x1"] ** 2
    refit = sm.GLM(
        table[response], own_part, family, offset=eta, freq_weights=rows.counts[0].astype(float)
    ).fit()
    assert on_link[1] == pytest.approx(refit.params.iloc[0], rel=0.1)
    assert on_link[2] == 0
    slope = np.average(family.link.inverse_deriv(eta), weights=rows.counts[0])
    assert on_response[1] == pytest.approx(on_link[1] * slope, rel=0.01)


@pytest.mark.parametrize("seed", range(3))
def test_a_variable_that_only_mirrors_a_curve_is_not_significant(seed):
    model = dnn("y ~ x1 + x2 + x3", curved_table(200, seed), bootstrap=20, seed=1, verbose=False)
    p_values = model.conditional_effects().to_frame().set_index("variable")["p_value"]
    assert p_values["x1"] < 0.001
    assert p_values["x2"] > 0.05


def test_two_classes_get_the_correction_of_a_binomial():
    table = curved_table(1000, 0)
    table["class"] = np.where(table["y"] > 1, "high", "low")
    corrections = []
    for loss in ("binomial", "cross-entropy"):
        model = dnn("class ~ x1 + x2", table, loss=loss, hidden=None, bootstrap=2, seed=1, verbose=False)
        bias = effect_bias(model._explainer, training_rows(model._fit), model._fit.dataset, "response")
        corrections.append(bias.corrections[:, 1, -1])
    assert corrections[1] == pytest.approx(corrections[0], rel=0.01)


def test_a_variable_that_an_embedded_factor_determines_is_named_and_its_rounding_is_no_bias():
    table = curved_table(200, 0).assign(site=np.arange(200) % 10)
    table["x2"] = np.sqrt(table["site"]).round(6)
    effects = dnn(
        "y ~ x1 + x2 + e(factor(site))", table, bootstrap=5, epochs=10, seed=1, verbose=False
    ).conditional_effects()
    assert effects.to_frame()["se"].max() < 1
    assert "determine x2." in repr(effects)


def cox(pred, true):
    """Breslow's partial likelihood of times that are all observed."""
    at_risk = true[:, :1] <= true[:, 0]
    return (pred[:, 0].expand_as(at_risk).masked_fill(~at_risk, -np.inf).logsumexp(1) - pred[:, 0]).mean()


def test_a_loss_that_ignores_a_shift_has_the_errors_of_its_classical_fit():
    table = curved_table(300, 0)
    table["time"] = np.random.default_rng(1).exponential(np.exp(-table["x1"] + 0.3 * table["x2"]))
    classical = sm.PHReg(table["time"], table[["x1", "x2", "x3"]].assign(square=table["x1"] ** 2)).fit()
    model = dnn("time ~ x1 + x2 + x3", table, loss=cox, bootstrap=8, seed=1, verbose=False)
    ratios = model.conditional_effects().to_frame()["se"].to_numpy() / classical.bse[:3]
    assert ((ratios > 0.25) & (ratios < 4)).all()
    assert model.pdp("x1").to_frame()["se"].median() < 0.3  # the members agree on the level


def test_the_correction_of_a_contrast_holds_the_other_levels_fixed():
    table = curved_table(4000, 1)
    table["f"] = pd.cut(table["x2"], [-np.inf, 0.3, 1.2, np.inf], labels=list("abc")).astype(str)
    model = dnn("y ~ x1 + f", table, hidden=None, bootstrap=2, seed=1, verbose=False)
    rows = training_rows(model._fit)
    steps = effect_bias(model._explainer, rows, model._fit.dataset, "link").corrections[0, 1:, 0]
    contrasts = model.coef(0)["net_parameters"]["l_1.weight"][0, 1:]
    assert contrasts[1] > 1  # f has no effect: this is the square of x1, which the model lacks
    np.testing.assert_allclose(contrasts + steps, 0, atol=0.25)
