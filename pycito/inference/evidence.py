"""Choosing a regression's terms, and how strongly each is shrunk, by their marginal likelihood."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from pycito.inference.regression import Regression

_PRIOR_SIZES = np.geomspace(0.03, 1e9, 70)  # in squared standard errors of a term's best-known direction
_CHECKED_COLUMNS = 4
_LATER_FORM = 4.0  # the further evidence that a prior's form needs over the one before it
_MOST_ROUNDS, _MOST_ADDED, _MOST_COLUMNS = 12, 12, 600


class Candidate(NamedTuple):
    """Columns that enter a regression together or not at all.

    Attributes
    ----------
    x
        Shaped (column, row).
    shapes
        The forms that its prior may take: relative standard deviations, shaped (form, column).
    threshold
        The evidence that it needs: twice the log of a Bayes factor.
    """

    x: np.ndarray
    shapes: np.ndarray
    threshold: float


class Evidence(NamedTuple):
    """By how much a term exceeds its threshold under its best prior, and the penalties of that prior."""

    surplus: float
    penalties: np.ndarray


@dataclass(eq=False)
class Selection:
    """A regression that grows from `base`, with the penalties of the `chosen` candidates by position."""

    base: Regression
    candidates: Sequence[Candidate]
    chosen: dict[int, np.ndarray] = field(default_factory=dict)
    evidence: float = 0.0

    def __post_init__(self) -> None:
        self.regression, self._places = self.base, dict[int, slice]()
        alike = defaultdict(list)
        for k, candidate in enumerate(self.candidates):
            alike[candidate.shapes.shape].append(k)
        self._batches = [
            (ks, np.stack([self.candidates[k].x for k in ks], dtype=np.float32)) for ks in alike.values()
        ]

    def search(self, first_bar: float) -> None:
        """Add the strongest candidates and drop the weakest term, round by round, until nothing changes.

        Nothing enters unless some candidate exceeds its threshold by `first_bar`.
        """
        dropped: set[int] = set()
        for _ in range(_MOST_ROUNDS):
            found = self._weigh()
            self.evidence = max(self.evidence, *(e.surplus - first_bar for e in found.values()), 0)
            if not self.evidence:
                return
            inside = {k: found[k] for k in self.chosen}
            outside = sorted(found.keys() - self.chosen.keys() - dropped, key=lambda k: -found[k].surplus)
            bar = max(found[outside[0]].surplus / 5, 0) if outside else 0
            has_room = self.regression.x.shape[1] - self.base.x.shape[1] < _MOST_COLUMNS
            added = [k for k in outside[:_MOST_ADDED] if found[k].surplus > bar and has_room]
            weakest = min(inside, key=lambda k: inside[k].surplus, default=None)
            is_dropped = weakest is not None and inside[weakest].surplus < 0
            if weakest is not None and is_dropped:
                dropped.add(weakest)
                del inside[weakest]
            if inside or added or is_dropped:
                self.refit({k: found[k].penalties for k in [*inside, *added]})
            if not added and not is_dropped:
                return

    def refit(self, chosen: dict[int, np.ndarray]) -> None:
        base, old, width = self.base, self.regression.coefficients, self.base.x.shape[1]
        start = [old[self._places[k]] if k in self._places else np.zeros(len(chosen[k])) for k in chosen]
        x = np.hstack([base.x, *(self.candidates[k].x.T for k in chosen)])
        penalties, start = np.concatenate([base.penalties, *chosen.values()]), [old[:width], *start]
        self.regression = Regression(
            base.score, base.offset, x, penalties, np.concatenate(start), base.clusters
        )
        self.chosen, self._places = chosen, {k: slice(width, width := width + len(chosen[k])) for k in chosen}

    def _weigh(self) -> dict[int, Evidence]:
        """Each candidate beside all other terms."""
        fit, found = self.regression, dict[int, Evidence]()
        for positions, x in self._batches:
            information, scores, dispersions, _ = beside(fit, x)
            for j, k in enumerate(positions):
                if (own := self._places.get(k)) is not None:  # its prior is taken out of its posterior
                    precision = np.linalg.inv(fit.inverse[own, own])
                    information[j], scores[j] = (
                        precision - np.diag(self.chosen[k]),
                        precision @ fit.coefficients[own],
                    )
            shapes = np.stack([self.candidates[k].shapes for k in positions])
            evidence, penalties = best_priors(information, scores, dispersions, shapes)
            found |= {
                k: Evidence(evidence[j] - self.candidates[k].threshold, penalties[j])
                for j, k in enumerate(positions)
            }
        return found


def weigh(fit: Regression, x: np.ndarray) -> np.ndarray:
    """The evidence for each further column of `x` (column, row) on its own."""
    return best_priors(*beside(fit, x[:, None])[:3], np.ones((len(x), 1, 1)))[0]


class Further(NamedTuple):
    """What a regression leaves of further terms. `coefficients` are those that it gives to their columns."""

    information: np.ndarray
    scores: np.ndarray
    dispersions: np.ndarray
    coefficients: np.ndarray


def beside(fit: Regression, x: np.ndarray) -> Further:
    """For terms shaped (term, column, row)."""
    flat, known = x.reshape(-1, x.shape[2]), fit.x.astype(x.dtype)
    curvatures, gradients = (a / fit.curvatures.max() for a in (fit.curvatures, fit.gradients))
    size = float(np.abs(gradients).max()) or 1.0
    curvatures, gradients = curvatures.astype(x.dtype), (gradients / size).astype(x.dtype)
    coefficients = (flat @ (known * curvatures[:, None])) @ (fit.inverse * fit.curvatures.max())
    left = flat - coefficients.astype(x.dtype) @ known.T
    weighted = (left * curvatures).reshape(x.shape)
    plain = (weighted @ left.reshape(x.shape).mT).astype(float) * fit.curvatures.max()
    by_term = coefficients.reshape(*x.shape[:2], -1)
    information = plain + (by_term * fit.penalties) @ by_term.mT
    # Unequal variances and clusters make a term's score vary more than the dispersion says.
    first = left.reshape(x.shape)[:, :_CHECKED_COLUMNS]
    robust = np.square(fit.sums((first * gradients).reshape(-1, x.shape[2]).T)).sum(0, dtype=float)
    expected = plain.diagonal(0, 1, 2)[:, :_CHECKED_COLUMNS].clip(np.finfo(float).tiny ** 0.5)
    robust = (robust.reshape(expected.shape) * (size * fit.curvatures.max()) ** 2 / expected).max(1)
    scores = -(left @ gradients).reshape(x.shape[:2]).astype(float) * size * fit.curvatures.max()
    scores += by_term @ (fit.penalties * fit.coefficients)
    return Further(information, scores, np.maximum(robust, fit.dispersion), by_term)


def best_priors(
    information: np.ndarray, scores: np.ndarray, dispersions: np.ndarray, shapes: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each term's greatest evidence over the forms and sizes of its prior, and the penalties that give it."""
    values, vectors = np.linalg.eigh(information[:, None] * shapes[..., None] * shapes[..., None, :])
    squares = ((scores[:, None] * shapes)[..., None, :] @ vectors)[..., 0, :] ** 2 / dispersions[
        :, None, None
    ]
    largest = values[..., -1:].clip(np.finfo(float).tiny ** 0.5)
    sizes = (_PRIOR_SIZES / largest)[..., None]  # (term, form, size, 1)
    ratios = sizes * values.clip(1e-9 * largest)[:, :, None]
    evidence = (sizes * squares[:, :, None] / (1 + ratios) - np.log1p(ratios)).sum(-1)
    evidence -= _LATER_FORM * np.arange(shapes.shape[1])[:, None]
    terms = np.arange(len(scores))
    form, size = np.unravel_index(evidence.reshape(len(terms), -1).argmax(1), evidence.shape[1:])
    return evidence[terms, form, size], 1 / (sizes[terms, form, size] * shapes[terms, form] ** 2)
