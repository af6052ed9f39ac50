"""Successes and failures: single trials, proportions and counts."""

from collections.abc import Hashable
from typing import Any

import numpy as np
import scipy
from numpy.random import Generator
from torch import Tensor

from pycito.errors import ArgumentError, DataError
from pycito.families import trials
from pycito.families.base import Family, Guess
from pycito.families.links import PROBABILITY_LINKS, ProbabilityLink
from pycito.families.metrics import BINARY, NUMBERS, Scorers
from pycito.families.numerics import Values, constant, precise, to_numpy
from pycito.families.parameters import Parameters
from pycito.families.responses import Support, are_whole, encode_classes, find_classes, is_boolean
from pycito.formula.response import Response


class Bernoulli(Family):
    """One trial per row and response, or a proportion. A factor's second level is the success."""

    name = "bernoulli"
    links = PROBABILITY_LINKS
    link: ProbabilityLink
    support = Support(
        "0 and 1, or proportions",
        "Write counts as cbind(successes, failures) with loss='binomial', or make the column a category.",
        low=0,
        high=1,
        closed=True,
    )
    discrete = True

    def bind(self, response: Response) -> None:
        self.labelled = response.levels is not None and not is_boolean(response.levels)
        if self.labelled:
            self.classes = _two_levels(response, self.name)
            self.link_names = self.response_names = (str(self.classes[1]),)
        self.proportions = not are_whole(self.encode(response))
        if not self.labelled and not self.proportions and self.n_terms == 1:
            self.classes = (0, 1) if response.levels is None else (False, True)
        self.sample_is_class = self.classes is not None

    def encode(self, response: Response) -> np.ndarray:
        if self.classes is not None and (self.labelled or response.levels is not None):
            return encode_classes(response, self.classes)
        return super().encode(response)

    def class_codes(self, y: np.ndarray) -> np.ndarray | None:
        return y[:, 0].astype(np.intp) if self.classes is not None and are_whole(y) else None

    def guess(self, y: np.ndarray, weights: np.ndarray, offset: np.ndarray | None) -> Guess:
        return Guess(self.link.intercept(y, weights, offset), exact=offset is None)

    def terms(self, eta: Tensor, y: Tensor) -> Tensor:
        return (y - 1) * self.link.log_complement(eta) - y * self.link.log_mean(eta)

    def slopes(self, eta: Tensor, y: Tensor) -> list[Tensor]:
        if self.link_name == "logit":
            return [eta.sigmoid().sub_(y)]
        return [self.link.slope(eta, y, constant(1, y.dtype) - y)]

    def variance(self, eta: Tensor, y: Tensor | None, parameters: Parameters) -> np.ndarray:
        return to_numpy((self.link.log_mean(eta) + self.link.log_complement(eta)).exp())

    def weights_are_trials(self, y: np.ndarray, weights: np.ndarray) -> bool:
        return trials.are_shares_of(y, weights)

    def distribution(self, eta: Tensor, y: Tensor | None, parameters: Parameters) -> Any:
        chance = to_numpy(self.mean(eta, parameters))
        if trials.TRIALS in parameters:
            return scipy.stats.binom(to_numpy(parameters[trials.TRIALS]).astype(np.int64), chance)
        if self.proportions:
            raise ArgumentError(
                "Proportions have no distribution without their numbers of trials. Fit with those as "
                "weights, write the response as cbind(successes, failures) with loss='binomial', or use "
                "loss='beta' if none is 0 or 1."
            )
        return scipy.stats.bernoulli(chance)

    def scorers(self) -> Scorers:
        return BINARY._replace(usual=NUMBERS.usual) if self.proportions else BINARY


class Binomial(Family):
    """Counts of successes and failures, as two columns. The mean is the probability of a success."""

    name = "binomial"
    links = PROBABILITY_LINKS
    link: ProbabilityLink
    support = Support("counts of 0 or more", "Write cbind(successes, failures).", low=0, closed=True)
    discrete = True
    needs_trials = True

    def bind(self, response: Response) -> None:
        if len(response.names) != 2:
            raise DataError(
                f"The loss 'binomial' takes one column or cbind(successes, failures), but {response.label!r} "
                f"has {len(response.names)}. Use loss='bernoulli' for several 0/1 responses, or "
                "loss='multinomial' for counts of several outcomes."
            )
        super().bind(response)
        self.link_names = self.response_names = response.names[:1]
        self.n_terms = 1

    def guess(self, y: np.ndarray, weights: np.ndarray, offset: np.ndarray | None) -> Guess:
        seen, totals = np.nan_to_num(self.observed(y)), y.sum(1, keepdims=True)
        return Guess(self.link.intercept(seen, weights * totals, offset), exact=offset is None)

    def terms(self, eta: Tensor, y: Tensor) -> Tensor:
        eta, (successes, failures) = precise(eta), precise(y).chunk(2, -1)
        log_chance = successes * self.link.log_mean(eta) + failures * self.link.log_complement(eta)
        return -log_chance - trials.log_orderings(y)

    def slopes(self, eta: Tensor, y: Tensor) -> list[Tensor]:
        return [self.link.slope(eta, *y.chunk(2, -1))]

    def observed(self, y: Values) -> np.ndarray:
        return trials.shares(to_numpy(y))[..., :1]

    def variance(self, eta: Tensor, y: Tensor | None, parameters: Parameters) -> np.ndarray:
        return trials.variance_of_shares(to_numpy(self.mean(eta, parameters)), y)

    def distribution(self, eta: Tensor, y: Tensor | None, parameters: Parameters) -> Any:
        return scipy.stats.binom(trials.whole_trials(y), to_numpy(self.mean(eta, parameters)))

    def draw(self, eta: Tensor, y: Tensor | None, parameters: Parameters, rng: Generator) -> np.ndarray:
        successes = super().draw(eta, y, parameters, rng)
        return np.concatenate([successes, trials.whole_trials(y) - successes], axis=-1)

    def scorers(self) -> Scorers:
        return BINARY


def _two_levels(response: Response, loss: str) -> tuple[Hashable, ...]:
    levels = find_classes(response, loss)
    if len(levels) == 2:
        return levels
    used = tuple(levels[int(code)] for code in np.unique(response.values))
    if len(used) != 2:
        raise DataError(
            f"The loss {loss!r} needs two classes, but {response.label!r} has {len(used)}: "
            f"{list(used[:5])}. Use loss='cross-entropy', or recode the column as success and failure."
        )
    return used
