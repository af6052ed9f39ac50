"""Several objectives as one family: their outputs side by side, and the weighted mean of their losses."""

from __future__ import annotations

import copy
from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from pycito.families.base import Baseline, Family, Units
from pycito.families.custom import Custom
from pycito.families.heads import BoundObjective, Head
from pycito.families.numerics import Values, to_numpy, to_tensor
from pycito.families.objectives.binding import Maker, bind_objectives, targets_of
from pycito.families.objectives.normalization import baseline_of_judge
from pycito.families.objectives.specs import Objectives, annealed
from pycito.families.parameters import Parameters
from pycito.formula.response import Response


def heads_of(family: Family) -> Sequence[Head]:
    """The losses that have outputs of their own."""
    return family.heads if isinstance(family, Joint) else [Head(family)]


def trades_off(family: Family) -> bool:
    """Whether objectives pull at the same output, so that fitting it further would shift their balance."""
    return isinstance(family, Joint) and len(family.heads) < len(family.aims)


class Joint(Family):
    """Its terms are the objectives. `loss` takes annealed values at their caps, so all epochs compare.

    A normalised objective counts as 1 at the intercept-only fit.
    """

    name = "objectives"

    def __init__(self, response: Response, given: Objectives, make: Maker) -> None:
        self.given, self.as_cito, self.link_name = given.without_losses(), False, ""
        self.aims, self._factors = bind_objectives(given, response, make)
        families = [aim.family for aim in self.aims]
        self.n_terms, self.n_parameters = len(families), sum(each.n_parameters for each in families)
        self.runs_user_code = any(each.runs_user_code for each in families)
        self.tolerance = max(each.tolerance for each in families)
        self.needs_trials = any(head.family.needs_trials for head in self.heads)
        self.link_names, self.response_names, self.sample_names, self._cdf_names = (
            self._names(kind, response)
            for kind in ("link_names", "response_names", "sample_names", "cdf_names")
        )
        self.term_names = tuple(given.each)
        if len(self.heads) == 1:
            only = self.heads[0].family
            self.classes, self.sample_is_class = only.classes, only.sample_is_class
        self.total_weight = sum(self.weights(None))
        self._portions = tuple(weight / self.total_weight for weight in self.weights(None))

    def _names(self, kind: str, response: Response) -> tuple[str, ...]:
        """With several heads, a class and any name that occurs twice are led by their objective's name."""
        each = [(head.name, name) for head in self.heads for name in getattr(head.family, kind)]
        if len(self.heads) == 1:
            return tuple(name for _, name in each)
        counts = Counter(name for _, name in each)
        labelled = {
            head.name for head in self.heads if response.columns(self.given.columns_of(head.name)).levels
        }
        return tuple(
            f"{owner}_{name}"
            if name != owner and (counts[name] > 1 or (owner in labelled and name not in response.names))
            else name
            for owner, name in each
        )

    @property
    def heads(self) -> list[BoundObjective]:
        return [aim for aim in self.aims if aim.to_user is None]

    @property
    def cdf_names(self) -> tuple[str, ...]:
        return self._cdf_names

    @property
    def sample_classes(self) -> tuple[tuple[Hashable, ...] | None, ...]:
        return tuple(classes for head in self.heads for classes in head.family.sample_classes)

    # What changes during training

    @property
    def moves(self) -> bool:
        """Whether training follows anything but `loss`."""
        return self.given.combine == "min_norm" or any(own.is_annealed for own in self.given.each.values())

    def weights(self, epochs_done: int | None) -> list[float]:
        return [annealed(own.weight, epochs_done) for own in self.given.each.values()]

    def after(self, epochs_done: int) -> Joint:
        """With the weights and arguments of the next epoch."""
        now, aims = copy.copy(self), []
        for aim, own in zip(self.aims, self.given.each.values(), strict=True):
            family = copy.copy(aim.family)
            if isinstance(family, Custom):
                family.arguments = {
                    name: annealed(value, epochs_done) for name, value in own.arguments.items()
                }
            aims.append(replace(aim, family=family))
        now.aims = tuple(aims)
        now._portions = tuple(weight / self.total_weight for weight in self.weights(epochs_done))
        return now

    # The response

    def encode(self, response: Response) -> np.ndarray:
        families, blocks = {aim.name: aim.family for aim in self.aims}, []
        for aim, factors in zip(self.aims, self._factors, strict=True):
            to_user = np.repeat([1.0, 0.0], len(aim.family.link_names) if aim.to_user else 0)
            constants = np.tile(np.r_[factors, to_user], (len(response.values), 1))
            blocks += [targets_of(self.given, aim.name, response, families), constants]
        return np.hstack(blocks)

    @property
    def offset_mask(self) -> np.ndarray:
        return np.concatenate([h.family.offset_mask * self.given.each[h.name].offset for h in self.heads])

    def class_codes(self, y: np.ndarray) -> np.ndarray | None:
        head = self.heads[0]
        return None if self.classes is None else head.family.class_codes(y[:, head.targets])

    def check_weights(self) -> None:
        for aim in self.aims:
            aim.family.check_weights()

    def units(self, y: np.ndarray, offset: np.ndarray | None, standardize: bool, center: bool) -> Units:
        units = super().units(y, None, standardize=False, center=False)
        for head in self.heads:
            own = head.family.units(y[:, head.targets], _offset(head, offset), standardize, center)
            units.shift[head.outputs], units.scale[head.outputs] = own.shift, own.scale
            units.target_shift[head.targets] = own.target_shift
            units.target_scale[head.targets] = own.target_scale
            units.target_scale[head.factors] = 1 / head.family.loss_unit(own)
        for aim in self.aims:
            if aim.to_user:
                np.split(units.target_scale[aim.to_user], 2)[0][:] = 1 / units.scale[aim.outputs]
                np.split(units.target_shift[aim.to_user], 2)[1][:] = -units.shift[aim.outputs]
        return units

    def baseline(self, y: np.ndarray, weights: np.ndarray | None, offset: np.ndarray | None) -> Baseline:
        intercept = np.zeros(len(self.link_names))
        parameters: Parameters = {}
        for aim in self.aims:
            rows = y[:, aim.targets], None if weights is None else aim.weights(weights), _offset(aim, offset)
            own = baseline_of_judge(aim.family, *rows) if aim.to_user else aim.family.baseline(*rows)
            parameters |= aim.qualified(own.parameters)
            if not aim.to_user:
                intercept[aim.outputs] = own.intercept
        eta = intercept + (np.zeros((len(y), 1)) if offset is None else offset)
        share = (np.ones((len(y), 1)) if weights is None else weights) / len(y)
        outputs, targets, shares = (to_tensor(values)[None] for values in (eta, y, share))
        return Baseline(intercept, parameters, float(self.loss(outputs, targets, shares, parameters)))

    # Loss parameters

    def initial_raw(self, baseline: Baseline, units: Units, rng: np.random.Generator) -> np.ndarray:
        raws = []
        for aim in self.aims:
            own = Baseline(
                baseline.intercept[aim.outputs], aim.parameters(baseline.parameters), baseline.loss
            )
            raws.append(aim.family.initial_raw(own, aim.units(units), rng))
        return np.concatenate(raws)

    def parameters(self, raw: Tensor, units: Units | None = None) -> Parameters:
        values: Parameters = {}
        for aim in self.aims:
            values |= aim.qualified(aim.family.parameters(raw[:, aim.raw], units and aim.units(units)))
        return values

    def raw_from(self, given: dict[str, np.ndarray], raw: np.ndarray, units: Units) -> np.ndarray:
        raw = np.array(raw, dtype=float)
        for aim in self.aims:
            if own := aim.parameters(given):
                raw[aim.raw] = aim.family.raw_from(own, raw[aim.raw], aim.units(units))
        return raw

    def parameter_labels(self) -> dict[str, list[tuple[str, str]]]:
        return {
            f"{aim.name}.{name}": [
                (f"{aim.name}.{entry}", response or aim.name) for entry, response in labels
            ]
            for aim in self.aims
            for name, labels in aim.family.parameter_labels().items()
        }

    def pool_parameters(self, parameters: Parameters) -> Parameters:
        pooled: Parameters = {}
        for aim in self.aims:
            pooled |= aim.qualified(aim.family.pool_parameters(aim.parameters(parameters)))
        return pooled

    # Training

    def nll(self, eta: Tensor, y: Tensor, parameters: Parameters) -> Tensor:
        """Each objective's own loss of a row."""
        each = [a.family.nll(a.eta(eta, y), y[..., a.targets], a.parameters(parameters)) for a in self.aims]
        return torch.stack([terms.mean(-1) for terms in each], -1)

    def row_losses(self, eta: Tensor, y: Tensor, parameters: Parameters) -> Tensor:
        total = eta.new_zeros(eta.shape[:2])
        for aim, portion in zip(self.aims, self._portions, strict=True):
            arguments = aim.eta(eta, y), y[..., aim.targets], aim.parameters(parameters)
            aim.family.row_losses(*arguments)  # refuses a function of whole batches
            terms = aim.family.nll(*arguments) * y[..., aim.factors]
            total += portion * (terms.mean(-1) + 1 - aim.at_baseline)
        return total

    def loss(self, eta: Tensor, y: Tensor, share: Tensor, parameters: Parameters) -> Tensor:
        total = eta.new_zeros(len(eta))
        for aim, portion in zip(self.aims, self._portions, strict=True):
            if portion:
                own = aim.family.loss(aim.eta(eta, y), *aim.rows(y, share), aim.parameters(parameters))
                total = total + portion * (own + (1 - aim.at_baseline) * aim.weights(share).sum((1, 2)))
        return total

    def scores(
        self, eta: Tensor, y: np.ndarray, weights: np.ndarray | None, parameters: Parameters
    ) -> list[float]:
        """Each objective's own loss, as it would be reported alone, for one member's outputs."""
        weights = np.ones((len(y), 1)) if weights is None else weights
        totals = weights.sum(0)
        targets, share = to_tensor(y)[None], to_tensor(weights / np.where(totals > 0, totals, 1))[None]
        return [
            float(
                a.family.loss(a.eta(eta, targets), *a.rows(targets, share, False), a.parameters(parameters))
            )
            for a in self.aims
        ]

    def backward(
        self, eta: Tensor, y: Tensor, share: Tensor, raw: Tensor, out: Tensor, out_raw: Tensor
    ) -> None:
        self.backward_with(self._portions, eta, y, share, raw, out, out_raw)

    def backward_with(
        self,
        portions: Sequence[float],
        eta: Tensor,
        y: Tensor,
        share: Tensor,
        raw: Tensor,
        out: Tensor,
        out_raw: Tensor,
    ) -> None:
        """The gradients of the normalised objectives' sum under these weights."""
        out.zero_()
        out_raw.zero_()
        for aim, portion in zip(self.aims, portions, strict=True):
            if not portion:
                continue
            (targets, shares), total = aim.rows(y, share), out[..., aim.outputs]
            slope, raws = torch.empty_like(total), (raw[:, aim.raw], out_raw[:, aim.raw])
            aim.family.backward(aim.eta(eta, y), targets, shares * portion, raws[0], slope, raws[1])
            total.add_(slope.mul_(y[..., aim.to_user].chunk(2, -1)[0]) if aim.to_user else slope)

    # Prediction

    def link_scale(self, eta: Tensor) -> Tensor:
        return torch.cat([head.family.link_scale(eta[..., head.outputs]) for head in self.heads], -1)

    def mean(self, eta: Tensor, parameters: Parameters) -> Tensor:
        return torch.cat(
            [h.family.mean(eta[..., h.outputs], h.parameters(parameters)) for h in self.heads], -1
        )

    def _pool(self, eta: Tensor, parameters: Parameters) -> Tensor:
        return torch.cat(
            [h.family.pool(eta[..., h.outputs], h.parameters(parameters)) for h in self.heads], -1
        )

    # Diagnostics

    def observed(self, y: Values) -> np.ndarray:
        return np.concatenate([head.family.observed(y[..., head.targets]) for head in self.heads], -1)

    def residual_parameters(self, eta: Tensor, y: Tensor, weights: Values | None) -> Parameters:
        found: Parameters = {}
        for head in self.heads:
            own = None if weights is None else head.weights(to_numpy(weights).reshape(eta.shape[1], -1))
            found |= head.qualified(
                head.family.residual_parameters(eta[..., head.outputs], y[..., head.targets], own)
            )
        return found

    def prior_weights(self, weights: np.ndarray) -> np.ndarray:
        each = [
            (h.family.prior_weights(h.weights(weights)), len(h.family.response_names)) for h in self.heads
        ]
        return np.hstack([own.repeat(width, 1) for own, width in each])

    def variance(self, eta: Tensor, y: Tensor | None, parameters: Parameters) -> np.ndarray:
        return np.concatenate([h.family.variance(*_own(h, eta, y, parameters)) for h in self.heads], -1)

    def cdf(self, eta: Tensor, y: Tensor, parameters: Parameters) -> tuple[np.ndarray, np.ndarray]:
        each = [
            h.family.cdf(eta[..., h.outputs], y[..., h.targets], h.parameters(parameters)) for h in self.heads
        ]
        below, at = (np.concatenate(side, -1) for side in zip(*each, strict=True))
        return below, at

    def sample(
        self, eta: Tensor, y: Tensor | None, parameters: Parameters, rng: np.random.Generator
    ) -> np.ndarray:
        return np.concatenate([h.family.sample(*_own(h, eta, y, parameters), rng) for h in self.heads], -1)

    def _scores(self, mean: np.ndarray, y: np.ndarray, weights: np.ndarray) -> dict[str, float]:
        return {
            f"{head.name}_{name}" if len(self.heads) > 1 else name: value
            for head in self.heads
            for name, value in head.family.metrics(
                mean[:, head.responses], y[:, head.targets], head.weights(weights)
            ).items()
        }


def _own(
    head: Head, eta: Tensor, y: Tensor | None, parameters: Parameters
) -> tuple[Tensor, Tensor | None, Parameters]:
    return eta[..., head.outputs], None if y is None else y[..., head.targets], head.parameters(parameters)


def _offset(head: Head, offset: np.ndarray | None) -> np.ndarray | None:
    return None if offset is None or not offset[:, head.outputs].any() else offset[:, head.outputs]
