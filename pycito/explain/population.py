"""From a fit to what explanations need of it: the explainer, the rows, and who held out which."""

from dataclasses import replace

import numpy as np

from pycito.data.resampling import Blocks, resamples
from pycito.explain.estimability.separation import separated_responses
from pycito.explain.explainer import Explainer
from pycito.explain.rows import Rows, count_draws
from pycito.explain.variables import describe_covariates
from pycito.fitting.fit import Fit
from pycito.formula import Columns
from pycito.inference.uncertainty import Uncertainty
from pycito.nets.predictor import Predictor


def uncertainty_of(fit: Fit) -> Uncertainty:
    replicates, row_counts = len(fit.used) if fit.options.rows.bootstrap else 0, fit.row_counts
    return Uncertainty.of(replicates, row_counts.training_blocks, row_counts.training_rows, fit.net.n_design)


def explainer_of(fit: Fit, predictor: Predictor) -> Explainer:
    sample = fit.dataset.sample
    covariates = describe_covariates(predictor, sample.columns, bool(fit.members[0].earlier_rows))
    explainer = Explainer(predictor, covariates, uncertainty_of(fit), fit.options.seed)
    rows = Rows(sample.columns, _one_weight_per_row(sample.weights, len(sample)))
    return replace(explainer, separated=separated_responses(explainer, rows))


def training_rows(fit: Fit) -> Rows:
    sample = fit.dataset.sample
    counts = _training_counts(fit) if fit.options.rows.bootstrap else None
    return Rows(
        sample.columns, _one_weight_per_row(sample.weights, len(sample)), counts, True, clusters=sample.blocks
    )


def fitted_rows(fit: Fit) -> tuple[Rows, np.ndarray]:
    """The rows that have a weight and are not the user's validation rows, and their targets."""
    dataset = fit.dataset
    counted = _one_weight_per_row(dataset.weights, len(dataset.y)) > 0
    counted[fit.shared_validation] = False
    kept = slice(None) if counted.all() else np.flatnonzero(counted)
    return Rows(dataset.sample.columns.take(kept), np.ones(counted.sum())), dataset.y[kept]


def new_rows(fit: Fit, columns: Columns, weights: np.ndarray | None, blocks: np.ndarray | None) -> Rows:
    """New rows are a sample too, so each bootstrap member gets a resample of them."""
    if blocks is not None and len(np.unique(blocks)) == 1:  # within one block, only its rows can vary
        blocks = None
    rows = Rows(columns, _one_weight_per_row(weights, len(columns)), clusters=blocks)
    if _are_the_same(columns, fit.dataset.sample.columns):
        training = training_rows(fit)
        return replace(training, columns=columns, weights=(training if weights is None else rows).weights)
    if not fit.options.rows.bootstrap:
        return rows
    resampled = Blocks(np.arange(len(columns)), blocks)
    splits = resamples(resampled, np.zeros(0, int), len(fit.used), fit.options.seed)
    return replace(rows, counts=count_draws((split.train for split in splits), len(columns)))


def _are_the_same(columns: Columns, training: Columns) -> bool:
    values = (np.array_equal(columns[name], training[name], equal_nan=True) for name in training.predictors)
    samples = (columns.arrays[n].fingerprint() == training.arrays[n].fingerprint() for n in columns.arrays)
    return len(columns) == len(training) and all(values) and all(samples)


def held_out(fit: Fit, shared: bool) -> np.ndarray:
    """Shaped (member, row). Without `shared`, a bootstrap counts only the rows out of bag."""
    unseen = _training_counts(fit) == 0
    if fit.options.rows.bootstrap and not shared:
        unseen[:, fit.shared_validation] = False
    return unseen if fit.dataset.weights is None else unseen & fit.dataset.weights.any(1)


def _training_counts(fit: Fit) -> np.ndarray:
    return count_draws((fit.members[k].split.train for k in fit.used), len(fit.dataset.sample))


def _one_weight_per_row(weights: np.ndarray | None, n_rows: int) -> np.ndarray:
    return np.ones(n_rows) if weights is None else weights.mean(1) / weights.mean()
