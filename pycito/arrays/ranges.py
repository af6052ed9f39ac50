"""Image files are read from 0 to 1, while arrays keep their values. This notices when the two are mixed."""

import numpy as np

from pycito.arrays.source import Source
from pycito.arrays.stores import evenly_spaced
from pycito.errors import warn

_JUDGED_ROWS = 8
_FAR = 40  # as a ratio of typical sizes; the mistake gives 255 or more


def warn_of_other_range(source: Source, trained_size: float) -> None:
    """`trained_size` is the root mean square of the values that the model was made for."""
    values = source.read(evenly_spaced(np.arange(len(source)), _JUDGED_ROWS))
    values = values[np.isfinite(values)]
    if not values.any() or values.min() < 0:
        return
    size, top = np.sqrt(np.square(values, dtype=np.float64).mean()), values.max()
    if trained_size <= 1 < top and size > _FAR * trained_size:
        fix = "Divide arrays of 8-bit pixels by 255, as is done for image files."
    elif top <= 1 < trained_size and size * _FAR < trained_size:
        fix = "Image files are read from 0 to 1: if the fit had 8-bit arrays, give such arrays here too."
    else:
        return
    warn(
        f"The values of {source.store.name} are around {size:.3g}, but the model expects values around "
        f"{trained_size:.3g}, so its results will be wrong if the units differ. {fix}"
    )
