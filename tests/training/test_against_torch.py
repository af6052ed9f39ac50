"""Optimisers, schedules, activations and the penalty against an ordinary torch training loop."""

import numpy as np
import pytest
import torch
from torch import nn
from torch.optim import lr_scheduler

from pycito import CitoError, config_lr_scheduler, config_optimizer
from pycito.nets.activations import ACTIVATIONS
from pycito.training.optimizers import OptimizerBuffers
from pycito.training.step import minibatch
from tests.fitting import quick
from tests.recordings import assert_close

EPOCHS, BATCH = 8, 50
TORCH_OPTIMIZERS = {name.lower(): kind for name, kind in vars(torch.optim).items() if isinstance(kind, type)}
TORCH_ACTIVATIONS = {name.lower(): kind for name, kind in vars(nn.modules.activation).items()}
TORCH_SCHEDULERS = {
    "lambda": lr_scheduler.LambdaLR,
    "multiplicative": lr_scheduler.MultiplicativeLR,
    "reduce_on_plateau": lr_scheduler.ReduceLROnPlateau,
    "one_cycle": lr_scheduler.OneCycleLR,
    "step": lr_scheduler.StepLR,
    "cosine": lr_scheduler.CosineAnnealingLR,
}


def compare(rows, optimizer=("sgd", {}), schedule=None, activation="tanh", lambda_=0.0, lr=0.02, implied=()):
    table = rows[["a", "b", "y"]].apply(lambda column: 2 * (column - column.mean()) / column.std())
    settings = {"optimizer": config_optimizer(optimizer[0], **optimizer[1]), "lr": lr, "lambda_": lambda_}
    settings |= {"activation": activation, "batchsize": BATCH, "shuffle": False, "standardize": False}
    start = quick("y ~ a + b", table, **settings, epochs=0).coef()["net_parameters"]
    configured = schedule and config_lr_scheduler(schedule[0], **schedule[1])
    model = quick("y ~ a + b", table, **settings, lr_scheduler=configured, epochs=EPOCHS)

    act = TORCH_ACTIVATIONS[activation.replace("_", "")]
    layers = [nn.Linear(2, 8), act(), nn.Linear(8, 6), act(), nn.Linear(6, 1)]
    net = nn.Sequential()
    for number, layer in enumerate(layers, 1):
        net.add_module(f"l_{number}", layer)
    net.load_state_dict({name: torch.tensor(values) for name, values in start.items()})
    stepper = TORCH_OPTIMIZERS[optimizer[0]](net.parameters(), **{"lr": lr} | optimizer[1])
    scheduler = schedule and TORCH_SCHEDULERS[schedule[0]](stepper, **schedule[1], **dict(implied))
    data, rates = torch.tensor(table.to_numpy(), dtype=torch.float32), []
    for epoch in range(EPOCHS):
        rates.append(stepper.param_groups[0]["lr"])
        losses = []
        for batch in data.split(BATCH):
            losses.append(nn.functional.mse_loss(net(batch[:, :2]), batch[:, 2:]))
            penalty = sum(0.5 * layer.weight.abs().sum() + 0.5 * layer.weight.norm() for layer in layers[::2])
            stepper.zero_grad()
            (losses[-1] + lambda_ * penalty).backward()
            stepper.step()
        loss = torch.stack(losses).mean().item()
        assert_close(model.losses["train_l"][epoch], loss)
        if schedule and epoch + 1 < EPOCHS:
            scheduler.step(*[loss] * (schedule[0] == "reduce_on_plateau"))
    np.testing.assert_allclose(model.losses["lr"], rates, 1e-9, 1e-15)
    for name, values in net.state_dict().items():
        assert_close(model.coef()["net_parameters"][name], values)
    assert_close(model.predict(), net(data[:, :2]).detach())


@pytest.mark.parametrize(
    "optimizer",
    [
        ("sgd", {"weight_decay": 0.05}),
        ("sgd", {"lr": 0.07}),
        ("sgd", {"momentum": 0.7, "nesterov": True, "weight_decay": 0.1}),
        ("adam", {"betas": (0.8, 0.95)}),
        ("adamw", {}),
        ("adamw", {"weight_decay": 0.5, "amsgrad": True}),
        ("adadelta", {"weight_decay": 0.1, "lr": 1.0}),
        ("adagrad", {"weight_decay": 0.1, "lr_decay": 0.05}),
        ("rmsprop", {"weight_decay": 0.1, "momentum": 0.3, "lr": 0.003}),
        ("rprop", {"etas": (0.4, 1.3), "step_sizes": (0.001, 0.05)}),
    ],
    ids=str,
)
@pytest.mark.parametrize("large_layers", [False, True])
def test_optimizers(rows, optimizer, large_layers, monkeypatch):
    monkeypatch.setattr(minibatch, "is_large", lambda *size: large_layers)
    compare(rows, optimizer)


