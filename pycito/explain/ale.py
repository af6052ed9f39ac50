"""Accumulated local effects: local changes, averaged where the rows are and added up along a variable."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from pycito.errors import ArgumentError
from pycito.explain.curves import Curve, evenly_ranked, observed_values
from pycito.explain.grids import MANY_LEVELS, grid_means
from pycito.explain.patch import patches
from pycito.explain.rows import Means, Rows
from pycito.explain.slopes import exact_slopes
from pycito.explain.subject import Subject

MOST_KNOTS = 2000
_KNOT_CELLS, _FEWEST_KNOTS = 2**23, 32


@dataclass(frozen=True)
class Binning:
    count: int
    kind: str  # "quantile" or "equidistant"


@dataclass(frozen=True, eq=False)
class _Bins:
    """`own` is each row's bin, or -1. A row that is `also_next` lies on an edge and counts in both bins."""

    edges: np.ndarray
    own: np.ndarray
    also_next: np.ndarray

    def edge(self, run: slice, shifts: Sequence[int]) -> np.ndarray:
        """For each shift, the edge that lies so many above the start of each row's bin."""
        return self.edges.take(self.own[run] + np.array(shifts)[:, None], mode="clip")


def accumulate(
    subject: Subject,
    rows: Rows,
    names: Sequence[str],
    scale: str,
    binning: Binning | None = None,
    most_knots: int = MOST_KNOTS,
) -> dict[str, Curve]:
    """Curves with a plain mean of zero. Without `binning`, numbers are integrated from their slopes."""
    smooth, levels = subject.smooth(names), subject.levels(names)
    curves = {} if binning else _integrate(subject, rows, smooth, scale, most_knots)
    bins = {name: _number_bins(subject, rows, name, binning) for name in smooth} if binning else {}
    bins |= {name: _level_bins(subject, rows, name) for name in levels if len(levels[name]) <= MANY_LEVELS}
    for name, changes in _local_changes(subject, rows, bins, scale).items():
        edges, heights = bins[name].edges, _cumulate(changes, 1)
        if name in levels:
            curves[name] = Curve({name: edges}, heights)
        else:
            curves[name] = Curve({name: edges[:-1] / 2 + edges[1:] / 2}, heights[:, 1:])
    # Along hundreds of unordered levels, the noise of each local change would pile up.
    many = {name: grid for name, grid in levels.items() if name not in bins}
    for name, means in grid_means(subject, rows.original(), many, scale).items():
        curves[name] = Curve({name: many[name]}, means[0, :, :, 0])
    return {
        name: Curve(curves[name].x, curves[name].draws - curves[name].draws.mean(1, keepdims=True))
        for name in names
    }


def mean_prediction(subject: Subject, rows: Rows, scale: str) -> np.ndarray:
    """Shaped (member, 1, response)."""
    means = Means(subject.members, 1, 1, len(subject.predictor.names(scale)))
    for patch in patches(subject, rows.columns):
        means.add(patch.predict({}, scale), rows.weights[None, patch.run])
    return means.result()[:, 0]


def nearest(knots: np.ndarray, x: np.ndarray) -> np.ndarray:
    return np.searchsorted(knots[:-1] / 2 + knots[1:] / 2, x)


def _cumulate(changes: np.ndarray, axis: int) -> np.ndarray:
    """Running sums that start at zero. A stretch without rows adds nothing."""
    return np.nancumsum(np.insert(changes, 0, 0, axis), axis)


