"""PNG and JPEG files, through Pillow."""

import os
from typing import BinaryIO

import numpy as np

from pycito.arrays.shapes import MOST_VALUES_PER_SAMPLE
from pycito.extras import require

_ORIENTATION_TAG = 274
_ENDINGS = (b"IEND\xaeB`\x82", b"\xff\xd9")
_PNG_DEPTH_AND_COLOUR = 24  # the place of these two bytes in the file
_PNG_COLOUR_BIT = 2


class Photo:
    """An open PNG or JPEG file."""

    is_float = marks_gaps = has_doubtful_band = False

    def __init__(self, file: BinaryIO) -> None:
        pillow = require("PIL.Image", "vision", "Reading PNG and JPEG files")
        self._file = file
        start = file.read(_PNG_DEPTH_AND_COLOUR + 2)
        try:
            self._image = image = pillow.open(file, formats=["PNG", "JPEG"])
        except pillow.UnidentifiedImageError:
            raise ValueError("it is not a PNG, JPEG or TIFF image") from None
        except pillow.DecompressionBombError as error:
            raise ValueError(
                f"the limit for one sample is {MOST_VALUES_PER_SAMPLE:,} values, and Pillow says: {error}"
            ) from None
        if image.format == "PNG":  # Pillow's mode hides 16-bit colour, and calls 16-bit grey with alpha RGBA
            depth, colour = start[_PNG_DEPTH_AND_COLOUR:]
            self._is_deep, is_grey = depth == 16, not colour & _PNG_COLOUR_BIT
        else:
            self._is_deep, is_grey = False, image.mode == "L"
        self.shape: tuple[int, ...] = (1 if is_grey else 3, image.height, image.width)
        # PNG's own getexif would decode the pixels.
        self.orientation = pillow.Image.getexif(image).get(_ORIENTATION_TAG, 1)

    def seems_cut_short(self) -> bool:
        self._file.seek(-len(_ENDINGS[0]), os.SEEK_END)
        return not self._file.read().endswith(_ENDINGS)

    def pixels(self) -> np.ndarray:
        """From 0 to 1, without alpha."""
        image, channels = self._image, self.shape[0]
        if self._is_deep and image.mode.startswith("RGB"):  # Pillow would keep only 8 bits
            self._file.seek(0)
            values = require("imagecodecs", "vision", "Reading 16-bit colour").png_decode(self._file.read())
        elif self._is_deep or image.mode in ("L", "LA", "RGB", "RGBA"):
            values = np.asarray(image)
        else:
            image.info.pop("transparency", None)  # else Pillow warns that it is dropped
            values = np.asarray(image.convert("L" if channels == 1 else "RGB"))
        planes = np.atleast_3d(values).transpose(2, 0, 1)[:channels]
        return np.divide(planes, 65535 if self._is_deep else 255, dtype=np.float32, order="C")
