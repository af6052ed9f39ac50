"""The arguments of a fit to and from plain values."""

from __future__ import annotations

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import fields
from inspect import signature
from typing import Any

import numpy as np
import pandas as pd
import torch

from pycito.api.arguments import Training
from pycito.checks import check_names
from pycito.control.options import CONTROL_ARGUMENTS
from pycito.data.options import SEPARATE
from pycito.errors import ArgumentError, ArgumentTypeError
from pycito.families import loss_to_plain
from pycito.fitting.options import Options
from pycito.fitting.plain_arguments import PER_ROW, plain_blocks, plain_row_options
from pycito.fitting.row_counts import Withheld
from pycito.formula import Columns
from pycito.formula.syntax.nodes import NAME_PATTERN
from pycito.nets.vision import Architecture
from pycito.training.config import Config
from pycito.training.metrics import Metric
from pycito.tuning.config import Tuning, config_tuning
from pycito.tuning.space import Tune, tune

_NAME = re.compile(rf"`([^`]*)`|({NAME_PATTERN}|_\w*)")
_AS_CHECKED = ("early_stopping", "burnin", "metrics", "lr_scheduler")


def read_tuning(arguments: dict[str, Any]) -> dict[str, Any]:
    """With `{"tune": {...}}` as `tune(...)`, and a dict for `tuning` as `config_tuning(...)`."""
    read = dict(arguments)
    for name, value in arguments.items():
        if name == "tuning" and isinstance(value, Mapping):
            read[name] = _called(config_tuning, value)
        elif isinstance(value, Mapping) and list(value) == ["tune"] and name != "custom_parameters":
            read[name] = _called(tune, value["tune"] or {})
    return read


def _called(function: Any, options: Any) -> Any:
    if not isinstance(options, Mapping):
        raise ArgumentTypeError(f"{function.__name__} takes its options in a dict, not {options!r}.")
    check_names(f"{function.__name__}()", options, signature(function).parameters)
    return function(**options)


def describe_call(
    own: Mapping[str, Any], arguments: Mapping[str, Any], options: Options, columns: Columns
) -> dict[str, Any]:
    """`own` has the arguments that not all three kinds of model share. Arrays stay arrays."""
    call = dict(own) | {name: arguments[name] for name in Training.__annotations__}
    rows = plain_row_options(options.rows)
    call |= {name: getattr(rows, name) for name in (*PER_ROW, "class_weights", "validation")}
    call |= {name: getattr(options.steps, name) or None for name in _AS_CHECKED}
    call["seed"] = options.seed
    with suppress(ArgumentError):  # it is or holds a function
        call["loss"] = loss_to_plain(call["loss"])
    if isinstance(rows.class_weights, dict):
        call["class_weights"] = {str(level): weight for level, weight in rows.class_weights.items()}
    if isinstance(rows.validation, str) and rows.validation == SEPARATE:
        call["validation"] = Withheld()
    if call.get("context"):  # which may be all of globals(), the data included
        named = {quoted or bare for quoted, bare in _NAME.findall(call["formula"])}
        named -= {*columns.predictors, *columns.responses, *columns.arrays}
        call["context"] = {name: entry for name, entry in call["context"].items() if name in named}
    return {name: _plain(value) for name, value in call.items() if name not in CONTROL_ARGUMENTS}


def _plain(value: Any) -> Any:
    """A copy. What has no plain form, such as a function, stays as it is."""
    match value:
        case Mapping():
            return {key: _plain(entry) for key, entry in value.items()}
        case list() | tuple() | range():
            return [_plain(entry) for entry in value]
        case Tune():
            return {"tune": _plain({name: own for name, own in vars(value).items() if own is not None})}
        case Tuning():
            options = {field.name: getattr(value, field.name) for field in fields(value)}
            return options | {"blocking": plain_blocks(value.blocking)}
        case Metric(function=None):
            return value.name
        case Config() | Architecture():
            with suppress(ArgumentTypeError):
                return _plain(value.to_dict())
        case torch.Tensor():
            return value.detach().cpu().numpy().copy()
        case np.generic():
            return value.item()
        case np.ndarray() | pd.Index():
            return np.array(value)
        case torch.device() | os.PathLike():
            return str(value)
    return value