@pytest.mark.parametrize("optimizer", ["sgd", "adam", "rmsprop"])
@pytest.mark.parametrize(
    ("schedule", "implied"),
    [
        (("multiplicative", {"lr_lambda": lambda epoch: 1 - epoch / 20}), {}),
        (("lambda", {"lr_lambda": lambda epoch: 0.5 / (1 + epoch)}), {}),
        (("step", {"step_size": 3, "gamma": 0.3}), {}),
        (
            ("reduce_on_plateau", {"patience": 1, "threshold": 1.0, "threshold_mode": "abs", "cooldown": 1}),
            {},
        ),
        (("reduce_on_plateau", {"patience": 2, "mode": "max"}), {}),
        (("cosine", {}), {"T_max": EPOCHS}),
        (("cosine", {"T_max": 5, "eta_min": 0.001}), {}),
        (("one_cycle", {}), {"max_lr": 0.002, "total_steps": EPOCHS}),
        (("one_cycle", {"max_lr": 0.003, "epochs": 10, "steps_per_epoch": 3}), {}),
        (("one_cycle", {"max_lr": 0.003, "total_steps": 9, "three_phase": True, "base_momentum": 0.5}), {}),
        (
            (
                "one_cycle",
                {"max_lr": 0.003, "total_steps": 12, "anneal_strategy": "linear", "cycle_momentum": False},
            ),
            {},
        ),
    ],
)
def test_schedules(rows, optimizer, schedule, implied):
    compare(rows, (optimizer, {}), schedule, lr=0.002, implied=implied)


@pytest.mark.parametrize("activation", [name for name in ACTIVATIONS if name != "rrelu"])
def test_activations_with_a_penalty(rows, activation):
    compare(rows, activation=activation, lambda_=0.01)


def test_a_plateau_is_seen_in_negative_losses():
    schedule = config_lr_scheduler("reduce_on_plateau", patience=1, threshold=0.01)
    position = schedule.start(1.0, 10)
    for loss in (-2.0, -2.0, -2.0):
        position = schedule.advance(position, loss)
    assert position.lr == pytest.approx(0.1)


@pytest.mark.parametrize(
    ("configure", "kind", "options", "message"),
    [
        (config_optimizer, "adma", {}, "Did you mean 'adam'"),
        (config_optimizer, "adam", {"beta": 0.9}, "Did you mean 'betas'.*eps, amsgrad"),
        (config_optimizer, "adam", {"betas": 0.9}, "two numbers"),
        (config_optimizer, "adam", {"betas": (0.9, 1)}, "betas.*below 1"),
        (config_optimizer, "sgd", {"nesterov": True}, "needs a momentum"),
        (config_optimizer, "rprop", {"etas": (1.2, 0.5)}, "etas"),
        (config_lr_scheduler, "step", {}, "needs the option step_size"),
        (config_lr_scheduler, "step", {"step_size": 2, "gama": 1}, "Did you mean 'gamma'"),
        (config_lr_scheduler, "lambda", {"lr_lambda": 0.9}, "function of the epoch"),
        (config_lr_scheduler, "reduce_on_plateau", {"factor": 2}, "factor must be"),
    ],
)
def test_bad_options_are_named(configure, kind, options, message):
    with pytest.raises(CitoError, match=message):
        configure(kind, **options)


def test_verbose_prints_every_option(capsys):
    config_optimizer("sgd")
    assert capsys.readouterr().out == ""
    config_optimizer("sgd", verbose=True, momentum=0.5)
    config_lr_scheduler("step", verbose=True, step_size=2)
    printed = capsys.readouterr().out
    assert "momentum=0.5, dampening=0.0" in printed
    assert "step(step_size=2, gamma=0.1, unit='epoch', min_lr=0.0" in printed


def test_a_cycle_shorter_than_the_fit_is_refused(rows):
    with pytest.raises(CitoError, match="3 steps left, too few for epochs=5"):
        quick("y ~ a", rows, lr_scheduler=config_lr_scheduler("one_cycle", total_steps=3))


@pytest.mark.parametrize("name", ["adam", "adadelta"])
def test_moments_of_dead_units_never_get_subnormal(name):
    weights, gradients, moments = torch.ones(1, 16), torch.ones(1, 16), torch.zeros(2, 1, 16)
    buffers = OptimizerBuffers(weights, gradients, moments, torch.ones(16), 0)
    optimizer = config_optimizer(name)
    for _ in range(1200):
        optimizer.step(buffers, 0.01)
        gradients.zero_()
        assert not ((moments != 0) & (moments.abs() < torch.finfo().tiny)).any()
    assert not moments[0].any()
