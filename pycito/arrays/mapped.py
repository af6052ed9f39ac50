"""Memory maps, kept as their place in a file, so that pickles and checkpoints stay small."""

import mmap
import os
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pycito.arrays.stores import ArrayStore, IndexedStore, Store
from pycito.errors import DataError


@dataclass(frozen=True, eq=False, kw_only=True)
class MappedStore(IndexedStore):
    """Samples in a memory-mapped file, which is opened again when they are next read."""

    path: str
    dtype: str
    count: int
    offset: int
    strides: tuple[int, ...]

    def __len__(self) -> int:
        return self.count

    @cached_property
    def values(self) -> np.ndarray:  # type: ignore[override]
        try:
            whole = np.memmap(self.path, mode="r")
            return np.ndarray((self.count, *self.shape), self.dtype, whole, self.offset, self.strides)
        except (OSError, TypeError, ValueError) as error:
            raise DataError(
                f"{self.name} is a memory map of {self.path!r}, which was moved or cut short ({error}). "
                "Put the file back, or give the data again."
            ) from error


def mapped_store(array: np.ndarray, name: str) -> Store | None:
    """A store that does not copy `array`, if that is a memory map or any view of one."""
    root = array
    while isinstance(root.base, np.ndarray):
        root = root.base
    if not isinstance(root, np.memmap) or not isinstance(root.base, mmap.mmap):
        return None
    if root.mode == "c" or root.filename is None or not os.path.isfile(root.filename):
        return ArrayStore(name=name, shape=array.shape[1:], values=array)  # no file holds these values
    store = MappedStore(
        name=name,
        shape=array.shape[1:],
        path=os.fspath(root.filename),
        dtype=array.dtype.str,
        count=len(array),
        offset=root.offset + array.ctypes.data - root.ctypes.data,
        strides=array.strides,
    )
    vars(store)["values"] = array  # the open map stays valid if the file is replaced or deleted
    return store