def _integrate(subject: Subject, rows: Rows, names: Sequence[str], scale: str, most: int) -> dict[str, Curve]:
    """The trapezoid rule over the distinct values. Of too many, some stand in for their neighbours."""
    responses = len(subject.predictor.names(scale))
    most = min(most, max(_FEWEST_KNOTS, _KNOT_CELLS // max(subject.members * responses * len(names), 1)))
    knots, means = {}, {}
    for name in names:
        x, counted = observed_values(subject, rows, name)
        knots[name] = evenly_ranked(np.unique(x[counted]), most)
        means[name] = Means(subject.members, 1, len(knots[name]), responses)
    for run, slopes in exact_slopes(subject, rows.columns, names, scale):
        for j, name in enumerate(names):
            x = rows.columns[name][run]
            at = np.where(np.isnan(x), -1, nearest(knots[name], x))
            means[name].add(slopes[:, j : j + 1], rows.weights[None, run], at)
    curves = {}
    for name in names:
        slope = means[name].result()[:, 0]
        changes = (slope[:, 1:] + slope[:, :-1]) / 2 * np.diff(knots[name])[:, None]
        curves[name] = Curve({name: knots[name]}, _cumulate(changes, 1))
    return curves


def _closed_bins(edges: np.ndarray, x: np.ndarray, counted: np.ndarray) -> _Bins:
    own = np.where(counted & (len(edges) > 1), (np.searchsorted(edges, x) - 1).clip(0), -1)
    return _Bins(edges, own, (own >= 0) & (own < len(edges) - 2) & (x == edges.take(own + 1, mode="clip")))


def _level_bins(subject: Subject, rows: Rows, name: str) -> _Bins:
    """Between each level that occurs and the next, with the rows of both."""
    each, (x, counted) = subject.inputs[name], observed_values(subject, rows, name)
    x = subject.levels([name])[name][each.positions(x)]
    return _closed_bins(np.unique(x[counted]), x, counted)


def _number_bins(subject: Subject, rows: Rows, name: str, binning: Binning) -> _Bins:
    """As many bins as asked for, or fewer until none is empty."""
    x, counted = observed_values(subject, rows, name)
    ordered, equidistant = np.sort(x[counted]), binning.kind == "equidistant"
    for count in range(min(binning.count, 2 * len(ordered)), 0, -1):
        if equidistant:
            edges = np.linspace(ordered[0], ordered[-1], count + 1)
        else:
            edges = np.quantile(ordered, np.linspace(0, 1, count + 1))
        sizes = np.searchsorted(ordered, edges[1:], "right" if equidistant else "left")
        sizes -= np.searchsorted(ordered, edges[:-1])
        if sizes[: None if equidistant else -1].all() and (count == 1 or np.ptp(edges)):
            break
    if equidistant:
        return _closed_bins(edges, x, counted)
    own = np.where(counted & (x < edges[-1]), np.searchsorted(edges, x, "right") - 1, -1)
    own[np.argmax(counted & (x == edges[-1]))] = count - 1
    return _Bins(edges, own, np.zeros(len(x), bool))


def _local_changes(
    subject: Subject, rows: Rows, bins: Mapping[str, _Bins], scale: str
) -> dict[str, np.ndarray]:
    """The mean change across each bin, shaped (member, bin, response)."""
    responses = len(subject.predictor.names(scale))
    means = {name: Means(subject.members, 1, len(own.edges) - 1, responses) for name, own in bins.items()}
    for patch in patches(subject, rows.columns) if bins else ():
        run, weights = patch.run, rows.weights[None, patch.run]
        for name, each in bins.items():
            own, twice = each.own[run], each.also_next[run]
            changes = np.diff(patch.predict({name: each.edge(run, range(2 + twice.any()))}, scale), axis=1)
            means[name].add(changes[:, :1], weights, own)
            if twice.any():
                means[name].add(changes[:, 1:], weights, np.where(twice, own + 1, -1))
    return {name: mean.result()[:, 0] for name, mean in means.items()}


def accumulate_pair(subject: Subject, rows: Rows, pair: Sequence[str], scale: str, binning: Binning) -> Curve:
    """The second-order effect at the corners of the bins: what the two do beyond their own curves."""
    first, second = (_pair_bins(subject, rows, name, binning) for name in pair)
    shape = (len(first.edges) - 1, len(second.edges) - 1)
    cells = np.where((first.own >= 0) & (second.own >= 0), first.own * shape[1] + second.own, -1)
    means = Means(subject.members, 1, shape[0] * shape[1], len(subject.predictor.names(scale)))
    for patch in patches(subject, rows.columns):
        setting = {
            pair[0]: first.edge(patch.run, (0, 0, 1, 1)),
            pair[1]: second.edge(patch.run, (0, 1, 0, 1)),
        }
        corners = patch.predict(setting, scale)
        means.add(
            np.diff(corners[:, 2:] - corners[:, :2], axis=1), rows.weights[None, patch.run], cells[patch.run]
        )
    mass = np.bincount(cells + 1, rows.weights, shape[0] * shape[1] + 1)[1:].reshape(shape)
    widths = [
        np.diff(bins.edges) / np.ptp(bins.edges) if subject.smooth([name]) else np.ones(len(bins.edges) - 1)
        for name, bins in zip(pair, (first, second), strict=True)
    ]
    changes = _fill_empty(means.result()[:, 0], mass, np.outer(*widths).ravel())
    surface = _cumulate(_cumulate(changes.reshape(len(changes), *shape, -1), 1), 2)
    surface = _without_main_effects(surface, mass[..., None])
    grid = np.meshgrid(first.edges, second.edges, indexing="ij")
    x = {name: values.ravel() for name, values in zip(pair, grid, strict=True)}
    return Curve(x, surface.reshape(len(surface), grid[0].size, -1))


def _pair_bins(subject: Subject, rows: Rows, name: str, binning: Binning) -> _Bins:
    if subject.smooth([name]):
        x, counted = observed_values(subject, rows, name)
        edges = np.quantile(x[counted], np.linspace(0, 1, binning.count + 1))
        edges = np.linspace(edges[0], edges[-1], len(edges)) if binning.kind == "equidistant" else edges
        bins = _closed_bins(np.unique(edges), x, counted)
    else:
        bins = _level_bins(subject, rows, name)
    if not 1 < len(bins.edges) <= MANY_LEVELS + 1:
        raise ArgumentError(
            f"The ALE of a pair needs 1 to {MANY_LEVELS} bins of each variable, but {name!r} has "
            f"{len(bins.edges) - 1:,}. Choose a smaller K or another variable."
        )
    return bins


def _fill_empty(changes: np.ndarray, mass: np.ndarray, areas: np.ndarray) -> np.ndarray:
    """An empty cell gets the change per area of the nearest cell with rows."""
    places, filled = np.indices(mass.shape).reshape(2, -1, 1), np.flatnonzero(mass)
    if not len(filled):
        return changes
    source = filled[np.square(places - places[:, filled].mT).sum(0).argmin(1)]
    return changes[:, source] * (areas / areas[source])[:, None]


def _without_main_effects(surface: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """`surface` is (member, edge, edge, response) and `mass` is (bin, bin, 1)."""

    def middles(values: np.ndarray, axis: int) -> np.ndarray:
        return (np.delete(values, 0, axis) + np.delete(values, -1, axis)) / 2

    with np.errstate(invalid="ignore"):
        for axis, other in ((1, 2), (2, 1)):
            changes = (middles(np.diff(surface, axis=axis), other) * mass).sum(other, keepdims=True)
            surface = surface - _cumulate(changes / mass.sum(other - 1, keepdims=True), axis)
        return surface - (middles(middles(surface, 1), 2) * mass).sum((1, 2), keepdims=True) / mass.sum()
