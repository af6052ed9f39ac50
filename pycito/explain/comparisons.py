"""Comparisons of the average prediction between two values of a variable, and between groups of rows."""

from typing import Any

import numpy as np
import pandas as pd

from pycito.errors import ArgumentError, DataError
from pycito.explain.variables import Covariate
from pycito.inference.estimates import Estimates, interval, p_value
from pycito.inference.ranges import UNBOUNDED, Range

SCALES = {"difference": UNBOUNDED, "ratio": Range(0), "odds_ratio": Range(0, 1)}
MOST_PAIRS = 5000


def read_values(covariate: Covariate, values: Any) -> tuple[np.ndarray, list[str]]:
    """The values to predict at, with the reference first, and a label for each of the others."""
    name, variable = covariate.name, covariate.variable
    if values is None:
        if covariate.levels is None:
            raise ArgumentError(
                f"{name!r} is a number, so name the two values to compare, as in values=(0, 1). "
                "conditional_effects() gives its change per unit."
            )
        others = np.delete(covariate.levels, covariate.reference)
        return np.r_[covariate.levels[covariate.reference], others], covariate.effect_labels
    if not pd.api.types.is_list_like(values) or len(pair := list(values)) != 2:
        raise ArgumentError(f"values must be two values of {name!r}, from and to, not {values!r}.")
    if (column := pd.Series(pair, name=name)).isna().any():
        raise ArgumentError(f"values must be two values of {name!r}, but {tuple(pair)!r} has a gap.")
    points = variable.read(column).data
    if not covariate.observed(points).all():
        known = f" Its levels include {list(covariate.labels[:8])}." if variable.levels is not None else ""
        raise DataError(f"values={tuple(pair)!r} has a value that no row of {name!r} has.{known}")
    return points, [f"{name}[{pair[1]} vs {pair[0]}]"]


def compared(means: Estimates, scale: str, pairwise: bool, further_se: np.ndarray) -> dict[str, np.ndarray]:
    """From means (value, group, response) to a table's columns, each (contrast, group or pair, response).

    `further_se` is an error of each mean that its `errors` lack. Ratios are tested on the log scale.
    """
    bounds = SCALES[scale]
    if ((means.values <= bounds.low) | (means.values >= bounds.high)).any():
        needs = "above 0" if scale == "ratio" else "between 0 and 1"
        raise ArgumentError(
            f"scale={scale!r} needs average predictions {needs}, but these go from "
            f"{np.nanmin(means.values):.3g} to {np.nanmax(means.values):.3g}. Use scale='difference'."
        )
    contrasts = means.on_link(bounds).mapped(lambda x: x[1:] - x[:1])
    further = np.square(further_se * bounds.slope(means.values))
    further = further[1:] + further[:1]
    if pairwise:
        earlier, later = np.triu_indices(means.values.shape[1], 1)
        contrasts = contrasts.mapped(lambda x: x[:, later] - x[:, earlier])
        further = further[:, later] + further[:, earlier]
    se = np.hypot(contrasts.se, np.sqrt(further))
    numbers = interval(contrasts.values, se, contrasts.df) | {
        "p_value": p_value(contrasts.values, se, contrasts.df)
    }
    if scale == "difference":
        return numbers
    with np.errstate(over="ignore", invalid="ignore"):
        numbers |= {name: np.exp(numbers[name]) for name in ("estimate", "lower", "upper")}
        return numbers | {"se": numbers["estimate"] * se}


def pair_labels(groups: pd.DataFrame, scale: str) -> pd.DataFrame:
    """One row for each pair of groups: the later, and then the earlier."""
    if not 0 < (count := len(groups) * (len(groups) - 1) // 2) <= MOST_PAIRS:
        raise ArgumentError(
            f"pairwise=True takes 1 to {MOST_PAIRS:,} pairs of groups, and by gives {count:,}. "
            "Choose other groups."
        )
    names = [
        ", ".join(f"{x:.12g}" if isinstance(x, float) else str(x) for x in labels)
        for labels in groups.itertuples(index=False)
    ]
    sign, pairs = "-" if scale == "difference" else "/", zip(*np.triu_indices(len(names), 1), strict=True)
    return pd.DataFrame({", ".join(groups): [f"{names[b]} {sign} {names[a]}" for a, b in pairs]})
