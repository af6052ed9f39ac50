"""Simulated images to try a CNN on."""

import numpy as np
import pandas as pd

from pycito.arrays.shapes import check_sample
from pycito.arrays.stores import in_blocks
from pycito.checks import check_count, check_seed

_SMALLEST_SIZE = 8
_SHARES_OF_IMAGE = 0.12, 0.42
_LONGEST_ASPECT = 1.6


def simulate_shapes(
    n: int, size: int, channels: int = 1, seed: int | None = None
) -> tuple[np.ndarray, pd.Series]:
    """Simulate images that each show one filled rectangle or ellipse.

    Area, aspect, position and colour vary alike in both classes, so the outline tells them apart.

    Parameters
    ----------
    n : int
        The number of images. The two classes are equally frequent, in random order.
    size : int
        Height and width in pixels, at least 8.
    channels : int
        With more than one, each shape has a random colour.
    seed : int, optional
        The same seed gives the same images.

    Returns
    -------
    images : ndarray
        float32 from 0 (the background) to 1, shaped (n, channels, size, size).
    labels : Series
        Categorical, with the levels "rectangle" and "ellipse".

    Examples
    --------
    >>> images, labels = simulate_shapes(10, 28, seed=1)
    >>> images.shape, list(labels.cat.categories)
    ((10, 1, 28, 28), ['rectangle', 'ellipse'])
    """
    n, channels = check_count("n", n, 1), check_count("channels", channels, 1)
    size = check_count("size", size, _SMALLEST_SIZE)
    check_sample((channels, size, size), "An image")
    rng = np.random.default_rng(check_seed(seed))

    is_ellipse = rng.permutation((np.arange(n) + rng.integers(2)) % 2).astype(bool)
    area = rng.uniform(*_SHARES_OF_IMAGE, n) * size**2
    stretch = _LONGEST_ASPECT ** (rng.uniform(-0.5, 0.5, (n, 1)) * [1, -1])
    ellipse_radii = np.sqrt(area / np.pi)[:, None] * stretch
    centres = rng.uniform(ellipse_radii, size - ellipse_radii)
    radii = ellipse_radii * np.where(is_ellipse, 1, np.sqrt(np.pi) / 2)[:, None]  # of the same area
    colours = rng.uniform(0.3, 1, (n, channels)) if channels > 1 else np.ones((n, 1))

    images = np.empty((n, channels, size, size), np.float32)
    for rows in in_blocks(np.arange(n), images.shape[1:]):
        squares = ((np.arange(size) + 0.5 - centres[rows, :, None]) / radii[rows, :, None]) ** 2
        down, across = squares[:, 0, :, None], squares[:, 1, None, :]
        inside = np.where(is_ellipse[rows, None, None], down + across, np.maximum(down, across)) <= 1
        images[rows] = inside[:, None] * colours[rows, :, None, None]
    labels = pd.Categorical.from_codes(is_ellipse.astype(int), ["rectangle", "ellipse"])
    return images, pd.Series(labels, name="shape")
