"""The arguments of a fit to and from plain values."""

import os
import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import torch

from pycito.checks import call_with_dict
from pycito.control.options import Control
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
            read[name] = call_with_dict(config_tuning, value)
        elif isinstance(value, Mapping) and list(value) == ["tune"] and name != "custom_parameters":
            read[name] = call_with_dict(tune, value["tune"] or {})
    return read


def describe_call(arguments: dict[str, Any], options: Options, columns: Columns) -> dict[str, Any]:
    """What `model.settings` is made from. Arrays stay arrays."""
    call = {name: value for name, value in arguments.items() if name not in Control.declared()}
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
    return _plain(call)


def _plain(value: Any) -> Any:
    """A copy. What has no plain form, such as a function, stays as it is."""
    match value:
        case Mapping():
            return {key: _plain(entry) for key, entry in value.items()}
        case list() | tuple() | range():
            return [_plain(entry) for entry in value]
        case Tune():
            return {"tune": _plain(value.given)}
        case Tuning():
            return vars(value) | {"blocking": plain_blocks(value.blocking)}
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
