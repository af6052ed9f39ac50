"""The values that a response and its mean can take, and the scale on which a bounded value is free."""

import math
from dataclasses import dataclass

import numpy as np

from pycito.families import Family, heads_of
from pycito.families.links import Log, Power, ProbabilityLink

_TINY, _EPSILON = np.finfo(float).tiny, np.finfo(float).epsneg


@dataclass(frozen=True, eq=False)
class Range:
    """Bounds along the last axis of an array. A value with an upper bound has a lower one too."""

    low: np.ndarray | float = -math.inf
    high: np.ndarray | float = math.inf

    def link(self, values: np.ndarray) -> np.ndarray:
        """The logit between two bounds, the log above one, and else the values themselves."""
        with np.errstate(all="ignore"):
            above = np.log(np.maximum(values - self.low, _TINY))
            below = np.log(np.maximum(self.high - values, _EPSILON))
            return self._by_kind(above - below, above, values)

    def slope(self, values: np.ndarray) -> np.ndarray:
        """The derivative of `link`."""
        with np.errstate(all="ignore"):
            above = 1 / (values - self.low)
            return self._by_kind(above + 1 / (self.high - values), above, np.ones_like(values))

    def inverse(self, linked: np.ndarray) -> np.ndarray:
        with np.errstate(all="ignore"):
            between = self.low + (self.high - self.low) / (1 + np.exp(-linked))
            return self._by_kind(between, self.low + np.exp(linked), linked)

    def _by_kind(self, between: np.ndarray, above: np.ndarray, free: np.ndarray) -> np.ndarray:
        return np.where(np.isfinite(self.high), between, np.where(np.isfinite(self.low), above, free))


UNBOUNDED = Range()


def response_range(family: Family) -> tuple[float, float]:
    """Of an observation, for a family with one objective. Counts of successes are taken as shares."""
    is_share = family.needs_trials or (family.discrete and family.classes is not None)
    return (0, 1) if is_share else (family.support.low, family.support.high)


def mean_range(family: Family) -> Range:
    """Of each response's mean, which its link may bound where the observations are free."""
    low, high = np.empty((2, len(family.response_names)))
    for head in heads_of(family):
        low[head.responses], high[head.responses] = response_range(head.family)
        if isinstance(head.family.link, Log | Power | ProbabilityLink):
            low[head.responses] = 0
    return Range(low, high)
