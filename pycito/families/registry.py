"""From the `loss` argument and a response to a family."""

from collections.abc import Mapping
from typing import Any

from pycito.checks import check_choice
from pycito.errors import ArgumentError
from pycito.families import binary, categorical, continuous, counts, location, mvp, tweedie
from pycito.families.base import Family
from pycito.families.custom import Custom
from pycito.families.location import QuantileLoss, Quantiles, quantile
from pycito.families.loss_spec import NamedLoss, loss_to_plain, mixes_responses, not_a_loss, read_loss
from pycito.families.objectives.joint import Joint
from pycito.families.objectives.specs import Objectives
from pycito.formula.response import Response

# The losses that `loss=` takes by name. A new family needs only a line here.
FAMILIES: dict[str, type[Family]] = {
    family.name: family
    for family in (
        location.SquaredError,
        location.AbsoluteError,
        location.Gaussian,
        binary.Binomial,
        binary.Bernoulli,
        counts.Poisson,
        counts.NegativeBinomial,
        categorical.SoftCrossEntropy,
        categorical.Multinomial,
        categorical.ConditionalLogit,
        mvp.MultivariateProbit,
        continuous.Gamma,
        continuous.InverseGaussian,
        tweedie.Tweedie,
        continuous.Beta,
        counts.ZeroInflatedPoisson,
        counts.ZeroInflatedNegativeBinomial,
        location.Heteroscedastic,
    )
}
_ALIASES = {"softmax": "cross-entropy"}
_FOR_ONE_COLUMN: dict[str, type[Family]] = {
    "binomial": binary.Bernoulli,
    "cross-entropy": categorical.CrossEntropy,
    "multinomial": categorical.CrossEntropy,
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
        A name, a statsmodels family, `quantile(...)`, `objectives(...)`, the plain form of one of those, a
        function, or None to follow the response.
    custom_parameters
        The first values of a function's trainable arguments.
    as_cito
        Whether loss parameters are parametrised and started as in cito.
    n_weights
        How many columns of weights the caller appends to the targets, if `wants_weights(loss)`.
    """
    if loss is None:
        loss = "mse" if response.levels is None else "cross-entropy"
    loss = read_loss(loss)
    if loss is quantile or (isinstance(loss, str) and loss == "quantile"):
        raise ArgumentError("The quantile loss needs its levels, as in loss=quantile([0.05, 0.5, 0.95]).")
    if callable(loss):
        return Custom(response, loss, custom_parameters, n_weights, as_cito)
    if isinstance(loss, Objectives):
        if custom_parameters:
            raise ArgumentError(
                "With several objectives, custom_parameters goes into each function's objective(...)."
            )
        return Joint(response, loss, _make_objective)
    if not isinstance(loss, str | NamedLoss | QuantileLoss):
        raise not_a_loss(loss)
    if custom_parameters:
        raise ArgumentError(
            f"custom_parameters is for a loss written as a function, not for {loss_to_plain(loss)!r}. To set "
            "the first values of a built-in loss, use start={'loss_parameters': {...}}."
        )
    if isinstance(loss, QuantileLoss):
        return Quantiles(response, loss)
    loss = NamedLoss(loss) if isinstance(loss, str) else loss
    name = _ALIASES.get(loss.name) or check_choice("loss", loss.name, [*FAMILIES, *_ALIASES])
    kind = family_class(name, len(response.names))
    return kind(response, as_cito=as_cito, link=loss.link, fixed=loss.fixed, name=name)


def family_class(name: str, n_columns: int) -> type[Family]:
    """The class of a built-in loss, for a response with so many columns."""
    return _FOR_ONE_COLUMN.get(name, FAMILIES[name]) if n_columns == 1 else FAMILIES[name]


def _make_objective(loss: Any, response: Response) -> Family:
    if mixes_responses(loss):
        raise ArgumentError("Objectives cannot be nested. List them all in one objectives({...}).")
    return make_family(loss, response, as_cito=False)
