"""Functions that take `**keywords` refuse unknown ones, and the function forms know cito's arguments."""

import inspect
import pickle

import numpy as np
import pytest
import statsmodels.api as sm
from numpy.testing import assert_allclose

import pycito
from pycito import CitoError, dnn
from tests.fitting import quick


@pytest.fixture
def model(rows):
    return quick("y ~ a + g", rows)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        # No data is given, so the keyword is refused before anything else is looked at.
        (lambda m: dnn(epoch=3), r"^dnn\(\) has no argument 'epoch'. Did you mean 'epochs'"),
        (lambda m: dnn(fusion_hidden=3), "no argument 'fusion_hidden'"),
        (lambda m: pycito.cnn(architektur=[]), "Did you mean 'architecture'"),
        (lambda m: pycito.cnn(hidden=3), r"^cnn\(\) has no argument 'hidden'"),
        (lambda m: pycito.mmn(hidden=3), "Did you mean 'fusion_hidden'"),
        (lambda m: pycito.config_tuning(cv=3), "Did you mean 'CV'"),
        (lambda m: dnn("y ~ a", {"y": [1]}, lr={"tune": {"lowr": 1}}), "Did you mean 'lower'"),
        (lambda m: m.continue_training(batch_size=3), "Did you mean 'batchsize'"),
        (lambda m: m.plot("ALE", variables="a"), "Did you mean 'variable'"),
        (lambda m: pycito.plot(m, which_model=1), r"model.models\[k\]"),
        (lambda m: pycito.plot(m.ale()), r"not Curves. Call its own .plot\(\)"),
    ],
)
def test_the_message_names_the_fix(model, call, message):
    with pytest.raises(CitoError, match=message) as caught:
        call(model)
    assert isinstance(caught.value, TypeError)


def test_a_function_ignores_only_the_keywords_that_cito_gives_it(model):
    with pytest.raises(TypeError, match="'plot'"):
        pycito.predict(model, plot=False)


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
