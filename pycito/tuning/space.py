"""`tune()`: which values of a setting to try, and the candidates drawn from several of them."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from pycito.checks import check_choice, check_count, check_number
from pycito.errors import ArgumentError, ArgumentTypeError
from pycito.fitting.options import MOST_LAYERS
from pycito.option import optional


@dataclass(frozen=True)
class Tune:
    """The values of one setting to search, as `tune` returns them."""

    lower: Any = None
    upper: Any = None
    fixed: str | None = None
    additional: int | None = None
    values: tuple | None = None

    @property
    def given(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}

    def __repr__(self) -> str:
        return f"tune({', '.join(f'{name}={value!r}' for name, value in self.given.items())})"


def tune(
    lower: Any = None,
    upper: Any = None,
    fixed: str | None = None,
    additional: int | None = None,
    values: Any = None,
) -> Tune:
    """Have a setting of ``dnn`` chosen by cross-validation: ``dnn(..., lr=tune(0.001, 0.1))``.

    It works for hidden, activation, bias, dropout, lambda_, alpha, lr, batchsize and epochs.

    Parameters
    ----------
    lower, upper
        The range to search; for ``hidden``, pairs of (width, depth). Left out, a usual range is searched.
    fixed, additional
        For ``hidden``: hold "width" or "depth" at ``additional``. Bounds and values may then be single
        numbers.
    values
        The values to try, instead of a range; for ``hidden``, pairs of (width, depth).
    """
    if fixed is not None and check_choice("fixed", fixed, ("width", "depth", "both")) == "both":
        fixed = None  # cito's word for tuning both
    if (fixed is None) != (additional is None):
        raise ArgumentError("tune() takes fixed and additional together, as in fixed='depth', additional=2.")
    if values is not None:
        if lower is not None or upper is not None:
            raise ArgumentError("tune() takes either values, or lower and upper.")
        if isinstance(values, str) or not hasattr(values, "__len__") or not len(values):
            raise ArgumentTypeError(f"values must be a list with at least one entry, not {values!r}.")
        values = tuple(np.asarray(values).tolist() if hasattr(values, "shape") else values)
    return Tune(lower, upper, fixed, additional, values)


class Span(NamedTuple):
    """An interval to draw from. A default `upper` may rise as far as `ceiling`."""

    lower: float
    upper: float
    logarithmic: bool = True
    whole: bool = False
    ceiling: float = math.inf

    def within(self, name: str, lower: Any, upper: Any) -> Self:
        """This range with the user's bounds. One that they left out gives way to the other."""
        check = optional(check_count if self.whole else check_number, int(self.whole))
        low, high = check(f"lower of {name}", lower), check(f"upper of {name}", upper)
        if low is None:
            low = self.lower if high is None or self.lower < high else high / 10
        if high is None:
            high = self.upper if low < self.upper else max(low, min(10 * low, self.ceiling))
        if low > high:
            raise ArgumentError(f"tune() for {name} has lower={low:g} above upper={high:g}. Swap them.")
        return self._replace(lower=max(low, self.whole), upper=high)

    def at(self, share: float) -> float:
        low, high = self.lower, self.upper + self.whole
        if self.logarithmic and high > 0:
            low = low or high * 1e-4
            value = low * (high / low) ** share
        else:
            value = low + (high - low) * share
        value = float(np.clip(value, self.lower, high))
        return min(math.floor(value), int(self.upper)) if self.whole else value


CHOICES = {
    "activation": ("relu", "leaky_relu", "elu", "selu", "gelu", "silu", "tanh", "softplus"),
    "bias": (True, False),
}
WIDTHS, DEPTHS = Span(8, 128, whole=True), Span(1, 4, logarithmic=False, whole=True)
RANGES = {
    "lr": Span(1e-3, 1e-1),
    "lambda_": Span(1e-5, 1e-1),
    "alpha": Span(0, 1, logarithmic=False, ceiling=1),
    "dropout": Span(0, 0.5, logarithmic=False, ceiling=0.9),
    "epochs": Span(20, 300, whole=True),
}
TUNABLE = ("hidden", *CHOICES, *RANGES, "batchsize")


def draw_candidates(
    tuned: Mapping[str, Tune], count: int, n_rows: int, rng: np.random.Generator
) -> list[dict]:
    """A Latin hypercube, so that few candidates still cover each range. Listed values take turns, and
    every combination of them comes up before any is repeated."""
    listed = {name: values for name, spec in tuned.items() if (values := _listed(name, spec))}
    picks = _combinations([len(values) for values in listed.values()], count, rng)
    columns = {name: [listed[name][k] for k in picked] for name, picked in zip(listed, picks, strict=True)}

    def spread(within: Span) -> list:
        return [within.at(share) for share in ((rng.permutation(count) + rng.random(count)) / count).tolist()]

    batchsizes = Span(max(min(8, n_rows // 4), n_rows // 200, 1), max(n_rows // 2, 2), whole=True)
    usual = RANGES | {"batchsize": batchsizes}
    for name, spec in tuned.items():
        if name in listed:
            continue
        if name == "hidden":
            lower, upper = _pair(spec, spec.lower), _pair(spec, spec.upper)
            widths = spread(WIDTHS.within("the width of hidden", lower[0], upper[0]))
            depths = spread(DEPTHS.within("the depth of hidden", lower[1], upper[1]))
            columns[name] = list(map(_layers, widths, depths))
        else:
            columns[name] = spread(usual[name].within(name, spec.lower, spec.upper))
    return [{name: columns[name][k] for name in tuned} for k in range(count)]


def _combinations(sizes: list[int], count: int, rng: np.random.Generator) -> list[np.ndarray]:
    if not sizes or math.prod(sizes) > 2 * count:
        return [rng.permutation(np.resize(rng.permutation(size), count)) for size in sizes]
    return list(np.unravel_index(np.resize(rng.permutation(math.prod(sizes)), count), sizes))


def _listed(name: str, spec: Tune) -> tuple | None:
    if spec.fixed and name != "hidden":
        raise ArgumentError(f"fixed and additional serve the tuning of hidden, not of {name}.")
    if name in CHOICES and (spec.lower is not None or spec.upper is not None):
        raise ArgumentError(f"{name} has no range to tune over. Write tune() or tune(values=[...]).")
    if name == "hidden" and spec.values:
        return tuple(_layers(*_pair(spec, value)) for value in spec.values)
    return spec.values or CHOICES.get(name)


def _pair(spec: Tune, value: Any) -> tuple[Any, Any]:
    single = value is None or (spec.fixed and np.ndim(value) == 0)
    if not single and np.shape(value) != (2,):
        raise ArgumentError(
            f"tune() for hidden takes pairs of (width, depth), not {value!r}. For single numbers, "
            "hold the other with fixed and additional, as in tune(10, 50, fixed='depth', additional=2)."
        )
    width, depth = (value, value) if single else value
    held = spec.additional
    return held if spec.fixed == "width" else width, held if spec.fixed == "depth" else depth


def _layers(width: Any, depth: Any) -> tuple[int, ...]:
    width = check_count("the width of hidden", width, 1)
    return (width,) * check_count("the depth of hidden", depth, 0, MOST_LAYERS)
