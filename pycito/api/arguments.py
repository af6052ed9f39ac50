"""The options that `dnn`, `cnn` and `mmn` share, gathered from the groups that declare them."""

from dataclasses import dataclass
from typing import Any

from pycito.control.options import Control
from pycito.data.options import RowOptions
from pycito.fitting.options import NetworkOptions, Options, RunOptions, StepOptions
from pycito.option import OptionGroup, option


@dataclass(frozen=True, kw_only=True)
class _Unstored(OptionGroup):
    """The options that a fit uses up at its start. Each is checked where it meets the data."""

    loss: Any = option(
        None,
        None,
        'A name such as "mse", "binomial", "poisson" or "cross-entropy", a statsmodels family, '
        "``quantile([...])``, ``objectives({...})``, or a function ``loss(pred, true)`` of torch tensors "
        "shaped (row, output). By default cross-entropy for labels and mse for numbers, or under "
        "the recipe binomial for 0 and 1.",
    )
    custom_parameters: Any = option(
        None, None, "Initial values of the trainable parameters that a custom loss takes by keyword."
    )
    start: Any = option(
        None,
        None,
        "Initial values for any entries of ``model.coef()``. With ``epochs=0`` they are the model.",
    )
    tuning: Any = option(None, None, "``config_tuning(...)``, for the settings given as ``tune(...)``.")


NETWORK = dict(NetworkOptions.declared())
TRAINING = {
    keyword: declared
    for group in (_Unstored, StepOptions, RowOptions, Options, Control, RunOptions)
    for keyword, declared in group.declared().items()
}
