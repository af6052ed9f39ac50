"""Combinations of design columns that are zero in all rows, and the effects that they leave open.

An effect is estimable if adding such a combination to the model would not change it.
"""

import numpy as np

from pycito.explain.explainer import Explainer
from pycito.explain.variables import Covariate, varied
from pycito.formula import Columns

EXACT = 1e-6  # singular values of the standardised design below this count as zero
_TYPICAL_ROWS, _AVERAGED_ROWS = 2000, 200
_FAR = 5  # typical distances from the median
_NEGLIGIBLE = 0.02  # of an effect, the part that may be left open


class BalancedDesign:
    """The design and its intercept, scaled so that neither units nor far rows pass for a relation.

    Attributes
    ----------
    z
        Shaped (row, column), with entries from -1 to 1 and the intercept last.
    """

    def __init__(self, explainer: Explainer, columns: Columns) -> None:
        self._explainer = explainer
        self._sample = columns.take(slice(None, None, -(-len(columns) // _AVERAGED_ROWS)))
        net, x = explainer.predictor.net, explainer.predictor.encoder.design(columns).x
        has_intercept = not net.is_linear or net.maps[0].bias
        typical = x[:: -(-len(x) // _TYPICAL_ROWS)]
        center = np.quantile(typical, 0.5, 0, method="lower") * has_intercept
        distances = np.ma.masked_equal(np.abs(typical - center), 0)
        unit = np.ma.median(distances, 0).filled(1)
        z = np.column_stack([(x - center) / unit, np.full(len(x), float(has_intercept))])
        z /= np.abs(z).max(1, keepdims=True).clip(_FAR)
        largest = np.abs(z).max(0)
        self.z = z / np.where(largest > 0, largest, 1)
        self._center, self._intercept = center, (largest[-1] or 1)
        self._unit = unit * np.where(largest > 0, largest, 1 / _FAR)[:-1]

    def left_open(self, null: np.ndarray) -> dict[str, np.ndarray]:
        """For each variable's effects, whether they have a part in the orthonormal columns `null`."""
        found = {}
        for name, covariate in self._explainer.covariates.items():
            used = list(covariate.variable.columns)
            found[name] = np.zeros(len(covariate.effect_labels), bool)
            if covariate.variable.embedding is None and np.abs(null[used]).sum() > EXACT:
                changes = self._changes(covariate) / self._unit[used]
                open_part = np.linalg.norm(changes @ null[used], axis=1)
                found[name] = open_part > _NEGLIGIBLE * np.linalg.norm(changes, axis=1)
        return found

    def open_columns(self, null: np.ndarray) -> np.ndarray:
        """The same for each coefficient of the design, and then for the intercept."""
        at_zero = np.r_[-self._center / self._unit, 1 / self._intercept]
        intercept = np.linalg.norm(at_zero @ null) / np.linalg.norm(at_zero)
        return np.r_[np.linalg.norm(null[:-1], axis=1), intercept] > _NEGLIGIBLE

    def _changes(self, covariate: Covariate) -> np.ndarray:
        """How each of its effects moves its design columns, on average; shaped (effect, column)."""
        encoder, sample = self._explainer.predictor.encoder, self._sample
        if covariate.levels is None:
            return np.nan_to_num(encoder.derivative(sample, covariate.name), posinf=0, neginf=0).mean(0)[None]
        rows, used = np.arange(len(sample) if len(covariate.related) > 1 else 1), covariate.variable.columns
        moved = (
            varied(sample, covariate.related, rows, {covariate.name: level}) for level in covariate.levels
        )
        means = np.stack([np.nan_to_num(encoder.design_columns(table, used)).mean(0) for table in moved])
        return np.delete(means - means[covariate.reference], covariate.reference, 0)


def null_space(z: np.ndarray, tolerance: float = EXACT) -> np.ndarray:
    """Orthonormal columns that span what the rows of `z` do not."""
    gram = z.T @ z
    norms = np.sqrt(gram.diagonal())
    norms[norms == 0] = 1
    squares, directions = np.linalg.eigh(gram / np.outer(norms, norms))
    return np.linalg.qr(directions[:, squares < tolerance**2] / norms[:, None])[0]
