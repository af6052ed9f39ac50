"""Scores that are recorded after each epoch, and that a schedule can watch."""

import inspect
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from pycito.checks import check_choice, check_flag, suggest
from pycito.errors import ArgumentError, ArgumentTypeError
from pycito.families import Family, Head, Joint, heads_of
from pycito.families.metrics import HIGHER_IS_BETTER, arrays_to_score
from pycito.families.responses import are_whole

_AT_K = re.compile(r"(precision|recall)@([1-9][0-9]{0,17})")
_TAKEN = ("member", "epoch", "train_l", "valid_l", "lr", "step")


@dataclass(frozen=True)
class Metric:
    """A named score. Without a `function` it is the built-in one of that name."""

    name: str
    higher_is_better: bool | None
    function: Callable[..., Any] | None = None
    type: str = "response"  # of the predictions that `function` gets
    weighted: bool = False  # whether `function` takes sample_weight

    def direction(self) -> bool:
        """Whether higher is better, for a metric that is monitored."""
        if self.higher_is_better is None:
            raise ArgumentError(
                f"The metric {self.name!r} cannot be monitored, as it is not known whether higher is better. "
                "Pass it as metric(function, higher_is_better=True) or with False."
            )
        return self.higher_is_better

    def __call__(self, mean: np.ndarray, y: np.ndarray, weights: np.ndarray | None, family: Family) -> float:
        """The score of `mean` (row, response) against the targets `y`; NaN if a prediction is not finite."""
        if not len(y) or not np.isfinite(mean).all():
            return math.nan
        weighted = self.weighted and (weights is not None or family.needs_trials)
        mean, observed, weights = arrays_to_score(family, mean, y, weights)
        if self.function is None:
            with np.errstate(over="ignore", invalid="ignore"):
                return _scorer(self.name, family)(mean, observed, weights)
        true, pred = _as_scikit_learn(mean, observed, family, labels=self.type == "class")
        try:
            value = self.function(true, pred, **({"sample_weight": weights.mean(1)} if weighted else {}))
        except Exception as error:
            note = f"The metric {self.name!r} got true shaped {true.shape} and pred shaped {pred.shape}."
            if self.type == "response" and family.scorers().kind != "numbers":
                note += " If it needs predicted classes, pass it as metric(function, type='class')."
            error.add_note(note)
            raise
        number = np.asarray(value)
        if number.size != 1 or not isinstance(number.item(), Real):
            got = f"values of the shape {number.shape}" if number.ndim else repr(value)
            raise ArgumentTypeError(f"The metric {self.name!r} must return one number, not {got}.")
        return float(number.item())


def metric(
    function: Callable[..., Any],
    name: str | None = None,
    higher_is_better: bool | None = None,
    type: str = "response",
) -> Metric:
    """Your own score, for ``dnn(metrics=...)``.

    Parameters
    ----------
    function
        Called as ``function(true, pred)`` with NumPy arrays, as scikit-learn's metrics are, and returns one
        number. Both are shaped (row, response), or (row,) for one response. With classes, ``true`` is each
        row's position among the classes, and ``pred`` the probabilities (row, class), or (row,) those of
        the second of two classes. If it has an argument ``sample_weight``, it gets the rows' weights.
    name
        Its name in ``losses``. By default the function's.
    higher_is_better
        Needed only to monitor it.
    type
        "class" passes predicted classes as ``pred``, coded like ``true``, instead of probabilities.

    Examples
    --------
    >>> def worst(true, pred):
    ...     return abs(true - pred).max()
    >>> metric(worst, higher_is_better=False).name
    'worst'
    """
    if not callable(function) or isinstance(function, Metric):
        raise ArgumentTypeError(f"metric() needs a function of (true, pred), not {function!r}.")
    if name is None:
        named = function.func if isinstance(function, partial) else function
        name = getattr(named, "__name__", named.__class__.__name__).replace("<lambda>", "metric")
    if higher_is_better is not None:
        higher_is_better = check_flag("higher_is_better", higher_is_better)
    type = check_choice("type", type, ("response", "class"))
    return Metric(_check_name(name), higher_is_better, function, type, _takes_weights(function, name))


def read_metrics(value: Any) -> tuple[Metric, ...]:
    """From None, a name, a function, a Metric, a list of those, or a dict of functions by name."""
    if value is None:
        return ()
    if isinstance(value, Mapping):
        return tuple(_read_named(name, entry) for name, entry in value.items())
    return tuple(map(_read_one, value if isinstance(value, list | tuple | np.ndarray) else [value]))


@dataclass(frozen=True)
class Measure:
    """A metric on the outputs of one loss, under its name in `losses`."""

    name: str
    metric: Metric
    head: Head

    def __call__(self, mean: np.ndarray, y: np.ndarray, weights: np.ndarray | None) -> float:
        weights = None if weights is None else self.head.weights(weights)
        return self.metric(mean[:, self.head.responses], y[:, self.head.targets], weights, self.head.family)


def measures(metrics: Sequence[Metric], family: Family) -> list[Measure]:
    """With several responses, a metric is taken for each that it suits."""
    heads = heads_of(family)
    if len(heads) == 1:
        return [Measure(metric.name, metric, heads[0]) for metric in metrics]
    pairs = [(metric, head) for metric in metrics for head in heads if _suits(metric, head.family)]
    return [Measure(f"{head.name}_{metric.name}", metric, head) for metric, head in pairs]


def objective_columns(family: Family) -> tuple[list[str], list[str]]:
    """The names in `losses` of the objectives' scores, and of their weights."""
    names = family.term_names if isinstance(family, Joint) else ()
    return [f"{name}_l" for name in names], [f"{name}_weight" for name in names]


