"""Schedules, and the losses that they watch, through `dnn`."""

import copy
import math

import numpy as np
import pandas as pd
import pytest
import torch

from pycito import CitoError, config_lr_scheduler, dnn, each_batch
from tests.fitting import quick

RECOVER = {"lr_scheduler": "divide_and_recover"}


def recovering_loop(start, x, y, optimizer, lr, epochs):
    """The validation loss and the rate of each epoch. The first 40 rows train, in batches of 10."""
    net = torch.nn.Sequential(torch.nn.Linear(2, 6), torch.nn.Tanh(), torch.nn.Linear(6, 1))
    net.load_state_dict(dict(zip(net.state_dict(), map(torch.tensor, start.values()), strict=True)))
    steps, x, y = optimizer(net.parameters(), lr=lr), torch.tensor(x).float(), torch.tensor(y).float()
    kept, best, history = copy.deepcopy((net.state_dict(), steps.state_dict())), math.inf, []
    for _ in range(epochs):
        for batch in torch.arange(40).split(10):
            steps.zero_grad()
            (net(x[batch]) - y[batch]).square().mean().backward()
            steps.step()
        history.append((loss := (net(x[40:]) - y[40:]).square().mean().item(), lr))
        if loss < best:
            kept, best = copy.deepcopy((net.state_dict(), steps.state_dict())), loss
        else:
            net.load_state_dict(kept[0])
            steps.load_state_dict(copy.deepcopy(kept[1]))
            steps.param_groups[0]["lr"] = lr = lr / 2
    return history


def test_each_member_recovers_as_a_torch_loop_does(rows):
    x, y = rows[["a", "b"]].to_numpy(float)[:60], rows[["y"]].to_numpy(float)[:60]
    x, y = ((each - each.mean(0)) / each.std(0) for each in (x, y))
    settings = {"X": x, "Y": y, "hidden": 6, "activation": "tanh", "optimizer": "adam", "lr": 0.3, "seed": 1}
    settings |= {"batchsize": 10, "shuffle": False, "standardize": False, "validation": range(40, 60)}
    start, model = (dnn(epochs=epochs, ensemble=3, verbose=False, **RECOVER, **settings) for epochs in (0, 8))
    assert model.losses.groupby("member")["lr"].sum().nunique() > 1
    for k, losses in model.losses.groupby("member"):
        expected = recovering_loop(start.coef(k)["net_parameters"], x, y, torch.optim.Adam, 0.3, 8)
        np.testing.assert_allclose(losses[["valid_l", "lr"]], expected, rtol=2e-3)


@pytest.mark.parametrize("lr", [0.7, 1, 3, 50])
@pytest.mark.parametrize("validation", [0, 0.2])
def test_recovery_never_keeps_an_epoch_that_exploded(rows, lr, validation):
    model = quick("y ~ a + b", rows, optimizer="sgd", lr=lr, epochs=25, validation=validation, **RECOVER)
    assert not model.losses["train_l"][0] < 100 * model.baseloss
    assert model.score()["loss"] < model.baseloss


def test_weights_that_exploded_in_the_last_step_of_a_kept_epoch_are_no_model(rows):
    with pytest.raises(CitoError, match="diverged"):
        quick("y ~ a", rows, optimizer="sgd", lr=1e4, batchsize=len(rows), **RECOVER)


def test_a_schedule_follows_a_metric_and_stops_each_member_at_its_rate(rows):
    schedule = config_lr_scheduler("divide", monitor="r2", stop_lr=0.01)
    model = quick("y ~ a + b", rows, lr=0.08, epochs=200, ensemble=3, metrics="r2", lr_scheduler=schedule)
    assert set(model.status) == {"stop_lr"}
    for _, losses in model.losses.groupby("member"):
        halvings = (losses["r2"] <= losses["r2"].cummax().shift()).cumsum()
        np.testing.assert_allclose(losses["lr"], 0.08 / 2 ** halvings.shift(fill_value=0))
        assert halvings.iloc[-2:].tolist() == [2, 3]


@pytest.mark.parametrize(
    ("schedule", "divisors"),
    [
        ({"type": "inverse_time", "decay": 0.02}, [1, 2, 3, 3.4, 4.4, 5.4]),
        ({"type": "step", "step_size": 2, "gamma": 0.5, "unit": "batch"}, [1, 1, 2, 2, 4, 4]),
    ],
)
def test_rates_by_batch_go_on_across_epochs_and_calls(rows, schedule, divisors):
    rates = []
    watch = each_batch(lambda state: rates.append(state.lr))
    settings = {"optimizer": "sgd", "batchsize": 50, "lr_scheduler": schedule}
    quick("y ~ a", rows[:120], epochs=1, callbacks=watch, **settings).continue_training(1, callbacks=watch)
    np.testing.assert_allclose(rates, 0.01 / np.array(divisors))


def gaussian(pred, true, sigma):
    return (pred - true) ** 2 / (2 * sigma**2) + sigma.log()


@pytest.mark.parametrize("optimizer", ["auto", "sgd"])
@pytest.mark.parametrize(
    ("response", "loss"),
    [
        ("large", {"loss": lambda pred, true: (pred - true).abs(), "weights": "share"}),
        ("large", {"loss": lambda pred, true: (pred - true).square().mean()}),
        ("large", {"loss": gaussian, "custom_parameters": {"sigma": 3e4}}),
        ("cbind(high, low)", {"loss": "mvp"}),
    ],
)
def test_the_loss_from_a_backward_pass_is_in_the_users_units(rows, response, loss, optimizer):
    y = rows["y"].to_numpy()
    table = pd.DataFrame({"a": rows["a"], "large": 1e4 * y, "share": 1 + np.arange(len(y)) % 3})
    table["high"], table["low"] = (y > np.quantile(y, 0.6)) * 1, (y < np.quantile(y, 0.7)) * 1
    settings = {"optimizer": optimizer, "lr": 1e-20, "batchsize": 40, "ensemble": 1, "validation": table}
    losses = quick(f"{response} ~ a", table, epochs=1, **settings, **loss).losses
    np.testing.assert_allclose(losses["train_l"], losses["valid_l"], rtol=1e-5)
