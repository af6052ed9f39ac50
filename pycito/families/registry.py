"""From the `loss` argument and a response to a family."""

from collections.abc import Mapping
from typing import Any

from pycito.checks import check_choice
from pycito.errors import ArgumentError, ArgumentTypeError
from pycito.families.base import Family
from pycito.families.binary import Bernoulli, Binomial
from pycito.families.categorical import ConditionalLogit, CrossEntropy, Multinomial, SoftCrossEntropy
from pycito.families.continuous import Beta, Gamma, InverseGaussian
from pycito.families.counts import (
    NegativeBinomial,
    Poisson,
    ZeroInflatedNegativeBinomial,
    ZeroInflatedPoisson,
)
from pycito.families.custom import Custom
from pycito.families.from_statsmodels import is_statsmodels_family, read_statsmodels_family
from pycito.families.location import (
    AbsoluteError,
    Gaussian,
    Heteroscedastic,
    QuantileLoss,
    Quantiles,
    SquaredError,
    quantile,
)
from pycito.families.mvp import MultivariateProbit
from pycito.families.tweedie import Tweedie
from pycito.formula.response import Response

FAMILIES: dict[str, type[Family]] = {
    family.name: family
    for family in (
        SquaredError,
        AbsoluteError,
        Gaussian,
        Binomial,
        Bernoulli,
        Poisson,
        NegativeBinomial,
        SoftCrossEntropy,
        Multinomial,
        ConditionalLogit,
        MultivariateProbit,
        Gamma,
        InverseGaussian,
        Tweedie,
        Beta,
        ZeroInflatedPoisson,
        ZeroInflatedNegativeBinomial,
        Heteroscedastic,
    )
}
_ALIASES = {"softmax": "cross-entropy"}
_FOR_ONE_COLUMN: dict[str, type[Family]] = {
    "binomial": Bernoulli,
    "cross-entropy": CrossEntropy,
    "multinomial": CrossEntropy,
}


def make_family(
    loss: Any,
    response: Response,
    *,
    custom_parameters: Mapping[str, Any] | None = None,
    as_cito: bool,
    n_weights: int = 0,
) -> Family:
    """Bind a loss to the complete rows of a response.

    Parameters
    ----------
    loss
        A name, a statsmodels family, `quantile(...)`, a function, or None to follow the response.
    custom_parameters
        The first values of a function's trainable arguments.
    as_cito
        Whether loss parameters are parametrised and started as in cito.
    n_weights
        How many columns of weights the caller appends to the targets, if `wants_weights(loss)`.
    """
    if loss is None:
        loss = "mse" if response.levels is None else "cross-entropy"
    if loss is quantile or (isinstance(loss, str) and loss == "quantile"):
        raise ArgumentError("The quantile loss needs its levels, as in loss=quantile([0.05, 0.5, 0.95]).")
    link, fixed = None, None
    if is_statsmodels_family(loss):
        loss, link, fixed = read_statsmodels_family(loss)
    if callable(loss):
        return Custom(response, loss, custom_parameters, n_weights, as_cito)
    if not isinstance(loss, str | QuantileLoss):
        raise ArgumentTypeError(
            f"loss must be a name, a statsmodels family, quantile([...]) or a function, not {loss!r}."
        )
    if custom_parameters:
        raise ArgumentError(
            f"custom_parameters is for a loss written as a function, not for {loss!r}. To set the first "
            "values of a built-in loss, use start={'loss_parameters': {...}}."
        )
    if isinstance(loss, QuantileLoss):
        return Quantiles(response, loss)
    name = _ALIASES.get(loss) or check_choice("loss", loss, [*FAMILIES, *_ALIASES])
    kind = _FOR_ONE_COLUMN.get(name, FAMILIES[name]) if len(response.names) == 1 else FAMILIES[name]
    return kind(response, as_cito=as_cito, link=link, fixed=fixed, name=name)
