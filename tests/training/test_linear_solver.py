"""The solver for linear terms, against closed forms and statsmodels."""

import numpy as np
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
import torch

from pycito import CitoError
from pycito.training.linear_solver import EmbeddingTerm, LinearSolver, LinearTerm, MeanLoss
from tests.fitting import members_of, quick
from tests.recordings import assert_close

NO_RAW = np.zeros(0, int)


@pytest.fixture
def squares(rows):
    """The weighted mean squared error of y."""
    family = quick("y ~ a", rows, loss="mse", epochs=0)._fit.family
    return MeanLoss(family, *(torch.tensor(rows[name].to_numpy(float))[None] for name in ("y", "w")))


def test_a_ridge_with_an_offset_and_weights_has_its_closed_form(rows, squares):
    x, offset = np.c_[rows["a"], rows["b"], np.ones(len(rows))], rows["a"].to_numpy() ** 2
    flat, ridge = np.zeros(5), np.array([0.5, 2, 0])
    term = LinearTerm(torch.tensor(x), np.array([[4, 1, 2]]), ridge)
    LinearSolver(squares, torch.tensor(offset)[None, :, None], [term], flat, NO_RAW, 1e-14).solve(100)
    weighted = 2 * x.T * (rows["w"] / rows["w"].sum()).to_numpy()
    expected = np.linalg.solve(weighted @ x + np.diag(ridge), weighted @ (rows["y"].to_numpy() - offset))
    assert_close(flat, [0, *expected[1:], 0, expected[0]], 1e-6)


def test_a_fixed_table_is_a_design_column(rows, squares):
    codes, table = np.arange(len(rows)) % 3, np.array([1.0, -2, 0.5])
    flat, offset = np.r_[table, 0], torch.zeros((), dtype=torch.float64)
    term = EmbeddingTerm(torch.tensor(codes), np.arange(3)[:, None], np.array([[3]]), False, offset)
    LinearSolver(squares, offset, [term], flat, NO_RAW, 1e-14).solve(100)
    assert_close(flat, [*table, *sm.WLS(rows["y"], table[codes], rows["w"]).fit().params], 1e-6)


def test_a_glm_with_embeddings_is_the_glm_with_their_factors(rows):
    model = quick(
        "y ~ a + e(site) + e(g) + offset(b)", rows, hidden=None, epochs=None, weights="w", loss="mse"
    )
    expected = smf.wls("I(y - b) ~ a + C(site) + g", rows, weights=rows["w"]).fit()
    assert_close(model.predict()["y"], expected.fittedvalues + rows["b"], 1e-4)
    assert_close(model.losses["train_l"].iloc[-1], expected.ssr / rows["w"].sum(), 1e-8)


@pytest.mark.parametrize(("hidden", "name"), [(None, "l_1"), ((4,), "l_3")])
def test_the_linear_term_is_the_slopes_and_the_intercept(rows, hidden, name):
    model = quick("y ~ a + b", rows, hidden=hidden, ensemble=1)
    net, flat = model._fit.net, members_of(model)[0].predicting_weights(False)
    named = net.named(flat)
    slopes = named.get("linear.weight", named["l_1.weight"])
    np.testing.assert_array_equal(flat[net.linear_term], np.c_[slopes, named[f"{name}.bias"]])


def test_a_glm_has_no_linear_path_beside_its_own_weights(rows):
    with pytest.raises(CitoError, match=r"'linear\.weight', which this model lacks"):
        quick("y ~ a", rows, hidden=None, start={"linear.weight": 1.0})
