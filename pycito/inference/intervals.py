"""Intervals for the mean response, and for new observations.

A prediction interval starts from the likelihood's quantiles, widened by the bootstrap's standard error. Each
end then moves by as many standard deviations as the held-out rows need to be covered as promised.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
import scipy
import torch

from pycito.errors import ArgumentError, warn
from pycito.families import Family, Head, Parameters, heads_of
from pycito.families.location import Quantiles
from pycito.families.trials import TRIALS
from pycito.formula import Columns, Design
from pycito.inference.ranges import UNBOUNDED, Range, mean_range, response_range
from pycito.inference.uncertainty import Uncertainty, Widening
from pycito.nets.predictor import Predictor
from pycito.training.dataset import Dataset

Counts = np.ndarray | None  # each row's successes and failures, or its trials, if the loss has any

_COLUMNS = ("estimate", "se", "lower", "upper")
_BISECTIONS, _MOST_GROUPS = 30, 6
_ROWS_PER_BIN, _MOST_BINS = 40, 20


def confidence_intervals(
    predictor: Predictor,
    uncertainty: Uncertainty,
    columns: Columns,
    level: float,
    widened: Widening | None,
    debiased: Callable[[Columns, np.ndarray], dict[str, np.ndarray]] | None = None,
) -> pd.DataFrame:
    """What `debiased` gives for rows and their predictions takes the place of the members' spread."""
    names, bounds = predictor.family.response_names, mean_range(predictor.family)
    values = np.empty((4, len(columns), len(names)))
    for run, design, _, means in _predictions(predictor, columns):
        numbers = uncertainty.interval(means, level=level, bounds=bounds)
        if debiased and len(complete := np.flatnonzero(design.complete)):
            found = debiased(columns.take(run.start + complete), numbers["estimate"][complete])
            for name, column in numbers.items():
                column[complete] = np.where(np.isnan(found["se"]), column[complete], found[name])
        if widened:
            numbers = widened(numbers, {name: columns[name][run] for name in predictor.encoder.variables})
        values[:, run] = np.where(design.complete[:, None], [*numbers.values()], np.nan)
    return _table(columns, names, values)


def prediction_intervals(
    predictor: Predictor,
    uncertainty: Uncertainty,
    dataset: Dataset,
    held_out: np.ndarray,
    columns: Columns,
    counts: Counts,
    shares: Parameters,
    level: float,
) -> pd.DataFrame:
    """`held_out` marks each member's unseen rows of `dataset`.

    The new rows' numbers of trials follow from their `counts` of successes and failures. For responses that
    were fitted with their trials as weights, they are the parameter TRIALS of `shares`.

    Of several responses, those that are one of several classes have no interval.
    """
    tables, groups = [], _by_new_levels(predictor, columns)
    for head in heads_of(predictor.family):
        family, given = head.family, head.parameters(shares).get(TRIALS)
        if family.classes is not None and len(family.response_names) > 1 and not family.needs_trials:
            continue
        trials = counts[:, head.targets] if counts is not None and family.needs_trials else None
        trials = trials if given is None else given[0].numpy()
        parts = []
        for averaged, rows in groups:
            band = _calibrate(
                head, predictor, uncertainty, dataset, held_out, (1 - level) / 2, given is not None, averaged
            )
            some = columns if len(groups) == 1 else columns.take(rows)
            parts.append(
                _intervals_of(
                    head, predictor, uncertainty, band, some, None if trials is None else trials[rows]
                )
            )
        order = np.concatenate([rows for _, rows in groups]).argsort()
        names = predictor.names("response")[head.responses]
        tables.append(
            _table(
                columns,
                family.sample_names if isinstance(family, Quantiles) else names,
                np.concatenate(parts, 1)[:, order],
            )
        )
    if not tables:
        raise ArgumentError(
            "kind='prediction' needs a response on a scale, and these are all classes. Use "
            "predict(type='response') for the chance of each class, or kind='confidence'."
        )
    return pd.concat(tables)


