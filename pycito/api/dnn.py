"""Fitting fully connected networks to a table."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, Unpack

import numpy as np

from pycito.api.arguments import Training, defaults_of, with_training_arguments
from pycito.api.fitting import fit_model
from pycito.errors import ArgumentError, ArgumentTypeError
from pycito.families import default_response
from pycito.fitting.encoded_data import ModelInputs
from pycito.formula import Encoder, as_frame, has_intercept, split_formula
from pycito.models.dnn import CitoDNN
from pycito.tuning.space import Tune


@with_training_arguments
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
    context: Mapping[str, Any] | None = None,
    **training: Unpack[Training],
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
        The width of each hidden layer [(50, 50)]. None fits a generalised linear model, from which
        ``0 +`` in the formula removes the intercept.
    activation, bias, dropout
        One value for all layers or one per layer ["selu", True, 0]. ``bias`` also covers the output layer.
    context
        Functions and values that the formula may use, by name.
    **training

    Examples
    --------
    >>> import plotly.data
    >>> tips = plotly.data.tips()
    >>> model = dnn("tip ~ total_bill + size + smoker", data=tips, bootstrap=20, seed=1, verbose=False)
    >>> model.predict(tips.head(3), type="response").shape
    (3, 1)
    """
    network = {"hidden": hidden, "activation": activation, "bias": bias, "dropout": dropout}
    given = _given(formula, data, X, Y, context, training)
    own = {"formula": formula, **network, "context": None if formula is None else context}
    return fit_model(CitoDNN, given, {**network, **training}, _DEFAULTS, own)


_DEFAULTS = defaults_of(dnn)
NETWORK_DEFAULTS = {name: _DEFAULTS[name] for name in ("hidden", "activation", "bias", "dropout")}


def weights_column(weights: Any) -> list[str]:
    """What `.` leaves out."""
    return [str(weights)] if np.isscalar(weights) else []


def _given(formula: Any, data: Any, X: Any, Y: Any, context: Any, training: Training) -> ModelInputs:
    given = [
        name
        for name, value in {"formula": formula, "data": data, "X": X, "Y": Y}.items()
        if value is not None
    ]
    if given == ["X", "Y"]:
        return ModelInputs("dnn", partial(Encoder.fit_xy, X, Y), X, Y)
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
    fit_encoder = partial(
        Encoder.fit,
        formula,
        frame,
        context=context,
        not_in_dot=weights_column(training.get("weights")),
        default_response=default_response(training.get("loss")),
    )
    return ModelInputs("dnn", fit_encoder, frame, intercept=has_intercept(split_formula(formula)[1]))
