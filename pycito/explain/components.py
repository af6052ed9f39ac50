"""A few numbers per row that stand for its array inputs: channel means, and components of learnt features."""

import math

import numpy as np
import scipy

from pycito.explain.explainer import Explainer
from pycito.formula import Columns
from pycito.memory import RUN_CELLS, runs

_COMPONENTS, _CHANNELS, _LEARNING_ROWS = 30, 16, 500


def array_components(explainer: Explainer, columns: Columns) -> list[np.ndarray]:
    """For each array input, shaped (component, row): channel means, then from the first member's body."""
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
        parts = []
        for run in runs(len(source), min(step, RUN_CELLS // math.prod(source.shape))):
            values = source.read(np.arange(len(source))[run])[:, :_CHANNELS]
            features = tower.features(weights, source.take(run))[0].numpy()
            means = values.reshape(*values.shape[:2], -1).mean(2)
            parts.append(np.hstack([means, (features - center) @ to_components]))
        components = np.concatenate(parts).T
        found.append(scipy.stats.zscore(components[np.ptp(components, axis=1) > 0], 1))
    return found
