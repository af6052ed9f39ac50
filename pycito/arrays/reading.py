"""From what the user gives as an array input to a `Source`."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
import torch

from pycito.arrays.files import Headers, file_store, fourth_band_is_data, images_in, read_headers
from pycito.arrays.mapped import mapped_store
from pycito.arrays.shapes import Shape, as_trained, check_samples
from pycito.arrays.source import Source
from pycito.arrays.stores import ArrayStore, Store
from pycito.arrays.transforms import Functions, read_functions, transformed
from pycito.errors import ArgumentError, ArgumentTypeError, DataError

_FROM_A_TABLE = " Give its column of files, or for a spectrum per row, table.to_numpy()[:, None]."


def read_source(value: Any, name: str, shape: Shape | None = None, transform: Any = None) -> Source:
    """The samples of an array, a memory map, a tensor, a list of arrays or of image files, or a folder.

    `name` is the argument's name, for messages. `shape` is the (channel, *spatial) that new data must have
    after `transform`: None, a function or a list of functions of one such tensor.
    """
    functions, shape = read_functions(transform), None if shape is None else tuple(shape)
    files = _as_files(value, name)
    if files is None:
        store = _transformed_array(_as_array(value, name), name, shape, functions)
    elif shape is None:
        store = _training_files(read_headers(files, name), name, functions)
    else:
        store = _new_files(read_headers(files, name), name, shape, functions)
    if shape is not None and store.shape != shape:
        first = store.describe(int(store.present.argmax()))
        raise DataError(f"{first} has the shape {store.shape}, but the model takes {shape}.")
    if isinstance(value, pd.Series) and len(value) == len(store):
        index = value.index
    else:
        index = pd.RangeIndex(len(store)) if files is None else _labels(files)
    return Source(store, np.arange(len(store)), index)


def _as_files(value: Any, name: str) -> list[str | None] | None:
    """The files that `value` names, with None for a missing one; None if it holds numbers."""
    if isinstance(value, str | os.PathLike):
        path = os.path.expanduser(os.fsdecode(value))
        if not os.path.exists(path):
            raise DataError(f"{name} is {path!r}, but there is no such folder or file.")
        if path.endswith(".npy"):
            raise DataError(f"{name} is the name of a NumPy file. Give np.load({path!r}, mmap_mode='r').")
        return [*images_in(path, name)] if os.path.isdir(path) else [path]
    is_table = isinstance(value, pd.DataFrame)
    if is_table or not (isinstance(value, list | tuple) or hasattr(value, "__array__")):
        fix = " Make it a list with sorted() or list()." if isinstance(value, Iterator) else ""
        raise ArgumentTypeError(
            f"{name} must be an array, a tensor, a folder, or a list or Series of arrays or image files, "
            f"not {type(value).__name__}.{_FROM_A_TABLE if is_table else fix}"
        )
    if not _is_list(value):
        return None
    if not any(isinstance(entry, str | os.PathLike) or entry is None or entry is pd.NA for entry in value):
        return None
    return [_as_file(entry, row, name) for row, entry in enumerate(value)]


def _as_file(entry: Any, row: int, name: str) -> str | None:
    if isinstance(entry, str | os.PathLike):
        return os.fsdecode(entry) or None
    if pd.api.types.is_scalar(entry) and pd.isna(entry):
        return None
    raise DataError(
        f"Entry {row} of {name} is of the type {type(entry).__name__}, but others are file names or missing. "
        "Give only files, or only arrays, with NaN in those that are missing."
    )


def _labels(files: list[str | None]) -> pd.Index:
    """File names, with their folders only where those are needed to tell them apart."""
    names = [file and os.path.basename(file) for file in files]
    return pd.Index(names if len(set(names)) == len(set(files)) else files)


def _training_files(headers: Headers, name: str, functions: Functions) -> Store:
    """A doubtful fourth band is kept if it holds data, unless the functions take only three."""
    store = file_store(headers, name, any_size=bool(functions), fourth_band=False)
    if store.shape[0] != 3 or not fourth_band_is_data(headers, name):
        return transformed(store, functions)
    with_fourth = file_store(headers, name, any_size=bool(functions), fourth_band=True)
    three, four = _if_they_apply(store, functions), _if_they_apply(with_fourth, functions)
    if four is None:
        return transformed(with_fourth, functions) if three is None else three
    first = np.flatnonzero(store.present)[:1]
    # New files are read with as many bands as give the model's shape, so that shape must tell.
    if three and three.shape == four.shape and not np.array_equal(three.read(first), four.read(first), True):
        raise ArgumentError(
            f"The files of {name} label their fourth band as alpha, and image_transformation_functions "
            "work with it and without. Say which bands they get, by putting lambda x: x[[0, 1, 2, 3]] or "
            "lambda x: x[:3] first in their list."
        )
    return four


def _new_files(headers: Headers, name: str, shape: Shape, functions: Functions) -> Store:
    """With the channels that give the model's `shape`, so that no file's content changes how it is read."""
    store = file_store(headers, name, any_size=bool(functions), fourth_band=False)
    readings = [store]
    if store.shape[0] == 1:  # new files may all be grey where those of training were not
        readings.insert(0, replace(store, shape=(3, *store.shape[1:])))
    elif all(header.has_doubtful_band for header in headers if header):
        readings.append(replace(store, shape=(4, *store.shape[1:])))
    for reading in readings if len(readings) > 1 else ():
        if (result := _if_they_apply(reading, functions)) and result.shape == shape:
            return result
    return transformed(store, functions)


def _if_they_apply(store: Store, functions: Functions) -> Store | None:
    with suppress(ArgumentError):
        return transformed(store, functions)
    return None


def _transformed_array(array: np.ndarray, name: str, shape: Shape | None, functions: Functions) -> Store:
    """Functions may change the shape, so only trying them tells which axes new data has left out."""
    if shape is not None and functions and array.ndim in (len(shape) - 1, len(shape)):
        whole = array.ndim == len(shape)
        for candidate in (array, array[None], array[:, None]) if whole else (array[None, None],):
            with suppress(ArgumentError, DataError):
                if (store := transformed(_array_store(candidate, name, None), functions)).shape == shape:
                    return store
    return transformed(_array_store(array, name, None if functions else shape), functions)


def _array_store(array: np.ndarray, name: str, shape: Shape | None) -> Store:
    if array.shape[:1] == (0,):
        raise DataError(f"{name} has no samples.")
    if shape is None:
        check_samples(array, name)
    else:
        array = as_trained(array, name, shape)
    return mapped_store(array, name) or ArrayStore(name=name, shape=array.shape[1:], values=array.copy())


def _as_array(value: Any, name: str) -> np.ndarray:
    if isinstance(value, torch.Tensor):
        narrow = value.is_floating_point() and value.dtype not in (torch.float16, torch.float64)
        value = (value.float() if narrow else value).to_dense().numpy(force=True)  # NumPy has no bfloat16
    elif isinstance(value, np.ma.MaskedArray) and value.dtype.kind in "biuf":
        value = np.ma.filled(value.astype(np.float32), np.nan)
    elif _is_list(value) and not all(map(np.isscalar, value)):
        value = _stacked([_as_array(entry, name) for entry in value], name)
    array = np.asarray(value)
    if array.dtype.kind not in "biuf":
        fix = "Use np.abs, or two channels" if array.dtype.kind == "c" else "Convert it with astype(float)"
        raise DataError(f"{name} must hold real numbers, but its type is {array.dtype}. {fix}.")
    return array


def _is_list(value: Any) -> bool:
    return isinstance(value, list | tuple) or len(getattr(value, "shape", ())) == 1


def _stacked(entries: list[np.ndarray], name: str) -> np.ndarray:
    shapes = [entry.shape for entry in entries]
    if len(shapes) == 2 and len(shapes[0]) > 2 >= len(shapes[1]) and shapes[0][:1] == shapes[1][:1]:
        raise DataError(f"{name} seems to be a pair of samples and responses. Give the responses as Y=.")
    for row, entry in enumerate(entries):
        if entry.shape != entries[0].shape:
            raise DataError(
                f"Entry {row} of {name} has the shape {entry.shape}, but the first has {entries[0].shape}. "
                "All must have the same: resize or pad them."
            )
    return np.stack(entries)
