"""TIFF files, through tifffile: pictures, rasters of many bands, and volumes."""

import math
import os
from itertools import chain
from typing import BinaryIO

import numpy as np

from pycito.arrays.shapes import MOST_VALUES_PER_SAMPLE
from pycito.extras import require

# Values of the tags PhotometricInterpretation, ExtraSamples and Compression.
_WHITE_IS_ZERO, _BLACK_IS_ZERO, _RGB, _PALETTE, _CMYK, _YCBCR = 0, 1, 2, 3, 5, 6
_ALPHAS, _UNASSOCIATED_ALPHA = (1, 2), 2
_JPEG, _LERC = 7, 34887


class Tiff:
    """An open TIFF file.

    GDAL and tifffile label the last of four bands as alpha unless they are told otherwise, so that
    `has_doubtful_band`. It may be near-infrared, and `shape` does not count it.
    """

    def __init__(self, file: BinaryIO) -> None:
        tifffile = require("tifffile", "vision", "Reading TIFF files")
        self._tiff = tifffile.TiffFile(file, name="image.tif", _multifile=False)
        full_size = [part for part in self._tiff.series if not part.keyframe.is_reduced]
        self._parts = [part for part in full_size if not part.keyframe.is_mask]
        self._masks = [part for part in full_size if part.keyframe.is_mask]
        self._mask_file = f"{file.name}.msk"  # where GDAL puts a mask that is not internal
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
        if self.is_float and "GDAL_NODATA" in page.tags:
            page.nodata = math.nan  # for the blocks that a sparse file leaves out
        self.orientation = page.tags.valueof("Orientation", 1)

        # The parts are stacked along one more axis. S holds a pixel's colours, and C a microscope's channels.
        self._sizes, axes = (len(self._parts), *first.shape), "I" + first.axes
        if max(math.prod(self._sizes), math.prod(page.chunks)) > MOST_VALUES_PER_SAMPLE:
            raise ValueError(
                f"it has the shape {first.shape} in blocks of {page.chunks}, and the limit for one sample is "
                f"{MOST_VALUES_PER_SAMPLE:,} values"
            )
        ranks = [{"S": 0, "C": 1, "Y": 3, "X": 4}.get(axis, 2) for axis in axes]
        self._order = np.argsort(ranks, kind="stable")
        depths = [size for rank, size in zip(ranks, self._sizes, strict=True) if rank == 2 and size > 1]
        if len(depths) > 1:
            raise ValueError(
                f"it has the axes {first.axes}, and only one besides channels, Y and X can be used"
            )
        self._spatial = (*depths, page.imagelength, page.imagewidth)
        extras = page.extrasamples
        first_extra = page.samplesperpixel - len(extras)
        self._alphas = [band for band, kind in enumerate(extras, first_extra) if kind in _ALPHAS]
        self._kept = [band for band in range(page.samplesperpixel) if band not in self._alphas]
        colours = 3 if page.photometric in (_PALETTE, _CMYK) else len(self._kept)
        self.shape = (colours * first.sizes.get("channel", 1), *self._spatial)
        is_rgba = page.photometric == _RGB and extras == (_UNASSOCIATED_ALPHA,)
        self.has_doubtful_band = self.shape[0] == 3 and is_rgba
        self.marks_gaps = bool(
            "GDAL_NODATA" in page.tags
            or self._masks
            or page.compression == _LERC
            or (self._alphas and page.is_geotiff)
            or os.path.exists(self._mask_file)
        )

    def seems_cut_short(self) -> bool:
        """A cloud-optimised file ends with its first page's data, and others with their last page's."""
        pages = (self._page, self._tiff.pages[-1], *(mask.keyframe for mask in self._masks))
        blocks = (zip(page.dataoffsets, page.databytecounts, strict=True) for page in pages)
        return max(map(sum, chain.from_iterable(blocks))) > self._tiff.filehandle.size

    def pixels(self, fourth_band: bool = False, gaps: bool = True) -> np.ndarray:
        """Unsigned values of up to 16 bits run from 0 to 1, and others are kept. Alpha is left out.

        With `fourth_band` a doubtful band is kept, and with `gaps` the cells without data are NaN.
        """
        page = self._page
        stored = np.stack([part.asarray(maxworkers=1) for part in self._parts]).reshape(self._sizes)
        stored = stored.transpose(self._order).reshape(page.samplesperpixel, -1, *self._spatial)
        keeps_all = fourth_band and self.has_doubtful_band
        bands = stored if keeps_all else stored[self._kept]
        if page.photometric == _PALETTE:
            eight_bit = page.colormap >> 8 if page.colormap.max() > 255 else page.colormap
            values = np.divide(eight_bit, 255, dtype=np.float32)[:, bands[0].astype(np.uint16)]
        else:
            values = self._scaled(bands)
        if gaps and self.marks_gaps:
            alphas = stored[[] if keeps_all else self._alphas]
            np.copyto(values, np.nan, where=self._is_nodata(bands) | self._is_masked(alphas))
        if page.photometric == _CMYK:
            values = (1 - values[:3]) * (1 - values[3])
        return values.reshape(-1, *self._spatial)

    def _scaled(self, bands: np.ndarray) -> np.ndarray:
        with np.errstate(over="ignore"):
            values = bands.astype(np.float32)
        if bands.dtype.kind in "bu" and self._page.bitspersample <= 16:
            values /= 2**self._page.bitspersample - 1
            if self._page.photometric == _WHITE_IS_ZERO:
                values = 1 - values
        return values

    def _is_nodata(self, bands: np.ndarray) -> np.ndarray:
        """Floats are compared in single precision, as the tag may have fewer digits than they do."""
        nodata = float(self._page.tags.valueof("GDAL_NODATA", "nan"))
        with np.errstate(over="ignore"):
            return bands.astype(np.float32) == np.float32(nodata) if self.is_float else bands == nodata

    def _is_masked(self, alphas: np.ndarray) -> np.ndarray:
        """By a mask or, in a georeferenced file, by being fully transparent."""
        masked = np.zeros(self._spatial, bool)
        if self._masks:
            masks = np.stack([mask.asarray(maxworkers=1) for mask in self._masks])
            masked |= masks.reshape(self._spatial) == 0
        elif os.path.exists(self._mask_file):
            with open(self._mask_file, "rb") as file:
                masked |= (Tiff(file).pixels() == 0).any(0)
        if self._page.compression == _LERC and len(self._spatial) == 2:
            masked |= self._left_out_by_lerc()
        for alpha in alphas if self._page.is_geotiff else ():
            if not self.has_doubtful_band or surplus_of_shades(self._scaled(alpha)) <= 0:
                masked |= (alpha == 0).any(0)
        return masked

    def _left_out_by_lerc(self) -> np.ndarray:
        """This compression keeps NaN in a mask per block, and tifffile decodes them as 0."""
        page, left_out = self._page, np.zeros(self._spatial, bool)
        decode = require("imagecodecs", "vision", "Reading a compressed TIFF file").lerc_decode
        for block, number in self._tiff.filehandle.read_segments(page.dataoffsets, page.databytecounts):
            if block and (valid := decode(block, masks=True)[1]) is not None:
                _, (_, _, top, left, _), (_, height, width, _) = page.decode(None, number)
                window = left_out[top : top + height, left : left + width]
                window |= ~valid[: window.shape[0], : window.shape[1]]
        return left_out


def surplus_of_shades(band: np.ndarray) -> int:
    """How many more cells would be partly transparent than opaque: positive for data, and not for alpha."""
    return int(np.count_nonzero(band) - 2 * np.count_nonzero(band == 1))
