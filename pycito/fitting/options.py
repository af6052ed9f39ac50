"""The arguments of a fit, in groups that are checked once. None stands for a setting left unnamed."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields, replace
from typing import Any, TypeVar

import numpy as np
import torch

from pycito.checks import check_choice, check_count, check_flag, check_number, check_seed, check_threads
from pycito.data.options import RowOptions
from pycito.errors import ArgumentError, ArgumentTypeError
from pycito.nets.activations import ACTIVATIONS
from pycito.nets.layers import Layer
from pycito.training.metrics import Metric, read_metrics
from pycito.training.optimizers import OPTIMIZERS, Optimizer, config_optimizer
from pycito.training.parallel.devices import check_device, devices_from
from pycito.training.schedules import Schedule, config_lr_scheduler

Group = TypeVar("Group")

MOST_LAYERS = 1000


def _group(kind: type[Group], arguments: Mapping[str, Any]) -> Group:
    """Pick one group's fields out of the flat keywords."""
    return kind(**{field.name: arguments[field.name] for field in fields(kind)})  # type: ignore[arg-type]


def _settle(options: object, checks: Mapping[str, Callable[[str, Any], Any]]) -> None:
    """Replace each named setting by its checked form."""
    for name, check in checks.items():
        if (value := getattr(options, name)) is not None:
            object.__setattr__(options, name, check(name, value))


def _each(check: Callable[[str, Any], Any]) -> Callable[[str, Any], tuple]:
    def check_each(name: str, values: Any) -> tuple:
        several = isinstance(values, list | tuple | range) or np.ndim(values) > 0
        return tuple(check(name, value) for value in (values if several else [values]))

    return check_each


def _epochs_or_off(name: str, value: Any) -> int | None:
    return (
        None
        if value is False or (isinstance(value, float) and value == math.inf)
        else check_count(name, value, 1)
    )


@dataclass(frozen=True, kw_only=True)
class NetworkOptions:
    hidden: tuple[int, ...] | None  # empty for a GLM
    activation: tuple[str, ...] | None
    bias: tuple[bool, ...]
    dropout: tuple[float, ...]
    prefix: str = ""  # leads the arguments' names in messages

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> NetworkOptions:
        hidden = arguments["hidden"]
        # To users, None means no hidden layer, so "auto" stands for the unnamed setting.
        hidden = () if hidden is None else None if isinstance(hidden, str) and hidden == "auto" else hidden
        return _group(cls, {"prefix": "", **arguments, "hidden": hidden})

    def __post_init__(self) -> None:
        checks = {
            "hidden": lambda name, value: check_count(name, value, 1),
            "activation": lambda name, value: check_choice(name, value, ACTIVATIONS),
            "bias": check_flag,
            "dropout": _check_dropout,
        }
        for name, check in checks.items():
            if (value := getattr(self, name)) is not None or name in ("bias", "dropout"):
                object.__setattr__(self, name, _each(check)(self.prefix + name, value))
        if len(self.hidden or ()) > MOST_LAYERS:
            raise ArgumentError(
                f"{self.prefix}hidden has more than {MOST_LAYERS} layers. It takes one width per layer."
            )

    def layers(self, hidden: tuple[int, ...], activation: str, n_outputs: int) -> list[Layer]:
        """All layers, with `hidden` and `activation` standing in for unnamed settings."""
        widths = hidden if self.hidden is None else self.hidden
        depth = len(widths)
        biases = (*self.bias, True) if len(self.bias) == depth > 1 else self.bias
        biases = per_layer(f"{self.prefix}bias", biases, depth + 1, "layer, the output layer included")
        activations = per_layer(f"{self.prefix}activation", self.activation or (activation,), depth)
        dropouts = per_layer(f"{self.prefix}dropout", self.dropout, depth)
        settings = zip(widths, activations, biases, dropouts, strict=False)
        return [*(Layer(*layer) for layer in settings), Layer(n_outputs, bias=biases[-1])]


def _check_dropout(name: str, value: Any) -> float:
    return check_number(name, value, 0, 1, ends="[)")


def per_layer(name: str, values: tuple, count: int, layer: str = "hidden layer") -> tuple:
    if len(values) not in (1, count):
        raise ArgumentError(
            f"{name} has {len(values)} values. Give one for all, or {count}: one per {layer}."
        )
    return values * count if len(values) == 1 else values


