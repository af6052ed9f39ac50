"""Several objectives as one family: their outputs side by side, and the weighted mean of their losses."""

import copy
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from dataclasses import replace
from typing import Self

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from pycito.families.base import Baseline, Family, Units
from pycito.families.custom import Custom
from pycito.families.heads import BoundObjective, Head
from pycito.families.numerics import Values, one_member, to_numpy
from pycito.families.objectives.binding import Maker, bind_objectives, targets_of
from pycito.families.objectives.normalization import parameters_on
from pycito.families.objectives.specs import Objectives, annealed
from pycito.families.parameters import Parameters
from pycito.formula.response import Response


def heads_of(family: Family) -> Sequence[Head]:
    """The losses that have outputs of their own."""
    return family.heads if isinstance(family, Joint) else [Head(family, "", *[slice(None)] * 5)]


def trades_off(family: Family) -> bool:
    """Whether objectives pull at the same output, so that fitting it further would shift their balance."""
    return isinstance(family, Joint) and len(family.heads) < len(family.objectives)


class Joint(Family):
    """The weighted mean of several objectives, which are its terms.

    `loss` takes annealed values at their caps, so that all epochs compare. A normalised objective counts as 1
    at the intercept-only fit. `weight_shares` are the objectives' weights with sum 1.
    """

    name = "objectives"

    def __init__(self, response: Response, given: Objectives, make: Maker) -> None:
        self.given, self.as_cito, self.link_name = given.without_losses(), False, ""
        self.objectives, self.factors = bind_objectives(given, response, make)
        families = [objective.family for objective in self.objectives]
        self.n_terms, self.n_parameters = len(families), sum(f.n_parameters for f in families)
        self.runs_user_code = any(family.runs_user_code for family in families)
        self.tolerance = max(family.tolerance for family in families)
        self.needs_trials = any(head.family.needs_trials for head in self.heads)
        names = [self._names(f"{kind}_names", response) for kind in ("link", "response", "sample", "cdf")]
        self.link_names, self.response_names, self.sample_names, self.cdf_columns = names
        self.term_names = tuple(given.each)
        if len(self.heads) == 1:
            only = self.heads[0].family
            self.classes, self.sample_is_class = only.classes, only.sample_is_class
        self.total_weight = sum(self.weights(None))
        self.weight_shares = tuple(weight / self.total_weight for weight in self.weights(None))

    def _names(self, kind: str, response: Response) -> tuple[str, ...]:
        """With several heads, a class and any name that occurs twice are led by their objective's name."""
        counts = Counter(name for head in self.heads for name in getattr(head.family, kind))
        names, several = [], len(self.heads) > 1
        for head in self.heads:
            labelled = response.columns(self.given.columns_of(head.name)).levels
            for name in getattr(head.family, kind):
                unclear = several and (counts[name] > 1 or (labelled and name not in response.names))
                names.append(f"{head.name}_{name}" if unclear and name != head.name else name)
        return tuple(names)

    @property
    def heads(self) -> list[BoundObjective]:
        return [objective for objective in self.objectives if objective.to_user is None]

    @property
    def cdf_names(self) -> tuple[str, ...]:
        return self.cdf_columns

    @property
    def sample_classes(self) -> tuple[tuple[Hashable, ...] | None, ...]:
        return tuple(classes for head in self.heads for classes in head.family.sample_classes)

    # What changes during training

    @property
    def moves(self) -> bool:
        """Whether training follows anything but `loss`."""
        return self.given.combine == "min_norm" or any(o.is_annealed for o in self.given.each.values())

    def weights(self, epochs_done: int | None) -> list[float]:
        return [annealed(spec.weight, epochs_done) for spec in self.given.each.values()]

    def after(self, epochs_done: int) -> Self:
        """With the weights and arguments of the next epoch."""
        now = copy.copy(self)
        now.objectives = tuple(
            replace(objective, family=copy.copy(objective.family)) for objective in self.objectives
        )
        for objective, spec in zip(now.objectives, self.given.each.values(), strict=True):
            if isinstance(objective.family, Custom):
                objective.family.arguments = {k: annealed(v, epochs_done) for k, v in spec.arguments.items()}
        now.weight_shares = tuple(weight / self.total_weight for weight in self.weights(epochs_done))
        return now

    # The response

    def encode(self, response: Response) -> np.ndarray:
        families, blocks = {objective.name: objective.family for objective in self.objectives}, []
        for objective, factors in zip(self.objectives, self.factors, strict=True):
            to_user = np.repeat([1.0, 0.0], len(objective.family.link_names) if objective.to_user else 0)
            constants = np.tile(np.r_[factors, to_user], (len(response.values), 1))
            blocks += [targets_of(self.given, objective.name, response, families), constants]
        return np.hstack(blocks)

    @property
    def offset_mask(self) -> np.ndarray:
        return np.concatenate([h.family.offset_mask * self.given.each[h.name].offset for h in self.heads])

    def class_codes(self, y: np.ndarray) -> np.ndarray | None:
        head = self.heads[0]
        return None if self.classes is None else head.family.class_codes(y[:, head.targets])

    def check_weights(self) -> None:
        for objective in self.objectives:
            objective.family.check_weights()

    def units(self, y: np.ndarray, offset: np.ndarray | None, standardize: bool, center: bool) -> Units:
        units = super().units(y, None, standardize=False, center=False)
        for head in self.heads:
            part = head.family.units(y[:, head.targets], _offset(head, offset), standardize, center)
            units.shift[head.outputs], units.scale[head.outputs] = part.shift, part.scale
            units.target_shift[head.targets] = part.target_shift
            units.target_scale[head.targets] = part.target_scale
            units.target_scale[head.factors] = 1 / head.family.loss_unit(part)
        for objective in self.objectives:
            if objective.to_user:
                np.split(units.target_scale[objective.to_user], 2)[0][:] = 1 / units.scale[objective.outputs]
                np.split(units.target_shift[objective.to_user], 2)[1][:] = -units.shift[objective.outputs]
        return units

    def fit_intercept(
        self, y: np.ndarray, weights: np.ndarray, offset: np.ndarray | None
    ) -> tuple[np.ndarray, Parameters]:
        intercept, parameters = np.zeros(len(self.link_names)), {}
        for objective in self.objectives:
            rows = y[:, objective.targets], objective.weights(weights), _offset(objective, offset)
            if objective.to_user:
                fitted = parameters_on(objective.family, *rows)
            else:
                intercept[objective.outputs], fitted = objective.family.fit_intercept(*rows)
            parameters.update(objective.qualified(fitted))
        return intercept, parameters

    # Loss parameters

    def _gather(self, function: Callable[[BoundObjective], Parameters]) -> Parameters:
        return {name: value for o in self.objectives for name, value in o.qualified(function(o)).items()}

    def initial_raw(self, baseline: Baseline, units: Units, rng: Generator) -> np.ndarray:
        raws = []
        for objective in self.objectives:
            intercept = baseline.intercept[objective.outputs]
            part = Baseline(intercept, objective.parameters(baseline.parameters), baseline.loss)
            raws.append(objective.family.initial_raw(part, objective.units(units), rng))
        return np.concatenate(raws)

    def parameters(self, raw: Tensor, units: Units | None = None) -> Parameters:
        return self._gather(lambda o: o.family.parameters(raw[:, o.raw], units and o.units(units)))

    def raw_from(self, given: dict[str, np.ndarray], raw: np.ndarray, units: Units) -> np.ndarray:
        raw = np.array(raw, dtype=float)
        for objective in self.objectives:
            if values := objective.parameters(given):
                part = raw[objective.raw]
                part[:] = objective.family.raw_from(values, part, objective.units(units))
        return raw

    def parameter_labels(self) -> dict[str, list[tuple[str, str]]]:
        return {
            f"{o.name}.{name}": [(f"{o.name}.{entry}", response or o.name) for entry, response in labels]
            for o in self.objectives
            for name, labels in o.family.parameter_labels().items()
        }

    def pool_parameters(self, parameters: Parameters) -> Parameters:
        return self._gather(lambda o: o.family.pool_parameters(o.parameters(parameters)))

    # Training

    def nll(self, eta: Tensor, y: Tensor, parameters: Parameters) -> Tensor:
        """Each objective's loss of a row, not normalised."""
        return torch.stack(
            [o.family.nll(*o.select(eta, y, parameters)).mean(-1) for o in self.objectives], -1
        )

    def row_losses(self, eta: Tensor, y: Tensor, parameters: Parameters) -> Tensor:
        total = eta.new_zeros(eta.shape[:2])
        for objective, weight in zip(self.objectives, self.weight_shares, strict=True):
            arguments = objective.select(eta, y, parameters)
            objective.family.row_losses(*arguments)  # refuses a function of whole batches
            terms = objective.family.nll(*arguments) * y[..., objective.factors]
            total += weight * (terms.mean(-1) + 1 - objective.at_baseline)
        return total

    def loss(self, eta: Tensor, y: Tensor, share: Tensor, parameters: Parameters) -> Tensor:
        total = eta.new_zeros(len(eta))
        for objective, weight in zip(self.objectives, self.weight_shares, strict=True):
            if weight:
                shift = (1 - objective.at_baseline) * objective.weights(share).sum((1, 2))
                total = total + weight * (objective.loss(eta, y, share, parameters, normalized=True) + shift)
        return total

    def scores(
        self, eta: Tensor, y: np.ndarray, weights: np.ndarray | None, parameters: Parameters
    ) -> list[float]:
        """Each objective's loss, as it would be reported alone, for one member's outputs."""
        weights = np.ones((len(y), 1)) if weights is None else weights
        totals = weights.sum(0)
        targets, share = one_member(y, weights / np.where(totals > 0, totals, 1))
        return [float(o.loss(eta, targets, share, parameters, normalized=False)) for o in self.objectives]

    def backward(self, *tensors: Tensor) -> None:
        self.backward_with(self.weight_shares, *tensors)

    def backward_with(self, weights: Sequence[float], *tensors: Tensor) -> None:
        """`backward` for the sum of the normalised objectives under these weights."""
        eta, y, share, raw, out, out_raw = tensors
        out.zero_()
        out_raw.zero_()
        for objective, weight in zip(self.objectives, weights, strict=True):
            if not weight:
                continue
            (y_part, shares), total = objective.rows(y, share), out[..., objective.outputs]
            slope, raws = torch.empty_like(total), (raw[:, objective.raw], out_raw[:, objective.raw])
            objective.family.backward(objective.eta(eta, y), y_part, shares * weight, raws[0], slope, raws[1])
            total.add_(slope.mul_(y[..., objective.to_user].chunk(2, -1)[0]) if objective.to_user else slope)

    # Prediction

    def link_scale(self, eta: Tensor) -> Tensor:
        return torch.cat([head.family.link_scale(eta[..., head.outputs]) for head in self.heads], -1)

    def mean(self, eta: Tensor, parameters: Parameters) -> Tensor:
        means = [head.family.mean(eta[..., head.outputs], head.parameters(parameters)) for head in self.heads]
        return torch.cat(means, -1)

    def pool_several(self, eta: Tensor, parameters: Parameters) -> Tensor:
        parts = [head.family.pool(eta[..., head.outputs], head.parameters(parameters)) for head in self.heads]
        return torch.cat(parts, -1)

    # Diagnostics

    def observed(self, y: Values) -> np.ndarray:
        return np.concatenate([head.family.observed(y[..., head.targets]) for head in self.heads], -1)

    def residual_parameters(self, eta: Tensor, y: Tensor, weights: Values | None) -> Parameters:
        found: Parameters = {}
        for head in self.heads:
            outputs, targets, _ = head.select(eta, y, {})
            columns = None if weights is None else head.weights(to_numpy(weights).reshape(eta.shape[1], -1))
            found |= head.qualified(head.family.residual_parameters(outputs, targets, columns))
        return found

    def prior_weights(self, weights: np.ndarray) -> np.ndarray:
        priors = np.hstack([head.family.prior_weights(head.weights(weights)) for head in self.heads])
        return priors.repeat([len(head.family.response_names) for head in self.heads], 1)

    def variance(self, eta: Tensor, y: Tensor | None, parameters: Parameters) -> np.ndarray:
        return np.dstack([head.family.variance(*head.select(eta, y, parameters)) for head in self.heads])

    def cdf(self, eta: Tensor, y: Tensor, parameters: Parameters) -> tuple[np.ndarray, np.ndarray]:
        below, at = zip(*(h.family.cdf(*h.select(eta, y, parameters)) for h in self.heads), strict=True)
        return np.dstack(below), np.dstack(at)

    def sample(self, eta: Tensor, y: Tensor | None, parameters: Parameters, rng: Generator) -> np.ndarray:
        return np.dstack([head.family.sample(*head.select(eta, y, parameters), rng) for head in self.heads])

    def metrics(self, mean: Values, y: Values, weights: Values | None) -> dict[str, float]:
        scores = {}
        for head in self.heads:
            columns = None if weights is None else head.weights(to_numpy(weights).reshape(y.shape[-2], -1))
            found = head.family.metrics(mean[..., head.responses], y[..., head.targets], columns)
            scores.update({f"{head.name}_{k}" if len(self.heads) > 1 else k: v for k, v in found.items()})
        return scores


def _offset(head: Head, offset: np.ndarray | None) -> np.ndarray | None:
    return None if offset is None or not offset[:, head.outputs].any() else offset[:, head.outputs]