def _by_new_levels(predictor: Predictor, columns: Columns) -> list[tuple[np.ndarray, np.ndarray]]:
    """The rows, grouped by the embeddings in which their level is new. Rare groups are joined."""
    encoder = predictor.encoder
    are_new = np.zeros((len(columns), len(encoder.embeddings)), bool)
    for j in range(are_new.shape[1]):
        are_new[:, j] = encoder.embedding_codes(columns, j) < 0
    if not are_new.any():
        return [(np.zeros(are_new.shape[1], bool), np.arange(len(columns)))]
    _, groups, sizes = np.unique(are_new, axis=0, return_inverse=True, return_counts=True)
    groups = np.argsort(-sizes, kind="stable").argsort().clip(max=_MOST_GROUPS - 1)[groups]
    return [(are_new[groups == k].any(0), np.flatnonzero(groups == k)) for k in range(groups.max() + 1)]


def _intervals_of(
    head: Head, predictor: Predictor, uncertainty: Uncertainty, band: _Band, columns: Columns, counts: Counts
) -> np.ndarray:
    """Shaped (column of the table, row, response)."""
    family = head.family
    values = np.empty(
        (
            4,
            len(columns),
            len(family.sample_names if isinstance(family, Quantiles) else family.response_names),
        )
    )
    for run, design, eta, means in _predictions(predictor, columns):
        numbers = uncertainty.interval(means[..., head.responses])
        y = None if counts is None else counts[run]
        pooled = family.pool(torch.from_numpy(eta[..., head.outputs]), head.parameters(predictor.parameters))
        ends, unit = band(pooled[0].numpy(), np.nan_to_num(numbers["se"]), y)
        ends = band.bounds.inverse(ends + band.moves[:, None] * unit * [[[-1]], [[1]]])
        estimate, se = (_at_level(family, numbers[column], 0.5) for column in _COLUMNS[:2])
        ends = _around(estimate, ends, band.trials(y) if family.discrete and band.has_likelihood else None)
        ends = ends.clip(*response_range(family))
        values[:, run] = np.where(design.complete[:, None], [estimate, se, *ends], np.nan)
    return values


def _around(estimate: np.ndarray, ends: np.ndarray, trials: np.ndarray | None) -> np.ndarray:
    """Ends that hold the estimate. With `trials` they are the shares of whole counts."""
    if trials is None:
        return np.stack([np.minimum(ends.min(0), estimate), np.maximum(ends.max(0), estimate)])
    low = np.minimum(np.ceil(ends[0] * trials - 1e-6), np.floor(estimate * trials))
    high = np.maximum(np.floor(ends[1] * trials + 1e-6), np.ceil(estimate * trials))
    return np.stack([low, high]) / trials + 0.0


def _predictions(
    predictor: Predictor, columns: Columns, averaged: np.ndarray | bool = False
) -> Iterator[tuple[slice, Design, np.ndarray, np.ndarray]]:
    """In the embeddings that are `averaged`, every level counts as new."""
    for run, design in predictor.chunks(columns):
        eta = predictor.eta(replace(design, codes=np.where(averaged, -1, design.codes)))
        yield run, design, eta.numpy(), predictor.on_scale(eta, "response").numpy()


def _table(columns: Columns, names: Sequence[str], values: np.ndarray) -> pd.DataFrame:
    numbers = {name: column.T.ravel() for name, column in zip(_COLUMNS, values, strict=True)}
    index = columns.index[np.tile(np.arange(len(columns)), len(names))]
    return pd.DataFrame({"response": np.array(names, object).repeat(len(columns))} | numbers, index)


def _at_level(family: Family, values: np.ndarray, probability: float) -> np.ndarray:
    """Of a quantile loss's outputs, those nearest to this probability; any other loss has only one."""
    if not isinstance(family, Quantiles):
        return values
    return np.split(values, len(family.levels), -1)[np.abs(np.subtract(family.levels, probability)).argmin()]


