"""A time limit gives about the best model that the time allows. The clock here counts members' epochs."""

import numpy as np
import pandas as pd
import pytest

import pycito
from pycito import stop_at
from pycito.control import budget
from pycito.training import progress
from pycito.training.engine import Engine


def table(rows, seed):
    rng = np.random.default_rng(seed)
    a, b, c = rng.uniform(-1, 1, (3, rows))
    return pd.DataFrame({"a": a, "b": b, "c": c, "y": 3 * a * b + 2 * c**2 + rng.normal(0, 0.2, rows)})


TRAIN, TEST = table(200, 0), table(500, 1)


@pytest.fixture(autouse=True)
def clock(monkeypatch):
    ticks, epoch = [], Engine.epoch

    def counted(engine):
        ticks.extend(engine._stack.members)
        epoch(engine)

    monkeypatch.setattr(Engine, "epoch", counted)
    monkeypatch.setattr(budget, "monotonic", lambda: len(ticks))
    return ticks


def fit(seconds=None, watchers=(), **settings):
    callbacks = [*watchers] + ([] if seconds is None else [stop_at(seconds=seconds)])
    settings = {"hidden": (16, 8), "seed": 1, "verbose": False} | settings
    return pycito.dnn("y ~ .", TRAIN, callbacks=callbacks, **settings)


def error(model):
    return np.mean((model.predict(TEST, type="response")["y"] - TEST["y"]) ** 2)


@pytest.mark.parametrize(
    ("seconds", "settings"),
    [(120, {}), (600, {}), (150, {"bootstrap": 4}), (500, {"bootstrap": 4}), (100, {"epochs": 10**6})],
)
def test_the_time_goes_into_a_finished_model(clock, seconds, settings):
    model = fit(seconds, **settings)
    assert 0.9 * seconds <= len(clock) <= 1.05 * seconds
    assert error(model) < 0.1 * TEST["y"].var()
    assert set(model.status) == {"callback"}
    rates = model.losses.groupby("member")["lr"]
    assert (rates.last() < 0.02 * rates.max()).all()


@pytest.mark.parametrize("settings", [{"ensemble": 2}, {"bootstrap": 2}, {"hidden": None}])
def test_ample_time_changes_nothing(settings):
    timed, free = fit(10**5, **settings), fit(**settings)
    assert timed.predict().equals(free.predict())
    assert timed.status.equals(free.status)


def test_only_the_recipes_own_ensemble_shrinks():
    assert len(fit(70).models) == 2
    assert len(fit(70, ensemble=6).models) == len(fit(70, bootstrap=6).models) == 6
    assert len(fit(epochs=1).continue_training(50, callbacks=stop_at(seconds=40)).models) == 10


def test_a_named_optimiser_only_stops():
    plain = {"optimizer": "adam", "lr_scheduler": "cosine"}
    timed = fit(7, **plain)
    assert timed.losses.equals(fit(**plain).losses.head(7))
    assert timed.status.tolist() == ["callback"]


def test_watchers_see_every_epoch_and_the_meter_ends_full(monkeypatch):
    seen, expected, done = [], [], []
    monkeypatch.setattr(progress.Meter, "begin", lambda _, stage: expected.append(stage.epochs))
    monkeypatch.setattr(progress.Meter, "advance", lambda _, epochs: done.append(epochs))
    model = fit(120, [lambda state: seen.append((state.member, state.epoch))])
    assert set(zip(model.losses["member"], model.losses["epoch"], strict=True)) <= set(seen)
    assert [sum(done)] == expected


def test_a_snapshot_holds_the_shortened_plan(tmp_path):
    model = fit(120, checkpoint=pycito.config_checkpoint(tmp_path, every=20))
    (tmp_path / "final.checkpoint").unlink()
    assert pycito.resume(tmp_path, callbacks=[]).predict().equals(model.predict())
