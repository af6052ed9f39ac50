"""Keeps the names of levels that none of a fit's rows has out of what is written."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
import pandas as pd

from pycito.families import heads_of
from pycito.formula import Encoder
from pycito.formula.unused import UnusedLevels
from pycito.training.fit import Fit
from pycito.training.task import Task


def without_unused_levels(fit: Fit) -> tuple[Encoder, Task]:
    """The fit's encoder and rows; the same objects where there is nothing to take out."""
    tables = [task.sample.columns for task in (fit.task, fit.task.validation) if task]
    classes = [label for head in heads_of(fit.family) for label in head.family.classes or ()]
    unused = UnusedLevels.find(fit.encoder, tables, _trained_levels(fit), classes)
    if not unused.stand_ins:
        return fit.encoder, _task(fit.task, None)
    return unused.encoder(fit.encoder), _task(fit.task, unused)


def _trained_levels(fit: Fit) -> list[np.ndarray]:
    """Those that have weights of their own: from any rows so far, or from the user."""
    counts = [sum(rows) for rows in zip(*(member.level_rows for member in fit.members), strict=True)]
    supplied = [j for j, embedding in enumerate(fit.net.embeddings) if embedding.weights is not None]
    return [np.asarray(rows) + (j in supplied or bool(fit.levels.given)) > 0 for j, rows in enumerate(counts)]


def _task(task: Task, unused: UnusedLevels | None) -> Task:
    sample, index = task.sample, _used_labels(task.sample.columns.index)
    if index is not sample.columns.index:
        sample = replace(sample, columns=replace(sample.columns, index=index))
    if unused:
        sample = replace(
            sample, columns=unused.columns(sample.columns), response=unused.response(sample.response)
        )
    validation = task.validation and _task(task.validation, unused)
    is_same = sample is task.sample and validation is task.validation
    return task if is_same else replace(task, sample=sample, validation=validation)


def _used_labels(index: pd.Index) -> pd.Index:
    """pandas keeps the row labels of the table that a part was cut from."""
    if isinstance(index, pd.MultiIndex):
        index = index.remove_unused_levels()
        return index.set_levels([_used_labels(level) for level in index.levels])
    return index.remove_unused_categories() if isinstance(index, pd.CategoricalIndex) else index
