"""Keeps the names of levels that none of a fit's rows has out of what is written."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from pycito.families import heads_of
from pycito.fitting.fit import Fit
from pycito.formula import Encoder
from pycito.formula.unused import UnusedLevels
from pycito.training.dataset import Dataset


def without_unused_levels(fit: Fit) -> tuple[Encoder, Dataset]:
    """The fit's encoder and rows; the same objects where there is nothing to take out."""
    tables = [dataset.sample.columns for dataset in (fit.dataset, fit.dataset.validation) if dataset]
    classes = [label for head in heads_of(fit.family) for label in head.family.classes or ()]
    unused = UnusedLevels.find(fit.encoder, tables, _trained_levels(fit), classes)
    if not unused.stand_ins:
        return fit.encoder, _dataset(fit.dataset, None)
    return unused.encoder(fit.encoder), _dataset(fit.dataset, unused)


def _trained_levels(fit: Fit) -> list[np.ndarray]:
    """Those that have weights of their own: from any rows so far, or from the user."""
    counts = [sum(rows) for rows in zip(*(member.level_rows for member in fit.members), strict=True)]
    supplied = [j for j, embedding in enumerate(fit.net.embeddings) if embedding.weights is not None]
    return [np.asarray(rows) + (j in supplied or bool(fit.levels.given)) > 0 for j, rows in enumerate(counts)]


def _dataset(dataset: Dataset, unused: UnusedLevels | None) -> Dataset:
    sample, index = dataset.sample, _used_labels(dataset.sample.columns.index)
    if index is not sample.columns.index:
        sample = replace(sample, columns=replace(sample.columns, index=index))
    if unused:
        sample = replace(
            sample, columns=unused.columns(sample.columns), response=unused.response(sample.response)
        )
    validation = dataset.validation and _dataset(dataset.validation, unused)
    is_same = sample is dataset.sample and validation is dataset.validation
    return dataset if is_same else replace(dataset, sample=sample, validation=validation)


def _used_labels(index: pd.Index) -> pd.Index:
    """pandas keeps the row labels of the table that a part was cut from."""
    if isinstance(index, pd.MultiIndex):
        index = index.remove_unused_levels()
        return index.set_levels([_used_labels(level) for level in index.levels])
    return index.remove_unused_categories() if isinstance(index, pd.CategoricalIndex) else index
