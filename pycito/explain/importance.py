"""How much each variable matters: by the variance it causes, or by the loss that shuffling it adds."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pandas as pd
import torch

from pycito.explain.ale import accumulate, nearest
from pycito.explain.curves import observed_values
from pycito.explain.grids import grid_means
from pycito.explain.patch import Patch, Setting, patches
from pycito.explain.rows import Means, PopulationMeans, Rows
from pycito.explain.slopes import exact_slopes
from pycito.explain.subject import Subject, runs
from pycito.explain.uncertainty import spread
from pycito.families import Joint
from pycito.training.task import Task

Shuffle = Callable[[str], np.ndarray]  # a variable's replaced values, shaped (repeat, row)

_KNOTS = 256
_SHUFFLED_CELLS = 2**23


def by_ale(subject: Subject, rows: Rows, scale: str) -> pd.DataFrame:
    """The variance of each ALE curve."""
    names = list(subject.inputs)
    draws = np.empty((subject.members, len(names), len(subject.predictor.names(scale))))
    for j, (name, curve) in enumerate(accumulate(subject, rows, names, scale, most_knots=_KNOTS).items()):
        knots, mass = curve.x[name], _mass(subject, rows, name, curve.x[name])
        if subject.smooth([name]) and len(knots) > 1:
            x, counted = observed_values(subject, rows, name)
            distances = ((knots[:, None] - knots) / _bandwidth(x[counted])).clip(-12, 12).astype(np.float32)
            mass = np.exp(distances * distances * -0.5) @ mass
        shares = mass / mass.sum()
        draws[:, j] = shares @ np.square(curve.draws - (shares @ curve.draws)[:, None])
    return _variance_table(subject, subject.predictor.names(scale), draws, draws)


def _bandwidth(x: np.ndarray) -> float:
    """Silverman's rule."""
    deviation, (low, high) = float(spread(x)), np.quantile(x, [0.25, 0.75])
    return 0.9 * (min(deviation, (high - low) / 1.34) or deviation) * len(x) ** -0.2


def _mass(subject: Subject, rows: Rows, name: str, points: np.ndarray) -> np.ndarray:
    """The weight of the rows at each of these values or levels."""
    x, counted = observed_values(subject, rows, name)
    for levels in subject.levels([name]).values():
        x = levels[subject.inputs[name].positions(x)]
    return np.bincount(nearest(points, x[counted]), rows.weights[counted], len(points))


def by_effects(subject: Subject, rows: Rows, scale: str, label: str) -> pd.DataFrame:
    """The mean squared slope times the variance of x. For levels, half the mean squared change to another.

    Classes are summed, under the `label` of the response.
    """
    names, responses = list(subject.inputs), len(subject.predictor.names(scale))
    smooth, levels = subject.smooth(names), subject.levels(names)
    squares, moments = (PopulationMeans(rows, subject.members, len(smooth), k) for k in (responses, 2))
    observed = [x[counted] for x, counted in (observed_values(subject, rows, name) for name in smooth)]
    centers = np.array([[x.mean()] for x in observed])
    units = np.array([[np.ptp(x) or 1.0] for x in observed])
    for run, slopes in exact_slopes(subject, rows.columns, smooth, scale):
        z = (np.stack([rows.columns[name][run] for name in smooth]) - centers) / units
        squares.add(run, np.square(slopes * units[..., None]))
        moments.add(run, np.stack([z, z * z], -1)[None])
    mean, square = np.split(moments.result(), 2, -1)
    variances = (square - mean * mean).clip(0) * len(rows) / max(len(rows) - 1, 1)
    found = dict(zip(smooth, np.moveaxis((squares.result() * variances)[..., 0, :], 2, 0), strict=True))
    for name, changes in grid_means(subject, rows, levels, scale, squared_change=True).items():
        mass = _mass(subject, rows, name, levels[name])
        found[name] = mass / mass.sum() @ changes[..., 0, :] / 2
    draws = np.empty((2, subject.members, len(names), responses))
    for j, name in enumerate(names):
        draws[:, :, j] = found[name]
    if subject.predictor.family.name == "cross-entropy":
        return _variance_table(subject, [label], *draws.sum(-1, keepdims=True))
    return _variance_table(subject, subject.predictor.names(scale), *draws)


def _variance_table(
    subject: Subject, responses: Sequence[str], centers: np.ndarray, draws: np.ndarray
) -> pd.DataFrame:
    table = subject.uncertainty.table(list(subject.inputs), responses, draws, centers.mean(0))
    return table.assign(lower=table["lower"].clip(lower=0))


