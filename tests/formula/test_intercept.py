"""`0 +` and offsets beside a dot, against R and statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf

from pycito import dnn, load, mmn
from tests.fitting import quick

# colnames(model.matrix(...)) in R
COLUMNS_IN_R = {
    "0 + a + g + h": "a gu gv gw hq",
    "0 + a:g + h": "hp hq a:gu a:gv a:gw",
    "0 + g:h": "gu:hp gv:hp gw:hp gu:hq gv:hq gw:hq",
    "0 + yes + g": "yesFALSE yesTRUE gv gw",
    "0 + ranked + h": "rankedu rankedv rankedw hq",
    "a * g - 1": "a gu gv gw a:gv a:gw",
    "(a + g - 1)^2": "a gu gv gw a:gv a:gw",
    "-1 + g * h": "gu gv gw hq gv:hq gw:hq",
    "0 + h:a + g:a": "hp:a hq:a a:gv a:gw",
    "0 + g / a": "gu gv gw gu:a gv:a gw:a",
    "a + (0 + b)": "a b",
    "a + 0": "a",
    "0 + g + 1": "(Intercept) gv gw",
    "g - 0": "(Intercept) gv gw",
    "g - -1": "(Intercept) gv gw",
    "I(a - 1)": "(Intercept) I(a-1)",
}


def linear(formula, rows, **arguments):
    return dnn(formula, rows, hidden=None, seed=1, verbose=False, **arguments)


def test_columns_are_those_of_r(rows):
    rows["h"], rows["yes"] = np.where(rows["b"] > 50, "p", "q"), rows["hit"] > 0
    rows["ranked"] = pd.Categorical(rows["g"], ordered=True)
    for right, expected in COLUMNS_IN_R.items():
        model = linear(f"y ~ {right}", rows, epochs=0)
        names = ["(Intercept)"] * ("l_1.bias" in model.coef()["net_parameters"]) + list(model.model_matrix())
        assert [name.replace(" ", "") for name in names] == expected.split(), right


@pytest.mark.parametrize("right", ["0 + w", "g + a - 1"])
@pytest.mark.parametrize(
    ("response", "loss", "family"),
    [
        ("y", "mse", sm.families.Gaussian()),
        ("y", "gaussian", sm.families.Gaussian()),
        ("y", "gamma", sm.families.Gamma(sm.families.links.Log())),
        ("count", "poisson", sm.families.Poisson()),
        ("hit", "binomial", sm.families.Binomial()),
    ],
)
def test_fits_are_those_of_statsmodels(rows, right, response, loss, family):
    model = linear(f"{response} ~ {right} + offset(b / 100)", rows, loss=loss)
    expected = smf.glm(f"{response} ~ {right}", rows, family=family, offset=rows["b"] / 100).fit(maxiter=500)
    (weights,) = model.coef()["net_parameters"].values()
    np.testing.assert_allclose(weights[0], expected.params, rtol=1e-4, atol=1e-4)
    np.testing.assert_allclose(model.predict(rows, type="response")[response], expected.mu, rtol=1e-3)


def test_a_loaded_model_trains_on_without_an_intercept(rows, tmp_path):
    linear("y ~ 0 + g + b", rows[:60]).save(tmp_path / "model")
    further = load(tmp_path / "model").continue_training(100, rows)
    (weights,) = further.coef()["net_parameters"].values()
    np.testing.assert_allclose(weights[0], smf.ols("y ~ 0 + g + b", rows).fit().params, rtol=1e-5)


def test_the_indicator_of_a_gap_brings_no_intercept_back(rows):
    rows.loc[:9, "b"] = np.nan
    assert list(linear("y ~ 0 + b", rows, na_action="impute").model_matrix()) == ["b", "is.na(b)TRUE"]


def test_hidden_layers_keep_their_biases(rows):
    without, plain = (quick(formula, rows, optimizer="sgd") for formula in ("y ~ 0 + g + a", "y ~ g + a"))
    assert without.predict(type="link").equals(plain.predict(type="link"))


def test_a_linear_mmn_passes_through_the_origin(rows):
    formula = "y ~ dnn(~ 0 + b, data=table, hidden=NULL)"
    model = mmn(formula, {"table": rows}, fusion_hidden=None, epochs=2, seed=1, verbose=False)
    assert model.predict({"table": {"b": [0.0]}}, type="response")["y"][0] == 0


def test_a_dot_leaves_out_the_columns_of_offsets(rows):
    table = rows[["count", "a", "g", "w"]]
    model = linear("count ~ . + offset(log(w))", table, loss="poisson")
    expected = smf.glm("count ~ a + g", table, family=sm.families.Poisson(), exposure=table["w"]).fit()
    np.testing.assert_allclose(model.predict(type="response")["count"], expected.mu, rtol=1e-4)
    assert "w" in linear("count ~ . + w + offset(log(w))", table, loss="poisson").model_matrix()


def test_a_dot_leaves_out_the_offset_of_another_term(rows):
    formula = "count ~ dnn(X=table) + dnn(~ b + offset(log(w)), data=table)"
    model = mmn(formula, {"table": rows[["count", "a", "b", "w"]]}, loss="poisson", epochs=0, verbose=False)
    assert list(model.model_matrix()) == ["a", "b", "b"]
