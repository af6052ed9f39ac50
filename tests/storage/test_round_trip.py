"""A model that went through a file is the model that it was."""

import copy
import datetime as dt
import enum
import pickle
import uuid
from decimal import Decimal
from fractions import Fraction
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pytest
import torch

import pycito
from pycito import CitoError, CitoWarning, config_lr_scheduler, config_tuning, tune
from pycito.storage.container import read_file, write_file
from pycito.storage.decoding import Decoding
from pycito.storage.encoding import Encoding
from pycito.storage.objects import TYPES
from pycito.storage.schema.family import read_family, write_family
from pycito.training.optimizers import OPTIMIZERS
from pycito.training.schedules import SCHEDULES
from tests.families.examples import EXAMPLES, bind
from tests.fitting import quick
from tests.storage.examples import assert_same, fit_cnn, fit_mmn, images, inputs, table


def through_a_file(value, path):
    encoding = Encoding(TYPES)
    write_file(path, encoding.contents({"value": value}))
    assert not encoding.as_text
    return Decoding(read_file(path), TYPES, []).tree()["value"]


FITS = {
    "recipe": ("y ~ a + poly(b, 2) + ns(a, 3) + g + e(site, dim=2)", {}),
    "bootstrap": ("count ~ a * g + offset(log(b))", {"loss": "nbinom", "bootstrap": 3, "weights": "w"}),
    "glm": ("label ~ scale(a) + cut(b, 3) + factor(hit)", {"hidden": None, "class_weights": "balanced"}),
    "blocks": ("y ~ a", {"bootstrap": 2, "bootstrap_blocking_variable": "site", "validation": 0.2}),
    "steered": (
        "hit ~ a + b",
        {
            "loss": "binomial",
            "optimizer": "adam",
            "lr_scheduler": config_lr_scheduler("divide_and_recover", learning_rates={2: 0.1}),
            "metrics": "auc",
            "validation": [1, 5, 9, 20, 33, 40],
            "validation_every": 4,
            "dropout": 0.1,
        },
    ),
}


@pytest.mark.parametrize("name", FITS)
@pytest.mark.parametrize("keep_data", [False, True])
def test_a_model_predicts_and_continues_as_before(rows, reloaded, path, name, keep_data):
    model = quick(FITS[name][0], rows, **FITS[name][1])
    assert_same(reloaded(model, keep_data), model, rows)
    loaded = pycito.load(path, data=None if keep_data else rows)
    pd.testing.assert_frame_equal(loaded.step_losses, model.step_losses)
    pd.testing.assert_frame_equal(loaded.residuals(), model.residuals(), check_exact=True)
    assert_same(loaded.continue_training(2), model.continue_training(2))


def test_a_model_with_its_data_explains_as_before(rows, reloaded):
    rows.loc[3, "a"] = np.nan
    model = quick("y ~ a + b + g", rows, bootstrap=3, na_action="impute", validation=0.1)
    assert repr(reloaded(model, data=pl.from_pandas(rows)).summary()) == repr(model.summary())


def test_much_works_without_the_data(rows, reloaded):
    model = quick("y ~ a + e(site)", rows, bootstrap=3, loss="gaussian")
    model.use_model_epoch = "last"
    loaded = reloaded(model)
    for use in (
        lambda m: m.predict_interval(rows),
        lambda m: m.score(rows),
        lambda m: m.embeddings("site"),
        lambda m: m.loss_parameters.to_frame(),
        lambda m: m.models[1].predict(rows),
        lambda m: m.continue_training(2, data=rows.head(80)).predict(),
        lambda m: reloaded(m).predict(rows),
    ):
        assert use(loaded).equals(use(model))
    for use in (loaded.summary, loaded.predict, loaded.residuals, loaded.continue_training):
        with pytest.raises(CitoError, match=r"pycito.load\(path, data=...\)"):
            use()


@pytest.mark.parametrize("keep_data", [False, True])
def test_models_of_arrays(reloaded, path, keep_data):
    for model, new, own in (
        (fit_cnn(data_augmentation="flip"), images(), {"X": images(), "Y": table()["label"]}),
        (fit_mmn(bootstrap=2), inputs(), {"data": inputs()}),
    ):
        assert_same(reloaded(model, keep_data), model, new)
        loaded = pycito.load(path, **{} if keep_data else own)
        assert_same(loaded.continue_training(1), model.continue_training(1))


@pytest.mark.parametrize("keep_data", [False, True])
def test_tuning_and_its_models(rows, reloaded, keep_data):
    tuning = config_tuning(CV=2, steps=2, return_models=True)
    model = quick("y ~ a", rows, hidden=tune(), activation=tune(), lr=tune(), tuning=tuning)
    loaded = reloaded(model, keep_data, data=None if keep_data else rows)
    pd.testing.assert_frame_equal(loaded.tuning.drop(columns="models"), model.tuning.drop(columns="models"))
    assert_same(loaded.tuning["models"][1][1], model.tuning["models"][1][1])


