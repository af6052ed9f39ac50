"""Reading a statsmodels family, by its class names so that statsmodels is never imported."""

from typing import Any

from pycito.errors import ArgumentError

_LOSSES = {
    "Gaussian": "gaussian",
    "Binomial": "binomial",
    "Poisson": "poisson",
    "NegativeBinomial": "nbinom",
    "Gamma": "gamma",
    "InverseGaussian": "inverse-gaussian",
    "Tweedie": "tweedie",
}
_TWEEDIE_SPECIAL_CASES = {0: "gaussian", 1: "poisson", 2: "gamma", 3: "inverse-gaussian"}
_POWER_LINKS = {1: "identity", 0.5: "sqrt", -1: "inverse", -2: "inverse_squared"}
_MODULE = "statsmodels.genmod.families"


def is_statsmodels_family(loss: object) -> bool:
    kind = loss if isinstance(loss, type) else type(loss)
    return any(base.__module__ == f"{_MODULE}.family" for base in kind.__mro__)


def read_statsmodels_family(family: Any) -> tuple[str, str, dict[str, float]]:
    """The names of the loss and of the link, and the parameters that the family holds fixed."""
    family = family() if isinstance(family, type) else family
    loss, link = _LOSSES.get(type(family).__name__), _link_name(family.link)
    if loss is None:
        raise ArgumentError(
            f"The statsmodels family {type(family).__name__} is not offered. Choose from: "
            f"{', '.join(_LOSSES)}; or write the loss as a function."
        )
    if loss == "nbinom":
        return (loss, link, {"theta": 1 / float(family.alpha)}) if family.alpha > 0 else ("poisson", link, {})
    if loss != "tweedie":
        return loss, link, {}
    power = float(family.var_power)
    if 1 < power < 2:
        return loss, link, {"power": power}
    if power not in _TWEEDIE_SPECIAL_CASES:
        raise ArgumentError(f"A Tweedie family needs a var_power of 0, 3, or from 1 to 2, not {power:g}.")
    return _TWEEDIE_SPECIAL_CASES[int(power)], link, {}


def _link_name(link: Any) -> str:
    kind = type(link)
    if kind.__module__ != f"{_MODULE}.links":
        # A subclass can compute anything, whatever it is called.
        return f"{kind.__module__}.{kind.__name__}"
    if hasattr(link, "power"):
        return _POWER_LINKS.get(link.power, f"power {link.power:g}")
    return kind.__name__.lower().replace("cauchy", "cauchit")
