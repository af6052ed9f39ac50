"""The classical covariance of a GLM's coefficients, as statsmodels and R give it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch

from pycito.families import Family, Head, heads_of, trades_off
from pycito.families.parameters import Fixed
from pycito.families.responses import are_whole
from pycito.fitting.fit import Fit
from pycito.inference.scores import QuantileScore, Score, scores_of
from pycito.nets.predictor import Predictor
from pycito.training.linear_solver import LinearSolver, LinearTerm, MeanLoss

MOST_PARAMETERS = 2000
_EXPONENTIAL = {"mse", "gaussian", "binomial", "bernoulli", "poisson", "gamma", "inverse-gaussian", "tweedie"}
_STEP = 1e-4  # of a standardised linear predictor or a raw loss parameter
_WIDEST = 1e6  # a variance in standardised units; what the data leaves open gets this one
_ITERATIONS = 1000


class Covariance(NamedTuple):
    """The best weights for all training rows, and a square root of their covariance.

    Attributes
    ----------
    root
        Shaped (weight, source of error), for the whole flat vector.
    kind
        "Model-based", "Robust" or "Cluster-robust".
    dispersion
        Pearson's, where the errors take it to be 1.
    """

    flat: np.ndarray
    root: np.ndarray
    df: float
    kind: str
    dispersion: float


class _Block(NamedTuple):
    """Weights that are estimated together: their places, their information, and each row's gradient."""

    cells: np.ndarray
    information: np.ndarray
    by_eta: np.ndarray  # (row, output); the gradient by a coefficient is this times its column
    by_raw: np.ndarray  # (row, raw loss parameter)
    dispersion: float = 1.0
    is_estimated: bool = False  # whether the errors use that dispersion


def has_classical_errors(fit: Fit) -> bool:
    """Whether it is an unpenalised GLM of a built-in loss, which the recipe has fitted."""
    net, is_penalised = fit.net, fit.settings.lambda_ or fit.net.embeddings
    if not (net.is_linear and fit.options.automatic and fit.members[0].history) or is_penalised:
        return False
    return not (fit.family.runs_user_code or trades_off(fit.family)) and net.size <= MOST_PARAMETERS


@np.errstate(all="ignore")
def covariance_of(fit: Fit, best: bool) -> Covariance:
    net, dataset, members = fit.net, fit.dataset, [fit.members[k] for k in fit.used]
    rows = np.setdiff1d(np.arange(len(dataset.y)), fit.shared_validation)
    rows = rows if dataset.weights is None else rows[dataset.weights[rows].any(1)]
    tensors = fit.tensors(torch.device("cpu"))
    x = tensors.x[rows, : net.linear_term.shape[1]].double()
    y, offset, weights = (tensor.double() for tensor in tensors.responses(torch.from_numpy(rows)))
    flat = np.mean([member.network_weights(best) for member in members], 0, float)
    if fit.options.rows.bootstrap:
        terms, raw = [LinearTerm(x, net.linear_term)], np.arange(net.size)[net.loss_parameters]
        solver = LinearSolver(
            MeanLoss(fit.family, y, weights), offset, terms, flat, raw, fit.family.tolerance
        )
        solver.solve(_ITERATIONS)
    predictor = Predictor.of(fit.encoder, fit.scaling, net, fit.family, flat[None])
    eta = offset + x @ torch.from_numpy(flat[net.linear_term].T)[None]

    given = dataset.sample.weights
    are_counts = fit.options.rows.class_weights is None and (given is None or are_whole(given[rows]))
    are_counts &= given is None or fit.options.rows.weight_type != "sampling"
    weights = torch.from_numpy(given[rows].T) if are_counts and given is not None else weights
    blocks, is_robust = list[_Block](), fit.options.rows.class_weights is not None
    for head in heads_of(fit.family):
        if _has_own_scores(head.family):
            of_head = _by_scores(
                predictor, head, x.numpy(), eta, dataset.y[rows], head.weights(weights.numpy().T)
            )
        else:
            of_head = [_by_likelihood(predictor, head, x.numpy(), eta, y, head.weights(weights.T).T)]
        blocks += of_head
        is_robust |= not head.family.smooth or not (are_counts or of_head[0].is_estimated)
    labels = dataset.sample.blocks
    clusters = None if labels is None else np.unique(labels[rows], return_inverse=True)[1]
    root, column = np.zeros((net.size, sum(len(block.cells) for block in blocks))), 0
    for block in blocks:
        covariance = _inverse(block.information) * (block.dispersion if block.is_estimated else 1)
        if is_robust or clusters is not None:
            covariance = _sandwich(block, x.numpy(), clusters)
        values, vectors = np.linalg.eigh(np.nan_to_num(covariance))
        sources = slice(column, column := column + len(block.cells))
        root[block.cells, sources] = vectors * np.sqrt(values.clip(0, _WIDEST))
    if clusters is not None:
        return Covariance(flat, root, max(clusters.max(), 1), "Cluster-robust", 1.0)
    df = max(len(rows) - _rank(x.numpy()), 1) if all(block.is_estimated for block in blocks) else np.inf
    dispersion = (
        1.0 if is_robust else max(1.0 if block.is_estimated else block.dispersion for block in blocks)
    )
    return Covariance(flat, root, df, "Robust" if is_robust else "Model-based", dispersion)


