"""Schedules against sequences worked out from their definitions."""

import json
from math import inf, nan

import numpy as np
import pandas as pd
import pytest

from pycito import CitoError, config_lr_scheduler, config_optimizer, dnn
from pycito.training.schedules import SCHEDULES, WarmCosine

NEEDED = {
    "step": {"step_size": 2},
    "inverse_time": {"decay": 0.01},
    "lambda": {"lr_lambda": lambda epoch: 0.5**epoch},
    "multiplicative": {"lr_lambda": lambda epoch: 0.5},
    "reduce_on_plateau": {"patience": 0},
}
FLAT = [1.0] * 6
SIZES = {"rows": 40, "batchsize": 10}


def build(kind, **options):
    return config_lr_scheduler(kind, **NEEDED.get(kind, {}) | options)


@pytest.mark.parametrize(
    ("kind", "options", "scores", "expected"),
    [
        ("newbob", {}, [10, 9, 8.95, 8, 9, 1], [1, 1, 1, 0.5, 0.5, 0.25]),
        ("newbob", {}, [-10, -11, -11.05, 0, 0], [1, 1, 1, 0.5, 0.25]),
        ("newbob", {}, [10, nan, -inf, 9, 1], [1, 1, 0.5, 0.25, 0.25]),
        ("newbob", {}, [100, 100, 99.3, 1], [1, 1, 0.5, 0.25]),
        ("newbob", {"relative_to_lr": True}, [100, 100, 99.3, 1], [1, 1, 0.5, 0.5]),
        ("newbob_abs", {}, [100, 99.9, 99.895, 1], [1, 1, 1, 0.5]),
        ("newbob_multi_epoch", {"num_epochs": 2, "growth": 2}, [8, 4, 2, 2, 2, 2, 2], [1, 1, 2, 2, 4, 4, 2]),
        ("newbob_multi_epoch", {"num_epochs": 2, "update_interval": 1}, [8, 4, 4, 4, 4], [1, 1, 1, 1, 0.5]),
        ("divide", {}, [3, 4, 3.5, 2, 2, 1], [1, 1, 0.5, 0.25, 0.25, 0.125]),
        ("divide", {"min_lr": 0.3}, FLAT, [1, 1, 0.5, 0.3, 0.3, 0.3]),
        ("divide", {"min_epochs_per_lr": 2}, FLAT, [1, 1, 0.5, 0.5, 0.25, 0.25]),
        ("divide", {"learning_rates": {"3": 4}}, FLAT, [1, 1, 4, 2, 1, 0.5]),
        ("divide", {"factor": 0.1, "stop_lr": 0.01}, FLAT, [1, 1, 0.1]),
        ("lambda", {"learning_rates": [None, 4]}, FLAT[:4], [1, 4, 0.25, 0.125]),
        ("constant", {"learning_rates": [0.1, 0.2, 1], "stop_lr": 0.5}, FLAT[:4], [0.1, 0.2, 1, 1]),
        ("constant", {"reference_batchsize": 40}, FLAT[:2], [0.5, 0.5]),
        ("inverse_time", {}, FLAT[:3], [1 / 1.2, 1 / 1.6, 1 / 2]),
        ("step", {"unit": "batch", "step_size": 3, "gamma": 0.5}, FLAT[:3], [1, 0.25, 0.125]),
        ("reduce_on_plateau", {"mode": "max"}, [1, 2, 1, 1], [1, 1, 1, 0.1]),
        ("reduce_on_plateau", {"min_lr": 2}, FLAT[:3], [1, 1, 1]),
    ],
)
def test_rates(kind, options, scores, expected):
    assert build(kind, **options).replay(scores, 1, **SIZES)["lr"].tolist() == pytest.approx(expected)


def test_inverse_time_moves_with_each_batch():
    schedule = build("inverse_time", min_lr=0.7)
    position = schedule.advance(schedule.start(1, 5), 0, steps=3, rows=25)
    assert schedule.rates(position, 3, 25, 10) == pytest.approx([1 / 1.25, 1 / 1.35, 0.7])


