"""The `loss` argument in its several forms, and to and from the plain one that JSON and YAML can hold."""

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Any

from pycito.checks import check_names, check_number
from pycito.errors import ArgumentError, ArgumentTypeError
from pycito.families.from_statsmodels import is_statsmodels_family, read_statsmodels_family
from pycito.families.location import QuantileLoss, quantile
from pycito.families.objectives.specs import Annealed, Objective, Objectives, objectives

_FIXABLE = {"nbinom": {"theta": (0.0, math.inf)}, "tweedie": {"power": (1.0, 2.0)}}


@dataclass(frozen=True)
class NamedLoss:
    """A built-in loss with a link, and with parameters that are not estimated."""

    name: str
    link: str | None = None
    fixed: dict[str, float] = field(default_factory=dict)


def read_loss(loss: Any) -> Any:
    """What a dict or a statsmodels family stands for; any other loss as it is."""
    if is_statsmodels_family(loss):
        return NamedLoss(*read_statsmodels_family(loss))
    if not isinstance(loss, Mapping):
        return loss
    options = dict(loss)
    if not isinstance(kind := options.pop("type", None), str):
        raise ArgumentError(
            f"A dict for loss holds its 'type' and its options by name, not {loss!r}. For a loss per "
            "response, write objectives({...})."
        )
    owner = f"The loss {kind!r}"
    if kind == "quantile":
        check_names(owner, options, ["levels"])
        return quantile(options.get("levels", ()))
    if kind == "objectives":
        check_names(owner, options, ["losses", "combine", "normalize", "keep"])
        return objectives(options.pop("losses", {}), **options)
    limits = _FIXABLE.get(kind, {})
    check_names(owner, options, ["link", *limits])
    if not isinstance(link := options.pop("link", None), str | None):
        raise ArgumentTypeError(f"link must be a name such as 'log', not {link!r}.")
    fixed = {name: check_number(name, value, *limits[name], ends="()") for name, value in options.items()}
    return NamedLoss(kind, link, fixed)


def loss_to_plain(loss: Any) -> Any:
    """The form of a loss that JSON and YAML can hold, and that ``loss=`` takes as well.

    Examples
    --------
    >>> loss_to_plain("poisson"), loss_to_plain(quantile([0.1, 0.9]))
    ('poisson', {'type': 'quantile', 'levels': [0.1, 0.9]})
    """
    loss = read_loss(loss)
    if loss is None or isinstance(loss, str):
        return loss
    if isinstance(loss, NamedLoss):
        return {"type": loss.name} | ({"link": loss.link} if loss.link else {}) | loss.fixed
    if isinstance(loss, QuantileLoss):
        return {"type": "quantile", "levels": list(loss.levels)}
    if isinstance(loss, Objectives):
        losses = {name: _plain_objective(spec) for name, spec in loss.each.items()}
        options = {"combine": loss.combine, "normalize": loss.normalize, "keep": loss.keep}
        return {"type": "objectives", "losses": losses} | options
    if callable(loss):
        raise ArgumentError(
            f"The loss {getattr(loss, '__name__', type(loss).__name__)!r} is a function, which a plain dict "
            "cannot hold. Leave it out of the settings, and pass it as loss= beside them."
        )
    raise not_a_loss(loss)


def not_a_loss(loss: Any) -> ArgumentTypeError:
    return ArgumentTypeError(
        "loss must be a name, a statsmodels family, quantile([...]), objectives({...}) or a function, "
        f"not {loss!r}."
    )


def _plain_objective(spec: Objective) -> Any:
    options: dict[str, Any] = {"columns": list(spec.columns), "on": spec.on}
    options = {name: value for name, value in options.items() if value}
    if spec.weight != 1:
        options["weight"] = asdict(spec.weight) if isinstance(spec.weight, Annealed) else spec.weight
    if not spec.offset:
        options["offset"] = False
    return {"loss": loss_to_plain(spec.loss)} | options if options else loss_to_plain(spec.loss)


def default_response(loss: Any) -> tuple[str, ...]:
    """The columns that a loss names as its responses, for a formula without a left side."""
    loss = read_loss(loss)
    return loss.columns if isinstance(loss, Objectives) else ()


def mixes_responses(loss: Any) -> bool:
    """Whether the response may join numbers and factors."""
    return isinstance(read_loss(loss), Objectives)
