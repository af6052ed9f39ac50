"""What counts as (sample, channel, 1 to 3 spatial axes), and how large a sample may be."""

import math

import numpy as np

from pycito.errors import DataError

Shape = tuple[int, ...]

MOST_VALUES_PER_SAMPLE = 2**27
_MOST_COLOURS = 4


def check_sample(shape: Shape, what: str) -> None:
    """Refuse a (channel, *spatial) that no network here takes."""
    if not 2 <= len(shape) <= 4 or 0 in shape:
        raise DataError(
            f"{what} has the shape {shape}, but it must be (channel, 1 to 3 spatial axes), "
            "none of them empty."
        )
    if math.prod(shape) > MOST_VALUES_PER_SAMPLE:
        raise DataError(
            f"{what} has the shape {shape}, which is {math.prod(shape):,} values. The limit for one "
            f"sample is {MOST_VALUES_PER_SAMPLE:,}. Scale it down or cut it into tiles."
        )


def check_samples(array: np.ndarray, name: str) -> None:
    """Refuse training data that are not shaped (sample, channel, *spatial)."""
    if not 3 <= array.ndim <= 5:
        fix = f" For one channel, add its axis with {name}[:, None]." if array.ndim == 2 else ""
        raise DataError(
            f"{name} has the shape {array.shape}, but it must be (sample, channel, 1 to 3 spatial axes).{fix}"
        )
    check_sample(array.shape[1:], f"A sample of {name}")
    if _has_channels_last(array.shape[1:]):
        raise DataError(
            f"{name} has the shape {array.shape}, so its channels seem to come last. They must come "
            f"second, as in (sample, channel, height, width): use np.moveaxis({name}, -1, 1). If the last "
            "axis is really a short spatial one, swap it with another spatial axis."
        )


def as_trained(array: np.ndarray, name: str, trained: Shape) -> np.ndarray:
    """New data shaped (sample, *trained). An axis is added only where that leaves no doubt."""
    if array.shape[1:] == trained:
        return array
    if array.shape == trained:
        return array[None]
    if trained[0] == 1 and array.shape[1:] == trained[1:]:
        return array[:, None]
    if trained[0] == 1 and array.shape == trained[1:]:
        return array[None, None]
    last = (*trained[1:], trained[0])
    fix = ""
    if last in (array.shape[1:], array.shape):
        fix = f" Its channels come last: use np.moveaxis({name}, -1, {array.ndim - len(last)})."
    elif array.shape[1:] == (1, *trained):
        fix = (
            f" The fit's samples had no channel axis, so it took them as {trained[0]} channels. "
            "For one channel, fit again with X[:, None]."
        )
    raise DataError(
        f"{name} has the shape {array.shape}, but the model takes "
        f"(sample, {', '.join(map(str, trained))}).{fix}"
    )


def _has_channels_last(shape: Shape) -> bool:
    """Many bands of a small tile, such as (200, 3, 3), and of a short series, such as (19, 4), pass."""
    *front, last = shape
    if len(front) == 1:
        return last < _MOST_COLOURS and front[0] > 10 * last
    return last <= _MOST_COLOURS < min(front) and front[-1] >= 2 * last
