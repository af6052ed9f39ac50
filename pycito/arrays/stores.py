"""Where samples are kept. A store is read through the views of `Source`."""

import hashlib
import math
import secrets
from abc import ABC, abstractmethod
from dataclasses import dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np

from pycito.arrays.shapes import Shape
from pycito.errors import DataError
from pycito.memory import CACHE_CELLS, runs


def in_blocks(rows: np.ndarray, shape: Shape) -> list[np.ndarray]:
    """`rows` in runs whose samples take a few megabytes."""
    return [rows[run] for run in runs(len(rows), 4 * CACHE_CELLS // math.prod(shape))]


def evenly_spaced(rows: np.ndarray, most: int) -> np.ndarray:
    return rows[np.linspace(0, len(rows) - 1, min(most, len(rows))).round().astype(np.intp)]


def digest(*parts: Any) -> str:
    hashed = hashlib.sha256()
    for part in parts:
        hashed.update(part.tobytes() if isinstance(part, np.ndarray) else repr(part).encode())
    return hashed.hexdigest()


@dataclass(frozen=True, eq=False, kw_only=True)
class Store(ABC):
    """All samples of one array input. `name` is its argument's, and `shape` is (channel, *spatial)."""

    name: str
    shape: Shape
    key: str = field(default_factory=lambda: secrets.token_hex(8))

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def read(self, rows: np.ndarray) -> np.ndarray:
        """A fresh C-contiguous float32 array, shaped (row, *shape)."""

    @property
    def is_slow(self) -> bool:
        """Whether reading ahead pays."""
        return True

    @cached_property
    def complete(self) -> np.ndarray:
        """Whether each sample is there and free of NaN."""
        complete = self.present.copy()
        for block in in_blocks(np.flatnonzero(self.may_hold_nan()), self.shape):
            values = self.read(block).reshape(len(block), -1)
            finite = np.isfinite(values).all(axis=1)
            infinite = block[~finite][np.isinf(values[~finite]).any(axis=1)]
            if len(infinite):
                raise DataError(
                    f"{self.describe(infinite[0])} has values that are infinite, or beyond 3e38. Replace "
                    "them, or set them to NaN to leave the sample out."
                )
            complete[block] = finite
        return complete

    @cached_property
    def present(self) -> np.ndarray:
        return np.ones(len(self), bool)

    def may_hold_nan(self) -> np.ndarray:
        """The samples that must be read to know whether they are complete."""
        return self.present

    def sample(self, row: int) -> np.ndarray:
        """One fresh sample. Files that a transform will resize need not have the store's shape."""
        return self.read(np.array([row]))[0]

    def describe(self, row: int) -> str:
        return f"Sample {row} of {self.name}"

    def __getstate__(self) -> dict[str, Any]:
        """Without what is cached: a memory map would be pickled whole."""
        return {entry.name: getattr(self, entry.name) for entry in fields(self)}


class SampleStore(Store):
    """A store that makes its samples one at a time. Those that are not present are all NaN."""

    def read(self, rows: np.ndarray) -> np.ndarray:
        values = np.empty((len(rows), *self.shape), np.float32)
        for place, row in enumerate(rows):
            if not self.present[row]:
                values[place] = np.nan
            elif (sample := self.sample(row)).shape == self.shape:
                values[place] = sample
            else:
                raise DataError(
                    f"{self.describe(row)} has the shape {sample.shape}, but the first sample had "
                    f"{self.shape}. All must have the same."
                )
        return values

    @abstractmethod
    def sample(self, row: int) -> np.ndarray: ...


class IndexedStore(Store):
    """A store whose samples are the rows of one array."""

    values: np.ndarray

    def read(self, rows: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):  # `complete` reports what became infinite
            return np.ascontiguousarray(self.values[rows], dtype=np.float32)

    def may_hold_nan(self) -> np.ndarray:
        return np.full(len(self), self.values.dtype.kind == "f")


@dataclass(frozen=True, eq=False, kw_only=True)
class ArrayStore(IndexedStore):
    """Samples in memory."""

    values: np.ndarray
    is_slow = False

    def __len__(self) -> int:
        return len(self.values)


@dataclass(frozen=True, eq=False, kw_only=True)
class JoinedStore(Store):
    """The rows of `first`, then those of `second`."""

    first: Store
    second: Store

    def __len__(self) -> int:
        return len(self.first) + len(self.second)

    def read(self, rows: np.ndarray) -> np.ndarray:
        values = np.empty((len(rows), *self.shape), np.float32)
        above = rows < len(self.first)
        values[above] = self.first.read(rows[above])
        values[~above] = self.second.read(rows[~above] - len(self.first))
        return values

    @property
    def is_slow(self) -> bool:
        return self.first.is_slow or self.second.is_slow

    @cached_property
    def complete(self) -> np.ndarray:
        return np.concatenate([self.first.complete, self.second.complete])
