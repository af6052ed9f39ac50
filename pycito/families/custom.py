"""A user's function as a loss: what it takes and returns, its parameters and its baseline."""

import inspect
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor
from torch.nn import Module

from pycito.checks import check_names, suggest
from pycito.errors import ArgumentError, ArgumentTypeError, CitoError, warn
from pycito.families.base import Baseline, Guess, Units
from pycito.families.function_loss import FunctionLoss
from pycito.families.metrics import NUMBERS, RANKS, Scorers
from pycito.families.numerics import (
    Values,
    average,
    evenly_spaced,
    one_member,
    robust_spread,
    to_numpy,
    to_tensor,
)
from pycito.families.parameters import Parameters, as_member, check_values
from pycito.families.responses import encode_classes, find_classes, one_hot
from pycito.formula.response import Response

_PROBE_ROWS = (11, 16)  # two batch sizes tell a value per row from a fixed number of values
_TRIAL_ROWS = 500
_FAR_OFF = 1.0  # a first value that costs more than this per row is taken to be in other units


def _arguments(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    try:
        return inspect.signature(function.forward if isinstance(function, Module) else function).parameters
    except (TypeError, ValueError):
        return {}


def wants_weights(loss: object) -> bool:
    """Whether `loss` is a function that applies the row weights itself."""
    return callable(loss) and "weights" in _arguments(loss)


class Custom(FunctionLoss):
    """A user's function as a loss. If it returns one value for a batch, that is the term of every row.

    The function always sees the user's units. For the automatic recipe, whose steps suit values near 1, a
    function of `pred - true` still gets a standardised output: the targets then have a further column per
    output and one for the loss. These hold 1, and once standardised, the factors that `nll` applies.
    """

    def __init__(
        self,
        response: Response,
        function: Callable[..., Any],
        custom_parameters: Mapping[str, Any] | None,
        n_weights: int,
        as_cito: bool,
        extra: Mapping[str, np.ndarray] | None = None,
        arguments: Mapping[str, Any] | None = None,
    ) -> None:
        """The caller appends the columns of `extra` to the targets, before any weights."""
        self.extra, self.arguments = tuple(extra or ()), dict(arguments or {})
        self.n_factors = 0
        self.on_log_scale: tuple[str, ...] = ()
        self.from_baseline: tuple[str, ...] = ()
        name = getattr(function, "__name__", type(function).__name__)
        super().__init__(response, as_cito=as_cito, name=name)
        self.function, self.wants_weights = function, wants_weights(function)
        self.first_values = _read_parameters(custom_parameters)
        self.n_parameters = sum(value.size for value in self.first_values.values())
        self.passed = self._named_parameters()
        y = self.encode(response)
        y = np.hstack([y, *(extra or {}).values(), np.ones((len(y), n_weights if self.wants_weights else 0))])
        self._probe(y)
        if not as_cito:
            self._adapt(y[evenly_spaced(len(y), min(len(y), _TRIAL_ROWS))])

    def bind(self, response: Response) -> None:
        if response.levels is not None:
            self.classes = find_classes(response, self.name)
            self.link_names = self.response_names = self.sample_names = tuple(map(str, self.classes))

    def encode(self, response: Response) -> np.ndarray:
        if self.classes is None:
            y = super().encode(response)
            return np.hstack([y, np.ones((len(y), self.n_factors))])
        return one_hot(encode_classes(response, self.classes), len(self.classes))

    def _named_parameters(self) -> tuple[str, ...]:
        arguments = _arguments(self.function)
        if any(argument.kind is argument.VAR_KEYWORD for argument in arguments.values()):
            return tuple(self.first_values)
        for name in self.first_values:
            if name not in arguments:
                warn(
                    f"The loss {self.name!r} has no argument {name!r}, so that entry of custom_parameters "
                    f"is not trained.{suggest(name, arguments)}"
                )
        return tuple(name for name in self.first_values if name in arguments)

    # Finding out what the function does

    def _probe(self, y: np.ndarray) -> None:
        batches = [y[evenly_spaced(len(y), rows)] for rows in _PROBE_ROWS]
        working, errors = [], []
        for dtype in (torch.float32, torch.float64):
            try:
                shapes = [self._try_batch(to_tensor(batch).to(dtype)) for batch in batches]
                working.append(dtype)
            except Exception as error:
                errors.append(error)
        if not working:
            raise self._failure(errors[0], _PROBE_ROWS[0]) from errors[0]
        # A function that multiplies by a constant matrix works only in that matrix's dtype.
        self.dtype = working[0] if len(working) == 1 else None
        self.per_row = shapes[0] != shapes[1]
        if self.per_row and (shapes[0][1:] != shapes[1][1:] or shapes[0][0] != _PROBE_ROWS[0]):
            raise ArgumentError(
                f"The loss {self.name!r} returned the shape {shapes[0]} for {_PROBE_ROWS[0]} rows. It must "
                "return one number, or one per row, or one per row and output; pred and true are both shaped "
                "(row, output)."
            )
        self.n_terms = math.prod(shapes[0][1:]) if self.per_row else 1

    def _try_batch(self, y: Tensor) -> tuple[int, ...]:
        with torch.inference_mode(False), torch.enable_grad():
            # Inside the domain of logarithms, rates and probabilities alike.
            pred = torch.linspace(0.3, 0.7, len(y) * len(self.link_names), dtype=y.dtype).view(len(y), -1)
            values = {name: torch.tensor(self.first_values[name], dtype=y.dtype) for name in self.passed}
            result = self._call(pred.requires_grad_(), y.clone(), values)
            if not isinstance(result, Tensor):
                raise ArgumentTypeError(
                    f"The loss {self.name!r} must return a torch tensor, not {type(result).__name__}."
                )
            if not result.requires_grad:
                raise ArgumentError(
                    f"The result of the loss {self.name!r} has no gradient by pred. Compute it from pred "
                    "with torch operations, without detach(), item() or NumPy."
                )
            torch.autograd.grad(result.sum(), pred, allow_unused=True)
            return tuple(result.shape)

    def _adapt(self, y: np.ndarray) -> None:
        """Find the parameters that must be positive, and whether only `pred - true` matters."""
        if self.classes is not None:
            return
        true, start = self.observed(y), self.first_values
        size = robust_spread(true)
        pred = true + size * np.random.default_rng(0).normal(size=true.shape)
        value, moves = self._value(pred, y, start), (3 * size, -np.median(true, 0) - size / 3)
        moved = [self._value(pred + by, np.hstack([true + by, y[:, len(by) :]]), start) for by in moves]
        if not (math.isfinite(value) and np.allclose(moved, value, rtol=1e-3, atol=0)):
            return
        self.on_log_scale = tuple(
            name
            for name in self.passed
            if (start[name] > 0).all() and math.isnan(self._value(pred, y, start | {name: -start[name]}))
        )
        if self.passed:
            baseline = self.baseline(y, None, None)
            best = {name: to_numpy(value)[0] for name, value in baseline.parameters.items()}
            flat = np.broadcast_to(baseline.intercept, true.shape)
            self.from_baseline = tuple(
                name
                for name in self.passed
                if self._value(flat, y, best | {name: start[name]}) > baseline.loss + _FAR_OFF
            )
            start = start | {name: best[name] for name in self.from_baseline}
        few = slice(None, None, math.ceil(len(y) / _PROBE_ROWS[1]))  # the function may sum over its rows
        rise = self._value(pred[few], y[few], start) - self._value(true[few], y[few], start)
        # A power of 100 leaves the loss of ordinary data, and so the meaning of a penalty, as it is.
        self.loss_size = 100.0 ** math.trunc(math.log(rise, 100)) if 0 < rise < math.inf else 1.0
        self.n_factors = len(size) + 1

    def _value(self, pred: np.ndarray, y: np.ndarray, values: Mapping[str, np.ndarray]) -> float:
        """The mean loss, or NaN if the function refuses these arguments."""
        eta, targets = one_member(pred, y)
        try:
            return float(self.nll(eta, targets, as_member(values)).mean())
        except CitoError:
            return math.nan

    def units(self, y: np.ndarray, offset: np.ndarray | None, standardize: bool, center: bool) -> Units:
        same = super().units(y, offset, standardize, center)
        if not (standardize and self.n_factors):
            return same
        scale = robust_spread(self.observed(y) - (0 if offset is None else offset), center)
        target_scale = same.target_scale.copy()
        target_scale[len(scale) : len(scale) + self.n_factors] = *(1 / scale), self.loss_size
        return replace(same, scale=scale, target_scale=target_scale)

    def loss_unit(self, units: Units) -> np.ndarray:
        return units.target_scale[[2 * len(self.link_names)]] if self.n_factors else np.ones(1)

    def check_weights(self) -> None:
        if not self.per_row and not self.wants_weights:
            raise ArgumentError(
                f"The loss {self.name!r} returns one number for a whole batch, so its rows cannot be "
                "weighted. Return a value per row, or give the function an argument named weights."
            )

    def class_codes(self, y: np.ndarray) -> np.ndarray | None:
        return None if self.classes is None else self.observed(y).argmax(1)

    # Parameters and the baseline

    def given_parameters(self) -> Parameters:
        return as_member({name: value.copy() for name, value in self.first_values.items()})

    def initial_raw(self, baseline: Baseline, units: Units, rng: Generator) -> np.ndarray:
        fitted = {name: to_numpy(baseline.parameters[name])[0] for name in self.from_baseline}
        return self.raw_from(self.first_values | fitted, np.zeros(self.n_parameters), units)

    def parameters(self, raw: Tensor, units: Units | None = None) -> Parameters:
        parts = (
            raw.split([value.size for value in self.first_values.values()], -1) if self.first_values else ()
        )
        return {
            name: (part.exp() if name in self.on_log_scale else part).reshape(len(raw), *value.shape)
            for (name, value), part in zip(self.first_values.items(), parts, strict=True)
        }

    def raw_from(self, given: dict[str, np.ndarray], raw: np.ndarray, units: Units) -> np.ndarray:
        check_names(f"The loss {self.name!r}", given, list(self.first_values))
        values = {name: value[0].numpy() for name, value in self.parameters(to_tensor(raw)[None]).items()}
        values |= {name: check_values(name, value, values[name].shape) for name, value in given.items()}
        for name in self.on_log_scale:
            if (values[name] <= 0).any():
                raise ArgumentError(
                    f"The loss {self.name!r} needs {name!r} above 0, not {values[name].tolist()}."
                )
            values[name] = np.log(values[name])
        return np.concatenate([np.empty(0), *(value.ravel() for value in values.values())])

    def parameter_labels(self) -> dict[str, list[tuple[str, str]]]:
        return {
            name: [(f"{name}{list(at)}" if value.size > 1 else name, "") for at in np.ndindex(value.shape)]
            for name, value in self.first_values.items()
        }

    def guess(self, y: np.ndarray, weights: np.ndarray, offset: np.ndarray | None) -> Guess:
        """The link is unknown, so this is the best of the usual ones."""
        mean = average(self.observed(y), weights.mean(1, keepdims=True))
        offset = np.zeros((len(y), len(mean))) if offset is None else offset
        candidates = np.array([mean, np.log(np.where(mean > 0, mean, 1)), 0 * mean]) - offset.mean(0)
        share, values = weights / len(y), self.given_parameters()
        losses = [self.loss_of_arrays(offset + intercept, y, share, values) for intercept in candidates]
        return Guess(candidates[np.nan_to_num(losses, nan=math.inf).argmin()], self.first_values)

    def observed(self, y: Values) -> np.ndarray:
        return to_numpy(y)[..., : len(self.link_names)]

    def scorers(self) -> Scorers:
        # Without the link, a class's outputs cannot be compared between rows, as an AUC would.
        return NUMBERS if self.classes is None else RANKS


def _read_parameters(given: Mapping[str, Any] | None) -> dict[str, np.ndarray]:
    if given is None:
        return {}
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        raise ArgumentTypeError(
            f"custom_parameters must be a dict of names and first values, as in {{'scale': 1.0}}, "
            f"not {given!r}."
        )
    if "weights" in given:
        raise ArgumentError("In custom_parameters, the name 'weights' is kept for row weights. Rename it.")
    values = {name: check_values(name, value) for name, value in given.items()}
    if empty := [name for name, value in values.items() if not value.size]:
        raise ArgumentError(
            f"In custom_parameters, {empty[0]!r} has no values. Give it one, or leave it out."
        )
    return values
