"""What a fitted model gives: predictions, coefficients, history and more training."""

import numpy as np
import pandas as pd
import polars as pl
import pytest

import pycito
from pycito import CitoError, CitoWarning, config_lr_scheduler, config_optimizer, dnn
from pycito.nets import predictor
from tests.fitting import members_of, quick
from tests.recordings import assert_close, assert_same_coef


def by_hand(coef, x):
    """A tanh network from its coefficients."""
    names = [name for name in coef if name.endswith("weight")]
    for name in names:
        x = x @ coef[name].T + coef.get(name.replace("weight", "bias"), 0)
        x = x if name == names[-1] else np.tanh(x)
    return x


@pytest.mark.parametrize("bias", [True, False, [False, True, True], [True, True, False]])
def test_coefficients_are_in_the_users_units(rows, bias):
    model = quick("cbind(y, count) ~ a * g + b", rows, optimizer="adam", activation="tanh", bias=bias)
    assert_close(model.predict(), by_hand(model.coef()["net_parameters"], model.model_matrix().to_numpy()))


def test_coefficient_names_count_maps_activations_and_dropouts(rows):
    model = quick(
        "y ~ a + e(g, dim=2)", rows, optimizer="sgd", dropout=[0.2, 0], activation=["relu", "prelu"]
    )
    shapes = {name: array.shape for name, array in model.coef()["net_parameters"].items()}
    assert shapes == {
        "e_1.weight": (3, 2),
        "l_1.weight": (8, 3),
        "l_1.bias": (8,),
        "l_4.weight": (6, 8),
        "l_4.bias": (6,),
        "l_5.weight": (1,),
        "l_6.weight": (1, 6),
        "l_6.bias": (1,),
    }


@pytest.mark.parametrize("settings", [{}, {"optimizer": "adam"}, {"bootstrap": 3}, {"hidden": None}], ids=str)
def test_start_with_no_epochs_gives_that_very_model(rows, settings):
    formula, settings = "y ~ a + b + g + e(site, dim=2)", settings | {"loss": "gaussian"}
    model = quick(formula, rows, **settings)
    twin = quick(formula, rows, **settings, start=model.coef(), epochs=0, seed=9)
    assert_close(twin.predict(reduce="none"), model.predict(reduce="none"), 1e-5)
    assert_same_coef(twin.coef(), model.coef(), 1e-4)
    assert twin.losses.empty


def test_start_may_set_some_entries_only(rows):
    plain, started = (
        quick("y ~ a", rows, optimizer="sgd", epochs=0, start=start).coef()["net_parameters"]
        for start in (None, {"l_5.bias": [7.0]})
    )
    assert_close(started.pop("l_5.bias"), [7])
    for name, values in started.items():
        assert_close(values, plain[name])


@pytest.mark.parametrize("settings", [{}, {"optimizer": "sgd"}], ids=str)
@pytest.mark.parametrize(("scale", "shift"), [(1e-12, 0), (1e12, 0), (1, 1e12)])
def test_units_do_not_matter(rows, settings, scale, shift):
    moved = rows.assign(b=rows["b"] * scale + shift, y=rows["y"] * scale + shift)
    usual, model = (quick("y ~ a + b + g", table, **settings) for table in (rows, moved))
    assert_close((model.predict() - shift) / scale, usual.predict(), 1e-3)
    assert_close(model.losses["train_l"] / scale**2, usual.losses["train_l"], 1e-2)
    assert model.baseloss / scale**2 == pytest.approx(rows["y"].var(ddof=0), rel=1e-4)


def test_predictions_keep_the_index_and_incomplete_rows(rows):
    model = quick("label ~ a + g", rows, bootstrap=4, na_action="drop")
    new = pd.DataFrame({"g": ["u", None, "w"], "a": [0.1, 0.2, 2.0]}, index=["r", "r", "q"])
    response, each = model.predict(new, type="response"), model.predict(new, type="response", reduce="none")
    assert list(response.index) == ["r", "r", "q"]
    assert (response.columns.name, list(response.columns)) == ("response", ["low", "mid", "top"])
    assert model.predict(new, type="link").columns.name == "link"
    assert_close(response.sum(axis=1, skipna=False), [1, np.nan, 1])
    assert_close(response, each.mean(0))
    assert_close(model.predict(new, type="response", reduce="median"), np.median(each, 0))
    classes = model.predict(new, type="class")
    assert list(classes.cat.categories) == ["low", "mid", "top"]
    assert classes.isna().tolist() == [False, True, False]
    assert classes["q"] == response.loc["q"].idxmax()
    assert model.predict(new, type="class", reduce="none").shape == (4, 3, 1)
    assert model.predict(new.iloc[:0], type="link").shape == (0, 3)


