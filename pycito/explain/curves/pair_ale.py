"""The second-order ALE: what two variables do together beyond their two curves."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pycito.errors import ArgumentError
from pycito.explain.curves.ale import MOST_ROWS, Binning, Bins, cumulate
from pycito.explain.curves.curve import Curve, Tiles, covering_sample, observed_values
from pycito.explain.explainer import Explainer
from pycito.explain.grids import MANY_LEVELS
from pycito.explain.perturbed_rows import PerturbedRows
from pycito.explain.rows import Means, Rows

_EVALUATIONS, _FEWEST_ROWS = 2**19, 200  # of one member


@dataclass(frozen=True, eq=False)
class _Axis:
    """One variable of a pair, cut into cells.

    A number's cells lie between its `points`, and a row moves to both ends of its cell. A factor's cells
    are its `points`, and every row moves to each, so that their order does not matter.
    """

    name: str
    points: np.ndarray
    is_number: bool

    @classmethod
    def of(cls, explainer: Explainer, rows: Rows, name: str, binning: Binning) -> _Axis:
        covariate, (x, counted) = explainer.covariates[name], observed_values(explainer, rows, name)
        if covariate.levels is not None:
            axis = cls(name, covariate.levels[np.unique(covariate.positions(x[counted]))], False)
        else:
            ends = [x[counted].min(), x[counted].max()] if binning.kind == "equidistant" else x[counted]
            axis = cls(name, np.unique(np.quantile(ends, np.linspace(0, 1, binning.count + 1))), True)
        if not 1 < len(axis.points) <= MANY_LEVELS + 1:
            raise ArgumentError(
                f"The ALE of a pair needs 2 to {MANY_LEVELS + 1} values or bin edges of each variable, but "
                f"{name!r} has {len(axis.points):,}. Choose a smaller K or another variable."
            )
        return axis

    @property
    def size(self) -> int:
        return len(self.points) - self.is_number

    @property
    def moves(self) -> int:
        return 2 if self.is_number else len(self.points)

    @property
    def widths(self) -> np.ndarray:
        """Of the bins in which rows are averaged. For a factor, one bin holds them all."""
        return np.diff(self.points) / np.ptp(self.points) if self.is_number else np.ones(1)

    def cells(self, explainer: Explainer, rows: Rows) -> np.ndarray:
        """Each row's cell, or -1."""
        x, counted = observed_values(explainer, rows, self.name)
        if self.is_number:
            return Bins.closed(self.points, x, counted).of_row
        return np.where(counted, np.searchsorted(self.points, x, "right") - 1, -1)

    def destinations(self, cells: np.ndarray) -> np.ndarray:
        """Shaped (move, row)."""
        if self.is_number:
            return self.points[cells.clip(0) + np.arange(2)[:, None]]
        return self.points[:, None].repeat(len(cells), 1)

    def on_cells(self, values: np.ndarray, axis: int) -> np.ndarray:
        """From values at the points to those in the cells."""
        return _between(values, axis) if self.is_number else values

    def tiles(self, explainer: Explainer, rows: Rows) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The edges and places of `Tiles`, and each row's tile, or -1."""
        x, counted = observed_values(explainer, rows, self.name)
        points, places = self.points, np.arange(len(self.points), dtype=float)
        if not self.is_number:
            points, x = places, self.cells(explainer, rows)
        if np.isin(x[counted], points).all():
            edges = _between(np.r_[2 * points[0] - points[1], points, 2 * points[-1] - points[-2]], 0)
        else:
            parts = np.ceil(self.widths * self.size - 1e-9).clip(1).astype(int)
            steps = np.concatenate([[0], *(k + np.arange(1, n + 1) / n for k, n in enumerate(parts))])
            edges, places = np.interp(steps, places, points), _between(steps, 0)
        shown = explainer.covariates[self.name].show(edges) if self.is_number else edges
        return shown, places, Bins.closed(edges, x, counted).of_row

    def touches(self, filled: np.ndarray, axis: int) -> np.ndarray:
        """Whether each point borders on a filled cell."""
        if not self.is_number:
            return filled
        return np.insert(filled, 0, False, axis) | np.insert(filled, self.size, False, axis)


def _between(values: np.ndarray, axis: int) -> np.ndarray:
    """The means of neighbours along an axis."""
    return (np.delete(values, 0, axis) + np.delete(values, -1, axis)) / 2


