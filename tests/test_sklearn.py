"""The estimators under scikit-learn's own checks, and in its pipelines and searches."""

import inspect
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

from pycito import CitoError, dnn, quantile
from pycito.sklearn import DNNClassifier, DNNRegressor

QUICK = {"hidden": 8, "epochs": 10, "ensemble": 1, "random_state": 1}
REPEATED_ROWS = {
    f"check_sample_weight_equivalence_on_{kind}_data": "batches are random" for kind in ("dense", "sparse")
}


@pytest.mark.parametrize("kind", [DNNRegressor, DNNClassifier])
@pytest.mark.filterwarnings("ignore:Values lie far outside")
def test_scikit_learns_checks(kind):
    results = check_estimator(kind(**QUICK), expected_failed_checks=REPEATED_ROWS, on_skip=None)
    assert sum(result["status"] == "passed" for result in results) > 50
    check_dataframe_column_names_consistency(kind.__name__, kind(**QUICK))


def test_the_defaults_are_those_of_dnn():
    theirs = {name: each.default for name, each in inspect.signature(dnn).parameters.items()}
    differing = {
        name for name, value in DNNClassifier().get_params().items() if theirs.get(name, ...) != value
    }
    assert differing - {"plot"} == {"random_state", "class_weight", "unseen", "outside", "verbose"}


def test_weighted_linear_models_are_scikit_learns(rows):
    X, weights = rows[["a", "b"]], rows["w"]
    ours = DNNRegressor(hidden=None).fit(X, rows[["y", "count"]], weights)
    theirs = LinearRegression().fit(X, rows[["y", "count"]], weights)
    assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-3)
    assert list(ours.model_.predict()) == ["y", "count"]
    theirs = LogisticRegression(C=1e9, tol=1e-9, max_iter=1000).fit(X, rows["hit"], weights)
    for loss in (None, "binomial"):
        ours = DNNClassifier(hidden=None, loss=loss).fit(X, rows["hit"], weights)
        assert_allclose(ours.predict_proba(X), theirs.predict_proba(X), atol=1e-4)


def test_text_and_categories_give_the_model_of_dnn(rows):
    rows = rows.astype({"site": "category"}).set_axis(rows.index[::-1])
    X = rows[["a", "g", "site"]]
    fitted = DNNClassifier(**QUICK).fit(X, rows["label"])
    direct = dnn("label ~ a + g + site", rows, hidden=8, epochs=10, ensemble=1, seed=1, verbose=False)
    assert_allclose(fitted.predict_proba(X), direct.predict(type="response"), atol=1e-6)
    assert_array_equal(fitted.predict(X), direct.predict(type="class"))
    assert (
        list(fitted.feature_names_in_) == fitted.model_.importance().to_frame()["variable"].unique().tolist()
    )
    for again in (pickle.loads(pickle.dumps(fitted)), clone(fitted).fit(X, rows["label"])):
        assert_array_equal(again.predict_proba(X), fitted.predict_proba(X))


def test_gaps_and_new_levels_are_refused_on_request(rows):
    X = rows[["a", "g"]]
    holed, new = X.assign(a=X["a"].mask(X.index == 3)), X.assign(g="new")
    fitted = DNNRegressor(na_action="raise", unseen="error", **QUICK).fit(X, rows["y"])
    for refused, cause in ((holed, "'a'.*missing"), (new, "new")):
        with pytest.raises(CitoError, match=cause):
            fitted.predict(refused)
    lenient = DNNRegressor(na_action="impute", unseen="average", **QUICK).fit(holed, rows["y"])
    assert np.isfinite(lenient.predict(pd.concat([holed, new]))).all()


def test_the_advice_on_new_levels_is_that_of_an_estimator(rows):
    fitted, new = (
        DNNRegressor(unseen="error", **QUICK).fit(rows[["g"]], rows["y"]),
        pd.DataFrame({"g": ["new"]}),
    )
    with pytest.raises(CitoError, match=r'call set_params\(unseen="average"\)'):
        fitted.predict(new)
    expected = fitted.model_.predict(new, unseen="average")
    assert_allclose(fitted.set_params(unseen="average").predict(new), expected.iloc[0], rtol=1e-5)


def test_a_search_over_a_pipeline_finds_the_rate_that_learns(rows):
    pipeline = make_pipeline(StandardScaler(), DNNRegressor(optimizer="adam", **QUICK))
    search = GridSearchCV(pipeline, {"dnnregressor__lr": [1e-6, 0.03]}, cv=2)
    search.fit(rows[["a", "b"]], rows["y"], dnnregressor__sample_weight=rows["w"])
    assert search.best_params_ == {"dnnregressor__lr": 0.03}
    assert search.best_score_ > 0.5


def test_predictions_are_on_the_response_scale(rows):
    counts = DNNRegressor(hidden=None, loss="poisson").fit(rows[["a"]], rows["count"]).predict(rows[["a"]])
    assert counts.mean() == pytest.approx(rows["count"].mean(), rel=1e-4)
    bounds = DNNRegressor(loss=quantile([0.1, 0.9]), **QUICK).fit(rows[["a"]], rows["y"])
    assert bounds.predict(rows[["a"]]).shape == (len(rows), 2)


def test_random_state(rows):
    def predicted(state):
        return (
            DNNRegressor(**QUICK | {"random_state": state}).fit(rows[["a"]], rows["y"]).predict(rows[["a"]])
        )

    assert_array_equal(predicted(np.random.RandomState(3)), predicted(np.random.RandomState(3)))
    assert not np.array_equal(predicted(None), predicted(None))


def test_scikit_learn_loads_on_use_and_its_absence_names_the_extra():
    code = "import sys, pycito; assert 'sklearn' not in sys.modules; sys.modules['sklearn'] = None\n"
    done = subprocess.run([sys.executable, "-c", code + "pycito.sklearn"], capture_output=True, text=True)
    assert "pip install 'pycito[sklearn]'" in done.stderr


def test_repeated_column_names_are_named():
    with pytest.raises(CitoError, match="named 'a'"):
        DNNRegressor().fit(pd.DataFrame(np.eye(3), columns=list("aab")), [1, 2, 3])
