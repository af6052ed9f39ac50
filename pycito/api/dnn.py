"""Fitting fully connected networks to a table."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from pycito.api.keywords import checked_keywords
from pycito.errors import ArgumentError, ArgumentTypeError, warn
from pycito.formula import Columns, Encoder, as_frame
from pycito.models.dnn import CitoDNN
from pycito.report.history import show_in_notebook
from pycito.training.first_fit import Table
from pycito.training.optimizers import Optimizer
from pycito.training.options import Options
from pycito.training.schedules import Schedule
from pycito.tuning.config import Tuning, config_tuning
from pycito.tuning.search import tuned_fit
from pycito.tuning.space import TUNABLE, Tune


@checked_keywords
def dnn(
    formula: str | None = None,
    data: Any = None,
    *,
    X: Any = None,
    Y: Any = None,
    hidden: int | Sequence[int] | str | Tune | None = "auto",
    activation: str | Sequence[str] | Tune | None = None,
    bias: bool | Sequence[bool] | Tune = True,
    dropout: float | Sequence[float] | Tune = 0.0,
    loss: Any = None,
    custom_parameters: Mapping[str, Any] | None = None,
    weights: Any = None,
    class_weights: Any = None,
    optimizer: str | Optimizer = "auto",
    lr: float | Tune | None = None,
    lr_scheduler: str | Schedule | None = None,
    epochs: int | Tune | None = None,
    batchsize: int | Tune | None = None,
    shuffle: bool = True,
    lambda_: float | Tune = 0.0,
    alpha: float | Tune = 0.5,
    validation: float | Sequence[int] | None = None,
    early_stopping: int | None = None,
    burnin: int | None = None,
    baseloss: float | None = None,
    bootstrap: int | None = None,
    bootstrap_blocking_variable: Any = None,
    bootstrap_parallel: bool | int | None = None,
    ensemble: int | None = None,
    tuning: Tuning | None = None,
    standardize: bool = True,
    na_action: str = "drop",
    start: Mapping[str, Any] | None = None,
    context: Mapping[str, Any] | None = None,
    seed: int | None = None,
    device: str = "cpu",
    verbose: bool = True,
    plot: bool = False,
    ce: bool = True,
) -> CitoDNN:
    """Fit fully connected neural networks to a table.

    With the default ``optimizer="auto"``, an automatic recipe chooses every setting left unnamed. Naming
    another optimiser trains one plain network as cito does, with cito's defaults, given in brackets below.

    Parameters
    ----------
    formula, data
        An R formula such as ``"y ~ x + log(z) + e(group, dim=3)"``, and a pandas or polars table.
    X, Y
        Instead of those: predictors and responses as arrays or tables, paired by position.
    hidden
        The width of each hidden layer [(50, 50)]. None fits a generalised linear model.
    activation, bias, dropout
        One value for all layers or one per layer ["selu", True, 0]. ``bias`` also covers the output layer.
    loss
        A name such as "mse", "binomial", "poisson" or "cross-entropy", a statsmodels family,
        ``quantile([...])``, or a function ``loss(pred, true)`` of torch tensors shaped (row, output). By
        default cross-entropy for text, categories and booleans, and mse for numbers.
    custom_parameters
        Initial values of the trainable parameters that a custom loss takes by keyword.
    weights
        A column name, one weight per row, or one per row and response.
    class_weights
        "balanced", a dict by class, or one weight per class.
    optimizer, lr, lr_scheduler
        A name or ``config_optimizer(...)``; the learning rate [0.01], which is the recipe's peak rate; and a
        name or ``config_lr_scheduler(...)``.
    epochs, batchsize, shuffle
        Passes over the rows [100], rows per step [a tenth of all], and whether each pass reorders them.
    lambda_, alpha
        The penalty ``lambda_ * ((1 - alpha) * sum(abs(W)) + alpha * norm(W))`` on each weight matrix.
    validation
        Rows that no member trains on: a fraction, positions from 0, or a flag per row [0]. Left unnamed,
        the recipe holds out other rows for each member.
    early_stopping
        Stop after this many epochs without a new best validation loss (training loss, if there is none).
    burnin, baseloss
        From epoch ``burnin`` on, give up if the training loss is above ``baseloss``, by default the loss of
        the intercept-only model.
    bootstrap
        The number of bootstrap replicates, which give effects and predictions their standard errors.
    bootstrap_blocking_variable
        A column name or one label per row. Rows with the same label are resampled and held out together.
    bootstrap_parallel
        The number of threads that train members. By default as many as torch uses.
    ensemble
        The number of networks to average without a bootstrap [1].
    tuning
        ``config_tuning(...)``, for the settings that are given as ``tune(...)``.
    standardize
        Scale numeric inputs and a continuous response inside the model. Results are in the user's units.
    na_action
        For incomplete rows: "drop" with a warning, "impute" the predictors, or "raise".
    start
        Initial values for any entries of ``model.coef()``. With ``epochs=0`` they are the model.
    context
        Functions and values that the formula may use, by name.
    seed
        Makes the fit repeatable. Global random state is neither read nor changed.
    device
        "cpu", "cuda", "cuda:<number>" or "mps".
    verbose, plot
        Show a progress bar; in a notebook, draw the loss curves when training ends.
    ce
        Keep the conditional effects once they have been computed.

    Examples
    --------
    >>> import plotly.data
    >>> tips = plotly.data.tips()
    >>> model = dnn("tip ~ total_bill + size + smoker", data=tips, bootstrap=20, seed=1, verbose=False)
    >>> model.predict(tips.head(3), type="response").shape
    (3, 1)
    """
    arguments = dict(locals())
    tuned = _tuned(arguments)
    options = Options.from_arguments(arguments | {name: _DEFAULTS[name] for name in tuned})
    fit_encoder, frame = _source(formula, data, X, Y, context, weights)
    table = Table.read(fit_encoder, frame, options, loss, custom_parameters, start)
    fit = tuned_fit(table, frame, options, tuned, tuning or config_tuning()) if tuned else table.fit(options)
    show_in_notebook(fit)
    return CitoDNN(fit)


_DEFAULTS = {name: parameter.default for name, parameter in inspect.signature(dnn).parameters.items()}


def _tuned(arguments: dict[str, Any]) -> dict[str, Tune]:
    tuned, tuning = (
        {name: value for name, value in arguments.items() if isinstance(value, Tune)},
        arguments["tuning"],
    )
    if others := [name for name in tuned if name not in TUNABLE]:
        raise ArgumentError(f"{others[0]} cannot be tuned. tune() works for {', '.join(TUNABLE)}.")
    if "alpha" in tuned and "lambda_" not in tuned and arguments["lambda_"] == 0:
        warn("alpha has no effect while lambda_ is 0, so its candidates tie. Give or tune lambda_ as well.")
    if not isinstance(tuning, Tuning | None):
        raise ArgumentTypeError(f"tuning must come from config_tuning(), not be {tuning!r}.")
    if tuning and not tuned:
        raise ArgumentError(
            "tuning is given, but nothing is to be tuned. Give a setting as tune(), such as lr=tune()."
        )
    return tuned


def _source(
    formula: Any, data: Any, X: Any, Y: Any, context: Any, weights: Any
) -> tuple[Callable[..., tuple[Encoder, Columns]], pd.DataFrame]:
    given = [
        name
        for name, value in {"formula": formula, "data": data, "X": X, "Y": Y}.items()
        if value is not None
    ]
    if given == ["X", "Y"]:
        return partial(Encoder.fit_xy, X, Y), as_frame(X, "X")
    if given != ["formula", "data"]:
        raise ArgumentError(
            f"dnn() needs either a formula and data, or X and Y, but got {' and '.join(given) or 'neither'}."
        )
    if not isinstance(formula, str):
        raise ArgumentTypeError(
            f"formula must be text such as 'y ~ .', not a {type(formula).__name__}. "
            "For arrays, write dnn(X=X, Y=y)."
        )
    frame = as_frame(data)
    not_in_dot = [str(weights)] if np.isscalar(weights) else []
    return partial(Encoder.fit, formula, frame, context=context, not_in_dot=not_in_dot), frame