@pytest.mark.parametrize("as_cito", [False, True])
def test_every_loss_keeps_its_state(path, as_cito):
    families = [bind(loss, response, as_cito)[0] for loss, response in EXAMPLES.values()]
    loaded = list(map(read_family, through_a_file(list(map(write_family, families)), path)))
    assert [(type(f), f.link, f.estimated) for f in loaded] == [
        (type(f), f.link, f.estimated) for f in families
    ]
    assert all(
        vars(first).keys() <= vars(second).keys() for first, second in zip(families, loaded, strict=True)
    )
    first, second = (
        Encoding(TYPES).contents({"all": list(map(write_family, f))}) for f in (families, loaded)
    )
    np.testing.assert_equal(second.arrays, first.arrays)
    assert second.document == first.document


def test_every_optimizer_and_schedule(path):
    needed = {"step": {"step_size": 2}, "inverse_time": {"decay": 0.1}}
    configs = [pycito.config_optimizer(name) for name in OPTIMIZERS] + [
        config_lr_scheduler(name, learning_rates=[0.1, 0.2], **needed.get(name, {}))
        for name in SCHEDULES
        if name not in ("lambda", "multiplicative")
    ]
    assert through_a_file(configs, path) == configs


BERLIN = pd.date_range("2020-10-25", periods=4, freq="h", tz=ZoneInfo("Europe/Berlin"))
LABELS = [
    *[None, True, -(2**70), 0.1, float("inf"), "é\udc80", b"\xff", 1 + 2j, (1, ("a", 2.5)), frozenset({1})],
    *[Decimal("1.10"), Fraction(1, 3), uuid.UUID(int=5), pd.Period("2020Q1"), pd.Timedelta(1)],
    *[dt.date(1, 2, 3), dt.time(1, 2, 3, 4), dt.timedelta(-1, 2, 3), dt.datetime(2020, 1, 1, tzinfo=dt.UTC)],
    *[BERLIN[3], BERLIN[3].to_pydatetime(), pd.Timestamp(1), pd.Interval(0.5, 1, "left"), pd.NA, pd.NaT],
    *[np.float32(0.1), np.float64(0.1), np.int8(3), np.bool_(True), np.str_("a"), np.datetime64("2020-01")],
    pd.Interval(BERLIN[0], BERLIN[1]),
]


def test_labels_of_any_type(path):
    loaded = through_a_file(LABELS, path)
    assert [(type(each), repr(each)) for each in loaded] == [(type(each), repr(each)) for each in LABELS]


def test_indexes_of_any_type(path):
    indexes = [
        BERLIN,
        BERLIN.tz_localize(None),
        BERLIN - BERLIN[0],
        pd.period_range("2020", periods=3, freq="M"),
        pd.interval_range(0, 3),
        pd.RangeIndex(5, 1, -2, name=("a", 1)),
        pd.Index(["a", None]),
        pd.Index([(1, 2), "b"], tupleize_cols=False),
        pd.Index(["a", "b"], dtype=object),
        pd.Index(np.arange(-50, 300, dtype=np.int16)),
        pd.CategoricalIndex(["b", None], ["b", "a"], ordered=True),
        pd.MultiIndex.from_product([["a", "b"], BERLIN], names=["site", None]),
        *(pd.Index([1, None], dtype=dtype) for dtype in ("Int32", "Float64", "int64[pyarrow]", "string")),
    ]
    for loaded, index in zip(through_a_file(indexes, path), indexes, strict=True):
        pd.testing.assert_index_equal(loaded, index, exact=True)


@pytest.mark.parametrize("levels", [[dt.date(2020, 1, 1), dt.date(2021, 1, 1)], pd.interval_range(0, 2)])
def test_classes_come_back_as_the_users_labels(rows, reloaded, levels):
    rows["class"] = pd.Categorical.from_codes(rows["hit"], levels)
    rows["price"] = pd.Categorical([Decimal(count) / 10 for count in rows["count"]])
    model = quick("class ~ a + price", rows)
    pd.testing.assert_series_equal(reloaded(model).predict(rows, "class"), model.predict(rows, "class"))


def test_labels_of_the_users_own_class_are_saved_as_text(rows, reloaded):
    rows["g"] = rows["g"].map(enum.Enum("Group", "u v w").__getitem__)
    model = quick("y ~ a + g", rows)
    with pytest.warns(CitoWarning, match="Labels of the type Group were saved as text"):
        assert_same(reloaded(model, data=rows), model, rows)


def test_a_model_from_a_card_loads_without_one(rows, reloaded):
    model = quick("y ~ a", rows)
    object.__setattr__(model._fit.options.run, "device", torch.device("cuda", 99))
    object.__setattr__(model._fit.options.run, "NGPU", 4)
    assert len(reloaded(model, data=rows).continue_training(1).losses) > len(model.losses)


def test_models_pickle_and_copy(rows, reloaded):
    dense = quick("y ~ a + e(site)", rows, bootstrap=2)
    for model, new in ((dense, rows), (reloaded(dense), rows), (fit_cnn(), images()), (fit_mmn(), inputs())):
        assert_same(pickle.loads(pickle.dumps(model)), model, new)
        assert_same(copy.deepcopy(model), model, new)
