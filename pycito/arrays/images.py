"""One image file: what its header says, and its pixels as (channel, *spatial)."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from pycito.arrays.photos import Photo
from pycito.arrays.shapes import Shape, check_sample
from pycito.arrays.tiffs import Tiff
from pycito.errors import CitoError, DataError

SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff")

# EXIF's orientations: whether rows and columns are swapped, and which axes are then reversed.
_ORIENTATIONS: dict[int, tuple[bool, Shape]] = {
    2: (False, (-1,)),
    3: (False, (-2, -1)),
    4: (False, (-2,)),
    5: (True, ()),
    6: (True, (-1,)),
    7: (True, (-2, -1)),
    8: (True, (-2,)),
}


class Header(NamedTuple):
    """An image file's description, which is read without its pixels."""

    path: str
    shape: Shape
    is_float: bool
    marks_gaps: bool  # by a no-data value or a mask
    has_doubtful_band: bool  # a fourth one, labelled as alpha, which `shape` does not count


def inspect_image(path: str, what: str) -> Header:
    """Only a file that seems cut short is decoded."""
    with _opened(path, what) as image:
        if image.seems_cut_short():
            image.pixels()
        *front, height, width = image.shape
        swapped, _ = _ORIENTATIONS.get(image.orientation, (False, ()))
        shape = (*front, width, height) if swapped else image.shape
        return Header(path, shape, image.is_float, image.marks_gaps, image.has_doubtful_band)


def read_image(path: str, what: str, *, fourth_band: bool, gaps: bool) -> np.ndarray:
    """The upright image as float32: with a doubtful band or not, and with NaN for no data or not."""
    with _opened(path, what) as image:
        swapped, reversed_axes = _ORIENTATIONS.get(image.orientation, (False, ()))
        pixels = image.pixels(fourth_band, gaps) if isinstance(image, Tiff) else image.pixels()
    return np.flip(pixels.swapaxes(-1, -2) if swapped else pixels, reversed_axes)


@contextmanager
def _opened(path: str, what: str) -> Iterator[Photo | Tiff]:
    try:
        with open(path, "rb") as file:
            is_tiff = file.read(2) in (b"II", b"MM")
            file.seek(0)
            image = Tiff(file) if is_tiff else Photo(file)
            check_sample(image.shape, what)
            yield image
    except CitoError:
        raise
    except FileNotFoundError as error:
        raise DataError(f"{what} does not exist.") from error
    except Exception as error:  # decoders raise all kinds
        cause = str(error).rstrip(".")
        raise DataError(f"{what} cannot be read: {cause}. Replace or remove it.") from error
