"""Which responses and arguments `make_family` takes, and what it says about the others."""

import subprocess
import sys

import numpy as np
import pytest
from statsmodels.genmod import families as sm

from pycito.errors import ArgumentError, ArgumentTypeError, DataError
from pycito.families import quantile
from tests.families.examples import (
    BINARY,
    CLASSES,
    COUNTS,
    POSITIVE,
    REAL,
    bind,
    factor,
    links,
    numeric,
    parameters_of,
)

FLAGS = factor([1, 0, 1], [False, True])


@pytest.mark.parametrize(
    ("loss", "response", "name", "outputs", "classes"),
    [
        (None, REAL, "mse", ("y", "z"), None),
        (None, FLAGS, "cross-entropy", ("False", "True"), (False, True)),
        ("mse", FLAGS, "mse", ("y",), None),
        ("softmax", numeric([10, -1, 3]), "cross-entropy", ("-1", "3", "10"), (-1, 3, 10)),
        ("binomial", FLAGS, "binomial", ("y",), (False, True)),
        ("binomial", numeric([0, 0]), "binomial", ("y",), (0, 1)),
        ("binomial", numeric([[1, 2]], "wins", "fails"), "binomial", ("wins",), None),
        ("bernoulli", factor([0, 2], "abc"), "bernoulli", ("c",), ("a", "c")),
        ("heteroscedastic", numeric([1, 2]), "heteroscedastic", ("y", "y_log_sigma"), None),
        (sm.Poisson, COUNTS, "poisson", ("y", "z"), None),
        (sm.Tweedie(var_power=2), POSITIVE, "gamma", ("y", "z"), None),
    ],
)
def test_names_and_classes(loss, response, name, outputs, classes):
    family, _ = bind(loss, response)
    assert (family.name, family.link_names, family.classes) == (name, outputs, classes)


@pytest.mark.parametrize(
    ("loss", "response", "message"),
    [
        ("mse", CLASSES, "'y' holds classes such as 'a'.*cross-entropy"),
        ("mse", numeric([1, np.inf]), "'y' has the value inf"),
        ("poisson", numeric([[1, 2], [3, -4]]), "'z' has the value -4.*mse"),
        ("gamma", numeric([1, 0]), "value 0.*tweedie"),
        ("beta", numeric([0.5, 1]), "value 1.*binomial"),
        ("binomial", numeric([1, 2]), r"value 2.*cbind\(successes, failures\)"),
        ("cross-entropy", numeric([1, 2.5]), "value 2.5.*mse"),
        ("cross-entropy", factor([0, 0], "a"), "two or more classes"),
        ("cross-entropy", COUNTS, "add up to 1.*multinomial"),
        ("mvp", numeric([0, 1]), "several 0/1 responses"),
        ("mvp", numeric([[0, 0.5]]), "'z' has the value 0.5"),
        (sm.Gaussian(links.Log()), REAL, "positive means"),
    ],
)
def test_a_response_that_does_not_fit(loss, response, message):
    with pytest.raises(DataError, match=message):
        bind(loss, response)


@pytest.mark.parametrize(
    ("loss", "message"),
    [
        ("poison", "Did you mean 'poisson'"),
        (quantile, "needs its levels"),
        (sm.Binomial(links.LogC()), "link 'logc' is not offered.*probit"),
        (sm.Poisson(links.Power(3), check_link=False), "link 'power 3' is not offered"),
        (sm.Tweedie(var_power=2.5), "not 2.5"),
    ],
)
def test_a_loss_that_is_not_offered(loss, message):
    with pytest.raises(ArgumentError, match=message):
        bind(loss, COUNTS)


def test_other_bad_arguments():
    with pytest.raises(ArgumentTypeError, match="loss must be"):
        bind(3, REAL)
    with pytest.raises(ArgumentError, match="custom_parameters is for"):
        bind("mse", REAL, custom_parameters={"scale": 1})
    for levels in ([], [0.5, 0.5], [0.5, 1]):
        with pytest.raises(ArgumentError, match="level"):
            quantile(levels)


@pytest.mark.parametrize(
    ("loss", "given", "message"),
    [
        ("gaussian", {"sigam": 1}, "Did you mean 'sigma'"),
        ("gaussian", {"sigma": -1}, "cannot be"),
        ("gaussian", {"sigma": [1, 2]}, r"shape \(3,\)"),
        ("gaussian", {"sigma": np.nan}, "finite"),
        ("zip", {"zero_inflation": 1.5}, "cannot be"),
        ("mvp", {"covariance": np.eye(3) / 2}, "loadings"),
    ],
)
def test_bad_starting_parameters(loss, given, message):
    with pytest.raises((ArgumentError, ArgumentTypeError), match=message):
        parameters_of(*bind(loss, BINARY), **given)


def test_new_data_is_matched_by_label():
    family, _ = bind(None, CLASSES)
    np.testing.assert_array_equal(family.encode(factor([0, np.nan, 2], "cxa"))[:, 0], [2, np.nan, 0])
    with pytest.raises(DataError, match="class 'x'"):
        family.encode(factor([1], "cxa"))
    family, _ = bind("softmax", numeric([10, -1, 3]))
    np.testing.assert_array_equal(family.encode(numeric([10, np.nan]))[:, 0], [2, np.nan])
    assert family.encode(factor([0], [3])).item() == 1
    assert bind("binomial", numeric([0, 1]))[0].encode(factor([0], [True])).item() == 1
    with pytest.raises(DataError, match="2 column"):
        bind("mse", REAL)[0].encode(numeric([1]))


def test_class_codes():
    for loss, response in [("clogit", CLASSES), (None, CLASSES), ("binomial", FLAGS)]:
        family, y = bind(loss, response)
        np.testing.assert_array_equal(family.class_codes(y), response.values[:, 0])
    for loss, response in [("mse", REAL), ("bernoulli", BINARY), ("multinomial", COUNTS)]:
        family, y = bind(loss, response)
        assert family.class_codes(y) is None


def test_offsets_skip_log_sigma_and_the_first_class():
    assert bind("heteroscedastic", REAL)[0].offset_mask.tolist() == [1, 1, 0, 0]
    assert bind(None, CLASSES)[0].offset_mask.tolist() == [0, 1, 1]


def test_slow_libraries_load_on_first_use():
    code = "import sys, pycito.families; print({'statsmodels', 'scipy.stats'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"
