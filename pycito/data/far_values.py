"""Values that lie far from all others in their column, as slips of the pen and no-data codes do."""

import re
from itertools import takewhile

import numpy as np

_GAP = 8  # times the distance from the opposite quartile to the gap
_GAP_OF_CODES, _FEWEST_USUAL = 1.5, 0.25  # times the range of the other values, and their least share
_RARE = 0.02  # of the rows
_FEWEST_VALUES = 5  # that show what is usual
_ISOLATED, _MOST_CODED = 0.001, 0.05  # of the rows: far responses, and those with codes, that may be left out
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
    may_have_gap |= np.array([is_code(low) or is_code(high) for low, high in ranges.T], bool)
    for j in np.flatnonzero(may_have_gap & (ranges[1] > ranges[0])):
        values, counts = _without_codes(*np.unique(x[:, j], return_counts=True))
        ranges[:, j] = -_last_usual(-values[::-1], counts[::-1]), _last_usual(values, counts)
    return ranges


def _without_codes(values: np.ndarray, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    below, above = (sum(1 for _ in takewhile(is_code, ends)) for ends in (values, values[::-1]))
    others = values[below : len(values) - above]
    if len(others) < 2 or counts[below : len(values) - above].sum() < _FEWEST_USUAL * counts.sum():
        return values, counts
    gap = (_GAP_OF_CODES if len(others) >= _FEWEST_VALUES else _GAP) * np.ptp(others)
    are_near = (values >= others[0] - gap) & (values <= others[-1] + gap)
    return values[are_near], counts[are_near]


def _last_usual(values: np.ndarray, counts: np.ndarray) -> float:
    shares = counts.cumsum() / counts.sum()
    with np.errstate(over="ignore"):
        spans = values[:-1] - values[np.searchsorted(shares, 0.25)]
        spans = np.where(spans == 0, values[:-1] - values[0], spans)  # at a heap, such as that of zeros
        before_gap = (shares[:-1] >= 0.75) & (spans > 0) & (np.diff(values) > _GAP * spans)
    for at in np.flatnonzero(before_gap):
        if 1 - shares[at] <= max(_RARE, 1.5 / counts.sum()) and at + 1 >= _FEWEST_VALUES:
            return float(values[at])
    return float(values[-1])


def far_codes(x: np.ndarray) -> np.ndarray:
    """The distinct far values of a column that look like codes."""
    x = x[~np.isnan(x)]
    if not len(x) or not (is_code(x.min()) or is_code(x.max())):
        return x[:0]
    return np.array([value for value in np.unique(x[_are_far(x)]) if is_code(value)])


def far_responses(y: np.ndarray) -> np.ndarray:
    """The distinct far values of a response that are too rare to be learnt: codes, and next to no others."""
    y = y[~np.isnan(y)]
    far, codes = y[_are_far(y)] if len(y) else y, far_codes(y)
    is_coded = np.isin(far, codes)
    are_few = (
        np.count_nonzero(~is_coded) <= max(1, _ISOLATED * len(y)) and len(np.unique(y)) > 2 * _FEWEST_VALUES
    )
    return np.unique(far[np.where(is_coded, is_coded.sum() <= max(1, _MOST_CODED * len(y)), are_few)])


def _are_far(x: np.ndarray) -> np.ndarray:
    ((low,), (high,)) = usual_ranges(x[:, None])
    return (x < low) | (x > high)
