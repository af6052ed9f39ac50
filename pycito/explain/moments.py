"""Means and spreads of single variables."""

import numpy as np


def standardised(x: np.ndarray) -> tuple[np.ndarray, float]:
    """With missing values at the mean; and the unit."""
    known = x[~np.isnan(x)]
    if not len(known) or not (span := np.ptp(known)):
        return np.zeros(len(x)), 1.0
    z = np.nan_to_num((x - known.mean()) / span)
    deviation = z.std()
    return z / deviation, float(span * deviation)


def group_means(values: np.ndarray, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Means shaped (target, group), the groups' sizes, and each row's position among the groups."""
    _, codes, sizes = np.unique(groups, return_inverse=True, return_counts=True)
    return np.stack([np.bincount(codes, target) for target in values]) / sizes, sizes, codes
