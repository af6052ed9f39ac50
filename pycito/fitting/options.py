"""The options of a fit, in groups. Where None is a default, it stands for a setting left unnamed."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np
import torch

from pycito.checks import check_choice, check_count, check_flag, check_number, check_seed
from pycito.data.options import RowOptions
from pycito.errors import ArgumentError, ArgumentTypeError
from pycito.nets.activations import ACTIVATIONS
from pycito.nets.layers import Layer
from pycito.option import Check, OptionGroup, option, optional
from pycito.training.metrics import Metric, read_metrics
from pycito.training.optimizers import OPTIMIZERS, Optimizer, config_optimizer
from pycito.training.parallel.devices import check_device, devices_from
from pycito.training.schedules import Schedule, config_lr_scheduler

MOST_LAYERS = 1000


def _by_layer(check: Callable[..., Any], *limits: Any, **keywords: Any) -> Check:
    """A check of one value or of several, which makes a tuple of them."""

    def check_all(name: str, values: Any) -> tuple:
        several = isinstance(values, list | tuple | range) or np.ndim(values) > 0
        return tuple(check(name, value, *limits, **keywords) for value in (values if several else [values]))

    return check_all


def _check_hidden(name: str, value: Any) -> tuple[int, ...] | None:
    if value is None or (isinstance(value, str) and value == "auto"):
        return None
    if len(widths := _by_layer(check_count, 1)(name, value)) > MOST_LAYERS:
        raise ArgumentError(f"{name} has more than {MOST_LAYERS} layers. It takes one width per layer.")
    return widths


@dataclass(frozen=True, kw_only=True)
class NetworkOptions(OptionGroup):
    """The layers of a dense network. `hidden` is empty for a GLM, and None if it was left unnamed."""

    hidden: tuple[int, ...] | None = option(
        "auto",
        _check_hidden,
        "The width of each hidden layer [(50, 50)]. None fits a generalised linear model, from which ``0 +`` "
        "in the formula removes the intercept.",
    )
    activation: tuple[str, ...] | None = option(
        None, optional(_by_layer(check_choice, ACTIVATIONS)), 'A name, or one per hidden layer ["selu"].'
    )
    bias: tuple[bool, ...] = option(
        True, _by_layer(check_flag), "One flag for all layers or one per layer, the output layer included."
    )
    dropout: tuple[float, ...] = option(
        0.0, _by_layer(check_number, 0, 1, ends="[)"), "One rate for all hidden layers or one per layer."
    )
    prefix: str = ""

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> Self:
        picked = cls.pick(arguments)
        if picked.get("hidden", "auto") is None:  # to users, None means no hidden layer
            picked["hidden"] = ()
        return cls(**picked, prefix=arguments.get("prefix", ""))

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


def per_layer(name: str, values: tuple, count: int, layer: str = "hidden layer") -> tuple:
    if len(values) not in (1, count):
        raise ArgumentError(
            f"{name} has {len(values)} values. Give one for all, or {count}: one per {layer}."
        )
    return values * count if len(values) == 1 else values


def _check_config(name: str, value: Any, kind: type, make: Callable[..., Any]) -> Any:
    """An optimiser or a schedule from its name or its dict."""
    if value is None or isinstance(value, kind):
        return value
    if isinstance(value, str):
        return make(value)
    if not isinstance(value, Mapping):
        raise ArgumentTypeError(f"{name} must be a name or come from {make.__name__}(), not {value!r}.")
    if "type" not in value or not all(isinstance(key, str) for key in value):
        raise ArgumentError(f"A dict for {name} holds its 'type' and its options by name, not {value!r}.")
    return make(**value)


def _check_optimizer(name: str, value: Any) -> Optimizer | None:
    is_auto = isinstance(value, str) and check_choice(name, value, ["auto", *OPTIMIZERS]) == "auto"
    return None if is_auto else _check_config(name, value, Optimizer, config_optimizer)


def _epochs_or_off(name: str, value: Any) -> int | None:
    is_off = value is None or value is False or (isinstance(value, float) and value == math.inf)
    return None if is_off else check_count(name, value, 1)


@dataclass(frozen=True, kw_only=True)
class StepOptions(OptionGroup):
    """How a member trains, is validated and stops. An `optimizer` of None is the automatic recipe."""

    optimizer: Optimizer | None = option("auto", _check_optimizer, "A name or ``config_optimizer(...)``.")
    lr: float | None = option(
        None, optional(check_number, 0, 1e30, ends="(]"), "The learning rate [0.01], or the recipe's peak."
    )
    lr_scheduler: Schedule | None = option(
        None,
        optional(_check_config, Schedule, config_lr_scheduler),
        "A name or ``config_lr_scheduler(...)``.",
    )
    epochs: int | None = option(None, optional(check_count), "Passes over the rows [100].")
    batchsize: int | None = option(None, optional(check_count, 1), "Rows per step [a tenth of all].")
    shuffle: bool = option(True, check_flag, "Reorder the rows for each pass.")
    drop_last: bool = option(False, check_flag, "Leave out a short last batch.")
    lambda_: float = option(0.0, partial(check_number, low=0), "The size of each weight matrix's penalty.")
    alpha: float = option(
        0.5,
        partial(check_number, low=0, high=1),
        "That penalty is ``lambda_ * ((1 - alpha) * sum(abs(W)) + alpha * norm(W))``.",
    )
    early_stopping: int | None = option(
        None,
        _epochs_or_off,
        "Stop after this many epochs without a new best validation loss (training loss, if there is none).",
    )
    burnin: int | None = option(
        None, _epochs_or_off, "From this epoch on, give up if the training loss is above ``baseloss``."
    )
    baseloss: float | None = option(None, optional(check_number), "By default the intercept-only model's.")
    validation_every: int | None = option(
        None, optional(check_count, 1), "Also validate every so many steps."
    )
    validation_batchsize: int | None = option(None, optional(check_count, 1), "Rows to validate at once.")
    metrics: tuple[Metric, ...] = option(
        None,
        lambda _, value: read_metrics(value),
        'Names such as "accuracy", "auc", "rmse", "r2" or "recall@5", or functions ``f(true, pred)``. They '
        "are recorded in ``model.losses``, for the validation rows or else the training rows.",
    )
    monitor: str | None = option(
        None, None, "The column of ``model.losses`` that decides best epoch, early stopping and schedule."
    )


def check_parallel(name: str, value: Any) -> int | None:
    """A number of threads or workers, None to leave it to pycito, or False to stay in this process."""
    if value is None or value is True:  # True is cito's way to ask for all cores
        return None
    return False if value is False else check_count(name, value, 1)


def _check_switch(name: str, value: Any) -> bool:
    return check_flag(name, bool(value) if value in (0, 1) else value)


@dataclass(frozen=True, kw_only=True)
class RunOptions(OptionGroup):
    """Where and how visibly training runs. None of these changes the model beyond rounding."""

    device: torch.device = option(
        "cpu", lambda _, value: check_device(value), '"cpu", "cuda", "cuda:<number>" or "mps".'
    )
    bootstrap_parallel: int | None = option(
        None,
        check_parallel,
        "The number of threads that train members, by default as many as torch uses. Inside "
        "``joblib.parallel_config(...)`` it counts that backend's workers, and False keeps the fit here.",
    )
    verbose: bool = option(True, _check_switch, "Show the progress.")
    plot: bool | None = option(
        None, optional(_check_switch), "In a notebook, show the live loss curve. By default as ``verbose``."
    )
    NGPU: int = option(1, check_count, "How many GPUs, from ``device`` on, share the members.")

    def __post_init__(self) -> None:
        super().__post_init__()
        devices_from(self.device, self.NGPU)  # refuses more GPUs than there are

    @property
    def devices(self) -> list[torch.device]:
        return devices_from(self.device, self.NGPU)


_GROUPS: dict[str, Any] = {
    "network": NetworkOptions,
    "rows": RowOptions,
    "steps": StepOptions,
    "run": RunOptions,
}


@dataclass(frozen=True, eq=False)
class Options(OptionGroup):
    """All options that a fit keeps."""

    network: NetworkOptions
    rows: RowOptions
    steps: StepOptions
    run: RunOptions
    standardize: bool = option(
        True, check_flag, "Scale numeric inputs and a continuous response inside. Results keep your units."
    )
    ce: bool = option(True, check_flag, "Keep the conditional effects once computed.")
    seed: int = option(
        None,
        lambda _, value: check_seed(value),
        "Makes the fit repeatable. Global random state is neither read nor changed.",
    )

    @classmethod
    def from_arguments(cls, arguments: Mapping[str, Any]) -> Self:
        groups = {name: group.from_arguments(arguments) for name, group in _GROUPS.items()}
        return cls(**groups, **cls.pick(arguments))

    @property
    def automatic(self) -> bool:
        return self.steps.optimizer is None

    def with_settings(self, settings: Mapping[str, Any]) -> Self:
        """These options with some keywords changed. A new `lr` also replaces the optimiser's own."""
        if "lr" in settings and self.steps.optimizer:
            settings = {"optimizer": replace(self.steps.optimizer, lr=None), **settings}
        groups = {name: replace(getattr(self, name), **kind.pick(settings)) for name, kind in _GROUPS.items()}
        return replace(self, **groups)
