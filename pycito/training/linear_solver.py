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
    """A family's weighted mean loss on fixed rows, as a function of `eta` (1, row, output) and of `raw`.

    `y` and `weights` are shaped (column, row). With `units`, `y` and `eta` are in the user's units.
    """

    def __init__(self, family: Family, y: Tensor, weights: Tensor, units: Units | None = None) -> None:
        self.family, self._y, self._units = family, y.T[None], units
        self._share = (weights / weights.mean(0).sum().clamp(min=1e-300)).to(y).T[None]
        self._latest: bytes | None = None

    def __call__(self, eta: Tensor, raw: np.ndarray) -> float:
        self._set_parameters(raw)
        return float(self.family.loss(eta, self._y, self._share, self._parameters))

    def slopes(self, eta: Tensor, raw: np.ndarray) -> tuple[Tensor, np.ndarray]:
        """The gradients by `eta` and by the raw loss parameters."""
        self._set_parameters(raw)
        by_eta, by_raw = torch.empty_like(eta), torch.empty_like(self._raw)
        self.family.backward(eta, self._y, self._share, self._raw, by_eta, by_raw)
        return by_eta, _array(by_raw)[0]

    def _set_parameters(self, raw: np.ndarray) -> None:
        if raw.tobytes() != self._latest:  # they often stay the same, and cost as much as a small loss
            self._latest, self._raw = raw.tobytes(), _like(self._y, raw[None].copy())
            self._parameters = self.family.parameters(self._raw, self._units)


class LinearTerm:
    """Columns `x` (row, column) times the coefficients at `cells` (output, column) of a flat vector."""

    def __init__(self, x: Tensor, cells: np.ndarray, ridge: np.ndarray | float = 0.0) -> None:
        self._x, self.cells, self.ridge, self._inverse_gram = x, cells, ridge, None
        if x.shape[1] <= _MOST_PRECONDITIONED:
            self._inverse_gram = inverse_gram(_array(x).astype(float, copy=False), ridge)

    def value(self, flat: np.ndarray) -> Tensor:
        """What the term adds to `eta`."""
        if self._x.is_cpu:  # NumPy's calls cost less, and its BLAS is faster
            return torch.from_numpy((flat[self.cells] @ self._x.numpy().T).T[None])
        return (self._x @ _like(self._x, flat[self.cells].T))[None]

    def backward(self, flat: np.ndarray, slopes: Tensor, gradient: np.ndarray) -> None:
        """Fill its cells of `gradient`, given the gradient by `eta`."""
        x = self._x
        gradient[self.cells] = slopes.numpy()[0].T @ x.numpy() if x.is_cpu else _array(slopes[0].T @ x)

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
        by_level = flat[self._table] @ flat[self._coefficients].T
        return _like(self._like, by_level).index_select(0, self._codes)[None]

    def backward(self, flat: np.ndarray, slopes: Tensor, gradient: np.ndarray) -> None:
        totals = slopes.new_zeros(len(self._table), slopes.shape[2])
        by_level = _array(totals.index_add_(0, self._codes, slopes[0]))
        gradient[self._coefficients] = by_level.T @ flat[self._table]
        gradient[self._table] = by_level @ flat[self._coefficients]

    def precondition(self, vector: np.ndarray) -> None:
        pass


class LinearSolver:
    """A solver for terms and loss parameters, by single iterations. It changes the float64 `flat` in place.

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
        """The offset plus the terms, shaped (1, row, output)."""
        return self._search.point.extra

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


def _array(tensor: Tensor) -> np.ndarray:
    return tensor.cpu().numpy()