def _has_own_scores(family: Family) -> bool:
    """Whether each response is a GLM in the narrow sense, or a quantile."""
    is_fixed = family.name == "nbinom" and isinstance(family.estimated[0].transform, Fixed)
    return family.name in _EXPONENTIAL or is_fixed or family.name.startswith(("mae", "quantile"))


def _by_scores(
    predictor: Predictor, head: Head, x: np.ndarray, eta: torch.Tensor, y: np.ndarray, weights: np.ndarray
) -> list[_Block]:
    """The expected information of each response, and Pearson's dispersion."""
    linked, units = predictor.to_link(eta, None), predictor.scaling.units
    fitted = predictor.on_scale(linked, "response")[0].numpy()[:, head.responses]
    scores: list[Score] = scores_of(head, y, weights, fitted, head.parameters(predictor.parameters))
    blocks, spare = [], max(len(x) - _rank(x), 1)
    for output, score in zip(range(predictor.net.n_outputs)[head.outputs], scores, strict=True):
        gradients, curvatures = score.derivatives(linked[0, :, output].numpy().copy())
        pearson = float(np.sum(gradients**2 / curvatures, where=curvatures > 0) / spare)
        if head.family.discrete:  # yes or no cannot vary too much, and weights of counts are repeated rows
            repeats = 1 if head.family.needs_trials or head.family.classes else score.weights.mean()
            pearson = 1.0 if score.least_dispersion else pearson / repeats
        gradients, curvatures = gradients * units.scale[output], curvatures * units.scale[output] ** 2
        is_estimated = not head.family.discrete and not isinstance(score, QuantileScore)
        cells, no_raw = predictor.net.linear_term[output], np.zeros((len(x), 0))
        blocks.append(
            _Block(cells, (x.T * curvatures) @ x, gradients[:, None], no_raw, pearson, is_estimated)
        )
    return blocks


