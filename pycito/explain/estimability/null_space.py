"""Combinations of design columns that are zero in all rows, and the effects that they leave open.

An effect is estimable if adding such a combination to the model would not change it.
"""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from pycito.explain.explainer import Explainer
from pycito.explain.variables import Input, varied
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
        self._explainer, self._sample = (
            explainer,
            columns.take(slice(None, None, -(-len(columns) // _AVERAGED_ROWS))),
        )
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
        self._unit = unit * np.where(largest > 0, largest, 1 / _FAR)[:-1]

    def left_open(self, null: np.ndarray) -> dict[str, np.ndarray]:
        """For each variable's effects, whether they have a part in the orthonormal columns `null`."""
        found = {}
        for name, each in self._explainer.inputs.items():
            own = list(each.variable.columns)
            found[name] = np.zeros(len(each.effect_labels), bool)
            if each.variable.embedding is None and np.abs(null[own]).sum() > EXACT:
                changes = np.array([*self._changes(each)]).reshape(-1, len(own)) / self._unit[own]
                found[name] = np.linalg.norm(changes @ null[own], axis=1) > _NEGLIGIBLE * np.linalg.norm(
                    changes, axis=1
                )
        return found

    def _changes(self, each: Input) -> Iterator[np.ndarray]:
        """How each of its effects moves its design columns, on average."""
        encoder, sample = self._explainer.predictor.encoder, self._sample
        if each.levels is None:
            yield np.nan_to_num(encoder.derivative(sample, each.name), posinf=0, neginf=0).mean(0)
            return
        rows = np.arange(len(sample) if len(each.related) > 1 else 1)
        means = [
            np.nan_to_num(
                encoder.design_columns(
                    varied(sample, each.related, rows, {each.name: level}), each.variable.columns
                )
            ).mean(0)
            for level in each.levels
        ]
        yield from (mean - means[each.reference] for k, mean in enumerate(means) if k != each.reference)


def null_space(z: np.ndarray, tolerance: float = EXACT) -> np.ndarray:
    """Orthonormal columns that span what the rows of `z` do not."""
    gram = z.T @ z
    norms = np.sqrt(gram.diagonal())
    norms[norms == 0] = 1
    squares, directions = np.linalg.eigh(gram / np.outer(norms, norms))
    return np.linalg.qr(directions[:, squares < tolerance**2] / norms[:, None])[0]
