"""A regression with a normal prior on each coefficient, and its errors by the influence function."""

from __future__ import annotations

from functools import cached_property

import numpy as np
import scipy

from pycito.inference.scores import Score

_MOST_STEPS, _MOST_HALVINGS = 50, 30
_TOLERANCE = 1e-6  # of the squared length of a step, in standard errors


class Regression:
    """The solution of `score` for the linear predictor `offset + x @ coefficients`.

    `penalties` are the dispersion over each coefficient's prior variance. `clusters` are codes from 0.
    """

    def __init__(
        self,
        score: Score,
        offset: np.ndarray,
        x: np.ndarray,
        penalties: np.ndarray,
        start: np.ndarray,
        clusters: np.ndarray | None,
    ) -> None:
        self.score, self.offset, self.x, self.penalties, self.clusters = score, offset, x, penalties, clusters
        self.coefficients, self.eta = start, offset + x @ start
        self.gradients, self.curvatures = score.derivatives(self.eta)
        factored = None
        for _ in range(_MOST_STEPS):
            if factored is None or not np.array_equal(factored, self.curvatures):
                self.inverse, factored = _inverse(self._information + np.diag(penalties)), self.curvatures
            if not self._step():
                break

    @property
    def _information(self) -> np.ndarray:
        weighted = self.x * np.sqrt(self.curvatures)[:, None]
        return weighted.T @ weighted

    def _step(self) -> bool:
        """A step of Fisher scoring, halved until the slope along it has fallen. Says whether it moved."""
        slope = self.gradients @ self.x + self.penalties * self.coefficients
        step = -self.inverse @ slope
        descent, change = -step @ slope, self.x @ step
        if not descent > _TOLERANCE * self._plain_dispersion:
            return False
        for _ in range(_MOST_HALVINGS):
            gradients, curvatures = self.score.derivatives(self.eta + change)
            with np.errstate(all="ignore"):
                rise = gradients @ change + step @ (self.penalties * (self.coefficients + step))
            if rise < descent / 2 and np.isfinite(curvatures).all():
                self.coefficients, self.eta = self.coefficients + step, self.eta + change
                self.gradients, self.curvatures = gradients, curvatures
                return True
            step, change, descent = step / 2, change / 2, descent / 2
        return False

    @property
    def _plain_dispersion(self) -> float:
        total = max(self.curvatures.sum(), np.finfo(float).tiny)
        rounding = (1e-7 * self.score.unit) ** 2 * total / len(self.eta)
        return max(self.gradients @ self.gradients / total, rounding)

    @cached_property
    def dispersion(self) -> float:
        """The variance of a row's gradient over its curvature."""
        rows = np.count_nonzero(self.score.weights)
        fitted = len(self.penalties) - self.inverse.diagonal() @ self.penalties
        return max(self._plain_dispersion * rows / max(rows - fitted, 1), self.score.least_dispersion)

    def sums(self, values: np.ndarray) -> np.ndarray:
        """From (row, ...) to (cluster, ...)."""
        return values if self.clusters is None else self._by_cluster @ values

    @cached_property
    def _by_cluster(self) -> scipy.sparse.csr_array:
        rows = np.arange(len(self.eta))
        return scipy.sparse.csr_array((np.ones(len(rows)), (self.clusters, rows)))

    def regress(self, values: np.ndarray) -> np.ndarray:
        """The coefficients that it would give to each column of `values`, shaped (row, column)."""
        return self.inverse @ (self.x.T @ (values * self.curvatures[:, None]))

    @cached_property
    def errors(self) -> tuple[np.ndarray, float]:
        """A square root of the coefficients' covariance, and its degrees of freedom.

        It is the sandwich, with two additions. A fit shrinks the residual of a row or cluster by its
        leverage, and that part is made up from the pooled variance. And what the prior holds back is bias,
        which counts as error.
        """
        totals = self.sums(self.curvatures).clip(np.finfo(float).tiny)
        directions = self.sums(self.x * self.curvatures[:, None]) / np.sqrt(totals)[:, None]
        leverages = np.einsum("ij,ij->i", directions @ self.inverse, directions).clip(0, 1)
        units = np.count_nonzero(self.sums(self.score.weights))
        left, pooled = units - leverages.sum(), self.dispersion
        if self.clusters is not None and left >= 1:
            pooled = max(pooled, (self.sums(self.gradients) ** 2 / totals).sum() / left)
        scores = self.sums(self.x * self.gradients[:, None])
        meat = scores.T @ scores + pooled * (directions.T * leverages) @ directions
        meat[np.diag_indices_from(meat)] += self.dispersion * self.penalties
        return self.inverse @ _square_root(meat), max(left, (units - 1) / 2, 1)


def _scaled_eigen(matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    scale = np.sqrt(matrix.diagonal().clip(np.finfo(float).tiny))
    values, vectors = np.linalg.eigh(matrix / scale / scale[:, None])
    return values, vectors, scale[:, None]


def _inverse(matrix: np.ndarray) -> np.ndarray:
    scale = np.sqrt(matrix.diagonal())
    return (
        np.linalg.inv(matrix / scale / scale[:, None] + 1e-12 * np.eye(len(scale))) / scale / scale[:, None]
    )


def _square_root(matrix: np.ndarray) -> np.ndarray:
    values, vectors, scale = _scaled_eigen(matrix)
    return vectors * np.sqrt(values.clip(0)) * scale
