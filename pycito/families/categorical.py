"""Losses on the softmax of the outputs: one class per row, counts of classes, and choices."""

import math
from typing import Any, ClassVar

import numpy as np
import scipy
import torch
from numpy.random import Generator
from torch import Tensor

from pycito.errors import ArgumentError, DataError
from pycito.families import trials
from pycito.families.base import Family, Guess
from pycito.families.links import Log
from pycito.families.metrics import CLASSES, Scorers
from pycito.families.numerics import (
    Values,
    average,
    constant,
    log_average,
    per_term,
    precise,
    to_numpy,
)
from pycito.families.parameters import Parameters
from pycito.families.responses import Support, are_whole, encode_classes, find_classes, one_hot
from pycito.formula.response import Response


class Softmax(Family):
    """The base of the losses with one output per class.

    The arithmetic runs over the middle axis of (member, output, row): that is how training lays its tensors
    out, and torch is slow along a short last axis.
    """

    links: ClassVar = {"softmax": Log()}
    discrete = True

    def bind(self, response: Response) -> None:
        self.labelled = len(response.names) == 1
        self.classes = find_classes(response, self.name) if self.labelled else response.names
        self.link_names = self.response_names = tuple(map(str, self.classes))

    @property
    def offset_mask(self) -> np.ndarray:
        # An offset on every class would cancel. This one moves the log odds against the first class.
        return np.minimum(np.arange(len(self.link_names)), 1.0)

    def _guess_from(self, frequency: np.ndarray, offset: np.ndarray | None, exact: bool = True) -> Guess:
        intercept = self.link.eta(frequency / (frequency.sum() or 1.0))
        return Guess(intercept, exact=exact) if offset is None else Guess(intercept - offset.mean(0))

    def mean(self, eta: Tensor, parameters: Parameters) -> Tensor:
        return eta.mT.softmax(-2).mT

    def pool_several(self, eta: Tensor, parameters: Parameters) -> Tensor:
        return log_average(eta.log_softmax(-1))

    def class_codes(self, y: np.ndarray) -> np.ndarray | None:
        return y.argmax(1) if are_whole(y) and (y.sum(1) == 1).all() else None

    def variance(self, eta: Tensor, y: Tensor | None, parameters: Parameters) -> np.ndarray:
        counts = y if self.needs_trials else None
        return trials.variance_of_shares(to_numpy(self.mean(eta, parameters)), counts)

    def _trials(self, y: Tensor | None, parameters: Parameters) -> np.ndarray:
        return trials.whole_trials(y if self.needs_trials else parameters.get(trials.TRIALS))

    def distribution(self, eta: Tensor, y: Tensor | None, parameters: Parameters) -> Any:
        """The marginal distribution of each column's count."""
        return scipy.stats.binom(self._trials(y, parameters), to_numpy(self.mean(eta, parameters)))

    def draw(self, eta: Tensor, y: Tensor | None, parameters: Parameters, rng: Generator) -> np.ndarray:
        chances = trials.shares(to_numpy(self.mean(eta, parameters)))
        return rng.multinomial(self._trials(y, parameters)[..., 0], chances)

    def scorers(self) -> Scorers:
        return CLASSES


class CrossEntropy(Softmax):
    """One class per row. The target is its code, so that many classes need no indicator matrix."""

    name = "cross-entropy"
    sample_is_class = True

    def encode(self, response: Response) -> np.ndarray:
        return encode_classes(response, self.classes or ())

    def class_codes(self, y: np.ndarray) -> np.ndarray:
        return y[:, 0].astype(np.intp)

    def guess(self, y: np.ndarray, weights: np.ndarray, offset: np.ndarray | None) -> Guess:
        return self._guess_from(np.bincount(self.class_codes(y), weights[:, 0], len(self.link_names)), offset)

    def terms(self, eta: Tensor, y: Tensor) -> Tensor:
        return -_of_class(eta.mT.log_softmax(-2).mT, y)

    def backward(
        self, eta: Tensor, y: Tensor, share: Tensor, raw: Tensor, out: Tensor, out_raw: Tensor
    ) -> None:
        codes = y.long() if len(y) == len(eta) else y.long().expand(len(eta), -1, -1)
        torch.mul(eta.mT.softmax(-2).mT.scatter_(-1, codes, -1.0, reduce="add"), share, out=out)

    def observed(self, y: Values) -> np.ndarray:
        return one_hot(to_numpy(y), len(self.link_names))

    @property
    def cdf_names(self) -> tuple[str, ...]:
        return self.sample_names

    def cdf(self, eta: Tensor, y: Tensor, parameters: Parameters) -> tuple[np.ndarray, np.ndarray]:
        """In the order of the classes: randomised residuals are uniform in any fixed order."""
        probability = self.mean(eta, parameters)
        at = _of_class(probability.cumsum(-1), y)
        return to_numpy(at - _of_class(probability, y)).clip(0, 1), to_numpy(at).clip(0, 1)

    def draw(self, eta: Tensor, y: Tensor | None, parameters: Parameters, rng: Generator) -> np.ndarray:
        return super().draw(eta, y, parameters, rng).argmax(-1, keepdims=True)