def check_metrics(metrics: Sequence[Metric], family: Family) -> None:
    """Refuse metrics that do not suit the response, and names that `losses` could not tell apart."""
    (scores, weights), taken = objective_columns(family), measures(metrics, family)
    if clashing := [name for name in scores if name in _TAKEN]:
        raise ArgumentError(
            f"An objective's column {clashing[0]!r} clashes with one that losses always has. Rename it, "
            "as in {'name': objective(loss, column)}."
        )
    for metric in metrics:
        if not any(measure.metric is metric for measure in taken):
            raise ArgumentError(f"The metric {metric.name!r} suits none of the objectives. Leave it out.")
    names, fixed = [measure.name for measure in taken], (*_TAKEN, *scores, *weights)
    for measure in taken:
        name, metric, family = measure.name, measure.metric, measure.head.family
        if name in fixed or names.count(name) > 1:
            clash = "a column that losses always has" if name in fixed else "another metric"
            raise ArgumentError(
                f"The name of the metric {name!r} clashes with {clash}. List a metric once, and name "
                "a function with metrics={'name': function}."
            )
        if metric.function is None:
            _scorer(metric.name, family)
        elif not _suits(metric, family):
            raise ArgumentError(
                f"The metric {metric.name!r} has type='class', but the loss {family.name!r} predicts no "
                "classes here. Use type='response'."
            )


def _suits(metric: Metric, family: Family) -> bool:
    if metric.function is None:
        return _split(metric.name)[0] in family.scorers().by_name
    return metric.type != "class" or family.scorers().kind != "numbers"


def direction_of_column(column: str) -> bool | None:
    """Whether higher is better in a column of `losses`; None if its name does not tell."""
    return False if column.endswith("_l") else HIGHER_IS_BETTER.get(_split(column)[0])


def is_metric_name(name: Any) -> bool:
    return _split(str(name).lower())[0] in HIGHER_IS_BETTER


def _read_one(value: Any) -> Metric:
    if isinstance(value, Metric):
        return value
    if callable(value):
        return metric(value)
    if not isinstance(value, str):
        raise ArgumentTypeError(
            f"metrics must be names such as 'auc', or functions of (true, pred), not {value!r}."
        )
    name = value.lower()
    kind = _split(name)[0]
    if kind not in HIGHER_IS_BETTER or name.endswith("@k"):
        hint = "" if name in HIGHER_IS_BETTER else suggest(name, HIGHER_IS_BETTER)
        raise ArgumentError(
            f"The metric {value!r} is not offered.{hint} "
            f"Choose from: {', '.join(HIGHER_IS_BETTER)}, with a number from 1 as k, or pass a function."
        )
    return Metric(name, HIGHER_IS_BETTER[kind])


def _read_named(name: Any, value: Any) -> Metric:
    read = _read_one(value)
    if read.function is None and _check_name(name).lower() != read.name:
        raise ArgumentError(f"The metric {read.name!r} cannot be renamed to {name!r}. Pass it in a list.")
    return read if read.function is None else replace(read, name=_check_name(name))


def _check_name(name: Any) -> str:
    if not isinstance(name, str) or not name:
        raise ArgumentTypeError(f"The name of a metric must be text, not {name!r}.")
    return name


def _takes_weights(function: Callable[..., Any], name: str) -> bool:
    try:
        signature = inspect.signature(function)
    except ValueError:  # a compiled function
        return False
    try:
        signature.bind("true", "pred")
    except TypeError as error:
        raise ArgumentTypeError(f"The metric {name!r} must take (true, pred): {error}.") from None
    return "sample_weight" in signature.parameters


def _split(name: str) -> tuple[str, int]:
    """("recall@k", 5) from "recall@5"; other names have k = 0."""
    match = _AT_K.fullmatch(name)
    return (f"{match[1]}@k", int(match[2])) if match else (name, 0)


def _scorer(name: str, family: Family) -> Callable[..., float]:
    (kind, k), suitable, outputs = _split(name), family.scorers().by_name, len(family.response_names)
    if kind not in suitable:
        others = f"{', '.join(suitable)} or " if suitable else ""
        raise ArgumentError(
            f"The metric {name!r} does not suit this response with the loss {family.name!r}. "
            f"Use {others}a function of (true, pred)."
        )
    if k > outputs > 1:
        raise ArgumentError(f"The metric {name!r} asks for more than the {outputs} outputs. Lower its k.")
    return partial(suitable[kind], k=k) if k else suitable[kind]


def _as_scikit_learn(
    mean: np.ndarray, observed: np.ndarray, family: Family, labels: bool
) -> tuple[np.ndarray, np.ndarray]:
    """`true` and `pred` for a user's function: copies, which it may change."""
    true, pred, kind = observed, mean, family.scorers().kind
    if whole := kind != "numbers" and are_whole(observed):
        true = observed.astype(np.intp)
    if kind == "binary" and labels:
        pred = (mean > 0.5).astype(np.intp)
    elif labels:
        true, pred = observed.argmax(1, keepdims=True), mean.argmax(1, keepdims=True)
    elif whole and kind != "binary" and not family.needs_trials and (observed.sum(1) == 1).all():
        true = observed.argmax(1, keepdims=True)
        pred = mean[:, 1:] if kind == "probabilities" and mean.shape[1] == 2 else mean
    true, pred = (np.array(values[:, 0] if values.shape[1] == 1 else values) for values in (true, pred))
    return true, pred
