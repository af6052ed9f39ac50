"""Callbacks and hooks see each member's course, and stop it where they say."""

import pickle
import shutil
import threading
import time

import numpy as np
import pandas as pd
import pytest
import torch

import pycito
from pycito import Callback, CitoError, CitoWarning, each_batch, log_csv, stop_at
from tests.fitting import members_of, quick

PLAIN = {"optimizer": "adam", "batchsize": 30}


def same_predictions(first, second, tolerance=1e-4):
    np.testing.assert_allclose(first.predict(reduce="none"), second.predict(reduce="none"), rtol=tolerance)


def test_epoch_callbacks_see_the_history_of_every_member_in_the_callers_thread(rows):
    seen = []

    def watch(state):
        assert threading.current_thread() is threading.main_thread()
        seen.append((state.member, state.epoch, state.train_l, state.valid_l, state.lr, state.metrics["r2"]))

    model = quick("y ~ a + b", rows, bootstrap=3, metrics="r2", callbacks=watch, bootstrap_parallel=2)
    np.testing.assert_array_equal(sorted(seen), model.losses)


@pytest.mark.parametrize("callback", [lambda state: None, each_batch(lambda state: None)])
@pytest.mark.parametrize("settings", [PLAIN | {"dropout": 0.2, "bootstrap": 3}, {}, {"hidden": None}])
def test_watching_changes_nothing(rows, callback, settings):
    watched, alone = (quick("y ~ a + g", rows, callbacks=each, **settings) for each in (callback, None))
    same_predictions(watched, alone, 0)
    pd.testing.assert_frame_equal(watched.losses, alone.losses, rtol=1e-12)


def test_the_default_recipe_shows_each_epoch_once_and_gives_the_same_model(rows):
    hooked, alone = (quick("y ~ a", rows, epochs=None, ensemble=2, hooks=h) for h in (lambda: 1, None))
    assert hooked.hooks_result[["member", "epoch"]].equals(alone.losses[["member", "epoch"]])
    same_predictions(hooked, alone, 1e-3)


def test_a_stopped_member_is_frozen_while_the_others_go_on(rows):
    def stop_the_second(state):
        return "stop" if state.member == 1 and state.epoch == 2 else None

    model = quick("y ~ a", rows, bootstrap=3, callbacks=stop_the_second, **PLAIN)
    assert model.status.tolist() == ["finished", "callback", "finished"]
    same_predictions(model.models[1], quick("y ~ a", rows, bootstrap=3, epochs=2, **PLAIN).models[1])
    same_predictions(model.models[2], quick("y ~ a", rows, bootstrap=3, **PLAIN).models[2])


def test_a_batch_callback_stops_one_member_of_a_stack_at_that_very_step(rows):
    at_stop, losses = [], []

    def stop_the_first(state):
        if state.member == 0:
            losses.append(state.train_l)
            if state.step == 6:
                at_stop.append(state.model)
                return True
        return None

    model = quick("y ~ a", rows, bootstrap=2, callbacks=each_batch(stop_the_first), **PLAIN)
    same_predictions(model.models[0], at_stop[0], 0)
    same_predictions(model.models[1], quick("y ~ a", rows, bootstrap=2, **PLAIN).models[1])
    assert [member.steps for member in members_of(model)] == [6, 20]
    np.testing.assert_allclose(model.models[0].losses["train_l"], [np.mean(losses[:4]), np.mean(losses[4:])])


def test_the_states_model_is_that_of_the_epoch(rows):
    model = quick("y ~ a", rows, hooks={"model": lambda state: state.model}, **PLAIN)
    same_predictions(model.hooks_result["model"][2], quick("y ~ a", rows, epochs=3, **PLAIN), 0)


def test_hooks_keep_their_results_and_never_stop(rows):
    def gap(state):
        return state.valid_l - state.train_l

    model = quick("y ~ a", rows, validation=0.2, hooks=[gap, lambda: "stop"], **PLAIN)
    assert list(model.hooks_result) == ["member", "epoch", "gap", "hook_2"]
    np.testing.assert_array_equal(model.hooks_result["gap"], model.losses.eval("valid_l - train_l"))
    assert len(model.continue_training(2, hooks=gap).hooks_result) == 7
    assert len(model.continue_training(2).hooks_result) == 5


def test_ready_made_stops(rows):
    full = quick("y ~ a + b", rows, epochs=20, **PLAIN).losses["train_l"]
    by_loss = quick("y ~ a + b", rows, epochs=20, callbacks=stop_at(loss=full[7]), **PLAIN)
    assert len(by_loss.losses) == (full <= full[7]).idxmax() + 1
    same_predictions(
        quick("y ~ a", rows, callbacks=stop_at(steps=8), **PLAIN), quick("y ~ a", rows, epochs=2, **PLAIN), 0
    )
    out_of_time = quick("y ~ a", rows, bootstrap=40, epochs=10**6, callbacks=stop_at(seconds=0))
    assert out_of_time.losses["epoch"].tolist() == [1] * 40


