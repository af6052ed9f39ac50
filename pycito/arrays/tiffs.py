"""TIFF files, through tifffile: pictures, rasters of many bands, and volumes."""

import math
from typing import BinaryIO

import numpy as np

from pycito.arrays.shapes import MOST_VALUES_PER_SAMPLE
from pycito.extras import require

# Values of the tags PhotometricInterpretation, ExtraSamples and Compression.
_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB, _PALETTE, _CMYK, _YCBCR = 0, 1, 2, 3, 5, 6
_ALPHAS = (1, 2)
_JPEG = 7


class Tiff:
    def __init__(self, file: BinaryIO) -> None:
        tifffile = require("tifffile", "vision", "Reading TIFF files")
        self._tiff = tifffile.TiffFile(file, name="image.tif", _multifile=False)
        self._parts = [part for part in self._tiff.series if not part.keyframe.is_reduced]
        if len({(part.shape, part.dtype) for part in self._parts}) != 1:
            raise ValueError("it must have one page, or several of the same size and type")
        first = self._parts[0]
        self._page = page = first.keyframe
        if page.compression not in tifffile.TIFF.DECOMPRESSORS:
            require("imagecodecs", "vision", "Reading a compressed TIFF file")
        known = page.photometric in (_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB, _PALETTE, _CMYK)
        if first.dtype.kind == "c" or not (known or (page.photometric, page.compression) == (_YCBCR, _JPEG)):
            raise ValueError("its pixels are not grey, RGB, CMYK, a palette or bands of real numbers")
        self.is_float = first.dtype.kind == "f"
        self.orientation = page.tags.valueof("Orientation", 1)

        # The parts are stacked along one more axis. S holds a pixel's colours, and C a microscope's channels.
        self._sizes, axes = (len(self._parts), *first.shape), "I" + first.axes
        if max(math.prod(self._sizes), math.prod(page.chunks)) > MOST_VALUES_PER_SAMPLE:
            raise ValueError(
                f"it has the shape {first.shape} in blocks of {page.chunks}, and the limit for one sample is "
                f"{MOST_VALUES_PER_SAMPLE:,} values"
            )
        self._order = sorted(
            range(len(axes)), key=lambda at: {"S": 0, "C": 1, "Y": 3, "X": 4}.get(axes[at], 2)
        )
        depths = [
            size for axis, size in zip(axes, self._sizes, strict=True) if axis not in "SCYX" and size > 1
        ]
        if len(depths) > 1:
            raise ValueError(
                f"it has the axes {first.axes}, and only one besides channels, Y and X can be used"
            )
        self._spatial = (*depths, page.imagelength, page.imagewidth)
        extras = page.extrasamples
        alphas = [
            page.samplesperpixel - len(extras) + at for at, kind in enumerate(extras) if kind in _ALPHAS
        ]
        self._kept = [band for band in range(page.samplesperpixel) if band not in alphas]
        colours = 3 if page.photometric in (_PALETTE, _CMYK) else len(self._kept)
        self.shape = (colours * first.sizes.get("channel", 1), *self._spatial)

    def seems_cut_short(self) -> bool:
        last = self._tiff.pages[-1]
        ends = map(sum, zip(last.dataoffsets, last.databytecounts, strict=True))
        return max(ends) > self._tiff.filehandle.size

    def pixels(self) -> np.ndarray:
        """Unsigned values of up to 16 bits run from 0 to 1, and others are kept. Alpha is left out."""
        page = self._page
        stored = np.stack([part.asarray(maxworkers=1) for part in self._parts]).reshape(self._sizes)
        bands = stored.transpose(self._order).reshape(page.samplesperpixel, -1, *self._spatial)[self._kept]
        if page.photometric == _PALETTE:
            eight_bit = page.colormap >> 8 if page.colormap.max() > 255 else page.colormap
            return np.divide(eight_bit, 255, dtype=np.float32)[:, bands.astype(np.uint16)].reshape(self.shape)
        with np.errstate(over="ignore"):
            values = bands.astype(np.float32)
            if self.is_float and "GDAL_NODATA" in page.tags:
                values[values == np.float32(page.tags["GDAL_NODATA"].value)] = np.nan
        if bands.dtype.kind in "bu" and page.bitspersample <= 16:
            values /= 2**page.bitspersample - 1
            if page.photometric == _WHITE_IS_ZERO:
                values = 1 - values
        if page.photometric == _CMYK:
            values = (1 - values[:3]) * (1 - values[3])
        return values.reshape(self.shape)