def test_chunks_change_no_prediction(rows, monkeypatch):
    model = quick("count ~ a + offset(log(w)) + e(site)", rows, loss="poisson", bootstrap=3)
    whole = model.predict(pd.concat([rows] * 5), type="response")
    monkeypatch.setattr(predictor, "RUN_CELLS", 900)
    monkeypatch.setattr(predictor, "CACHE_CELLS", 1)
    assert_close(model.predict(pd.concat([rows] * 5), type="response"), whole, 1e-6)


def test_overflow_in_a_prediction_is_not_silent(rows):
    model = quick("count ~ a", rows, loss="poisson", hidden=None)
    with pytest.warns(CitoWarning, match="1 rows overflowed"):
        model.predict({"a": [0, 1e9]}, outside="extend")


def test_return_embeddings_gives_the_last_hidden_layer(rows):
    model = quick("y ~ a + b", rows, optimizer="adam")
    coef = model.coef()["net_parameters"]
    hidden = model.predict(return_embeddings=True).to_numpy()
    assert_close(hidden @ coef["l_5.weight"].T + coef["l_5.bias"], model.predict())


def test_arrays_and_polars_give_the_same_model(rows):
    expected = quick("y ~ a + b", rows).predict().to_numpy()
    x = rows[["a", "b"]]
    for X, Y in ((x, rows["y"]), (x.to_numpy(), rows["y"].to_numpy()), (pl.from_pandas(x), rows[["y"]])):
        np.testing.assert_array_equal(quick(None, None, X=X, Y=Y).predict(X), expected)
    np.testing.assert_array_equal(quick("y ~ a + b", pl.from_pandas(rows)).predict(), expected)


def test_best_and_last_weights(rows):
    held = np.arange(0, 120, 4)
    model = quick("y ~ a + b", rows, optimizer="adam", lr=0.3, validation=held, epochs=30, batchsize=30)
    losses = model.losses["valid_l"]
    assert model.use_model_epoch == "best"
    assert losses.min() < losses.iloc[-1]
    assert model.score(rows.iloc[held])["loss"] == pytest.approx(losses.min(), rel=1e-4)
    model.use_model_epoch = "last"
    assert model.score(rows.iloc[held])["loss"] == pytest.approx(losses.iloc[-1], rel=1e-4)
    assert quick("y ~ a", rows, optimizer="adam").use_model_epoch == "last"


def test_each_member_is_a_model(rows):
    model = quick("y ~ a", rows, bootstrap=3)
    assert_close([member.predict() for member in model.models], model.predict(reduce="none"), 1e-6)
    assert_same_coef(model.models[2].coef(), model.coef(2), 0)


def test_members_that_give_up_are_left_out(rows):
    settings = {"optimizer": "sgd", "bootstrap": 6, "burnin": 2}
    second = quick("y ~ a + b", rows, **settings | {"burnin": None}).losses.query("epoch == 2")["train_l"]
    with pytest.warns(CitoWarning, match="of 6 members were still above the baseline"):
        model = quick("y ~ a + b", rows, **settings, baseloss=second.median())
    assert (model.status == "burnin").tolist() == (second > second.median()).tolist()
    assert len(model.predict(reduce="none")) == 3


@pytest.mark.parametrize(
    "settings",
    [
        {"optimizer": "adam", "dropout": 0.2, "bootstrap": 3, "bootstrap_blocking_variable": "site"},
        {"optimizer": "rprop", "validation": 0.2, "loss": "gaussian"},
        {"optimizer": "sgd", "lr_scheduler": config_lr_scheduler("one_cycle", total_steps=9)},
        {
            "optimizer": "rmsprop",
            "lr_scheduler": config_lr_scheduler("reduce_on_plateau", patience=0, threshold=0.3),
        },
        {"lr_scheduler": config_lr_scheduler("step", step_size=2), "weights": "w"},
    ],
    ids=str,
)
def test_a_and_then_b_epochs_equal_a_plus_b(rows, settings):
    formula = "y ~ a + g + e(site, dim=2)"
    first, whole = quick(formula, rows, **settings, epochs=3), quick(formula, rows, **settings, epochs=7)
    before = first.coef(), first.losses
    continued = first.continue_training(4)
    assert continued.losses.equals(whole.losses)
    assert_same_coef(continued.coef(), whole.coef(), 0)
    assert_same_coef(first.coef(), before[0], 0)
    assert first.losses.equals(before[1])


