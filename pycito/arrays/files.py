"""Image files as the samples of an input."""

from __future__ import annotations

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from pycito.arrays.images import SUFFIXES, inspect_image, read_image
from pycito.arrays.shapes import Shape, check_sample
from pycito.arrays.stores import SampleStore
from pycito.errors import DataError

FOLDERS_BY_CLASS = (
    "With a subfolder per class, use X = sorted(Path(folder).glob('*/*.png')) and "
    "Y = [file.parent.name for file in X]."
)


@dataclass(frozen=True, eq=False, kw_only=True)
class FileStore(SampleStore):
    paths: tuple[str | None, ...]
    floats: np.ndarray

    def __len__(self) -> int:
        return len(self.paths)

    def present(self) -> np.ndarray:
        return np.array([path is not None for path in self.paths])

    def may_hold_nan(self) -> np.ndarray:
        return self.floats

    def sample(self, row: int) -> np.ndarray:
        pixels = read_image(str(self.paths[row]), self.describe(row))
        if (len(pixels), self.shape[0]) == (1, 3):
            return np.repeat(pixels, 3, axis=0)
        return pixels if pixels.flags.c_contiguous and min(pixels.strides) > 0 else pixels.copy()

    def describe(self, row: int) -> str:
        return _describe(self.paths[row], self.name)


def images_in(folder: str, name: str) -> list[str]:
    """The image files that lie directly in `folder`, in natural order."""
    try:
        visible = [entry for entry in os.scandir(folder) if not entry.name.startswith(".")]
    except OSError as error:
        raise DataError(f"The folder {folder!r} of {name} cannot be read: {error.strerror}.") from error
    images = [entry for entry in visible if entry.name.lower().endswith(SUFFIXES) and not entry.is_dir()]
    if not images:
        nested = any(entry.is_dir() for entry in visible)
        fix = f" Its subfolders are not searched: give a list of files. {FOLDERS_BY_CLASS}" * nested
        raise DataError(f"The folder {folder!r} of {name} has no PNG, JPEG or TIFF file.{fix}")
    return [entry.path for entry in sorted(images, key=lambda entry: _natural(entry.name))]


def file_store(files: Sequence[str | None], name: str, *, any_size: bool) -> FileStore:
    """Check every header. Among RGB files, grey ones get three equal channels."""
    paths = tuple(None if file is None else os.path.abspath(os.path.expanduser(file)) for file in files)
    floats = np.zeros(len(paths), bool)
    examples: dict[Shape, str] = {}
    for row, path in enumerate(paths):
        if path is not None:
            shape, floats[row] = inspect_image(path, _describe(path, name))
            examples.setdefault(shape, path)
    if not examples:
        raise DataError(f"Every entry of {name} is missing.")
    first = next(iter(examples))
    channels = 3 if any(shape[0] == 3 for shape in examples) and first[0] == 1 else first[0]
    for shape, path in examples.items():
        if shape[0] != channels and (shape[0], channels) != (1, 3):
            fix = "the same channels"
        elif shape[1:] != first[1:] and not any_size:
            fix = "the same size: resize them, beforehand or with image_transformation_functions"
        else:
            check_sample((channels, *shape[1:]), _describe(path, name))
            continue
        raise DataError(
            f"{_describe(path, name)} has the shape {shape}, but {examples[first]!r} has {first}. "
            f"All must have {fix}."
        )
    return FileStore(name=name, shape=(channels, *first[1:]), paths=paths, floats=floats)


def _describe(path: str | None, name: str) -> str:
    return f"The file {path!r} of {name}"


def _natural(file: str) -> tuple[list[str | int], str]:
    pieces = re.split(r"(\d+)", os.path.splitext(file)[0].casefold())
    return [int(piece) if place % 2 else piece for place, piece in enumerate(pieces)], file
