"""Metrics against scikit-learn and small worked cases."""

import pickle

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics as sk

from pycito import CitoError, dnn
from pycito.training.metrics import check_metrics, metric, read_metrics

RNG = np.random.default_rng(0)
CODES, WEIGHTS = RNG.integers(4, size=(80, 1)), RNG.uniform(0.5, 2, (80, 1))
CHANCES = RNG.dirichlet(np.ones(4), 80)
CASES = {"mse": (CHANCES[:, :1], CODES), "binomial": (CHANCES[:, :1], CODES % 2), "softmax": (CHANCES, CODES)}


def family_of(loss, y):
    table = pd.DataFrame(y).add_prefix("y")
    response = f"cbind({', '.join(table)})" if y.shape[1] > 1 else "y0"
    table = table.assign(x=np.arange(len(y)))
    return dnn(f"{response} ~ x", data=table, loss=loss, optimizer="sgd", epochs=0, verbose=False)._fit.family


@pytest.mark.parametrize(
    ("loss", "name", "function", "kind"),
    [
        ("mse", "RMSE", sk.root_mean_squared_error, "response"),
        ("mse", "mae", sk.mean_absolute_error, "response"),
        ("mse", "R2", sk.r2_score, "response"),
        ("binomial", "auc", sk.roc_auc_score, "response"),
        ("binomial", "brier", sk.brier_score_loss, "response"),
        ("binomial", "accuracy", sk.accuracy_score, "class"),
        ("softmax", "accuracy", sk.accuracy_score, "class"),
        ("softmax", "brier", sk.brier_score_loss, "response"),
        ("softmax", "recall@2", sk.top_k_accuracy_score, "response"),
    ],
)
@pytest.mark.parametrize("weights", [None, WEIGHTS])
def test_against_scikit_learn(loss, name, function, kind, weights):
    mean, y = CASES[loss]
    family = family_of(loss, y)
    metrics = pickle.loads(pickle.dumps(read_metrics([name, metric(function, type=kind)])))
    check_metrics(metrics, family)
    ours, theirs = (score(mean, y, weights, family) for score in metrics)
    assert ours == pytest.approx(theirs)
    assert np.isnan([score(mean * np.nan, y, weights, family) for score in metrics]).all()


@pytest.mark.parametrize(
    ("mean", "y", "precision", "recall"),
    [
        ([[0.9], [0.5], [0.5], [0.1]], [[1], [1], [0], [1]], 1.5 / 2, 1.5 / 3),
        ([[0.9, 0.8, 0.1]] * 3, [[1, 0, 1], [0, 1, 0], [0, 0, 0]], 2 / 6, (0.5 + 1) / 2),
    ],
)
def test_top_two(mean, y, precision, recall):
    family = family_of("bernoulli", np.array(y))
    found = [score(mean, y, None, family) for score in read_metrics(["precision@2", "recall@2"])]
    assert found == pytest.approx([precision, recall])


def test_counts_agree_with_score():
    y = np.hstack([CODES, CODES[::-1]])
    family, mean = family_of("binomial", y), CHANCES[:, :1]
    expected = family.metrics(mean, y, WEIGHTS)
    assert {score.name: score(mean, y, WEIGHTS, family) for score in read_metrics(list(expected))} == expected


@pytest.mark.parametrize(
    ("loss", "value", "message"),
    [
        ("mse", "auc", "does not suit"),
        ("softmax", "rmse", "does not suit"),
        ("softmax", "recall@5", "the 4 outputs"),
        ("softmax", "recall@0", "not offered"),
        ("mse", "rmes", "Did you mean 'rmse'"),
        ("mse", ["r2", "R2"], "another metric"),
        ("mse", {"lr": sk.r2_score}, "always has"),
        ("mse", lambda pred: 0, "must take"),
    ],
)
def test_refusals(loss, value, message):
    with pytest.raises(CitoError, match=message):
        check_metrics(read_metrics(value), family_of(loss, CASES[loss][1]))


def test_directions():
    assert [score.direction() for score in read_metrics(["auc", "rmse"])] == [True, False]
    with pytest.raises(CitoError, match="higher_is_better"):
        metric(sk.r2_score).direction()
