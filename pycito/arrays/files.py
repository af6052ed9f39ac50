"""Image files as the samples of an input."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pycito.arrays.images import SUFFIXES, Header, inspect_image, read_image
from pycito.arrays.shapes import Shape, check_sample
from pycito.arrays.stores import SampleStore, evenly_spaced
from pycito.arrays.tiffs import surplus_of_shades
from pycito.errors import DataError

FOLDERS_BY_CLASS = (
    "With a subfolder per class, use X = sorted(Path(folder).glob('*/*.png')) and "
    "Y = [file.parent.name for file in X]."
)

Headers = Sequence[Header | None]  # None for a missing file

_JUDGED_FILES = 32
_integers_have_gaps = ContextVar("integers_have_gaps", default=True)


@dataclass(frozen=True, eq=False, kw_only=True)
class FileStore(SampleStore):
    """Samples that are image files. With four channels, a fourth band is read whatever its label."""

    paths: tuple[str | None, ...]
    floats: np.ndarray  # the files that are read with gaps as NaN; 0.2.0 stored only those of floats here

    def __len__(self) -> int:
        return len(self.paths)

    @cached_property
    def present(self) -> np.ndarray:
        return np.array([path is not None for path in self.paths])

    def may_hold_nan(self) -> np.ndarray:
        return self.floats

    def sample(self, row: int) -> np.ndarray:
        path, gaps = str(self.paths[row]), bool(self.floats[row])
        pixels = read_image(path, self.describe(row), fourth_band=self.shape[0] == 4, gaps=gaps)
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
        fix = f" Its subfolders are not searched: give a list of files. {FOLDERS_BY_CLASS}" if nested else ""
        raise DataError(f"The folder {folder!r} of {name} has no PNG, JPEG or TIFF file.{fix}")
    return [entry.path for entry in sorted(images, key=lambda entry: _natural(entry.name))]


def read_headers(files: Sequence[str | None], name: str) -> Headers:
    paths = (None if file is None else os.path.abspath(os.path.expanduser(file)) for file in files)
    return [None if path is None else inspect_image(path, _describe(path, name)) for path in paths]


def fourth_band_is_data(headers: Headers, name: str) -> bool:
    """Whether the doubtful bands of some evenly spaced files, taken together, do not look like alpha."""
    paths = np.array([header.path for header in headers if header and header.has_doubtful_band], object)
    judged = evenly_spaced(paths, _JUDGED_FILES)
    images = (read_image(path, _describe(path, name), fourth_band=True, gaps=False) for path in judged)
    return sum(surplus_of_shades(image[3]) for image in images) > 0


@contextmanager
def integers_without_gaps() -> Iterator[None]:
    """Files of integers that are opened meanwhile keep their no-data cells as values, as in 0.2.0."""
    token = _integers_have_gaps.set(False)
    try:
        yield
    finally:
        _integers_have_gaps.reset(token)


def file_store(headers: Headers, name: str, *, any_size: bool, fourth_band: bool) -> FileStore:
    """Among RGB files, grey ones get three equal channels. Among those of four bands, doubtful ones count."""
    fourth_band = fourth_band or any(header.shape[0] == 4 for header in headers if header)
    paths = tuple(header.path if header else None for header in headers)
    floats = np.zeros(len(paths), bool)
    examples: dict[Shape, str] = {}
    for row, header in enumerate(headers):
        if header:
            floats[row] = header.is_float or (header.marks_gaps and _integers_have_gaps.get())
            bands = header.shape[0] + (fourth_band and header.has_doubtful_band)
            examples.setdefault((bands, *header.shape[1:]), header.path)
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