@dataclass(eq=False)
class _Band:
    """A prediction interval. A row's `y` is its counts, or with `of_shares` its trials."""

    family: Family
    parameters: Parameters
    tail: float
    has_likelihood: bool
    of_shares: bool
    moves: np.ndarray = field(init=False)  # by how many units calibration widens each end: (2, response)
    spreads: Sequence[tuple[np.ndarray, np.ndarray]] = ()  # for each response, its `_spread_by_mean`

    def trials(self, y: Counts) -> np.ndarray:
        total = np.ones((1, 1)) if y is None else y if self.of_shares else y.sum(-1, keepdims=True)
        return np.where(total > 0, total, np.nan)

    @property
    def bounds(self) -> Range:
        """Those that no observation reaches, such as a gamma's 0. The band moves on their link's scale."""
        is_open = self.has_likelihood and not (self.family.support.closed or self.family.discrete)
        return Range(*response_range(self.family)) if is_open else UNBOUNDED

    def __call__(self, eta: np.ndarray, se: np.ndarray, y: Counts) -> tuple[np.ndarray, np.ndarray]:
        """The ends before calibration, shaped (2, row, response), and their unit; on `bounds`' link."""
        family, probabilities = self.family, (self.tail, 1 - self.tail)
        outputs, targets = torch.from_numpy(eta)[None], None if y is None else torch.from_numpy(y)[None]
        mean = family.mean(outputs, self.parameters)[0].numpy()
        if not self.has_likelihood:
            return np.stack([_at_level(family, mean, p) for p in probabilities]), np.ones((1, 1))
        trials, parameters = self.trials(y), self.parameters
        if self.of_shares and targets is not None:
            parameters = parameters | {TRIALS: targets}
        distribution = family.distribution(outputs.nan_to_num(), targets, parameters)
        with np.errstate(all="ignore"):
            variance = family.variance(outputs, targets, parameters)[0]
            deviation = np.sqrt(variance / trials if self.of_shares else variance)
            above = mean + deviation / self.tail**0.5
            quantiles = np.concatenate([_quantile(distribution, p, above) for p in probabilities])
            # SciPy has none for huge counts, which are as good as normal.
            normal = mean + deviation * scipy.special.ndtri(probabilities)[:, None, None]
            quantiles = np.where(np.isnan(quantiles), normal * trials, quantiles)
            quantiles = (quantiles.round() if family.discrete else quantiles) / trials
            unit = np.maximum(np.hypot(deviation, se), np.finfo(float).tiny)
            center, widening = self.bounds.link(mean), np.where(deviation > 0, unit / deviation, 1)
            if self.spreads:
                factors = np.stack([np.interp(m, *at) for m, at in zip(mean.T, self.spreads, strict=True)], 1)
                widening, unit = widening * factors, unit * factors
            return center + (self.bounds.link(quantiles) - center) * widening, unit * self.bounds.slope(mean)


def _quantile(distribution: Any, probability: float, bound: np.ndarray) -> np.ndarray:
    """Distributions with a mass at zero have no `ppf`. They are not negative, and `bound` lies above."""
    if hasattr(distribution, "ppf"):
        return distribution.ppf(probability)
    low, high = np.zeros_like(bound)[None], np.nan_to_num(bound)[None]
    high = np.where(distribution.cdf(low) >= probability, 0, high)
    for _ in range(_BISECTIONS):
        middle = (low + high) / 2
        enough = distribution.cdf(middle) >= probability
        low, high = np.where(enough, low, middle), np.where(enough, middle, high)
    return high