def accumulate_pair(
    explainer: Explainer, rows: Rows, pair: Sequence[str], scale: str, binning: Binning
) -> Curve:
    """The surface at the corners of the cells. It is NaN at a corner that no cell with rows touches."""
    axes = first, second = [_Axis.of(explainer, rows, name, binning) for name in pair]
    mass = _mass([axis.cells(explainer, rows) for axis in axes], [axis.size for axis in axes], rows)
    size = np.clip(_EVALUATIONS // (first.moves * second.moves), _FEWEST_ROWS, MOST_ROWS)
    sample = covering_sample(explainer, rows.original(), pair, size)
    surface = _surface(explainer, sample, first, second, scale)
    surface = _without_main_effects(surface, mass[None, ..., None], first, second)
    surface[:, ~second.touches(first.touches(mass > 0, 0), 1)] = np.nan
    grid = np.meshgrid(first.points, second.points, indexing="ij")
    x = {name: values.ravel() for name, values in zip(pair, grid, strict=True)}
    edges, places, of_rows = zip(*(axis.tiles(explainer, rows) for axis in axes), strict=True)
    tiles = Tiles(tuple(pair), edges, places, _mass(of_rows, [*map(len, places)], rows) > 0)
    return Curve(x, surface.reshape(len(surface), grid[0].size, -1), tiles)


def _mass(cells: Sequence[np.ndarray], sizes: Sequence[int], rows: Rows) -> np.ndarray:
    """The weight of the rows in each cell of a grid, from their cells along each axis."""
    return np.histogramdd(cells, [np.arange(size + 1) for size in sizes], weights=rows.weights)[0]


def _surface(explainer: Explainer, rows: Rows, first: _Axis, second: _Axis, scale: str) -> np.ndarray:
    """Shaped (member, point, point, response), and right up to a function of each variable alone."""
    axes, members, responses = (first, second), explainer.members, explainer.n_responses(scale)
    cells = [axis.cells(explainer, rows).clip(max=len(axis.widths) - 1) for axis in axes]
    shape, moves = (len(first.widths), len(second.widths)), first.moves * second.moves
    bins = np.where((cells[0] >= 0) & (cells[1] >= 0), cells[0] * shape[1] + cells[1], -1)
    means = Means(members, moves, shape[0] * shape[1], responses)
    for perturbed in PerturbedRows.in_runs(explainer, rows.columns, kept=moves):
        run = perturbed.run
        setting = {
            first.name: first.destinations(cells[0][run]).repeat(second.moves, 0),
            second.name: np.tile(second.destinations(cells[1][run]), (first.moves, 1)),
        }
        moved = perturbed.predict(setting, scale).reshape(members, first.moves, second.moves, -1, responses)
        for k, axis in enumerate(axes, 1):
            moved = moved - moved.take([0], k) if axis.is_number else moved
        means.add(moved.reshape(members, moves, -1, responses), rows.weights[None, run], bins[run])
    areas = np.outer(first.widths, second.widths).ravel()
    changes = _fill_empty(means.result(), _mass(cells, shape, rows), areas)
    changes = changes.reshape(members, first.moves, second.moves, *shape, responses)
    changes = cumulate(changes[:, 1], 2).swapaxes(1, 2) if first.is_number else changes[:, :, :, 0]
    return cumulate(changes[:, :, 1], 2) if second.is_number else changes[:, :, :, 0]


def _fill_empty(changes: np.ndarray, mass: np.ndarray, areas: np.ndarray) -> np.ndarray:
    """The sums pass through empty bins, which get the change per area of the nearest one with rows."""
    places, filled = np.indices(mass.shape).reshape(2, -1, 1), np.flatnonzero(mass)
    if not len(filled):
        return changes
    source = filled[np.square(places - places[:, filled].mT).sum(0).argmin(1)]
    return changes[:, :, source] * (areas / areas[source])[:, None]


def _without_main_effects(surface: np.ndarray, mass: np.ndarray, first: _Axis, second: _Axis) -> np.ndarray:
    """`surface` is (member, point, point, response) and `mass` is (1, cell, cell, 1)."""
    with np.errstate(invalid="ignore"):
        for (k, axis), (across, other) in [((1, first), (2, second)), ((2, second), (1, first))]:
            if axis.is_number:
                changes = (other.on_cells(np.diff(surface, axis=k), across) * mass).sum(across, keepdims=True)
                surface = surface - cumulate(changes / mass.sum(across, keepdims=True), k)
            else:
                shares = mass.sum(k, keepdims=True) / mass.sum()
                surface = surface - (other.on_cells(surface, across) * shares).sum(across, keepdims=True)
        in_cells = second.on_cells(first.on_cells(surface, 1), 2)
        return surface - (in_cells * mass).sum((1, 2), keepdims=True) / mass.sum()
