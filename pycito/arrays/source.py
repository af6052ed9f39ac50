"""Lazy views of the samples of one array input."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import pandas as pd

from pycito.arrays.shapes import Shape
from pycito.arrays.stores import ArrayStore, JoinedStore, Store, digest, evenly_spaced, in_blocks
from pycito.errors import DataError

_BATCHES_AHEAD = 2
_FINGERPRINTED_ROWS, _SUMMARISED_ROWS = 64, 1024
_MOST_SAMPLED_VALUES, _FEWEST_ROWS = 2**22, 8  # stored fingerprints depend on these


@dataclass(frozen=True, eq=False)
class Source:
    """The rows `positions` of `store`, labelled by `index`."""

    store: Store
    positions: np.ndarray
    index: pd.Index

    @property
    def shape(self) -> Shape:
        """(channel, *spatial)"""
        return self.store.shape

    @property
    def key(self) -> str:
        """The same for all views of one store."""
        return self.store.key

    def __len__(self) -> int:
        return len(self.positions)

    def take(self, rows: np.ndarray | slice) -> Source:
        return Source(self.store, self.positions[rows], self.index[rows])

    def read(self, rows: np.ndarray) -> np.ndarray:
        """A fresh C-contiguous float32 array, shaped (row, *shape)."""
        return self.store.read(self.positions[rows])

    def batches(self, batches: Iterable[np.ndarray]) -> Generator[np.ndarray, None, None]:
        """`read` of each set of rows. Files are read ahead, on a thread that ends with the iterator."""
        if not self.store.is_slow:
            yield from map(self.read, batches)
            return
        pool = ThreadPoolExecutor(1, thread_name_prefix="pycito-reader")
        ahead: deque[Future[np.ndarray]] = deque()
        try:
            for rows in batches:
                ahead.append(pool.submit(self.store.read, self.positions[rows]))
                if len(ahead) > _BATCHES_AHEAD:
                    yield ahead.popleft().result()
            while ahead:
                yield ahead.popleft().result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)  # the collector may call this on any thread

    def complete(self) -> np.ndarray:
        """False for samples with NaN and for missing files. Infinite values are an error."""
        return self.store.complete[self.positions]

    def fingerprint(self) -> str:
        """A digest of the size and of some evenly spaced samples, however they are stored."""
        rows = _some_rows(np.arange(len(self)), self.shape, _FINGERPRINTED_ROWS)
        return digest(len(self), self.shape, *(digest(self.read(row)) for row in rows[:, None]))

    def in_memory(self) -> Source:
        """These rows alone, with no tie to a file or a function."""
        rows = np.arange(len(self))
        values = self.store.values[self.positions] if isinstance(self.store, ArrayStore) else self.read(rows)
        return Source(ArrayStore(name=self.store.name, shape=self.shape, values=values), rows, self.index)


def join(first: Source, second: Source) -> Source:
    """The rows of `first`, then those of `second`."""
    if first.shape != second.shape:
        raise DataError(
            f"The samples of {second.store.name} have the shape {second.shape}, but those of "
            f"{first.store.name} have {first.shape}. They must be the same."
        )
    store = JoinedStore(name=first.store.name, shape=first.shape, first=first.store, second=second.store)
    positions = np.concatenate([first.positions, len(first.store) + second.positions])
    return Source(store, positions, first.index.append(second.index))


def channel_statistics(source: Source, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each channel's mean and standard deviation, from evenly spaced `rows`. A constant channel has sd 0."""
    rows = _some_rows(np.asarray(rows), source.shape, _SUMMARISED_ROWS)
    sizes, means, variances = [], [], []
    for block in in_blocks(rows, source.shape):
        values = source.read(block).reshape(len(block), source.shape[0], -1).astype(np.float64)
        sizes.append(len(block))
        means.append(values.mean(axis=(0, 2)))
        variances.append(values.var(axis=(0, 2)))
    mean = np.average(means, axis=0, weights=sizes)
    return mean, np.sqrt(np.average(variances + (means - mean) ** 2, axis=0, weights=sizes))


def _some_rows(rows: np.ndarray, shape: Shape, most_rows: int) -> np.ndarray:
    return evenly_spaced(rows, min(most_rows, max(_FEWEST_ROWS, _MOST_SAMPLED_VALUES // math.prod(shape))))