@dataclass(frozen=True, kw_only=True)
class StepOptions:
    optimizer: Optimizer | None  # None is the automatic recipe
    lr: float | None
    lr_scheduler: Schedule | None
    epochs: int | None
    batchsize: int | None
    shuffle: bool
    drop_last: bool
    lambda_: float
    alpha: float
    early_stopping: int | None
    burnin: int | None
    baseloss: float | None
    validation_every: int | None
    validation_batchsize: int | None
    metrics: tuple[Metric, ...]
    monitor: str | None

    def __post_init__(self) -> None:
        _settle(
            self,
            {
                "optimizer": _check_optimizer,
                "lr": lambda name, value: check_number(name, value, 0, 1e30, ends="(]"),
                "lr_scheduler": _check_schedule,
                "epochs": check_count,
                "batchsize": lambda name, value: check_count(name, value, 1),
                "early_stopping": _epochs_or_off,
                "burnin": _epochs_or_off,
                "baseloss": check_number,
                "validation_every": lambda name, value: check_count(name, value, 1),
                "validation_batchsize": lambda name, value: check_count(name, value, 1),
            },
        )
        object.__setattr__(self, "metrics", read_metrics(self.metrics))
        check_flag("drop_last", self.drop_last)
        check_flag("shuffle", self.shuffle)
        object.__setattr__(self, "lambda_", check_number("lambda_", self.lambda_, 0))
        object.__setattr__(self, "alpha", check_number("alpha", self.alpha, 0, 1))


def _check_optimizer(name: str, value: Any) -> Optimizer | None:
    if isinstance(value, Optimizer):
        return value
    if isinstance(value, Mapping):
        return config_optimizer(**_with_type(name, value))
    if not isinstance(value, str):
        raise ArgumentTypeError(f"{name} must be a name or come from config_optimizer(), not {value!r}.")
    return None if check_choice(name, value, ["auto", *OPTIMIZERS]) == "auto" else config_optimizer(value)


def _with_type(name: str, config: Mapping[str, Any]) -> Mapping[str, Any]:
    if "type" not in config or not all(isinstance(key, str) for key in config):
        raise ArgumentError(f"A dict for {name} holds its 'type' and its options by name, not {config!r}.")
    return config


def _check_schedule(name: str, value: Any) -> Schedule:
    if isinstance(value, Mapping):
        return config_lr_scheduler(**_with_type(name, value))
    if not isinstance(value, str | Schedule):
        raise ArgumentTypeError(f"{name} must be a name or come from config_lr_scheduler(), not {value!r}.")
    return config_lr_scheduler(value) if isinstance(value, str) else value


@dataclass(frozen=True, kw_only=True)
class RunOptions:
    """Where and how visibly training runs. None of these changes the model beyond rounding."""

    device: torch.device
    bootstrap_parallel: int | None
    verbose: bool
    plot: bool | None  # None follows verbose
    NGPU: int = 1

    def __post_init__(self) -> None:
        object.__setattr__(self, "device", check_device(self.device))
        object.__setattr__(self, "NGPU", check_count("NGPU", self.NGPU))
        devices_from(self.device, self.NGPU)
        _settle(self, {"bootstrap_parallel": check_parallel})
        for name in ("verbose",) if self.plot is None else ("verbose", "plot"):
            value = getattr(self, name)
            object.__setattr__(self, name, check_flag(name, bool(value) if value in (0, 1) else value))

    @property
    def devices(self) -> list[torch.device]:
        return devices_from(self.device, self.NGPU)


def check_parallel(name: str, value: Any) -> int | None:
    """A number of threads or workers, None to leave it to pycito, or False to stay in this process."""
    return False if value is False else check_threads(name, value)


@dataclass(frozen=True, eq=False)
class Options:
    network: NetworkOptions
    rows: RowOptions
    steps: StepOptions
    run: RunOptions
    standardize: bool
    keeps_effects: bool
    seed: int

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> Options:
        return cls(
            NetworkOptions.from_arguments(arguments),
            _group(RowOptions, arguments),
            _group(StepOptions, arguments),
            _group(RunOptions, arguments),
            check_flag("standardize", arguments["standardize"]),
            check_flag("ce", arguments["ce"]),
            check_seed(arguments["seed"]),
        )

    @property
    def automatic(self) -> bool:
        return self.steps.optimizer is None

    def with_settings(self, settings: Mapping[str, Any]) -> Options:
        """These options with some keywords changed. A new `lr` also replaces the optimiser's own."""
        settings, optimizer = dict(settings), self.steps.optimizer
        if "lr" in settings and optimizer:
            settings.setdefault("optimizer", replace(optimizer, lr=None))
        changed = {}
        for name in ("network", "rows", "steps", "run"):
            group = getattr(self, name)
            changed[name] = replace(
                group, **{f.name: settings[f.name] for f in fields(group) if f.name in settings}
            )
        return replace(self, **changed)
