"""The one solver for linear terms. It minimises, by L-BFGS and in standardised units,

    mean loss(offset + term + term + ..., loss parameters) + ridge * coefficients ** 2 / 2

A GLM has no ridge and the user's offset. The recipe's linear path has a ridge, and the network as offset.
"""

from collections.abc import Callable, Sequence

import numpy as np
import torch
from torch import Tensor

from pycito.families import Family, Units
from pycito.lbfgs import LBFGS, Point, inverse_gram

_MOST_PRECONDITIONED = 3000  # columns; with more, inverting their Gram matrix costs more than it saves


class MeanLoss:
    """A family's weighted mean loss on fixed rows. `y`, `weights` and each `eta` are shaped (column, row)."""

    def __init__(self, family: Family, y: Tensor, weights: Tensor) -> None:
        self.family, self._y = family, y.T[None]
        self._share = (weights / weights.mean(0).sum().clamp(min=1e-300)).to(y).T[None]

    def __call__(self, eta: Tensor, raw: np.ndarray, units: Units | None = None) -> float:
        parameters = self.family.parameters(_like(eta, raw[None]), units) if raw.size else {}
        return float(self.family.loss(eta.T[None], self._y, self._share, parameters))

    def slopes(self, eta: Tensor, raw: np.ndarray) -> tuple[Tensor, np.ndarray]:
        """The gradients by `eta` and by the raw loss parameters."""
        by_eta, by_raw = torch.empty_like(eta), eta.new_empty(1, raw.size)
        self.family.backward(eta.T[None], self._y, self._share, _like(eta, raw[None]), by_eta.T[None], by_raw)
        return by_eta, by_raw.cpu().numpy()[0]


class LinearTerm:
    """Columns `x` (row, column) times the coefficients at `cells` (output, column) of a flat vector."""

    def __init__(self, x: Tensor, cells: np.ndarray, ridge: np.ndarray | float = 0.0) -> None:
        self._x, self.cells, self.ridge, self._inverse_gram = x, cells, ridge, None
        if x.shape[1] <= _MOST_PRECONDITIONED:
            self._inverse_gram = inverse_gram(x.cpu().numpy().astype(float, copy=False), ridge)

    def value(self, flat: np.ndarray) -> Tensor:
        """What the term adds to `eta`."""
        return _product(_like(self._x, flat[self.cells]), self._x.T)

    def backward(self, flat: np.ndarray, slopes: Tensor, gradient: np.ndarray) -> None:
        """Fill its cells of `gradient`, given the gradient by `eta`."""
        gradient[self.cells] = _product(slopes, self._x).cpu().numpy()

    def precondition(self, vector: np.ndarray) -> None:
        """Multiply its cells by a guess at the inverse Hessian."""
        if self._inverse_gram is not None:
            vector[self.cells] = vector[self.cells] @ self._inverse_gram


class EmbeddingTerm:
    """Each row's vector of a table (level, dim), times coefficients (output, dim). Both come as cells."""

    ridge = 0.0

    def __init__(
        self, codes: Tensor, table: np.ndarray, coefficients: np.ndarray, train: bool, like: Tensor
    ) -> None:
        self._codes, self._table, self._coefficients, self._like = codes, table, coefficients, like
        self.cells = np.vstack([table, coefficients]) if train else coefficients

    def value(self, flat: np.ndarray) -> Tensor:
        return _like(self._like, flat[self._coefficients] @ flat[self._table].T).index_select(1, self._codes)

    def backward(self, flat: np.ndarray, slopes: Tensor, gradient: np.ndarray) -> None:
        by_level = slopes.new_zeros(len(slopes), len(self._table)).index_add_(1, self._codes, slopes).cpu()
        gradient[self._coefficients] = by_level.numpy() @ flat[self._table]
        gradient[self._table] = by_level.numpy().T @ flat[self._coefficients]

    def precondition(self, vector: np.ndarray) -> None:
        pass


class LinearSolver:
    """Fits terms and loss parameters, one iteration at a time. It changes the float64 vector `flat` in place.

    `raw` is the place of the loss parameters in `flat`; without `fit_raw` they stay as they are. `check` is
    called before each evaluation, and may raise.
    """

    def __init__(
        self,
        loss: MeanLoss,
        offset: Tensor,
        terms: Sequence[LinearTerm | EmbeddingTerm],
        flat: np.ndarray,
        raw: np.ndarray,
        tolerance: float,
        fit_raw: bool = True,
        check: Callable[[], None] = lambda: None,
    ) -> None:
        self._loss, self._offset, self._terms, self._check = loss, offset, terms, check
        self._flat, self._raw, self._scratch = flat, raw, np.zeros_like(flat)
        self._free = np.concatenate([*(term.cells.ravel() for term in terms), raw if fit_raw else raw[:0]])
        for term in terms:
            self._scratch[term.cells] = term.ridge
        self._ridge = self._scratch[self._free] / loss.family.n_terms  # the loss is a mean over responses too
        self._search = LBFGS(self._evaluate, self._precondition, flat[self._free], tolerance)

    @property
    def eta(self) -> Tensor:
        """The offset plus the terms, shaped (output, row)."""
        return self._search.point.extra

    @property
    def loss(self) -> float:
        """With the penalty."""
        return self._search.point.loss

    def iterate(self) -> bool:
        """Take one step. Returns whether the solver has converged."""
        converged = self._search.iterate()
        self._flat[self._free] = self._search.point.position
        return converged

    def solve(self, most_iterations: int) -> None:
        for _ in range(most_iterations):
            if self.iterate():
                break

    def _evaluate(self, position: np.ndarray) -> Point:
        self._check()
        flat, gradient, pull = self._flat, self._scratch, self._ridge * position
        flat[self._free] = position
        eta, raw = self._offset, flat[self._raw]
        for term in self._terms:
            eta = term.value(flat).add_(eta)
        slopes, gradient[self._raw] = self._loss.slopes(eta, raw)
        for term in self._terms:
            term.backward(flat, slopes, gradient)
        return Point(position, self._loss(eta, raw) + pull @ position / 2, gradient[self._free] + pull, eta)

    def _precondition(self, vector: np.ndarray) -> np.ndarray:
        self._scratch[self._free] = vector
        for term in self._terms:
            term.precondition(self._scratch)
        return self._scratch[self._free]


def _like(tensor: Tensor, values: np.ndarray) -> Tensor:
    return torch.from_numpy(values).to(tensor)


def _product(left: Tensor, right: Tensor) -> Tensor:
    """NumPy's BLAS is the faster one on the CPU."""
    return torch.from_numpy(left.numpy() @ right.numpy()) if left.is_cpu else left @ right