def test_the_same_table_gets_the_same_resamples_again(rows):
    model = quick("y ~ a", rows, bootstrap=3)
    for old, new in zip(members_of(model), members_of(model.continue_training(2, data=rows)), strict=True):
        np.testing.assert_array_equal(old.split.train, new.split.train)


def test_a_few_new_rows_do_not_overwrite_the_linear_path(rows):
    model = quick("y ~ a + b + g", rows, validation=0)
    barely_moved = model.continue_training(1, data=rows[:4], lr=1e-9)
    assert (barely_moved.predict(rows) - model.predict()).abs().max().item() < 0.05 * rows["y"].std()


def test_a_finished_cycle_starts_anew_over_the_added_epochs(rows):
    model = quick("y ~ a", rows, optimizer="sgd", lr_scheduler="cosine", epochs=4).continue_training(2)
    assert_close(model.losses["lr"], 0.005 * (1 + np.cos(np.pi * np.array([0, 1, 2, 3, 0, 2]) / 4)), 1e-12)


def test_changed_params(rows):
    model = quick("y ~ a", rows, optimizer=config_optimizer("adam", lr=0.02))
    changed = model.continue_training(2, changed_params={"lr": 0.5, "dropout": 0.1}, batchsize=7)
    assert changed.losses["lr"].tolist() == [0.02] * 5 + [0.5] * 2
    assert "batches of 7" in repr(changed)
    assert "dropout 0.1" in repr(changed)
    assert "rmsprop" in repr(changed.continue_training(1, optimizer="rmsprop", lr=0.001))


def test_new_data_is_learnt_with_the_stored_encoding(rows):
    model = quick(
        "y ~ a + g", rows[rows["g"] != "w"].astype({"g": pd.CategoricalDtype(list("uvw"))}), epochs=40
    )
    later = rows.assign(y=rows["y"] + 20)
    continued = model.continue_training(60, data=later)
    assert continued.predict().groupby(rows["g"]).mean()["y"].tolist() == pytest.approx(
        later.groupby("g")["y"].mean().tolist(), abs=2
    )
    assert continued.baseloss == pytest.approx(later["y"].var(ddof=0))
    arrays = quick(None, None, X=rows[["a"]].to_numpy(), Y=rows["y"].to_numpy())
    assert len(arrays.continue_training(1, X=np.zeros((30, 1)), Y=np.arange(30)).predict()) == 30


def test_a_member_that_stopped_early_goes_on(rows):
    model = quick("y ~ a", rows, optimizer="adam", lr=0.3, early_stopping=2, epochs=100)
    assert model.status[0] == "early_stopping"
    assert len(model.continue_training(2).losses) == len(model.losses) + 2


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"changed_params": {"hidden": 3}}, "no argument 'hidden'"),
        ({"learn": 3}, "no argument 'learn'"),
        ({"validation": 0.2}, "only with new rows"),
        ({"epochs": -1}, "epochs must be at least 0"),
        ({"data": {"a": [1.0], "y": [2.0]}}, "Pass weights for the new rows"),
    ],
)
def test_continuing_refuses(rows, arguments, message):
    with pytest.raises(CitoError, match=message):
        quick("y ~ a", rows, weights=rows["w"]).continue_training(**arguments)


def test_print_shows_what_was_used(rows):
    text = " ".join(repr(dnn("y ~ a + g", rows, optimizer="sgd", epochs=2, seed=3, verbose=False)).split())
    for fact in (
        "y ~ a + g",
        "3 inputs -> 50 selu -> 50 selu -> 1 output",
        "sgd, lr 0.01, 2 epochs, batches of 12",
    ):
        assert fact in text
    assert "automatic recipe" in repr(quick("y ~ a", rows))


@pytest.mark.parametrize("members", [1, 5, 100])
def test_the_training_figure_stays_small(rows, members):
    model = quick("y ~ a", rows, ensemble=members)
    figure = pycito.analyze_training(model)
    named = {trace.name: trace for trace in figure.data if trace.showlegend is not False}
    assert list(named) == ["training", "validation", "baseline"]
    assert_close(named["validation"].y, model.losses.groupby("epoch")["valid_l"].median())
    assert_close(named["baseline"].y, model.baseloss)
    assert "baseline" in figure.layout.annotations[0].text
    assert len(figure.data) <= 13


def test_verbose_shows_a_bar_and_otherwise_nothing_is_printed(rows, capsys):
    quick("y ~ a", rows, plot=True)
    assert capsys.readouterr() == ("", "")
    model = quick("y ~ a", rows, verbose=True, early_stopping=1, epochs=30)
    assert "100%" in capsys.readouterr().err
    assert min(len(member.history) for member in members_of(model)) < 30
