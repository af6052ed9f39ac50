"""A call that does not fit a method gets a CitoError, and the function forms know cito's arguments."""

import inspect
import pickle

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import pycito
from pycito import CitoError, dnn
from pycito.checks import checked_keywords
from tests.fitting import quick


@pytest.fixture
def model(rows):
    return quick("y ~ a + g", rows)


@pytest.mark.parametrize("kind", [pycito.CitoDNN, pycito.CitoCNN, pycito.CitoMMN])
def test_every_public_method_refuses_an_unknown_keyword(kind, model):
    names = [name for name, _ in inspect.getmembers(kind, inspect.isfunction) if not name.startswith("_")]
    assert {"predict", "ale", "save", "score"} <= set(names)
    for name in names:
        with pytest.raises(CitoError, match="nonsense"):
            getattr(kind(model._fit), name)(nonsense=1)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (
            lambda m: m.predict(new_data=None),
            r"^predict\(\) has no argument 'new_data'. Did you mean 'newdata'",
        ),
        (lambda m: m.ale().plot(variables="a"), "Did you mean 'variable'"),
        (lambda m: pycito.config_tuning(cv=3), "Did you mean 'CV'"),
        (lambda m: pycito.tune(lowr=1), "Did you mean 'lower'"),
        (lambda m: pycito.conv(kernels=3), "Did you mean 'n_kernels'"),
        (lambda m: pycito.create_architecture(default_neurons=3), "Did you mean 'default_n_neurons'"),
        (lambda m: m.save(), "needs the argument path"),
        (lambda m: m.coef(0, 1), "takes only member"),
        (lambda m: m.analyze_training(1), "takes no arguments"),
        (lambda m: m.coef(0, member=0), "twice"),
        (lambda m: pycito.plot(m, which_model=1), r"model.models\[k\]"),
        (lambda m: pycito.plot(m.ale()), r"not Curves. Call its own .plot\(\)"),
        (lambda m: pycito.predict(m, plot=False), "no argument 'plot'"),
    ],
)
def test_the_message_names_the_fix(model, call, message):
    with pytest.raises(CitoError, match=message) as caught:
        call(model)
    assert isinstance(caught.value, TypeError)


def test_the_functions_ignore_what_changes_no_result(model):
    assert pycito.predict(model, device="cpu", batchsize=10).equals(model.predict())
    assert pycito.ALE(model=model, plot=False, parallel=False).to_frame().equals(model.ale().to_frame())
    assert list(inspect.signature(pycito.ALE).parameters)[:2] == ["model", "variable"]
    assert pickle.loads(pickle.dumps(pycito.ALE)) is pycito.ALE


def test_the_method_predicts_the_response_and_the_function_the_link(rows):
    model = dnn("y ~ a", rows, loss="gamma", hidden=None, seed=1, verbose=False)
    glm = sm.GLM.from_formula("y ~ a", rows, family=sm.families.Gamma(sm.families.links.Log())).fit()
    for on_response in model.predict(), pycito.predict(model, rows, "response"):
        assert_allclose(on_response["y"], glm.fittedvalues, rtol=1e-4)
    for on_link in pycito.predict(model), pycito.predict(model, rows), model.predict(type="link"):
        assert_allclose(on_link["y"], np.log(glm.fittedvalues), rtol=1e-4)
    assert pycito.predict(model, type="response").equals(model.predict())
    assert inspect.signature(pycito.predict).parameters["type"].default == "link"


def test_a_function_may_take_any_number_of_arguments():
    total = checked_keywords(lambda *parts, start=0: sum(parts, start))
    assert (total(), total(1, 2, start=3)) == (0, 6)
    with pytest.raises(CitoError, match="Did you mean 'start'"):
        total(1, stat=3)
