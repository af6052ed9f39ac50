"""Which rows each member trains and validates on. Rows of one block always stay together."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

import numpy as np

from pycito.errors import ArgumentError, DataError, warn

FOLDS = 5
_NO_ROWS = np.zeros(0, np.int32)
_HOLD_OUT, _FOLD, _RESAMPLE, TRAINING, CANDIDATES, CROSS_VALIDATION, BACKBONES = range(7)


def stream(seed: int, purpose: int, index: int = 0) -> np.random.Generator:
    """A random stream that depends on nothing else, so that adding members changes no other member."""
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(purpose, index)))


@dataclass(frozen=True, eq=False)
class Split:
    """A member's training and validation rows, as positions among the kept ones. A bootstrap repeats some."""

    train: np.ndarray
    valid: np.ndarray


class Blocks:
    """The units that are drawn: the blocks among `rows`, or else each row on its own."""

    def __init__(self, rows: np.ndarray, block_of_row: np.ndarray | None) -> None:
        self.rows, self.count, self.sizes = rows.astype(np.int32), len(rows), None
        if block_of_row is not None:
            self.rows = self.rows[np.argsort(block_of_row[rows], kind="stable")]
            labels = block_of_row[self.rows]
            _, self.starts, self.sizes = np.unique(labels, return_index=True, return_counts=True)
            self.count = len(self.sizes)

    def rows_of(self, units: np.ndarray) -> np.ndarray:
        if self.sizes is None:
            return self.rows[units]
        sizes = self.sizes[units]
        shifts = np.repeat(self.starts[units] - sizes.cumsum() + sizes, sizes)
        return self.rows[shifts + np.arange(sizes.sum())]

    def rows_outside(self, units: np.ndarray) -> np.ndarray:
        return self.rows_of(np.flatnonzero(np.bincount(units, minlength=self.count) == 0))


def hold_out(
    rows: np.ndarray, block_of_row: np.ndarray | None, validation: float | np.ndarray, seed: int
) -> Split:
    """The user's validation rows, which all members share: a fraction of `rows`, or those named."""
    if isinstance(validation, np.ndarray):
        valid = np.intersect1d(rows, validation)
        if not len(valid):
            raise ArgumentError("All validation rows are incomplete or have weight 0. Choose other rows.")
        if block_of_row is not None:
            whole = rows[np.isin(block_of_row[rows], block_of_row[valid])]
            if len(valid) < len(whole) < len(rows):
                warn(
                    f"{len(whole) - len(valid)} more rows are held out for validation, because they "
                    "share a block of bootstrap_blocking_variable with a validation row, or are its copies."
                )
            valid = whole
    elif validation:
        blocks = Blocks(rows, block_of_row)
        drawn = stream(seed, _HOLD_OUT).permutation(blocks.count)
        count = max(1, min(round(validation * blocks.count), blocks.count - 1))
        valid = np.sort(blocks.rows_of(drawn[:count]))
    else:
        return Split(rows.astype(np.int32), _NO_ROWS)
    if len(valid) == len(rows):
        unit = "row" if block_of_row is None else "block"
        raise ArgumentError(
            f"validation takes every {unit}, so none is left to train on. Hold out fewer {unit}s."
        )
    return Split(np.setdiff1d(rows, valid).astype(np.int32), valid.astype(np.int32))


def resamples(blocks: Blocks, valid: np.ndarray | None, members: int, seed: int) -> Iterator[Split]:
    """Bootstrap samples. Without shared `valid` rows, each is validated on what it did not draw."""
    if blocks.count == 1 and blocks.sizes is not None:
        raise DataError(
            "bootstrap_blocking_variable leaves one block to train on, so every resample would be the same. "
            "Choose a variable with more levels, or pass bootstrap_blocking_variable=None to resample rows."
        )
    for member in range(members):
        drawn = stream(seed, _RESAMPLE, member).integers(blocks.count, size=blocks.count)
        yield Split(blocks.rows_of(drawn), blocks.rows_outside(drawn) if valid is None else valid)


def cross_validation(
    blocks: Blocks, count: int, rng: np.random.Generator, classes: np.ndarray | None = None
) -> Iterator[Split]:
    """A split per fold. Folds have equal sizes, and keep blocks whole or else share out each class evenly."""
    order, fold_of_unit = rng.permutation(blocks.count), np.empty(blocks.count, int)
    if blocks.sizes is None:
        order = order if classes is None else order[np.argsort(classes[order], kind="stable")]
        fold_of_unit[order] = np.arange(blocks.count) % count
    else:  # the largest block that is left goes to the smallest fold
        order = order[np.argsort(-blocks.sizes[order], kind="stable")]
        filled = list(range(count))  # a heap of each fold's rows * count + its number
        gains = (blocks.sizes[order] * count).tolist()
        fold_of_unit[order] = [heapq.heapreplace(filled, filled[0] + gain) % count for gain in gains]
    for fold in range(count):
        held = np.flatnonzero(fold_of_unit == fold)
        yield Split(blocks.rows_outside(held), blocks.rows_of(held))


def folds(blocks: Blocks, members: int, seed: int) -> Iterator[Split]:
    """Each member holds out another fold; after every `FOLDS` members the folds are drawn anew."""
    for first in range(0, members, count := min(FOLDS, blocks.count)):
        yield from islice(cross_validation(blocks, count, stream(seed, _FOLD, first)), members - first)
