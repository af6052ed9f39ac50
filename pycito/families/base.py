"""What training, prediction, simulation and intervals need to know about a loss.

Members come first in every shape. `eta` is the network's output on the link scale, offset included, shaped
(member, row, output); `y` is the encoded response, (member or 1, row, target). Methods work in the dtype
and on the device of `eta`, and hold for the user's units and for standardised units alike.
"""

import math
from collections.abc import Callable, Hashable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, ClassVar

import numpy as np
from numpy.random import Generator
from torch import Tensor

from pycito.checks import check_names
from pycito.errors import ArgumentError
from pycito.families import baseline_search, gradients, sampling
from pycito.families.links import IDENTITY, Link, Log, Power
from pycito.families.metrics import NUMBERS, Scorers, arrays_to_score
from pycito.families.numerics import Values, one_member, precise, spread, to_numpy
from pycito.families.parameters import Fixed, Parameter, Parameters, as_member
from pycito.families.responses import Support, check_columns, numbers
from pycito.formula.response import Response


@dataclass(frozen=True, eq=False)
class Units:
    """The map from standardised to the user's units: `eta * scale + shift`, and likewise for the targets."""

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
    """The start of the search for the baseline, or with `exact` the baseline itself."""

    intercept: np.ndarray
    values: dict[str, np.ndarray] = field(default_factory=dict)  # by parameter, in the user's units
    exact: bool = False


