"""All that dnn offers works with array inputs."""

import pickle
import random

import numpy as np
import pandas as pd
import pytest
import torch

import pycito
from pycito import CitoError, CitoWarning, config_tuning, conv, create_architecture, linear, max_pool, tune
from tests.fitting import members_of
from tests.recordings import assert_close
from tests.vision.examples import FORMULA, inputs, quick_cnn, quick_mmn, rows_of

NOISY = create_architecture(
    conv(3, normalization=True, dropout=0.2), max_pool(), linear(4, normalization=True, dropout=0.2)
)
both = pytest.mark.parametrize("fit", [quick_cnn, quick_mmn])


def new(fit, data):
    return data["images"] if fit is quick_cnn else data


def with_response(fit, data):
    return {"data": data["images"], "Y": data["y"]} if fit is quick_cnn else {"data": data}


def test_members_do_not_depend_on_their_neighbours_or_on_threads():
    data = inputs() | {"arch": NOISY}
    few, many = (
        quick_mmn(data, bootstrap=n, bootstrap_parallel=threads, data_augmentation="flip")
        for n, threads in ((2, 1), (4, 2))
    )
    assert_close(few.predict(reduce="none"), many.predict(reduce="none")[:2])
    assert few.predict(reduce="none").std(0).min() > 0


@pytest.mark.parametrize(
    "loss",
    [
        "mse",
        "mae",
        "gaussian",
        "heteroscedastic",
        "gamma",
        "tweedie",
        "beta",
        "poisson",
        "nbinom",
        "zip",
        "zinb",
        "binomial",
        "bernoulli",
        "cross-entropy",
        "multinomial",
        "clogit",
        "mvp",
        "quantile",
        "custom",
    ],
)
def test_the_recorded_validation_loss_is_that_of_the_predictions(loss):
    data = inputs()
    y, classes = data["y"], pd.get_dummies(data["label"]).to_numpy(float)
    responses = dict.fromkeys(["gamma", "tweedie"], np.exp(y)) | {"beta": 1 / (1 + np.exp(-y))}
    responses |= dict.fromkeys(["poisson", "nbinom", "zip", "zinb"], np.exp(y).round())
    responses |= dict.fromkeys(["binomial", "bernoulli"], 1.0 * (y > 0)) | {"cross-entropy": data["label"]}
    responses |= dict.fromkeys(["multinomial", "clogit", "mvp"], classes)
    data["y"] = responses.get(loss, y)
    objects = {"quantile": pycito.quantile([0.1, 0.9]), "custom": lambda pred, true: (pred - true).abs()}
    apart = rows_of(data, slice(10))
    pair = apart["images"], apart["y"]
    model = quick_cnn(data, loss=objects.get(loss, loss), validation=pair, ensemble=1)
    assert_close(model.score(pair[0], Y=pair[1])["loss"], model.losses["valid_l"].min(), 2e-3)
    assert np.isfinite(quick_mmn(data, loss=objects.get(loss, loss)).predict(type="response")).all(axis=None)


def test_an_mmn_validates_on_other_data_with_the_statistics_of_the_best_epoch():
    data, apart = inputs() | {"arch": NOISY}, inputs(13, seed=1)
    model = quick_mmn(data, validation=apart, optimizer="adam", lr=0.3, epochs=8, batchsize=13)
    losses = model.losses["valid_l"]
    assert losses.idxmin() < 7
    assert_close(model.score(apart)["loss"], losses.min())
    model.use_model_epoch = "last"
    assert_close(model.score(apart)["loss"], losses.iloc[-1])


@both
def test_schedules_metrics_and_callbacks(fit):
    model = fit(
        inputs(),
        optimizer="sgd",
        epochs=9,
        lr_scheduler=pycito.config_lr_scheduler("step", step_size=1, gamma=0.5),
        validation=0.25,
        metrics="rmse",
        validation_batchsize=100,
        callbacks=lambda state: "stop" if state.epoch == 3 else None,
    )
    assert_close(model.losses["lr"], [0.01, 0.005, 0.0025], 1e-9)
    assert_close(model.losses.iloc[:, -1] ** 2, model.losses["valid_l"])
    assert model.status.tolist() == ["callback"]


@both
def test_continuing_is_training_for_longer(fit):
    data = inputs()
    settings = {"optimizer": "adam", "data_augmentation": "noise", "bootstrap": 2}
    settings |= {"architecture": NOISY} if fit is quick_cnn else {"fusion_dropout": 0.2}
    first = pickle.loads(pickle.dumps(fit(data, **settings)))
    assert_close(first.continue_training(2).predict(), fit(data, epochs=4, **settings).predict(), 1e-5)


@both
def test_continuing_on_new_rows_learns_them(fit):
    other = inputs(30, seed=2)
    other["y"] = other["y"] + 3
    model, rows = fit(inputs()), with_response(fit, other)
    given = {"X": rows["data"], "Y": rows["Y"]} if fit is quick_cnn else rows
    longer = model.continue_training(25, lr=0.03, **given)
    assert len(longer.predict()) == 30
    assert longer.score(**rows)["loss"] < model.score(**rows)["loss"] / 4


@both
def test_coef_restarts_the_same_model(fit):
    data = inputs()
    model = fit(data)
    again = fit(inputs(seed=3), start=model.coef(), epochs=0)
    assert_close(again.predict(new(fit, data)), model.predict())


@both
def test_tuning_keeps_the_rate_that_learns(fit):
    tuning = config_tuning(CV=2, steps=2, cancel=False)
    model = fit(inputs(), lr=tune(values=[1e-7, 0.02]), epochs=10, tuning=tuning)
    assert model.tuning.loc[model.tuning["test"].idxmin(), "lr"] == members_of(model)[0].settings.lr == 0.02


