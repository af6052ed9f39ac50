"""What training, prediction, simulation and intervals need to know about a loss.

Members come first in every shape. `eta` is the network's output on the link scale, offset included, shaped
(member, row, output); `y` is the encoded response, (member or 1, row, target). Methods work in the dtype
and on the device of `eta`, and hold for the user's units and for standardised units alike.

A new family needs a `name` and `terms`. It may declare `links`, `support` and `estimated`, and add `slopes`
for speed and `distribution` for residuals and simulation.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from pycito.checks import check_names
from pycito.errors import ArgumentError
from pycito.families.links import IDENTITY, Link, Log, Power
from pycito.families.metrics import regression_metrics
from pycito.families.numerics import Values, constant, precise, spread, to_numpy, to_tensor
from pycito.families.optimize import fewer_rows, minimize
from pycito.families.parameters import Fixed, Parameter, Parameters, Transform, check_values
from pycito.families.responses import Support, are_whole, check_columns, numbers
from pycito.families.trials import TRIALS
from pycito.formula.response import Response
from pycito.threads import with_own_threads

_LARGEST_COUNT = 1e15  # NumPy refuses to draw counts from much larger means


@dataclass(frozen=True, eq=False)
class Units:
    """From standardised to the user's units: `eta * scale + shift`, and likewise for the targets."""

    shift: np.ndarray  # (output,)
    scale: np.ndarray
    target_shift: np.ndarray  # (target,)
    target_scale: np.ndarray


@dataclass(frozen=True, eq=False)
class Baseline:
    """The intercept-only fit, in the user's units."""

    intercept: np.ndarray  # (output,), finite
    parameters: Parameters  # of one member
    loss: float


@dataclass(frozen=True, eq=False)
class Guess:
    """Where the search for the baseline starts, or with `exact` the baseline itself."""

    intercept: np.ndarray
    values: dict[str, np.ndarray] = field(default_factory=dict)  # by parameter, in the user's units
    exact: bool = False