class Multinomial(Softmax):
    """Counts, with a column per class."""

    name = "multinomial"
    support = Support("counts of 0 or more", "Use loss='mse' for negative values.", low=0, closed=True)
    needs_trials = True

    def bind(self, response: Response) -> None:
        super().bind(response)
        self.encode(response)
        self.n_terms = 1

    def guess(self, y: np.ndarray, weights: np.ndarray, offset: np.ndarray | None) -> Guess:
        return self._guess_from(average(y, weights), offset)

    def terms(self, eta: Tensor, y: Tensor) -> Tensor:
        return _cross_entropy(precise(eta), y) - trials.log_orderings(y)

    def backward(
        self, eta: Tensor, y: Tensor, share: Tensor, raw: Tensor, out: Tensor, out_raw: Tensor
    ) -> None:
        torch.mul(eta.mT.softmax(-2).mT, y.sum(-1, keepdim=True), out=out).sub_(y).mul_(share)

    def observed(self, y: Values) -> np.ndarray:
        return trials.shares(to_numpy(y))


class SoftCrossEntropy(Multinomial):
    """Cross-entropy against indicators or probabilities, with a column per class."""

    name = "cross-entropy"
    needs_trials = False

    def encode(self, response: Response) -> np.ndarray:
        y = super().encode(response)
        totals = y.sum(1)
        wrong = np.abs(totals - 1) > 1e-3
        if wrong.any():
            raise DataError(
                f"The loss {self.name!r} needs columns that add up to 1 in each row, but a row of "
                f"{response.label!r} adds up to {totals[wrong][0]:.6g}. Use loss='multinomial' for counts, "
                "or loss='bernoulli' for several 0/1 responses."
            )
        return y

    def terms(self, eta: Tensor, y: Tensor) -> Tensor:
        return _cross_entropy(eta, y)

    def weights_are_trials(self, y: np.ndarray, weights: np.ndarray) -> bool:
        return trials.are_shares_of(y, weights)


class ConditionalLogit(Softmax):
    """A Bernoulli term on the softmax probability of each alternative."""

    name = "clogit"
    support = Support("0 and 1", "Use loss='multinomial' for counts.", low=0, high=1, closed=True)

    # Above this probability, 1 - p is taken from the other alternatives. At most one can be above it.
    _DOMINANT = 0.75

    def bind(self, response: Response) -> None:
        super().bind(response)
        self.sample_names, self.n_terms = self.link_names, len(self.link_names)
        self.one_choice = self.class_codes(self.encode(response)) is not None

    def encode(self, response: Response) -> np.ndarray:
        if self.labelled:
            return one_hot(encode_classes(response, self.classes or ()), self.n_terms)
        return super().encode(response)

    def guess(self, y: np.ndarray, weights: np.ndarray, offset: np.ndarray | None) -> Guess:
        frequency = average(y, weights)
        return self._guess_from(frequency, offset, exact=math.isclose(frequency.sum(), 1))

    def terms(self, eta: Tensor, y: Tensor) -> Tensor:
        log_p = eta.mT.log_softmax(-2)
        dominant = log_p > math.log(self._DOMINANT)
        others = log_p.masked_fill(dominant, -math.inf)
        log_rest = torch.where(dominant, others.logsumexp(-2, keepdim=True), torch.log1p(-others.exp()))
        return (y - 1) * log_rest.mT - y * log_p.mT

    def backward(
        self, eta: Tensor, y: Tensor, share: Tensor, raw: Tensor, out: Tensor, out_raw: Tensor
    ) -> None:
        eta, share = eta.mT, per_term(share, self.n_terms).mT
        p, chosen = eta.softmax(-2), y.mT * share
        dominant, passed = p > constant(self._DOMINANT, p.dtype), share - chosen
        # A dominant alternative that was passed over pulls p towards the softmax of the others.
        pull = (passed * dominant).sum(-2, keepdim=True)
        by_log_p = (p / (constant(1, p.dtype) - p)).masked_fill_(dominant, 0).mul_(passed).sub_(chosen)
        gradient = torch.addcmul(by_log_p, p, pull - by_log_p.sum(-2, keepdim=True))
        torch.addcmul(gradient, eta.masked_fill(dominant, -math.inf).softmax(-2), pull, value=-1, out=out.mT)

    def draw(self, eta: Tensor, y: Tensor | None, parameters: Parameters, rng: Generator) -> np.ndarray:
        if not self.one_choice:
            raise ArgumentError(
                "The loss 'clogit' can simulate only if each row chooses exactly one alternative. Use "
                "loss='bernoulli' or loss='mvp' for rows with several."
            )
        return super().draw(eta, y, parameters, rng)

    def scorers(self) -> Scorers:
        return CLASSES if self.one_choice else CLASSES._replace(usual=("auc",))


def _cross_entropy(eta: Tensor, y: Tensor) -> Tensor:
    return -(eta.mT.log_softmax(-2).mT * y).sum(-1, keepdim=True)


def _of_class(values: Tensor, codes: Tensor) -> Tensor:
    """Each row's value for its class; NaN where the class is missing."""
    return values.gather(-1, codes.nan_to_num().long().expand(len(values), -1, -1)) + codes * 0
