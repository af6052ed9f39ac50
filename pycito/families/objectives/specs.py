"""Several objectives for one network, as users describe them."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

from pycito.checks import check_choice, check_count, check_flag, check_names, check_number, suggest
from pycito.errors import ArgumentError, ArgumentTypeError
from pycito.families.from_statsmodels import is_statsmodels_family
from pycito.families.location import quantile

MOST_OBJECTIVES = 100
_OPTIONS = ("loss", "columns", "on", "extra", "weight", "custom_parameters", "arguments", "offset")


@dataclass(frozen=True)
class Annealed:
    """A value that moves after each epoch, as `anneal` returns it."""

    start: float
    step: float
    cap: float


def anneal(start: float, step: float, cap: float) -> Annealed:
    """A weight or an argument of an objective that moves by `step` after each epoch, until it is `cap`.

    Examples
    --------
    >>> anneal(0, 0.1, 1)
    Annealed(start=0.0, step=0.1, cap=1.0)
    """
    start, step, cap = check_number("start", start), check_number("step", step), check_number("cap", cap)
    if cap != start and (cap - start) * step <= 0:
        raise ArgumentError(
            f"Steps of {step:g} never lead from {start:g} to the cap {cap:g}. "
            f"Give a step {'above' if cap > start else 'below'} 0."
        )
    return Annealed(start, step, cap)


def annealed(value: Any, epochs_done: int | None) -> Any:
    """The value after so many epochs; with None, the one that it ends on."""
    if not isinstance(value, Annealed):
        return value
    if epochs_done is None:
        return value.cap
    low, high = sorted((value.start, value.cap))
    return min(max(value.start + value.step * epochs_done, low), high)


@dataclass(frozen=True)
class Objective:
    """A loss with its columns and options, as `objective` returns it."""

    loss: Any
    columns: tuple[str, ...] = ()
    on: str | None = None
    extra: dict[str, str] = field(default_factory=dict)  # the column of each argument
    weight: float | Annealed = 1.0
    custom_parameters: dict[str, Any] = field(default_factory=dict)
    arguments: dict[str, Any] = field(default_factory=dict)
    offset: bool = True
    is_function: bool = False

    @property
    def is_annealed(self) -> bool:
        return any(isinstance(value, Annealed) for value in (self.weight, *self.arguments.values()))


def objective(
    loss: Any,
    columns: str | Sequence[str] | None = None,
    *,
    on: str | None = None,
    extra: str | Sequence[str] | Mapping[str, str] | None = None,
    weight: float | Annealed = 1.0,
    custom_parameters: Mapping[str, Any] | None = None,
    arguments: Mapping[str, Any] | None = None,
    offset: bool = True,
) -> Objective:
    """One entry of `objectives`, for when a loss alone does not say enough.

    Parameters
    ----------
    loss
        A name, a statsmodels family, ``quantile([...])`` or a function, as for ``dnn(loss=...)``.
    columns
        The response columns that it predicts, with outputs of its own. By default the one that it is
        named after.
    on
        Instead, the name of an objective whose outputs it also judges. A function then gets those as
        ``pred``, on the link scale, and that objective's response as ``true``.
    extra
        Columns that a function needs and that are not predicted, or a dict of them by argument name. Each
        arrives as a keyword, shaped (row, 1); a factor as its codes from 0.
    weight
        A number from 0, or ``anneal(...)``.
    custom_parameters
        The first values of a function's trainable arguments.
    arguments
        A function's fixed arguments by name. Each may be ``anneal(...)``.
    offset
        Whether the formula's ``offset()`` is added to its outputs.

    Examples
    --------
    >>> objective("binomial", ["wins", "losses"], weight=2).columns
    ('wins', 'losses')
    """
    if columns is not None and on is not None:
        raise ArgumentError(
            "An objective has either columns of its own, or judges another with on. Drop one."
        )
    if not isinstance(on, str | None):
        raise ArgumentTypeError(f"on must be the name of another objective, not {on!r}.")
    if not isinstance(extra, Mapping):
        extra = {name: name for name in _names("extra", extra)}
    weight = _number_or_annealed(weight)
    for end in (annealed(weight, 0), annealed(weight, None)):
        check_number("An objective's weight", end, 0)
    made = Objective(
        loss,
        _names("columns", columns),
        on,
        dict(zip(_by_name("extra", extra), _names("extra", list(extra.values()) or None), strict=True)),
        weight if isinstance(weight, Annealed) else float(weight),
        _by_name("custom_parameters", custom_parameters),
        {name: _number_or_annealed(value) for name, value in _by_name("arguments", arguments).items()},
        check_flag("offset", offset),
        callable(loss) and loss is not quantile and not is_statsmodels_family(loss),
    )
    keywords = [*made.extra, *made.custom_parameters, *made.arguments]
    if keywords and not made.is_function:
        raise ArgumentError(
            f"extra, custom_parameters and arguments are for a loss written as a function, not for {loss!r}."
        )
    if twice := [name for name in keywords if [*keywords, "weights"].count(name) > 1]:
        raise ArgumentError(
            f"The function would get {twice[0]!r} twice. Give each entry of extra, custom_parameters and "
            "arguments a name of its own, other than 'weights'."
        )
    return made


@dataclass(frozen=True)
class Objectives:
    """Several losses by name, as `objectives` returns them."""

    each: dict[str, Objective]
    combine: str
    normalize: bool
    keep: int

    def without_losses(self) -> Self:
        """What is still needed once each loss is bound to a family. It is plain data."""
        specs = {name: replace(spec, loss=None, custom_parameters={}) for name, spec in self.each.items()}
        return replace(self, each=specs)

    def columns_of(self, name: str) -> tuple[str, ...]:
        owner = self.each[name].on or name
        return self.each[owner].columns or (owner,)

    @property
    def columns(self) -> tuple[str, ...]:
        """All that the response must hold."""
        used = ([*self.columns_of(name), *spec.extra.values()] for name, spec in self.each.items())
        return tuple(dict.fromkeys(column for columns in used for column in columns))


def objectives(
    losses: Mapping[str, Any], combine: str = "weights", normalize: bool = True, keep: int = 30
) -> Objectives:
    """Several losses for one network, to be passed as ``loss``.

    Parameters
    ----------
    losses
        For each response column its loss, or under any name an ``objective(...)``.
    combine
        "weights" follows the weighted mean of the objectives. "min_norm" follows their common descent
        direction: at each step, the weights with sum 1 that give the shortest gradient.
    normalize
        Divide each objective by the size of its gradient at the start, so that units do not matter.
    keep
        How many epochs of its Pareto front each member keeps the weights of.

    Examples
    --------
    >>> objectives({"mass": "gaussian", "sex": "binomial", "count": "poisson"}).columns
    ('mass', 'sex', 'count')
    """
    if not isinstance(losses, Mapping) or not all(isinstance(name, str) and name for name in losses):
        raise ArgumentTypeError(
            "objectives() takes a dict of losses by name, as in {'mass': 'gaussian', 'sex': 'binomial'}. "
            "For one loss on several columns, write one entry, 'name': objective(loss, columns)."
        )
    if not 2 <= len(losses) <= MOST_OBJECTIVES:
        raise ArgumentError(
            f"objectives() takes 2 to {MOST_OBJECTIVES} objectives, not {len(losses)}. A single loss goes "
            "to loss= itself, and many columns can share one objective(loss, columns)."
        )
    specs = {name: _as_objective(name, value) for name, value in losses.items()}
    owners = [name for name, spec in specs.items() if spec.on is None]
    for name, spec in specs.items():
        if spec.on is not None and spec.on not in owners:
            raise ArgumentError(
                f"The objective {name!r} is on {spec.on!r}, which is no objective with outputs of its own."
                f"{suggest(spec.on, owners)} Those are: {', '.join(owners) or 'none'}."
            )
    weighted = [name for name, spec in specs.items() if spec.weight != 1]
    if check_choice("combine", combine, ("weights", "min_norm")) == "min_norm" and weighted:
        raise ArgumentError(
            f"combine='min_norm' finds the weights itself, but {weighted[0]!r} has one. Leave it out, or "
            "use combine='weights'."
        )
    if not any(annealed(spec.weight, None) for spec in specs.values()):
        raise ArgumentError("Every objective has, or ends on, the weight 0. Give one a positive weight.")
    return Objectives(specs, combine, check_flag("normalize", normalize), check_count("keep", keep, 1))


def _as_objective(name: str, value: Any) -> Objective:
    if isinstance(value, Mapping) and "loss" in value:
        check_names(f"The objective {name!r}", value, _OPTIONS)
        return objective(**value)
    return value if isinstance(value, Objective) else objective(value)


def _number_or_annealed(value: Any) -> Any:
    is_plain_form = isinstance(value, Mapping) and value.keys() == {"start", "step", "cap"}
    return anneal(**value) if is_plain_form else value


def _names(argument: str, value: Any) -> tuple[str, ...]:
    if value is None:
        return ()
    names = tuple(value) if hasattr(value, "__iter__") and not isinstance(value, str) else (value,)
    if not names or not all(isinstance(name, str) for name in names):
        raise ArgumentTypeError(f"{argument} must be a column's name or a list of such, not {value!r}.")
    return names


def _by_name(argument: str, value: Any) -> dict[str, Any]:
    if not isinstance(value, Mapping | None) or not all(isinstance(name, str) for name in value or ()):
        raise ArgumentTypeError(f"{argument} must be a dict by the function's argument names, not {value!r}.")
    return dict(value or {})