class Family:
    """A loss, bound to the response of one fit. It is never changed afterwards, and it pickles."""

    name: str
    links: ClassVar[Mapping[str, Link]] = IDENTITY  # the first is the default
    support = Support()
    estimated: tuple[Parameter, ...] = ()
    discrete = False
    smooth = True  # False if the loss has kinks
    scale_free = False  # whether dividing the response by a constant leaves the model as it is
    needs_float64 = False  # whether `terms` and `slopes` lose too many digits in float32
    runs_user_code = False
    costly = False  # whether `backward` returns the loss in the user's units, to save computing it again
    baseline_rows = math.inf  # a costly family searches for its baseline on a sample of this size
    tolerance = 1e-12  # a search has converged once the loss falls by less than this part of itself

    link_names: tuple[str, ...]  # one per network output
    response_names: tuple[str, ...]  # one per column of `mean`
    sample_names: tuple[str, ...]  # one per column of `encode` and of `sample`
    classes: tuple[Hashable, ...] | None = None
    sample_is_class = False  # whether `sample` is one column of codes into `classes`
    needs_trials = False  # whether `sample` reads each row's number of trials from `y`
    wants_weights = False  # whether the user's weights are the last columns of `y`, and not in `share`
    n_terms: int  # the last axis of `nll`
    n_parameters: int = 0  # the length of a member's raw vector of loss parameters

    def __init__(
        self,
        response: Response,
        *,
        as_cito: bool = False,
        link: str | None = None,
        fixed: Mapping[str, float] | None = None,
        name: str | None = None,
    ) -> None:
        self.name = name or self.name
        self.as_cito = as_cito
        self.link_name = link or next(iter(self.links))
        if self.link_name not in self.links:
            raise ArgumentError(
                f"The link {link!r} is not offered for the loss {self.name!r}. "
                f"Choose from: {', '.join(self.links)}."
            )
        self.link_names = self.response_names = self.sample_names = response.names
        self.n_terms = len(response.names)
        self.link = self.links[self.link_name]
        self.bind(response)
        if fixed:
            self.estimated = tuple(
                Parameter(p.name, Fixed(fixed[p.name])) if p.name in fixed else p for p in self.estimated
            )
        self.n_parameters += len(self.estimated) * self.n_terms

    # The response

    def bind(self, response: Response) -> None:
        """Learn what depends on the training response, and refuse one that does not fit."""
        y = self.encode(response)
        self.link = self.link.adapted_to(y)

    def encode(self, response: Response) -> np.ndarray:
        """The targets, float64 and shaped (row, target). Refuses values that do not fit the loss."""
        check_columns(response, len(self.sample_names))
        return numbers(response, self.name, self.support)

    @property
    def offset_mask(self) -> np.ndarray:
        """1 for each output that an `offset()` is added to, else 0."""
        return np.ones(len(self.link_names))

    @property
    def cdf_names(self) -> tuple[str, ...]:
        """One per column of `cdf`."""
        return self.response_names

    @property
    def sample_classes(self) -> tuple[tuple[Hashable, ...] | None, ...]:
        """For each column of `sample`, the classes that it holds codes into, if any."""
        return (self.classes if self.sample_is_class else None,) * len(self.sample_names)

    def class_codes(self, y: np.ndarray) -> np.ndarray | None:
        """Each row's position in `classes`, or None if a row is not of one class."""
        return None

    def check_weights(self) -> None:
        """Refuse row and class weights if the loss cannot use them."""

    def units(self, y: np.ndarray, offset: np.ndarray | None, standardize: bool, center: bool) -> Units:
        """The scaling of a location or scale family; the identity for any other, or without `standardize`."""
        n_outputs, n_targets = len(self.link_names), y.shape[1]
        same = Units(np.zeros(n_outputs), np.ones(n_outputs), np.zeros(n_targets), np.ones(n_targets))
        if standardize and self.scale_free:
            size = spread(y, center=False)
            if isinstance(self.link, Power):
                return replace(same, scale=self.link.eta(size), target_scale=size)
            if isinstance(self.link, Log) and center:
                return replace(same, shift=np.log(size), target_scale=size)
        return same

    def loss_unit(self, units: Units) -> np.ndarray:
        """By how much the terms in the user's units move when the standardised ones move by 1."""
        return np.ones(1)

    # The intercept-only fit

    def guess(self, y: np.ndarray, weights: np.ndarray, offset: np.ndarray | None) -> Guess:
        return Guess(self.link.intercept(y, weights, offset))

    def baseline(self, y: np.ndarray, weights: np.ndarray | None, offset: np.ndarray | None) -> Baseline:
        """The best constant output. `weights` is (row, 1 or term) and `offset` is (row, output)."""
        weights = np.ones((len(y), 1)) if weights is None else weights
        guess = self.guess(y, weights, offset)
        share = weights / len(y)
        offset = np.zeros((len(y), len(self.link_names))) if offset is None else offset
        if guess.exact:
            intercept = guess.intercept
            parameters = {name: to_tensor(value)[None] for name, value in guess.values.items()}
        else:
            # cito's parametrisations have limits and are badly conditioned.
            twin = copy.copy(self)
            twin.as_cito = False
            intercept, parameters = twin._search(guess, y, share, offset)
        eta, targets, shares = (to_tensor(values)[None] for values in (offset + intercept, y, share))
        return Baseline(intercept, parameters, float(self.loss(eta, targets, shares, parameters)))

    @with_own_threads  # the pools of torch and SciPy would take turns, each spinning while the other works
    def _search(
        self, guess: Guess, y: np.ndarray, share: np.ndarray, offset: np.ndarray
    ) -> tuple[np.ndarray, Parameters]:
        units = self.units(y, offset, standardize=True, center=True)
        y, share, offset = self._rows_to_search(y, share, offset)
        scaled = ((y - units.target_shift) / units.target_scale, share, offset / units.scale)
        targets, shares, offsets = (to_tensor(values)[None] for values in scaled)
        n_outputs = len(self.link_names)

        def objective(point: np.ndarray) -> tuple[float, np.ndarray]:
            eta, raw = offsets + to_tensor(point[:n_outputs]), to_tensor(point[None, n_outputs:])
            by_eta, by_raw = torch.empty_like(eta), torch.empty_like(raw)
            self.backward(eta, targets, shares, raw, by_eta, by_raw)
            value = float(self.loss(eta, targets, shares, self.parameters(raw)))
            return value, torch.cat([by_eta[0].sum(0), by_raw[0]]).numpy()

        raw = self.raw_from(guess.values, np.zeros(self.n_parameters), units)
        start = np.concatenate([(guess.intercept - units.shift) / units.scale, raw])
        best = minimize(objective, start, self.tolerance)
        intercept = best[:n_outputs] * units.scale + units.shift
        return intercept, self.parameters(to_tensor(best[None, n_outputs:]), units)

    def _rows_to_search(
        self, y: np.ndarray, share: np.ndarray, offset: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        return fewer_rows(y, share, offset, self.baseline_rows)

    # Loss parameters

    def _transform(self, parameter: Parameter) -> Transform:
        return parameter.cito[0] if self.as_cito and parameter.cito else parameter.transform

    def initial_raw(self, baseline: Baseline, units: Units, rng: np.random.Generator) -> np.ndarray:
        """One member's raw loss parameters before training."""
        raw = np.empty((len(self.estimated), self.n_terms))
        for row, parameter in zip(raw, self.estimated, strict=True):
            if self.as_cito and parameter.cito:
                row[:] = parameter.cito[1]
            else:
                value = to_numpy(baseline.parameters[parameter.name])[0] / _unit(parameter, units)
                row[:] = parameter.transform.raw(value).clip(-parameter.start_within, parameter.start_within)
        return raw.ravel()

    def parameters(self, raw: Tensor, units: Units | None = None) -> Parameters:
        """What raw vectors (member, n_parameters) stand for: standardised, or with `units` the user's."""
        values = {}
        for parameter, part in zip(self.estimated, raw.split(self.n_terms, -1), strict=False):
            value = self._transform(parameter).value_and_slope(part)[0]
            values[parameter.name] = (
                value if units is None else value * raw.new_tensor(_unit(parameter, units))
            )
        return values

    def raw_from(self, given: dict[str, np.ndarray], raw: np.ndarray, units: Units) -> np.ndarray:
        """One member's `raw`, with the parameters in `given` (the user's units) put in."""
        check_names(f"The loss {self.name!r}", given, [parameter.name for parameter in self.estimated])
        rows = np.array(raw, dtype=float).reshape(len(self.estimated), self.n_terms)
        for row, parameter in zip(rows, self.estimated, strict=True):
            if parameter.name in given:
                transform, unit = self._transform(parameter), _unit(parameter, units)
                wanted = check_values(parameter.name, given[parameter.name], (self.n_terms,))
                row[:] = transform.raw(wanted / unit)
                reached = transform.value_and_slope(to_tensor(row))[0].numpy() * unit
                if not np.allclose(reached, wanted, rtol=1e-5, atol=0):
                    raise ArgumentError(
                        f"The loss parameter {parameter.name!r} cannot be {wanted.tolist()}. The nearest "
                        f"that the loss {self.name!r} allows is {[float(f'{x:.10g}') for x in reached]}."
                    )
        return rows.ravel()

    def parameter_labels(self) -> dict[str, list[tuple[str, str]]]:
        """For each parameter, a (name, response) per entry of one member's flattened values."""
        return {p.name: [(p.name, response) for response in self.response_names] for p in self.estimated}

    # Training

    def terms(self, eta: Tensor, y: Tensor, *values: Tensor) -> Tensor:
        """`nll`, given the parameters in the order of `estimated`, each shaped (member, 1, response)."""
        raise NotImplementedError

    def slopes(self, eta: Tensor, y: Tensor, *values: Tensor) -> Sequence[Tensor] | None:
        """The derivatives of `terms` by `eta` and by each parameter. None leaves them to autograd."""
        return None

    def _values(self, parameters: Parameters) -> list[Tensor]:
        return [parameters[parameter.name].unsqueeze(1) for parameter in self.estimated]

    def nll(self, eta: Tensor, y: Tensor, parameters: Parameters) -> Tensor:
        """The unreduced loss, shaped (member, row, term). A row's loss is the mean of its terms."""
        arguments = [eta, y, *self._values(parameters)]
        terms = self.terms(*(map(precise, arguments) if self.needs_float64 else arguments))
        return terms if terms.dtype == eta.dtype else terms.to(eta.dtype)

    def row_losses(self, eta: Tensor, y: Tensor, parameters: Parameters) -> Tensor:
        """Shaped (member, row)."""
        return self.nll(eta, y, parameters).mean(-1)

    def loss(self, eta: Tensor, y: Tensor, share: Tensor, parameters: Parameters) -> Tensor:
        """Each member's loss on a batch, shaped (member,).

        `share` is each row's part of the batch's mean, (member, row, 1 or term): its weight over the number
        of rows, and 0 for padding.
        """
        total = (self.nll(eta, y, parameters) * share).sum((1, 2))
        return total if self.n_terms == 1 else total / self.n_terms

    def backward(
        self, eta: Tensor, y: Tensor, share: Tensor, raw: Tensor, out: Tensor, out_raw: Tensor
    ) -> Any:
        """Write the gradients of `loss`: by `eta` into `out`, and by `raw` into `out_raw`."""
        arguments, chains = [precise(eta), precise(y)] if self.needs_float64 else [eta, y], []
        if self.estimated:
            parts = self._by_parameter(precise(raw) if self.needs_float64 else raw)
            for parameter, part in zip(self.estimated, parts, strict=True):
                value, chain = self._transform(parameter).value_and_slope(part)
                arguments.append(value)
                chains.append(chain)
        slopes = self.slopes(*arguments)
        if slopes is None:
            self.backward_by_autograd(eta, y, share, raw, out, out_raw)
            return
        share = self._per_term(precise(share) if self.needs_float64 else share)
        torch.mul(slopes[0], share, out=out)
        if chains:
            for slope, chain, part in zip(slopes[1:], chains, self._by_parameter(out_raw), strict=True):
                torch.mul((slope * share).sum(1, keepdim=True), chain, out=part)

    def bound_backward(self, *tensors: Tensor) -> Callable[[], Any]:
        """`backward` on buffers that stay the same from step to step."""
        return partial(self.backward, *tensors)

    def backward_by_autograd(
        self, eta: Tensor, y: Tensor, share: Tensor, raw: Tensor, out: Tensor, out_raw: Tensor
    ) -> Tensor:
        with torch.inference_mode(False), torch.enable_grad():
            # Autograd cannot keep tensors that were made in inference mode, but it can keep their copies.
            eta, y, share, raw = (x.clone() if x.is_inference() else x.detach() for x in (eta, y, share, raw))
            inputs = eta.requires_grad_(), raw.requires_grad_()
            losses = self.loss(eta, y, share, self.parameters(raw))
            total = losses.sum()
            gradients = torch.autograd.grad(total, inputs, allow_unused=True) if total.requires_grad else None
        for target, gradient in zip((out, out_raw), gradients or (None, None), strict=True):
            if gradient is None:
                target.zero_()
            else:
                target.copy_(gradient)
        return losses.detach()

    def _per_term(self, share: Tensor) -> Tensor:
        return share if self.n_terms == 1 else share / constant(self.n_terms, share.dtype)

    def _by_parameter(self, raw: Tensor) -> Sequence[Tensor]:
        raw = raw.unsqueeze(1)
        return (raw,) if len(self.estimated) == 1 else raw.chunk(len(self.estimated), -1)

    # Prediction

    def link_scale(self, eta: Tensor) -> Tensor:
        """What `predict(type="link")` shows."""
        return eta

    def mean(self, eta: Tensor, parameters: Parameters) -> Tensor:
        """What `predict(type="response")` shows, shaped (member, row, response). Twice differentiable."""
        return self.link.mean(eta)

    def pool(self, eta: Tensor, parameters: Parameters) -> Tensor:
        """The output (1, row, output) whose mean, under `pool_parameters`, is the members' average mean.

        `model.net` records this and `link_scale`, so they use only torch and do not branch on values.
        """
        return eta if len(eta) == 1 else self._pool(eta, parameters)

    def _pool(self, eta: Tensor, parameters: Parameters) -> Tensor:
        return self.link.pool(eta)

    def pool_parameters(self, parameters: Parameters) -> Parameters:
        """The members' medians, as one member. A single huge theta would dominate a mean."""
        return {name: value.quantile(0.5, 0, keepdim=True) for name, value in parameters.items()}

    def predict_class(self, mean: Values) -> np.ndarray:
        """Codes into `classes` for means shaped (..., response); -1 where the mean is NaN."""
        if self.classes is None:
            raise ArgumentError(
                f"type='class' needs a response with one class per row, and this {self.name!r} model has "
                "none. Use type='response', or if the numbers are labels, fit with loss='cross-entropy'."
            )
        mean = to_numpy(mean)
        codes = mean[..., 0] > 0.5 if mean.shape[-1] == 1 else mean.argmax(-1)
        return np.where(np.isnan(mean).any(-1), -1, codes)

    # Diagnostics: in the user's units, with NumPy arrays as results

    def observed(self, y: Values) -> np.ndarray:
        """Targets or samples, shaped (..., target), on the scale of `mean`."""
        return to_numpy(y)

    def residual_parameters(self, eta: Tensor, y: Tensor, weights: Values | None) -> Parameters:
        """What `variance`, `cdf` and `sample` need beyond the trained parameters, from the residuals."""
        return {}

    def weights_are_trials(self, y: np.ndarray, weights: np.ndarray) -> bool:
        """Whether `y` holds shares of `weights` trials. `cdf` and `sample` then take the parameter TRIALS."""
        return False

    def prior_weights(self, weights: np.ndarray) -> np.ndarray:
        """What divides each row's `variance` in a Pearson residual, from the user's weights (row, column).

        A continuous response's spread was fitted to all rows, so it is that of a row of average weight.
        """
        return weights if self.discrete else weights * (weights > 0).mean(0) / weights.mean(0).clip(1e-300)

    def distribution(self, eta: Tensor, y: Tensor | None, parameters: Parameters) -> Any:
        """The response's distribution: an object with `var`, `cdf` and `rvs`, as SciPy's frozen ones have."""
        raise ArgumentError(
            f"The loss {self.name!r} does not say how the response is distributed, so there are no Pearson "
            "or quantile residuals and nothing to simulate from. Fit a likelihood such as 'gaussian'."
        )

    def _arrays(self, parameters: Parameters) -> list[np.ndarray]:
        return [to_numpy(value) for value in self._values(parameters)]

    def variance(self, eta: Tensor, y: Tensor | None, parameters: Parameters) -> np.ndarray:
        """The variance of `observed(y)`, shaped as `mean`."""
        with np.errstate(all="ignore"):
            return self.distribution(eta, y, parameters).var()

    def cdf(self, eta: Tensor, y: Tensor, parameters: Parameters) -> tuple[np.ndarray, np.ndarray]:
        """The probabilities of a response below `y`, and of one at most `y`; each (member, row, column)."""
        distribution, values = self.distribution(eta, y, parameters), self._outcomes(y)
        if TRIALS in parameters:
            values = (values * to_numpy(parameters[TRIALS])).round()
        if self.discrete and not are_whole(values):
            raise ArgumentError(
                f"Quantile residuals of the loss {self.name!r} need whole numbers, but the response has "
                "fractions. Use type='pearson'."
            )
        at = distribution.cdf(values)
        return (distribution.cdf(values - 1) if self.discrete else at), at

    def _outcomes(self, y: Tensor) -> np.ndarray:
        """The targets as values of `distribution`."""
        return to_numpy(y)

    def sample(
        self, eta: Tensor, y: Tensor | None, parameters: Parameters, rng: np.random.Generator
    ) -> np.ndarray:
        """A draw of the targets, shaped (member, row, target); NaN where the model gives no finite mean.

        Without `y`, a row has one trial.
        """
        limit = _LARGEST_COUNT if self.discrete else math.inf
        usable = (self.mean(eta, parameters).abs() < limit).all(-1) & eta.isfinite().all(-1)
        for value in parameters.values():
            usable = usable & value.isfinite().reshape(len(value), -1).all(-1, keepdim=True)
        if y is not None and self.needs_trials:
            usable = usable & y.isfinite().all(-1)
        draws = np.full((*usable.shape, len(self.sample_names)), np.nan)
        members = usable.any(-1)
        if members.any():
            # NumPy refuses a whole array for one invalid entry.
            eta = eta.where(usable.unsqueeze(-1), 0.0)[members]
            y = None if y is None else y.expand(len(members), -1, -1)[members].nan_to_num()
            kept = {name: x.expand(len(members), *x.shape[1:])[members] for name, x in parameters.items()}
            draws[members.cpu().numpy()] = self._draw(eta, y, kept, rng)
        draws[~usable.cpu().numpy()] = np.nan
        if TRIALS in parameters:
            trials = to_numpy(parameters[TRIALS])
            draws /= np.where(trials > 0, trials, np.nan)
        return draws

    def _draw(
        self, eta: Tensor, y: Tensor | None, parameters: Parameters, rng: np.random.Generator
    ) -> np.ndarray:
        return self.distribution(eta, y, parameters).rvs((*eta.shape[:2], self.n_terms), random_state=rng)

    def metrics(self, mean: Values, y: Values, weights: Values | None) -> dict[str, float]:
        """The usual scores of one prediction (row, response) against complete targets (row, target)."""
        mean, y = (to_numpy(values).reshape(values.shape[-2:]) for values in (mean, y))
        weights = np.ones((len(y), 1)) if weights is None else to_numpy(weights).reshape(len(y), -1)
        return self._scores(mean, y, weights)

    def _scores(self, mean: np.ndarray, y: np.ndarray, weights: np.ndarray) -> dict[str, float]:
        return regression_metrics(mean, self.observed(y), weights)


def _unit(parameter: Parameter, units: Units) -> np.ndarray:
    return units.target_scale**parameter.dimension
