"""A bar is a random effect where lme4 reads one, and otherwise R's logical or."""

import re

import numpy as np
import pytest

from pycito import mmn
from pycito.errors import FormulaError
from tests.fitting import quick

RANDOM = [
    "a + (1 | site)",
    "a + (1 | site/plot)",
    "a + (1 | site:plot)",
    "a + (1 | plot %in% site)",
    "a + (b | site/plot)",
    "a + (1 + a | site)",
    "a + (0 + a | site)",
    "a + (a - 1 | site)",
    "a + (a || site)",
    "a + (1 + a || site/plot)",
    "a + (log(b) | site)",
    "a + (a * b | site)",
    "a + (a | factor(site))",
    "a + (1 | interaction(site, plot))",
    "a + ((a | site))",
    "a + (1 | site | plot)",
    "a * (1 | site)",
    "(a + (b | site))^2",
    "a + (1 | site) | hit",
    "a + 1 | site",
    "1 | site",
    "a || site",
    "a + ar1(b + 0 | site)",
    "a + diag(b | site)",
    "a + exp(b + 0 | site)",
]


@pytest.fixture
def plots(rows):
    return rows.assign(site=np.arange(len(rows)) % 6, plot=np.arange(len(rows)) % 4)


@pytest.mark.parametrize("dtype", [int, float, str, "category"])
def test_every_spelling_of_a_random_effect_is_refused(plots, dtype):
    plots = plots.astype({"site": dtype, "plot": dtype})
    for right in RANDOM:
        with pytest.raises(FormulaError, match="Random effects"):
            quick(f"y ~ {right}", plots)
        with pytest.raises(FormulaError, match="Random effects"):
            mmn(f"y ~ dnn(~ {right}, data=table)", {"table": plots})
    with pytest.raises(FormulaError, match="Random effects"):
        mmn("y ~ dnn(~ a, data=table) + (1 | site)", {"table": plots})


def test_the_advice_for_a_random_effect_works(plots):
    with pytest.raises(FormulaError) as refusal:
        quick("y ~ a + (1 | site/plot)", plots)
    advice = re.search(r"with (e\(.*\))\.", str(refusal.value))[1]
    model = quick(f"y ~ a + {advice}", plots, optimizer="adam")
    assert (len(model.embeddings("site")), len(model.embeddings("plot"))) == (6, 4)


def test_a_bar_without_brackets_is_a_logical_or(rows):
    """R's model.matrix gives the one column `hit | countTRUE`."""
    matrix = quick("y ~ hit | count", rows, hidden=None).model_matrix()
    assert list(matrix) == ["hit | countTRUE"]
    np.testing.assert_array_equal(matrix.iloc[:, 0], (rows["hit"] > 0) | (rows["count"] > 0))


@pytest.mark.parametrize("term", ["(a > 0 | b > 55)", "I(a > 0 | b > 55)", "ifelse(a > 0 | b > 55, 1, 0)"])
def test_a_bar_between_conditions_is_a_logical_or(rows, term):
    matrix = quick(f"y ~ w + {term}", rows, hidden=None).model_matrix()
    np.testing.assert_array_equal(matrix.iloc[:, 1], (rows["a"] > 0) | (rows["b"] > 55))


@pytest.mark.parametrize(("right", "cause"), [("a + w | b", "same in every row"), ("a | g", "labels")])
def test_an_or_that_says_nothing_is_refused(rows, right, cause):
    with pytest.raises(FormulaError, match=f"logical or, but .*{cause}"):
        quick(f"y ~ {right}", rows)
