"""Ctrl-C raises, and the exception carries the model of the last whole epoch."""

import _thread
import signal
import threading

import numpy as np
import pytest

from pycito import each_batch
from tests.fitting import quick

PLAIN = {"optimizer": "adam", "batchsize": 30, "dropout": 0.2}


@pytest.fixture(autouse=True)
def usual_handler():
    """A process that was started in the background ignores the signal."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def interrupted(*arguments, **settings):
    with pytest.raises(KeyboardInterrupt) as caught:
        quick(*arguments, **settings)
    assert type(caught.value) is KeyboardInterrupt
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler
    return caught.value


def at_step(step):
    def interrupt(state):
        if state.step == step:
            raise KeyboardInterrupt

    return each_batch(interrupt)


def test_half_an_epoch_is_undone_and_training_goes_on_as_if_uninterrupted(rows):
    settings = PLAIN | {"bootstrap": 2, "validation": 0.25, "validation_every": 2}
    stop = interrupted("y ~ a", rows, callbacks=at_step(9), **settings)
    assert ".model" in str(stop)
    assert set(stop.model.status) == {"interrupted"}
    for model, epochs in ((stop.model, 2), (stop.model.continue_training(3), 5)):
        expected = quick("y ~ a", rows, epochs=epochs, **settings)
        np.testing.assert_array_equal(model.predict(), expected.predict())
        assert model.step_losses.equals(expected.step_losses)


def test_before_the_first_epoch_there_is_no_model(rows):
    assert interrupted("y ~ a", rows, callbacks=at_step(1), **PLAIN).model is None


@pytest.mark.parametrize("settings", [{}, {"bootstrap": 16, "hidden": (128, 128), "bootstrap_parallel": 2}])
def test_a_real_signal_leaves_every_member_at_a_whole_epoch(rows, settings):
    def send_once_training_runs():
        while signal.getsignal(signal.SIGINT) is signal.default_int_handler:
            done.wait(0.001)
        done.wait(0.5)
        _thread.interrupt_main()

    done = threading.Event()
    threading.Thread(target=send_once_training_runs, daemon=True).start()
    model = interrupted("y ~ a", rows, epochs=10**5, **PLAIN | settings).model
    first = model.models[int(model.losses["member"].iloc[0])]
    expected = quick("y ~ a", rows, epochs=len(first.losses), **PLAIN | settings)
    np.testing.assert_array_equal(first.predict(), expected.models[model.losses["member"].iloc[0]].predict())
    assert np.isfinite(model.predict().to_numpy()).all()


def test_during_the_pilot_its_leaders_are_the_model(rows):
    calls = iter(range(10**6))

    def loss(pred, true):
        if next(calls) == 300:
            raise KeyboardInterrupt
        return (pred - true) ** 2

    model = interrupted("y ~ a + b", rows, loss=loss, epochs=None, bootstrap=20).model
    assert "ensemble" in repr(model)
    assert model.score()["r2"] > 0.3
