"""Values that lie far from all others in their column, as slips of the pen and no-data codes do."""

import re

import numpy as np

_GAP = 8  # times the distance from the far quartile to the gap
_RARE = 0.02  # of the rows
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
        before_gap = (shares[:-1] >= 0.75) & (spans > 0) & (np.diff(values) > _GAP * spans)
    for at in np.flatnonzero(before_gap):
        if 1 - shares[at] <= max(_RARE, 1.5 / counts.sum()) or all(map(is_code, values[at + 1 :])):
            return float(values[at])
    return float(values[-1])


def far_codes(x: np.ndarray) -> np.ndarray:
    """The distinct far values of a column that look like codes."""
    if not len(x := x[~np.isnan(x)]):
        return x
    ((low,), (high,)) = usual_ranges(x[:, None])
    return np.array([value for value in np.unique(x[(x < low) | (x > high)]) if is_code(value)])