def _calibrate(
    head: Head,
    predictor: Predictor,
    uncertainty: Uncertainty,
    dataset: Dataset,
    held_out: np.ndarray,
    tail: float,
    of_shares: bool,
    averaged: np.ndarray,
) -> _Band:
    """The band that covers the held-out rows as promised, if their levels were new in these embeddings."""
    family, rows = head.family, np.flatnonzero(held_out.any(0))
    eta, se = _held_out_predictions(predictor, dataset.sample.columns.take(rows), held_out[:, rows], averaged)
    eta, se, y = eta[:, head.outputs], se[:, head.responses], dataset.y[rows, head.targets]
    given = dataset.sample.weights
    row_weights = np.ones((len(rows), 1)) if given is None else head.weights(given[rows])
    weights = np.ones(len(rows)) if of_shares else row_weights.mean(1)
    outputs, targets = torch.from_numpy(eta)[None], torch.from_numpy(y)[None]
    parameters = family.pool_parameters(head.parameters(predictor.parameters))
    parameters |= family.residual_parameters(outputs, targets, weights)
    try:
        has_likelihood = of_shares or family.distribution(outputs, targets, parameters) is not None
    except ArgumentError:
        has_likelihood = False
    band = _Band(family, parameters, tail, has_likelihood, of_shares)
    counts = row_weights if of_shares else y if family.needs_trials else None
    ends, unit = band(eta, se if uncertainty.df else np.zeros_like(se), counts)
    observed = band.bounds.link(_at_level(family, family.observed(y), 0.5))
    if has_likelihood and not family.discrete and not of_shares:
        means = family.mean(outputs, parameters)[0].numpy()
        with np.errstate(all="ignore"):
            sizes = np.abs(observed - band.bounds.link(means)) / unit
        band.spreads = list(map(_spread_by_mean, means.T, sizes.T))
        ends, unit = band(eta, se if uncertainty.df else np.zeros_like(se), counts)
    with np.errstate(over="ignore"):
        shortfalls = np.stack([ends[0] - observed, observed - ends[1]]) / unit
    band.moves = np.apply_along_axis(_upper_quantile, 1, shortfalls, weights, tail)
    if (len(rows) + 1) * tail < 1 - 1e-9:
        warn(
            f"Only {len(rows)} rows were held out, too few to calibrate intervals at "
            f"level={1 - 2 * tail:g}, so they may be too narrow. Lower the level, or hold out more rows: "
            "bootstrap=30 uses them all."
        )
        band.moves = band.moves.clip(0)
    return band


def _spread_by_mean(means: np.ndarray, sizes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Some means, and how much larger than usual the residuals' `sizes` are there, beyond chance."""
    order = np.argsort(means)
    order = order[np.isfinite(sizes[order])]
    if (count := min(len(order) // _ROWS_PER_BIN, _MOST_BINS)) < 2 or not sizes[order].any():
        return np.zeros(1), np.ones(1)
    bins = np.array_split(order, count)
    sizes = sizes / sizes[order].mean()
    logs = np.log([max(sizes[rows].mean(), 0.05) for rows in bins])
    noise = np.mean([sizes[rows].var() / len(rows) for rows in bins] / np.exp(2 * logs))
    kept = max(0, 1 - noise / max(logs.var(ddof=1), 1e-300))
    return np.array([np.median(means[rows]) for rows in bins]), np.exp(kept * logs)


def _held_out_predictions(
    predictor: Predictor, columns: Columns, held_out: np.ndarray, averaged: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The mean output of the members that never saw a row, and the spread of their responses."""
    etas, spreads = [], []
    for run, _, eta, means in _predictions(predictor, columns, averaged):
        unseen = held_out[:, run, None]
        count = unseen.sum(0)
        etas.append(eta.sum(0, where=unseen) / count)
        deviations = np.where(unseen, means - means.sum(0, where=unseen) / count, 0)
        spreads.append(np.hypot.reduce(np.abs(deviations), 0) / np.sqrt(np.maximum(count - 1, 1)))
    return np.concatenate(etas), np.concatenate(spreads)


def _upper_quantile(scores: np.ndarray, weights: np.ndarray, tail: float) -> float:
    """The value that a new row exceeds with probability `tail`; that row counts as one more."""
    order = np.argsort(scores)[: np.count_nonzero(~np.isnan(scores))]
    if not len(order):
        return 0.0
    below = weights[order].cumsum()
    return float(np.interp(1 - tail, below / (below[-1] + below[-1] / len(order)), scores[order]))