def _by_likelihood(
    predictor: Predictor, head: Head, x: np.ndarray, eta: torch.Tensor, y: torch.Tensor, weights: torch.Tensor
) -> _Block:
    """The observed information of a head's coefficients and loss parameters, by central differences."""
    net, family, eta, y = predictor.net, head.family, eta[..., head.outputs], y[head.targets]
    raw_cells = np.arange(net.size)[net.loss_parameters][head.raw]
    loss, raw = MeanLoss(family, y, weights), predictor.weights[0].numpy()[raw_cells]
    total = float(weights.mean(0).sum()) * family.n_terms  # from the mean loss to the log-likelihood

    def slopes(shift: np.ndarray, of_raw: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        by_eta, by_raw = loss.slopes(eta + torch.from_numpy(shift), raw + of_raw)
        return by_eta[0].numpy() * total, by_raw * total

    def row_losses(of_raw: np.ndarray) -> np.ndarray:
        terms = family.nll(eta, y.T[None], family.parameters(torch.from_numpy(raw + of_raw)[None]))
        return (terms[0] * weights.T).sum(1).numpy()

    rows, steps = [], _STEP * np.eye(eta.shape[2] + len(raw))
    for k, (shift, of_raw) in enumerate(zip(*np.split(steps, [eta.shape[2]], 1), strict=True)):
        above, below = slopes(shift, of_raw), slopes(-shift, -of_raw)
        by_eta, by_raw = ((a - b) / (2 * _STEP) for a, b in zip(above, below, strict=True))
        if k < eta.shape[2]:  # rows are independent, so one pass gives every row's curvature
            rows.append(
                np.hstack([*((x.T * column) @ x for column in by_eta.T), np.zeros((x.shape[1], len(raw)))])
            )
        else:
            rows.append(np.r_[(by_eta.T @ x).ravel(), by_raw][None])
    information, n_coefficients = np.vstack(rows), eta.shape[2] * x.shape[1]
    information[:n_coefficients, n_coefficients:] = information[n_coefficients:, :n_coefficients].T
    by_raw = np.reshape(
        [row_losses(step) - row_losses(-step) for step in _STEP * np.eye(len(raw))], (-1, len(x))
    )
    cells = np.r_[net.linear_term[head.outputs].ravel(), raw_cells]
    by_eta = slopes(np.zeros(1), np.zeros(len(raw)))[0]
    return _Block(cells, (information + information.T) / 2, by_eta, by_raw.T / (2 * _STEP))


def _sandwich(block: _Block, x: np.ndarray, clusters: np.ndarray | None) -> np.ndarray:
    from statsmodels.stats import sandwich_covariance

    scores = np.hstack([*(x * column[:, None] for column in block.by_eta.T), block.by_raw])
    inverse, is_open = _inverse(block.information), np.linalg.eigh(np.nan_to_num(block.information))
    if len(x) <= scores.shape[1] or (clusters is not None and not clusters.any()):
        return _WIDEST * np.eye(len(inverse))
    if clusters is None:
        covariance = sandwich_covariance.cov_white_simple((scores, inverse))
    else:
        covariance = sandwich_covariance.cov_cluster((scores, inverse), clusters)
    unknown = is_open.eigenvectors[:, is_open.eigenvalues < 1 / _WIDEST]  # no row has a gradient along these
    return covariance + _WIDEST * unknown @ unknown.T


def _inverse(information: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(np.nan_to_num(information))
    return vectors / np.abs(values).clip(max(1 / _WIDEST, 1e-14 * np.abs(values).max(initial=0))) @ vectors.T


def _rank(x: np.ndarray) -> int:
    return int(np.linalg.matrix_rank(x.T @ x, hermitian=True))


def nearby_members(fit: Fit, covariance: Covariance) -> tuple[Predictor, float]:
    """Members so close to the estimate that any function's spread over them, times the factor, is its error.

    They lie on a simplex with the estimate as their mean and a multiple of its covariance as theirs. That is
    the delta method, for every explanation at once.
    """
    from scipy.linalg import helmert

    count, shrunk = covariance.root.shape[1] + 1, 1e-5
    flats = covariance.flat + shrunk * (count - 1) ** 0.5 * (covariance.root @ helmert(count)).T
    flats = np.stack([fit.levels.averaged(flat, fit.members[0].level_rows) for flat in flats])
    return Predictor.of(fit.encoder, fit.scaling, fit.net, fit.family, flats), 1 / shrunk
