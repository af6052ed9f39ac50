"""Rare levels and gaps: no result follows the names of levels, and a variable counts by all rows."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from tests.explain.examples import estimates, fit, linear, sample

DATA = sample(300)
DATA["sale"] = ["n", "o", "p", "q", *np.resize(list("aaaaz"), 296)]
DATA["y"] += DATA.a * (DATA.sale == "z")


@pytest.mark.parametrize("seed", range(3))
def test_renaming_levels_changes_no_curve_and_no_importance(seed):
    names = dict(zip("anopqz", np.random.default_rng(seed).permutation(list("anopqz")), strict=True))
    slopes = dict(zip("anopqz", [1, 30, -20, 50, -40, 2], strict=True))
    found = []
    for renamed in ({name: name for name in names}, names):
        own = [slopes[name] for name in sorted(renamed, key=renamed.get)]
        model = linear("y ~ a:sale + b", DATA.assign(sale=DATA.sale.map(renamed)), [1, *own])
        curves = model.ale(["sale", "a:sale", "sale:a"], K=4).to_frame()
        curves = curves.replace({new: old for old, new in renamed.items()}).astype({"x": str, "x2": str})
        importances = [estimates(model.importance(method)) for method in ("ale", "ce")]
        found.append(pd.concat([curves.sort_values(["variable", "x", "x2"])["estimate"], *importances]))
    assert_allclose(*found, 1e-4, 1e-4)


def test_the_ale_of_a_factor_agrees_with_its_effects_and_its_partial_dependence():
    model = fit("y ~ a + b + sale", DATA, epochs=10, ensemble=2)
    ale, pdp = (curve("sale").to_frame()["estimate"] for curve in (model.ale, model.pdp))
    assert_allclose(ale[1:] - ale[0], pdp[1:] - pdp[0], atol=1e-5)
    assert_allclose(ale[1:] - ale[0], estimates(model.conditional_effects(debias=False))[2:], atol=1e-5)


def test_the_pair_of_two_factors_is_their_interaction():
    data = pd.DataFrame([(f, g) for f in "uvw" for g in "AB"] * 10, columns=["f", "g"]).assign(
        y=np.arange(60)
    )
    model = linear("y ~ f * g", data, [1, 2, 3, 6, 0])
    cells = model.predict(data[:6], type="response").to_numpy().reshape(3, 2)
    expected = cells - cells.mean(0) - cells.mean(1, keepdims=True) + cells.mean()
    assert_allclose(model.ale("f:g").to_frame()["estimate"], expected.ravel(), atol=1e-5)


@pytest.mark.parametrize("pool", [list("ABABABABAB"), np.arange(10.0)])
@pytest.mark.parametrize("method", ["ale", "ce"])
def test_a_variable_with_gaps_counts_by_all_rows(pool, method):
    data = sample(2000).assign(pool=pd.Series(pool))
    own = 3 * pd.Series(pool).rank(pct=True).reindex(data.index).fillna(-1)
    model = fit("y ~ a + pool", data.assign(y=data.a + own), hidden=None, na_action="impute")
    assert_allclose(estimates(model.importance(method)), [data.a.var(), own.var()], 0.01)


@pytest.mark.parametrize("term", ["f", "e(f)"])
def test_levels_without_rows_are_left_out(term):
    model = fit(
        f"y ~ a + {term}", DATA.assign(f=pd.Categorical(DATA.f, list("tuxvwz"))), epochs=3, ensemble=2
    )
    expected = [
        (model.predict(DATA.assign(f=level)) - model.predict(DATA.assign(f="u"))).mean().item()
        for level in "vw"
    ]
    assert estimates(model.conditional_effects(debias=False))[1:].to_dict() == pytest.approx(
        dict(zip(["f[v]", "f[w]"], expected, strict=True)), abs=1e-5
    )
    assert model.ale("f").to_frame()["x"].tolist() == model.pdp("f").to_frame()["x"].tolist() == list("uvw")