def test_the_fusion_layers_can_be_tuned():
    tuned = {"fusion_hidden": tune(values=[(3, 1), (7, 1)]), "fusion_dropout": tune(0, 0.2)}
    model = quick_mmn(inputs(), **tuned, tuning=config_tuning(CV=2, steps=2))
    best = model.tuning.loc[model.tuning["test"].idxmin(), "fusion_hidden"]
    assert len(model.coef(0)["net_parameters"]["l_1.bias"]) == best[0]


@both
def test_a_weight_of_two_is_a_repeated_row(fit):
    data, counts = inputs(), np.resize([1, 2, 0], 42)
    settings = {"optimizer": "sgd", "standardize": False, "batchsize": 100, "lr": 0.001}
    repeated = fit(rows_of(data, np.arange(42).repeat(counts)), **settings)
    assert_close(fit(data, weights=counts, **settings).predict(), repeated.predict(new(fit, data)))


@both
def test_blocks_are_resampled_whole(fit):
    data = inputs()
    site = data["table"]["site"].to_numpy()
    model = fit(data, bootstrap=2, bootstrap_blocking_variable=site if fit is quick_cnn else "site")
    for member in members_of(model):
        assert len(member.split.valid)
        assert not set(site[member.split.train]) & set(site[member.split.valid])


@both
def test_only_training_batches_are_augmented(fit):
    seen = []

    def spoil(batch):
        seen.append(len(batch))
        return batch + torch.randn_like(batch)

    data = inputs()
    settings = {"optimizer": "sgd", "validation": np.arange(12), "batchsize": 12}
    model = fit(data, data_augmentation=spoil, **settings)
    assert_close(
        model.score(**with_response(fit, rows_of(data, slice(12))))["loss"], model.losses["valid_l"].min()
    )
    assert seen[-6:] == [12, 12, 6] * 2
    assert sum(seen[:-6]) <= 2
    assert model.predict().equals(fit(data, data_augmentation=spoil, **settings).predict())
    assert not np.allclose(model.predict(), fit(data, **settings).predict())


def test_global_random_state_is_left_alone():
    def state():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()  # noqa: NPY002

    before, data = state(), inputs() | {"arch": NOISY}
    model = quick_mmn(data, data_augmentation=["flip", lambda x: x + torch.rand(1) + random.random()])
    model.summary(), model.gradient_maps(samples=0)
    assert state() == before


def test_folders_file_lists_and_memory_maps_train_as_the_array_does(tmp_path):
    image = pytest.importorskip("PIL.Image")
    data = inputs(shape=(3, 8, 9))
    pixels = (data["images"] * 30).clip(0, 255).astype(np.uint8)
    files = [tmp_path / f"plot{k}.png" for k in range(len(pixels))]
    for file, sample in zip(files, pixels, strict=True):
        image.fromarray(sample.transpose(1, 2, 0)).save(file)
    np.save(tmp_path / "all.npy", pixels / 255)
    expected = quick_mmn(data | {"images": pixels / 255}).predict()
    for images in (tmp_path, files, np.load(tmp_path / "all.npy", mmap_mode="r")):
        model = pickle.loads(pickle.dumps(quick_mmn(data | {"images": images})))
        assert_close(model.predict(), expected)
        assert_close(model.predict(data | {"images": images}), expected)
    assert quick_cnn(data | {"images": tmp_path}).predict().index[10] == "plot10.png"


def test_a_row_with_a_gap_in_one_input_leaves_all():
    data = inputs()
    data["images"][3, 0, 1, 1] = data["table"].loc[7, "a"] = data["y"][11] = np.nan
    with pytest.warns(CitoWarning, match="Dropped 3 of 42.*images: 1"):
        model = quick_mmn(data, na_action="drop")
    clean = quick_mmn(rows_of(data, np.delete(np.arange(42), [3, 7, 11])))
    assert_close(model.predict(), clean.predict(), 1e-5)
    assert np.flatnonzero(model.predict(data).isna()).tolist() == [3, 7]
    with pytest.raises(CitoError, match="impute"):
        quick_mmn(data, na_action="raise")


@both
def test_imputing_is_not_suggested_for_images(fit):
    data = inputs()
    data["images"][3, 0, 1, 1] = np.nan
    with pytest.raises(CitoError, match=r"na_action='drop'\.$"):
        fit(data, na_action="raise")
    data["images"][:, 0, 0, 0] = np.nan
    with pytest.raises(CitoError, match=r"replace NaN in the samples[^']*$"):
        fit(data)


def test_a_term_without_an_architecture_gets_that_of_cnn():
    data = inputs()
    alone = quick_cnn(data, None).coef()["net_parameters"]
    joined = quick_mmn(data, FORMULA.replace(", architecture=arch", "")).coef()["net_parameters"]
    tower = {name.removeprefix("images."): joined[name].shape for name in joined if "images." in name}
    assert len(tower) == len(alone) - 2
    assert tower.items() < {name: values.shape for name, values in alone.items()}.items()


def test_classes_keep_their_order():
    data = inputs()
    data["digits"] = np.resize([10, 2, 1], 42)
    assert list(quick_cnn(data, response="digits", loss="softmax").predict().columns) == ["1", "2", "10"]
    data["label"] = pd.Categorical(data["label"], ["top", "low", "mid"])
    assert list(quick_cnn(data, response="label").predict().columns) == ["top", "low", "mid"]