def test_the_log_equals_the_losses_also_after_continuing(rows, tmp_path):
    log = tmp_path / "log.csv"
    model = quick(
        "y ~ a", rows, bootstrap=2, metrics="mae", callbacks=[stop_at(steps=12), log_csv(log)], **PLAIN
    )
    for each in (lambda: model, lambda: model.continue_training(2, callbacks=log_csv(log))):
        expected = each().losses
        pd.testing.assert_frame_equal(
            pd.read_csv(log).sort_values(["member", "epoch"], ignore_index=True), expected
        )


def test_the_log_never_replaces_another_file(rows, tmp_path):
    rows.to_csv(tmp_path / "data.csv", index=False)
    with pytest.raises(CitoError, match="would overwrite"):
        quick("y ~ a", rows, callbacks=log_csv(tmp_path / "data.csv"))
    assert pd.read_csv(tmp_path / "data.csv").shape == rows.shape


def test_a_subclass_gets_both_calls(rows):
    class Count(Callback):
        batches = epochs = 0

        def on_batch(self, state):
            self.batches += 1

        def on_epoch(self, state):
            self.epochs += 1

    quick("y ~ a", rows, callbacks=(count := Count()), **PLAIN)
    assert (count.batches, count.epochs) == (20, 5)


@pytest.mark.parametrize("answer", ["stop_and_save", pycito.stop_and_save])
def test_stop_and_save_without_a_place_keeps_the_model(rows, answer):
    with pytest.warns(CitoWarning, match="nothing was saved"):
        assert len(quick("y ~ a", rows, callbacks=lambda state: answer, **PLAIN).losses) == 1


def test_stop_and_save_writes_the_model_and_keeps_it_if_that_fails(rows, tmp_path):
    (folder := tmp_path / "models").mkdir()
    answer = pycito.stop_and_save(folder / "model.pycito")
    model = quick("y ~ a", rows, callbacks=lambda state: answer)
    assert pycito.load(answer.path).predict(rows).equals(model.predict(rows))
    shutil.rmtree(folder)
    with pytest.warns(CitoWarning, match="stop_and_save failed"):
        same_predictions(quick("y ~ a", rows, callbacks=lambda state: answer), model, 0)


def test_a_comparison_of_tensors_stops(rows):
    assert (
        len(quick("y ~ a", rows, callbacks=lambda state: torch.tensor(state.epoch) > 1, **PLAIN).losses) == 2
    )


def test_a_state_that_is_kept_does_not_show_a_later_model(rows):
    model = quick("y ~ a", rows, hooks=[lambda state: state, time.time], **PLAIN)
    state = pickle.loads(pickle.dumps(model)).hooks_result["hook_1"][1]
    assert state.epoch == 2
    with pytest.raises(CitoError, match="within the callback"):
        _ = state.losses


@pytest.mark.parametrize(("wrap", "epochs"), [(lambda function: function, 3), (each_batch, 2)])
def test_an_error_in_a_callback_carries_the_epochs_so_far(rows, wrap, epochs):
    with pytest.raises(ZeroDivisionError) as caught:
        quick("y ~ a", rows, callbacks=wrap(lambda state: 1 / (3 - state.epoch)), **PLAIN)
    same_predictions(caught.value.model, quick("y ~ a", rows, epochs=epochs, **PLAIN), 0)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: {"callbacks": "stop"}, "callbacks takes"),
        (lambda: {"callbacks": Callback}, "callbacks takes"),
        (lambda: {"callbacks": lambda epoch, logs: None}, "whose one argument"),
        (lambda: {"callbacks": each_batch(lambda: None)}, "function of the training state"),
        (lambda: {"callbacks": stop_at}, "Call it"),
        (lambda: {"callbacks": pycito.stop_and_save("model.pycito")}, "Return it"),
        (lambda: {"callbacks": type("Keras", (Callback,), {"on_epoch_end": print})()}, "never be called"),
        (lambda: {"hooks": [3]}, "hooks takes"),
        (lambda: {"hooks": lambda epoch, logs: None}, "hooks takes"),
        (lambda: {"callbacks": lambda state: "Stop"}, "Did you mean 'stop'"),
        (lambda: {"callbacks": stop_at()}, "needs a limit"),
        (lambda: {"callbacks": pycito.log_csv("no/such/folder.csv")}, "does not exist"),
    ],
)
def test_bad_callbacks_are_named(rows, make, message):
    with pytest.raises(CitoError, match=message):
        quick("y ~ a", rows, **make())
