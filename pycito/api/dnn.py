"""Fitting fully connected networks to a table."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from pycito.api.arguments import NETWORK, TRAINING
from pycito.api.fitting import fit_model
from pycito.control.rescue import rescued
from pycito.errors import ArgumentError, ArgumentTypeError
from pycito.families import default_response
from pycito.fitting.encoded_data import ModelInputs
from pycito.formula import Encoder, as_frame, has_intercept, split_formula
from pycito.models.dnn import CitoDNN
from pycito.option import takes_options


@rescued
@takes_options(NETWORK | TRAINING)
def dnn(
    formula: str | None = None,
    data: Any = None,
    *,
    X: Any = None,
    Y: Any = None,
    context: Mapping[str, Any] | None = None,
    **options: Any,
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
    context
        Functions and values that the formula may use, by name.
    **options

    Examples
    --------
    >>> import plotly.data
    >>> tips = plotly.data.tips()
    >>> model = dnn("tip ~ total_bill + size + smoker", data=tips, bootstrap=20, seed=1, verbose=False)
    >>> model.predict(tips.head(3), type="response").shape
    (3, 1)
    """
    inputs = {"formula": formula, "data": data, "X": X, "Y": Y}
    given = [name for name, value in inputs.items() if value is not None]
    if given == ["X", "Y"]:
        arrays = ModelInputs("dnn", partial(Encoder.fit_xy, X, Y), X, Y)
        return fit_model(CitoDNN, arrays, options, {"formula": None, "context": None})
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
        not_in_dot=weights_column(options["weights"]),
        default_response=default_response(options["loss"]),
    )
    table = ModelInputs("dnn", fit_encoder, frame, intercept=has_intercept(split_formula(formula)[1]))
    return fit_model(CitoDNN, table, options, {"formula": formula, "context": context})


def weights_column(weights: Any) -> list[str]:
    """What `.` leaves out."""
    return [str(weights)] if np.isscalar(weights) else []
