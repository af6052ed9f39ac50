"""What a network under the recipe does with a raw table, and what other models keep doing."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse

from pycito import CitoError, CitoWarning, dnn, load
from pycito.sklearn import DNNRegressor

AS_IN_R = [{"hidden": None}, {"optimizer": "sgd"}]


def table(n=600):
    rng = np.random.default_rng(0)
    town = rng.integers(60, size=n)
    d = pd.DataFrame({"a": rng.normal(size=n), "g": rng.choice(["north", "south"], n)})
    return d.assign(town=[f"town {k}" for k in town], y=rng.normal(d.a + 2 * (town % 2), 0.3))


DATA = table()


def fit(formula, data, **options):
    return dnn(formula, data, **{"epochs": 20, "seed": 1, "verbose": False} | options)


def test_rows_with_gaps_are_trained_on_and_predicted():
    data = DATA.assign(a=DATA.a.mask(DATA.index % 3 == 0))
    model = fit("y ~ a + g", data)
    assert "600 (gaps filled in 1 column" in repr(model)
    assert model.predict(data.assign(g=data.g.mask(data.index % 2 == 0))).notna().all(axis=None)
    for options in AS_IN_R:
        with pytest.warns(CitoWarning, match="Dropped 200 of 600"):
            fit("y ~ a + g", data, **options)


def test_new_levels_get_the_average_effect_with_one_warning():
    model, new = fit("y ~ .", DATA), DATA.head(3).assign(g=["east", "east", "north"], town="nowhere")
    with pytest.warns(
        CitoWarning, match="'g' has 'east' in 2 of 3 rows.*'town' has 'nowhere' in 3"
    ) as caught:
        found = model.predict_interval(new, "prediction")
    assert len(caught) == 1
    assert_allclose(found[["estimate"]], model.predict(new, unseen="average"), atol=1e-5)
    with pytest.raises(CitoError, match="'east'"):
        model.predict(new, unseen="error")


def test_a_misspelt_level_is_an_error_unless_training_had_such_twins():
    new = DATA.head(1).assign(g="North ")
    with pytest.raises(CitoError, match="only in case or spacing from 'north'"):
        fit("y ~ g", DATA).predict(new)
    with pytest.warns(CitoWarning, match="differ only in case"):
        model = fit("y ~ g", DATA.assign(g=DATA.g.mask(DATA.index < 9, "South")))
    with pytest.warns(CitoWarning, match="average effect"):
        model.predict(new)


@pytest.mark.parametrize("dtype", [str, "category"])
def test_many_levels_are_embedded_and_saved(dtype, tmp_path):
    data = DATA.astype({"town": dtype})
    model = fit("y ~ .", data[:450])
    assert model.embeddings("town").shape == (60, 6)
    assert model.score(data[450:])["loss"] < 0.25  # the noise is 0.09, and the towns add 1
    model.save(tmp_path / "model")
    assert_allclose(load(tmp_path / "model").predict(data), model.predict(data), atol=1e-5)


@pytest.mark.parametrize(
    ("formula", "options"),
    [("y ~ factor(town)", {}), ("y ~ town * a", {}), *(("y ~ town", o) for o in AS_IN_R)],
)
def test_dummies_stay_where_they_are_asked_for(formula, options):
    assert fit(formula, DATA, epochs=1, **options).model_matrix().shape[1] >= 59


@pytest.mark.parametrize(
    ("column", "cause"),
    [([f"r{k}x" for k in range(600)], "nearly every row"), ("same", "one value"), (np.nan, "or none")],
)
def test_a_dot_leaves_out_columns_that_say_nothing(column, cause):
    with pytest.warns(CitoWarning, match=f"{cause}.*'extra'"):
        model = fit("y ~ .", DATA.assign(extra=column))
    assert model.predict(DATA).equals(fit("y ~ .", DATA).predict(DATA))


def test_zero_and_one_are_binomial_under_the_recipe():
    data = DATA.assign(y=(DATA.a > 0).astype(int))
    assert fit("y ~ a", data).predict().equals(fit("y ~ a", data, loss="binomial").predict())
    named = fit("y ~ a", data, optimizer="sgd")
    assert named.predict().equals(fit("y ~ a", data, optimizer="sgd", loss="mse").predict())


def test_an_estimator_takes_a_sparse_matrix():
    dense = pd.get_dummies(DATA.town, dtype=float).to_numpy()
    found = [
        DNNRegressor(epochs=2, random_state=1).fit(x, DATA.y).predict(x)
        for x in (dense, sparse.csr_array(dense))
    ]
    assert_allclose(*found)


def test_an_estimator_fills_gaps_as_dnn_does():
    x = DATA[["a", "g"]].assign(a=DATA.a.mask(DATA.index < 50))
    found = DNNRegressor(epochs=20, random_state=1).fit(x, DATA.y).predict(x)
    assert_allclose(found, fit("y ~ a + g", x.assign(y=DATA.y)).predict()["y"], atol=1e-4)