class Family:
    """A loss, bound to the response of one fit. It is never changed afterwards, and it pickles.

    A new one needs a `name` and `terms`. Everything else has a default that follows from those.
    """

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
        self.name, self.as_cito, self.link_name = name or self.name, as_cito, link or next(iter(self.links))
        if self.link_name not in self.links:
            raise ArgumentError(
                f"The link {link!r} is not offered for the loss {self.name!r}. "
                f"Choose from: {', '.join(self.links)}."
            )
        self.link_names = self.response_names = self.sample_names = response.names
        self.link, self.n_terms = self.links[self.link_name], len(response.names)
        self.bind(response)
        if fixed:
            self.estimated = tuple(
                Parameter(p.name, Fixed(fixed[p.name])) if p.name in fixed else p for p in self.estimated
            )
        self.n_parameters += len(self.estimated) * self.n_terms

    # What a new family writes. The parameters follow `eta` and `y` in the order of `estimated`.

    def terms(self, eta: Tensor, y: Tensor, *values: Any, **named: Any) -> Tensor:
        """The loss of each row and response. Each parameter is shaped (member, 1, response)."""
        raise NotImplementedError

    def slopes(self, eta: Tensor, y: Tensor, *values: Any, **named: Any) -> list[Tensor] | None:
        """The derivatives of `terms` by `eta` and by each parameter. None leaves them to autograd."""
        return None

    def distribution(self, eta: Tensor, y: Tensor | None, parameters: Parameters) -> Any:
        """The response's distribution: an object with `var`, `cdf` and `rvs`, as SciPy's frozen ones have."""
        raise ArgumentError(
            f"The loss {self.name!r} does not say how the response is distributed, so there are no Pearson "
            "or quantile residuals and nothing to simulate from. Fit a likelihood such as 'gaussian'."
        )

    def guess(self, y: np.ndarray, weights: np.ndarray, offset: np.ndarray | None) -> Guess:
        """The baseline in closed form, or a start for its search."""
        return Guess(self.link.intercept(y, weights, offset))

    def arrays(self, eta: Tensor, parameters: Parameters) -> list[np.ndarray]:
        """For `distribution`: the link's mean and then each parameter, as arrays that broadcast."""
        return [to_numpy(values) for values in (self.link.mean(eta), *self._values(parameters))]

    # The response

    def bind(self, response: Response) -> None:
        """Learn what depends on the training response, and refuse one that does not fit."""
        self.link = self.link.adapted_to(self.encode(response))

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

    def baseline(self, y: np.ndarray, weights: np.ndarray | None, offset: np.ndarray | None) -> Baseline:
        """The best constant output. `weights` is (row, 1 or term) and `offset` is (row, output)."""
        weights = np.ones((len(y), 1)) if weights is None else weights
        intercept, parameters = self.fit_intercept(y, weights, offset)
        eta = intercept + (np.zeros((len(y), 1)) if offset is None else offset)
        return Baseline(intercept, parameters, self.loss_of_arrays(eta, y, weights / len(y), parameters))

    def fit_intercept(
        self, y: np.ndarray, weights: np.ndarray, offset: np.ndarray | None
    ) -> tuple[np.ndarray, Parameters]:
        """The baseline's intercept and loss parameters."""
        guess = self.guess(y, weights, offset)
        if guess.exact:
            return guess.intercept, as_member(guess.values)
        return baseline_search.search(self, guess, y, weights / len(y), offset)

    # Loss parameters. Training moves raw values, which are free of bounds and units.

    def initial_raw(self, baseline: Baseline, units: Units, rng: Generator) -> np.ndarray:
        """One member's raw loss parameters before training."""
        fitted, scale = baseline.parameters, units.target_scale
        return np.ravel([p.first_raw(fitted[p.name], scale, self.as_cito) for p in self.estimated])

    def parameters(self, raw: Tensor, units: Units | None = None) -> Parameters:
        """What raw vectors (member, n_parameters) stand for: standardised, or with `units` the user's."""
        parts = zip(self.estimated, raw.split(self.n_terms, -1), strict=False)
        scale = units.target_scale if units else None
        return {parameter.name: parameter.value(part, scale, self.as_cito) for parameter, part in parts}

    def raw_from(self, given: dict[str, np.ndarray], raw: np.ndarray, units: Units) -> np.ndarray:
        """One member's `raw`, with the parameters in `given` (the user's units) put in."""
        check_names(f"The loss {self.name!r}", given, [parameter.name for parameter in self.estimated])
        rows = np.array(raw, dtype=float).reshape(len(self.estimated), self.n_terms)
        for row, parameter in zip(rows, self.estimated, strict=True):
            if parameter.name in given:
                row[:] = parameter.raw(given[parameter.name], units.target_scale, self.as_cito, self.name)
        return rows.ravel()

    def parameter_labels(self) -> dict[str, list[tuple[str, str]]]:
        """For each parameter, a (name, response) per entry of one member's flattened values."""
        return {p.name: [(p.name, response) for response in self.response_names] for p in self.estimated}

    def _values(self, parameters: Parameters) -> list[Tensor]:
        return [parameters[parameter.name].unsqueeze(1) for parameter in self.estimated]

    # Training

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

    def loss_of_arrays(self, eta: np.ndarray, y: np.ndarray, share: np.ndarray, values: Parameters) -> float:
        """`loss` of one member, for arrays without the member axis."""
        outputs, targets, shares = one_member(eta, y, share)
        return float(self.loss(outputs, targets, shares, values))

    def backward(
        self, eta: Tensor, y: Tensor, share: Tensor, raw: Tensor, out: Tensor, out_raw: Tensor
    ) -> Any:
        """Write the gradients of `loss`: by `eta` into `out`, and by `raw` into `out_raw`."""
        gradients.by_slopes(self, eta, y, share, raw, out, out_raw)

    def bound_backward(self, *tensors: Tensor) -> Callable[[], Any]:
        """`backward` on buffers that stay the same from step to step."""
        return partial(self.backward, *tensors)

    # Prediction

    def link_scale(self, eta: Tensor) -> Tensor:
        """What `predict(type="link")` shows."""
        return eta

    def mean(self, eta: Tensor, parameters: Parameters) -> Tensor:
        """What `predict(type="response")` shows, shaped (member, row, response). Twice differentiable."""
        return self.link.mean(eta)

    def pool(self, eta: Tensor, parameters: Parameters) -> Tensor:
        """The output (1, row, output) whose mean, under `pool_parameters`, is the members' average mean."""
        return eta if len(eta) == 1 else self.pool_several(eta, parameters)

    def pool_several(self, eta: Tensor, parameters: Parameters) -> Tensor:
        """To override along with `mean`. `model.net` traces it and `link_scale`: only torch, no branches."""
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

    def variance(self, eta: Tensor, y: Tensor | None, parameters: Parameters) -> np.ndarray:
        """The variance of `observed(y)`, shaped as `mean`."""
        with np.errstate(all="ignore"):
            return self.distribution(eta, y, parameters).var()

    def cdf(self, eta: Tensor, y: Tensor, parameters: Parameters) -> tuple[np.ndarray, np.ndarray]:
        """The probabilities of a response below `y`, and of one at most `y`; each (member, row, column)."""
        return sampling.cdf(self, eta, y, parameters)

    def sample(self, eta: Tensor, y: Tensor | None, parameters: Parameters, rng: Generator) -> np.ndarray:
        """Targets (member, row, target), NaN where the mean is not finite. Without `y`, of one trial each."""
        return sampling.sample(self, eta, y, parameters, rng)

    def draw(self, eta: Tensor, y: Tensor | None, parameters: Parameters, rng: Generator) -> np.ndarray:
        """`sample`, where all values are finite."""
        return self.distribution(eta, y, parameters).rvs((*eta.shape[:2], self.n_terms), random_state=rng)

    def scorers(self) -> Scorers:
        """The metrics that suit the response."""
        return NUMBERS

    def metrics(self, mean: Values, y: Values, weights: Values | None) -> dict[str, float]:
        """The usual scores of one prediction (row, response) against complete targets (row, target)."""
        arrays, scorers = arrays_to_score(self, mean, y, weights), self.scorers()
        return {name: scorers.by_name[name](*arrays) for name in scorers.usual}
