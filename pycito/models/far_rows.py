"""New rows whose numbers lie outside the training range: the warning, and the wider intervals."""

from dataclasses import replace

import numpy as np
import pandas as pd

from pycito.errors import DataError, warn
from pycito.families import heads_of
from pycito.formula import Columns, Design
from pycito.inference.ranges import response_range
from pycito.nets.extents import FAR
from pycito.nets.predictor import Predictor

OUTSIDE = ("warn", "extend", "error")
_MOST_NAMED = 10


def report_far_values(predictor: Predictor, columns: Columns, refuses: bool) -> None:
    encoder, extents = predictor.encoder, predictor.scaling.extents
    is_checked = np.isfinite(extents.low) & (refuses | (extents.reach > 0))  # forecasts are no surprise
    counts = dict.fromkeys((name for name, v in encoder.variables.items() if v.levels is None), 0)
    for _, design in predictor.chunks(columns) if is_checked.any() else ():
        is_far = (extents.distances(design.x) > FAR) & is_checked
        for name in counts if is_far.any() else ():
            counts[name] += int(is_far[:, encoder.variables[name].columns].any(1).sum())
    if not (found := [f"{name!r} in {count:,}" for name, count in counts.items() if count]):
        return
    listed = ", ".join(found[:_MOST_NAMED]) + (", ..." if len(found) > _MOST_NAMED else "")
    complaint = (
        f"Values lie far outside the training range: {listed} of {len(columns):,} rows. Check their units."
    )
    if refuses:
        raise DataError(f'{complaint} To predict them all the same, pass outside="warn".')
    what = "level off there" if extents.levels_off else "extrapolate"
    warn(f'{complaint} Predictions {what}. To extrapolate without a warning, pass outside="extend".')


def widened_outside(predictor: Predictor, columns: Columns, table: pd.DataFrame) -> pd.DataFrame:
    """The further outside a row, the more its interval doubles and reaches to what a usual value gives.

    A trend in time may also go on, or turn back, by as much as it has changed over the same time before.
    """
    scaling, names = predictor.scaling, list(predictor.names("response"))
    if not scaling.extents.levels_off or table.empty:
        return table
    shares, (shifts, drifts) = np.zeros(len(columns)), np.zeros((2, len(names), len(columns)))
    for run, design in predictor.chunks(columns):
        distances = scaling.extents.distances(design.x).clip(max=FAR) / FAR
        if len(rows := np.flatnonzero(distances.any(1) & design.complete)):
            outside, distances, at = design.take(rows), distances[rows], run.start + rows
            x = outside.x
            usual = np.where(distances > 0, scaling.center, x)
            mirrored = np.where(scaling.extents.reach == 0, 2 * scaling.extents.held(x) - x, x)
            own, *others = (_means(predictor, replace(outside, x=each)) for each in (x, usual, mirrored))
            shares[at], shifts[:, at], drifts[:, at] = (
                distances.max(1),
                others[0] - own,
                np.abs(others[1] - own),
            )
    if not shares.any():
        return table
    # The intervals of a quantile loss go by the response's own name, and take the mean of its quantiles.
    shown = table["response"].to_numpy()[:: len(columns)]
    shift, drift = (
        np.concatenate([values[names.index(name)] if name in names else values.mean(0) for name in shown])
        for values in (shifts, drifts)
    )
    share, ends = np.tile(shares, len(shown)), table[["lower", "upper"]].to_numpy().T
    moves = (ends - table["estimate"].to_numpy() + [shift.clip(max=0), shift.clip(min=0)]) * share + [
        -drift,
        drift,
    ]
    moves = np.where((ends == ends.round()).all(0), moves.round(), moves)  # counts stay whole
    low, high = _bounds(predictor, shown, len(columns))
    return table.assign(lower=(ends[0] + moves[0]).clip(low), upper=(ends[1] + moves[1]).clip(max=high))


def _means(predictor: Predictor, design: Design) -> np.ndarray:
    """Shaped (response, row)."""
    return predictor.on_scale(predictor.eta(design), "response").mean(0).numpy().T


def _bounds(predictor: Predictor, shown: np.ndarray, n_rows: int) -> np.ndarray:
    ranges = {
        name: response_range(head.family)
        for head in heads_of(predictor.family)
        for name in predictor.names("response")[head.responses]
    }
    return np.array([ranges.get(name, (-np.inf, np.inf)) for name in shown]).repeat(n_rows, 0).T