def test_actions():
    schedule = build("divide_and_recover", stop_lr=0.25)
    position, seen = schedule.start(1, 9), []
    for score in (2, nan, 1, 1):
        position = schedule.advance(position, score)
        seen.append((position.keeps, position.recovers, position.stops))
    assert seen == [(1, 0, 0), (0, 1, 0), (1, 0, 0), (0, 1, 1)]
    assert schedule.resume(position, 3).action == ""
    assert schedule.advance(position.forget_scores(), 100).keeps


@pytest.mark.parametrize("kind", SCHEDULES)
def test_shared_options_hold_for_every_type(kind):
    scores = np.random.default_rng(1).normal(size=30)
    schedule = build(kind, min_lr=0.1, min_epochs_per_lr=3, learning_rates={1: 0.7})
    rates = schedule.replay(scores, 1, **SIZES)["lr"]
    assert rates[0] == 0.7
    assert rates.min() >= 0.1
    assert (np.diff(np.flatnonzero(np.diff(rates, prepend=0))) >= 3).all()
    assert rates.equals(schedule.replay(-scores, 1, higher_is_better=True, **SIZES)["lr"])


def test_fixed_epochs_count_on_into_a_new_cycle():
    schedule = build("cosine", learning_rates={3: 7})
    position = schedule.advance(schedule.advance(schedule.start(1, 2), 0), 0)
    assert schedule.resume(position, 2).lr == 7


def test_a_table_is_replayed_by_member_in_its_metrics_direction():
    table = pd.DataFrame({"member": [0, 1] * 3, "auc": [0.5, 0.9, 0.6, 0.8, 0.7, 0.7]})
    assert build("divide", monitor="auc").replay(table, 1)["lr"].tolist() == [1, 1, 1, 1, 1, 0.5]
    with pytest.raises(CitoError, match="Pass higher_is_better"):
        build("divide", monitor="mine").replay(table.assign(mine=1), 1)
    with pytest.raises(CitoError, match="Pass the number of training rows"):
        build("inverse_time").replay(FLAT, 1)


@pytest.mark.parametrize("kind", ["newbob", "newbob_abs", "newbob_multi_epoch", "divide", "cosine"])
def test_each_member_trains_at_the_rates_of_its_replay(rows, kind):
    schedule = build(kind, min_lr=0.001)
    settings = {"optimizer": "sgd", "lr": 0.05, "hidden": 4, "epochs": 12, "bootstrap": 3, "validation": 0.2}
    model = dnn("y ~ a", data=rows, lr_scheduler=schedule, seed=1, verbose=False, **settings)
    assert model.losses["lr"].nunique() > 1
    np.testing.assert_allclose(model.losses["lr"], schedule.replay(model, 0.05)["lr"])


@pytest.mark.parametrize(
    ("configure", "config"),
    [
        (config_optimizer, config_optimizer("ignite_adam", betas=(0.8, 0.9), lr=0.1)),
        (config_lr_scheduler, build("step", step_size=np.int64(3), learning_rates=np.array([0.1, 0.2]))),
        (config_lr_scheduler, WarmCosine()),
        *[
            (config_lr_scheduler, build(kind))
            for kind in SCHEDULES
            if kind not in ("lambda", "multiplicative")
        ],
    ],
)
def test_json_round_trip(configure, config):
    assert {configure(**json.loads(json.dumps(config.to_dict())))} == {config}


def test_a_function_has_no_dict_form():
    with pytest.raises(CitoError, match="lr_lambda"):
        build("lambda").to_dict()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"learning_rates": {0: 0.1}}, "epoch in learning_rates must be at least 1"),
        ({"learning_rates": 0.1}, "list of rates"),
        ({"learning_rates": {1: 0.1, "1": 0.2}}, "twice"),
        ({"min_lr": 0.1, "stop_lr": 0.01}, "cannot fall"),
        ({"monitor": 3}, "name a column"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(CitoError, match=message):
        build("newbob", **options)