def plain_shuffle(rows: Rows, repeats: int, seed: int) -> Shuffle:
    rng = np.random.default_rng(seed)
    return lambda name: rng.permuted(np.tile(rows.columns[name], (repeats, 1)), axis=1)


def by_permutation(subject: Subject, rows: Rows, task: Task, shuffle: Shuffle, repeats: int) -> pd.DataFrame:
    """The rise of the loss, as a part of the loss."""
    rises, loss = _population_rises(subject, rows, task, shuffle, repeats)
    with np.errstate(divide="ignore", invalid="ignore"):
        centers, draws = np.where(rises == 0, 0, rises / np.abs(loss))
    return subject.uncertainty.table(list(subject.inputs), term_names(subject, task), draws, centers.mean(0))


def by_conditional_permutation(
    subject: Subject, rows: Rows, task: Task, shuffle: Shuffle, repeats: int, held_out: np.ndarray | None
) -> pd.DataFrame:
    """The rise of the loss on each member's rows `held_out` (member, row); None if all rows are new."""
    if held_out is None:
        centers, draws = _population_rises(subject, rows, task, shuffle, repeats)[0]
    else:
        means = Means(subject.members, len(subject.inputs), 1, subject.predictor.family.n_terms)
        for patch, j, rise, _ in _rises(subject, rows, task, shuffle, repeats, held_out):
            means.add(rise, patch.picked.astype(float), items=slice(j, j + 1))
        centers = draws = means.result()[held_out.any(1), :, 0]
    names = list(subject.inputs)
    return subject.uncertainty.table(names, term_names(subject, task), draws, centers.mean(0), "greater")


def _population_rises(
    subject: Subject, rows: Rows, task: Task, shuffle: Shuffle, repeats: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each variable's mean rise and the mean loss, shaped (2, member, variable or 1, term)."""
    terms = subject.predictor.family.n_terms
    # The losses hold the weights already.
    unweighted = Rows(rows.columns, np.ones(len(rows)), rows.counts, rows.trained_on)
    rises, losses = (PopulationMeans(unweighted, subject.members, n, terms) for n in (len(subject.inputs), 1))
    for patch, j, rise, loss in _rises(subject, rows, task, shuffle, repeats):
        rises.add(patch.run, rise, slice(j, j + 1))
        if j == 0:
            losses.add(patch.run, loss)
    return rises.result()[..., 0, :], losses.result()[..., 0, :]


def _rises(
    subject: Subject, rows: Rows, task: Task, shuffle: Shuffle, repeats: int, wanted: np.ndarray | None = None
) -> Iterator[tuple[Patch, int, np.ndarray, np.ndarray]]:
    """For a patch and a variable: each row's mean rise and its own loss, shaped (member, 1, row, term)."""
    names = list(subject.inputs)
    for batch in runs(len(names), _SHUFFLED_CELLS // (repeats * len(rows))):
        shuffled = {name: shuffle(name) for name in names[batch]}
        for patch in patches(subject, rows.columns, wanted):
            loss = _losses(subject, task, patch, {})
            for j, (name, values) in enumerate(shuffled.items(), batch.start):
                rise = np.zeros_like(loss)
                for some in patch.variant_runs(name, repeats):
                    changed = _losses(subject, task, patch, {name: values[some, patch.run]})
                    rise += np.nansum(changed - loss, 1, keepdims=True)
                yield patch, j, rise / repeats, loss


def _losses(subject: Subject, task: Task, patch: Patch, setting: Setting) -> np.ndarray:
    """Variants count as members here, since a custom loss may give one value for all of a member's rows."""
    predictor, eta = subject.predictor, patch.eta(setting)
    variants, y = eta.shape[1], torch.from_numpy(patch.by_member(task.y[patch.run].T).mT)
    parameters = {name: value.repeat_interleave(variants, 0) for name, value in predictor.parameters.items()}
    losses = predictor.family.nll(
        eta.flatten(0, 1), y if len(y) == 1 else y.repeat_interleave(variants, 0), parameters
    )
    values = losses.detach().unflatten(0, eta.shape[:2]).numpy()
    return values if task.weights is None else values * patch.by_member(task.weights[patch.run].T).mT[:, None]


def term_names(subject: Subject, task: Task) -> Sequence[str]:
    family = subject.predictor.family
    if isinstance(family, Joint):
        return family.term_names
    if family.n_terms == 1:
        return family.response_names if len(family.response_names) == 1 else [task.sample.response.label]
    if family.n_terms == len(family.sample_names):
        return family.sample_names
    return [f"term_{k + 1}" for k in range(family.n_terms)]
