"""patsy's and formulaic's spellings, against statsmodels."""

import numpy as np
import pytest
import statsmodels.formula.api as smf

from pycito import load
from pycito.errors import CitoError
from pycito.formula import Encoder
from tests.fitting import quick


def design(right, rows):
    encoder, columns = Encoder.fit(f"y ~ {right}", rows)
    return encoder.design(columns).x


@pytest.mark.parametrize(
    "term",
    [
        "C(g, Treatment('v'))",
        "C(g, Treatment(reference='w'))",
        "C(g, contrast=Treatment('v'))",
        "C(g, Treatment)",
        "C(g, Treatment())",
        "C(g, Treatment(1))",
        "C(g, Treatment(-1))",
        "C(g, Treatment('u'), levels=['w', 'v', 'u'])",
        "C(dose, Treatment(2))",
        "C(dose, Treatment(1))",
        "C(Q('g'), Treatment('v'))",
        "np.log(Q('body mass'))",
    ],
)
def test_patsy_spellings_give_the_design_of_statsmodels(rows, term):
    rows = rows.assign(dose=2 * (np.arange(len(rows)) % 3), **{"body mass": rows["b"]})
    np.testing.assert_allclose(design(term, rows), smf.ols(f"y ~ {term}", rows).exog[:, 1:])


@pytest.mark.parametrize(
    "contrast",
    ["contr.treatment('v')", "contrasts=contr.treatment(base='v')", "contr.treatment(3, base=2)", "base=2"],
)
def test_the_spellings_of_formulaic_and_r(rows, contrast):
    expected = np.column_stack([rows["g"] == "u", rows["g"] == "w"])
    np.testing.assert_array_equal(design(f"C(g, {contrast})", rows), expected)


def test_a_quoted_name_is_the_column_itself(rows):
    table = rows[["y", "a", "b", "w"]].rename(columns={"y": "my y", "b": "my b"})
    encoder, _ = Encoder.fit("Q('my y') ~ . - Q('my b') + Q('a')", table)
    assert encoder.column_names == ("a", "w")


@pytest.mark.parametrize("intercept", ["", "- 1"])
def test_effects_compare_with_the_chosen_level(rows, tmp_path, intercept):
    formula = "y ~ C(g, Treatment('v')) + a"
    quick(formula + intercept, rows, hidden=None, epochs=None).save(tmp_path / "model")
    effects = load(tmp_path / "model", data=rows).conditional_effects().to_frame().set_index("variable")
    expected = smf.ols(formula, rows).fit().params.iloc[1:]
    np.testing.assert_allclose(effects.loc[["g[u]", "g[w]", "a"], "estimate"], expected, rtol=1e-5)


@pytest.mark.parametrize(
    ("right", "position"),
    [("0 + C(g, Treatment('v'))", 1), ("a:relevel(g, 'w')", 2), ("g", 0), ("e(g)", 0), ("I(g == 'v')", 0)],
)
def test_the_reference_level_is_known_where_every_level_has_a_column(rows, right, position):
    encoder, _ = Encoder.fit(f"y ~ {right}", rows, intercept=False)
    assert encoder.reference_level("g") == position


@pytest.mark.parametrize(
    ("term", "message"),
    [
        ("C(g, Sum)", "contrast Sum is not offered"),
        ("C(g, contr.helmert())", "is not offered"),
        ("C(g, Treatment('x'))", "'x' is not one of the levels"),
        ("C(g, Treatment(3))", "not one of the levels"),
        ("Q('aa')", "Did you mean 'a'"),
    ],
)
def test_mistakes_name_their_cause(rows, term, message):
    with pytest.raises(CitoError, match=message):
        design(term, rows)
