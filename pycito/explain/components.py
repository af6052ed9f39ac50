"""A few numbers per row that stand for its array inputs: principal components of the learnt features."""

import numpy as np
import scipy

from pycito.explain.explainer import Explainer
from pycito.explain.moments import group_means, standardised
from pycito.formula import Columns
from pycito.memory import RUN_CELLS, runs

_COMPONENTS, _LEARNING_ROWS = 30, 500
_CHANCE, _SMALLEST_SHARE = 0.001, 0.02


def array_components(explainer: Explainer, columns: Columns) -> list[np.ndarray]:
    """For each array input, shaped (component, row), from the first member's body."""
    sources, found = list(columns.arrays.values()), []
    for tower, placed in explainer.predictor.net.on_arrays:
        weights, source = explainer.predictor.weights[:1, placed.body].float(), sources[tower.array]
        step = 4 * RUN_CELLS // tower.body.n_features
        rows = np.unique(np.linspace(0, len(source) - 1, min(_LEARNING_ROWS, max(step, 2))).astype(int))
        sample = tower.features(weights, source.take(rows))[0].numpy()
        center = sample.mean(0)
        _, sizes, directions = np.linalg.svd(sample - center, full_matrices=False)
        kept = np.flatnonzero(sizes > 1e-4 * sizes[0])[:_COMPONENTS]
        to_components = directions[kept].T / sizes[kept] * len(rows) ** 0.5
        features = (tower.features(weights, source.take(run))[0].numpy() for run in runs(len(source), step))
        found.append(np.concatenate([(part - center) @ to_components for part in features]).T)
    return found


def predicted_by_arrays(explainer: Explainer, columns: Columns) -> list[str]:
    """The variables of whose variance the components explain a part that is neither chance nor negligible."""
    if not (components := array_components(explainer, columns)):
        return []
    basis = np.concatenate(components)[: len(columns) // 4].T.astype(float)
    basis = np.linalg.qr(basis - basis.mean(0))[0]
    terms, left, names = basis.shape[1], len(columns) - basis.shape[1] - 1, []
    for name, covariate in explainer.covariates.items():
        x = columns[name]
        if covariate.levels is None:
            z = standardised(x)[0]
            shares = np.square(z @ basis).sum(keepdims=True) / len(z)
        else:
            means, sizes, _ = group_means(basis.T, covariate.positions(x))
            shares = np.square(means).sum(0) * sizes / np.maximum(1 - sizes / len(x), 1e-9)
        share = min(shares.max(), 1 - 1e-9)
        chance = scipy.special.fdtrc(terms, left, share / terms / ((1 - share) / left)) if terms else 1
        if chance * len(shares) < _CHANCE and share - terms / len(x) > _SMALLEST_SHARE:
            names.append(name)
    return names
