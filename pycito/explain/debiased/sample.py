"""The rows that working models are fitted to, with the networks' held-out predictions for them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import scipy
from torch import Tensor

from pycito.explain.components import array_components
from pycito.explain.debiased.terms import Term, Values, plain_term
from pycito.explain.dependence import Dependence
from pycito.explain.explainer import Explainer
from pycito.explain.population import held_out
from pycito.families import Family, heads_of
from pycito.families.categorical import Softmax
from pycito.fitting.fit import Fit
from pycito.formula import Columns, Design
from pycito.inference.scores import Score, scores_of
from pycito.nets.extents import FAR

MOST_COLUMNS, MOST_LEVELS = 1000, 100  # of the design; of an embedded factor that enters by indicators
_MOST_VALUES, _MOST_ROWS = 2**25, 200_000
_SPARE_ROWS = 5  # beyond the number of columns
_ROWS_PER_COMPONENT = 5
_ENOUGH_HELD_OUT = 0.9  # of the rows
_FEWEST_COMPLETE, _COMPLETE_PER_COLUMN = 30, 3


@dataclass(frozen=True, eq=False)
class Sample:
    """Rows of a fit, with all that the working models of its responses share.

    Attributes
    ----------
    positions
        Of the rows among the fit's.
    scores
        By response; None where the loss has no estimating equation.
    clusters
        Codes from 0, or None for independent rows.
    outputs, unseen
        Each member's linear predictors (member, row, response), and whether it held the row out. Without
        them the working models do without the networks.
    complete
        The variables whose gaps the fit imputed, and of which these rows have none.
    """

    explainer: Explainer
    positions: np.ndarray
    columns: Columns
    design: Design
    scores: list[Score | None]
    clusters: np.ndarray | None
    outputs: np.ndarray | None
    unseen: np.ndarray
    complete: list[str]
    by_indicators: list[str]
    between_levels: bool = False

    @classmethod
    def of(cls, fit: Fit, explainer: Explainer) -> Sample | None:
        """None if there are too many columns for the rows, or no response has an estimating equation."""
        dataset, predictor, width = fit.dataset, explainer.predictor, fit.net.n_design + 1
        weights = np.ones((len(dataset.y), 1)) if dataset.weights is None else dataset.weights
        usable, unseen = weights.sum(1) > 0, held_out(fit, shared=True)
        # After training on other rows, nothing tells whether a member has seen these too.
        uses_networks = (
            unseen[:, usable].any(0).mean() >= _ENOUGH_HELD_OUT and not fit.members[0].earlier_rows
        )
        if fit.encoder.arrays and not uses_networks:  # nothing else can stand in for what the arrays say
            usable, uses_networks = usable & unseen.any(0), True
        complete, usable = _complete_rows(explainer, dataset.sample.columns, usable, width)
        positions = np.flatnonzero(usable & ~are_far(explainer, dataset.sample.columns))
        if width > min(MOST_COLUMNS, len(positions) - _SPARE_ROWS):
            return None
        if len(positions) > (most := min(_MOST_ROWS, _MOST_VALUES // (width + 100))):
            positions = np.sort(np.random.default_rng(explainer.seed).choice(positions, most, replace=False))
        columns = dataset.sample.columns.take(positions)
        eta = [predictor.eta(design) for _, design in predictor.chunks(columns)]
        fitted = np.concatenate([predictor.on_scale(part, "response").mean(0).numpy() for part in eta])
        parameters, scores = fit.family.pool_parameters(predictor.parameters), list[Score | None]()
        for head in heads_of(fit.family):
            of_head = head.weights(weights[positions]), fitted[:, head.responses], head.parameters(parameters)
            scores += scores_of(head, dataset.y[positions], *of_head) or [None] * len(
                head.family.response_names
            )
        if not any(scores):
            return None
        outputs = np.concatenate([linear_predictors(fit.family, part) for part in eta], 1)
        blocks, room = dataset.sample.blocks, min(MOST_LEVELS, (len(positions) - width) / 3)
        return cls(
            explainer,
            positions,
            columns,
            predictor.encoder.design(columns),
            scores,
            None if blocks is None else np.unique(blocks[positions], return_inverse=True)[1],
            outputs if uses_networks and np.isfinite(outputs).all() else None,
            unseen[:, positions],
            complete,
            [name for name in _embedded(explainer) if len(explainer.covariates[name].labels) <= room],
        )

    def between(self, name: str) -> Sample:
        """For the variables that are constant within an embedded factor, whose levels are then their sample.

        The networks know the levels, and so can put such a variable's effect into their vectors.
        """
        levels = np.unique(self.columns[name], return_inverse=True)[1]
        clusters = levels if self.clusters is None or levels.max() < self.clusters.max() else self.clusters
        return replace(self, clusters=clusters, outputs=None, by_indicators=[], between_levels=True)

    @cached_property
    def classes(self) -> list[slice]:
        """Each set of three responses or more whose means add up to 1."""
        heads = heads_of(self.explainer.predictor.family)
        return [
            h.responses for h in heads if isinstance(h.family, Softmax) and len(h.family.response_names) > 2
        ]

    def needs_networks(self, response: int) -> bool:
        """No other term stands for an array, or for the bend in a class's log odds against several others."""
        return bool(self.columns.arrays) or any(
            response in range(len(self.scores))[at] for at in self.classes
        )

    def fixing_factor(self, name: str) -> str | None:
        """The embedded factor with the fewest levels within which a variable is constant, if any."""
        x, covariates = self.columns[name], self.explainer.covariates
        for other in sorted(_embedded(self.explainer), key=lambda other: len(covariates[other].labels)):
            _, first, codes = np.unique(self.columns[other], return_index=True, return_inverse=True)
            if other != name and len(first) < len(x) and np.array_equal(x[first][codes], x, equal_nan=True):
                return other
        return None

    def __len__(self) -> int:
        return len(self.positions)

    @cached_property
    def values(self) -> Values:
        return values_of(self.explainer, self.columns)

    @cached_property
    def indicators(self) -> list[Term]:
        return [plain_term(self.explainer.covariates[name], self.columns) for name in self.by_indicators]

    @cached_property
    def _scaling(self) -> tuple[np.ndarray, np.ndarray]:
        """A constant column is left at zero, whatever its value in other rows."""
        center = self.design.x.mean(0)
        spread = (self.design.x - center).std(0)
        return center, 1 / np.where(spread > 1e-14 * np.abs(center), spread, np.inf)

    def standardized(self, x: np.ndarray, positions: list[int] | slice = slice(None)) -> np.ndarray:
        center, factor = self._scaling
        x = self.explainer.predictor.scaling.extents.held(x, positions)
        return (x - center[positions]) * factor[positions]

    @cached_property
    def x(self) -> np.ndarray:
        """The linear columns: the standardised design, and then a constant."""
        return np.column_stack([self.standardized(self.design.x), np.ones(len(self))])

    def linear_fit(self, values: np.ndarray) -> np.ndarray:
        """The least-squares coefficients of `x` for `values` shaped (row, ...)."""
        return np.tensordot(self._inverse_gram, np.tensordot(self.x.T, values, 1), 1)

    @cached_property
    def _inverse_gram(self) -> np.ndarray:
        return np.linalg.inv(self.x.T @ self.x + 1e-8 * len(self) * np.eye(self.x.shape[1]))

    def offsets(self, offset: np.ndarray | None) -> np.ndarray:
        """From the formula's offset (...) to that of each response (..., response)."""
        return np.zeros((1, len(self.scores))) if offset is None else offset[..., None] * self._offset_factors

    @cached_property
    def _offset_factors(self) -> np.ndarray:
        family, factors = self.explainer.predictor.family, []
        for head in heads_of(family):
            mask = family.offset_mask[head.outputs]
            against_others = mask - (mask.sum() - mask) / max(len(mask) - 1, 1)
            factors += list(
                against_others
                if isinstance(head.family, Softmax)
                else mask[: len(head.family.response_names)]
            )
        return np.array(factors)

    @cached_property
    def array_columns(self) -> np.ndarray:
        """What stands for the array inputs, shaped (column, row), as far as there are rows to spare."""
        parts = array_components(self.explainer, self.columns) if self.columns.arrays else []
        most = (len(self) - self.x.shape[1]) // (_ROWS_PER_COMPONENT * max(len(parts), 1))
        return np.vstack([np.zeros((0, len(self))), *(part[:most] for part in parts)])

    @cached_property
    def dependence(self) -> Dependence:
        rng, without = np.random.default_rng(self.explainer.seed), _embedded(self.explainer)
        return Dependence(
            self.explainer, self.columns, self.clusters, rng, without if self.between_levels else ()
        )


