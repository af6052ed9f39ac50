"""How much each variable matters, by the loss that shuffling it adds."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import pandas as pd
import torch

from pycito.explain.explainer import Explainer
from pycito.explain.perturbed_rows import PerturbedRows, Setting
from pycito.explain.rows import Means, PopulationMeans, Rows
from pycito.families import Joint
from pycito.memory import RUN_CELLS, runs
from pycito.training.dataset import Dataset

Shuffle = Callable[[str], np.ndarray]  # a variable's replaced values, shaped (repeat, row)
Mask = np.ndarray | None  # each member's rows, shaped (member, row); None for all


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
    terms = term_names(explainer, dataset)
    return explainer.uncertainty.table(list(explainer.covariates), terms, draws, centers.mean(0))


def by_conditional_permutation(
    explainer: Explainer, rows: Rows, dataset: Dataset, shuffle: Shuffle, repeats: int, held_out: Mask
) -> pd.DataFrame:
    """The rise of the loss on each member's rows `held_out`, which are all if the rows are new."""
    if held_out is None:
        centers, draws = _population_rises(explainer, rows, dataset, shuffle, repeats)[0]
    else:
        means = Means(explainer.members, len(explainer.covariates), 1, explainer.predictor.family.n_terms)
        for perturbed, j, rise, _ in _rises(explainer, rows, dataset, shuffle, repeats, held_out):
            means.add(rise, perturbed.picked.astype(float), items=slice(j, j + 1))
        centers = draws = means.result()[held_out.any(1), :, 0]
    terms = term_names(explainer, dataset)
    return explainer.uncertainty.table(list(explainer.covariates), terms, draws, centers.mean(0), "greater")


def _population_rises(
    explainer: Explainer, rows: Rows, dataset: Dataset, shuffle: Shuffle, repeats: int
) -> tuple[np.ndarray, np.ndarray]:
    """Each variable's mean rise and the mean loss, shaped (2, member, variable or 1, term)."""
    terms = explainer.predictor.family.n_terms
    # The losses hold the weights already.
    unweighted = Rows(rows.columns, np.ones(len(rows)), rows.counts, rows.trained_on)
    rises = PopulationMeans(unweighted, explainer.members, len(explainer.covariates), terms)
    losses = PopulationMeans(unweighted, explainer.members, 1, terms)
    for perturbed, j, rise, loss in _rises(explainer, rows, dataset, shuffle, repeats):
        rises.add(perturbed.run, rise, slice(j, j + 1))
        if j == 0:
            losses.add(perturbed.run, loss)
    return rises.result()[..., 0, :], losses.result()[..., 0, :]


def _rises(
    explainer: Explainer, rows: Rows, dataset: Dataset, shuffle: Shuffle, repeats: int, wanted: Mask = None
) -> Iterator[tuple[PerturbedRows, int, np.ndarray, np.ndarray]]:
    """For a run and a variable: each row's mean rise and its loss, shaped (member, 1, row, term)."""
    names = list(explainer.covariates)
    for batch in runs(len(names), 2 * RUN_CELLS // (repeats * len(rows))):
        shuffled = {name: shuffle(name) for name in names[batch]}
        for perturbed in PerturbedRows.in_runs(explainer, rows.columns, wanted):
            loss = _losses(dataset, perturbed, {})
            for j, (name, values) in enumerate(shuffled.items(), batch.start):
                rise = np.zeros_like(loss)
                for some in perturbed.variant_runs(name, repeats):
                    changed = _losses(dataset, perturbed, {name: values[some, perturbed.run]})
                    rise += np.nansum(changed - loss, 1, keepdims=True)
                yield perturbed, j, rise / repeats, loss


def _losses(dataset: Dataset, perturbed: PerturbedRows, setting: Setting) -> np.ndarray:
    """Variants count as members here, since a custom loss may give one value for all of a member's rows."""
    predictor, eta = perturbed.explainer.predictor, perturbed.eta(setting)
    variants, y = eta.shape[1], torch.from_numpy(perturbed.by_member(dataset.y[perturbed.run].T).mT)
    parameters = {name: value.repeat_interleave(variants, 0) for name, value in predictor.parameters.items()}
    y = y if len(y) == 1 else y.repeat_interleave(variants, 0)
    losses = predictor.family.nll(eta.flatten(0, 1), y, parameters).detach().unflatten(0, eta.shape[:2])
    if dataset.weights is None:
        return losses.numpy()
    return losses.numpy() * perturbed.by_member(dataset.weights[perturbed.run].T).mT[:, None]


def term_names(explainer: Explainer, dataset: Dataset) -> Sequence[str]:
    family = explainer.predictor.family
    if isinstance(family, Joint):
        return family.term_names
    if family.n_terms == 1:
        return family.response_names if len(family.response_names) == 1 else [dataset.sample.response.label]
    if family.n_terms == len(family.sample_names):
        return family.sample_names
    return [f"term_{k + 1}" for k in range(family.n_terms)]
