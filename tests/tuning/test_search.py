import numpy as np
import pytest
import statsmodels.formula.api as smf

from pycito import CitoError, config_optimizer, config_tuning, dnn, tune
from pycito.training import loop
from pycito.training.parallel import chunks
from pycito.tuning import race
from tests.fitting import members_of, quick
from tests.recordings import assert_close


def test_the_score_is_the_held_out_loss_of_a_model_that_never_saw_the_fold(rows):
    rows.loc[::9, "b"] = np.nan
    config = config_tuning(CV=3, steps=2, blocking="site", return_models=True)
    settings = {"hidden": None, "epochs": None, "na_action": "impute", "weights": "w"}
    model = quick("y ~ a + b", rows, **settings, bias=tune(), tuning=config)
    best = model.tuning.loc[model.tuning["test"].idxmin()]
    errors = []
    for fold in best["models"]:
        train = rows.iloc[members_of(fold)[0].split.train]
        filled = rows.assign(b=rows["b"].fillna(train["b"].median()), gap=rows["b"].isna())
        held = filled.drop(train.index)
        assert set(held["site"]).isdisjoint(train["site"])
        assert fold._fit.scaling.center[0] == pytest.approx(train["a"].mean())
        assert fold._fit.scaling.units.shift[0] == pytest.approx(train["y"].mean())
        expected = smf.wls("y ~ a + b + gap", filled.loc[train.index], weights=train["w"]).fit()
        assert_close(fold.losses["train_l"].iloc[-1], expected.ssr / train["w"].sum())
        errors.extend(held["w"] * (expected.predict(held) - held["y"]) ** 2)
    assert len(errors) == len(rows)
    assert best["bias"]
    assert_close(best["test"], sum(errors) / rows["w"].sum())


@pytest.mark.parametrize(
    "optimizer", ["auto", "adam", config_optimizer("sgd", momentum=0.5, lr=9.0)], ids=str
)
def test_the_winner_is_refitted_on_all_rows(rows, optimizer):
    config = config_tuning(CV=3, steps=4, bootstrap_final=3)
    model = quick("y ~ a + b", rows, optimizer=optimizer, lr=tune(1e-4, 0.05), lambda_=tune(), tuning=config)
    assert list(model.tuning.columns) == ["train", "test", "status", "lr", "lambda_"]
    assert len(model.tuning) == 4
    best = model.tuning.loc[model.tuning["test"].idxmin(), ["lr", "lambda_"]]
    optimizer = optimizer if isinstance(optimizer, str) else config_optimizer("sgd", momentum=0.5)
    assert model.predict().equals(
        quick("y ~ a + b", rows, optimizer=optimizer, bootstrap=3, **best).predict()
    )
    assert model.continue_training(1).tuning.equals(model.tuning)
    assert quick("y ~ a", rows).tuning is None


def test_everything_at_once_with_a_custom_loss(rows):
    def absolute(pred, true):
        return (pred - true).abs().mean()

    names = ("activation", "bias", "dropout", "lambda_", "alpha", "lr", "batchsize")
    settings = dict.fromkeys(names, tune()) | {"hidden": tune((2, 1), (9, 3)), "epochs": tune(2, 6)}
    model = quick("a ~ y + b + e(g)", rows, loss=absolute, **settings, tuning=config_tuning(CV=2, steps=4))
    best = model.tuning.loc[model.tuning["test"].idxmin()]
    assert np.isfinite(model.tuning[["train", "test"]]).all(axis=None)
    assert model.losses["epoch"].max() == best["epochs"]
    assert f"{best['hidden'][0]} {best['activation']}" in repr(model)


def test_a_diverged_candidate_scores_infinity_and_stops_nothing_else(rows):
    def tuned(values):
        config = config_tuning(steps=len(values))
        return quick(
            "y ~ a + b", rows, optimizer="sgd", lr=tune(values=values), tuning=config
        ).tuning.set_index("lr")

    table = tuned([0.05, 1e4])
    assert table.loc[1e4].tolist() == [np.inf, np.inf, "diverged"]
    assert table.loc[0.05, "test"] == pytest.approx(tuned([0.05]).loc[0.05, "test"], rel=1e-4)
    with pytest.raises(CitoError, match="All 2 candidates diverged"):
        tuned([1e4, 1e5])


def test_cancelling_spares_the_winner(rows):
    settings = {"optimizer": "adam", "epochs": 40, "lambda_": tune(values=[0, 1e-3, 1, 10])}
    full, raced = (
        quick("y ~ a + b", rows, **settings, tuning=config_tuning(steps=4, cancel=cancel)).tuning.set_index(
            "lambda_"
        )
        for cancel in (False, True)
    )
    assert set(full["status"]) == {"finished"}
    assert raced.loc[[0, 1, 10], "status"].tolist() == ["finished", "cancelled", "cancelled"]
    assert_close(raced.loc[0, "test"], full.loc[0, "test"])


def test_a_cancelled_candidate_that_ends_up_best_is_finished(rows, monkeypatch):
    monkeypatch.setattr(race, "MARGIN", -1e6)
    table = quick("y ~ a", rows, optimizer="adam", epochs=20, lr=tune(), tuning=config_tuning(steps=3)).tuning
    assert table.loc[table["test"].idxmin(), "status"] == "finished"


def test_folds_and_like_candidates_are_one_stack_and_threads_change_nothing(rows, monkeypatch):
    sizes, run = [], loop.ChunkRunner
    monkeypatch.setattr(
        loop, "ChunkRunner", lambda chunk, *rest: sizes.append(len(chunk.members)) or run(chunk, *rest)
    )
    settings = {"optimizer": "adam", "lr": tune(), "lambda_": tune()}
    serial = quick("y ~ a", rows, **settings, tuning=config_tuning(steps=4, cancel=False, parallel=1))
    assert sizes == [20, 1]
    monkeypatch.setattr(chunks, "_STEP_PER_THREAD", 1)
    threaded = quick("y ~ a", rows, **settings, tuning=config_tuning(steps=4, cancel=False, parallel=2))
    assert_close(threaded.tuning["test"], serial.tuning["test"])


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"validation": tune()}, "validation cannot be tuned"),
        ({"tuning": config_tuning()}, "nothing is to be tuned"),
        ({"lr": tune(), "tuning": 3}, "config_tuning"),
        ({"lr": tune(), "tuning": config_tuning(CV=4, blocking="g")}, "at least 4 blocks"),
        ({"lr": tune(values=[0.1, -1])}, "lr must be above 0"),
        ({"activation": tune(values=["rellu"])}, "Did you mean 'relu'"),
    ],
)
def test_refused(rows, arguments, message):
    with pytest.raises(CitoError, match=message):
        dnn("y ~ a", rows, **arguments)


def test_the_figure_has_a_panel_per_setting_and_marks_the_winner(rows):
    model = quick("y ~ a", rows, lr=tune(), hidden=tune((2, 1), (9, 2)), tuning=config_tuning(CV=2, steps=3))
    winners = [trace for trace in model.plot("tuning").data if trace.name == "best"]
    best = model.tuning.loc[model.tuning["test"].idxmin()]
    assert [trace.x[0] for trace in winners] == [f"{best['hidden'][0]} x {len(best['hidden'])}", best["lr"]]
    assert [trace.y[0] for trace in winners] == [best["test"]] * 2
    assert "hidden, lr: the best of 3" in repr(model)
    with pytest.raises(CitoError, match="not tuned"):
        quick("y ~ a", rows).plot("tuning")
