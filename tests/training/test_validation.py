"""Validation on other data and within epochs, metrics, monitors, and short last batches."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

from pycito import CitoError, dnn
from tests.fitting import members_of, quick

PLAIN = {"optimizer": "adam", "batchsize": 20}


@pytest.mark.parametrize("settings", [PLAIN, PLAIN | {"ensemble": 2}, PLAIN | {"bootstrap": 2}])
def test_a_separate_table_equals_the_same_rows_by_position(rows, settings):
    settings = settings | {"weights": "w", "metrics": "rmse"}
    formula = "count ~ a + g + offset(log(w))"
    apart = quick(formula, rows[:80], validation=rows[80:], loss="poisson", **settings)
    within = quick(formula, rows, validation=range(80, 120), loss="poisson", **settings)
    pd.testing.assert_frame_equal(apart.losses, within.losses, rtol=1e-4)
    assert len(apart.predict()) == 80
    assert "40 more for validation" in repr(apart)
    intervals = [model.predict_interval(rows[:5], "prediction", 0.8) for model in (apart, within)]
    if "bootstrap" not in settings:
        pd.testing.assert_frame_equal(*intervals, rtol=1e-3)


def test_a_pair_validates_a_fit_to_arrays(rows):
    X, Y = rows[["a", "b"]].to_numpy(), rows["y"].to_numpy()
    model = dnn(X=X[:80], Y=Y[:80], validation=(X[80:], Y[80:]), epochs=5, verbose=False, **PLAIN)
    assert model.losses["valid_l"].min() == pytest.approx(model.score(X[80:], Y=Y[80:])["loss"], rel=1e-5)


def test_new_levels_among_the_validation_rows_get_the_average_effect(rows):
    other = rows[80:].assign(site=["new", "s10"] * 20, g=["u", "x"] * 20)
    model = quick("y ~ a + g + e(site, dim=2)", rows[:80], validation=other, **PLAIN)
    assert model.losses["valid_l"].min() == pytest.approx(
        model.score(other, unseen="average")["loss"], rel=1e-5
    )


def test_the_validation_set_stays_when_training_goes_on(rows):
    model = quick("y ~ a", rows[:40], validation=rows[80:], **PLAIN)
    for more, data in (
        (model.continue_training(3), rows[80:]),
        (model.continue_training(3, rows[40:80]), rows[80:]),
        (model.continue_training(3, rows[40:80], validation=rows[:20]), rows[:20]),
    ):
        more.use_model_epoch = "last"
        assert more.losses["valid_l"].iloc[-1] == pytest.approx(more.score(data)["loss"], rel=1e-5)


def test_the_validation_batch_size_sets_the_batches_whose_means_are_averaged(rows):
    model = quick("y ~ a", rows[:80], validation=rows[80:], validation_batchsize=30, epochs=1, **PLAIN)
    each = model.score(rows[80:], per_row=True)
    assert model.losses["valid_l"][0] == pytest.approx((each[:30].mean() + each[30:].mean()) / 2, rel=1e-5)


def test_checks_within_epochs_can_hold_the_best_weights(rows):
    settings = {
        "validation": rows[80:],
        "optimizer": "adam",
        "batchsize": 4,
        "validation_batchsize": 40,
        "lr": 0.1,
    }
    model, plain = (
        quick("y ~ a + b", rows[:80], validation_every=n, ensemble=3, **settings) for n in (2, None)
    )
    assert model.step_losses["step"].tolist() == list(range(2, 101, 2)) * 3
    assert model.losses.equals(plain.losses)
    best = model.step_losses.groupby("member")["valid_l"].min()
    assert best.sum() < model.losses.groupby("member")["valid_l"].min().sum()
    np.testing.assert_allclose([each.score(rows[80:])["loss"] for each in model.models], best, rtol=1e-5)


@pytest.mark.parametrize("validated", [True, False])
def test_metrics_are_those_of_each_members_predictions(rows, validated):
    model = quick(
        "hit ~ a + b",
        rows,
        loss="binomial",
        bootstrap=3,
        metrics=["accuracy", "auc"],
        **({"batchsize": 7} if validated else PLAIN),
    )
    for record, member in zip(model.losses.query("epoch == 5").itertuples(), members_of(model), strict=True):
        own = rows.iloc[member.split.valid if validated else member.split.train]
        member.with_linear_path[False] = member.weights  # the network as it trained, without the linear path
        alone = model.models[record.member]
        alone.use_model_epoch = "last"
        chance = alone.predict(own, type="response").iloc[:, 0]
        assert record.auc == pytest.approx(metrics.roc_auc_score(own["hit"], chance))
        assert record.accuracy == pytest.approx(metrics.accuracy_score(own["hit"], chance > 0.5))
    assert [axis.title.text for axis in model.analyze_training().select_yaxes()][1:] == ["accuracy", "auc"]


def test_a_monitored_metric_chooses_the_best_epoch_and_stops_early(rows):
    settings = {
        "metrics": "auc",
        "monitor": "auc",
        "early_stopping": 4,
        "epochs": 200,
        "validation": rows[80:],
    }
    model = quick("hit ~ a + b", rows[:80], loss="binomial", **PLAIN, **settings)
    auc = model.losses["auc"]
    assert len(auc) == auc.idxmax() + 5
    assert model.score(rows[80:])["auc"] == pytest.approx(auc.max())


def test_drop_last_leaves_out_the_short_batch(rows):
    settings = {"optimizer": "sgd", "batchsize": 50, "standardize": False, "shuffle": False}
    dropping, fewer = (
        quick("count ~ a", rows, drop_last=True, **settings),
        quick("count ~ a", rows[:100], **settings),
    )
    assert dropping.losses.equals(fewer.losses)
    assert members_of(quick("y ~ a", rows, drop_last=True, optimizer="adam", batchsize=50))[0].steps == 10
    assert members_of(quick("y ~ a", rows, drop_last=True, optimizer="adam", batchsize=500))[0].steps == 5


def test_each_rows_loss(rows):
    from scipy.stats import poisson

    model = quick("count ~ a", rows, loss="poisson")
    expected = -poisson.logpmf(rows["count"], model.predict(type="response")["count"])
    pd.testing.assert_series_equal(model.score(per_row=True), pd.Series(expected, rows.index, name="loss"))


def test_an_autoencoder_passes_everything_through_its_codes():
    rng = np.random.default_rng(0)
    truth = rng.normal(size=(300, 2))
    X = truth @ rng.normal(size=(2, 6)) + 0.3 * rng.normal(size=(300, 6))
    model = dnn(X=X, Y=X, hidden=(16, 2, 16), ensemble=1, seed=1, verbose=False)
    codes = model.predict(X, return_embeddings=True, layer=1)
    assert codes.shape == (300, 2)
    assert np.linalg.lstsq(np.c_[codes, np.ones(300)], truth)[1].max() / 300 < 0.3
    # Two codes cannot carry the noise of six columns.
    assert 0.04 < model.score()["loss"] < 0.1


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"validation_every": 5, "optimizer": "sgd"}, "validation_every needs validation rows"),
        ({"monitor": "valid_l", "optimizer": "sgd"}, "needs validation rows"),
        ({"monitor": "auc"}, "Fit with metrics='auc'"),
        ({"validation": pd.DataFrame({"y": [1.0]})}, "In validation: Column 'a'"),
    ],
)
def test_bad_settings_are_named(rows, settings, message):
    with pytest.raises(CitoError, match=message):
        quick("y ~ a", rows, **settings)
