"""Folds of equal size that keep blocks whole, or else share out each class evenly."""

import numpy as np

from pycito.errors import ArgumentError


def assign_folds(
    count: int, n_rows: int, blocks: np.ndarray | None, classes: np.ndarray | None, rng: np.random.Generator
) -> np.ndarray:
    """Each row's fold."""
    if blocks is None:
        _check_enough(count, n_rows, "rows")
        order, fold = rng.permutation(n_rows), np.empty(n_rows, int)
        fold[order if classes is None else order[np.argsort(classes[order], kind="stable")]] = (
            np.arange(n_rows) % count
        )
        return fold

    _, block_of_row, sizes = np.unique(blocks, return_inverse=True, return_counts=True)
    _check_enough(count, len(sizes), "blocks")
    shuffled, filled, fold = rng.permutation(len(sizes)), np.zeros(count, int), np.empty(len(sizes), int)
    for block in shuffled[np.argsort(-sizes[shuffled], kind="stable")]:  # largest first evens out best
        fold[block] = filled.argmin()
        filled[fold[block]] += sizes[block]
    return fold[block_of_row]


def _check_enough(count: int, available: int, units: str) -> None:
    if count > available:
        raise ArgumentError(
            f"CV={count} needs at least {count} {units}, but there are {available}. Choose a smaller CV."
        )