def are_far(explainer: Explainer, columns: Columns) -> np.ndarray:
    """The rows with a value far beyond all others. One of them could outweigh the rest in a regression."""
    predictor = explainer.predictor
    if not predictor.scaling.extents.levels_off:
        return np.zeros(len(columns), bool)
    return np.concatenate(
        [(predictor.scaling.extents.distances(d.x) > FAR).any(1) for _, d in predictor.chunks(columns)]
    )


def values_of(explainer: Explainer, columns: Columns) -> dict[str, np.ndarray]:
    return {name: columns[name][None] for name in explainer.covariates}


def linear_predictors(family: Family, eta: Tensor) -> np.ndarray:
    """From (..., output) to (..., response). That of a class is its log odds against all others."""
    parts = []
    for head in heads_of(family):
        outputs = eta.numpy()[..., head.outputs][..., : len(head.family.response_names)]
        if isinstance(head.family, Softmax):
            logs = scipy.special.log_softmax(outputs, -1)
            outputs = logs - np.log(-np.expm1(logs.clip(max=-1e-15)))
        parts.append(outputs)
    return np.concatenate(parts, -1)


def _embedded(explainer: Explainer) -> list[str]:
    return [
        name for name, covariate in explainer.covariates.items() if covariate.variable.embedding is not None
    ]


def _complete_rows(
    explainer: Explainer, columns: Columns, usable: np.ndarray, width: int
) -> tuple[list[str], np.ndarray]:
    """Rows without gaps in as many variables as leave enough. A filled gap would leave confounding behind."""
    observed = {name: covariate.observed(columns[name]) for name, covariate in explainer.covariates.items()}
    complete = []
    for name in sorted(observed, key=lambda name: -observed[name].sum()):
        kept = usable & observed[name]
        if not observed[name].all() and kept.sum() >= max(_FEWEST_COMPLETE, _COMPLETE_PER_COLUMN * width):
            complete.append(name)
            usable = kept
    return complete, usable
