"""Values that lie far from all others in their column, as slips of the pen and no-data codes do."""

import re

import numpy as np

_GAP = 8  # times the distance from the far quartile to the gap
_RARE = 0.02  # of the rows
_FEWEST_VALUES, _ISOLATED = 5, 0.005  # that show what is usual; of the rows, for far responses
_SAMPLE = 2000
_CODE = re.compile(r"9{2,}\d?(\.9+)?|8{3,}|7{3,}|3276[78]|65535|\S+e\+([2-9]\d|\d{3})")


def is_code(value: float) -> bool:
    """Whether it is of the kind that stands for no data: 99, -9999, 998, -32768 or -3.4e38."""
    return _CODE.fullmatch(f"{abs(value):.10g}") is not None


def usual_ranges(x: np.ndarray) -> np.ndarray:
    """The range of each column of `x` without its far values, shaped (2, column).

    Those lie beyond a wide gap, and are either rare or codes.
    """
    ranges = np.stack([x.min(0), x.max(0)])
    low, high = np.quantile(x[:: -(-len(x) // _SAMPLE)], [0.25, 0.75], 0, method="nearest")
    with np.errstate(over="ignore"):
        may_have_gap = np.maximum(low - ranges[0], ranges[1] - high) > _GAP * (high - low)
    for j in np.flatnonzero(may_have_gap & (ranges[1] > ranges[0])):
        values, counts = np.unique(x[:, j], return_counts=True)
        ranges[:, j] = -_last_usual(-values[::-1], counts[::-1]), _last_usual(values, counts)
    return ranges


def _last_usual(values: np.ndarray, counts: np.ndarray) -> float:
    shares = counts.cumsum() / counts.sum()
    with np.errstate(over="ignore"):
        spans = values[:-1] - values[np.searchsorted(shares, 0.25)]
        spans = np.where(spans == 0, values[:-1] - values[0], spans)  # at a heap, such as that of zeros
        before_gap = (shares[:-1] >= 0.75) & (spans > 0) & (np.diff(values) > _GAP * spans)
    for at in np.flatnonzero(before_gap):
        is_rare = 1 - shares[at] <= max(_RARE, 1.5 / counts.sum()) and at + 1 >= _FEWEST_VALUES
        if is_rare or all(map(is_code, values[at + 1 :])):
            return float(values[at])
    return float(values[-1])


def far_codes(x: np.ndarray) -> np.ndarray:
    """The distinct far values of a column that look like codes."""
    x = x[~np.isnan(x)]
    if not len(x) or not (is_code(x.min()) or is_code(x.max())):
        return x[:0]
    return np.array([value for value in np.unique(x[_are_far(x)]) if is_code(value)])


def far_responses(y: np.ndarray) -> np.ndarray:
    """The distinct far values of a response: its codes, and the others if they are next to none."""
    y = y[~np.isnan(y)]
    far, codes = y[_are_far(y)] if len(y) else y, far_codes(y)
    are_few = np.count_nonzero(~np.isin(far, codes)) <= max(1, _ISOLATED * len(y))
    return np.unique(far) if are_few and len(np.unique(y)) > 2 * _FEWEST_VALUES else codes


def _are_far(x: np.ndarray) -> np.ndarray:
    ((low,), (high,)) = usual_ranges(x[:, None])
    return (x < low) | (x > high)
