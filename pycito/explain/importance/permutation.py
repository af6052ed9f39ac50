"""How much each variable matters, by the loss that shuffling it adds."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pandas as pd
import torch

from pycito.explain.explainer import Explainer
from pycito.explain.perturbed_rows import PerturbedRows, Setting, perturbable_runs
from pycito.explain.rows import Means, PopulationMeans, Rows
from pycito.families import Joint
from pycito.memory import runs
from pycito.training.dataset import Dataset

Shuffle = Callable[[str], np.ndarray]  # a variable's replaced values, shaped (repeat, row)

_SHUFFLED_CELLS = 2**23


def plain_shuffle(rows: Rows, repeats: int, seed: int) -> Shuffle:
    rng = np.random.default_rng(seed)
    return lambda name: rng.permuted(np.tile(rows.columns[name], (repeats, 1)), axis=1)


def by_permutation(
    explainer: Explainer, rows: Rows, dataset: Dataset, shuffle: Shuffle, repeats: int
) -> pd.DataFrame:
    """The rise of the loss, as a part of the loss."""
    rises, loss = _population_rises(explainer, rows, dataset, shuffle, repeats)
    with np.errstate(divide="ignore", invalid="ignore"):
        centers, draws = np.where(rises == 0, 0, rises / np.abs(loss))
    return explainer.uncertainty.table(
        list(explainer.inputs), term_names(explainer, dataset), draws, centers.mean(0)
    )


def by_conditional_permutation(
    explainer: Explainer,
    rows: Rows,
    dataset: Dataset,
    shuffle: Shuffle,
    repeats: int,
    held_out: np.ndarray | None,
) -> pd.DataFrame:
    """The rise of the loss on each member's rows `held_out` (member, row); None if all rows are new."""
    if held_out is None:
        centers, draws = _population_rises(explainer, rows, dataset, shuffle, repeats)[0]
    else:
        means = Means(explainer.members, len(explainer.inputs), 1, explainer.predictor.family.n_terms)
        for perturbed, j, rise, _ in _rises(explainer, rows, dataset, shuffle, repeats, held_out):
            means.add(rise, perturbed.picked.astype(float), items=slice(j, j + 1))
        centers = draws = means.result()[held_out.any(1), :, 0]
    names = list(explainer.inputs)
    return explainer.uncertainty.table(
        names, term_names(explainer, dataset), draws, centers.mean(0), "greater"
    )


def _population_rises(
    explainer: Explainer, rows: Rows, dataset: Dataset, shuffle: Shuffle, repeats: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each variable's mean rise and the mean loss, shaped (2, member, variable or 1, term)."""
    terms = explainer.predictor.family.n_terms
    # The losses hold the weights already.
    unweighted = Rows(rows.columns, np.ones(len(rows)), rows.counts, rows.trained_on)
    rises, losses = (
        PopulationMeans(unweighted, explainer.members, n, terms) for n in (len(explainer.inputs), 1)
    )
    for perturbed, j, rise, loss in _rises(explainer, rows, dataset, shuffle, repeats):
        rises.add(perturbed.run, rise, slice(j, j + 1))
        if j == 0:
            losses.add(perturbed.run, loss)
    return rises.result()[..., 0, :], losses.result()[..., 0, :]


def _rises(
    explainer: Explainer,
    rows: Rows,
    dataset: Dataset,
    shuffle: Shuffle,
    repeats: int,
    wanted: np.ndarray | None = None,
) -> Iterator[tuple[PerturbedRows, int, np.ndarray, np.ndarray]]:
    """For a patch and a variable: each row's mean rise and its own loss, shaped (member, 1, row, term)."""
    names = list(explainer.inputs)
    for batch in runs(len(names), _SHUFFLED_CELLS // (repeats * len(rows))):
        shuffled = {name: shuffle(name) for name in names[batch]}
        for perturbed in perturbable_runs(explainer, rows.columns, wanted):
            loss = _losses(explainer, dataset, perturbed, {})
            for j, (name, values) in enumerate(shuffled.items(), batch.start):
                rise = np.zeros_like(loss)
                for some in perturbed.variant_runs(name, repeats):
                    changed = _losses(explainer, dataset, perturbed, {name: values[some, perturbed.run]})
                    rise += np.nansum(changed - loss, 1, keepdims=True)
                yield perturbed, j, rise / repeats, loss


def _losses(explainer: Explainer, dataset: Dataset, perturbed: PerturbedRows, setting: Setting) -> np.ndarray:
    """Variants count as members here, since a custom loss may give one value for all of a member's rows."""
    predictor, eta = explainer.predictor, perturbed.eta(setting)
    variants, y = eta.shape[1], torch.from_numpy(perturbed.by_member(dataset.y[perturbed.run].T).mT)
    parameters = {name: value.repeat_interleave(variants, 0) for name, value in predictor.parameters.items()}
    losses = predictor.family.nll(
        eta.flatten(0, 1), y if len(y) == 1 else y.repeat_interleave(variants, 0), parameters
    )
    values = losses.detach().unflatten(0, eta.shape[:2]).numpy()
    return (
        values
        if dataset.weights is None
        else values * perturbed.by_member(dataset.weights[perturbed.run].T).mT[:, None]
    )


def term_names(explainer: Explainer, dataset: Dataset) -> Sequence[str]:
    family = explainer.predictor.family
    if isinstance(family, Joint):
        return family.term_names
    if family.n_terms == 1:
        return family.response_names if len(family.response_names) == 1 else [dataset.sample.response.label]
    if family.n_terms == len(family.sample_names):
        return family.sample_names
    return [f"term_{k + 1}" for k in range(family.n_terms)]
